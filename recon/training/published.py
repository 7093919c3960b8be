"""The baselines' objective, as NeuS published it: colour, eikonal and mask losses on whole rays."""

import logging

import torch
from torch.nn.functional import binary_cross_entropy

from recon.baselines.fields import DeepSdf
from recon.baselines.renderer import WholeRays
from recon.capture.capture import Capture
from recon.training.losses import eikonal_loss
from recon.training.model import Model
from recon.training.objective import Evaluation, Groups, rendering_statistics
from recon.training.pixels import Batch, PixelPool
from recon.training.schedule import annealing
from recon.training.settings import TrainSettings

log = logging.getLogger(__name__)

_CELL = 8


class Published:
    def __init__(self, model: Model, capture: Capture, settings: TrainSettings, generator: torch.Generator) -> None:
        assert isinstance(model.field, DeepSdf) and isinstance(model.sampler, WholeRays)
        self.model, self.field, self.sampler = model, model.field, model.sampler
        self.settings, self.generator, self.annealed = settings, generator, 0.0
        self.pool = PixelPool(capture, model.rig.given(), _CELL)
        has_masks = capture.masks is not None and settings.mask_weight
        if not has_masks and self.sampler.background is None and not settings.use_white_bkgd:
            log.warning(
                "Without masks or a background, all that is not black in the photos becomes surface. Set "
                "model.neus_renderer.n_outside = 32 unless their background is black."
            )

    def groups(self) -> Groups:
        tables = [] if self.field.encoder is None else list(self.field.encoder.parameters())
        networks = [weights for name, weights in self.field.named_parameters() if not name.startswith("encoder")]
        networks += [*self.model.colours.parameters(), *self.sampler.parameters()]
        return {
            "tables": (self.settings.table_learning_rate, tables),
            "networks": (self.settings.learning_rate, networks),
        }

    def prepare(self, step: int, progress: float) -> None:
        self.field.progress.fill_(progress)
        self.annealed = annealing(self.settings, step, progress)

    def evaluate(self, batch: Batch, attend: bool) -> Evaluation:
        settings, rays = self.settings, self.model.rig.given().rays(batch.views, batch.pixels)
        draws = torch.rand(len(batch.views), 1, generator=self.generator, device=batch.views.device)
        shifts = (draws - 0.5) * self.sampler.settings.perturb
        rendering, gradients = self.sampler(self.field, self.model.colours, rays, shifts, self.annealed, attend)
        errors = rendering.colour + settings.use_white_bkgd * (1 - rendering.opacity[:, None]) - batch.colours
        masks = batch.masks if settings.mask_weight else None
        counts = torch.ones_like(rendering.opacity) if masks is None else masks
        losses = {"color": errors.abs().sum(1) @ counts / (counts.sum() + 1e-5), "eikonal": eikonal_loss(gradients)}
        own = rendering.weights.sum(1)
        if masks is not None:
            losses["mask"] = binary_cross_entropy(own.nan_to_num().clamp(1e-3, 1 - 1e-3), masks)
        statistics = rendering_statistics(rendering, errors, counts, 1 / self.field.sharpness)
        return Evaluation(losses, statistics, int((own > 0.5).sum()))
