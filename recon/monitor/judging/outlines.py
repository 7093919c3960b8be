"""The mesh's outlines against the masks and against the photos' edges."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from recon.stereo.cones import rim, signed_distance

Shape = Bool[np.ndarray, "height width"]

_POINTS, _REACH, _SIDE = 200, 24, 3  # of an outline; steps to either side of it; steps that a colour is averaged over
_FAINTEST = 2.0  # grey levels
_SLACK = 2  # steps by which a mask may be off


def on_edges(
    images: Sequence[UInt8[np.ndarray, "height width 3"]], shapes: Sequence[Shape], ignored: Sequence[Shape], step: int
) -> float:
    """The share of the shapes' outlines that lies on an edge of the photo, where there is any edge nearby.

    It is read across the outline in steps of `step` pixels. Chance gives a fifth to a third.
    """
    found = []
    for image, shape, hidden in zip(images, shapes, ignored, strict=True):
        points, outward = rim(shape.view(np.uint8) * 255, _POINTS, 3 * step)
        if not len(points):
            continue
        places = points[:, None] + step * np.arange(-_REACH, _REACH + 1, dtype=np.float32)[:, None] * outward[:, None]
        sums = cv2.remap(image, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE).cumsum(1, float)  # type: ignore[call-overload]
        jumps = np.abs(sums[:, 2 * _SIDE :] - 2 * sums[:, _SIDE:-_SIDE] + sums[:, : -2 * _SIDE]).mean(2) / _SIDE
        clear = jumps > np.maximum(2 * np.median(jumps, axis=1, keepdims=True), _FAINTEST)
        middle = _REACH - _SIDE
        # A thin part's other side is no rival.
        peaks = jumps[:, middle - 3 : middle + _SIDE + 1].argmax(1) + middle - 3
        is_on = clear[np.arange(len(peaks)), peaks] & (np.abs(peaks + 0.5 - middle) < 2)
        found += is_on[clear.any(1) & ~hidden[*points.round().astype(int).T[::-1]]].tolist()
    return float(np.mean(found or [True]))


def overhang(shapes: Sequence[Shape], others: Sequence[Shape], step: int) -> tuple[float, float]:
    """The share of a shape that the other misses, and how many pixels its area lies outside it on average.

    Both are those of the typical view, since a few masks may be wrong.
    """
    each = []
    for shape, other in zip(shapes, others, strict=True):
        if (own := shape[::step, ::step]).any():
            gaps = signed_distance(np.ascontiguousarray(other[::step, ::step]))[own]
            each.append((np.mean(gaps > _SLACK), step * np.mean(gaps * (gaps > _SLACK))))
    share, pixels = np.median(each or [(0, 0)], axis=0)
    return float(share), float(pixels)
