"""Dropping the pieces of a mesh that are not the object."""

import numpy as np
import trimesh
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recon.geometry.vectors import Points
from recon.mesh.march import Faces
from recon.mesh.ply import vertex_colours
from recon.mesh.triangles import Shell

SMALLEST_PIECE = 0.02  # of the largest piece's volume
SHORTEST_PIECE = 0.06  # of the whole's diagonal, for a smaller piece that may be a wire
_FACES_AT_ONCE = 1 << 16


def remove_floaters(
    mesh: trimesh.Trimesh, min_share: float = SMALLEST_PIECE, keeps_wires: bool = False
) -> trimesh.Trimesh:
    """A closed mesh without its voids, what floats in them, and pieces under `min_share` of the largest's volume."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    if not len(faces):
        return mesh
    labels, volumes = measure_pieces(Shell(vertices, faces))
    keep = (volumes > 0) & (volumes >= min_share * volumes.max())
    if keeps_wires:
        lower, upper = np.full((2, len(volumes), 3), [[[np.inf]], [[-np.inf]]])
        small = ~keep[labels]
        np.minimum.at(lower, labels[small], vertices[small])
        np.maximum.at(upper, labels[small], vertices[small])
        keep |= (volumes > 0) & (np.linalg.norm(upper - lower, axis=1) > SHORTEST_PIECE * mesh.scale)
    # Only a void can hold a piece, and only a smaller one.
    for void in np.flatnonzero(-volumes > volumes[keep].min(initial=np.inf)):
        walls = vertices[faces[labels[faces[:, 0]] == void]]
        for piece in np.flatnonzero(keep & (volumes < -volumes[void])):
            keep[piece] = abs(_winding_number(walls, vertices[np.argmax(labels == piece)])) < 0.5
    return mesh if keep.all() else _with_vertices(mesh, keep[labels])


def largest_piece(vertices: Points, faces: Faces) -> tuple[Points, Faces, Float[np.ndarray, " pieces"]]:
    """That piece of a closed mesh, and the signed volumes of all its pieces."""
    labels, volumes = measure_pieces(shell := Shell(vertices, faces))
    return *shell.among(labels == volumes.argmax()), volumes


def loose_share(volumes: Float[np.ndarray, " pieces"]) -> float:
    """Of the pieces' volume, what is not in the largest."""
    return float(1 - volumes.max() / volumes[volumes > 0].sum())


def measure_pieces(shell: Shell) -> tuple[Int[np.ndarray, " vertices"], Float[np.ndarray, " pieces"]]:
    """The piece that each vertex of a closed mesh is in, and each piece's signed volume."""
    vertices, faces = shell
    count, labels = label_pieces(faces, len(vertices))
    return labels, np.bincount(labels[faces[:, 0]], cone_volumes(vertices, faces), count)


def label_pieces(faces: Faces, vertex_count: int) -> tuple[int, Int[np.ndarray, " vertices"]]:
    """The number of connected pieces, and the one that each vertex is in."""
    corners = faces.astype(np.int32)
    links = (np.ones(2 * len(faces), bool), (corners[:, :2].ravel(), corners[:, 1:].ravel()))
    return connected_components(coo_array(links, shape=(vertex_count, vertex_count)), directed=False)


def cone_volumes(vertices: Points, faces: Faces) -> Float[np.ndarray, " faces"]:
    """The signed volume between each face and the first vertex. Over a closed piece they sum to its volume."""
    x, y, z = np.ascontiguousarray((vertices - vertices[0]).T)
    volumes = np.empty(len(faces))
    for first in range(0, len(faces), _FACES_AT_ONCE):
        corners = faces[first : first + _FACES_AT_ONCE].T
        (xa, xb, xc), (ya, yb, yc), (za, zb, zc) = x[corners], y[corners], z[corners]
        determinants = xa * (yb * zc - zb * yc) + ya * (zb * xc - xb * zc) + za * (xb * yc - yb * xc)
        volumes[first : first + _FACES_AT_ONCE] = determinants / 6
    return volumes


def centre_of_mass(shell: Shell) -> Float[np.ndarray, " 3"]:
    vertices, faces = shell
    volumes = cone_volumes(vertices, faces)
    return (vertices[0] + sum(volumes @ vertices.take(corner, axis=0) for corner in faces.T) / volumes.sum()) / 4


def _winding_number(triangles: Float[np.ndarray, "faces 3 3"], point: Float[np.ndarray, " 3"]) -> float:
    """The solid angle of the triangles seen from the point, in whole spheres (Van Oosterom and Strackee)."""
    rays = triangles - point
    a, b, c = (rays / np.linalg.norm(rays, axis=2, keepdims=True)).transpose(1, 0, 2)
    halves = np.arctan2(np.vecdot(a, np.cross(b, c)), 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return float(halves.sum() / (2 * np.pi))


def _with_vertices(mesh: trimesh.Trimesh, keep: Bool[np.ndarray, " vertices"]) -> trimesh.Trimesh:
    colours = vertex_colours(mesh)
    return trimesh.Trimesh(
        *Shell(np.asarray(mesh.vertices), np.asarray(mesh.faces)).among(keep),
        vertex_colors=None if colours is None else colours[keep],
        process=False,
    )
