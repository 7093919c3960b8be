"""A field's level set as a closed mesh, at a cost that grows with the surface rather than the volume."""

from collections.abc import Callable

import numpy as np
import trimesh
from jaxtyping import Float, Float32, Int, UInt8
from numpy.typing import ArrayLike

from recon.errors import InputError
from recon.mesh.cubes import CORNER_STEPS, neighbours_on_surface, triangulate
from recon.mesh.lattice import KEY_STEPS, BlockStore, Lattice, key_nodes, sorted_unique
from recon.mesh.seeds import seed_cells

Field = Callable[[Float32[np.ndarray, "points 3"]], Float32[np.ndarray, " points"]]

MAX_RESOLUTION = 2048
_BATCH = 1 << 17
# Vertices keep this share of a cell from its corners, where faces would have no area.
_CORNER_GAP = 0.01


def extract_surface(
    sdf: Field, lower: ArrayLike, upper: ArrayLike, resolution: int, level: float = 0.0
) -> trimesh.Trimesh:
    """The outward-facing, 2-manifold boundary of the part of the box where `sdf < level`; without faces if none is.

    `resolution` cubic cells span the box's longest side. A coarse search finds each piece of the surface, which is then
    followed from cell to cell, so `sdf` is asked only about those cells' corners and once about each vertex.
    """
    if not 1 <= resolution <= MAX_RESOLUTION:
        raise InputError(f"The mesh resolution is {resolution}; choose one from 1 to {MAX_RESOLUTION}.")
    lower, upper = np.asarray(lower, float), np.asarray(upper, float)
    field = _SampledField(sdf, level, Lattice.over(lower, upper, resolution))
    starts, axes, faces = triangulate(*_follow(field, seed_cells(field.at_nodes, field.lattice)))
    vertices = np.empty((len(starts), 3))
    for first in range(0, len(starts), _BATCH):
        part = slice(first, first + _BATCH)
        vertices[part] = _place_vertices(field, starts[part], axes[part])
    return trimesh.Trimesh(np.clip(vertices, lower, upper, out=vertices), faces, process=False)


class _SampledField:
    """`sdf - level` on a lattice, positive outside the box so that the surface closes there."""

    def __init__(self, sdf: Field, level: float, lattice: Lattice) -> None:
        self._sdf, self._level, self.lattice = sdf, level, lattice
        self._known = BlockStore(lattice.shape, np.float32(np.nan))

    def at_points(self, points: Float[np.ndarray, "points 3"]) -> Float32[np.ndarray, " points"]:
        values = np.empty(len(points), np.float32)
        for first in range(0, len(points), _BATCH):
            values[first : first + _BATCH] = self._sdf(points[first : first + _BATCH].astype(np.float32))
        if not np.isfinite(values).all():
            raise FloatingPointError("The field to be meshed is not finite everywhere.")
        return values - np.float32(self._level)

    def at_nodes(self, nodes: Int[np.ndarray, "nodes 3"]) -> Float32[np.ndarray, " nodes"]:
        inner = self.lattice.is_inner(nodes)
        values = np.full(len(nodes), self.lattice.spacing * self.lattice.shape.max(), np.float32)
        values[inner] = self.at_points(self.lattice.positions(nodes[inner]))
        return values

    def at_keys(self, keys: Int[np.ndarray, "*batch"]) -> Float32[np.ndarray, "*batch"]:
        """As `at_nodes`, but remembered: a node has one value, whichever cell asks."""
        addresses = self._known.addresses(keys)
        new = sorted_unique(keys[np.isnan(self._known.values[addresses])])
        self._known.values[self._known.addresses(new)] = self.at_nodes(key_nodes(new))
        return self._known.values[addresses]


def _follow(
    field: _SampledField, front: Int[np.ndarray, " seeds"]
) -> tuple[Int[np.ndarray, " cells"], UInt8[np.ndarray, " cells"]]:
    """The sorted keys and the sign patterns of all cells on the pieces of surface that cross the cells of `front`."""
    visited = BlockStore(field.lattice.shape, np.False_)
    # A cell's pattern rides in the low byte of its key, so that one sort orders both.
    found = [np.empty(0, int)]
    while len(front):
        onward = []
        for cells in np.array_split(front, -(-len(front) // _BATCH)):
            addresses = visited.addresses(cells)
            cells = cells[~visited.values[addresses]]
            visited.values[addresses] = True
            patterns = np.packbits(field.at_keys(cells[:, None] + CORNER_STEPS) < 0, bitorder="little")
            found.append(cells << 8 | patterns)
            onward.append(neighbours_on_surface(cells, patterns))
        front = sorted_unique(np.concatenate(onward))
    tagged = np.sort(np.concatenate(found))
    return tagged >> 8, (tagged & 255).astype(np.uint8)


def _place_vertices(
    field: _SampledField, starts: Int[np.ndarray, " edges"], axes: Int[np.ndarray, " edges"]
) -> Float[np.ndarray, "edges 3"]:
    """The root on each edge after two secant steps. An edge that leaves the box gives its outer end."""
    lattice = field.lattice
    before, after = field.at_keys(starts).astype(float), field.at_keys(starts + KEY_STEPS[axes]).astype(float)
    nodes, directions = key_nodes(starts), np.eye(3, dtype=int)[axes]
    enters, leaves = ~lattice.is_inner(nodes), ~lattice.is_inner(nodes + directions)
    guess = np.clip(before / (before - after), _CORNER_GAP, 1 - _CORNER_GAP)
    inner = ~(enters | leaves)
    value = np.zeros(len(starts))
    value[inner] = field.at_points(lattice.positions(nodes + guess[:, None] * directions)[inner])
    root_is_ahead = (value < 0) == (before < 0)
    end_value = np.where(root_is_ahead, after, before)
    share = np.clip(guess + (root_is_ahead - guess) * value / (value - end_value), _CORNER_GAP, 1 - _CORNER_GAP)
    return lattice.positions(nodes + np.where(inner, share, leaves)[:, None] * directions)
