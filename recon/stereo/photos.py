"""A capture made ready for comparing patches: a grey pyramid, and each photo's neighbours."""

import math
import os
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from recon.capture.capture import Capture
from recon.geometry.cameras import Cameras
from recon.kernels.patches import GREY_STEPS, Pyramid

_NEIGHBOURS = 12
_LEAST_BASELINE = math.radians(6)
_STEREO_SIZE = 420  # the most pixels across the object, or the photo, at the level where depth maps are made


@dataclass(frozen=True)
class GreyPhotos:
    pyramid: Pyramid
    neighbours: Int[Tensor, "views slots"]  # nearest first
    stereo_level: int


def prepare_photos(capture: Capture, device: torch.device) -> GreyPhotos:
    across = min(2 / capture.cameras.footprint, capture.cameras.sizes.max())
    stereo_level = max(0, math.ceil(math.log2(across / _STEREO_SIZE)))
    pixels, layout = _pyramid(capture, stereo_level + 2)
    neighbours = torch.from_numpy(choose_neighbours(capture.cameras))
    return GreyPhotos(Pyramid(pixels.to(device), layout.to(device)), neighbours.to(device), stereo_level)


def _pyramid(capture: Capture, levels: int) -> tuple[Tensor, Tensor]:
    sizes = np.stack([-(-capture.cameras.sizes // 2**level) for level in range(levels)])
    areas = sizes.prod(2)
    starts = areas.cumsum().reshape(areas.shape) - areas
    pixels = np.empty(areas.sum(), np.int16)
    for view, (width, height) in enumerate(capture.cameras.sizes):
        grey = cv2.cvtColor(capture.images[view, :height, :width], cv2.COLOR_RGB2GRAY).astype(np.float32)
        sigma, knee, masked = eval(os.environ.get("HP", "1.2,.5,1"))
        cover = np.ones_like(grey) if capture.masks is None or not masked else cv2.erode(capture.masks[view, :height, :width], None) / np.float32(255)
        grey *= cover
        for start in starts[:, view]:
            detail = grey - cover * cv2.GaussianBlur(grey, (0, 0), sigma) / (cv2.GaussianBlur(cover, (0, 0), sigma) + 1e-4)
            detail = detail / np.sqrt(1 + abs(detail) / knee)
            pixels[start : start + grey.size] = (detail.ravel() + 128).clip(0, 255) * GREY_STEPS
            grey, cover = cv2.pyrDown(grey), cv2.pyrDown(cover)
    return torch.from_numpy(pixels), torch.from_numpy(np.concatenate([starts[..., None], sizes], 2))


def choose_neighbours(cameras: Cameras) -> Int[np.ndarray, "views slots"]:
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
