"""Following a field's zero level from cell to cell of a lattice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float32, Int, UInt8

from recon.geometry.vectors import Points
from recon.mesh.cubes import CORNER_STEPS, neighbours_on_surface, triangulate
from recon.mesh.lattice import KEY_STEPS, BlockStore, Lattice, key_nodes, sorted_unique

Faces = Int[np.ndarray, "faces 3"]
PointField = Callable[[Points], Float[np.ndarray, " points"]]

BATCH = 1 << 17
# Vertices keep this share of a cell from its corners, where faces would have no area.
_CORNER_GAP = 0.01


@dataclass(frozen=True)
class Edges:
    """Lattice edges with one end inside the surface, and the field at both ends."""

    starts: Float[np.ndarray, "edges 3"]
    steps: Float[np.ndarray, "edges 3"]
    before: Float[np.ndarray, " edges"]
    after: Float[np.ndarray, " edges"]

    @property
    def linear_roots(self) -> Float[np.ndarray, " edges"]:
        return np.clip(self.before / (self.before - self.after), _CORNER_GAP, 1 - _CORNER_GAP)


class SampledField:
    """A field on a lattice's nodes, positive on the outermost ones so that the surface closes there."""

    def __init__(self, field: PointField, lattice: Lattice) -> None:
        self._field, self.lattice = field, lattice
        self._known = BlockStore(lattice.shape, np.float32(np.nan))

    def at_nodes(self, nodes: Int[np.ndarray, "nodes 3"]) -> Float32[np.ndarray, " nodes"]:
        inner = self.lattice.is_inner(nodes)
        values = np.full(len(nodes), self.lattice.spacing * self.lattice.shape.max(), np.float32)
        if inner.any():
            values[inner] = self._field(self.lattice.positions(nodes[inner]))
        return values

    def at_keys(self, keys: Int[np.ndarray, "*batch"]) -> Float32[np.ndarray, "*batch"]:
        """As `at_nodes`, but remembered: a node has one value, whichever cell asks."""
        addresses = self._known.addresses(keys)
        new = sorted_unique(keys[np.isnan(self._known.values[addresses])])
        self._known.values[self._known.addresses(new)] = self.at_nodes(key_nodes(new))
        return self._known.values[addresses]


def march(
    field: SampledField, seeds: Int[np.ndarray, " seeds"], find_roots: Callable[[Edges], Float[np.ndarray, " edges"]]
) -> tuple[Points, Faces]:
    """The closed pieces of surface that cross the cells `seeds` (sorted keys).

    `find_roots` says how far along each edge its vertex is. An edge that leaves the box has it at its outer end, for
    the caller to clip to the box.
    """
    lattice = field.lattice
    keys, axes, faces = triangulate(*_follow(field, seeds))
    vertices = np.empty((len(keys), 3))
    for first in range(0, len(keys), BATCH):
        part = slice(first, first + BATCH)
        nodes, directions = key_nodes(keys[part]), np.eye(3, dtype=int)[axes[part]]
        leaves = ~lattice.is_inner(nodes + directions)
        inner = lattice.is_inner(nodes) & ~leaves
        before, after = (field.at_keys(keys[part][inner] + step) for step in (0, KEY_STEPS[axes[part][inner]]))
        edges = Edges(lattice.positions(nodes[inner]), directions[inner] * lattice.spacing, before, after)
        shares = leaves.astype(float)
        shares[inner] = np.clip(find_roots(edges), _CORNER_GAP, 1 - _CORNER_GAP)
        vertices[part] = lattice.positions(nodes + shares[:, None] * directions)
    return vertices, faces


def _follow(
    field: SampledField, front: Int[np.ndarray, " seeds"]
) -> tuple[Int[np.ndarray, " cells"], UInt8[np.ndarray, " cells"]]:
    """The sorted keys and the sign patterns of the cells reached."""
    visited = BlockStore(field.lattice.shape, np.False_)
    # A cell's pattern rides in the low byte of its key, so that one sort orders both.
    found = [np.empty(0, int)]
    while len(front):
        onward = []
        for cells in np.array_split(front, -(-len(front) // BATCH)):
            addresses = visited.addresses(cells)
            cells = cells[~visited.values[addresses]]
            visited.values[addresses] = True
            patterns = np.packbits(field.at_keys(cells[:, None] + CORNER_STEPS) < 0, bitorder="little")
            found.append(cells << 8 | patterns)
            onward.append(neighbours_on_surface(cells, patterns))
        front = sorted_unique(np.concatenate(onward))
    tagged = np.sort(np.concatenate(found))
    return tagged >> 8, (tagged & 255).astype(np.uint8)
