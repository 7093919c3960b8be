"""Maps of depth along a camera's axis, with NaN where it is unknown."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from recon.geometry.cameras import Cameras
from recon.geometry.vectors import unit

Map = Float[np.ndarray, "rows columns"]
VectorMap = Float[np.ndarray, "rows columns 3"]

_ROW = 1024  # places; OpenCV takes no more than 32,767 in a row
_LEAST_FACING = 0.2  # the cosine between a normal and its ray; steeper depths join an edge to what lies behind it


def ray_steps(cameras: Cameras, view: int) -> VectorMap:
    """Each pixel's ray for one unit of depth."""
    along_u, along_v, corner = np.linalg.inv(cameras.intrinsics[view] @ cameras.rotations[view]).T.astype(np.float32)
    u, v = (np.arange(length, dtype=np.float32) for length in cameras.sizes[view])
    return corner + along_u * u[:, None] + along_v * v[:, None, None]


def looked_up(image: Float[np.ndarray, "rows columns ..."], pixels: Float[np.ndarray, "*batch 2"]) -> np.ndarray:
    """Bilinear, and NaN next to a NaN or outside the image."""
    count = pixels.size // 2
    places = np.full((count // _ROW + 1, _ROW, 2), -9, np.float32)
    places.reshape(-1, 2)[:count] = np.fmin(np.fmax(pixels.reshape(-1, 2), -9), 3e4)
    found = cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderValue=(np.nan,) * 4)
    return found.reshape(-1, *image.shape[2:])[:count].reshape(*pixels.shape[:-1], *image.shape[2:])


def local_mean(values: Map, weights: Map, sigma: float, least_weight: float = 1e-9) -> Map:
    """Under a Gaussian of `sigma` pixels. It fades to zero where the mean weight is under `least_weight`."""
    weights = np.nan_to_num(weights * np.isfinite(values))
    sums: np.ndarray = np.dstack([np.nan_to_num(values) * weights, weights]).astype(np.float32)
    size, times = sums.shape[1::-1], max(1, sigma / 3)
    small = cv2.resize(sums, [max(1, round(length / times)) for length in size], interpolation=cv2.INTER_AREA)
    sums = cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / times, borderType=cv2.BORDER_CONSTANT), size)
    return sums[..., 0] / (sums[..., 1] + least_weight)


class DepthSurface(NamedTuple):
    """The surface of one depth map, without the slopes that its blur has drawn across edges."""

    depths: Map
    normals: VectorMap  # towards the camera
    facing: Map  # how far the surface moves along its normal for one unit of depth

    @classmethod
    def of(cls, depths: Map, steps: VectorMap) -> "DepthSurface":
        along_v, along_u = np.gradient(steps * depths[..., None], axis=(0, 1))
        raw = unit(np.cross(along_v, along_u))
        is_sound = (-np.vecdot(raw, steps) > _LEAST_FACING) & np.isfinite(depths)
        # A blur of the edge also bends the cells beside it.
        is_sound = cv2.erode(is_sound.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
        normals = unit(cv2.GaussianBlur(np.where(is_sound[..., None], raw, np.float32(0)), (0, 0), 1))
        normals[~is_sound] = np.nan
        return cls(np.where(is_sound, depths, np.float32(np.nan)), normals, -np.vecdot(normals, steps))


def overlapping_views(cameras: Cameras, widest: float, most: int) -> list[Int[np.ndarray, " others"]]:
    """For each view, up to `most` others, from the nearest to those `widest` radians round the origin.

    The two nearest count at any angle.
    """
    directions = unit(cameras.centres)
    chosen = []
    for view, cosines in enumerate(directions @ directions.T):
        order = np.argsort(-cosines, kind="stable")
        order = order[order != view][: max(2, np.count_nonzero(cosines > np.cos(widest)) - 1)]
        chosen.append(order[np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)])
    return chosen
