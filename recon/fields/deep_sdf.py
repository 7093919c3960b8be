"""The distance networks of NeuS, VolSDF, HF-NeuS and PET-NeuS."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from recon.encoding.encoder import attending_once
from recon.fields.mlp import Mlp, positional_encoding
from recon.fields.sdf import FieldValues, feature_count, features_of, linearised
from recon.fields.settings import SdfSettings
from recon.fields.volume import Volume
from recon.kernels.gpu.memory import in_chunks

_CHUNK = 8192
_BAND = 0.01  # HF-NeuS displaces within a band this many times as sharp as the surface


def _soft_relu(values: Tensor) -> Tensor:
    """Softplus with beta = 100. The clamp changes it by under 1e-10, and keeps slow denormals out of its gradient."""
    return softplus(values.clamp(min=-0.2), 100)


class DeepSdf(nn.Module):
    """An MLP on the encoded position and, for the tri-plane methods, on the encoder's features.

    With `is_sphere` the network itself starts as a sphere, and `start` is only its box. Otherwise it corrects `start`.
    """

    def __init__(self, start: Volume, encoder: nn.Module | None, settings: SdfSettings, is_sphere: bool) -> None:
        super().__init__()
        self.start, self.settings, self.is_sphere = start, settings, is_sphere
        self.encoder = encoder
        self.progress = nn.Buffer(torch.tensor(0.0))  # of training, which opens HF-NeuS's octaves
        self.sharpness = nn.Buffer(torch.tensor(1.0))  # the renderer's s, which narrows HF-NeuS's band
        encoded, hidden = 3 + 6 * settings.multires, [settings.d_hidden] * settings.n_layers
        columns = 0 if self.encoder is None else feature_count(self.encoder)
        self.base = Mlp([encoded + columns, *hidden, settings.d_out], _soft_relu, settings.skip_in)
        self.base.start_as_sphere(settings.bias, slice(3, encoded))
        self.displacement = None
        if not is_sphere:
            # Not zero, which weight normalisation could not divide by.
            self.base.layers[-1].weight.data[0] *= 1e-4
            self.base.layers[-1].bias.data[0] = 0
        if settings.displacement_multires:
            self.displacement = Mlp([3 + 6 * settings.displacement_multires, *hidden, 1], _soft_relu, settings.skip_in)
        for network in (self.base, self.displacement):
            if network is not None and settings.weight_norm:
                network.normalise_weights()

    def _opened(self, share: float) -> Float[Tensor, ""] | None:
        """HF-NeuS opens the upper half of all its octaves in the first half of training; the base follows at half."""
        if self.displacement is None:
            return None
        return (
            (0.5 + self.progress).clamp(max=1) * share * (self.settings.multires + self.settings.displacement_multires)
        )

    def _base(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n outputs"]:
        inputs = positional_encoding(points * self.settings.scale, range(self.settings.multires), self._opened(0.5))
        if self.encoder is not None:
            inputs = torch.cat([inputs, features_of(self.encoder, self.start.to_box(points))], 1)
        outputs = self.base(inputs)
        distance = outputs[:, 0] / self.settings.scale
        if not self.is_sphere:
            start, slopes = self.start(points.detach())
            distance = distance + linearised(start[:, None], slopes.T[..., None], points)[:, 0]
        return torch.cat([distance[:, None], outputs[:, 1:]], 1)

    def _outputs(self, points: Float[Tensor, "n 3"]) -> tuple[Tensor, Tensor | None]:
        """The outputs, and the base's gradient where a displacement stands between them and the base."""
        if self.displacement is None:
            return self._base(points), None
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            points = points if points.requires_grad else points.detach().requires_grad_()
            distance = self._base(points)[:, :1]
            (gradient,) = torch.autograd.grad(distance.sum(), points, create_graph=training)
        first, more = self.settings.multires, self.settings.displacement_multires
        amount = self.displacement(
            positional_encoding(points * self.settings.scale, range(first, first + more), self._opened(1))
        )
        steepness = _BAND * self.sharpness
        inside = torch.sigmoid(steepness * distance)
        moved = points - 4 * steepness.clamp(max=1) * inside * (1 - inside) * amount * normalize(gradient.detach())
        return self._base(moved), gradient

    def forward(self, points: Float[Tensor, "n 3"]) -> FieldValues:
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            points = points if points.requires_grad else points.detach().requires_grad_()
            outputs, undisplaced = self._outputs(points)
            (gradient,) = torch.autograd.grad(outputs[:, 0].sum(), points, create_graph=training)
        return FieldValues(outputs[:, 0], gradient, outputs[:, 1:], undisplaced)

    @torch.no_grad()
    def sdf(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        with attending_once(self):
            return in_chunks(lambda chunk: self._outputs(chunk)[0][:, 0], points, _CHUNK)
