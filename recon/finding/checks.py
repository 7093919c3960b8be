"""Reasons not to trust outlines. Wrong ones do more harm than none."""

import numpy as np

from recon.capture.photos import in_parallel
from recon.capture.views import Calibration
from recon.finding.clues import Clues
from recon.finding.search import Agreement
from recon.finding.shots import Region, Shot, blurred, depth_in, overlap, rim

_LEAST_TYPICAL_OVERLAP, _LEAST_LOW_OVERLAP = 0.85, 0.75
_MOST_OVERFLOWING, _LEAST_EDGINESS = 0.7, 1.15
_FEWEST_POINTS, _LEAST_HELD = 5, 0.8
_TEXTURED_POINTS = 1000


def objection(found: Agreement, clues: Clues, has_model: bool) -> str | None:
    # Colours tell an object from its room only where most photos show the room all round it.
    if not has_model and overflow(found.outlines):
        return "it overflows the photos"
    pairs = list(zip(found.shots, found.outlines, strict=True))
    low, typical = np.quantile(
        in_parallel(lambda pair: overlap(pair[1], found.hull.shadow(pair[0])), pairs), [0.2, 0.5]
    )
    if typical < _LEAST_TYPICAL_OVERLAP or low < _LEAST_LOW_OVERLAP:
        return "the photos disagree about it"
    if np.median(in_parallel(lambda pair: edginess(*pair), pairs)) < _LEAST_EDGINESS:
        return "it follows no edge in the photos"
    sightings, hits = np.zeros((2, len(clues.points)))
    for shot, inside in zip(found.shots, in_parallel(depth_in, found.outlines), strict=True):
        pixels, depths = shot.camera.project(clues.points)
        (framed,) = shot.camera.in_picture(pixels, depths)
        sightings += framed
        hits[framed] += inside[tuple(pixels[0, framed].round().astype(int).T[::-1])] > -0.01 * shot.side
    held = hits > 0.8 * sightings
    # Where none is held, the points are those of something beside a plain object.
    if held.sum() < _FEWEST_POINTS:
        return None
    # A rumpled cloth has points too, but the photos frame them less often.
    if held[sightings >= np.median(sightings[held])].mean() < _LEAST_HELD:
        return "it would leave out parts that the photos show"
    return None


def are_needless(outlines: list[Region], calibration: Calibration, clues: Clues) -> bool:
    """Stated bounds and stereo are enough for a textured object that overflows the photos, which show little rim."""
    is_chosen = clues.pick is not None or any(view.within for view in calibration.views)
    is_textured = len(clues.points) >= _TEXTURED_POINTS
    return calibration.to_world is not None and is_textured and not is_chosen and overflow(outlines)


def overflow(outlines: list[Region]) -> bool:
    """Whether the object reaches beyond most of the pictures."""
    return bool(np.mean([rim(outline).mean() > 0.02 for outline in outlines]) > _MOST_OVERFLOWING)


def edginess(shot: Shot, outline: Region) -> float:
    """How many times as fast the colour changes on the outline as beside it."""
    slopes = np.linalg.norm(np.gradient(blurred(shot.picture.astype(np.float32), 1.5), axis=(0, 1)), axis=(0, 3))
    gaps = np.abs(depth_in(outline))
    if shot.ignored is not None:
        gaps[shot.ignored] = np.inf
    on, beside = slopes[gaps < 1], slopes[(gaps > 4) & (gaps < 16)]
    return float(np.median(on) / (np.median(beside) + 0.2)) if len(on) and len(beside) else 0
