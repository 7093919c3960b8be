"""Regression of a model on a signal's samples."""

from pathlib import Path
from typing import Any, Protocol

import torch
from jaxtyping import Float
from torch import Tensor
from tqdm import tqdm

from recon.fitting.model import Domain, FittedModel
from recon.kernels.mlp import Loss
from recon.training.optimiser import Optimiser
from recon.training.schedule import Schedule, cosine_fall

_WARM_STEPS = 50  # for the optimiser's moments to fill


class Signal(Protocol):
    domain: Domain
    loss: Loss  # unless the settings name one
    finishing_seconds: float  # a generous guess at how long `finish` takes

    def draw(self, count: int, generator: torch.Generator) -> tuple[Float[Tensor, "n d"], Float[Tensor, "n outputs"]]:
        """Random points in [-1, 1]^d, and the values there."""

    def finish(self, model: FittedModel, folder: Path) -> dict[str, Any]:
        """Writes what the model decodes to, and scores it."""


def train(model: FittedModel, signal: Signal, schedule: Schedule, seed: int = 0, stop: object = False) -> int:
    """Returns the number of steps taken. It ends early once `stop` is true."""
    settings, generator, step = model.settings, torch.Generator().manual_seed(seed), 0
    tables = [weights for name, weights in model.named_parameters() if name.endswith(".table")]
    networks = [weights for name, weights in model.named_parameters() if not name.endswith(".table")]
    optimiser = Optimiser({"tables": tables, "networks": networks})
    shape = "Fitting {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    with tqdm(total=1.0, bar_format=shape, disable=None, leave=False) as bar:
        while (progress := schedule.progress(step)) < 1 and not stop:
            points, targets = (own.to(model.decoder.device) for own in signal.draw(settings.batch_size, generator))
            with optimiser.collecting():
                model.loss(points, targets, settings.loss or signal.loss).backward()
            step += 1
            factor = min(1, step / _WARM_STEPS) * cosine_fall(progress, settings.learning_rate_alpha)
            optimiser.step(
                {"tables": settings.table_learning_rate * factor, "networks": settings.learning_rate * factor}
            )
            bar.update(progress - bar.n)
    return step
