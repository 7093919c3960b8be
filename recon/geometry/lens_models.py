"""COLMAP's camera models, and nerfstudio's: where each shows a direction, before focal length and principal point."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

Plane = Float[np.ndarray, "points 2"]  # x / z and y / z
Numbers = tuple[float, ...]
_MOST_STEPS, _NUDGE = 100, 1e-6


def _squared(points: Plane) -> Float[np.ndarray, "points 1"]:
    return points[:, :1] ** 2 + points[:, 1:] ** 2


def _gain(points: Plane, radial: Numbers) -> Float[np.ndarray, "points 1"]:
    """1 + k1 r² + k2 r⁴ and so on."""
    return np.polyval([*radial[::-1], 1], _squared(points))


def _tangential(points: Plane, p1: float, p2: float) -> Plane:
    return 2 * points * (points @ [[p2], [p1]]) + _squared(points) * [p2, p1]


def _radial(points: Plane, k: Numbers) -> Plane:
    return points * _gain(points, k)


def _polynomial(points: Plane, k: Numbers) -> Plane:
    return _radial(points, k[:-2]) + _tangential(points, *k[-2:])


def _rational(points: Plane, k: Numbers) -> Plane:
    return _radial(points, (*k[:2], k[4])) / _gain(points, k[5:]) + _tangential(points, *k[2:4])


def _thin_prism(points: Plane, k: Numbers) -> Plane:
    return _polynomial(points, (*k[:2], *k[4:6], *k[2:4])) + _squared(points) * k[6:]


def _radial_then_thin_prism(points: Plane, k: Numbers) -> Plane:
    bent = _radial(points, k[:6])
    return bent + _tangential(bent, k[7], k[6]) + _squared(bent) * (k[8::2] + _squared(bent) * k[9::2])


def _field_of_view(points: Plane, k: Numbers) -> Plane:
    omega = k[0] or 1e-9
    return _with_radius(points, lambda radius: np.arctan(2 * radius * np.tan(omega / 2)) / omega)


def _division(points: Plane, k: Numbers) -> Plane:
    return 2 * points / (1 + np.sqrt(1 - 4 * k[0] * _squared(points)))


def _unified(points: Plane, k: Numbers) -> Plane:
    alpha, beta = k
    return points / (alpha * np.sqrt(beta * _squared(points) + 1) + 1 - alpha)


def _with_radius(points: Plane, moved: Callable[[np.ndarray], np.ndarray]) -> Plane:
    radius = np.maximum(np.sqrt(_squared(points)), 1e-12)
    return points * (moved(radius) / radius)


@dataclass(frozen=True)
class LensModel:
    number: int | None  # in COLMAP's binary files
    parameters: str  # their names, in COLMAP's order
    bend: Callable[[Plane, Numbers], Plane] = _radial
    is_fisheye: bool = False  # whether it bends the angles from the axis, and not their tangents

    @np.errstate(all="ignore")
    def apply(self, ideal: Plane, coefficients: Numbers) -> Plane:
        return self.bend(_with_radius(ideal, np.arctan) if self.is_fisheye else ideal, coefficients)

    @np.errstate(all="ignore")
    def remove(self, seen: Plane, coefficients: Numbers) -> Plane:
        """NaN where no direction is seen at a place."""
        ideal = _inverse(lambda points: self.bend(points, coefficients), seen)
        # As in COLMAP, angles beyond a right one stay as they are. The frames of stored runs depend on that.
        return _with_radius(ideal, lambda at: np.where(np.cos(at) > 0, np.tan(at), at)) if self.is_fisheye else ideal


def _inverse(bend: Callable[[Plane], Plane], seen: Plane) -> Plane:
    """Newton's method, in steps that are too short to jump a fold of the lens."""
    found = np.full(seen.shape, np.nan)
    rows, points = np.arange(len(seen)), np.array(seen, float)
    for _ in range(_MOST_STEPS):
        bent = bend(points)
        (a, c), (b, d) = ((bend(points + nudge) - bent).T / _NUDGE for nudge in _NUDGE * np.eye(2))
        x, y = (seen[rows] - bent).T
        steps = np.column_stack([d * x - b * y, a * y - c * x]) / (a * d - b * c)[:, None]
        lengths = _squared(steps)
        points = points + steps * np.minimum(1, 0.1 * np.sqrt(np.maximum(_squared(points), 1) / lengths))
        is_done, goes_on = lengths[:, 0] < 1e-10, lengths[:, 0] >= 1e-10
        found[rows[is_done]] = points[is_done]
        if not goes_on.any():
            break
        rows, points = rows[goes_on], points[goes_on]
    return found


MODELS = {
    "SIMPLE_PINHOLE": LensModel(0, "f, cx, cy"),
    "PINHOLE": LensModel(1, "fx, fy, cx, cy"),
    "SIMPLE_RADIAL": LensModel(2, "f, cx, cy, k"),
    "RADIAL": LensModel(3, "f, cx, cy, k1, k2"),
    "OPENCV": LensModel(4, "fx, fy, cx, cy, k1, k2, p1, p2", _polynomial),
    "OPENCV_FISHEYE": LensModel(5, "fx, fy, cx, cy, k1, k2, k3, k4", is_fisheye=True),
    "FULL_OPENCV": LensModel(6, "fx, fy, cx, cy, k1, k2, p1, p2, k3, k4, k5, k6", _rational),
    "FOV": LensModel(7, "fx, fy, cx, cy, omega", _field_of_view),
    "SIMPLE_RADIAL_FISHEYE": LensModel(8, "f, cx, cy, k", is_fisheye=True),
    "RADIAL_FISHEYE": LensModel(9, "f, cx, cy, k1, k2", is_fisheye=True),
    "THIN_PRISM_FISHEYE": LensModel(10, "fx, fy, cx, cy, k1, k2, p1, p2, k3, k4, sx1, sy1", _thin_prism, True),
    "RAD_TAN_THIN_PRISM_FISHEYE": LensModel(
        11, "fx, fy, cx, cy, k0, k1, k2, k3, k4, k5, p0, p1, s0, s1, s2, s3", _radial_then_thin_prism, True
    ),
    "SIMPLE_DIVISION": LensModel(12, "f, cx, cy, k", _division),
    "DIVISION": LensModel(13, "fx, fy, cx, cy, k", _division),
    "SIMPLE_FISHEYE": LensModel(14, "f, cx, cy", is_fisheye=True),
    "FISHEYE": LensModel(15, "fx, fy, cx, cy", is_fisheye=True),
    "EUCM": LensModel(16, "fx, fy, cx, cy, alpha, beta", _unified),
    "EQUIRECTANGULAR": LensModel(17, "w, h"),  # a panorama, which is refused
    "POLYNOMIAL": LensModel(None, "fx, fy, cx, cy, k1, k2, k3, k4, p1, p2", _polynomial),
}
