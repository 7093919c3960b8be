"""Telling the object from its room, among sparse points or by its masks."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float

from recon.geometry.bounds import Sphere, clusters, framed, thinned
from recon.geometry.cameras import Cameras
from recon.geometry.epipolar import ray_directions
from recon.geometry.vectors import Vectors
from recon.placing.survey import Cloud, Survey

# Lengths are shares of the cameras' distance from the object.
_SPACING, _REACH = 0.006, 0.035
_HULL_CELLS = 40


@dataclass(frozen=True)
class Surroundings:
    """The sparse points that are no farther from the cameras' focus than the cameras are."""

    cameras: Cameras
    centre: Float[np.ndarray, " 3"]
    distance: float
    cloud: Cloud
    points: Vectors  # thinned
    attention: Float[np.ndarray, " n"]  # the share of the photos that frame each thinned point
    on_mask: Bool[np.ndarray, " n"] | None

    @classmethod
    def of(cls, cameras: Cameras, cloud: Cloud, centre: Float[np.ndarray, " 3"]) -> "Surroundings":
        distance = float(np.median(np.linalg.norm(cameras.centres - centre, axis=1)))
        cloud = cloud.select(Sphere(centre, distance).holds(cloud.points))
        thin = cloud.select(thinned(cloud.points - centre, _SPACING * distance))
        return cls(cameras, centre, distance, cloud, thin.points, framed(cameras, thin.points).mean(0), thin.on_mask)

    @property
    def in_view(self) -> Sphere:
        """What a typical photo just frames."""
        half_view = np.median(np.arctan(self.cameras.sizes.min(1) / 2 / self.cameras.intrinsics[:, 0, 0]))
        return Sphere(self.centre, self.distance * float(np.sin(half_view)))

    def main_cluster(self, among: Bool[np.ndarray, " n"]) -> Vectors:
        """The cluster that the photos frame most, with those beside it that they frame as often."""
        among = among & (self.attention > 0.3 * self.attention[among].max(initial=0))
        points, attention = self.points[among], self.attention[among]
        if len(points) < 10:
            return points[:0]
        labels = clusters(points, _REACH * self.distance)
        sizes = np.bincount(labels)
        main = np.bincount(labels, attention**4).argmax()
        typical = np.bincount(labels, attention) / sizes
        beside = np.bincount(labels, Sphere.around(points[labels == main]).holds(points, 2)) > 0.5 * sizes
        joined = beside & (typical >= 0.9 * typical[main]) & (sizes >= max(4, 0.02 * sizes[main]))
        return points[joined[labels] | (labels == main)] if sizes[main] >= 8 else points[:0]

    def coverage(self, subject: Vectors) -> float:
        """The area that thinned points cover, in squared radii of their sphere. Under 1, much of it has no texture."""
        return len(subject) * (_SPACING * self.distance / Sphere.around(subject).radius) ** 2


def shares_beyond(survey: Survey, bounds: Sphere) -> list[float]:
    """The share of each mask whose rays miss the sphere."""
    shares, cameras = [], survey.cameras
    for view, mask in enumerate(survey.masks or ()):
        rays = ray_directions(cameras, view, 2.0 * np.argwhere(mask[::2, ::2] > 127)[:, ::-1])
        gaps = np.linalg.norm(np.cross(rays, bounds.centre - cameras.centres[view]), axis=1)
        shares.append(int(np.count_nonzero(gaps > bounds.radius)) / max(len(gaps), 1))
    return shares


def visual_hull(survey: Survey, within: Sphere) -> tuple[Vectors, float]:
    """The cells of a coarse grid that nearly every photo framing them shows on its mask, and the grid's spacing."""
    assert survey.masks
    cameras, spacing = survey.cameras, 2 * within.radius / _HULL_CELLS
    cells = within.centre + spacing * (np.indices((_HULL_CELLS,) * 3).reshape(3, -1).T - (_HULL_CELLS - 1) / 2)
    cells = cells[within.holds(cells)]
    sightings, overviews, misses = np.zeros((3, len(cells)), int)
    stand_back = cameras.stand_back(within.centre)
    for view, mask in enumerate(survey.masks):
        if mask.max() <= 127:
            continue
        camera = cameras.select([view])
        (seen,) = framed(camera, cells)
        (pixels,), (depths,) = camera.project(cells[seen])
        outside = cv2.distanceTransform((mask <= 127).view(np.uint8), cv2.DIST_L2, 3)
        gaps = outside[tuple(pixels.round().astype(int).T[::-1])] * depths / camera.intrinsics[0, 0, 0]
        sightings += seen
        overviews += seen & stand_back[view]
        misses[seen] += gaps > spacing
    return cells[(overviews >= max(1, 0.5 * overviews.max())) & (misses <= 0.05 * sightings)], spacing
