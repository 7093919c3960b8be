"""What every reader produces and training consumes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from recon.capture.priors import Priors
from recon.capture.settings import CaptureSettings
from recon.capture.views import View
from recon.geometry.cameras import Cameras
from recon.geometry.photo_camera import Camera


@dataclass(frozen=True)
class Capture:
    """Undistorted photos and their cameras, in a frame where the object lies inside the unit sphere.

    Photos of different sizes are padded at the right and the bottom; `cameras.sizes` gives each one's own.
    """

    names: tuple[str, ...]
    cameras: Cameras
    images: UInt8[np.ndarray, "views height width 3"]  # RGB; without pixels for work that needs only the cameras
    masks: UInt8[np.ndarray, "views height width"] | None  # 255 on the object, 0 off it, between on soft edges
    to_world: Float[np.ndarray, "4 4"]  # a similarity from the unit sphere's frame to the capture's own
    # The table or wall that the object rests on, as (n, d) with n a unit vector: the object lies where n.x + d > 0.
    support: Float[np.ndarray, " 4"] | None = None
    up: Float[np.ndarray, " 3"] | None = None  # a unit vector in the unit sphere's frame
    millimetres_per_unit: float | None = None  # of the world frame, where its units are known
    settings: CaptureSettings | None = None  # that it was loaded with
    masks_found: bool = False  # whether recon found the masks, as the case had none
    ignored: Bool[np.ndarray, "views height width"] | None = None  # pixels that say nothing; masks only guess there
    sources: tuple[View, ...] = ()  # each photo's file and lens, before it was undistorted, cropped and reduced
    priors: Priors | None = None  # maps of depth and normals, where the case has any

    def __len__(self) -> int:
        return len(self.names)

    def usable(self, view: int) -> UInt8[np.ndarray, "height width"] | None:
        """255 where a photo may show the object. None if that is everywhere."""
        mask = None if self.masks is None else self.masks[view]
        if self.ignored is None:
            return mask
        return np.where(self.ignored[view], np.uint8(0), np.uint8(255) if mask is None else mask)

    def prior_cells(self, view: int) -> Bool[np.ndarray, "rows columns"]:
        """The cells of a photo's priors that may show the object."""
        assert self.priors is not None
        cells, usable = self.priors.cameras(self.cameras), self.usable(view)
        usable = np.full(self.cameras.sizes.max(0)[::-1], 255, np.uint8) if usable is None else usable
        to_cells = cells.intrinsics[view] @ np.linalg.inv(self.cameras.intrinsics[view])
        return cv2.warpAffine(usable, to_cells[:2], cells.sizes[view], flags=cv2.INTER_NEAREST) > 127

    def holds(self, points: Float[np.ndarray, "*batch 3"], height: float = 0) -> Bool[np.ndarray, "*batch"]:
        """Which points are inside the bounds, and more than `height` above the support."""
        is_above = self.support is None or points @ self.support[:3] + self.support[3] > height
        return (np.vecdot(points, points) < 1) & is_above

    def photo_cameras(self) -> list[Camera]:
        """In the world frame, and for the original photos, upright. Without `sources`, for `images`."""
        world = self.cameras.transformed(self.to_world)
        lenses = [(view.intrinsics, view.photo.size, view.distortion) for view in self.sources]
        lenses = lenses or [(own, size, None) for own, size in zip(world.intrinsics, world.sizes, strict=True)]
        return [
            Camera(intrinsics, world.rotations[view], world.centres[view], size, distortion, self.names[view])
            for view, (intrinsics, size, distortion) in enumerate(lenses)
        ]

    def select(self, views: Sequence[int] | np.ndarray) -> "Capture":
        index = np.asarray(views)
        return replace(
            self,
            names=tuple(self.names[view] for view in index),
            cameras=self.cameras.select(index),
            images=self.images[index],
            masks=None if self.masks is None else self.masks[index],
            ignored=None if self.ignored is None else self.ignored[index],
            sources=self.sources and tuple(self.sources[view] for view in index),
            priors=self.priors and self.priors.select(index),
        )
