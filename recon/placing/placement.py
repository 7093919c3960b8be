"""Where the object is, which way is up, what it rests on and how large it is: found, unless the settings say."""

import logging
import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration
from recon.errors import InputError
from recon.geometry.bounds import Sphere, focus, framed
from recon.geometry.cameras import Cameras
from recon.geometry.planes import Plane, fit_plane, heights
from recon.geometry.vectors import Vectors, unit
from recon.placing.markers import find_sheet
from recon.placing.subject import Surroundings, shares_beyond, visual_hull
from recon.placing.support import find_support
from recon.placing.survey import Cloud, Survey

log = logging.getLogger(__name__)
_MARGIN = 1.4  # sparse points miss thin and plain parts


@dataclass(frozen=True)
class Placement:
    """In the world frame."""

    to_world: Float[np.ndarray, "4 4"]  # from the unit sphere
    support: Plane | None
    up: Float[np.ndarray, " 3"]
    millimetres_per_unit: float | None

    @property
    def sphere(self) -> Sphere:
        return _sphere_of(self.to_world)


def _sphere_of(to_world: Float[np.ndarray, "4 4"]) -> Sphere:
    return Sphere(to_world[:3, 3], float(np.linalg.norm(to_world[:3, 0])))


def _given_frame(calibration: Calibration, settings: CaptureSettings) -> Float[np.ndarray, "4 4"] | None:
    sphere = settings.sphere
    return Sphere(np.array(sphere[:3]), sphere[3]).to_world if sphere else calibration.to_world


def given_support(settings: CaptureSettings) -> Plane | None:
    return np.array(settings.support) / np.linalg.norm(settings.support[:3]) if settings.support else None


def surroundings(
    calibration: Calibration, survey: Survey, cloud: Cloud, settings: CaptureSettings
) -> tuple[Surroundings, Sphere | None]:
    """With the bounds, if they are given. A file's are passed over where they cut the object."""
    to_world = _given_frame(calibration, settings)
    bounds = None if to_world is None else _sphere_of(to_world)
    centre = bounds.centre if bounds else focus(survey.cameras)
    if centre is None:
        raise InputError(
            f"The cameras of {calibration.source} do not look at one object. Take the photos while walking round it, "
            "or give its bounds with --set dataset.sphere=[x,y,z,radius]."
        )
    scene = Surroundings.of(survey.cameras, cloud, centre)
    return scene, None if bounds and not settings.sphere and _cuts(bounds, survey, scene) else bounds


def _cuts(bounds: Sphere, survey: Survey, scene: Surroundings) -> bool:
    """Whether masks reach beyond the bounds, or points of the object that the photos frame as often as the rest."""
    if survey.masks and np.quantile(shares_beyond(survey, bounds), 0.8) > 5e-4:
        return True
    own = np.ones(len(scene.points), bool) if scene.on_mask is None else scene.on_mask
    if scene.on_mask is None and (support := find_support(scene, bounds)):
        own = heights(support.plane, scene.points) > 0.015 * scene.distance
    subject = scene.main_cluster(own)
    inside, attention = bounds.holds(subject), framed(scene.cameras, subject).mean(0)
    spilt = ~inside & (attention >= 0.9 * np.median(attention[inside])) if inside.any() else inside
    return bool(spilt.sum() > 5 + (0.01 if survey.masks else 0.04) * len(subject))


def place(calibration: Calibration, survey: Survey, cloud: Cloud, settings: CaptureSettings) -> Placement:
    scene, bounds = surroundings(calibration, survey, cloud, settings)
    cameras, centre, to_world = scene.cameras, scene.centre, _given_frame(calibration, settings)
    stated = None
    if to_world is not None and bounds is None:
        log.info("The bounds in %s cut the object, so larger ones are used.", calibration.source.name)
        stated, to_world = _sphere_of(to_world), None
    if survey.masks:
        hull = _masked_bounds(survey, scene, bounds or Sphere(centre, 0.8 * scene.distance), 1 if bounds else 3)
        if hull is None and settings.check_cameras:
            raise InputError(
                f"The masks for {survey.frames[0].view.photo.path.parent} outline no common object inside the bounds. "
                "Check that each belongs to its photo and camera, or pass --no_masks."
            )
        bounds = bounds or hull

    support, sheet = find_support(scene, bounds), find_sheet(survey)
    plane = given_support(settings)
    if plane is None and support:
        plane = support.plane
    elif plane is None and sheet and (heights(sheet.plane, cameras.centres) > 0).all():
        plane = sheet.plane
    if bounds and to_world is None and plane is not None and settings.find_support:
        # Outlines say nothing about what lies under the table, and the hull runs on there.
        bounds = _masked_bounds(survey, scene, bounds, 1, plane) or bounds
    if bounds is None:
        above = (
            np.ones(len(scene.points), bool) if plane is None else heights(plane, scene.points) > 0.01 * scene.distance
        )
        subject = support.subject if support and not settings.support else scene.main_cluster(above)
        bounds = _sparse_bounds(scene, subject, plane)
        if stated:  # it may hold plain parts, which have no points
            bounds = Sphere(bounds.centre, max(bounds.radius, stated.radius + math.dist(stated.centre, bounds.centre)))
    to_world = (bounds.to_world if to_world is None else to_world) @ np.diag([settings.sphere_scale] * 3 + [1])

    up = unit(np.array(settings.up, float)) if settings.up else estimate_up(cameras, bounds.centre, plane)
    scale = settings.millimetres_per_unit or (
        sheet.millimetres_per_unit * settings.marker_ruler_mm / 100 if sheet else None
    )
    return Placement(to_world, plane if settings.find_support or settings.support else None, up, scale)


def _masked_bounds(
    survey: Survey, scene: Surroundings, within: Sphere, passes: int, floor: Plane | None = None
) -> Sphere | None:
    """Round the visual hull, and round the sparse points of parts that too few photos frame to be in it."""
    assert scene.on_mask is not None
    subject = scene.main_cluster(scene.on_mask)
    for _ in range(passes):
        cells, spacing = visual_hull(survey, within)
        cells = cells if floor is None else cells[heights(floor, cells) > -spacing]
        if not len(cells):
            return None
        tight = Sphere.around(np.concatenate([cells, subject[Sphere.around(cells).holds(subject, 1.3)]]))
        within = Sphere(tight.centre, 1.03 * tight.radius + spacing)
    return within


def _sparse_bounds(scene: Surroundings, subject: Vectors, plane: Plane | None) -> Sphere:
    cameras, centre, in_view = scene.cameras, scene.centre, scene.in_view
    if not len(subject):
        log.warning("The object shows too little texture to be found. The bounds hold all that the photos share.")
        return _clear_of(cameras, in_view, 1.1)
    sparse = scene.coverage(subject) < 1
    if plane is not None:
        height = heights(plane, subject)
        low = height < 0.3 * height.max()
        subject = np.concatenate([subject, subject[low] - height[low, None] * plane[:3]])
    if sparse:  # then trust the photographer's framing as well
        reach = min(0.8 * in_view.radius, 1.5 * Sphere.around(subject).radius)
        subject = np.concatenate([subject, centre + reach * np.eye(3), centre - reach * np.eye(3)])
    return _clear_of(cameras, Sphere.around(subject), _MARGIN)


def _clear_of(cameras: Cameras, sphere: Sphere, margin: float) -> Sphere:
    """The sphere grown by as much of `margin` as leaves most cameras outside."""
    room = 0.85 * np.quantile(np.linalg.norm(cameras.centres - sphere.centre, axis=1), 0.1)
    return Sphere(sphere.centre, float(np.clip(room, 1.05 * sphere.radius, margin * sphere.radius)))


def estimate_up(cameras: Cameras, centre: Float[np.ndarray, " 3"], support: Plane | None) -> Float[np.ndarray, " 3"]:
    """People hold cameras level, and walk round things at one height and above them. A table knows better."""
    right, tops, outward = cameras.rotations[:, 0], -cameras.rotations[:, 1], unit(cameras.centres - centre)
    top = tops.mean(0)
    # Square to the photos' rows, as far as those differ; otherwise along their columns.
    up = unit(np.linalg.solve(right.T @ right / len(right) + 0.02 * np.eye(3), top))
    is_held_level = np.linalg.norm(top) > 0.2 and np.quantile(tops @ up, 0.1) > -0.1
    if not is_held_level:
        # The rows still show the axis of an object that was turned over; the first photos say which end is up.
        spreads, axes = np.linalg.eigh(right.T @ right / len(right))
        up = axes[:, 0] if spreads[1] > 0.2 > 4 * spreads[0] else fit_plane(outward, np.ones(len(outward)))[:3]
        up = up if up @ (outward + tops)[: 1 + len(tops) // 3].mean(0) > 0 else -up
    if support is None:
        return up
    is_wall = is_held_level and abs(up @ support[:3]) < 0.4 and np.abs(right @ support[:3]).mean() > 0.2
    return unit(up - (up @ support[:3]) * support[:3]) if is_wall else support[:3]
