"""The signed distance field: a starting surface S_0, plus what a small decoder makes of the encoder's features f.

    (S(x) - S_0(x)) / residual_scale, u(x) = MLP(f(x))

This is PET-NeuS's (S, u) = MLP(f), with u the geometry feature, but for the start.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import silu

from recon.encoding.encoder import Encoder, attending_once
from recon.errors import InputError
from recon.fields.settings import SdfSettings
from recon.fields.volume import Volume
from recon.kernels.decode import decode, decode_twin
from recon.kernels.gpu.memory import in_chunks

_CHUNK = 8192  # points whose features still fit the processor's cache


class FieldValues(NamedTuple):
    sdf: Float[Tensor, " n"]
    gradient: Float[Tensor, "n 3"]
    feature: Float[Tensor, "n features"]
    undisplaced: Float[Tensor, "n 3"] | None = None  # the gradient of HF-NeuS's base, which is a distance too

    def part(self, points: slice) -> "FieldValues":
        return FieldValues._make(None if values is None else values[points] for values in self)


def feature_count(encoder: nn.Module) -> int:
    """`encoder` is recon's own, or any module from points [n, 3] in [-1, 1] to features [n, count]."""
    if isinstance(encoder, Encoder):
        return encoder.plan.columns
    features = encoder(torch.zeros(2, 3))
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
        raise InputError(f"{type(encoder).__name__} must give a tensor [n, features] for points [n, 3]. Correct it.")
    return features.shape[1]


def features_of(encoder: nn.Module, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n features"]:
    """Autograd gets their first derivatives by the points, which for recon's own encoder its kernel works out."""
    if not isinstance(encoder, Encoder):
        return encoder(points)
    features, slopes = encoder(points.detach(), points.requires_grad)
    return linearised(features, slopes, points) if points.requires_grad else features


def linearised(
    values: Float[Tensor, "n columns"], slopes: Float[Tensor, "3 n columns"], points: Float[Tensor, "n 3"]
) -> Float[Tensor, "n columns"]:
    """`values`, plus a term that is zero and hands their `slopes` by the `points` to autograd."""
    return values + (slopes * (points - points.detach()).T[..., None]).sum(0)


class SdfField(nn.Module):
    """Positive outside. Points are in the unit sphere's frame. Untrained, it is exactly the starting surface."""

    def __init__(self, start: Volume, encoder: nn.Module, settings: SdfSettings) -> None:
        super().__init__()
        self.start, self.encoder, self.scale = start, encoder, settings.residual_scale
        sizes = [feature_count(encoder)] + [settings.d_hidden] * settings.n_layers
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
        self.hidden = nn.ModuleList(layers)
        self.distance, self.feature = nn.Linear(sizes[-1], 1), nn.Linear(sizes[-1], settings.d_out - 1)
        with torch.no_grad():
            for layer in (*layers, self.distance):
                layer.bias.zero_()
            if isinstance(encoder, Encoder):  # whose tables start at zero
                layers[0].weight.mul_(2)[:, encoder.plain_columns] = 0
            else:
                self.distance.weight.zero_()

    def forward(self, points: Float[Tensor, "n 3"]) -> FieldValues:
        read = self._with_slopes if isinstance(self.encoder, Encoder) else self._by_autograd
        (hidden, slopes), (base, base_gradient) = read(self.start.to_box(points)), self.start(points)
        gradient = base_gradient + slopes * (2 * self.scale / self.start.extent)
        return FieldValues(base + self.scale * self.distance(hidden)[:, 0], gradient, self.feature(hidden))

    def _with_slopes(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "n hidden"], Float[Tensor, "n 3"]]:
        layers = [(layer.weight, layer.bias) for layer in self.hidden if isinstance(layer, nn.Linear)]
        # Only the twin has derivatives of every order.
        run = decode_twin if points.requires_grad else decode
        features, slopes = self.encoder(points, slopes=True)
        return run(features, slopes, layers, self.distance.weight[0])

    def _by_autograd(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "n hidden"], Float[Tensor, "n 3"]]:
        learning = torch.is_grad_enabled()
        with torch.enable_grad():
            hidden = self._hidden(points.requires_grad_())
            return hidden, torch.autograd.grad(self.distance(hidden).sum(), points, create_graph=learning)[0]

    def _hidden(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n hidden"]:
        values = features_of(self.encoder, points)
        for layer in self.hidden:
            values = silu(layer(values))
        return values

    @torch.no_grad()
    def sdf(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        """The distance alone, for any number of points, and without a gradient."""
        with attending_once(self):
            return in_chunks(self._sdf, points, _CHUNK)

    def _sdf(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        return self.start(points)[0] + self.scale * self.distance(self._hidden(self.start.to_box(points)))[:, 0]
