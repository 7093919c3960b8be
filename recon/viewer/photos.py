"""A capture's photos, whole, with the outlines that training uses."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from recon.capture.capture import Capture
from recon.capture.develop import Frame, filled_box, mapped
from recon.capture.views import View
from recon.errors import InputError
from recon.viewer.page import Ray, Vector

Image = UInt8[np.ndarray, "height width 3"]

_MEGAPIXELS, _THUMBNAIL_SIDE = 1.2, 128
_OUTLINE = (0, 255, 90)
_BEHIND = 1.2  # in radii of the bounds: how far beyond their centre a photo hangs


@dataclass(frozen=True)
class Backdrop:
    """A photo that hangs behind the bounds, in the unit sphere's frame, so that it fills its camera's view."""

    capture: Capture
    index: int
    frame: Frame  # of the whole photo; the capture's own may be cropped to the bounds

    @classmethod
    def of(cls, capture: Capture, index: int, view: View) -> "Backdrop":
        return cls(capture, index, Frame.of(view, filled_box(view), _MEGAPIXELS))

    @property
    def eye(self) -> Vector:
        return self.capture.cameras.centres[self.index]

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        return self.capture.cameras.rotations[self.index]

    @property
    def depth(self) -> float:
        return float(np.linalg.norm(self.eye)) + _BEHIND

    @property
    def middle(self) -> Vector:
        ray = np.linalg.solve(self.frame.intrinsics, [*np.subtract(self.frame.size, 1) / 2, 1])
        return self.eye + self.depth * ray @ self.rotation

    @property
    def sides(self) -> Float[np.ndarray, " 2"]:
        return self.depth * np.array(self.frame.size) / np.diag(self.frame.intrinsics)[:2]

    def image(self) -> Image:
        to_frame = self.frame.intrinsics @ np.linalg.inv(self.capture.cameras.intrinsics[self.index])
        return _outlined(self.frame.develop("RGB")[0], self.capture, self.index, to_frame)

    def hit(self, ray: Ray) -> tuple[Vector, tuple[int, int]]:
        """Where the ray meets it, and that pixel of the photo's file."""
        view, forward = self.frame.view, self.rotation[2]
        distance = (self.middle - ray.origin) @ forward / (ray.direction @ forward)
        point = ray.origin + distance * ray.direction
        ideal = (self.rotation @ (point - self.eye))[None, :2] / self.depth
        x, y = np.rint(mapped(view.intrinsics, view.distortion.apply(ideal) if view.distortion else ideal)[0])
        if not (distance > 0 and 0 <= x < view.photo.size[0] and 0 <= y < view.photo.size[1]):
            raise InputError("Click the object in the photo.")
        return point, (int(x), int(y))


def thumbnail(capture: Capture, index: int) -> Image:
    width, height = capture.cameras.sizes[index]
    scale = _THUMBNAIL_SIDE / max(width, height)
    small = cv2.resize(capture.images[index, :height, :width], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return _outlined(small, capture, index, np.diag([scale, scale, 1]))


def _outlined(image: Image, capture: Capture, index: int, to_image: Float[np.ndarray, "3 3"]) -> Image:
    if capture.masks is None:
        return image
    outlines = cv2.findContours((capture.masks[index] > 127).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    lines = [np.rint(mapped(to_image, outline[:, 0].astype(float))).astype(np.int32) for outline in outlines]
    return np.asarray(cv2.polylines(image.copy(), lines, True, _OUTLINE, 1 + max(image.shape) // 500, cv2.LINE_AA))
