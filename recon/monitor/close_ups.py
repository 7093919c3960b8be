"""Photo and render, cut to the object and large enough to judge its detail."""

import math
from dataclasses import replace

import cv2
import numpy as np

from recon.capture.capture import Capture
from recon.model.model import Model
from recon.model.pictures import Comparison, compare

_MARGIN = 0.04  # of the object's longer side


def close_up(model: Model, capture: Capture, view: int, whole: Comparison, most_pixels: float) -> Comparison:
    """Renders the part of a photo in which `whole`, a smaller picture of it, shows the object."""
    size, (left, top, across, down) = capture.cameras.sizes[view], cv2.boundingRect((whole.mask > 127).view(np.uint8))
    if not across:
        return whole
    reduction, margin = min(size // whole.mask.shape[::-1]), 1 + _MARGIN * max(across, down)
    box = np.array([[left - margin, top - margin], [left + across + margin, top + down + margin]]) * reduction
    first, last = box.clip(0, size).astype(int)
    scale = min(1, max(math.sqrt(most_pixels / np.prod(last - first)), 1 / reduction))
    camera = capture.cameras.select([view])
    intrinsics = camera.intrinsics.copy()
    intrinsics[:, :2, 2] -= first
    camera = replace(camera, intrinsics=intrinsics, sizes=(last - first)[None]).resized(scale)
    width, height = camera.sizes[0]

    def cut(images: np.ndarray) -> np.ndarray:
        window = images[view, first[1] : last[1], first[0] : last[0]].astype(np.uint8)
        return cv2.resize(window, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)[None, :height, :width]

    masks = None if capture.masks is None else cut(capture.masks)
    ignored = None if capture.ignored is None else cut(capture.ignored) > 0
    window = replace(capture.select([view]), cameras=camera, images=cut(capture.images), masks=masks, ignored=ignored)
    return compare(model, window, 0)
