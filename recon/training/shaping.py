"""Finding the shape where stereo could not: volume rendering along whole rays, on grids from coarse to fine."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from recon.capture.capture import Capture
from recon.fields.grid_sdf import GridSdf
from recon.fields.settings import ColourSettings
from recon.fields.volume import Volume
from recon.geometry.rig import Rig
from recon.memory import release_freed_memory
from recon.model.model import Model, ModelFrame, ModelSettings
from recon.rendering.settings import RendererSettings
from recon.stereo.outlines import Outlines
from recon.stereo.photos import GreyPhotos, prepare_photos
from recon.stereo.solid import opened, tidied
from recon.stereo.start import Lead
from recon.training.caves import without_caves
from recon.training.hollows import Hollowing
from recon.training.schedule import Schedule
from recon.training.settings import TrainSettings
from recon.training.shaping_levels import Level
from recon.training.trainer import Trainer

Weights = dict[str, Tensor]

_PIXELS_A_VOXEL = 2  # at least, in a level's reduced photos
_RELIABLE = 0.6  # the most of the surface that stereo leaves open where it can be relied on
_SLACK = (0.5, 3)  # its error in its own voxels, where it fixes the surface and where it does not
_NOISE = 0.4  # its relief of up to this many voxels may be smoothed away


class ShapedStart(NamedTuple):
    surface: Volume
    learned: Weights  # of its reflectance
    share: float  # of the planned steps that there was time for


def _reduced(photos: GreyPhotos, capture: Capture, times: int) -> GreyPhotos:
    """`capture` is `photos`' own, with corrected cameras."""
    size = capture.images.shape[2] // times, capture.images.shape[1] // times

    def smaller(images: np.ndarray) -> np.ndarray:
        whole = images[:, : size[1] * times, : size[0] * times]
        return np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in whole])

    assert photos.outlines is not None
    masks, certainty = smaller(photos.outlines.masks), photos.outlines.certainty
    capture = replace(capture, cameras=capture.cameras.resized(1 / times), images=smaller(capture.images), masks=masks)
    if capture.ignored is not None:
        capture = replace(capture, ignored=smaller(capture.ignored * np.uint8(255)) > 0)
    return prepare_photos(
        capture, photos.neighbours.device, Outlines(masks, None if certainty is None else smaller(certainty))
    )


def _sampled(volume: Volume, like: Volume) -> Float[Tensor, "x y z"]:
    """On the nodes of `like`, and in its voxels."""
    return (volume(like.nodes())[0] / like.voxel).view(like.grid.shape)


def _floor(lead: Lead, like: Volume, frame: ModelFrame) -> Float[Tensor, "x y z"]:
    """The least that S may be: nothing lies under the table, nor where reliable depth maps saw through."""
    floor = torch.full_like(like.grid, -1e3)
    if lead.unexplained < _RELIABLE:
        start, (least, most) = lead.surface, _SLACK
        floor = _sampled(Volume(start.grid - least - (most - least) * lead.freedom, start.lower, start.voxel), like)
    if frame.support is not None:
        plane = floor.new_tensor(frame.support)
        floor = floor.maximum(-((like.nodes() @ plane[:3] + plane[3]) / like.voxel).view(floor.shape))
    return floor


def _field(lead: Lead, found: Volume, level: Level, frame: ModelFrame) -> GridSdf:
    """`found`, on the level's own grid."""
    start = lead.surface
    voxel = (start.extent.prod() ** (1 / 3) / level.resolution).maximum(start.voxel)
    base = Volume(start.grid.new_zeros([int(size) for size in (start.extent / voxel).ceil() + 1]), start.lower, voxel)
    base.grid.copy_(_with_thin_parts(start, found, base))
    freedom = _sampled(Volume(lead.freedom, start.lower, start.voxel), base) * (voxel / start.voxel)
    return GridSdf(start, base, freedom.clamp(min=level.least_freedom), _floor(lead, base, frame))


def _with_thin_parts(start: Volume, found: Volume, like: Volume) -> Float[Tensor, "x y z"]:
    """`found` on the nodes of `like`, with what it has lost of the start's wires and blades."""
    first, now = _sampled(start, like), _sampled(found, like)
    if found is start:
        return now
    coarseness = found.spacing / like.spacing
    thick = opened(first, 1.5 * coarseness)
    return tidied(torch.where((thick > coarseness) & (now > coarseness) & (first < 1), first, now))


def _shaped(
    model: Model,
    photos: GreyPhotos,
    field: GridSdf,
    level: Level,
    train: TrainSettings,
    learned: Weights,
    until: Schedule,
) -> tuple[Weights, int]:
    """Trains `field`, from the appearance `learned` so far. Returns the new one, and the number of steps."""
    capture = replace(photos.capture, cameras=model.rig.corrected(photos.capture.cameras))
    small = _reduced(photos, capture, max(1, int(field.base.spacing / model.rig.footprint / _PIXELS_A_VOXEL)))
    rig, colours = Rig.of(small.capture.cameras), model.settings.rendering_network
    colours = colours if colours.kind in ("auto", "reflectance") else ColourSettings()
    settings = ModelSettings(
        start="hull",  # so that outlines can still make the surface grow
        rendering_network=replace(colours, kind="reflectance", resolutions=level.planes, d_feature=None),
        neus_renderer=RendererSettings(sampler="whole"),
    )
    own = Model(settings, field.start, rig, model.frame, field).to(model.device)
    own.load_state_dict(learned, strict=False)
    for name in level.frozen:
        own.colours.get_submodule(name).requires_grad_(False)
    trainer = Trainer(Hollowing(own, small, level.training(train, field.base.spacing / rig.footprint), level))
    while (progress := until.progress(trainer.step)) < 1:
        trainer.advance(progress)
    learned = {name: value for name, value in own.state_dict().items() if name.startswith(("colours", "exposures"))}
    return learned, trainer.step


def find_shape(
    model: Model, photos: GreyPhotos, lead: Lead, levels: tuple[Level, ...], train: TrainSettings, deadline: float
) -> ShapedStart:
    """A better start than `lead`'s, on the same nodes.

    The levels take fewer steps if theirs would pass `deadline`, a `time.monotonic()`.
    """
    if lead.unexplained >= _RELIABLE:
        lead = lead._replace(freedom=torch.ones_like(lead.freedom))
    if photos.are_far_apart:  # one photo through a small hole would be enough to hollow out the whole object
        levels = tuple(replace(level, walls=0) for level in levels)
    start = found = lead.surface
    learned: Weights = {}
    share = 0.0
    for number, level in enumerate(levels):
        field, now = _field(lead, found, level, model.frame), time.monotonic()
        end = now + (deadline - now) / (len(levels) - number) if deadline < math.inf else deadline
        planned = train.shaping_steps * level.length
        learned, steps = _shaped(model, photos, field, level, train, learned, Schedule(planned, end))
        release_freed_memory()
        share += steps / planned / len(levels)
        found = without_caves(Volume(field.compose().detach(), field.base.lower, field.base.voxel), model.rig.centres)
    grid = _with_thin_parts(start, found, start)
    # The start's own detail returns where stereo gave it, unless it gave only some and the surface has left.
    moved, noise = grid - start.grid, _NOISE * (levels[-1].least_freedom > 0)
    near = (3 - moved.abs() * (start.spacing / found.spacing)).maximum(1 - 10 * lead.freedom)
    kept = (1 - lead.freedom) * near.clamp(0, 1)
    grid = grid.lerp(start.grid + moved.clamp(-noise, noise), kept).maximum(_floor(lead, start, model.frame))
    return ShapedStart(Volume(tidied(grid), start.lower, start.voxel), learned, share)
