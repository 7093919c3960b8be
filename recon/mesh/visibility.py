"""What the cameras saw of a surface, from coarse depth maps of even samples of it."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int

from recon.capture.photos import in_parallel, in_parts
from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Points, unit
from recon.mesh.scan import Scan

# A depth map's pixel spans this many cells, so that none falls between the samples.
_PIXEL_CELLS = 1.5
_MOST_VIEWS = 100
_GRAZING_COSINE = 0.08


@dataclass(frozen=True)
class Sight:
    """Depth maps of a scanned mesh, from cameras in its frame."""

    cameras: Cameras
    depths: list[Float[np.ndarray, " pixels"]]  # row by row, and then -inf for whatever is outside the picture
    pixel: float  # a pixel's width at the mesh

    @classmethod
    def of(cls, scan: Scan, cameras: Cameras) -> "Sight":
        cameras = cameras.select(cameras.spread_views(_MOST_VIEWS))
        pixel = _PIXEL_CELLS * scan.lattice.spacing
        distances = np.linalg.norm(cameras.centres - scan.points.mean(axis=0), axis=1)
        cameras = cameras.resized(min(1.0, np.median(distances / cameras.intrinsics[:, 0, 0]) / pixel))

        def depth_map(view: int) -> Float[np.ndarray, " pixels"]:
            nearest = np.full(cameras.sizes[view].prod() + 1, np.finfo(np.float32).max)
            np.minimum.at(nearest, *_pixels(cameras.select([view]), scan.points))
            # Near a camera the samples spread out; this fills the pixels between them.
            image = nearest[:-1].reshape(cameras.sizes[view, ::-1])
            return np.append(cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)), -np.inf)

        return cls(cameras, in_parallel(depth_map, range(len(cameras))), pixel)

    def sees_surface(self, points: Points, normals: Points) -> Bool[np.ndarray, " points"]:
        """Whether two cameras, the fewest that fix a depth, have each point of the surface in plain view."""
        return in_parts(self._sees_surface, points, normals)

    def _sees_surface(self, points: Points, normals: Points) -> Bool[np.ndarray, " points"]:
        # Lifted, a point clears the steps in its own surface's depths.
        lifted, counts = points + 1.5 * self.pixel * normals, np.zeros(len(points), int)
        enough = min(2, len(self.cameras))
        for view, nearest in enumerate(self.depths):
            camera = self.cameras.select([view])
            rows = np.flatnonzero(counts < enough)
            rows = rows[np.vecdot(unit(camera.centres - points[rows]), normals[rows]) > _GRAZING_COSINE]
            pixels, depths = _pixels(camera, lifted[rows])
            counts[rows] += depths < nearest[pixels] + self.pixel
        return counts >= enough

    def sees_through(self, points: Points) -> Bool[np.ndarray, " points"]:
        """Whether some camera has each point in its picture, in front of any surface."""
        clear = np.zeros(len(points), bool)
        for view, nearest in enumerate(self.depths):
            camera = self.cameras.select([view])
            pixels, depths = _pixels(camera, points)
            clear |= depths < nearest[pixels]
        return clear


def _pixels(camera: Cameras, points: Points) -> tuple[Int[np.ndarray, " points"], Float[np.ndarray, " points"]]:
    """Each point's pixel in row-major order, -1 outside the picture, and its depth."""
    pixels, depths = camera.project(points)
    (x, y), (within,) = np.rint(pixels[0]).T, camera.in_picture(pixels, depths)
    return np.where(within, y * camera.sizes[0, 0] + x, -1).astype(int), depths[0].astype(np.float32)
