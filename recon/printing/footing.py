"""The flat base: where to cut so that the print stands, and the pedestal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.spatial import ConvexHull, QhullError

from recon.geometry.vectors import Points
from recon.mesh.lattice import Lattice
from recon.mesh.march import PointField

Flat = Float[np.ndarray, "points 2"]

STEADY_DEGREES = 3.0
# Shares of the object's height:
_DEEPEST_CUT = 0.02  # the most that is cut off for a better stand
_LEAST_GRIP = 0.06  # the side of the smallest square that holds a print on the bed
_RIM, _LEAST_RADIUS = 0.04, 0.25  # of the pedestal


def tipping_degrees(contacts: Flat, centre: Float[np.ndarray, " 3"]) -> float:
    """How far a body with this centre of mass can tilt on contacts at Z = 0; negative if it falls over by itself."""
    try:
        sides = ConvexHull(contacts).equations
    except QhullError, ValueError:
        return -90.0
    return float(np.degrees(np.arctan2(-(sides @ np.r_[centre[:2], 1]).max(), centre[2])))


@dataclass(frozen=True)
class Footing:
    """How an object stands when it is cut off at the height `base`."""

    base: float
    top: float
    centre: Float[np.ndarray, " 3"]  # of mass
    contacts: Flat
    contact_area: float

    @property
    def is_steady(self) -> bool:
        """With a margin, because the centre is an estimate and hollowing moves it."""
        grips = self.contact_area > (_LEAST_GRIP * (self.top - self.base)) ** 2
        return grips and tipping_degrees(self.contacts, self.centre - [0, 0, self.base]) > STEADY_DEGREES + 1

    @cached_property
    def pedestal_radius(self) -> float:
        reach, height = np.linalg.norm(self.contacts - self.centre[:2], axis=1).max(initial=0), self.top - self.base
        return max(reach + _RIM * height, _LEAST_RADIUS * height)

    def with_pedestal(self, points: Points, distances: Float[np.ndarray, " points"]) -> Float[np.ndarray, " points"]:
        """The object's signed distances, joined to a round plate below the base, under the centre of mass."""
        heights = points[:, 2] - self.base
        plate = np.maximum(np.linalg.norm(points[:, :2] - self.centre[:2], axis=1) - self.pedestal_radius, heights)
        return np.where(heights < 0, plate, np.minimum(distances, plate))


def choose_footing(field: PointField, lattice: Lattice, centre: Float[np.ndarray, " 3"], top: float) -> Footing:
    """The shallowest cut that is steady. If none is, the deepest allowed, which at least grips the bed best."""
    grid = np.mgrid[1 : lattice.shape[0] - 1 : 2, 1 : lattice.shape[1] - 1 : 2].reshape(2, -1).T
    deepest = np.inf
    for layer in range(1, lattice.shape[2] - 1):
        points = lattice.positions(np.c_[grid, np.full(len(grid), layer)])
        contacts, base = points[field(points) < 0, :2], points[0, 2] - lattice.spacing / 2
        footing = Footing(base, top, centre, contacts, len(contacts) * (2 * lattice.spacing) ** 2)
        if len(contacts):
            deepest = min(deepest, base + _DEEPEST_CUT * (top - base))
        if footing.is_steady or base + lattice.spacing > deepest:
            break
    return footing
