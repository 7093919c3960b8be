"""Nearest points and lines of sight. Open3D answers for meshes and a k-d tree for clouds."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Points, unit
from recon.mesh.optional import import_open3d
from recon.mesh.triangles import area_vectors
from recon.metrics.geometry import Geometry

# A line of sight starts this share of the way to the camera, clear of its own face.
_SIGHT_GAP = 1e-4


@dataclass(frozen=True)
class Nearest:
    points: Points
    distances: Float[np.ndarray, " points"]
    faces: Int[np.ndarray, " points"]
    normals: Points


class MeshQueries:
    def __init__(self, mesh: Geometry) -> None:
        # Open3D works in single precision, which a mesh far from the origin would exhaust.
        self._origin = mesh.vertices.mean(0)
        areas = area_vectors(mesh.vertices, mesh.faces)
        # A face without area has no normal, and its closest point may come back as NaN.
        self._faces, self._normals = np.flatnonzero(areas.any(1)), unit(areas)
        if not len(self._faces):
            raise InputError("A mesh to be scored has no face with any area. Export it again.")
        self._scene = import_open3d("Scoring against a mesh or a cloud").t.geometry.RaycastingScene()
        self._scene.add_triangles(self._local(mesh.vertices), mesh.faces[self._faces].astype(np.uint32))

    def _local(self, points: Points) -> Points:
        return (points - self._origin).astype(np.float32)

    def nearest(self, points: Points) -> Nearest:
        found = self._scene.compute_closest_points(self._local(points))
        closest, faces = found["points"].numpy() + self._origin, self._faces[found["primitive_ids"].numpy()]
        return Nearest(closest, np.linalg.norm(closest - points, axis=1), faces, self._normals[faces])

    def seen(self, points: Points, cameras: Cameras, min_views: int) -> Bool[np.ndarray, " points"]:
        """Whether each point lies in `min_views` photos or more with none of the mesh before it."""
        sightings = np.zeros(len(points), int)
        for view, centre in enumerate(cameras.centres):
            rows = np.flatnonzero(sightings < min_views)
            rows = rows[pixels_in_view(cameras, view, points[rows])[1]]
            if len(rows):
                rays = np.hstack([self._local(points[rows]), (centre - points[rows]).astype(np.float32)])
                sightings[rows] += ~self._scene.test_occlusions(rays, _SIGHT_GAP, 1.0).numpy()
        return sightings >= min_views


def pixels_in_view(
    cameras: Cameras, view: int, points: Points
) -> tuple[Int[np.ndarray, "inside 2"], Bool[np.ndarray, " points"]]:
    """The nearest pixel of the points that fall inside one photo, and which those are."""
    camera = cameras.select([view])
    pixels, depths = camera.project(points)
    (inside,) = camera.in_picture(pixels, depths)
    return np.rint(pixels[0, inside]).astype(int), inside


def cloud_distances(cloud: Points, points: Points, cap: float) -> Float[np.ndarray, " points"]:
    """The distance from each point to the cloud; infinite from `cap` on."""
    # Cells that are split at their middles and not shrunk answer far quicker for points well off a surface.
    tree = KDTree(cloud, leafsize=32, balanced_tree=False, compact_nodes=False)
    return tree.query(points, distance_upper_bound=cap, workers=-1)[0]
