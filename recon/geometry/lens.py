"""Lens distortion, and how intrinsics follow a photo that is resized or turned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

Matrix = Float[np.ndarray, "3 3"]
Plane = Float[np.ndarray, "points 2"]  # x / z and y / z
POLYNOMIAL = "POLYNOMIAL"  # k1 to k4 for r² to r⁸, then p1 and p2: nerfstudio's model, which COLMAP lacks


def pinhole(focal_x: float, focal_y: float, centre_x: float, centre_y: float) -> Matrix:
    """K from a principal point that is measured from the photo's corner, as COLMAP and NeRF measure it."""
    return np.array([[focal_x, 0, centre_x - 0.5], [0, focal_y, centre_y - 0.5], [0, 0, 1]], float)


def resizing(old: tuple[int, int], new: tuple[int, int]) -> Matrix:
    """From pixels of a photo to those of the same photo at another width and height."""
    x, y = np.divide(new, old)
    return pinhole(x, y, x / 2, y / 2)


def roll(turns: int) -> Matrix:
    """From a camera's axes to those that it has once its photo is given anticlockwise quarter turns."""
    return np.linalg.matrix_power(np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]), turns % 4)


def turning(size: tuple[int, int], turns: int) -> Matrix:
    """From pixels of a photo to those of `np.rot90(photo, turns)`."""
    matrix = roll(turns).copy()
    matrix[:2, 2] = -np.minimum(matrix[:2, :2] @ np.subtract(size, 1), 0)
    return matrix


@dataclass(frozen=True)
class Distortion:
    """One of COLMAP's camera models, or POLYNOMIAL, without its focal length and principal point."""

    model: str
    coefficients: tuple[float, ...]
    turns: int = 0  # that the photo has been given since it was calibrated

    def apply(self, ideal: Plane) -> Plane:
        turn = roll(self.turns)[:2, :2]
        if self.model == POLYNOMIAL:
            return _polynomial(ideal @ turn, self.coefficients) @ turn.T
        return self._camera().img_from_cam(np.column_stack([ideal @ turn, np.ones(len(ideal))])) @ turn.T

    def remove(self, seen: Plane) -> Plane:
        """NaN where no direction is seen at a place."""
        if self.model == POLYNOMIAL:
            return _inverse(self.apply, seen)
        turn = roll(self.turns)[:2, :2]
        return self._camera().cam_from_img(seen @ turn) @ turn.T

    def _camera(self) -> Any:
        import pycolmap  # a fifth of a second that undistorted cases are spared

        camera = pycolmap.Camera.create_from_model_name(1, self.model, 1.0, 0, 0)
        camera.params = [*camera.params[: len(camera.params) - len(self.coefficients)], *self.coefficients]
        return camera


def _polynomial(ideal: Plane, coefficients: tuple[float, ...]) -> Plane:
    *radial, p1, p2 = coefficients
    squared, tangent = np.vecdot(ideal, ideal)[:, None], np.array([p2, p1])
    return ideal * (np.polyval([*radial[::-1], 1], squared) + 2 * (ideal @ tangent)[:, None]) + squared * tangent


def _inverse(distort: Callable[[Plane], Plane], seen: Plane) -> Plane:
    """Half steps converge wherever the lens magnifies by less than four."""
    ideal = seen
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(200):
            ideal = ideal + (seen - distort(ideal)) / 2
        return np.where(np.abs(distort(ideal) - seen).max(1, keepdims=True) < 1e-6, ideal, np.nan)
