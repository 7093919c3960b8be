"""The camera of one photo as it was taken: at its full size, and with its lens's distortion."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from recon.errors import InputError
from recon.geometry.lens import Distortion, Matrix, resizing, roll, turning

MOST_MEGAPIXELS = 120
_KNOT_SPACING = 8  # a lens is inverted this many pixels apart, and interpolated


@dataclass(frozen=True, eq=False)
class Camera:
    """pixel ~ K distortion(R (x - centre)), with x right, y down and z forward, and pixel centres at integers."""

    intrinsics: Matrix  # K
    rotation: Matrix  # R, from the world to the camera
    centre: Float[np.ndarray, " 3"]
    size: tuple[int, int]  # width, height
    distortion: Distortion | None = None
    name: str | None = None  # of its photo

    def __post_init__(self) -> None:
        for name, shape in (("intrinsics", (3, 3)), ("rotation", (3, 3)), ("centre", (3,)), ("size", (2,))):
            value = np.array(getattr(self, name), float)
            if value.shape != shape or not np.isfinite(value).all():
                raise InputError(f"A camera's {name} is {value.tolist()}. Give finite numbers of the shape {shape}.")
            object.__setattr__(self, name, tuple(map(round, value)) if name == "size" else value)
        if min(self.size) < 1 or self.size[0] * self.size[1] > MOST_MEGAPIXELS * 1e6:
            raise InputError(f"A camera's size is {self.size}. Give from one pixel to {MOST_MEGAPIXELS} megapixels.")
        if min(np.diag(self.intrinsics)) <= 0 or not np.allclose(self.intrinsics[2], [0, 0, 1]):
            raise InputError("A camera's intrinsics are not [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy > 0.")
        if not np.allclose(self.rotation @ self.rotation.T, np.eye(3), atol=1e-3) or np.linalg.det(self.rotation) < 0:
            raise InputError("A camera's rotation is scaled or mirrored. Give its right, down and forward as rows.")

    def project(self, points: ArrayLike) -> tuple[Float[np.ndarray, "*batch 2"], Float[np.ndarray, "*batch"]]:
        """The pixel (x, y) of each point (..., 3), and its depth along the camera's axis."""
        inside = (np.asarray(points, float) - self.centre) @ self.rotation.T
        seen = inside[..., :2] / inside[..., 2:]
        if self.distortion is not None:
            seen = self.distortion.apply(seen.reshape(-1, 2)).reshape(seen.shape)
        return seen @ self.intrinsics[:2, :2].T + self.intrinsics[:2, 2], inside[..., 2]

    def unproject(self, pixels: ArrayLike, depths: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
        """The inverse of `project`."""
        plane = self._undistorted(np.asarray(pixels, float))
        steps = plane @ self.rotation[:2] + self.rotation[2]
        return self.centre + steps * np.asarray(depths, float)[..., None]

    def image_plane(self) -> Float[np.ndarray, "height width 2"]:
        """x / z and y / z of every pixel's ray. NaN where the lens shows nothing."""
        spacing = min(_KNOT_SPACING, 1 + min(self.size) // 200)
        knots = [(np.arange(-1, length // spacing + 2) + 0.5) * spacing - 0.5 for length in self.size]
        coarse = self._undistorted(np.stack(np.meshgrid(*knots), -1)).astype(np.float32)
        return cv2.resize(coarse, None, fx=spacing, fy=spacing)[spacing:, spacing:][: self.size[1], : self.size[0]]

    def resized(self, scale: float) -> "Camera":
        """The camera of the whole photo, resized by about `scale`."""
        if not 0 < scale < np.inf:
            raise InputError(f"A camera cannot be resized by {scale}. Give a number above 0.")
        width, height = (max(1, round(length * scale)) for length in self.size)
        return replace(self, intrinsics=resizing(self.size, (width, height)) @ self.intrinsics, size=(width, height))

    def turned(self, turns: int) -> "Camera":
        """The camera of `np.rot90(photo, turns)`."""
        lens = self.distortion and replace(self.distortion, turns=(self.distortion.turns + turns) % 4)
        intrinsics = turning(self.size, turns) @ self.intrinsics @ roll(turns).T
        size = (self.size[1], self.size[0]) if turns % 2 else self.size
        return Camera(intrinsics, roll(turns) @ self.rotation, self.centre, size, lens, self.name)

    def _undistorted(self, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 2"]:
        seen = (pixels - self.intrinsics[:2, 2]) @ np.linalg.inv(self.intrinsics[:2, :2]).T
        return seen if self.distortion is None else self.distortion.remove(seen.reshape(-1, 2)).reshape(seen.shape)
