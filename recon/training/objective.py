"""What one batch of rays costs: each loss whose weight is not zero."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from recon.encoding.encoder import Encoder
from recon.errors import InputError
from recon.extensions import LOSSES, own_name
from recon.fields.reflectance import Reflectance
from recon.fields.sdf import FieldValues
from recon.geometry.rig import Poses
from recon.kernels.launch import Scalar, in_use
from recon.kernels.lookup import lookup
from recon.model.model import Model
from recon.rendering.renderer import Rendering, render
from recon.rendering.samples import Samples
from recon.stereo.photos import GreyPhotos
from recon.training.consistency import PatchHits, PatchLoss
from recon.training.losses import COLOUR_LOSSES, MASK_LOSSES, ColourFit
from recon.training.pixels import FOR_DETAIL, Batch, PixelPool
from recon.training.prior_losses import depth_loss, normal_loss
from recon.training.regularisers import Probes, curvature_loss, eikonal_loss, probe_points, smoothness_loss
from recon.training.schedule import annealing, blur
from recon.training.settings import TrainSettings

log = logging.getLogger(__name__)

Statistics = dict[str, Float[Tensor, ""]]  # by TensorBoard tag

_OCCUPANCY_FREQ, _PARTS = 4, 6  # every so many steps, one of so many parts of the occupancy grid is brought up to date
_RESTING_FREQ = 12  # likewise where the surface moves by only a pixel or two
_EIKONAL_RADIUS = 1.2
_GOOD_MISMATCH = 0.55  # 1 - correlation, in sharp photos of a matte, textured object
# Correlations at which patches count not at all and in full: for the surface, and for the cameras.
FOR_SURFACE, FOR_CAMERAS = (0.1, 0.25), (0.2, 0.3)
_PAINTED = (0.2, 0.35)
_WATCHED = 8  # where patches do not count, one in this many tells whether they should


@dataclass(frozen=True)
class Step:
    """All that a loss can read."""

    batch: Batch
    poses: Poses
    samples: Samples
    geometry: FieldValues  # at the samples, and then at the probes
    rendering: Rendering
    fit: ColourFit
    probes: Probes
    statistics: Statistics  # a loss may add its own


Losses = dict[str, tuple[float, Callable[[Step], Float[Tensor, ""]]]]  # each one's weight and function


class Evaluation(NamedTuple):
    losses: dict[str, Float[Tensor, ""]]
    statistics: Statistics
    hits: Int[Tensor, ""]  # rays that met the surface


class Objective:
    def __init__(self, model: Model, photos: GreyPhotos, settings: TrainSettings) -> None:
        self.model, self.settings, self.annealed = model, settings, 1.0
        self.generator = torch.Generator(model.device).manual_seed(settings.seed)
        self.sharpness = torch.zeros((), device=model.device)
        self.pool = PixelPool(photos, model, settings)
        if settings.patch_weight and model.settings.start == "stereo" and not settings.whole_photos:
            self.pool.balance(model.field.start, model.rig.given(), FOR_DETAIL)
        self.patch_loss = PatchLoss(photos, model.levels, settings, self.generator)
        has_depths, has_normals = (False, False) if self.pool.priors is None else self.pool.priors.kinds
        losses: Losses = {
            "color": (settings.color_weight, lambda step: step.fit.loss),
            "eikonal": (settings.igr_weight, _eikonal),
            "mask": (settings.mask_weight * (self.pool.masks is not None), self._mask),
            "patch": (settings.patch_weight, self._patch),
            "smooth": (settings.smooth_weight, lambda step: smoothness_loss(step.probes.normals, settings.smooth_knee)),
            "curvature": (settings.curvature_weight, self._curvature),
            "depth": (settings.depth_weight * has_depths, lambda step: depth_loss(step.rendering, step.batch)),
            "normal": (settings.normal_weight * has_normals, lambda step: normal_loss(step.rendering, step.batch)),
        }
        for name, weight in settings.losses:
            losses[f"own_{own_name(name)}"] = weight, partial(_own_loss, model.extensions.get(name, LOSSES))
        self.losses = {name: loss for name, loss in losses.items() if loss[0] or name == "color"}
        self.probes_a_ray = settings.probes_per_ray * bool(settings.smooth_weight or settings.curvature_weight)
        self.needs_occupancy = model.needs_occupancy or bool(self.probes_a_ray or settings.patch_weight)
        is_bare = settings.colour_loss == "neus" and self.pool.masks is None
        if is_bare and model.background is None and not settings.use_white_bkgd:
            log.warning(
                "Without masks or a background, all that is not black in the photos becomes surface. Set "
                "model.neus_renderer.n_outside = 32 unless their background is black."
            )

    @property
    def is_repetitive(self) -> bool:
        """Whether every step is the same operations on the same memory, as a CUDA graph needs."""
        model = self.model
        has_own_lookups = all(part.lookup is lookup for part in model.modules() if isinstance(part, Encoder))
        return model.settings.is_light and has_own_lookups and not model.extensions.code

    def prepare(self, step: int, progress: float) -> None:
        """Everything that differs from step to step."""
        self.model.advance(progress, 1 / (self.model.rig.footprint * blur(self.settings, progress)))
        self.sharpness.fill_(self.model.sharpness)
        self.annealed = annealing(self.settings, step, progress)
        self.patch_loss.prepare(progress)
        self.follow_field(step, progress)

    def follow_field(self, step: int, progress: float) -> None:
        method = self.model.settings
        is_resting = method.start == "stereo" and method.neus_renderer.sampler == "surface"
        freq = _RESTING_FREQ if is_resting else _OCCUPANCY_FREQ
        if self.needs_occupancy and step % freq == 0:
            self.model.occupancy.refresh(self.model.field.sdf, step // freq % _PARTS, _PARTS)

    def evaluate(self, batch: Batch) -> Evaluation:
        model, settings, count = self.model, self.settings, len(batch.views)
        poses = model.rig() if settings.refine_poses else model.rig().detach()
        scene = model.scene(self.sharpness)._replace(annealed=self.annealed, shading=self._shading())
        shifts = (torch.rand(count, generator=self.generator, device=model.device) - 0.5) * scene.settings.perturb
        solid = None if batch.masks is None else batch.masks > 0.5
        samples = model.sample(poses.detach().rays(batch.views, batch.pixels), scene.sharpness, shifts, solid)
        spacing = settings.probe_pixels * model.rig.footprint * self.patch_loss.mismatch()[0]
        rows = probe_points(model.occupancy, round(count * self.probes_a_ray), spacing, self.generator)
        geometry, first = model.field(torch.cat([samples.points, rows.flatten(0, 1)])), len(samples.points)
        rendering = render(scene, samples, geometry.part(slice(first)), model.gains().index_select(0, batch.views))
        fit = COLOUR_LOSSES[settings.colour_loss](rendering, batch)
        normals = normalize(geometry.gradient[first:]).view(rows.shape)
        probes = Probes(rows[1], geometry.sdf[first:].view(rows.shape[:2])[1], normals)
        statistics = _statistics(rendering, fit, fit.counts.new_ones(()) / scene.sharpness)
        step = Step(batch, poses, samples, geometry, rendering, fit, probes, statistics)
        losses = {name: function(step) for name, (_, function) in self.losses.items()}
        return Evaluation(losses, statistics, (rendering.weights.sum(1) > 0.5).sum())

    def patch_trust(self, least: float, full: float) -> Float[Tensor, ""]:
        """From 0 on a mirror or a blank surface, where patches match only by chance, to 1."""
        return ((1 - self.patch_loss.mismatch()[1] - least) / (full - least)).clamp(0, 1)

    def _shading(self) -> Scalar:
        """Where there is texture to match, reading paint as shading would only emboss it."""
        is_lit = isinstance(self.model.colours, Reflectance)
        return self.settings.shading_weight * (1 - self.patch_trust(*_PAINTED) if is_lit else 1)

    def _mask(self, step: Step) -> Float[Tensor, ""]:
        return MASK_LOSSES[self.settings.mask_loss](step.rendering, step.batch)

    def _curvature(self, step: Step) -> Float[Tensor, ""]:
        """The worse the photos agree, the more of what they ask for is noise. On gloss they agree on false relief."""
        loss = curvature_loss(step.probes.normals, self.settings.curvature_knee)
        if self.model.frame.is_shaped:
            return loss * self.settings.shaped_curvature
        if "patch" not in self.losses:
            return loss
        return loss * (self.patch_loss.mismatch()[1] / _GOOD_MISMATCH).clamp(min=1) ** 6

    def _patch(self, step: Step) -> Float[Tensor, ""]:
        samples, batch, geometry = step.samples, step.batch, step.geometry.part(slice(len(step.samples.points)))
        weights = step.rendering.weights.detach() * samples.after_passes
        visible = weights.sum(1) * step.fit.counts
        means = samples.mean(weights, torch.cat([samples.points, geometry.sdf[:, None], geometry.gradient], 1))
        real = (visible > 0.05) & (samples.enters | (samples.edges is not None))
        trust = self.patch_trust(*FOR_SURFACE)
        chosen = in_use(real & ((trust > 0) | (torch.arange(len(real), device=real.device) % _WATCHED == 0)))
        points, sdf, gradient = means[chosen].split([3, 1, 3], 1)
        hits = PatchHits(batch.views[chosen], batch.pixels[chosen], points, sdf[:, 0], gradient, real[chosen])
        costs, step.statistics["Statistics/patch_correlation"] = self.patch_loss(
            self.model.field.sdf, self.model.occupancy.volume, step.poses, hits
        )
        return costs @ visible[chosen] / len(visible) * trust


def _own_loss(function: Callable[[Rendering, Batch], Tensor], step: Step) -> Float[Tensor, ""]:
    loss = function(step.rendering, step.batch)
    if not isinstance(loss, Tensor) or loss.ndim or not loss.requires_grad:
        raise InputError(f"A loss in {LOSSES} must give one number, as a tensor that depends on the rendering.")
    return loss


def _eikonal(step: Step) -> Float[Tensor, ""]:
    near = step.samples.used & (step.samples.points.norm(dim=1) < _EIKONAL_RADIUS)
    counted = torch.cat([near, near.new_ones(len(step.geometry.sdf) - len(near))])
    gradients = [each for each in (step.geometry.gradient, step.geometry.undisplaced) if each is not None]
    return eikonal_loss(torch.cat(gradients), counted.repeat(len(gradients)))


@torch.no_grad()
def _statistics(rendering: Rendering, fit: ColourFit, blur: Float[Tensor, ""]) -> Statistics:
    """NeuS's, as means over the rays that count."""
    shares = fit.counts / fit.counts.sum().clamp(min=1e-9)
    return {
        "Statistics/psnr": -10 * (fit.errors.square().mean(1) @ shares + 1e-10).log10(),
        "Statistics/s_val": blur,
        "Statistics/cdf": (1 - rendering.weights[:, 0]) @ shares,
        "Statistics/weight_max": rendering.weights.amax(1) @ shares,
    }
