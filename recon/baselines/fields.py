"""The networks of NeuS, VolSDF, HF-NeuS and PET-NeuS."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import normalize, relu, softplus

from recon.baselines.mlp import Mlp, with_waves
from recon.encoding.encoder import Encoder, EncoderSettings
from recon.fields.sdf import Geometry
from recon.fields.settings import BackgroundSettings, ColourSettings, SdfSettings, VarianceSettings
from recon.fields.volume import Volume
from recon.kernels.gpu.memory import in_chunks

_CHUNK = 8192
_BAND = 0.01  # HF-NeuS displaces within a band this many times as sharp as the surface


def _soft_relu(values: Tensor) -> Tensor:
    """Softplus with beta = 100. The clamp changes it by under 1e-10, and keeps slow denormals out of its gradient."""
    return softplus(values.clamp(min=-0.2), 100)


class DeepSdf(nn.Module):
    """An MLP on the encoded position and, for the tri-plane methods, on the encoder's features. `start` is its box."""

    def __init__(
        self, start: Volume, encoding: EncoderSettings, settings: SdfSettings, variance: VarianceSettings
    ) -> None:
        super().__init__()
        self.start, self.settings = start, settings
        self.encoder = Encoder(replace(encoding, position=False)) if settings.d_in is None else None
        self.variance = nn.Parameter(torch.tensor(variance.init_val))
        self.progress = nn.Buffer(torch.tensor(0.0))  # of training, which opens HF-NeuS's octaves
        encoded, hidden = 3 + 6 * settings.multires, [settings.d_hidden] * settings.n_layers
        columns = 0 if self.encoder is None else self.encoder.plan.columns
        self.base = Mlp([encoded + columns, *hidden, settings.d_out], _soft_relu, settings.skip_in)
        self.base.start_as_sphere(settings.bias, slice(3, encoded))
        self.displacement = None
        if settings.displacement_multires:
            self.displacement = Mlp([3 + 6 * settings.displacement_multires, *hidden, 1], _soft_relu, settings.skip_in)
        for network in (self.base, self.displacement):
            if network is not None and settings.weight_norm:
                network.normalise_weights()

    @property
    def sharpness(self) -> Float[Tensor, ""]:
        return (10 * self.variance).exp().clamp(max=1e6)

    def _opened(self, share: float) -> Float[Tensor, ""] | None:
        """HF-NeuS opens the upper half of all its octaves in the first half of training; the base follows at half."""
        if self.displacement is None:
            return None
        return (
            (0.5 + self.progress).clamp(max=1) * share * (self.settings.multires + self.settings.displacement_multires)
        )

    def _base(self, points: Float[Tensor, "n 3"], attend: bool = False) -> Float[Tensor, "n outputs"]:
        inputs = with_waves(points * self.settings.scale, range(self.settings.multires), self._opened(0.5))
        if self.encoder is not None:
            boxed = self.start.to_box(points)
            features, slopes = self.encoder(boxed.detach(), points.requires_grad, attend)
            if points.requires_grad:
                # The look-up gives its own Jacobian; this term is zero, and hands that to autograd.
                features = features + (slopes * (boxed - boxed.detach()).T[..., None]).sum(0)
            inputs = torch.cat([inputs, features], 1)
        outputs = self.base(inputs)
        return torch.cat([outputs[:, :1] / self.settings.scale, outputs[:, 1:]], 1)

    def _outputs(self, points: Float[Tensor, "n 3"], attend: bool) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and the base's gradient where a displacement stands between them and the base."""
        if self.displacement is None:
            return self._base(points, attend), []
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            points = points if points.requires_grad else points.detach().requires_grad_()
            distance = self._base(points)[:, :1]
            (gradient,) = torch.autograd.grad(distance.sum(), points, create_graph=training)
        first, more = self.settings.multires, self.settings.displacement_multires
        amount = self.displacement(
            with_waves(points * self.settings.scale, range(first, first + more), self._opened(1))
        )
        steepness = _BAND * self.sharpness.detach()
        inside = torch.sigmoid(steepness * distance)
        moved = points - 4 * steepness.clamp(max=1) * inside * (1 - inside) * amount * normalize(gradient.detach())
        return self._base(moved), [gradient]

    def with_gradients(self, points: Float[Tensor, "n 3"], attend: bool = False) -> tuple[Geometry, list[Tensor]]:
        """Also every gradient that the eikonal loss applies to."""
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            outputs, gradients = self._outputs(points, attend)
            (gradient,) = torch.autograd.grad(outputs[:, 0].sum(), points, create_graph=training)
        return Geometry(outputs[:, 0], gradient, outputs[:, 1:]), [gradient, *gradients]

    def forward(self, points: Float[Tensor, "n 3"]) -> Geometry:
        return self.with_gradients(points)[0]

    @torch.no_grad()
    def sdf(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        return in_chunks(lambda chunk: self._outputs(chunk, False)[0][:, 0], points, _CHUNK)


class DeepColour(nn.Module):
    def __init__(self, settings: ColourSettings, geometry_features: int) -> None:
        super().__init__()
        self.settings = settings
        view, normal = (
            (3 + 6 * settings.multires_view) * (settings.mode != "no_view_dir"),
            3 * (settings.mode != "no_normal"),
        )
        self.network = Mlp([3 + view + normal + geometry_features, *[settings.d_hidden] * settings.n_layers, 3], relu)
        if settings.weight_norm:
            self.network.normalise_weights()

    def forward(
        self,
        points: Float[Tensor, "n 3"],
        normals: Float[Tensor, "n 3"],
        directions: Float[Tensor, "n 3"],
        features: Float[Tensor, "n features"],
    ) -> Float[Tensor, "n 3"]:
        optional = {"no_view_dir": with_waves(directions, range(self.settings.multires_view)), "no_normal": normals}
        given = [values for mode, values in optional.items() if mode != self.settings.mode]
        colours = self.network(torch.cat([points, *given, features], 1))
        return colours.sigmoid() if self.settings.squeeze_out else colours


class Background(nn.Module):
    """NeRF++: a density and a colour for the space outside the unit sphere, which is inverted into a 4D ball."""

    def __init__(self, settings: BackgroundSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.W
        skips = [after + 1 for after in settings.skips if after < settings.D]
        self.trunk = Mlp([4 + 8 * settings.multires, *[width] * settings.D, 1 + width], relu, skips)
        self.head = Mlp([width + 3 + 6 * settings.multires_view, width // 2, 3], relu)

    def forward(
        self, points: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"]
    ) -> tuple[Float[Tensor, " n"], Float[Tensor, "n 3"]]:
        inverted = nn.functional.pad(points, (0, 1), value=1) / points.norm(dim=1, keepdim=True).clamp(min=1)
        outputs = self.trunk(with_waves(inverted, range(self.settings.multires)))
        view = with_waves(directions, range(self.settings.multires_view))
        return softplus(outputs[:, 0]), self.head(torch.cat([outputs[:, 1:], view], 1)).sigmoid()
