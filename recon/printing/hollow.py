"""The cavity of a hollow print, and the holes that drain it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import ndimage
from scipy.spatial import KDTree

from recon.geometry.vectors import Points
from recon.mesh.lattice import Lattice, node_keys
from recon.mesh.march import PointField
from recon.mesh.triangles import bounds

_SEARCH_CELLS = 96
# Cavities smaller than this share of the largest save too little to be worth two holes, and stay solid.
_LEAST_CAVITY = 0.1
_BLOCKED = 100  # a drain goes up to this many diameters higher to find a clear mouth


@dataclass(frozen=True)
class Drain:
    start: Float[np.ndarray, " 3"]  # in the cavity
    mouth: Float[np.ndarray, " 3"]  # on the outer surface
    radius: float

    def distance(self, points: Points) -> Float[np.ndarray, " points"]:
        """To a bore that is round at its start and ends flat, a radius past its mouth."""
        length = np.linalg.norm(self.mouth - self.start)
        direction, offsets = (self.mouth - self.start) / length, points - self.start
        along = offsets @ direction
        across = np.linalg.norm(offsets - np.maximum(along, 0)[:, None] * direction, axis=1)
        return np.maximum(across - self.radius, along - length - self.radius)


@dataclass(frozen=True)
class Cavity:
    """Everything deeper than `wall` under the outer surface. Only what a drain reaches gets a surface."""

    surface: KDTree
    wall: float
    drains: tuple[Drain, ...]

    def carve(self, points: Points, distances: Float[np.ndarray, " points"]) -> Float[np.ndarray, " points"]:
        carved, inside = distances.copy(), np.flatnonzero(distances < 0)
        depths = self.surface.query(points[inside], distance_upper_bound=2 * self.wall, workers=-1)[0]
        # In the inner half of the wall the outer field, which levels off, has nothing to say.
        carved[inside] = np.where(depths > self.wall / 2, np.minimum(depths, 2 * self.wall) - self.wall, carved[inside])
        for drain in self.drains:
            carved = np.maximum(carved, -drain.distance(points))
        return carved


def plan_cavity(field: PointField, lattice: Lattice, surface: Points, wall: float, drain: float) -> Cavity:
    """The cavity of the solid that has this field on this lattice and these vertices; no drains if there is no room."""
    # Points a quarter of a wall apart give depths to 1%, and answer much sooner than all of them.
    lower = bounds(surface)[0]
    _, kept = np.unique(node_keys(((surface - lower) * (4 / wall)).astype(int)), return_index=True)
    tree = KDTree(surface[kept], leafsize=32, balanced_tree=False)

    stride = max(1, min(int(lattice.shape.max()) // _SEARCH_CELLS, int(max(wall, drain) / lattice.spacing)))
    nodes = np.moveaxis(np.mgrid[tuple(slice(1, size - 1, stride) for size in lattice.shape)], 0, -1)
    points = lattice.positions(nodes.reshape(-1, 3))
    inside = np.flatnonzero(field(points) < 0)
    # A drain starts where the cavity is at least half as wide as it is.
    roomy = wall + drain / 4
    depths, nearest = np.zeros(len(points)), np.zeros(len(points), int)
    reach = roomy + 2 * stride * lattice.spacing
    depths[inside], nearest[inside] = tree.query(points[inside], distance_upper_bound=reach, workers=-1)
    labels = ndimage.label((depths > roomy).reshape(nodes.shape[:3]))[0].ravel()
    sizes = np.bincount(labels)[1:]

    drains: list[Drain] = []
    for label in 1 + np.flatnonzero(sizes >= _LEAST_CAVITY * sizes.max(initial=0)):
        rim = np.flatnonzero((labels == label) & np.isfinite(depths))
        if len(rim):
            drains += _two_drains(points[rim], tree.data[nearest[rim]], tree, drain)
    return Cavity(tree, wall, tuple(drains))


def _two_drains(starts: Points, mouths: Points, surface: KDTree, diameter: float) -> list[Drain]:
    """Low, pointing down, and well apart, so that air can enter one as resin leaves the other."""
    lengths = np.linalg.norm(mouths - starts, axis=1)
    directions = (mouths - starts) / lengths[:, None]
    # A bore runs on past its mouth, and would cut into any part that stands before it.
    room = surface.query(mouths + diameter * directions, distance_upper_bound=0.9 * diameter, workers=-1)[0]
    costs = mouths[:, 2] + lengths + 2 * diameter * directions[:, 2] + np.isfinite(room) * _BLOCKED * diameter
    first = int(np.argmin(costs))
    gaps = np.linalg.norm(mouths - mouths[first], axis=1)
    second = int(np.argmin(np.where(gaps >= min(4 * diameter, gaps.max()), costs, np.inf)))
    chosen = [first, second] if gaps[second] > 1.2 * diameter else [first]
    return [Drain(starts[row], mouths[row], diameter / 2) for row in chosen]
