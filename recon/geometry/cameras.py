"""Pinhole cameras with OpenCV's axes (x right, y down, z forward) and pixel centres at integers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int


@dataclass(frozen=True)
class Cameras:
    """A set of distortion-free cameras: pixel ~ K R (x - centre)."""

    intrinsics: Float[np.ndarray, "views 3 3"]
    rotations: Float[np.ndarray, "views 3 3"]  # world to camera
    centres: Float[np.ndarray, "views 3"]
    sizes: Int[np.ndarray, "views 2"]  # width, height

    def __len__(self) -> int:
        return len(self.centres)

    def select(self, views: Sequence[int] | np.ndarray) -> "Cameras":
        index = np.asarray(views)
        return Cameras(self.intrinsics[index], self.rotations[index], self.centres[index], self.sizes[index])

    def spread_views(self, most: int) -> Int[np.ndarray, " chosen"]:
        """All the views, or `most` of them at even steps."""
        return np.linspace(0, len(self) - 1, min(len(self), most)).round().astype(int)

    def stand_back(self, place: Float[np.ndarray, " 3"]) -> Bool[np.ndarray, " views"]:
        """Which photos of a place are not close-ups. Only those say by their frames how far an object reaches."""
        spans = np.linalg.norm(self.centres - place, axis=1) * self.sizes.min(1) / self.intrinsics[:, 0, 0]
        return spans > 0.6 * np.quantile(spans, 0.8)

    def transformed(self, similarity: Float[np.ndarray, "4 4"]) -> "Cameras":
        """The cameras that take the same photos of a scene that is moved by `similarity`."""
        linear = similarity[:3, :3].T
        rotations = self.rotations @ linear / np.linalg.norm(linear[0])
        return replace(self, rotations=rotations, centres=self.centres @ linear + similarity[:3, 3])

    @property
    def projections(self) -> Float[np.ndarray, "views 3 4"]:
        """K [R | -R centre]. Its last row gives a point's depth."""
        left = self.intrinsics @ self.rotations
        return np.concatenate([left, -left @ self.centres[:, :, None]], axis=2)

    def project(
        self, points: Float[np.ndarray, "points 3"]
    ) -> tuple[Float[np.ndarray, "views points 2"], Float[np.ndarray, "views points"]]:
        """The pixel and the depth of every point in every view."""
        matrices = self.projections
        # With the points along the last axis, NumPy's loops are long, and several times as fast.
        seen = matrices[:, :, :3] @ points.T
        seen += matrices[:, :, 3:]
        return (seen[:, :2] / seen[:, 2:]).mT, seen[:, 2]

    def in_picture(
        self, pixels: Float[np.ndarray, "views points 2"], depths: Float[np.ndarray, "views points"]
    ) -> Bool[np.ndarray, "views points"]:
        """Whether each projected point is ahead of its camera and rounds to one of its pixels."""
        x, y, (widths, heights) = pixels[..., 0], pixels[..., 1], self.sizes.T[..., None] - 0.5
        return (depths > 0) & (x > -0.5) & (x < widths) & (y > -0.5) & (y < heights)

    def resized(self, scale: float) -> "Cameras":
        """The cameras of photos resampled by `scale` about their top left corner."""
        shift = (scale - 1) / 2
        zoom = np.array([[scale, 0, shift], [0, scale, shift], [0, 0, 1]])
        return replace(self, intrinsics=zoom @ self.intrinsics, sizes=np.floor(self.sizes * scale + 1e-6).astype(int))

    @property
    def footprint(self) -> float:
        """The width that a pixel typically covers at the origin."""
        return float(np.median(np.linalg.norm(self.centres, axis=1) / self.intrinsics[:, 0, 0]))
