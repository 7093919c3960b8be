"""Distance functions and blends that shapes are built from."""

import numpy as np

from recon.scenes.scene import Colours, Values, Vector


def length(*components: Values) -> Values:
    return np.sqrt(sum(component * component for component in components))


def union(first: Values, second: Values, fillet: float) -> Values:
    """The smaller distance, rounded where the two are within `fillet`."""
    overlap = np.maximum(fillet - np.abs(first - second), 0)
    return np.minimum(first, second) - overlap * overlap / (4 * fillet)


def intersection(first: Values, second: Values, fillet: float) -> Values:
    return -union(-first, -second, fillet)


def rounded_box(*beyond: Values, radius: float) -> Values:
    """A box with rounded edges, given how far a point lies beyond its faces along each axis."""
    inner = [side + radius for side in beyond]
    return length(*(np.maximum(side, 0) for side in inner)) + np.minimum(np.maximum.reduce(inner), 0) - radius


def ellipse(u: Values, v: Values, half_u: float, half_v: float) -> Values:
    """The distance to an ellipse, exact to first order at its outline."""
    level = length(u / half_u, v / half_v) + 1e-6
    return level * (level - 1) / (length(u / half_u**2, v / half_v**2) + 1e-6 / min(half_u, half_v))


def arc(
    u: Values, v: Values, across: Values, radius: float, degrees: tuple[float, float], thickness: tuple[float, float]
) -> Values:
    """A tube along an arc about the origin of the (u, v) plane, whose radius runs through `thickness`."""
    middle, half = float(np.radians(sum(degrees) / 2)), float(np.radians(degrees[1] - degrees[0]) / 2)
    cosine, sine = float(np.cos(middle)), float(np.sin(middle))
    u, v = u * cosine + v * sine, v * cosine - u * sine
    angle = np.clip(np.arctan2(v, u), -half, half)
    tube = thickness[0] + (thickness[1] - thickness[0]) * (angle / half + 1) / 2
    return length(u - radius * np.cos(angle), v - radius * np.sin(angle), across) - tube


def repeat(angle: Values, count: int) -> Values:
    """The angle from the nearest of `count` evenly spaced directions."""
    step = 2 * np.pi / count
    return angle - step * np.rint(angle / step)


def step(values: Values, start: float, end: float) -> Values:
    """0 at `start`, 1 at `end`, smooth between."""
    share = np.clip((values - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)


def mix(under: Colours | Vector, over: Colours | Vector, share: Values) -> Colours:
    return np.asarray(under) + (np.asarray(over) - np.asarray(under)) * share[:, None]
