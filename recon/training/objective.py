"""What the trainer needs of a method."""

from typing import NamedTuple, Protocol

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from recon.rendering.renderer import Rendering
from recon.training.pixels import Batch, PixelPool

Statistics = dict[str, Float[Tensor, ""]]  # by TensorBoard tag
Groups = dict[str, tuple[float, list[nn.Parameter]]]  # each group's full learning rate, and its parameters


class Evaluation(NamedTuple):
    losses: dict[str, Float[Tensor, ""]]
    statistics: Statistics
    hits: int | Int[Tensor, ""]  # rays that met the surface


class Objective(Protocol):
    pool: PixelPool

    def groups(self) -> Groups: ...

    def prepare(self, step: int, progress: float) -> None:
        """Everything that differs from step to step."""

    def evaluate(self, batch: Batch, attend: bool) -> Evaluation:
        """With `attend`, attention is computed anew."""


@torch.no_grad()
def rendering_statistics(
    rendering: Rendering, errors: Float[Tensor, "rays 3"], counts: Float[Tensor, " rays"], blur: Float[Tensor, ""]
) -> Statistics:
    """NeuS's, as means over the rays by their `counts`."""
    shares = counts / counts.sum().clamp(min=1e-9)
    return {
        "Statistics/psnr": -10 * (errors.square().mean(1) @ shares + 1e-10).log10(),
        "Statistics/s_val": blur,
        "Statistics/cdf": (1 - rendering.weights[:, 0]) @ shares,
        "Statistics/weight_max": rendering.weights.amax(1) @ shares,
    }
