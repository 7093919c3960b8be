"""The maps of depth and normals that came with the photos."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from recon.geometry.cameras import Cameras


@dataclass(frozen=True)
class Priors:
    """Undistorted like the photos, on a coarser grid, and NaN where unknown. Nothing has checked them yet.

    Cell (row, column) is centred on the pixel (column, row) * stride of the photos as they were loaded.
    """

    stride: int
    intrinsics: Float[np.ndarray, "views 3 3"]  # to cells
    depths: Float[np.ndarray, "views rows columns"] | None  # along the camera's axis
    normals: Float[np.ndarray, "views rows columns 3"] | None  # unit vectors, in the axes of their files
    turns: Int[np.ndarray, " views"]  # quarter turns from the files' pixels to the photos', which vectors did not get
    # Whether the depths are lengths of the unit sphere's frame. Otherwise each map is a depth or an inverse depth, up
    # to its own scale and shift.
    is_metric: bool = False
    gives_size: bool = False  # whether the capture's `millimetres_per_unit` is theirs

    def cameras(self, of_photos: Cameras) -> Cameras:
        """The same poses, with cells for pixels."""
        maps = self.normals if self.depths is None else self.depths
        assert maps is not None
        return replace(of_photos, intrinsics=self.intrinsics, sizes=np.tile(maps.shape[2:0:-1], (len(maps), 1)))

    def select(self, views: Int[np.ndarray, " chosen"]) -> "Priors":
        depths, normals = (None if maps is None else maps[views] for maps in (self.depths, self.normals))
        return replace(self, intrinsics=self.intrinsics[views], depths=depths, normals=normals, turns=self.turns[views])
