"""Parts of photos, decoded, and the outlines drawn on them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage

from recon.capture.develop import Box, Frame, filled_box, frame_cameras
from recon.capture.views import View
from recon.geometry.cameras import Cameras
from recon.geometry.epipolar import Pixels
from recon.geometry.vectors import Vectors

Region = Bool[np.ndarray, "height width"]
Map = Float[np.ndarray, "height width"]
_SPECK = 2e-4  # of a shot's area
_ROUGHNESS = 0.05  # of a loose outline's size


@dataclass(frozen=True)
class Shot:
    frame: Frame
    picture: UInt8[np.ndarray, "height width 3"]
    ignored: Region | None = None  # there, the picture only repeats the nearest pixel that is not

    @classmethod
    def of(cls, view: View, box: Box | None, megapixels: float) -> "Shot":
        frame = Frame.of(view, filled_box(view) if box is None else box, megapixels)
        picture, ignored = frame.develop("RGB")[0], frame.ignored()
        if ignored is not None and not ignored.all():
            picture = picture[tuple(ndimage.distance_transform_edt(ignored, None, False, True))]
        return cls(frame, np.ascontiguousarray(picture), ignored)

    @cached_property
    def allowed(self) -> Region:
        """Where the object can be. A rough outline may also be a little too small."""
        within = self.frame.view.within
        if within is None or not (region := self.frame.layer(within) > 127).any():
            return np.ones(self.shape, bool)
        return depth_in(region) > -_ROUGHNESS * region.sum() ** 0.5

    def settled(self, outline: Region, expected: Region) -> Region:
        """What was drawn, as far as it can be right, and what is expected where the photo says nothing."""
        outline = outline if self.ignored is None else np.where(self.ignored, expected, outline)
        return tidied(outline & self.allowed, expected)

    @property
    def camera(self) -> Cameras:
        return frame_cameras([self.frame])

    @property
    def shape(self) -> tuple[int, int]:
        return self.frame.size[1], self.frame.size[0]

    @property
    def side(self) -> float:
        """That of a square of its area, which lengths in the picture are shares of."""
        return float(np.prod(self.shape) ** 0.5)

    def pixels(self, points: Vectors) -> Pixels:
        """Of those points that it shows."""
        pixels, depths = self.camera.project(points)
        return pixels[self.camera.in_picture(pixels, depths)]

    def dots(self, points: Vectors) -> Region:
        dots = np.zeros(self.shape, bool)
        dots[tuple(self.pixels(points).round().astype(int).T[::-1])] = True
        return dots

    def stretched(self, values: Map) -> Map:
        return cv2.resize(values, self.frame.size, interpolation=cv2.INTER_CUBIC)

    def taken_from(self, other: "Shot", values: Map) -> Map:
        """Values on another shot of the same photo."""
        move = self.frame.intrinsics @ np.linalg.inv(other.frame.intrinsics)
        return cv2.warpAffine(values, move[:2], self.frame.size, borderMode=cv2.BORDER_REPLICATE)


def depth_in(region: Region) -> Map:
    """The distance from the region's outline in pixels, positive inside."""
    inside, outside = (cv2.distanceTransform(part.view(np.uint8), cv2.DIST_L2, 5) for part in (region, ~region))
    return np.where(region, inside - 0.5, 0.5 - outside).clip(-1e4, 1e4)


def overlap(first: Region, second: Region) -> float:
    """Intersection over union."""
    return int(np.count_nonzero(first & second)) / (int(np.count_nonzero(first | second)) or 1)


def rim(region: Region) -> Bool[np.ndarray, " pixels"]:
    return np.concatenate([region[1], region[-2], region[:, 1], region[:, -2]])


def blurred(values: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (2 * int(np.ceil(2 * deviation)) + 1,) * 2, deviation)


def tidied(region: Region, expected: Region) -> Region:
    """The pieces that reach into `expected`, less the islands and the holes that are too small to be trusted."""
    for _ in range(2):
        labels = ndimage.label(region, np.ones((3, 3)))[0]
        region = ~(region & (np.bincount(labels.ravel()) > _SPECK * region.size)[labels])
    labels, count = ndimage.label(region, np.ones((3, 3)))
    return (np.bincount(labels[expected & region], minlength=count + 1) > 0)[labels]
