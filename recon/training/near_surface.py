"""The default objective: rendering near the surface, with the patch loss and smoothness."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from recon.capture.capture import Capture
from recon.fields.colour import ColourField
from recon.fields.sdf import Geometry, SdfField
from recon.kernels.gpu.graphs import Dial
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
_GOOD_MISMATCH = 0.55  # 1 - correlation, in sharp photos of a matte, textured object


def _eikonal(gradients: Float[Tensor, "n 3"], used: Bool[Tensor, " samples"] | None) -> Float[Tensor, ""]:
    """Without those of the first `samples` that are not used: they get a unit length, and no share of the mean."""
    if used is None:
        return eikonal_loss(gradients)
    used = torch.cat([used, used.new_ones(len(gradients) - len(used))])
    return eikonal_loss(torch.where(used[:, None], gradients, 3**-0.5)) * len(used) / used.sum()


class NearSurface:
    def __init__(
        self, model: Model, capture: Capture, photos: GreyPhotos, settings: TrainSettings, generator: torch.Generator
    ) -> None:
        assert isinstance(model.field, SdfField) and isinstance(model.colours, ColourField)
        assert isinstance(model.sampler, Shell)
        self.model, self.field, self.colours, self.shell = model, model.field, model.colours, model.sampler
        self.settings, self.generator = settings, generator
        self.pool = PixelPool(
            capture, model.rig.given(), 2 ** (photos.stereo_level + 1), model.field.start, model.trusted
        )
        self.patch_loss = PatchLoss(photos, model.levels, settings, generator)
        self.sharpness = Dial(model.device)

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
    def _probes(self, rays: int, pixel: Float[Tensor, ""]) -> Float[Tensor, "points 3"]:
        """Pairs of points a few pixels apart, all over the surface, seen or not: one of each pair, then the other."""
        points = self.shell.scatter_points(rays // _RAYS_A_PROBE, self.generator)
        distance, gradient = self.shell.volume(points)
        # Most of the way to the surface, so that the eikonal loss still holds a little to either side of it.
        points -= 0.8 * distance[:, None] * normalize(gradient)
        aside = torch.randn(points.shape, generator=self.generator, device=points.device) * pixel
        return torch.cat([points + aside, points - aside])

    def prepare(self, step: int, progress: float) -> None:
        self.shell.refresh(self.field, step % _SHELL_STEPS, _SHELL_STEPS)
        self.model.sharpness = 1 / (self.model.rig.footprint * blur(self.settings, progress))
        self.sharpness.set(self.model.sharpness)
        self.patch_loss.prepare(progress)

    def evaluate(self, batch: Batch, attend: bool) -> Evaluation:
        """Off the CPU this is the same work every time, and never waits, so that a CUDA graph can replay it."""
        model, settings, field, sharpness = self.model, self.settings, self.field, self.sharpness.value
        poses = model.rig() if settings.refine_poses else model.rig().detach()
        rays, solid = poses.detach().rays(batch.views, batch.pixels), None if batch.masks is None else batch.masks > 0.5
        samples = place_samples(field, self.shell, rays, sharpness, model.settings.neus_renderer, solid)
        pixel, mismatch = self.patch_loss.doubt()
        everywhere = field(
            torch.cat([samples.points, self._probes(len(batch.views), pixel * model.rig.footprint)]), attend
        )
        geometry = Geometry(*(part[: len(samples.points)] for part in everywhere))
        rendering = render(field, self.colours, samples, geometry, sharpness)

        entering, enters = samples.entering, samples.enters
        errors, counts = colour_errors(rendering, model.gains().index_select(0, batch.views), batch, enters)
        at_entries = map(samples.at_entries, (samples.points, geometry.sdf, geometry.gradient))
        hits = Hits(batch.views[entering], batch.pixels[entering], *at_entries)
        hits = hits if samples.used is None else hits._replace(real=enters)
        costs, agreement = self.patch_loss(self.shell.volume, poses, hits)
        visible = rendering.weights[entering, 1:].sum(1).detach() * counts[entering]
        # The worse the photos agree, the more of what they ask for is noise.
        noisiness = (mismatch / _GOOD_MISMATCH).clamp(min=1) ** 6
        losses = {
            "color": (errors.abs().mean(1) * counts).mean(),
            "eikonal": _eikonal(everywhere.gradient, samples.used),
            "smooth": smoothness_loss(*everywhere.gradient[len(samples.points) :].chunk(2)) * noisiness,
            "patch": (costs * visible).sum() / len(enters),
        }
        if batch.masks is not None:
            losses["mask"] = mask_loss(rendering, batch.masks, enters)
        statistics = rendering_statistics(rendering, errors, counts, counts.new_ones(()) / sharpness)
        statistics["Statistics/patch_correlation"] = agreement
        return Evaluation(losses, statistics, enters.sum())
