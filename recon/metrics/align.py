"""The similarity that brings a nearly aligned mesh onto its reference."""

import numpy as np
import trimesh
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from recon.metrics.geometry import Points
from recon.metrics.queries import MeshQueries

_MOST_POINTS, _MOST_STEPS = 20_000, 60


def fit_similarity(mesh: MeshQueries, reference: Points) -> Float[np.ndarray, "4 4"]:
    """Point-to-plane ICP with Cauchy weights.

    The reference's points seek the mesh, so whatever else the mesh holds (a table, a guessed underside) has no pull.
    """
    reference = reference[:: -(-len(reference) // _MOST_POINTS)]
    centre = reference.mean(0)
    size = np.linalg.norm(reference - centre, axis=1).mean() + 1e-12
    to_mesh = np.eye(4)
    for _ in range(_MOST_STEPS):
        points = trimesh.transform_points(reference, to_mesh)
        nearest = mesh.nearest(points)
        arms, normals = (points - centre) / size, nearest.normals
        gaps = np.vecdot(nearest.points - points, normals) / size
        slopes = np.column_stack([np.cross(arms, normals), normals, np.vecdot(arms, normals)])
        weights = 1 / np.hypot(1, nearest.distances / (3.5 * np.median(nearest.distances) + 1e-7 * size))
        # rcond leaves alone the motions that a symmetric shape does not fix.
        change = np.linalg.lstsq(slopes * weights[:, None], gaps * weights, rcond=1e-3)[0]
        update = np.eye(4)
        update[:3, :3] = np.exp(change[6]) * Rotation.from_rotvec(change[:3]).as_matrix()
        update[:3, 3] = centre + size * change[3:6] - update[:3, :3] @ centre
        to_mesh = update @ to_mesh
        if np.abs(change).max() < 1e-6:
            break
    return np.linalg.inv(to_mesh)


def describe_similarity(matrix: Float[np.ndarray, "4 4"], centre: Float[np.ndarray, " 3"]) -> dict[str, float]:
    scale = np.cbrt(np.linalg.det(matrix[:3, :3]))
    return {
        "scale": float(scale),
        "rotation_deg": float(np.degrees(Rotation.from_matrix(matrix[:3, :3] / scale).magnitude())),
        "shift": float(np.linalg.norm(matrix[:3, :3] @ centre + matrix[:3, 3] - centre)),
    }
