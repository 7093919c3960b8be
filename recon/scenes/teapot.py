"""A glazed teapot with twisted flutes, a frieze of rosettes and gilded beads."""

import numpy as np

from recon.geometry.vectors import Points
from recon.scenes.grain import noise_at
from recon.scenes.primitives import arc, ellipse, intersection, length, mix, repeat, rounded_box, step, union
from recon.scenes.scene import Colours, Shape, Values

_TEAL, _DEEP_TEAL, _IVORY = (0.05, 0.36, 0.37), (0.015, 0.13, 0.20), (0.66, 0.58, 0.43)
_GOLD, _CORAL = (0.66, 0.38, 0.08), (0.52, 0.11, 0.05)


def _flutes(angle: Values, z: Values) -> Values:
    """0 in the grooves and 1 on the ribs."""
    return np.sqrt(np.cos(10 * (angle + z / 95)) ** 2 + 0.02)


def _rosettes(angle: Values, z: Values) -> tuple[Values, Values]:
    """The heights, from 0 to 1, of the frieze's petals and of its studs."""
    u, v = repeat(angle, 10) * 57, (z - 69) * 1.1
    radius = length(u, v)
    outline = 7 + 4 * np.abs(np.cos(4 * np.arctan2(v, u)))
    petals = step(radius - outline, 0.8, -2.2) * (0.45 + 0.55 * step(radius, 3, 7))
    studs = np.maximum(step(radius, 4, 0.5), step((np.abs(np.abs(u) - 5.7 * np.pi) * 1.6 + np.abs(v)), 8, 2))
    return petals, studs


def _parts(points: Points) -> tuple[Values, Values, Values, Values]:
    """The distances to the body, the lid, the spout with the handle, and the gilded trim."""
    x, y, z = np.ascontiguousarray(points.T, dtype=np.float32)
    r, angle = length(x, y), np.arctan2(y, x)

    petals, studs = _rosettes(angle, z)
    relief = 3.2 * (_flutes(angle, z) - 0.7) * step(z, 55, 48) * step(r, 25, 45) + np.maximum(1.7 * petals, 2.2 * studs)
    body = ellipse(r, z - 53, 61, 47) - relief * step(r, 10, 30)
    body = union(body, rounded_box(r - 33, np.abs(z - 52) - 49, radius=2), 7)

    lid = ellipse(r, z - 102, 31, 16) - 1.8 * np.sqrt(np.cos(7 * angle) ** 2 + 0.02) * step(r, 6, 22)
    lid = intersection(lid, 100 - z, 1)

    spout = np.minimum(
        arc(x - 52, z - 67, y, 30, (-100, -10), (15, 9)), arc(x - 111.1, z - 56.6, y, 30, (95, 170), (5.5, 9))
    )
    spout = intersection(spout, x - 103, 1.5)
    spout = intersection(spout, 3.4 - length(x - 102.5, y, z - 85.5), 1.2)
    handle = np.minimum(
        arc(x + 73, z - 68, y / 1.25, 23, (35, 200), (4.6, 5.6)),
        arc(x + 47.6, z - 77.2, y / 1.25, 50, (200, 268), (5.6, 4.2)),
    )

    beads = length(r - 61, repeat(angle, 64) * r, z - 54.5) - 2.9
    rings = np.minimum(length(r - 46, z - 84.5) - 2, length(r - 34, z - 101) - 2.8)
    foot = union(rounded_box(r - 41, np.abs(z) - 4.5, radius=2.5), length(r - 35, z - 6.5) - 2.5, 2)
    knob = union(ellipse(r, z - 129, 8.5, 7) - 0.5 * np.cos(8 * angle) * step(r, 2, 7), length(r, z - 137) - 2.8, 2)
    knob = union(knob, union(length(r - 5, z - 118.5) - 2.6, rounded_box(r - 4, np.abs(z - 121) - 6, radius=1), 2), 3)
    thumb_rest = length(x + 80, y / 1.3, z - 96.5) - 4
    return body, lid, np.minimum(spout, handle), np.minimum.reduce([beads, rings, foot, knob, thumb_rest])


def _distance(points: Points) -> Values:
    body, lid, limbs, trim = _parts(points)
    return union(union(np.minimum(body, lid), limbs, 4), trim, 1)


def _paint(points: Points) -> Colours:
    x, y, z = points.T
    angle = np.arctan2(y, x)
    body, lid, limbs, trim = _parts(points)
    petals, studs = _rosettes(angle, z)
    glaze = mix(_DEEP_TEAL, _TEAL, step(noise_at(points, 4), -3, 1))
    fluted = mix(_DEEP_TEAL, glaze, step(_flutes(angle, z), 0.1, 0.8))
    frieze = mix(mix(_IVORY, _CORAL, step(petals, 0.05, 0.35)), _GOLD, step(studs, 0.05, 0.35))
    colour = mix(mix(fluted, frieze, step(z, 54, 55)), glaze, step(z, 84, 85))
    colour = mix(colour, mix(_GOLD, _IVORY, step(np.abs(np.cos(7 * angle)), 0.2, 0.45)), step(lid - body, 0.3, -0.3))
    lip = step(x, 98.5, 99.5)
    colour = mix(colour, mix(glaze, _GOLD, lip), step(limbs - body, 2, 1))
    return mix(colour, _GOLD, step(trim, 0.7, 0.3))


TEAPOT = Shape(_distance, _paint, (-105, -68, 0), (110, 68, 143))
