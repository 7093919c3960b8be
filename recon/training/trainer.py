"""One step of training."""

from functools import partial
from typing import Any

import torch

from recon.encoding.encoder import attending_once
from recon.kernels.gpu.graphs import Replayer, can_replay
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.kernels.launch import runs_threads
from recon.stereo.photos import PHOTO_SIZE
from recon.training.objective import FOR_CAMERAS, Objective, Statistics
from recon.training.optimiser import Optimiser
from recon.training.schedule import learning_factor, settled

_GEOMETRY = ("tables", "attention", "decoder")


class Trainer:
    @out_of_memory_advice(f"{PHOTO_SIZE} or model.encoder.resolutions")
    def __init__(self, objective: Objective) -> None:
        self.objective, self.pool, self.generator = objective, objective.pool, objective.generator
        self.model, self.settings = model, settings = objective.model, objective.settings
        self.step, self.progress = 0, 0.0
        self._rays = torch.zeros((), dtype=torch.long, device=model.device)
        # Numbers that change from step to step are tensors, so that a replayed CUDA graph reads their latest values.
        self._factor, self._geometry_factor = torch.zeros(2, device=model.device)
        is_batched = runs_threads(model.device) and model.settings.is_light
        self.batch_size = settings.batch_size * (settings.gpu_batches if is_batched else 1)
        self._replay = Replayer(self.generator) if can_replay(model.device) and objective.is_repetitive else None
        self.optimiser = Optimiser(model.groups(), settings.adam_betas)
        colour = settings.learning_rate if settings.colour_learning_rate is None else settings.colour_learning_rate
        self.rates = {
            "tables": settings.table_learning_rate,
            "attention": settings.attention_learning_rate,
            "decoder": settings.learning_rate,
            "colour": colour,
            "paint": settings.paint_learning_rate,
            "light": settings.light_learning_rate,
            "exposures": colour * settings.exposure,
            "poses": settings.pose_learning_rate * settings.refine_poses,
        }

    @property
    def rays(self) -> int:
        """How many have met the surface."""
        return int(self._rays)

    @out_of_memory_advice("train.batch_size")
    def advance(self, progress: float) -> Statistics:
        """Take a step, `progress` of the way through the schedules. The next step may overwrite the result."""
        self._factor.fill_(factor := learning_factor(self.settings, self.step, progress))
        self._geometry_factor.fill_(factor * settled(self.settings, progress))
        self.objective.prepare(self.step, progress)
        learn = partial(self._learn, attend := self.step % self.settings.attention_freq == 0)
        statistics = learn() if self._replay is None else self._replay(attend, learn)
        self.step, self.progress = self.step + 1, progress
        return statistics

    def _learn(self, attend: bool) -> Statistics:
        with self.optimiser.collecting(), attending_once(self.model, attend):
            losses, statistics, hits = self.objective.evaluate(self.pool.draw(self.batch_size, self.generator))
            total = torch.stack([self.objective.losses[name][0] * loss for name, loss in losses.items()]).sum()
            total.backward()
        factors = dict.fromkeys(_GEOMETRY, self._geometry_factor)
        # Only patches move the cameras, and Adam would follow the faintest of their gradients at full speed.
        factors["poses"] = self._factor * self.objective.patch_trust(*FOR_CAMERAS)
        self.optimiser.step({name: rate * factors.get(name, self._factor) for name, rate in self.rates.items()})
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
