"""Fewer faces for a solid, which stays manifold, clear of itself and flat underneath."""

import numpy as np
from jaxtyping import Bool
from manifold3d import Manifold, Mesh64
from scipy.spatial import KDTree

from recon.errors import InputError
from recon.geometry.vectors import Points, unit
from recon.mesh.clean import largest_piece
from recon.mesh.intersections import crossing_faces
from recon.mesh.march import Faces
from recon.mesh.triangles import area_vectors, bounds, neighbour_means

_SEARCH_STEPS, _RELAXATIONS = 14, 40
_CLOSE_ENOUGH = 0.9
_MOST_LOST = 0.02  # of the volume
_LEVEL = -0.98  # the Z of a normal that points straight down, give or take
# As a share of the solid's size: what float32 still tells apart with room to spare.
_PRECISION = 1e-6


def simplify(vertices: Points, faces: Faces, max_faces: int) -> tuple[Points, Faces]:
    """At most `max_faces`, and as a rule nine tenths of that or more. The base is the lowest Z."""
    if len(faces) <= max_faces:
        return vertices, faces
    # Half of a marched surface's faces add next to nothing, and each that stays must be checked.
    max_faces = min(max_faces, len(faces) // 2)
    lower, upper = bounds(vertices)
    size = float((upper - lower).max())
    reduced, tolerance = _reduce(Manifold(Mesh64(vertices, faces.astype(np.uint64))), max_faces, size)
    mesh = reduced.to_mesh64()
    # Necks thinner than the tolerance are pinched off.
    vertices, faces, volumes = largest_piece(np.array(mesh.vert_properties), np.array(mesh.tri_verts, int))
    if np.abs(volumes).sum() > (1 + _MOST_LOST) * volumes.max():
        raise InputError(f"With only {max_faces} faces this shape falls apart. Raise export.max_faces.")
    # The base has warped by up to the tolerance.
    low = (vertices[:, 2] < lower[2] + tolerance)[faces].all(axis=1)
    on_base = vertices[:, 2] < lower[2] + 100 * _PRECISION * size
    on_base[faces[low][unit(area_vectors(vertices, faces[low]))[:, 2] < _LEVEL]] = True
    return _untangle(vertices, faces, on_base, lower[2], _PRECISION * size), faces


def _reduce(solid: Manifold, max_faces: int, size: float) -> tuple[Manifold, float]:
    """Searches manifold3d's tolerance, to which the count is about inversely proportional."""
    tolerance, too_fine, too_coarse = 20 * size / max_faces * (1 - max_faces / solid.num_tri()) ** 0.5, 0.0, np.inf
    best = None
    for _ in range(_SEARCH_STEPS):
        tried = solid.simplify(tolerance)
        count = tried.num_tri()
        if count > max_faces:
            # Going on from here is quicker than from the start, and adds little error.
            solid, too_fine = tried, tolerance
        else:
            too_coarse = tolerance
            best = tried if count else best
            if count >= _CLOSE_ENOUGH * max_faces:
                break
        tolerance *= np.clip(count / (0.97 * max_faces), 0.1, 4)
        if not too_fine < tolerance < too_coarse:
            tolerance = (too_fine + too_coarse) / 2
    if best is None or best.volume() < solid.volume() / 2:
        raise InputError(f"This shape cannot be made of {max_faces} faces. Raise export.max_faces.")
    return best, too_coarse


def _untangle(
    vertices: Points, faces: Faces, on_base: Bool[np.ndarray, " vertices"], base: float, precision: float
) -> Points:
    """Smooths the corners of faces that cross others or have no area, until there are none."""
    means, moved = neighbour_means(faces, len(vertices)), None
    raised = ~on_base[faces].all(axis=1)  # nothing lies below the base, so nothing crosses it
    for step in range(_RELAXATIONS):
        vertices[:, 2] = np.where(on_base, base, vertices[:, 2])
        faulty = _collapsed(vertices, faces, on_base, precision)
        faulty[raised] |= crossing_faces(vertices, faces[raised], moved)
        if not faulty.any():
            return vertices
        loose = np.bincount(faces[faulty].ravel(), minlength=len(vertices)) > 0
        for _ in range(step // 10):
            loose |= means @ loose > 0
        vertices[loose] += min(0.05 * (step + 1), 0.5) * (means @ vertices - vertices)[loose]
        moved = loose[faces[raised]].any(axis=1)
    raise InputError(f"With only {len(faces)} faces the surface passes through itself. Raise export.max_faces.")


def _collapsed(
    vertices: Points, faces: Faces, on_base: Bool[np.ndarray, " vertices"], precision: float
) -> Bool[np.ndarray, " faces"]:
    """Faces too narrow to survive rounding, or with a corner that it would weld to another, or folded on the base."""
    welded = np.isin(faces, KDTree(vertices, balanced_tree=False).query_pairs(precision, output_type="ndarray"))
    vectors = area_vectors(vertices, faces)
    longest = np.linalg.norm(vertices[faces] - vertices[np.roll(faces, 1, axis=1)], axis=2).max(axis=1)
    narrow = 2 * np.linalg.norm(vectors, axis=1) <= precision * longest
    return narrow | welded.any(axis=1) | (on_base[faces].all(axis=1) & (vectors[:, 2] > 0))
