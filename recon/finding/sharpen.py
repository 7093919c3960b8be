"""Moving an outline that is a few pixels off onto the photo's own edge, to a fraction of a pixel."""

import cv2
import numba
import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.ndimage import gaussian_filter1d

from recon.finding.shots import Map, Region
from recon.geometry.epipolar import Pixels
from recon.geometry.vectors import unit

_STEPS = 20  # offsets that are tried on each side of the outline
_BEND = 0.12  # the cost of changing the offset by one step, where a clear edge gains 1 a pixel
_LOYALTY = 0.3  # the cost of moving by `slack`
_COVER = 0.45  # the gain of taking in a pixel that hides the table
_HUE = 1.4  # the weight of hue against lightness, which shading and grain change too
_FAINT, _CLEAR = 1.5, 8.0  # edges, as changes in Lab over a pixel
_FINE = 4  # samples along each side of a pixel when the outline is filled


def sharpened(
    picture: UInt8[np.ndarray, "height width 3"], region: Region, cover: Map, slack: float
) -> UInt8[np.ndarray, "height width"]:
    """How much of each pixel the object covers. The region is about `slack` pixels off; `cover` is `Table.cover`."""
    # An object that leaves the picture has no edge there.
    margin = int(2 * slack) + 4
    padded = np.pad(region, margin, "edge").view(np.uint8)
    lab = cv2.cvtColor(picture / np.float32(255), cv2.COLOR_RGB2Lab) * np.array([1, _HUE, _HUE], np.float32)
    loops = [loop[:, 0] - float(margin) for loop in cv2.findContours(padded, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]]
    loops = [_on_edge(lab, cover, loop, slack) for loop in loops if len(loop) >= 8]
    fine = np.zeros(np.multiply(region.shape, _FINE), np.uint8)
    cv2.fillPoly(fine, [(16 * ((loop + 0.5) * _FINE - 0.5)).round().astype(np.int32) for loop in loops], 255, shift=4)
    return cv2.resize(fine, region.shape[::-1], interpolation=cv2.INTER_AREA)


def _on_edge(lab: Float[np.ndarray, "height width 3"], cover: Map, loop: Pixels, slack: float) -> Pixels:
    loop = _along(loop, 1.5)
    outward = unit(gaussian_filter1d(loop, 3, axis=0, order=1, mode="wrap"))[:, ::-1] * [-1, 1]
    loop = loop + 0.8 * outward  # from the last pixels' centres, and regions err inward
    offsets, step = np.linspace(-2 * slack, 2 * slack, 2 * _STEPS + 1, retstep=True)

    def seen(values: np.ndarray, shift: float) -> Float[np.ndarray, "points offsets ..."]:
        places = (loop[:, None] + (offsets[:, None] + shift) * outward[:, None]).astype(np.float32)
        # OpenCV's maps hold fewer than 32,767 rows.
        parts = np.array_split(places, 1 + len(places) // 30_000)
        return np.concatenate(
            [cv2.remap(values, part, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for part in parts]
        )

    half = max(0.6, float(step))
    # Along the outline, an edge keeps its sign and grain does not.
    edge = np.linalg.norm(_along(seen(lab, half) - seen(lab, -half), 1.5), axis=2)
    contrast = _along(edge.max(1, keepdims=True), 6)
    edge /= contrast + _FAINT
    # A clear edge is more exact than the grain.
    taken_in = np.cumsum(_along(seen(cover, -step / 2), 5), axis=1) * step / (1 + (contrast / _CLEAR) ** 2)
    path = _best_path(edge + _COVER * taken_in - _LOYALTY * np.log2(1 + (offsets / slack) ** 2))
    # Filling adds half a sample all round.
    return loop + (_along(offsets[path], 1.2) - 0.5 / _FINE)[:, None] * outward


def _along(values: np.ndarray, deviation: float) -> np.ndarray:
    return gaussian_filter1d(values, deviation, axis=0, mode="wrap")


def _best_path(gains: Float[np.ndarray, "points offsets"]) -> Int[np.ndarray, " points"]:
    steps = np.arange(gains.shape[1])
    return _viterbi(np.ascontiguousarray(gains, float), _BEND * np.abs(steps - steps[:, None]) ** 1.5)


@numba.njit(cache=True, nogil=True)
def _viterbi(totals: Float[np.ndarray, "points offsets"], bends: Float[np.ndarray, "offsets offsets"]) -> np.ndarray:
    """`totals` come as each point's gains, and are summed in place."""
    points, offsets = totals.shape
    before, path = np.zeros((points, offsets), np.int64), np.zeros(points, np.int64)
    for point in range(1, points):
        for offset in range(offsets):
            best = -np.inf
            for earlier in range(offsets):
                total = totals[point - 1, earlier] - bends[offset, earlier]
                before[point, offset] = earlier if total > best else before[point, offset]
                best = max(best, total)
            totals[point, offset] += best
    path[-1] = totals[-1].argmax()
    for point in range(points - 1, 0, -1):
        path[point - 1] = before[point, path[point]]
    return path
