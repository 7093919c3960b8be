"""The similarity that brings a mesh onto its reference."""

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from trimesh import transform_points
from trimesh.registration import icp

from recon.geometry.vectors import Points
from recon.metrics.queries import MeshQueries

Similarity = Float[np.ndarray, "4 4"]

SEARCH_POINTS = 5000
_FEW_POINTS, _MOST_POINTS, _MOST_STEPS = 300, 20_000, 40
_FINALISTS = 3
# Another pose must fit this much better than the given one, so that a symmetric object is not turned round.
_CLEARLY_BETTER = 0.8
# In radii of the reference: what is farther off is simply missed, and what is nearer may lie between its points.
_MISSED, _BETWEEN_POINTS = 0.2, 0.06


def find_similarity(mesh: MeshQueries, points: Points, reference: Points) -> Similarity:
    """Roughly, from any pose and size. `points` and `reference` are SEARCH_POINTS spread evenly over each."""
    tree, radius, few = KDTree(reference), _radius(reference), _at_most(reference, _FEW_POINTS)

    def misfit(matrix: Similarity) -> float:
        # Both ways, because a mesh that is blown up is near all of the reference.
        inward = mesh.nearest(transform_points(few, np.linalg.inv(matrix))).distances * _scale(matrix) / radius
        outward = tree.query(transform_points(_at_most(points, _FEW_POINTS), matrix))[0] / radius - _BETWEEN_POINTS
        return float(np.minimum(inward, _MISSED).mean() + np.clip(outward, 0, _MISSED).mean()) + 1e-4

    given = refine_similarity(mesh, few, np.eye(4))
    finalists = sorted(_rough_fits(points, reference), key=misfit)[:_FINALISTS]
    found = min((refine_similarity(mesh, few, start) for start in finalists), key=misfit)
    return found if misfit(found) < _CLEARLY_BETTER * misfit(given) else given


def _rough_fits(points: Points, reference: Points) -> list[Similarity]:
    """Point-to-point ICP at equal sizes, from the 24 ways of laying the principal axes along each other."""
    own, theirs = np.linalg.inv(_principal_frame(points)), _principal_frame(reference)
    moving, fixed = (
        transform_points(_at_most(points, _FEW_POINTS), own),
        transform_points(reference, np.linalg.inv(theirs)),
    )
    starts = np.tile(np.eye(4), (24, 1, 1))
    starts[:, :3, :3] = Rotation.create_group("O").as_matrix()
    return [theirs @ icp(moving, fixed, start, reflection=False, scale=False)[0] @ own for start in starts]


def _principal_frame(points: Points) -> Similarity:
    """From a frame in which the points are centred, have a radius of 1 and spread along the axes."""
    offsets, frame = points - points.mean(0), np.eye(4)
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    frame[:3] = np.c_[axes * np.linalg.det(axes) * _radius(points), points.mean(0)]
    return frame


def refine_similarity(mesh: MeshQueries, reference: Points, start: Similarity) -> Similarity:
    """Point-to-plane ICP with Cauchy weights; `start` itself, if that runs away.

    The reference's points seek the mesh, so whatever else the mesh holds (a table, a guessed underside) has no pull.
    """
    reference, to_mesh = _at_most(reference, _MOST_POINTS), np.linalg.inv(start)
    points = transform_points(reference, to_mesh)
    centre, size, growth = points.mean(0), _radius(points), 0.0
    for _ in range(_MOST_STEPS):
        points = transform_points(reference, to_mesh)
        nearest = mesh.nearest(points)
        arms, normals = (points - centre) / size, nearest.normals
        gaps = np.vecdot(nearest.points - points, normals) / size
        slopes = np.column_stack([np.cross(arms, normals), normals, np.vecdot(arms, normals)])
        weights = 1 / np.hypot(1, nearest.distances / (3.5 * np.median(nearest.distances) + 1e-7 * size))
        # rcond leaves alone the motions that a symmetric shape does not fix.
        change = np.linalg.lstsq(slopes * weights[:, None], gaps * weights, rcond=1e-3)[0]
        # Shrunk to a point, any reference fits any mesh.
        if abs(growth := growth + change[6]) > np.log(2):
            return start
        update = np.eye(4)
        update[:3, :3] = np.exp(change[6]) * Rotation.from_rotvec(change[:3]).as_matrix()
        update[:3, 3] = centre + size * change[3:6] - update[:3, :3] @ centre
        to_mesh = update @ to_mesh
        if np.abs(change).max() < 1e-5:
            break
    return np.linalg.inv(to_mesh)


def describe_similarity(matrix: Similarity, centre: Float[np.ndarray, " 3"]) -> dict[str, float]:
    return {
        "scale": _scale(matrix),
        "rotation_deg": float(np.degrees(Rotation.from_matrix(matrix[:3, :3] / _scale(matrix)).magnitude())),
        "shift": float(np.linalg.norm(matrix[:3, :3] @ centre + matrix[:3, 3] - centre)),
    }


def _scale(matrix: Similarity) -> float:
    return float(np.linalg.norm(matrix[0, :3]))


def _radius(points: Points) -> float:
    return float(np.linalg.norm(points - points.mean(0), axis=1).mean()) + 1e-12


def _at_most(points: Points, count: int) -> Points:
    return points[:: -(-len(points) // count)]
