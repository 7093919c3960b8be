"""Masks as evidence: moved onto the photos' edges, completed from each other, and doubted where they disagree."""

import logging
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from recon.capture.capture import Capture
from recon.capture.listing import some_of
from recon.capture.photos import in_parallel
from recon.stereo.cones import MOST_VIEWS, Cones, Mask, rim, signed_distance
from recon.stereo.disputes import disputes_of

log = logging.getLogger(__name__)

_MOST_SHIFT, _PROFILES = 10, 500  # pixels to either side of an outline; how many lines across it are read
_CLEAR_EDGE = 1.6  # times as steep as at the outline itself, and as is usual near it
_GUESSED = 0.1  # how far an outline may be off among ignored pixels, as a share of the object's size
_EXACT_GAP, _MOST_TOLERANCE = 0.2, 8.0  # pixels; rounding alone leaves the first between exact masks


class Outlines(NamedTuple):
    masks: UInt8[np.ndarray, "views height width"]
    certainty: UInt8[np.ndarray, "views height width"] | None  # from 0 to 255; None if that is all 255


def weigh_outlines(capture: Capture) -> Outlines:
    masks, certainty = _weighed(capture)
    if capture.ignored is None:
        return Outlines(masks, certainty)
    # Among ignored pixels an outline is a guess, which must carve nothing away.
    masks = masks.copy()
    for mask, ignored in zip(masks, capture.ignored, strict=True):
        mask[ignored & (signed_distance(mask > 127) < _GUESSED * np.count_nonzero(mask) ** 0.5)] = 255
    return Outlines(masks, certainty)


def _weighed(capture: Capture) -> Outlines:
    assert capture.masks is not None
    masks = capture.masks
    frames = [(view, slice(height), slice(width)) for view, (width, height) in enumerate(capture.cameras.sizes)]
    shifts = np.array(in_parallel(lambda frame: edge_shift(capture.images[frame], masks[frame]), frames))
    # One photo's edges can mislead, but not most photos' alike.
    if abs(shift := float(np.median(shifts))) >= 1:
        log.info("The masks are %.1f pixels too %s, and are corrected.", abs(shift), "small" if shift > 0 else "large")
        masks = masks.copy()
        for frame in frames:
            masks[frame] = _grown(masks[frame], shift)
    views = capture.cameras.spread_views(MOST_VIEWS)
    cones = Cones(capture.cameras.select(views), masks[views])
    tolerance = min(4 * max(cones.typical_gap() - _EXACT_GAP, 0), _MOST_TOLERANCE)
    disputes = disputes_of(capture, masks, cones, tolerance)
    if tolerance < 0.25 and not disputes and not capture.masks_found:
        return Outlines(masks, None)
    if disputes:
        names = some_of(capture.names[view] for view in disputes)
        log.info("The masks of %s disagree with the others. There the photos decide.", names)
    masks, certainty = masks.copy(), np.full_like(masks, 255)

    def weigh(view: int) -> None:
        if tolerance >= 0.25:
            certainty[view] = (np.abs(signed_distance(masks[view] > 127)) / (2 * tolerance)).clip(0, 1) * 255
        if view in disputes:
            missed, extra = disputes[view]
            masks[view, missed], certainty[view, missed | extra] = 255, 0

    in_parallel(weigh, range(len(capture)))
    return Outlines(masks, certainty)


def _grown(mask: Mask, pixels: float) -> Mask:
    return ((0.5 + pixels - signed_distance(mask > 127)).clip(0, 1) * 255).astype(np.uint8)


def edge_shift(image: UInt8[np.ndarray, "height width 3"], mask: Mask) -> float:
    """How far outside the mask's outline the photo has a clearly better one, in pixels. Otherwise 0."""
    points, outward = rim(mask, _PROFILES, _MOST_SHIFT)
    if len(points) < 20:
        return 0.0
    offsets = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 0.1, 0.25, dtype=np.float32)
    places = points[:, None] + offsets[:, None] * outward[:, None]
    profiles = cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR).astype(np.float32)
    steepness, offsets = np.sqrt(np.abs(profiles[:, 4:] - profiles[:, :-4]).sum(2)).mean(0) ** 2, offsets[2:-2]
    usual = max(np.median(steepness), steepness[np.abs(offsets) <= 0.5].max())
    if steepness.max() <= _CLEAR_EDGE * usual:
        return 0.0
    peak = (steepness - (steepness.max() + usual) / 2).clip(min=0)
    shift = float(peak @ offsets / peak.sum())
    # A cut-out keeps the full colour of pixels that the object barely touches, and is blank beyond them.
    return 0.0 if 0 < shift < 2 and np.median(np.abs(profiles[:, -1] - profiles[:, -12])) == 0 else shift
