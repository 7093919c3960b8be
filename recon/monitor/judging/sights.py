"""The mesh as some of the cameras see it: its outline, and random pixels within that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from recon.capture.capture import Capture
from recon.capture.photos import in_parallel
from recon.geometry.vectors import Points, unit
from recon.mesh.march import Faces
from recon.mesh.triangles import area_vectors
from recon.scenes.raster import rasterise

_MOST_VIEWS, SPOTS = 12, 3000
_REGIONS = 128
_ENLARGED = 100  # the rasteriser leaves out what is within a unit of a camera


class Spots(NamedTuple):
    """Pixels that show the mesh."""

    views: Int[np.ndarray, " n"]
    pixels: Int[np.ndarray, "n 2"]
    depths: Float[np.ndarray, " n"]
    points: Points
    normals: Points

    def select(self, chosen: np.ndarray) -> "Spots":
        return Spots(*(part[chosen] for part in self))

    def surroundings(self) -> Int[np.ndarray, "n nearest"]:
        """The spots nearest to each, from any photo. Chance misleads single spots, but not a whole region."""
        return KDTree(self.points).query(self.points, range(1, 2 + len(self.points) // _REGIONS))[1]


@dataclass(frozen=True)
class Sighting:
    view: int
    covered: Bool[np.ndarray, "height width"]
    ignored: Bool[np.ndarray, "height width"]
    spots: Spots


def sights_of(vertices: Points, faces: Faces, capture: Capture) -> Iterator[Sighting]:
    """From views that are spread over the order of the photos."""
    cameras = capture.cameras
    far, points = cameras.transformed(np.diag([_ENLARGED] * 3 + [1])), (vertices * _ENLARGED).astype(np.float32)
    corners, random = np.ascontiguousarray(faces, np.int32), np.random.default_rng(0)
    views = cameras.spread_views(_MOST_VIEWS).tolist()
    rasters = in_parallel(lambda view: rasterise(far.select([view]), points, corners), views)
    for view, raster in zip(views, rasters, strict=True):
        covered = raster.face >= 0
        # Pixels on the outline are part background.
        inner = cv2.erode(covered.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
        ignored = (
            np.zeros_like(inner) if capture.ignored is None else capture.ignored[view, : len(inner), : inner.shape[1]]
        )
        shown = np.flatnonzero(inner & ~ignored)
        rows, columns = np.unravel_index(random.choice(shown, min(SPOTS // len(views), len(shown))), covered.shape)
        pixels, depths = np.column_stack([columns, rows]), 1 / (_ENLARGED * raster.hit[rows, columns, 0])
        steps = np.column_stack([pixels, np.ones(len(rows))]) @ np.linalg.inv(cameras.projections[view, :, :3]).T
        normals = unit(area_vectors(vertices, faces[raster.face[rows, columns]]))
        places = cameras.centres[view] + depths[:, None] * steps
        yield Sighting(view, covered, ignored, Spots(np.full(len(rows), view), pixels, depths, places, normals))


def spots_of(sights: list[Sighting]) -> Spots:
    return Spots(*map(np.concatenate, zip(*(sight.spots for sight in sights), strict=True)))
