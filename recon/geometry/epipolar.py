"""How well matched pixels fit their cameras, and the points where their rays meet."""

import numpy as np
from jaxtyping import Float, Int

from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Vectors, unit

Pixels = Float[np.ndarray, "n 2"]


def ray_directions(cameras: Cameras, views: Int[np.ndarray, " n"] | int, pixels: Pixels) -> Vectors:
    unproject = np.linalg.inv(cameras.intrinsics[views] @ cameras.rotations[views])
    return unit((unproject[..., :2] @ pixels[..., None])[..., 0] + unproject[..., 2])


def epipolar_angles(baseline: Float[np.ndarray, " 3"], first: Vectors, second: Vectors) -> Float[np.ndarray, " n"]:
    """The signed angle by which two rays miss lying in one plane with the line between their cameras."""
    normals = np.cross(unit(baseline), first), np.cross(unit(baseline), second)
    return np.vecdot(normals[0], second) / np.sqrt(np.square(normals).sum((0, 2)) / 2 + 1e-18)


def meet_ahead(baseline: Float[np.ndarray, " 3"], first: Vectors, second: Vectors) -> np.ndarray:
    """Whether rays from two cameras, the second at `baseline` from the first, come closest in front of both."""
    normals = np.cross(first, second)
    return (np.vecdot(np.cross(baseline, second), normals) > 0) & (np.vecdot(np.cross(baseline, first), normals) > 0)


def triangulate(
    origins: Vectors, directions: Vectors, groups: Int[np.ndarray, " n"]
) -> tuple[Float[np.ndarray, "groups 3"], Float[np.ndarray, " groups"]]:
    """The point nearest to each group of rays, and how firmly they fix it: the sum of their squared half angles."""
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    count = groups.max(initial=-1) + 1
    left, right = np.zeros((count, 3, 3)), np.zeros((count, 3, 1))
    middle = origins.mean(0) if len(origins) else np.zeros(3)
    np.add.at(left, groups, across)
    np.add.at(right, groups, across @ (origins - middle)[..., None])
    return middle + np.linalg.solve(left + 1e-12 * np.eye(3), right)[..., 0], np.linalg.eigvalsh(left)[:, 0]
