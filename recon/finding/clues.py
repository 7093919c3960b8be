"""What the cameras, the sparse points and the user say about the object before any outline is drawn."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from recon.capture.develop import mapped
from recon.capture.listing import folded, some_of
from recon.capture.settings import CaptureSettings
from recon.capture.views import View
from recon.errors import InputError
from recon.geometry.bounds import Sphere
from recon.geometry.planes import Plane, heights
from recon.geometry.vectors import Vectors, unit
from recon.placing.placement import given_support
from recon.placing.subject import Surroundings
from recon.placing.support import find_support

_PROBES = 5  # along each side of a square


@dataclass(frozen=True)
class Pick:
    """A line of sight that meets the object."""

    view: View
    direction: Float[np.ndarray, " 3"]

    @classmethod
    def of(cls, views: list[View], name: str, pixel: tuple[int, int]) -> "Pick":
        named = [view for view in views if folded(view.photo.path.absolute().as_posix()).endswith(folded(f"/{name}"))]
        if len(named) != 1:
            raise InputError(
                f"dataset.object_photo is {name}, which names {len(named)} of the posed photos. "
                f"Give one of {some_of(view.photo.path.name for view in views)}, with its folder if names repeat."
            )
        (view,) = named
        width, height = view.photo.size
        if not (0 <= pixel[0] < width and 0 <= pixel[1] < height):
            raise InputError(f"dataset.object_pixel is {list(pixel)}, but {name} is {width}x{height}. Give x, then y.")
        ray = mapped(np.linalg.inv(view.intrinsics), np.array([pixel], float))
        ray = view.distortion.remove(ray) if view.distortion else ray
        return cls(view, unit(np.append(ray, 1) @ view.rotation))

    def points(self, within: Sphere, count: int) -> Vectors:
        middle = (within.centre - self.view.centre) @ self.direction
        points = self.view.centre + np.outer(middle + within.radius * np.linspace(-1, 1, count), self.direction)
        return points[within.holds(points)]


@dataclass(frozen=True)
class Clues:
    middle: Sphere  # what the photos are aimed at
    reach: Sphere  # where the object may be
    table: Plane | None
    points: Vectors  # probably on the object; none if it is plain
    pick: Pick | None = None

    @classmethod
    def of(cls, scene: Surroundings, bounds: Sphere | None, settings: CaptureSettings) -> "Clues":
        """`bounds` are those that are given. A file's may be too small."""
        middle, table = scene.in_view, given_support(settings)
        # A plain object has no points to show what a plane bears, so the middle stands in for it.
        is_sought = table is None and settings.find_support
        if is_sought and (support := find_support(scene, bounds) or find_support(scene, middle)):
            table = support.plane
        reach = Sphere(middle.centre, min(2 * middle.radius, 0.8 * scene.distance))
        if bounds and (settings.sphere or bounds.radius > middle.radius):
            reach = bounds
        above = True if table is None else heights(table, scene.points) > 0.015 * scene.distance
        return cls(bounds or middle, reach, table, scene.main_cluster(reach.holds(scene.points) & above))

    def picking(self, pick: Pick) -> "Clues":
        """The points may be another object's."""
        return replace(self, points=self.points[:0], pick=pick)

    def probes(self, view: View) -> Vectors:
        """Places of which some lie on the object, as the view sees them."""
        if self.pick:
            points = self.pick.points(self.reach, _PROBES**2)
            return points if self.table is None else points[heights(self.table, points) > 0]
        steps = np.linspace(-0.6, 0.6, _PROBES) * self.middle.radius
        return self.middle.centre + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) @ view.rotation[:2]
