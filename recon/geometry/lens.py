"""Lens distortion, and how intrinsics follow a photo that is resized or turned."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from recon.geometry.lens_models import MODELS, Plane

Matrix = Float[np.ndarray, "3 3"]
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
    """One of the lens `MODELS`, without its focal length and principal point."""

    model: str
    coefficients: tuple[float, ...]
    turns: int = 0  # that the photo has been given since it was calibrated

    def apply(self, ideal: Plane) -> Plane:
        turn = roll(self.turns)[:2, :2]
        return MODELS[self.model].apply(ideal @ turn, self.coefficients) @ turn.T

    def remove(self, seen: Plane) -> Plane:
        """NaN where no direction is seen at a place."""
        turn = roll(self.turns)[:2, :2]
        return MODELS[self.model].remove(seen @ turn, self.coefficients) @ turn.T
