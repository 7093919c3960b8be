"""Plain sums over a mesh's triangles, without trimesh's caches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array, csr_array

from recon.geometry.vectors import Points, unit
from recon.mesh.march import Faces

_FACES_AT_ONCE = 1 << 17
# Irrational, so that no grid point lies exactly on the edge between two triangles of a regular mesh.
NUDGE = 1e-7 * np.sqrt([2, 3])


class Shell(NamedTuple):
    """A mesh's bare geometry."""

    vertices: Points
    faces: Faces

    def among(self, keep: Bool[np.ndarray, " vertices"]) -> "Shell":
        """The vertices that are kept, and the faces between them."""
        a, b, c = keep[self.faces.T]
        return Shell(self.vertices[keep], (np.cumsum(keep) - 1)[self.faces[a & b & c]])

    def joined(self, other: "Shell") -> "Shell":
        return Shell(np.r_[self.vertices, other.vertices], np.r_[self.faces, other.faces + len(self.vertices)])

    def moved(self, motion: Float[np.ndarray, "4 4"]) -> "Shell":
        return Shell(self.vertices @ motion[:3, :3].T + motion[:3, 3], self.faces)


def bounds(points: Points) -> tuple[Float[np.ndarray, " 3"], Float[np.ndarray, " 3"]]:
    """Axis by axis, which is several times quicker than `points.min(axis=0)`."""
    return np.array([axis.min() for axis in points.T]), np.array([axis.max() for axis in points.T])


def area_vectors(vertices: Points, faces: Faces) -> Float[np.ndarray, "faces 3"]:
    """Each face's normal times its area."""
    a, b, c = (vertices.take(corner, axis=0) for corner in faces.T)
    return np.cross(b - a, c - a) / 2


def sum_at_vertices(faces: Faces, values: Float[np.ndarray, "faces 3"], count: int) -> Float[np.ndarray, "vertices 3"]:
    return np.stack([np.bincount(faces.ravel(), column.repeat(3), count) for column in values.T], axis=1)


def vertex_normals(vertices: Points, faces: Faces) -> Points:
    return unit(sum_at_vertices(faces, area_vectors(vertices, faces), len(vertices)))


def neighbour_means(faces: Faces, count: int) -> csr_array:
    """The matrix that replaces each vertex's value by the mean of its neighbours', on a closed mesh."""
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    return coo_array((1 / np.bincount(starts, minlength=count)[starts], (starts, ends)), shape=(count, count)).tocsr()


def interpolate(
    values: Float[np.ndarray, "vertices channels"],
    corners: Int[np.ndarray, "points 3"],
    weights: Float[np.ndarray, "points 3"],
) -> Float[np.ndarray, "points channels"]:
    return np.einsum("pk,pkc->pc", weights, values.take(corners, axis=0))


def covered_grid_points(
    positions: Float[np.ndarray, "vertices 2"], faces: Faces, shape: Int[np.ndarray, " 2"]
) -> Iterator[tuple[Int[np.ndarray, " hits"], Int[np.ndarray, "hits 2"], Float[np.ndarray, "hits 3"]]]:
    """Batches of (face, integer point in it, twice the signed area opposite each corner), for points within `shape`.

    Two faces compute their common edge alike, so that a point near it falls into exactly one of them.
    """
    at, (width, height) = np.ascontiguousarray(positions, float) + NUDGE, map(int, shape)
    for first in range(0, max(len(faces), 1), _FACES_AT_ONCE):
        batch, count = np.array(faces[first : first + _FACES_AT_ONCE], np.int64, order="C"), 0
        for _ in range(2):  # the first pass only counts
            hit, points, areas = np.empty(count, np.int64), np.empty((count, 2), np.int64), np.empty((count, 3))
            count = _cover(at, batch, width, height, hit, points, areas)
        yield first + hit, points, areas


@numba.njit(cache=True, nogil=True)
def _cover(
    at: np.ndarray, faces: Faces, width: int, height: int, hit: np.ndarray, points: np.ndarray, areas: np.ndarray
) -> int:
    count = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        left, right = min(at[a, 0], at[b, 0], at[c, 0]), max(at[a, 0], at[b, 0], at[c, 0])
        top, bottom = min(at[a, 1], at[b, 1], at[c, 1]), max(at[a, 1], at[b, 1], at[c, 1])
        for x in range(max(math.ceil(left), 0), min(math.ceil(right), width)):
            xa, xb, xc = at[a, 0] - x, at[b, 0] - x, at[c, 0] - x
            for y in range(max(math.ceil(top), 0), min(math.ceil(bottom), height)):
                ya, yb, yc = at[a, 1] - y, at[b, 1] - y, at[c, 1] - y
                u, v, w = xb * yc - yb * xc, xc * ya - yc * xa, xa * yb - ya * xb
                if min(u, v, w) > 0 or max(u, v, w) < 0:
                    if count < len(hit):
                        hit[count], points[count, 0], points[count, 1] = face, x, y
                        areas[count, 0], areas[count, 1], areas[count, 2] = u, v, w
                    count += 1
    return count
