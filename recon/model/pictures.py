"""Whole images of a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation, Slerp

from recon.capture.capture import Capture
from recon.encoding.encoder import attending_once
from recon.geometry.cameras import Cameras
from recon.geometry.photo_camera import Camera
from recon.geometry.rig import Rays
from recon.kernels.gpu.memory import in_chunks
from recon.model.model import Model

_CHUNK = 16384


@dataclass(frozen=True)
class Picture:
    """What a camera sees of a model. Depth and normals are in the frame and the units that the camera is in."""

    colour: Float[np.ndarray, "height width 3"]  # sRGB from 0 to 1, over black
    depth: Float[np.ndarray, "height width"]  # along the camera's axis
    normals: Float[np.ndarray, "height width 3"]  # outward unit vectors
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
def _picture(
    model: Model,
    rotation: Float[np.ndarray, "3 3"],
    centre: Float[np.ndarray, " 3"],
    plane: Float[np.ndarray, "height width 2"],
    gains: Float[torch.Tensor, " 3"] | None = None,
) -> Picture:
    """Of a camera in the unit sphere's frame, whose rays have x / z and y / z in `plane`."""
    axes, origin = (torch.tensor(part, dtype=torch.float32, device=model.device) for part in (rotation, centre))
    renderer = model.settings.neus_renderer

    def shade(places: Float[torch.Tensor, "n 2"]) -> Float[torch.Tensor, "n 8"]:
        directions = torch.nn.functional.normalize(places.nan_to_num() @ axes[:2] + axes[2])
        shown = model.render(Rays(origin.repeat(len(places), 1), directions), gains)
        depth, opacity = shown.depth * (directions @ axes[2]), shown.weights.sum(1)
        parts = shown.colour, depth[:, None], shown.normals, opacity[:, None]
        return torch.cat(parts, 1) * places[:, :1].isfinite()

    places = torch.from_numpy(plane.reshape(-1, 2)).to(model.device)
    with attending_once(model):
        shaded = in_chunks(shade, places, _CHUNK // (renderer.n_samples + renderer.n_importance))
    image = shaded.view(*plane.shape[:2], 8).cpu().numpy()
    return Picture(image[..., :3], image[..., 3], image[..., 4:7], image[..., 7])


def draw(model: Model, camera: Cameras) -> Picture:
    """The model as the first of `camera` sees it, in the unit sphere's frame and at the photos' mean exposure."""
    own = Camera(camera.intrinsics[0], camera.rotations[0], camera.centres[0], camera.sizes[0])
    return _picture(model, own.rotation, own.centre, own.image_plane())


@torch.no_grad()
def photograph(model: Model, camera: Camera) -> Picture:
    """The model as a camera in the world frame sees it, at the exposure of the photo that it names, or else the mean.

    Depth and normals are zero where the opacity is under a half.
    """
    names, to_world = model.frame.names, model.frame.to_world
    radius = float(np.linalg.norm(to_world[:3, 0]))
    turn, gains = to_world[:3, :3] / radius, model.gains()[names.index(camera.name)] if camera.name in names else None
    centre = (camera.centre - to_world[:3, 3]) @ turn / radius
    own = _picture(model, camera.rotation @ turn, centre, camera.image_plane(), gains)
    is_solid = own.opacity >= 0.5
    normals = own.normals @ turn.T.astype(np.float32) * is_solid[..., None]
    return Picture(own.colour.clip(0, 1), own.depth * radius * is_solid, normals, own.opacity.copy())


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
    gains = (photo[both].sum(0) / 255 + 1) / (picture.colour[both].sum(0) + 1)
    normals = picture.normals @ camera.rotations[0].T * picture.opacity[..., None]
    return Comparison(photo, to_bytes(picture.colour * gains), to_bytes(normals * [0.5, -0.5, -0.5] + 0.5), mask)


def path_between(cameras: Cameras, first: int, last: int, frames: int) -> Iterator[Cameras]:
    """Views that swing round the object from one camera to another, easing in and out."""
    ends, lens = cameras.select([first, last]), cameras.select([first])
    turn = Slerp([0, 1], Rotation.from_matrix(ends.rotations))
    origins = (ends.rotations @ ends.centres[..., None])[..., 0]
    for share in np.sin(np.linspace(0, np.pi / 2, frames)) ** 2:
        rotation = turn(share).as_matrix()
        yield replace(lens, rotations=rotation[None], centres=([1 - share, share] @ origins @ rotation)[None])
