"""A plain, smooth surface in place of whatever no camera saw."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy import fft, ndimage

from recon.capture.photos import in_parts
from recon.geometry.vectors import Points
from recon.mesh.lattice import Lattice
from recon.mesh.scan import Scan
from recon.mesh.visibility import Sight

# In cells of the closure's lattice: from the seen surface, the mesh is kept as it is up to the first distance, and
# gives way to the closure by the second. What lies behind a seen surface stays solid up to the third.
_KEPT, _REPLACED, BACKING = 1.2, 2.7, 5
_BLURS = (1.6, 4.0)  # in cells, next to the seen surface and far from it
_ROUNDING = 0.35
_GLIMPSE = 0.002  # of the seen surface


@dataclass(frozen=True)
class Closure:
    lattice: Lattice
    distances: Float[np.ndarray, "x y z"]  # signed, to the smooth solid; levels off a few cells from its surface
    weights: Float[np.ndarray, "x y z"]  # 0 near the seen surface, 1 far from it
    solid: Bool[np.ndarray, "x y z"]  # the mesh near the seen surface, and the smooth solid elsewhere

    def weight(self, points: Points) -> Float[np.ndarray, " points"]:
        return self._read(self.weights, points)

    def blend(self, points: Points, distances: Float[np.ndarray, " points"]) -> Float[np.ndarray, " points"]:
        """The mesh's own signed distances, turned into the smooth solid's away from the seen surface."""
        weights = self.weight(points)
        rows, blended = np.flatnonzero(weights), distances.copy()
        own = np.clip(distances[rows], -2 * self.lattice.spacing, 2 * self.lattice.spacing)
        blended[rows] = own + weights[rows] * (self._read(self.distances, points[rows]) - own)
        return blended

    def _read(self, grid: Float[np.ndarray, "x y z"], points: Points) -> Float[np.ndarray, " points"]:
        places = self.lattice.coordinates(points)
        return in_parts(lambda part: ndimage.map_coordinates(grid, part.T, order=1, mode="nearest"), places)


def close_unseen(scan: Scan, seen: Bool[np.ndarray, " crossings"], sight: Sight) -> Closure:
    """Spans the gaps in the seen surface as a soap film would, meeting the lattice's floor at right angles."""
    lattice = scan.lattice
    positions = lattice.all_positions()
    own = scan.signed_distance(positions.reshape(-1, 3)).reshape(positions.shape[:3]) / lattice.spacing
    own = np.clip(0.5 - own, 0, 1).astype(np.float32)
    seen = _without_glimpses(scan, seen)
    unmarked = ~_nodes_near(lattice, scan.points[seen])
    from_seen = ndimage.distance_transform_edt(unmarked).astype(np.float32)

    # The level 1/2 would scoop out the back of an object seen from the front. Within the mesh a lower one rounds it.
    winding = _winding_numbers(scan, seen) - 0.5 + _ROUNDING * ndimage.gaussian_filter(own, 4, mode="nearest")
    filled = np.clip(0.5 + winding / (np.linalg.norm(np.gradient(winding), axis=0) + 1e-6), 0, 1)
    added = filled > np.where(own > 0.5, 1, own)
    filled[added] = np.where(sight.sees_through(positions[added]), own[added], filled[added])
    filled = np.maximum(filled, own * np.clip(BACKING - from_seen, 0, 1))
    filled = own + np.clip((from_seen - _KEPT) / (_REPLACED - _KEPT), 0, 1) * (filled - own)
    filled[:, :, 0] = filled[:, :, 1]
    near, far = (
        (0.5 - ndimage.gaussian_filter(filled, blur, mode="nearest")) * blur * math.sqrt(2 * math.pi) for blur in _BLURS
    )
    smooth = near + np.clip((from_seen - _REPLACED) / (2 * _BLURS[1]), 0, 1) * (far - near)
    ramp = np.clip((ndimage.gaussian_filter(from_seen, 0.7) - _KEPT) / (_REPLACED - _KEPT), 0, 1)
    # The corners of a cell with seen surface in it have no weight, so that surface is kept exactly.
    ramp[ndimage.maximum_filter(~unmarked, 3)] = 0
    solid = np.where(ramp < 0.5, own > 0.5, smooth < 0)
    solid[:, :, 0] = False
    return Closure(lattice, smooth * lattice.spacing, ramp, solid)


def _nodes_near(lattice: Lattice, points: Points) -> Bool[np.ndarray, "x y z"]:
    marked = np.zeros(lattice.shape, bool)
    marked[tuple(np.rint(lattice.coordinates(points)).astype(int).T)] = True
    return marked


def _without_glimpses(scan: Scan, seen: Bool[np.ndarray, " crossings"]) -> Bool[np.ndarray, " crossings"]:
    """Drops small islands of seen surface, which would stand as warts on the closure."""
    labels = ndimage.label(_nodes_near(scan.lattice, scan.points[seen]), np.ones((3, 3, 3)))[0]
    islands = ndimage.map_coordinates(labels, scan.lattice.coordinates(scan.points).T, order=0) * seen
    return seen & (np.bincount(islands)[islands] > _GLIMPSE * seen.sum())


def _winding_numbers(scan: Scan, seen: Bool[np.ndarray, " crossings"]) -> Float[np.ndarray, "x y z"]:
    """The function that steps by 1 at the seen surface and is harmonic elsewhere, with the floor as a mirror."""
    shape = scan.lattice.shape
    margin = int(shape.max()) // 4
    sizes = [fft.next_fast_len(int(size), real=True) for size in shape + margin * np.array([2, 2, 1])]
    steps = np.eye(3, dtype=int)[scan.axes[seen]]
    starts = np.floor(scan.lattice.coordinates(scan.points[seen]) + 1e-6 * (1 - steps)).astype(int)
    above = starts[:, 2] >= 1
    starts, jumps = starts[above] + [margin, margin, -1], np.where(scan.entering[seen][above], 1, -1)
    sources = np.zeros(sizes, np.float32)
    np.add.at(sources, tuple(starts.T), jumps)
    np.add.at(sources, tuple((starts + steps[above]).T), -jumps)
    # Sines vanish at the far sides; cosines are level at the floor.
    x, y, z = (
        (2 * np.cos(np.pi * (np.arange(size) + first) / size) - 2).astype(np.float32)
        for size, first in zip(sizes, (1, 1, 0), strict=True)
    )
    spectrum = fft.dct(fft.dstn(sources, axes=(0, 1))) / (x[:, None, None] + y[:, None] + z)
    winding = fft.idstn(fft.idct(spectrum)[:, :, : shape[2] - 1], axes=(0, 1))
    return np.pad(winding[margin : margin + shape[0], margin : margin + shape[1]], ((0, 0), (0, 0), (1, 0)), "edge")
