"""One step of training."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from recon.capture.capture import Capture
from recon.fields.sdf import Geometry
from recon.rendering.renderer import place_samples, render
from recon.stereo.photos import GreyPhotos
from recon.training.consistency import PatchLoss
from recon.training.model import Model
from recon.training.optimiser import Optimiser
from recon.training.pixels import PixelPool
from recon.training.settings import TrainSettings


class Trainer:
    def __init__(self, model: Model, capture: Capture, photos: GreyPhotos, settings: TrainSettings, generator: torch.Generator) -> None:
        self.model, self.settings, self.generator = model, settings, generator
        self.pool = PixelPool(capture, model.field.start, model.rig().detach(), 2 ** (photos.stereo_level + 1))
        self.patch_loss = PatchLoss(photos, settings)
        named = list(model.named_parameters())
        self.optimiser = Optimiser({
            "tables": [p for n, p in named if n.endswith("table")],
            "attention": [p for n, p in named if "attention" in n],
            "decoder": [p for n, p in named if n.startswith("field") and "encoder" not in n],
            "colour": [*model.colours.network.parameters(), model.exposures],
            "poses": [model.rig.corrections],
        })

    def step(self, step: int, progress: float) -> dict[str, Tensor]:
        model, settings, generator = self.model, self.settings, self.generator
        parts = 24
        model.shell.refresh(model.field, step % parts, parts)
        first, last = settings.blur
        sharpness = 1 / (model.footprint * first * (last / first) ** min(1, progress * 1.5))
        batch = self.pool.draw(settings.batch_size, generator)
        poses, count, rays = model.rig() if settings.pose_learning_rate else model.rig().detach(), model.settings.neus_renderer.n_samples, settings.batch_size
        solid = None if batch.masks is None else batch.masks > 0.5
        samples = place_samples(model.field, model.shell, poses.detach().rays(batch.views, batch.pixels), sharpness, count, solid)

        with torch.no_grad():
            probes = model.shell.scatter_points(int(rays * settings.smooth_share), generator)
            distance, normal = model.shell.volume(probes)
            normal = normalize(normal)
            probes -= distance[:, None] * normal * 0.8
            aside = torch.randn(probes.shape, generator=generator, device=probes.device) * (settings.smooth_radius * model.footprint / 2)
            points = torch.cat([samples.points, probes + aside, probes - aside])
        everywhere = model.field(points, attend=step % settings.attention_freq == 0)
        used = len(samples.points)
        geometry = Geometry(*(part[:used] for part in everywhere))
        rendering = render(model.field, model.colours, samples, geometry, rays, count, sharpness)

        losses = {}
        shown = rendering.colour * model.gains().index_select(0, batch.views)
        opacity = -rendering.log_clear.expm1()
        if batch.masks is None:
            hidden = torch.zeros_like(opacity, dtype=torch.bool).index_fill_(0, samples.entering, True)[:, None]
            clear = 1 - opacity[:, None]
            if settings.outline:
                errors = torch.where(hidden, shown / opacity[:, None].clamp(min=1e-4), shown + clear * batch.behind) - batch.colours
            else:
                errors = (shown / opacity[:, None].clamp(min=1e-4) - batch.colours) * hidden
        else:
            errors = (shown / opacity[:, None].clamp(min=1e-4) - batch.colours) * (batch.masks * opacity.detach())[:, None]
            log_opacity = opacity.clamp(min=1e-12).log().index_fill(0, samples.entering, 0)
            losses["mask"] = -(batch.masks * log_opacity + (1 - batch.masks) * rendering.log_clear).mean()
        losses["color"] = errors.abs().mean()
        losses["igr"] = (everywhere.gradient.norm(dim=1) - 1).square().mean()
        one, other = normalize(everywhere.gradient[used:]).chunk(2)
        losses["smooth"] = ((one - other).square().sum(1) + settings.smooth_knee**2).sqrt().mean()

        entering, passes = samples.entering, len(samples.passing)
        at, sdf, gradient = (part[passes:].unflatten(0, (len(entering), count)).mean(1) for part in (samples.points, geometry.sdf, geometry.gradient))
        costs = self.patch_loss(model.shell.volume, poses, batch.views[entering], batch.pixels[entering], at, sdf, gradient, progress, generator)
        trust = rendering.weights[entering, 1:].sum(1).detach()
        if batch.masks is not None:
            trust = trust * batch.masks[entering]
        losses["patch"] = (costs * trust).sum() / rays

        sum(getattr(settings, f"{name}_weight") * loss for name, loss in losses.items()).backward()
        alpha = settings.learning_rate_alpha
        rate = min(1, (progress + 1e-3) / settings.warm_up) * (alpha + (1 - alpha) * (1 + math.cos(math.pi * progress)) / 2)
        self.optimiser.step({
            "tables": rate * settings.table_learning_rate, "attention": rate * settings.table_learning_rate,
            "poses": rate * settings.pose_learning_rate, "decoder": rate * settings.learning_rate, "colour": rate * settings.colour_learning_rate,
        })
        return {name: loss.detach() for name, loss in losses.items()} | {"hits": torch.tensor(len(entering)), "passes": torch.tensor(passes), "nodes": torch.tensor(len(model.shell.nodes))}
