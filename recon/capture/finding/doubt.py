"""Reasons not to trust outlines. Wrong ones do more harm than none."""

import numpy as np

from recon.capture.finding.clues import Clues
from recon.capture.finding.search import Agreement
from recon.capture.finding.shots import depth_in, overlap

_LEAST_TYPICAL_OVERLAP, _LEAST_LOW_OVERLAP = 0.85, 0.75
_FEWEST_POINTS, _LEAST_HELD = 20, 0.8


def doubt(found: Agreement, clues: Clues) -> str | None:
    pairs = list(zip(found.shots, found.outlines, strict=True))
    low, typical = np.quantile([overlap(outline, found.hull.shadow(shot)) for shot, outline in pairs], [0.2, 0.5])
    if typical < _LEAST_TYPICAL_OVERLAP or low < _LEAST_LOW_OVERLAP:
        return "the photos disagree about it"
    sightings, hits = np.zeros((2, len(clues.points)))
    for shot, outline in pairs:
        pixels, depths = shot.camera.project(clues.points)
        (framed,) = shot.camera.in_picture(pixels, depths)
        sightings += framed
        hits[framed] += depth_in(outline)[tuple(pixels[0, framed].round().astype(int).T[::-1])] > -0.01 * shot.side
    held = hits > 0.8 * sightings
    # Where next to none is held, the points are those of something beside a plain object.
    if held.sum() >= _FEWEST_POINTS and held.mean() < _LEAST_HELD:
        return "it would leave out parts that the photos show"
    return None
