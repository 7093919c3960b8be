"""One step of training."""

from functools import partial
from typing import Any

import torch

from recon.fields.grid_sdf import GridSdf
from recon.kernels.gpu.graphs import Dial, Replayer, replaying
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.kernels.launch import gpus
from recon.stereo.photos import PHOTO_SIZE
from recon.training.objective import FOR_CAMERAS, Objective, Statistics
from recon.training.optimiser import Optimiser
from recon.training.schedule import learning_factor, settled

_GPU_BATCHES = 4  # in a light step, since one batch would leave most of a GPU idle
_GEOMETRY = ("tables", "decoder")


class Trainer:
    @out_of_memory_advice(f"{PHOTO_SIZE} or model.encoder.resolutions")
    def __init__(self, objective: Objective) -> None:
        self.objective, self.pool, self.generator = objective, objective.pool, objective.generator
        self.model, self.settings = model, settings = objective.model, objective.settings
        self.step, self.progress = 0, 0.0
        self._rays = torch.zeros((), dtype=torch.long, device=model.device)
        self._factor, self._geometry_factor = Dial(model.device), Dial(model.device)
        self.batch_size = settings.batch_size * (
            _GPU_BATCHES if model.device in gpus and model.settings.is_light else 1
        )
        # A grid is composed anew before each step, at an address that no graph could know.
        replays = model.device in replaying and model.settings.is_light and not isinstance(model.field, GridSdf)
        self._replay = Replayer(self.generator) if replays else None
        self.optimiser = Optimiser(model.groups())
        colour = settings.learning_rate if settings.colour_learning_rate is None else settings.colour_learning_rate
        self.rates = {
            "tables": settings.table_learning_rate,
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
        self._factor.set(factor := learning_factor(self.settings, self.step, progress))
        self._geometry_factor.set(factor * settled(self.settings, progress))
        self.objective.prepare(self.step, progress)
        learn = partial(self._learn, attend := self.step % self.settings.attention_freq == 0)
        statistics = learn() if self._replay is None else self._replay(attend, learn)
        self.step, self.progress = self.step + 1, progress
        return statistics

    def _learn(self, attend: bool) -> Statistics:
        losses, statistics, hits = self.objective.evaluate(self.pool.draw(self.batch_size, self.generator), attend)
        total = torch.stack([self.objective.losses[name][0] * loss for name, loss in losses.items()]).sum()
        total.backward()
        factors = dict.fromkeys(_GEOMETRY, self._geometry_factor.value)
        # Only patches move the cameras, and Adam would follow the faintest of their gradients at full speed.
        factors["poses"] = self._factor.value * self.objective.patch_trust(*FOR_CAMERAS)
        self.optimiser.step({name: rate * factors.get(name, self._factor.value) for name, rate in self.rates.items()})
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
