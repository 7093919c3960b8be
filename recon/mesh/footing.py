"""The flat base: where to cut so that the print stands, and the pedestal."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial import ConvexHull, QhullError

from recon.mesh.lattice import Lattice
from recon.mesh.march import PointField, Points

Flat = Float[np.ndarray, "points 2"]

STEADY_DEGREES = 3.0
# Shares of the object's height: the most that is cut off for a better stand, and the pedestal's rim and least radius.
_DEEPEST_CUT, _RIM, _LEAST_RADIUS = 0.02, 0.04, 0.25


def tipping_degrees(contacts: Flat, centre: Float[np.ndarray, " 3"]) -> float:
    """How far a body with this centre of mass can tilt on contacts at Z = 0; negative if it falls over by itself."""
    try:
        sides = ConvexHull(contacts).equations
    except (QhullError, ValueError):
        return -90.0
    return float(np.degrees(np.arctan2(-(sides @ np.r_[centre[:2], 1]).max(), centre[2])))


def choose_base(field: PointField, lattice: Lattice, centre: Float[np.ndarray, " 3"], top: float) -> tuple[float, Flat]:
    """The height of the base and the points of contact there: the shallowest cut that leaves a steady footing.

    If none does, the deepest allowed, which at least grips the bed best.
    """
    grid = np.mgrid[1 : lattice.shape[0] - 1 : 2, 1 : lattice.shape[1] - 1 : 2].reshape(2, -1).T
    floor = lattice.origin[2] + lattice.spacing / 2
    for layer in range(1, lattice.shape[2] - 1):
        points = lattice.positions(np.c_[grid, np.full(len(grid), layer)])
        contacts, base = points[field(points) < 0, :2], floor + (layer - 1) * lattice.spacing
        grips = len(contacts) * (2 * lattice.spacing) ** 2 > (0.06 * (top - floor)) ** 2
        steady = grips and tipping_degrees(contacts, centre - [0, 0, base]) > STEADY_DEGREES
        if steady or (len(contacts) and base + lattice.spacing > floor + _DEEPEST_CUT * (top - floor)):
            break
    return base, contacts


@dataclass(frozen=True)
class Pedestal:
    """A round plate, centred under the centre of mass, whose top is the object's base."""

    centre: Float[np.ndarray, " 2"]
    radius: float
    top: float

    @classmethod
    def under(cls, contacts: Flat, centre: Float[np.ndarray, " 3"], base: float, top: float) -> "Pedestal":
        reach = np.linalg.norm(contacts - centre[:2], axis=1).max(initial=0)
        return cls(centre[:2], max(reach + _RIM * (top - base), _LEAST_RADIUS * (top - base)), base)

    def join(self, points: Points, distances: Float[np.ndarray, " points"]) -> Float[np.ndarray, " points"]:
        heights = points[:, 2] - self.top
        plate = np.maximum(np.linalg.norm(points[:, :2] - self.centre, axis=1) - self.radius, heights)
        return np.where(heights < 0, plate, np.minimum(distances, plate))
