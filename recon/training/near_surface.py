"""The default objective: rendering near the surface, with the patch loss and smoothness."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from recon.capture.capture import Capture
from recon.fields.colour import ColourField
from recon.fields.sdf import Geometry, SdfField
from recon.rendering.renderer import place_samples, render
from recon.rendering.shell import Shell
from recon.stereo.photos import GreyPhotos
from recon.training.consistency import Hits, PatchLoss
from recon.training.losses import colour_errors, eikonal_loss, mask_loss, smoothness_loss
from recon.training.model import Model
from recon.training.objective import Evaluation, Groups, rendering_statistics
from recon.training.pixels import Batch, PixelPool
from recon.training.schedule import blur
from recon.training.settings import TrainSettings

_SHELL_STEPS = 24  # to bring the whole shell up to date
_RAYS_A_PROBE = 4


class NearSurface:
    def __init__(
        self, model: Model, capture: Capture, photos: GreyPhotos, settings: TrainSettings, generator: torch.Generator
    ) -> None:
        assert isinstance(model.field, SdfField) and isinstance(model.colours, ColourField)
        assert isinstance(model.sampler, Shell)
        self.model, self.field, self.colours, self.shell = model, model.field, model.colours, model.sampler
        self.settings, self.generator = settings, generator
        self.pool = PixelPool(capture, model.rig.given(), 2 ** (photos.stereo_level + 1), model.field.start)
        self.patch_loss = PatchLoss(photos, settings, generator)

    def groups(self) -> Groups:
        settings, tables = self.settings, [*self.field.encoder.parameters(), *self.colours.encoder.parameters()]
        decoder = [weights for name, weights in self.field.named_parameters() if not name.startswith("encoder")]
        return {
            "tables": (settings.table_learning_rate, tables),
            "decoder": (settings.learning_rate, decoder),
            "colour": (settings.colour_learning_rate, list(self.colours.network.parameters())),
            "exposures": (settings.colour_learning_rate * settings.exposure, [self.model.exposures]),
            "poses": (settings.pose_learning_rate * settings.refine_poses, [self.model.rig.corrections]),
        }

    @torch.no_grad()
    def _probes(self) -> Float[Tensor, "points 3"]:
        """Pairs of points a few pixels apart, all over the surface, seen or not: one of each pair, then the other."""
        points = self.shell.scatter_points(self.settings.batch_size // _RAYS_A_PROBE, self.generator)
        distance, gradient = self.shell.volume(points)
        # Most of the way to the surface, so that the eikonal loss still holds a little to either side of it.
        points -= 0.8 * distance[:, None] * normalize(gradient)
        aside = torch.randn(points.shape, generator=self.generator, device=points.device) * self.model.rig.footprint
        return torch.cat([points + aside, points - aside])

    def __call__(self, batch: Batch, step: int, progress: float) -> Evaluation:
        model, settings, field = self.model, self.settings, self.field
        self.shell.refresh(field, step % _SHELL_STEPS, _SHELL_STEPS)
        model.sharpness = 1 / (model.rig.footprint * blur(settings, progress))
        poses = model.rig() if settings.refine_poses else model.rig().detach()
        rays, solid = poses.detach().rays(batch.views, batch.pixels), None if batch.masks is None else batch.masks > 0.5
        samples = place_samples(field, self.shell, rays, model.sharpness, model.settings.neus_renderer, solid)
        everywhere = field(torch.cat([samples.points, self._probes()]), step % settings.attention_freq == 0)
        geometry = Geometry(*(part[: len(samples.points)] for part in everywhere))
        rendering = render(field, self.colours, samples, geometry, model.sharpness)

        entering = samples.entering
        enters = torch.zeros_like(batch.views, dtype=torch.bool).index_fill_(0, entering, True)
        errors, counts = colour_errors(rendering, model.gains().index_select(0, batch.views), batch, enters)
        at_entries = map(samples.at_entries, (samples.points, geometry.sdf, geometry.gradient))
        hits = Hits(batch.views[entering], batch.pixels[entering], *at_entries)
        costs, agreement = self.patch_loss(self.shell.volume, poses, hits, progress)
        visible = rendering.weights[entering, 1:].sum(1).detach() * counts[entering]
        losses = {
            "color": (errors.abs().mean(1) * counts).mean(),
            "eikonal": eikonal_loss(everywhere.gradient),
            "smooth": smoothness_loss(*everywhere.gradient[len(samples.points) :].chunk(2)),
            "patch": (costs * visible).sum() / settings.batch_size,
        }
        if batch.masks is not None:
            losses["mask"] = mask_loss(rendering, batch.masks, enters)
        statistics = rendering_statistics(rendering, errors, counts, counts.new_full((), 1 / model.sharpness))
        return Evaluation(losses, statistics | {"Statistics/patch_correlation": agreement}, len(entering))
