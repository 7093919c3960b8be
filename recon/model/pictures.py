"""Whole images of a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation, Slerp

from recon.capture.capture import Capture
from recon.geometry.cameras import Cameras
from recon.geometry.rig import Rig
from recon.kernels.gpu.memory import in_chunks
from recon.model.model import Model

_CHUNK = 16384


@dataclass(frozen=True)
class Picture:
    colours: Float[np.ndarray, "height width 3"]  # RGB from 0 to 1, over black, at the photos' mean exposure
    normals: Float[np.ndarray, "height width 3"]  # in the camera's frame, times the opacity
    opacity: Float[np.ndarray, "height width"]


@dataclass(frozen=True)
class Comparison:
    """A photo and the model as its camera sees it, all RGB."""

    photo: UInt8[np.ndarray, "height width 3"]
    render: UInt8[np.ndarray, "height width 3"]
    normals: UInt8[np.ndarray, "height width 3"]
    mask: UInt8[np.ndarray, "height width"]  # the photo's mask, or else the render's opacity


def to_bytes(values: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8)


@torch.no_grad()
def draw(model: Model, camera: Cameras) -> Picture:
    """The model as the first of `camera` sees it."""
    (width, height), poses = camera.sizes[0].tolist(), Rig.of(camera).to(model.device)()
    everywhere = torch.ones(height, width, device=model.device).nonzero().flip(1).float()
    renderer = model.settings.neus_renderer

    def shade(pixels: Float[torch.Tensor, "n 2"]) -> Float[torch.Tensor, "n 7"]:
        shown = model.render(poses.rays(pixels.new_zeros(len(pixels), dtype=torch.long), pixels))
        opacity = shown.weights.sum(1, keepdim=True)
        return torch.cat([shown.colour, shown.normals * opacity, opacity], 1)

    shaded = in_chunks(shade, everywhere, _CHUNK // (renderer.n_samples + renderer.n_importance))
    image = shaded.view(height, width, 7).cpu().numpy()
    return Picture(image[..., :3], image[..., 3:6] @ camera.rotations[0].T, image[..., 6])


def compare(model: Model, capture: Capture, view: int, reduction: int = 1) -> Comparison:
    """A photo at 1 / `reduction` of its size. The render takes the gain in each channel that fits the photo best."""
    reduction = min(reduction, int(capture.cameras.sizes[view].min()))
    camera = capture.cameras.select([view]).resized(1 / reduction)
    width, height = camera.sizes[0]

    def reduced(image: np.ndarray) -> np.ndarray:
        return cv2.resize(
            image[: height * reduction, : width * reduction], (width, height), interpolation=cv2.INTER_AREA
        )

    picture, photo = draw(model, camera), reduced(capture.images[view])
    mask = to_bytes(picture.opacity) if capture.masks is None else reduced(capture.masks[view])
    if capture.ignored is not None:
        mask = np.where(reduced(capture.ignored[view] * np.uint8(255)) > 0, np.uint8(0), mask)
    both = (mask > 127) & (picture.opacity > 0.5)
    gains = (photo[both].sum(0) / 255 + 1) / (picture.colours[both].sum(0) + 1)
    return Comparison(
        photo, to_bytes(picture.colours * gains), to_bytes(picture.normals * [0.5, -0.5, -0.5] + 0.5), mask
    )


def path_between(cameras: Cameras, first: int, last: int, frames: int) -> Iterator[Cameras]:
    """Views that swing round the object from one camera to another, easing in and out."""
    ends, lens = cameras.select([first, last]), cameras.select([first])
    turn = Slerp([0, 1], Rotation.from_matrix(ends.rotations))
    origins = (ends.rotations @ ends.centres[..., None])[..., 0]
    for share in np.sin(np.linspace(0, np.pi / 2, frames)) ** 2:
        rotation = turn(share).as_matrix()
        yield replace(lens, rotations=rotation[None], centres=([1 - share, share] @ origins @ rotation)[None])
