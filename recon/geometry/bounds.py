"""Where in a scene the cameras are looking, and spheres around what is there."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from recon.geometry.cameras import Cameras
from recon.geometry.epipolar import ray_directions, triangulate
from recon.geometry.vectors import Vectors


@dataclass(frozen=True)
class Sphere:
    centre: Float[np.ndarray, " 3"]
    radius: float

    @classmethod
    def around(cls, points: Vectors) -> "Sphere":
        """Nearly the smallest, by Badoiu and Clarkson's steps towards the farthest point."""
        centre = points.mean(0)
        for step in range(2, 200):
            centre = centre + (points[np.square(points - centre).sum(1).argmax()] - centre) / step
        return cls(centre, float(np.linalg.norm(points - centre, axis=1).max()))

    def holds(self, points: Vectors, scale: float = 1) -> Bool[np.ndarray, " n"]:
        return np.linalg.norm(points - self.centre, axis=1) < scale * self.radius

    @property
    def to_world(self) -> Float[np.ndarray, "4 4"]:
        return np.block([[np.eye(3) * self.radius, self.centre[:, None]], [np.zeros(3), 1]])


def focus(cameras: Cameras) -> Float[np.ndarray, " 3"] | None:
    """The point nearest to the rays through the photos' middles, if those converge ahead of the cameras."""
    rays = ray_directions(cameras, np.arange(len(cameras)), (cameras.sizes - 1) / 2)
    (point,), (firmness,) = triangulate(cameras.centres, rays, np.zeros(len(cameras), int))
    ahead = np.vecdot(point - cameras.centres, rays) > 0
    return point if firmness > np.radians(3) ** 2 * len(cameras) and ahead.mean() > 0.7 else None


def framed(cameras: Cameras, points: Vectors) -> Bool[np.ndarray, "views n"]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return cameras.in_picture(*cameras.project(points))


def thinned(points: Vectors, spacing: float) -> Int[np.ndarray, " kept"]:
    """One point for each cell of a grid, so that a count measures area rather than texture."""
    return np.unique(np.floor(points / spacing).astype(np.int64), axis=0, return_index=True)[1]


def clusters(points: Vectors, reach: float) -> Int[np.ndarray, " n"]:
    """Labels that chains of steps under `reach` share. Points with few neighbours join nothing together."""
    pairs = KDTree(points).query_pairs(reach, output_type="ndarray")
    neighbours = np.bincount(pairs.ravel(), minlength=len(points))
    pairs = pairs[(neighbours[pairs] >= 0.2 * np.median(neighbours)).all(1)]
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(points), len(points)))
    return connected_components(graph, directed=False)[1]
