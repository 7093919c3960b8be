"""Finding the table or wall: a plane that spreads round the object, with the cameras before it and nothing behind."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import ConvexHull

from recon.geometry.bounds import Sphere, framed
from recon.geometry.planes import Plane, heights, largest_plane, plane_axes, refine_plane
from recon.geometry.vectors import Vectors
from recon.placing.subject import Surroundings

_TOLERANCE = 0.005  # of the cameras' distance
_MOST_PLANES, _FEWEST_POINTS = 12, 15
_SECTORS = 12
_PLAIN_POINTS = 60  # an object with fewer is plain
_WIDEST_BASE = 1.35  # in radii of what stands on it
_COMPASS = np.stack([wave(np.arange(24) * np.pi / 12) for wave in (np.cos, np.sin)])


@dataclass(frozen=True)
class Support:
    plane: Plane
    subject: Vectors  # the points of what rests on it


def find_support(scene: Surroundings, bounds: Sphere | None) -> Support | None:
    """`bounds` are those that the object is already known to lie in."""
    for plane in _large_planes(scene):
        plane = plane * np.sign(np.median(heights(plane, scene.cameras.centres)))
        if (heights(plane, scene.cameras.centres) > 0).mean() < 0.8:
            continue
        support = _as_support(scene, plane, bounds)
        if support:
            return support
    return None


def _large_planes(scene: Surroundings) -> Iterator[Plane]:
    tolerance, random = _TOLERANCE * scene.distance, np.random.default_rng(0)
    points = scene.points if scene.on_mask is None else scene.points[~scene.on_mask]
    for _ in range(_MOST_PLANES):
        if len(points) < _FEWEST_POINTS:
            return
        plane = largest_plane(points, tolerance, random)
        yield plane
        points = points[np.abs(heights(plane, points)) > 2 * tolerance]


def _as_support(scene: Surroundings, plane: Plane, bounds: Sphere | None) -> Support | None:
    tolerance = _TOLERANCE * scene.distance
    clearance, axes = 3 * tolerance, plane_axes(plane[:3])
    own = np.ones(len(scene.points), bool) if scene.on_mask is None else scene.on_mask
    own = own & bounds.holds(scene.points) if bounds else own
    cloud = scene.cloud if scene.cloud.on_mask is None else scene.cloud.select(~scene.cloud.on_mask)
    # The object's foot bends the first fit, so the plane is fitted again to the points beyond the object's outline.
    for _ in range(2):
        subject = scene.main_cluster(own & (heights(plane, scene.points) > clearance))
        if not len(subject) and not bounds:
            return None
        ball = bounds or Sphere.around(subject)
        slab = cloud.select(np.abs(heights(plane, cloud.points)) < 4 * tolerance)
        flat = (slab.points - ball.centre) @ axes.T / ball.radius
        gaps = _gaps(flat, (subject - ball.centre) @ axes.T / ball.radius)
        around, flat, gaps = slab.select(gaps > 0.05), flat[gaps > 0.05], gaps[gaps > 0.05]
        if len(flat) < _FEWEST_POINTS:
            return None
        # No floor is quite flat, so the points next to the object count most.
        weights = around.precision / (1 + np.square(flat).sum(1)) ** 2
        plane = refine_plane(plane, around.points, weights, 3 * tolerance)
        plane = refine_plane(
            plane, around.points, weights, 4 * _spread(heights(plane, around.points)) + 1e-3 * tolerance
        )
        spread = _spread(heights(plane, around.points))
        clearance = max(1.5 * tolerance, 3 * spread)

    sectors = np.unique(np.floor(np.arctan2(*flat.T) / (2 * np.pi) * _SECTORS))
    if spread > 2 * tolerance or len(sectors) < 0.4 * _SECTORS or not _bears(scene, plane, own, subject, ball):
        return None
    # A plaque or a facade is flat with low things on it too, but it ends inside its bounds.
    is_low = not len(subject) or heights(plane, subject).max() < 0.4 * ball.radius
    if bounds and is_low and (np.linalg.norm(flat, axis=1) > 1).mean() < 0.1:
        return None

    if scene.on_mask is None and len(subject) >= _PLAIN_POINTS and _is_base(scene, plane, around.points, subject):
        return None

    # A narrow rim is the object's own base plate, which stays. With masks, the plane can only harm the object.
    is_own = np.quantile(gaps, 0.8) < 0.3 and len(gaps) < 0.05 * len(subject)
    sunk = tolerance if is_own else 0 if scene.on_mask is None else spread / 2
    if scene.on_mask is not None:
        # A cloth's folds rise above the object's foot.
        depths = -heights(plane, scene.main_cluster(own))
        if len(depths := depths[depths > max(2 * spread, tolerance)]) >= max(8, 0.01 * len(subject)):
            sunk = float(np.quantile(depths, 0.9)) + tolerance
    return Support(plane + np.array([0, 0, 0, sunk]), subject)


def _is_base(scene: Surroundings, plane: Plane, around: Vectors, subject: Vectors) -> bool:
    """Whether the points `around` are on the object's own base, which ends near it and, unlike a mat, has sides."""
    ball, axes, tolerance = Sphere.around(subject), plane_axes(plane[:3]), _TOLERANCE * scene.distance

    def flat(points: Vectors) -> Float[np.ndarray, "n 2"]:
        return (points - ball.centre) @ axes.T / ball.radius

    if (np.linalg.norm(flat(around), axis=1) > _WIDEST_BASE).mean() > 0.04:
        return False
    near = scene.points[np.linalg.norm(flat(scene.points), axis=1) < _WIDEST_BASE]
    levels = heights(plane, near) / tolerance
    top, sides = flat(near[np.abs(levels) < 1]), np.count_nonzero((levels < -1) & (levels > -30))
    if len(top) < _FEWEST_POINTS or sides < 4 + 0.04 * len(top):
        return False
    # A turntable's plate is round, and at least as wide as what it carries.
    reaches = np.quantile(top @ _COMPASS, 0.99, axis=0)
    middle, radius = 2 * (_COMPASS * reaches).mean(1), reaches.mean()
    is_round = np.abs(reaches - middle @ _COMPASS - radius).max() < 0.07 * radius
    return not (is_round and np.quantile(np.linalg.norm(flat(subject) - middle, axis=1), 0.98) < 1.1 * radius)


def _gaps(flat: Float[np.ndarray, "n 2"], subject: Float[np.ndarray, "m 2"]) -> Float[np.ndarray, " n"]:
    """How far points lie outside the subject's convex outline, or the unit circle where it has no points."""
    if len(subject) < 3:
        return np.linalg.norm(flat, axis=1) - 1
    edges = ConvexHull(subject, qhull_options="QJ").equations
    return (flat @ edges[:, :2].T + edges[:, 2]).max(1)


def _bears(scene: Surroundings, plane: Plane, own: Bool[np.ndarray, " n"], subject: Vectors, ball: Sphere) -> bool:
    """Whether the plane comes near the object, and hides next to nothing that the photos frame as much."""
    attention = framed(scene.cameras, subject if len(subject) else ball.centre[None]).mean()
    behind = own & (heights(plane, scene.points) < -3 * _TOLERANCE * scene.distance)
    behind &= ball.holds(scene.points) | (ball.holds(scene.points, 3) & (scene.attention > 0.7 * attention))
    # Some matches in a table's grain go astray, which must not outvote a plain object's few points.
    strays = 0.03 * np.count_nonzero(np.abs(heights(plane, scene.points)) < _TOLERANCE * scene.distance)
    allowed = 0.08 * len(subject) + (strays if len(subject) < _PLAIN_POINTS else 0)
    return behind.sum() <= 2 + allowed and bool(heights(plane, ball.centre) < 1.3 * ball.radius)


def _spread(values: np.ndarray) -> float:
    """The standard deviation about zero, untroubled by outliers."""
    return 1.48 * float(np.median(np.abs(values))) if len(values) else 0
