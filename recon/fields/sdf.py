"""The signed distance field: a starting surface, plus what a small decoder makes of the encoder's features."""

from itertools import pairwise
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from recon.encoding.encoder import Encoder, EncoderSettings
from recon.fields.settings import SdfSettings
from recon.fields.volume import Volume
from recon.kernels.gpu.memory import in_chunks

_CHUNK = 8192  # points whose features still fit the processor's cache
_SCALE = 0.02  # of the decoder's output, which only corrects the starting surface


class Geometry(NamedTuple):
    sdf: Float[Tensor, " n"]
    gradient: Float[Tensor, "n 3"]
    feature: Float[Tensor, "n features"]
    undisplaced: Float[Tensor, "n 3"] | None = None  # the gradient of HF-NeuS's base, which is a distance too

    def part(self, points: slice) -> "Geometry":
        return Geometry._make(None if values is None else values[points] for values in self)


class SdfField(nn.Module):
    """Positive outside. Points are in the unit sphere's frame."""

    def __init__(self, start: Volume, encoding: EncoderSettings, settings: SdfSettings) -> None:
        super().__init__()
        self.start, self.encoder = start, Encoder(encoding)
        sizes = [self.encoder.plan.columns] + [settings.d_hidden] * settings.n_layers
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
        self.hidden = nn.ModuleList(layers)
        self.distance, self.feature = nn.Linear(sizes[-1], 1), nn.Linear(sizes[-1], settings.d_out - 1)
        with torch.no_grad():
            # The tables start at zero. With these at zero too, the untrained field is exactly the starting surface.
            layers[0].weight.mul_(2)[:, self.encoder.plain_columns] = 0
            for layer in (*layers, self.distance):
                layer.bias.zero_()

    def forward(self, points: Float[Tensor, "n 3"], attend: bool = False) -> Geometry:
        """The gradient is carried forward beside the values, so training needs no second derivative from autograd."""
        values, slopes = self.encoder(self.start.to_box(points), slopes=True, attend=attend)
        for layer in self.hidden:
            assert isinstance(layer, nn.Linear)
            inputs = layer(values)
            gate = torch.sigmoid(inputs)
            values = inputs * gate
            slopes = linear(slopes, layer.weight) * torch.addcmul(gate, values, 1 - gate)
        base, base_gradient = self.start(points)
        gradient = base_gradient + (slopes @ self.distance.weight[0]).T * (2 * _SCALE / self.start.extent)
        return Geometry(base + _SCALE * self.distance(values)[:, 0], gradient, self.feature(values))

    @torch.no_grad()
    def sdf(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        """The distance alone, for any number of points."""
        return in_chunks(self._sdf, points, _CHUNK)

    def _sdf(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        values = self.encoder(self.start.to_box(points))[0]
        for layer in self.hidden:
            values = silu(layer(values), inplace=True)
        return self.start(points)[0] + _SCALE * self.distance(values)[:, 0]
