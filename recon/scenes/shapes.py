"""Shapes that are hard to reconstruct."""

import numpy as np

from recon.geometry.vectors import Points
from recon.scenes.grain import noise_at
from recon.scenes.primitives import intersection, length, mix, repeat, rounded_box, step, union
from recon.scenes.scene import Colours, Shape, Values


def _armillary(points: Points) -> Values:
    """Rings 3 to 5 mm thick round a globe, on spokes of 2.4 mm, under a vane of 2 mm."""
    x, y, z = np.ascontiguousarray(points.T, dtype=np.float32)
    r, up = length(x, y), z - 92
    stand = union(rounded_box(r - 38, np.abs(z) - 7, radius=3), rounded_box(r - 5, np.abs(z - 17) - 17, radius=2), 12)
    slanted_y, slanted_up = 0.8 * y + 0.6 * up, 0.8 * up - 0.6 * y
    parts = [
        length(length(x, up) - 60, y) - 2.5,
        length(length(y, up) - 60, x) - 1.5,
        length(r - 60, up) - 2,
        rounded_box(np.abs(length(x, slanted_y) - 59) - 1.1, np.abs(slanted_up) - 6, radius=0.8),
        length(np.maximum(r - 60, 0), repeat(np.arctan2(y, x), 6) * r, up) - 1.2,
        length(r, np.maximum(np.abs(up - 12) - 78, 0)) - 2,
        length(r, up) - 17,
        rounded_box(np.abs(x - 16) - 16, np.abs(y) - 1, np.abs(z - 170) - 9, radius=0.8),
    ]
    return union(stand, np.minimum.reduce(parts), 1.5)


def _hollows(points: Points) -> Values:
    """A pot 70 mm deep and 60 mm wide inside, with six pockets 24 mm deep and 24 mm wide in its wall."""
    x, y, z = np.ascontiguousarray(points.T, dtype=np.float32)
    r = length(x, y)
    angle = repeat(np.arctan2(y, x), 6)
    outside = rounded_box(r - 62 - 1.2 * np.cos(z / 3), np.abs(z - 42) - 48, radius=9)
    well = rounded_box(r - 30, 20 - z, radius=14)
    pockets = length(np.minimum(r * np.cos(angle) - 50, 0), r * np.sin(angle), z - 48) - 12
    return intersection(outside, -np.minimum(well, pockets), 4)


def _carving(points: Points) -> Values:
    """A pierced block with winding grooves on every side, which stands either way up."""
    x, y, z = np.ascontiguousarray(points.T, dtype=np.float32)
    block = rounded_box(np.abs(x) - 60 + 0.12 * z, np.abs(y) - 40, np.abs(z - 42) - 42, radius=20)
    u, v, w = x / 8 + 1, y / 9 + 2, z / 7
    winding = np.sin(u) * np.cos(v) + np.sin(v) * np.cos(w) + np.sin(w) * np.cos(u)
    block = block + 3 * step(np.abs(winding), 0.6, 0)
    return intersection(block, 13 - length(x - 12, z - 46), 6)


def _bronze(points: Points) -> Colours:
    return mix((0.50, 0.29, 0.10), (0.14, 0.38, 0.30), step(noise_at(points, 3), 0, 1.5))


def _sandstone(points: Points) -> Colours:
    return mix((0.58, 0.48, 0.36), (0.42, 0.22, 0.13), step(noise_at(points, (9, 9, 3)), -1, 2))


ARMILLARY = Shape(_armillary, _bronze, (-65, -65, 0), (65, 65, 186))
HOLLOWS = Shape(_hollows, _sandstone, (-65, -65, 0), (65, 65, 92))
CARVING = Shape(_carving, _sandstone, (-62, -42, 0), (62, 42, 86))
