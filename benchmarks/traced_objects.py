"""Everyday objects without any texture, and things that lie beside them."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from recon.geometry.vectors import Points
from recon.scenes.primitives import arc, ellipse, intersection, length, rounded_box, union
from recon.scenes.scene import Colours, Shape, Values, Vector


def _plain(distance: Callable[[Points], Values], colour: Vector, lower: Vector, upper: Vector) -> Shape:
    def paint(points: Points) -> Colours:
        return np.full_like(points, colour)

    return Shape(distance, paint, lower, upper)


def _bowl(points: Points) -> Values:
    """Five shallow lobes, a wall of 5 mm, and a hollow 62 mm deep under a mouth 90 mm wide."""
    x, y, z = points.T
    r = length(x, y)
    lobes = 1.5 * np.cos(5 * np.arctan2(y, x)) * np.clip(z / 70, 0, 1) * np.clip(r / 30, 0, 1)
    wall = np.abs(ellipse(r, z - 56, 49, 50) + lobes) - 2.5
    foot = rounded_box(np.abs(r - 22) - 4, np.abs(z - 3) - 7, radius=1.5)
    return union(intersection(wall, z - 70, 3), foot, 3)


def _teapot(points: Points) -> Values:
    x, y, z = points.T
    r = length(x, y)
    body = union(ellipse(r, z - 28, 35, 29), rounded_box(r - 22, np.abs(z) - 4, radius=1.5), 3)
    lid = union(ellipse(r, z - 54, 19, 6.5), length(r, z - 65) - 5.5, 3)
    spout = np.minimum(
        arc(x - 29, z - 38, y, 17, (-100, -10), (9, 5.5)), arc(x - 62.5, z - 32.1, y, 17, (110, 170), (3.5, 5.5))
    )
    handle = arc(x + 37, z - 31, y / 1.3, 17, (55, 300), (3, 3.6))
    return union(union(body, lid, 1), np.minimum(spout, handle), 3)


def _knot(points: Points) -> Values:
    """A trefoil of 19 mm tube, upright on a round foot."""
    t = np.linspace(0, 2 * np.pi, 1500, endpoint=False)
    curve = [13 * (np.sin(t) + 2 * np.sin(2 * t)), -14 * np.sin(3 * t), 44 - 13 * (np.cos(t) - 2 * np.cos(2 * t))]
    tube = KDTree(np.stack(curve, axis=1)).query(points)[0] - 9.5
    x, y, z = points.T
    return union(tube, rounded_box(length(x, y) - 36, np.abs(z) - 9, radius=3), 5)


def _block(points: Points) -> Values:
    x, y, z = points.T
    return rounded_box(np.abs(x + 25) - 22, np.abs(y - 88) - 14, np.abs(z - 10) - 10, radius=2)


def _ball(points: Points) -> Values:
    x, y, z = points.T
    return length(x - 62, y + 66, z - 17) - 17


def _pen(points: Points) -> Values:
    x, y, z = points.T
    along, across = 0.8 * (x + 55) - 0.6 * (y + 60), 0.6 * (x + 55) + 0.8 * (y + 60)
    return length(np.maximum(np.abs(along) - 55, 0), across, z - 4.5) - 4.5


BOWL = _plain(_bowl, (0.018, 0.016, 0.022), (-55, -55, 0), (55, 55, 72))
TEAPOT = _plain(_teapot, (0.55, 0.03, 0.025), (-60, -37, 0), (63, 37, 72))
KNOT = _plain(_knot, (0.91, 0.72, 0.36), (-47, -38, 0), (47, 38, 95))
CLUTTER = (
    _plain(_block, (0.06, 0.16, 0.45), (-48, 73, 0), (-2, 103, 21)),
    _plain(_ball, (0.65, 0.5, 0.05), (44, -84, 0), (80, -48, 35)),
    _plain(_pen, (0.6, 0.6, 0.58), (-105, -99, 0), (-5, -21, 10)),
)
