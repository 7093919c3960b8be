"""A mesh as another program saved it, made into one that has an inside."""

from pathlib import Path

import numpy as np
import trimesh
from jaxtyping import Bool
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recon.errors import InputError
from recon.mesh.clean import measure_pieces
from recon.mesh.holes import close_holes
from recon.mesh.march import Faces
from recon.mesh.ply import vertex_colours
from recon.mesh.triangles import Shell

_SUFFIXES = (".ply", ".stl", ".obj", ".glb", ".off")


def read_mesh(path: Path) -> trimesh.Trimesh:
    """All of the file's objects as one mesh."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} has no known suffix. Save the mesh as {', '.join(_SUFFIXES)}.")
    if not path.is_file():
        raise InputError(f"{path} does not exist. Name the file of the edited mesh.")
    try:
        mesh = trimesh.load_mesh(path, process=False, skip_materials=True)
        is_sound = len(mesh.faces) > 0 and mesh.faces.min() >= 0 and np.isfinite(mesh.vertices[mesh.faces]).all()
    except Exception as error:  # each of trimesh's readers fails in its own ways
        raise InputError(f"{path} cannot be read as a mesh ({error}). Save it again.") from error
    if not is_sound:
        raise InputError(f"{path} has no faces, or corners that are not finite. Save it again, as a mesh.")
    return mesh


def mend(mesh: trimesh.Trimesh) -> tuple[trimesh.Trimesh, int]:
    """Welded, closed and facing outward; and how many of its faces, the first ones, were given."""
    used, corners = np.unique(mesh.faces, return_inverse=True)
    # Adding 0 gives -0.0 the bytes of 0.0.
    _, first, welded = np.unique((np.array(mesh.vertices)[used] + 0.0).view("V24"), True, True)
    kept, faces = used[first], welded.ravel()[corners].reshape(-1, 3)
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    if not len(faces):
        raise InputError("No face of the mesh has an area. Save it again.")
    faces = _turned(faces, _against_neighbours(faces))
    closed = close_holes(Shell(np.array(mesh.vertices)[kept], faces))
    labels, volumes = measure_pieces(closed)
    pieces = labels[closed.faces[:, 0]]
    # An open piece that faces inward among outward ones is the inner wall of a vessel that was cut in two.
    was_open = np.bincount(pieces[len(faces) :], minlength=len(volumes)) > 0
    is_inside_out = np.where(was_open, volumes[was_open].sum() < 0, volumes < 0)
    if (colours := vertex_colours(mesh)) is not None:
        colours = np.pad(colours[kept], ((0, len(closed.vertices) - len(kept)), (0, 0)))
    outward = _turned(closed.faces, is_inside_out[pieces])
    return trimesh.Trimesh(closed.vertices, outward, vertex_colors=colours, process=False), len(faces)


def _turned(faces: Faces, which: Bool[np.ndarray, " faces"]) -> Faces:
    return np.where(which[:, None], faces[:, ::-1], faces)


def _against_neighbours(faces: Faces) -> Bool[np.ndarray, " faces"]:
    """The faces that run the other way round than most of their sheet."""
    count, starts, ends = len(faces), faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    keys = np.minimum(starts, ends) * (faces.max() + 1) + np.maximum(starts, ends)
    order = np.argsort(keys)
    # Only an edge of exactly two faces says how they lie.
    shared = np.r_[False, np.diff(keys[order]) == 0, False]
    rows = np.flatnonzero(shared[1:-1] & ~shared[:-2] & ~shared[2:])
    one, other = order[rows], order[rows + 1]
    # Node i is face i as it runs, and node count + i the same face turned over. Nodes that agree are linked.
    fronts, agreeing = one // 3, other // 3 + count * (starts[one] == starts[other])
    links = np.r_[fronts, fronts + count], np.r_[agreeing, (agreeing + count) % (2 * count)]
    sides, labels = connected_components(coo_array((np.ones(2 * len(one), bool), links), (2 * count,) * 2), False)
    votes = np.bincount(labels[:count], minlength=sides) + np.arange(sides) / sides  # the fraction breaks ties
    return votes[labels[:count]] < votes[labels[count:]]
