"""One step of training."""

from functools import partial
from typing import Any

import torch

from recon.capture.capture import Capture
from recon.kernels.gpu.graphs import Dial, Replayer, replaying
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.kernels.launch import gpus
from recon.stereo.photos import PHOTO_SIZE, GreyPhotos
from recon.training.model import Model
from recon.training.near_surface import NearSurface
from recon.training.objective import Objective, Statistics
from recon.training.optimiser import Optimiser
from recon.training.published import Published
from recon.training.schedule import learning_factor
from recon.training.settings import TrainSettings

_GPU_BATCHES = 4  # in a step, since one batch would leave most of a GPU idle; the baselines keep theirs as published


class Trainer:
    @out_of_memory_advice(f"{PHOTO_SIZE} or model.encoder.resolutions")
    def __init__(self, model: Model, capture: Capture, photos: GreyPhotos, settings: TrainSettings) -> None:
        self.model, self.settings = model, settings
        self.step, self.progress = 0, 0.0
        self._rays, self._factor = torch.zeros((), dtype=torch.long, device=model.device), Dial(model.device)
        larger = model.device in gpus and not model.settings.published
        self.batch_size = settings.batch_size * (_GPU_BATCHES if larger else 1)
        self.generator = torch.Generator(model.device).manual_seed(settings.seed)
        self.objective: Objective = (
            Published(model, capture, settings, self.generator)
            if model.settings.published
            else NearSurface(model, capture, photos, settings, self.generator)
        )
        self._replay = Replayer(self.generator) if model.device in replaying and not model.settings.published else None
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

    @property
    def rays(self) -> int:
        """How many have met the surface."""
        return int(self._rays)

    @out_of_memory_advice("train.batch_size")
    def advance(self, progress: float) -> Statistics:
        """Take a step, `progress` of the way through the schedules. The next step may overwrite the result."""
        self._factor.set(learning_factor(self.settings, self.step, progress))
        self.objective.prepare(self.step, progress)
        learn = partial(self._learn, attend := self.step % self.settings.attention_freq == 0)
        statistics = learn() if self._replay is None else self._replay(attend, learn)
        self.step, self.progress = self.step + 1, progress
        return statistics

    def _learn(self, attend: bool) -> Statistics:
        losses, statistics, hits = self.objective.evaluate(self.pool.draw(self.batch_size, self.generator), attend)
        total = torch.stack([self.weights[name] * loss for name, loss in losses.items()]).sum()
        total.backward()
        self.optimiser.step({name: rate * self._factor.value for name, rate in self.rates.items()})
        self._rays += hits
        statistics |= {f"Loss/{name}_loss": loss for name, loss in losses.items()} | {"Loss/loss": total}
        return {tag: value.detach() for tag, value in statistics.items()}

    def state_dict(self) -> dict[str, Any]:
        state = {
            "moments": self.optimiser.state_dict(),
            "generators": {self.model.device.type: self.generator.get_state()},
        }
        return state | {"step": self.step, "progress": self.progress, "rays": self.rays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.progress = state["step"], state["progress"]
        self._rays.fill_(state["rays"])
        self.optimiser.load_state_dict(state["moments"])
        # Each kind of device has its own kind of generator.
        if (stored := state["generators"].get(self.model.device.type)) is not None:
            self.generator.set_state(stored)
        else:
            self.generator.manual_seed(self.settings.seed + self.step)
