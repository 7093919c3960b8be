"""A capture made ready for comparing patches: a pyramid of texture, and each photo's neighbours."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from recon.capture.capture import Capture
from recon.capture.photos import in_parallel
from recon.geometry.cameras import Cameras
from recon.geometry.vectors import unit
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.kernels.patches import GREY_STEPS, Pyramid
from recon.stereo.outlines import Outlines, weigh_outlines

PHOTO_SIZE = "dataset.total_megapixels"  # the setting that bounds the memory which photos take
_NEIGHBOURS = 12
_LEAST_BASELINE, _WIDE_BASELINE = math.radians(6), math.radians(38)
_STEREO_SIZE = 420  # the most pixels across the bounds, or the photo, at the finest level searched at every depth
_SHADING_BLUR = 1.2  # pixels
_EDGE_KNEE = 0.5  # grey levels; detail beyond this grows with its square root


@dataclass(frozen=True)
class GreyPhotos:
    capture: Capture
    neighbours: Int[Tensor, "views slots"]  # nearest first
    stereo_level: int
    weighed: Outlines | None = None  # where they are known already

    @cached_property
    def are_far_apart(self) -> bool:
        """Whether a photo's second-nearest neighbour is typically too far round the object to match it easily."""
        directions, nearest = unit(self.capture.cameras.centres), self.neighbours[:, :2].cpu().numpy()
        return bool(np.median(np.vecdot(directions, directions[nearest[:, -1]])) < math.cos(_WIDE_BASELINE))

    @cached_property
    def outlines(self) -> Outlines | None:
        return self.weighed or (None if self.capture.masks is None else weigh_outlines(self.capture))

    @cached_property
    @out_of_memory_advice(PHOTO_SIZE)
    def pyramid(self) -> Pyramid:
        """Built when first read, since only stereo and the patch loss need it."""
        capture = self.capture if self.outlines is None else replace(self.capture, masks=self.outlines.masks)
        return Pyramid(*(part.to(self.neighbours.device) for part in _pyramid(capture, self.stereo_level + 2)))


def prepare_photos(capture: Capture, device: torch.device, outlines: Outlines | None = None) -> GreyPhotos:
    across = min(2 / capture.cameras.footprint, capture.cameras.sizes.max())
    stereo_level = max(0, math.ceil(math.log2(across / _STEREO_SIZE)))
    return GreyPhotos(capture, torch.from_numpy(_choose_neighbours(capture.cameras)).to(device), stereo_level, outlines)


def _texture(grey: Float[np.ndarray, "h w"], cover: Float[np.ndarray, "h w"] | None) -> Float[np.ndarray, "h w"]:
    """The finest detail alone, with strong edges softened, in the pyramid's units. `grey` is already times `cover`.

    Shading, highlights and outlines move between views, and would outweigh the faint grain that does not.
    """
    shading = cv2.GaussianBlur(grey, (7, 7), _SHADING_BLUR)
    if cover is not None:
        shading *= cover / (cv2.GaussianBlur(cover, (7, 7), _SHADING_BLUR) + 1e-4)
    detail = grey - shading
    return (detail / np.sqrt(1 + np.abs(detail) / _EDGE_KNEE) + 128) * GREY_STEPS


def _pyramid(capture: Capture, levels: int) -> tuple[Tensor, Tensor]:
    sizes = np.stack([-(-capture.cameras.sizes // 2**level) for level in range(levels)])
    areas = sizes.prod(2)
    starts = areas.cumsum().reshape(areas.shape) - areas
    pixels = np.empty(areas.sum(), np.int16)

    def fill(view: int) -> None:
        width, height = capture.cameras.sizes[view]
        grey: np.ndarray = cv2.cvtColor(capture.images[view, :height, :width], cv2.COLOR_RGB2GRAY).astype(np.float32)
        cover: np.ndarray | None = None
        if (usable := capture.usable(view)) is not None:
            # Pixels on the outline are part background.
            cover = cv2.erode(usable[:height, :width], np.ones((3, 3), np.uint8)) / np.float32(255)
            grey *= cover
        for start in starts[:, view]:
            pixels[start : start + grey.size] = _texture(grey, cover).ravel()
            grey, cover = cv2.pyrDown(grey), None if cover is None else cv2.pyrDown(cover)

    in_parallel(fill, range(len(capture)))
    return torch.from_numpy(pixels), torch.from_numpy(np.concatenate([starts[..., None], sizes], 2))


def _choose_neighbours(cameras: Cameras) -> Int[np.ndarray, "views slots"]:
    """The nearest views as seen from the object, leaving for last those that nearly repeat one already chosen."""
    directions = cameras.centres / np.linalg.norm(cameras.centres, axis=1, keepdims=True)
    angles = np.arccos(np.clip(directions @ directions.T, -1, 1))
    views = np.arange(len(cameras))
    chosen, costs, last = [], angles.copy(), views
    for _ in range(min(_NEIGHBOURS, len(cameras) - 1)):
        costs[views, last] = np.inf
        costs = np.where(angles[last] < _LEAST_BASELINE, np.maximum(costs, math.pi - angles), costs)
        chosen.append(last := costs.argmin(1))
    return np.stack(chosen, 1)


def patch_offsets(pixels: int) -> Float[Tensor, "2 pixels"]:
    """The pixels nearest to a centre, the centre first."""
    steps = torch.arange(-8.0, 9.0)
    square = torch.cartesian_prod(steps, steps)
    return square[square.square().sum(1).argsort(stable=True)[:pixels]].T.contiguous()
