"""Moving an outline that is a few pixels off onto the photo's own edge, to a fraction of a pixel."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.ndimage import gaussian_filter1d

from recon.geometry.epipolar import Pixels
from recon.geometry.vectors import unit

_STEPS = 12  # offsets that are tried on each side of the outline
_BEND = 0.06  # the cost of changing the offset by one step, where a clear edge gains 1 a pixel
_LOYALTY = 0.5  # the cost of the largest offset
_FINE = 4  # samples along each side of a pixel when the outline is filled
_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


def sharpened(
    picture: UInt8[np.ndarray, "height width 3"], mask: Bool[np.ndarray, "height width"], reach: float
) -> UInt8[np.ndarray, "height width"]:
    """How much of each pixel the object covers. The outline moves by at most `reach` pixels."""
    # An object that leaves the picture has no edge there.
    margin = int(reach) + 4
    padded = np.pad(mask, margin, "edge").view(np.uint8)
    light = _LINEAR[picture]  # a pixel mixes light, so the edge lies half-way in light, not in grey levels
    loops = [loop[:, 0] - float(margin) for loop in cv2.findContours(padded, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]]
    loops = [_on_edge(light, loop, reach) for loop in loops if len(loop) >= 8]
    fine = np.zeros(np.multiply(mask.shape, _FINE), np.uint8)
    cv2.fillPoly(fine, [(16 * ((loop + 0.5) * _FINE - 0.5)).round().astype(np.int32) for loop in loops], 255, shift=4)
    return cv2.resize(fine, mask.shape[::-1], interpolation=cv2.INTER_AREA)


def _on_edge(light: Float[np.ndarray, "height width 3"], loop: Pixels, reach: float) -> Pixels:
    loop = gaussian_filter1d(loop, 1.5, axis=0, mode="wrap")
    along = unit(gaussian_filter1d(loop, 3, axis=0, order=1, mode="wrap"))
    outward = along[:, ::-1] * [-1, 1]
    loop = loop + 0.45 * outward  # from the last pixels' centres to their rim
    offsets = np.linspace(-reach, reach, 2 * _STEPS + 1)

    def seen(shift: float) -> Float[np.ndarray, "points offsets 3"]:
        places = (loop[:, None] + (offsets[:, None] + shift) * outward[:, None]).astype(np.float32)
        # OpenCV's maps hold fewer than 32,767 rows.
        parts = np.array_split(places, 1 + len(places) // 30_000)
        return np.concatenate(
            [cv2.remap(light, part, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for part in parts]
        )

    half = max(0.6, reach / _STEPS)
    inner, outer = seen(-half), seen(half)
    # Along the outline, an edge keeps its sign and grain does not.
    change = gaussian_filter1d(outer - inner, 1.5, axis=0, mode="wrap")
    level = gaussian_filter1d((outer + inner).mean(1, keepdims=True), 1.5, axis=0, mode="wrap")
    strength = np.linalg.norm(change / np.sqrt(level + 0.01), axis=2)
    strength /= gaussian_filter1d(strength.max(1, keepdims=True), 6, axis=0, mode="wrap") + 0.02
    path = _best_path(strength - _LOYALTY * (offsets / reach) ** 2)
    # The half pixel that filling adds is taken off.
    moves = gaussian_filter1d(offsets[path], 1.2, mode="wrap") - 0.5 / _FINE
    return loop + moves[:, None] * outward


def _best_path(gains: Float[np.ndarray, "points offsets"]) -> Int[np.ndarray, " points"]:
    """Viterbi's algorithm."""
    steps = np.arange(gains.shape[1])
    bends = _BEND * np.abs(steps - steps[:, None]) ** 1.5
    totals = gains.astype(float)
    for point in range(1, len(gains)):
        totals[point] += (totals[point - 1] - bends).max(1)
    path = [totals[-1].argmax()]
    for total in totals[-2::-1]:
        path.append((total - bends[path[-1]]).argmax())
    return np.array(path[::-1])
