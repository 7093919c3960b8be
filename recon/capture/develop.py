"""From a view's file to undistorted pixels of a chosen part and size."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from recon.capture.masks import Mask
from recon.capture.photos import Size, read_pixels
from recon.capture.views import View
from recon.geometry.cameras import Cameras
from recon.geometry.lens import Matrix, resizing

Box = Float[np.ndarray, "2 2"]  # the first and last x and y, in the pixels of a view's pinhole camera
_MAP_STEP = 8  # distortion is computed this many pixels apart and interpolated


@dataclass(frozen=True)
class Frame:
    """A window of `size` at `corner` in the view's pinhole photo, once that is resized to `whole`."""

    view: View
    whole: Size
    corner: tuple[int, int]
    size: Size

    @classmethod
    def of(cls, view: View, box: Box, megapixels: float) -> "Frame":
        scale = min(1, (1e6 * megapixels / np.prod(box[1] - box[0] + 1)) ** 0.5)
        width, height = (max(1, round(length * scale)) for length in view.photo.size)
        edges = (box + np.array([[0], [1]])) * np.divide((width, height), view.photo.size)
        (left, top), (right, bottom) = np.ceil(edges[0] - 1e-6), np.floor(edges[1] + 1e-6)
        return cls(view, (width, height), (int(left), int(top)), (max(1, int(right - left)), max(1, int(bottom - top))))

    @property
    def intrinsics(self) -> Matrix:
        matrix = resizing(self.view.photo.size, self.whole) @ self.view.intrinsics
        matrix[:2, 2] -= self.corner
        return matrix

    def develop(self, bands: str, mask: Mask | None = None) -> tuple[UInt8[np.ndarray, "..."], np.ndarray | None]:
        """The photo's pixels, and the mask's."""
        pixels = self._window(read_pixels(self.view.photo, self.whole, bands), cv2.INTER_CUBIC)
        return pixels, self.layer(mask) if mask else None

    def layer(self, mask: Mask) -> UInt8[np.ndarray, "height width"]:
        return self._window(mask.read(self.whole), cv2.INTER_LINEAR)

    def ignored(self) -> Bool[np.ndarray, "height width"] | None:
        """With the pixels that resampling has mixed with them. None if there are none."""
        if self.view.ignored is None or not (ignored := self.layer(self.view.ignored) > 32).any():
            return None
        return cv2.dilate(ignored.view(np.uint8), np.ones((3, 3), np.uint8)) > 0

    def _window(self, whole: UInt8[np.ndarray, "..."], interpolation: int) -> UInt8[np.ndarray, "..."]:
        (left, top), (width, height) = self.corner, self.size
        if self.view.distortion is None:
            return whole[top : top + height, left : left + width]
        return cv2.remap(whole, *self._sources(), interpolation, borderMode=cv2.BORDER_REPLICATE)

    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each pixel lies in the distorted photo."""
        assert self.view.distortion
        knots = [(np.arange(-1, length // _MAP_STEP + 2) + 0.5) * _MAP_STEP - 0.5 for length in self.size]
        pixels = np.stack(np.meshgrid(*knots), -1)
        seen = self.view.distortion.apply(mapped(np.linalg.inv(self.intrinsics), pixels.reshape(-1, 2)))
        coarse = (mapped(self.intrinsics, seen) + self.corner).reshape(pixels.shape).astype(np.float32)
        window = np.s_[_MAP_STEP : _MAP_STEP + self.size[1], _MAP_STEP : _MAP_STEP + self.size[0]]
        x, y = (cv2.resize(axis, None, fx=_MAP_STEP, fy=_MAP_STEP)[window] for axis in cv2.split(coarse))
        return x, y


def mapped(affine: Matrix, points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
    return points @ affine[:2, :2].T + affine[:2, 2]


def filled_box(view: View) -> Box:
    """The part of the pinhole photo that the real one fills, up to a quarter beyond the real one's size."""
    last = np.subtract(view.photo.size, 1.0)
    if view.distortion is None:
        return np.stack([0 * last, last])
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * last
    sides = np.linspace(corners[[0, 0, 1, 2]], corners[[2, 1, 3, 3]], 17, axis=1)  # left, top, right, bottom
    ideal = view.distortion.remove(mapped(np.linalg.inv(view.intrinsics), sides.reshape(-1, 2)))
    left, top, right, bottom = mapped(view.intrinsics, ideal).reshape(sides.shape)
    first = np.fmax.reduce([left[:, 0], top[:, 1]], axis=1, initial=-np.inf)
    final = np.fmin.reduce([right[:, 0], bottom[:, 1]], axis=1, initial=np.inf)
    return np.stack([np.maximum(first, -last / 8), np.minimum(final, last * 9 / 8)])


def sphere_box(view: View, centre: Float[np.ndarray, " 3"], radius: float) -> Box | None:
    """The part of `filled_box` that shows a sphere, or None if next to nothing does."""
    box, inside = filled_box(view), view.rotation @ (centre - view.centre)
    if inside[2] <= radius:
        return box if inside[2] > 0 or np.linalg.norm(inside) < radius else None
    bearings = np.arctan2(inside[:2], inside[2]) + np.outer(
        [-1, 1], np.arcsin(radius / np.hypot(inside[:2], inside[2]))
    )
    box = np.clip(mapped(view.intrinsics, np.tan(bearings)), *box)
    return box if (box[1] - box[0]).min() >= 8 else None


def frame_cameras(frames: list[Frame]) -> Cameras:
    parts = zip(*((each.intrinsics, each.view.rotation, each.view.centre, each.size) for each in frames), strict=True)
    return Cameras(*map(np.array, parts))
