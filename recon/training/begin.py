"""An untrained model, whose surface is the best that can be found before training."""

import logging
import math
import time
from dataclasses import replace

import torch

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.extensions import Extensions
from recon.fields.reflectance import Reflectance
from recon.fields.volume import Volume, sphere
from recon.geometry.rig import Rig
from recon.memory import release_freed_memory
from recon.model.model import NETWORK_NODES, Model, ModelFrame, ModelSettings
from recon.stereo.cones import outline_gap
from recon.stereo.depth import DepthMaps, estimate_depth
from recon.stereo.overrule import overruled
from recon.stereo.photos import GreyPhotos
from recon.stereo.prior_depth import prior_depth
from recon.stereo.start import Lead, starting_surface
from recon.training.settings import TrainSettings
from recon.training.shaping import find_shape
from recon.training.shaping_levels import GAP_LEVELS, OPEN_LEVELS

log = logging.getLogger(__name__)

_EXPLAINED = 0.035  # stereo may leave this share of what the photos show to training alone
_ONLY_GAPS = 0.12  # and this share to gaps; the mouth of a mug is more
_FEWEST_STEPS = 100  # of a level of shaping; fewer would leave it half-way
_ENOUGH = 0.5  # of its steps
_STEREO_SHARE = 0.4  # of the time until the deadline, if shaping may follow
_WIDER_GAP = 0.05  # pixels by which corrected cameras may fit the outlines worse


def begin(
    capture: Capture,
    photos: GreyPhotos,
    settings: ModelSettings,
    train: TrainSettings,
    deadline: float = math.inf,
    extensions: Extensions = Extensions(),
) -> Model:
    """On the device that `photos` are on. The work stays coarser if it would pass `deadline`, a `time.monotonic()`."""
    device, frame = photos.neighbours.device, ModelFrame(capture.names, capture.to_world, capture.support)
    rig = Rig.of(capture.cameras).to(device)
    # A short trial is shaped no longer than it is trained, and a network's own sphere cannot be shaped.
    steps = min(train.shaping_steps, train.shaping_steps if train.end_iter is None else train.end_iter)
    can_shape = train.shaping_steps > 0 and capture.masks is not None and not settings.is_own_sphere
    may_shape = can_shape and steps >= _FEWEST_STEPS
    if settings.start == "sphere":
        nodes = NETWORK_NODES if settings.is_own_sphere else settings.start_resolution
        start = sphere(settings.sdf_network.bias, nodes).to(device)
        lead = Lead(start, torch.ones_like(start.grid), 1.0)
    else:
        log.info("Finding a starting surface in %d photos.", len(capture))
        outlined = capture if photos.outlines is None else replace(capture, masks=photos.outlines.masks)
        until = deadline - (1 - _STEREO_SHARE) * (deadline - time.monotonic()) if deadline < math.inf else deadline
        depth = _depth(outlined, photos, rig, settings, train, until if may_shape else deadline)
        rig.start_corrections.copy_(rig.corrections.data)
        cameras = rig.corrected(capture.cameras)
        if photos.outlines is not None:
            outlines = overruled(photos.outlines, cameras, depth, capture.support)
            photos, outlined = replace(photos, weighed=outlines), replace(capture, masks=outlines.masks)
        release_freed_memory()
        priors = prior_depth(outlined, cameras, depth)
        lead = starting_surface(outlined, rig().detach(), depth, settings.start_resolution**3, priors)
        del depth, priors

    def model_of(surface: Volume, frame: ModelFrame) -> Model:
        torch.default_generator.manual_seed(train.seed)
        return Model(settings, surface, rig, frame, extensions=extensions).to(device)

    with torch.random.fork_rng(devices=[]):
        is_open = can_shape and lead.is_hull and lead.unexplained > _EXPLAINED
        model = model_of(lead.surface, replace(frame, is_hurried=is_open))
        if is_open and not may_shape:
            log.info("With under %d steps, what stereo leaves open is not shaped.", _FEWEST_STEPS)
        elif is_open:
            log.info("Finding the shape of %.0f%% of the surface by rendering.", 100 * lead.unexplained)
            levels = GAP_LEVELS if lead.unexplained < _ONLY_GAPS else OPEN_LEVELS
            shape = find_shape(model, photos, lead, levels, replace(train, shaping_steps=steps), deadline)
            is_hurried = shape.share * steps < _ENOUGH * train.shaping_steps
            model = model_of(shape.surface, replace(frame, is_shaped=levels is OPEN_LEVELS, is_hurried=is_hurried))
            if isinstance(model.colours, Reflectance):
                own = model.state_dict()
                fitting = {name: value for name, value in shape.learned.items() if _fits(value, own.get(name))}
                model.load_state_dict(fitting, strict=False)
    release_freed_memory()
    if settings.is_own_sphere and model.needs_occupancy:
        model.occupancy.copy(model.field.sdf)
    return model


def _fits(value: torch.Tensor, place: torch.Tensor | None) -> bool:
    return place is not None and place.shape == value.shape


def _depth(
    capture: Capture, photos: GreyPhotos, rig: Rig, settings: ModelSettings, train: TrainSettings, deadline: float
) -> DepthMaps:
    device = photos.neighbours.device
    if settings.start == "stereo":
        generator = torch.Generator(device).manual_seed(train.seed)
        depth = estimate_depth(capture, photos, rig, train.refine_poses, generator, deadline)
        if capture.masks is None or not rig.corrections.any():
            return depth
        # Reflections slide over a shiny object, and stereo takes that for the cameras' error. Outlines do not slide.
        before, after = (outline_gap(each, capture.masks) for each in (capture.cameras, rig.corrected(capture.cameras)))
        if after < before + _WIDER_GAP:
            return depth
        rig.corrections.data.zero_()
        return estimate_depth(capture, photos, rig, False, generator, deadline)
    if capture.masks is None:
        raise InputError(
            "model.start = hull needs the object's outlines, and there are none. Give masks, or use stereo."
        )
    return DepthMaps(torch.zeros(len(capture), 1, 1, 3, device=device), 2**photos.stereo_level)
