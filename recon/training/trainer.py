"""One step of training."""

from typing import Any

import torch

from recon.capture.capture import Capture
from recon.stereo.photos import GreyPhotos
from recon.training.model import Model
from recon.training.near_surface import NearSurface
from recon.training.objective import Objective, Statistics
from recon.training.optimiser import Optimiser
from recon.training.published import Published
from recon.training.schedule import learning_factor
from recon.training.settings import TrainSettings


class Trainer:
    def __init__(self, model: Model, capture: Capture, photos: GreyPhotos, settings: TrainSettings) -> None:
        self.model, self.settings = model, settings
        self.step, self.progress, self.rays = 0, 0.0, 0
        self.generator = torch.Generator(model.device).manual_seed(settings.seed)
        self.objective: Objective = (
            Published(model, capture, settings, self.generator)
            if model.settings.published
            else NearSurface(model, capture, photos, settings, self.generator)
        )
        self.pool, groups = self.objective.pool, self.objective.groups()
        self.optimiser = Optimiser({name: parameters for name, (_, parameters) in groups.items()})
        self.rates = {name: rate for name, (rate, _) in groups.items()}
        self.weights = {
            "color": settings.color_weight,
            "eikonal": settings.igr_weight,
            "mask": settings.mask_weight,
            "patch": settings.patch_weight,
            "smooth": settings.smooth_weight,
        }

    def advance(self, progress: float) -> Statistics:
        """Take a step, `progress` of the way through the schedules."""
        batch = self.pool.draw(self.settings.batch_size, self.generator)
        losses, statistics, hits = self.objective(batch, self.step, progress)
        total = torch.stack([self.weights[name] * loss for name, loss in losses.items()]).sum()
        total.backward()
        factor = learning_factor(self.settings, self.step, progress)
        self.optimiser.step({name: rate * factor for name, rate in self.rates.items()})
        self.step, self.progress, self.rays = self.step + 1, progress, self.rays + hits
        statistics |= {f"Loss/{name}_loss": loss for name, loss in losses.items()} | {"Loss/loss": total}
        return {tag: value.detach() for tag, value in statistics.items()}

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
