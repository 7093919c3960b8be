"""An untrained model whose surface is the one that stereo finds."""

import math

import torch

from recon.capture.capture import Capture
from recon.fields.volume import Volume
from recon.geometry.rig import Rig
from recon.stereo.depth import estimate_depth
from recon.stereo.masks import trusted_masks
from recon.stereo.photos import GreyPhotos
from recon.stereo.start import starting_surface
from recon.training.model import Frame, Model, ModelSettings
from recon.training.settings import TrainSettings


def begin(
    capture: Capture, photos: GreyPhotos, settings: ModelSettings, train: TrainSettings, deadline: float = math.inf
) -> Model:
    """On the device that `photos` are on. Stereo stays coarser if it would pass `deadline`, a `time.monotonic()`."""
    device = photos.neighbours.device
    rig, generator = Rig.of(capture.cameras).to(device), torch.Generator(device).manual_seed(train.seed)
    trusted = torch.ones(len(capture), dtype=torch.bool)
    if settings.published:
        # The baselines start from their network's own sphere, and need only the box that NeuS meshes.
        start = Volume(torch.ones(2, 2, 2), torch.full((3,), -1.01), torch.tensor(2.02))
    else:
        depth = estimate_depth(capture, photos, rig, train.refine_poses, generator, deadline)
        trusted = trusted_masks(capture, poses := rig().detach(), depth)
        start = starting_surface(capture, poses, depth, settings.start_resolution**3, trusted)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(train.seed)
        model = Model(settings, start, rig, Frame(capture.names, capture.to_world, capture.support)).to(device)
    model.trusted.copy_(trusted)
    return model
