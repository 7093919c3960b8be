"""Planes (n, d) in a cloud of points, with n a unit vector and n.x + d the height above the plane."""

import numpy as np
from jaxtyping import Float

from recon.geometry.vectors import Vectors, unit

Plane = Float[np.ndarray, " 4"]
_TRIALS, _MOST_VOTERS = 600, 3000


def heights(plane: Plane, points: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "..."]:
    return points @ plane[:3] + plane[3]


def plane_axes(normal: Float[np.ndarray, " 3"]) -> Float[np.ndarray, "2 3"]:
    """Two unit vectors that make a right-handed frame with `normal` as its third axis."""
    first = unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
    return np.stack([first, np.cross(normal, first)])


def fit_plane(points: Vectors, weights: Float[np.ndarray, " n"]) -> Plane:
    centre = np.average(points, axis=0, weights=weights)
    normal = np.linalg.eigh((points - centre).T * weights @ (points - centre))[1][:, 0]
    return np.append(normal, -normal @ centre)


def refine_plane(plane: Plane, points: Vectors, weights: Float[np.ndarray, " n"], tolerance: float) -> Plane:
    """The plane fitted again to the points within `tolerance` of it, with Tukey's weights. It keeps its side."""
    for _ in range(8):
        trust = weights * np.maximum(1 - np.square(heights(plane, points) / tolerance), 0) ** 2
        if np.count_nonzero(trust) < 3:
            break
        fitted = fit_plane(points, trust)
        plane = fitted if fitted[:3] @ plane[:3] > 0 else -fitted
    return plane


def largest_plane(points: Vectors, tolerance: float, random: np.random.Generator) -> Plane:
    """RANSAC. Two corners of each trial are drawn from near the first, so that small planes are found too."""
    voters = random.permutation(points)[:_MOST_VOTERS]
    first = random.choice(voters, _TRIALS)
    drawn = random.choice(voters, (2, _TRIALS, 4)) - first[:, None]
    sides = np.take_along_axis(drawn, np.linalg.norm(drawn, axis=3, keepdims=True).argmin(2)[..., None], 2)[:, :, 0]
    normals = unit(np.cross(*sides))
    planes = np.column_stack([normals, -np.vecdot(normals, first)])
    votes = np.maximum(1 - np.square((voters @ normals.T + planes[:, 3]) / tolerance), 0).sum(0) * normals.any(1)
    return refine_plane(planes[votes.argmax()], points, np.ones(len(points)), 1.5 * tolerance)
