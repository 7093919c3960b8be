"""Where a run's time goes, and how a budget is shared out."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from recon.training.meshing import MeshSettings, mesh_of
from recon.training.model import Model

_TRIAL_RESOLUTION = 128
_FINISH_SHARE = 0.35  # the most of the time left that the final mesh may take, unless its resolution is given
_PRINT_AND_EXIT = 14  # what follows the mesh, in units of the trial mesh's time


@dataclass
class Clock:
    budget: float = math.inf  # seconds for the whole run
    began: float = field(default_factory=time.monotonic)
    seconds: dict[str, float] = field(default_factory=dict)  # by stage

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.monotonic() - began

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def after(self, share: float) -> float:
        """The `time.monotonic()` at which `share` of the time left is gone."""
        return time.monotonic() + share * (self.budget - self.elapsed)

    def plan_finish(self, model: Model, settings: MeshSettings) -> tuple[float, MeshSettings]:
        """When training must end, and a mesh that fits the rest. A coarse trial mesh gives this machine's speed."""
        if self.budget == math.inf:
            return math.inf, settings
        began = time.monotonic()
        mesh_of(model, MeshSettings(_TRIAL_RESOLUTION))
        trial, left = time.monotonic() - began, max(self.budget - self.elapsed, 0)
        affordable = round(_TRIAL_RESOLUTION * math.sqrt(max(1, _FINISH_SHARE * left / trial)))
        resolution = settings.resolution or min(settings.resolution_for(model), affordable)
        reserve = trial * ((resolution / _TRIAL_RESOLUTION) ** 2 + _PRINT_AND_EXIT)
        return self.began + self.budget - reserve, replace(settings, resolution=resolution)
