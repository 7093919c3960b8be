"""One step of training."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from recon.capture.capture import Capture
from recon.fields.sdf import Geometry
from recon.rendering.renderer import place_samples, render
from recon.stereo.photos import GreyPhotos
from recon.training.consistency import Hits, PatchLoss
from recon.training.losses import colour_errors, eikonal_loss, mask_loss, smoothness_loss
from recon.training.model import Model
from recon.training.optimiser import Optimiser
from recon.training.pixels import PixelPool
from recon.training.schedule import blur, learning_factor
from recon.training.settings import TrainSettings

_SHELL_STEPS = 24  # to bring the whole shell up to date

Statistics = dict[str, Float[Tensor, ""]]  # by TensorBoard tag


def _parameter_groups(model: Model) -> dict[str, list[torch.nn.Parameter]]:
    encoders = [*model.field.encoder.parameters(), *model.colours.encoder.parameters()]
    return {
        "tables": encoders,
        "decoder": [weights for name, weights in model.field.named_parameters() if not name.startswith("encoder")],
        "colour": list(model.colours.network.parameters()),
        "exposures": [model.exposures],
        "poses": [model.rig.corrections],
    }


class Trainer:
    def __init__(self, model: Model, capture: Capture, photos: GreyPhotos, settings: TrainSettings) -> None:
        self.model, self.settings = model, settings
        self.step, self.progress, self.rays = 0, 0.0, 0
        self.generator = torch.Generator(model.device).manual_seed(settings.seed)
        self.pool = PixelPool(capture, model.field.start, model.rig.given(), 2 ** (photos.stereo_level + 1))
        self.patch_loss = PatchLoss(photos, settings, self.generator)
        self.optimiser = Optimiser(_parameter_groups(model))
        self.rates = {
            "tables": settings.table_learning_rate,
            "decoder": settings.learning_rate,
            "colour": settings.colour_learning_rate,
            "exposures": settings.colour_learning_rate * settings.exposure,
            "poses": settings.pose_learning_rate * settings.refine_poses,
        }

    def advance(self, progress: float) -> Statistics:
        """Take a step, `progress` of the way through the schedules."""
        model, settings = self.model, self.settings
        model.shell.refresh(model.field, self.step % _SHELL_STEPS, _SHELL_STEPS)
        model.sharpness = 1 / (model.rig.footprint * blur(settings, progress))
        losses, statistics = self._losses(progress)
        weights = {
            "color": settings.color_weight,
            "eikonal": settings.igr_weight,
            "mask": settings.mask_weight,
            "patch": settings.patch_weight,
            "smooth": settings.smooth_weight,
        }
        total = torch.stack([weights[name] * loss for name, loss in losses.items()]).sum()
        total.backward()
        self.optimiser.step({name: rate * learning_factor(settings, progress) for name, rate in self.rates.items()})
        self.step, self.progress = self.step + 1, progress
        statistics |= {f"Loss/{name}_loss": loss for name, loss in losses.items()} | {"Loss/loss": total}
        return {tag: value.detach() for tag, value in statistics.items()}

    @torch.no_grad()
    def _probes(self) -> Float[Tensor, "points 3"]:
        """Pairs of nearby points all over the surface, seen or not: first one of each pair, then the other."""
        shell = self.model.shell
        points = shell.scatter_points(int(self.settings.batch_size * self.settings.smooth_share), self.generator)
        distance, gradient = shell.volume(points)
        # Most of the way to the surface, so that the eikonal loss still holds a little to either side of it.
        points -= 0.8 * distance[:, None] * normalize(gradient)
        aside = (
            torch.randn(points.shape, generator=self.generator, device=points.device)
            * self.model.rig.footprint
            * self.settings.smooth_radius
            / 2
        )
        return torch.cat([points + aside, points - aside])

    def _losses(self, progress: float) -> tuple[dict[str, Tensor], Statistics]:
        model, settings = self.model, self.settings
        batch = self.pool.draw(settings.batch_size, self.generator)
        poses = model.rig() if self.rates["poses"] else model.rig().detach()
        rays, solid = poses.detach().rays(batch.views, batch.pixels), None if batch.masks is None else batch.masks > 0.5
        samples = place_samples(model.field, model.shell, rays, model.sharpness, model.settings.neus_renderer, solid)
        everywhere = model.field(torch.cat([samples.points, self._probes()]), self.step % settings.attention_freq == 0)
        geometry = Geometry(*(part[: len(samples.points)] for part in everywhere))
        rendering = render(model.field, model.colours, samples, geometry, model.sharpness)

        entering = samples.entering
        enters = torch.zeros_like(batch.views, dtype=torch.bool).index_fill_(0, entering, True)
        errors, counts = colour_errors(rendering, model.gains().index_select(0, batch.views), batch, enters)
        at_entries = map(samples.at_entries, (samples.points, geometry.sdf, geometry.gradient))
        hits = Hits(batch.views[entering], batch.pixels[entering], *at_entries)
        costs, agreement = self.patch_loss(model.shell.volume, poses, hits, progress)
        visible = rendering.weights[entering, 1:].sum(1).detach() * counts[entering]
        losses = {
            "color": (errors.abs().mean(1) * counts).mean(),
            "eikonal": eikonal_loss(everywhere.gradient),
            "smooth": smoothness_loss(*everywhere.gradient[len(samples.points) :].chunk(2)),
            "patch": (costs * visible).sum() / settings.batch_size,
        }
        if batch.masks is not None:
            losses["mask"] = mask_loss(rendering, batch.masks, enters)
        self.rays += len(entering)
        with torch.no_grad():
            total = counts.sum().clamp(min=1e-9)
            return losses, {
                "Statistics/psnr": -10 * ((errors.square().mean(1) * counts).sum() / total + 1e-10).log10(),
                "Statistics/s_val": total.new_tensor(1 / model.sharpness),
                "Statistics/cdf": ((1 - rendering.weights[:, 0]) * counts).sum() / total,
                "Statistics/weight_max": (rendering.weights.amax(1) * counts).sum() / total,
                "Statistics/patch_correlation": agreement,
            }

    def state_dict(self) -> dict[str, Any]:
        state = {
            "moments": self.optimiser.state_dict(),
            "generators": {self.model.device.type: self.generator.get_state()},
        }
        return state | {"step": self.step, "progress": self.progress, "rays": self.rays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.progress, self.rays = state["step"], state["progress"], state["rays"]
        self.optimiser.load_state_dict(state["moments"])
        # Each kind of device has its own kind of generator.
        if (stored := state["generators"].get(self.model.device.type)) is not None:
            self.generator.set_state(stored)
        else:
            self.generator.manual_seed(self.settings.seed + self.step)
