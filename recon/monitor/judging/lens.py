"""Whether another lens fits the photos better. A wrong one gives a mesh of the wrong size that nearly matches them."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from recon.geometry.cameras import Cameras
from recon.monitor.judging.depths import Matcher
from recon.monitor.judging.sights import Spots
from recon.stereo.photos import GreyPhotos

_MOST_SPOTS, _FEWEST_MATCHES = 1000, 400
_SHIFTS = np.arange(-2, 2.1, 0.5)  # pixels of the level
_CLEAR = 0.6  # the correlation of a match
_KNEE = 0.3  # pixels of the level; larger errors count less
_LEAST_GAIN = 0.1  # the share of the matches' error that a better lens must remove
_ROUNDS, _DAMPING = 6, 1e-7


class _Matches(NamedTuple):
    spots: Int[np.ndarray, " n"]
    views: Int[np.ndarray, " n"]
    pixels: Float[np.ndarray, "n 2"]


def _matches(photos: GreyPhotos, cameras: Cameras, spots: Spots) -> _Matches:
    """Where each spot is in its own photo and in the neighbours, to a fraction of a pixel."""
    matcher, level, count = Matcher(photos, cameras, spots), photos.stereo_level, len(_SHIFTS)
    shifts = np.array(list(product(_SHIFTS * 2**level, repeat=2)))
    scores = np.stack([matcher.scores(level, np.zeros(1), shift=(x, y))[:, 0] for x, y in shifts], 2)
    x, y = np.divmod(scores.argmax(2), count)
    found = (scores.max(2) > _CLEAR) & (np.minimum(x, y) > 0) & (np.maximum(x, y) < count - 1)
    spot, slot = np.nonzero(found & (found.sum(1, keepdims=True) > 1))
    around, best = scores[spot, slot], scores[spot, slot].argmax(1)[:, None]
    before, at, after = (np.take_along_axis(around, best + side * np.array([count, 1]), 1) for side in (-1, 0, 1))
    peaks = (after - before) / (2 * (2 * at - before - after) + 1e-6) * (shifts[1, 1] - shifts[0, 1])
    views, own = matcher.neighbours.cpu().numpy()[spots.views[spot], slot], np.unique(spot, return_inverse=True)
    pixels = cameras.project(spots.points)[0][views, spot] + shifts[best[:, 0]] + peaks
    return _Matches(
        np.r_[own[0], spot], np.r_[spots.views[own[0]], views], np.concatenate([spots.pixels[own[0]], pixels])
    )


def _adjusted(matches: _Matches, cameras: Cameras, spots: Spots, knee: float, is_free: bool) -> tuple[float, ...]:
    """Bundle adjustment. The median error in pixels, and the lens's factors on the focal length and on r squared."""
    points, rotations, lens = spots.points.copy(), cameras.rotations, np.array([1.0, 0.0])
    shifts, (spot, view, pixels) = -np.vecdot(rotations, cameras.centres[:, None]), matches
    scales, centres = cameras.intrinsics[view, :2, :2], cameras.intrinsics[view, :2, 2]
    first = points.size + 6 * len(cameras)
    blocks = (3 * spot, 3), (points.size + 6 * view, 6), (np.full_like(spot, first), 2)
    columns = np.concatenate([start[:, None] + np.arange(size) for start, size in blocks], 1).repeat(2, 0)
    rows = np.arange(len(columns)).repeat(columns.shape[1])
    for _ in range(_ROUNDS):
        turned = np.vecdot(rotations[view], points[spot, None])
        seen = turned + shifts[view]
        flat = seen[:, :2] / seen[:, 2:]
        offsets, squares = np.vecdot(scales, flat[:, None]), np.square(flat).sum(1, keepdims=True)
        zoom = lens[0] + lens[1] * squares
        errors = pixels - centres - zoom * offsets
        sizes = np.linalg.norm(errors, axis=1)
        to_flat = np.concatenate([np.broadcast_to(np.eye(2), scales.shape), -flat[..., None]], 2) / seen[:, 2:, None]
        slopes = (zoom[..., None] * scales + 2 * lens[1] * offsets[..., None] * flat[:, None]) @ to_flat
        to_lens = is_free * np.stack([offsets, offsets * squares], 2)
        parts = np.concatenate([slopes @ rotations[view], np.cross(turned[:, None], slopes), slopes, to_lens], 2)
        weights = 1 / np.hypot(1, sizes / knee)
        entries = (parts * weights[:, None, None]).ravel(), (rows, columns.ravel())
        jacobian = coo_array(entries, shape=(len(columns), first + 2)).tocsc()
        normal = jacobian.T @ jacobian
        normal += diags_array(_DAMPING * normal.diagonal() + 1e-3)
        # With the points first, the factors stay sparse.
        step = spsolve(normal.tocsc(), jacobian.T @ (errors * weights[:, None]).ravel(), permc_spec="NATURAL")
        moves = step[points.size : first].reshape(-1, 6)
        points, lens = points + step[: points.size].reshape(-1, 3), lens + step[first:]
        rotations, shifts = Rotation.from_rotvec(moves[:, :3]).as_matrix() @ rotations, shifts + moves[:, 3:]
    return float(np.median(sizes)), *lens


@dataclass(frozen=True)
class Lens:
    zoom: float  # the factor on the focal length that fits best
    bend: float  # pixels by which the distortion that fits best moves the spots near the outline

    @classmethod
    def of(cls, photos: GreyPhotos, cameras: Cameras, spots: Spots) -> "Lens | None":
        """None unless it fits clearly better than the cameras' own, or where there is too little texture to tell."""
        spots = spots.select(np.arange(0, len(spots.views), 1 + len(spots.views) // _MOST_SPOTS))
        if len(spots.views) < _FEWEST_MATCHES / 4:
            return None
        if len((matches := _matches(photos, cameras, spots)).spots) < _FEWEST_MATCHES:
            return None
        knee = _KNEE * 2**photos.stereo_level
        (given, *_), (best, zoom, bend) = (_adjusted(matches, cameras, spots, knee, free) for free in (False, True))
        if not best < (1 - _LEAST_GAIN) * given:
            return None
        lenses = cameras.intrinsics[spots.views]
        radii = np.linalg.norm(spots.pixels - lenses[:, :2, 2], axis=1)
        return cls(float(zoom), float(bend * np.quantile(radii**3 / lenses[:, 0, 0] ** 2, 0.8)))
