"""Marching cubes on a list of cells: scikit-image triangulates each of the 256 sign patterns once."""

from functools import cache
from itertools import product

import numpy as np
from jaxtyping import Int, UInt8
from skimage.measure import marching_cubes

from recon.mesh.lattice import KEY_STEPS, node_keys

# Bit i of a cell's pattern says that corner i is inside. A cell's key is that of its corner 0.
CORNERS = np.array(list(product((0, 1), repeat=3)))
CORNER_STEPS = node_keys(CORNERS)
_INSIDE = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
# For each pattern: which of the three edges that leave corner 0 are crossed, and which of the six sides.
_OWN_EDGES = _INSIDE[:, [4, 2, 1]] != _INSIDE[:, :1]
_SIDES = np.stack([_INSIDE[:, CORNERS[:, axis] == end].sum(axis=1) % 4 > 0 for end in (0, 1) for axis in range(3)], 1)
_SIDE_STEPS = np.r_[-KEY_STEPS, KEY_STEPS]
_CELLS_AT_ONCE = 1 << 17


def neighbours_on_surface(
    cells: Int[np.ndarray, " cells"], patterns: UInt8[np.ndarray, " cells"]
) -> Int[np.ndarray, " neighbours"]:
    """The cells into which the surface goes on, with repeats."""
    return (cells[:, None] + _SIDE_STEPS)[_SIDES[patterns]]


def triangulate(
    cells: Int[np.ndarray, " cells"], patterns: UInt8[np.ndarray, " cells"]
) -> tuple[Int[np.ndarray, " vertices"], Int[np.ndarray, " vertices"], Int[np.ndarray, "faces 3"]]:
    """The edge that each vertex is on (its first node's key, its axis), and the faces. `cells` are sorted.

    A vertex belongs to the cell whose corner 0 starts its edge, so faces of different cells share it by construction.
    """
    crossed = _OWN_EDGES[patterns]
    vertex_at = np.cumsum(crossed, dtype=np.int32) - 1
    table = _triangle_table()
    faces = []
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        part = slice(start, start + _CELLS_AT_ONCE)
        owners = np.searchsorted(cells, CORNER_STEPS[:7, None] + cells[part])
        edges = table[patterns[part]]
        rows, slots = np.nonzero(edges[:, :, 0] >= 0)
        corners, axes = np.divmod(edges[rows, slots], 3)
        faces.append(vertex_at[3 * owners[corners, rows[:, None]] + axes])
    rows, axes = np.nonzero(crossed)
    return cells[rows], axes, np.concatenate(faces) if faces else np.empty((0, 3), int)


@cache
def _triangle_table() -> Int[np.ndarray, "256 5 3"]:
    """Each pattern's triangles, their corners as 3 * (the edge's first corner) + (its axis); -1 in unused rows."""
    table = np.full((256, 5, 3), -1, np.int8)
    for pattern in range(1, 255):
        # Lewiner's method would add vertices inside the cell.
        cell = np.where(_INSIDE[pattern], -1.0, 1.0).reshape(2, 2, 2)
        midpoints, triangles, *_ = marching_cubes(cell, 0, method="lorensen")
        edges = 3 * (midpoints.astype(int) @ [4, 2, 1]) + (midpoints == 0.5).argmax(axis=1)
        table[pattern, : len(triangles)] = edges[triangles]
    return table
