"""Positional encoding, and the deep network that the published methods are made of."""

import math
from collections.abc import Callable, Collection

import torch
from jaxtyping import Float
from torch import Tensor, nn


def positional_encoding(
    values: Float[Tensor, "n d"], octaves: range, opened: Float[Tensor, ""] | None = None
) -> Float[Tensor, "n columns"]:
    """The values, then sin and cos of 2^k times them. Octave k fades in as `opened` goes from k to k + 1."""
    powers = torch.arange(octaves.start, octaves.stop, device=values.device, dtype=values.dtype)
    angles = values[:, None] * 2 ** powers[:, None]
    sinusoids = torch.cat([angles.sin(), angles.cos()], 2)
    if opened is not None:
        sinusoids = sinusoids * ((opened - powers).clamp(0, 1) * math.pi / 2).sin().square()[:, None]
    return torch.cat([values, sinusoids.flatten(1)], 1)


class Mlp(nn.Module):
    """`sizes` runs from the input's to the output's. The layers in `skips` get the input again, after their own."""

    def __init__(self, sizes: list[int], activation: Callable[[Tensor], Tensor], skips: Collection[int] = ()) -> None:
        super().__init__()
        self.activation, self.skips = activation, skips
        self.layers = [nn.Linear(size + sizes[0] * (at in skips), sizes[at + 1]) for at, size in enumerate(sizes[:-1])]
        self.registered = nn.ModuleList(self.layers)

    @torch.no_grad()
    def start_as_sphere(self, radius: float, muted: slice) -> None:
        """Atzmon and Lipman's initialisation: the first output is about |x| - radius. `muted` inputs start unused."""
        inputs = self.layers[0].in_features
        for at, layer in enumerate(self.layers):
            layer.weight.normal_(0, math.sqrt(2 / layer.out_features))
            layer.bias.zero_()
            if layer is self.layers[-1]:
                layer.weight.normal_(math.sqrt(math.pi / layer.in_features), 1e-4)
                layer.bias.fill_(-radius)
            if at == 0 or at in self.skips:
                layer.weight[:, -inputs:][:, muted] = 0

    def normalise_weights(self) -> None:
        for layer in self.layers:
            nn.utils.parametrizations.weight_norm(layer)

    def forward(self, inputs: Float[Tensor, "n inputs"]) -> Float[Tensor, "n outputs"]:
        values = self.layers[0](inputs)
        for at, layer in enumerate(self.layers[1:], 1):
            values = self.activation(values)
            values = layer(torch.cat([values, inputs], 1) / math.sqrt(2) if at in self.skips else values)
        return values
