"""Cameras as lines to draw."""

import numpy as np
from jaxtyping import Float, Int

from recon.geometry.cameras import Cameras

_FRUSTUM_DEPTH = 0.15
_FRUSTUM_LINES = np.array([[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]])


def frustums(cameras: Cameras) -> tuple[Float[np.ndarray, "points 3"], Int[np.ndarray, "lines 2"]]:
    """Five points and eight lines a camera: its centre and the corners of its picture."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * cameras.sizes[:, None] - 0.5
    rays = np.pad(corners, ((0, 0), (0, 0), (0, 1)), constant_values=1) @ np.linalg.inv(cameras.intrinsics).mT
    offsets = np.pad(_FRUSTUM_DEPTH * rays @ cameras.rotations, ((0, 0), (1, 0), (0, 0)))
    lines = _FRUSTUM_LINES + 5 * np.arange(len(cameras))[:, None, None]
    return (cameras.centres[:, None] + offsets).reshape(-1, 3), lines.reshape(-1, 2)
