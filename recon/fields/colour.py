"""The colour that a surface point shows in a direction."""

from itertools import pairwise
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import relu

from recon.encoding.encoder import Encoder, EncoderSettings
from recon.fields.mlp import Mlp, positional_encoding
from recon.fields.settings import ColourSettings
from recon.fields.volume import Volume


class RaySurface(NamedTuple):
    """What each ray meets: the mean of its samples, by their weights."""

    points: Float[Tensor, "rays 3"]
    normals: Float[Tensor, "rays 3"]
    directions: Float[Tensor, "rays 3"]  # of the rays
    values: Float[Tensor, "rays channels"]  # the appearance's own


def mirror(directions: Float[Tensor, "n 3"], normals: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    return directions - 2 * (normals * directions).sum(1, keepdim=True) * normals


class Appearance(nn.Module):
    """`forward` gives values at samples, whose points are in [-1, 1]^3. `shade` makes a colour of each ray's mean."""

    def shade(self, surface: RaySurface, gains: Float[Tensor, "rays 3"], solid: Volume) -> Float[Tensor, "rays 3"]:
        """As a photo with these `gains` shows it. `solid` is the whole object, which it may mirror."""
        return surface.values * gains

    def groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters, by the optimiser's groups."""
        return {"colour": list(self.parameters())}


class PlaneColour(Appearance):
    """A small network on tri-planes of its own, which assumes nothing about light."""

    def __init__(self, settings: ColourSettings, geometry_features: int) -> None:
        super().__init__()
        none = (0,) * len(settings.resolutions)
        self.encoder = Encoder(EncoderSettings(resolutions=settings.resolutions, windows=none, peps_levels=none))
        sizes = [self.encoder.plan.columns + geometry_features + 10] + [settings.d_hidden] * settings.n_layers
        hidden = [part for size in pairwise(sizes) for part in (nn.Linear(*size), nn.ReLU(inplace=True))]
        self.network = nn.Sequential(*hidden, nn.Linear(sizes[-1], 3), nn.Sigmoid())

    def forward(
        self,
        points: Float[Tensor, "n 3"],
        normals: Float[Tensor, "n 3"],
        directions: Float[Tensor, "n 3"],
        features: Float[Tensor, "n features"],
    ) -> Float[Tensor, "n 3"]:
        """The mirror direction is an input because highlights are a function of it."""
        view = [directions, mirror(directions, normals), (normals * directions).sum(1, keepdim=True)]
        return self.network(torch.cat([self.encoder(points)[0], features, normals, *view], 1))

    def groups(self) -> dict[str, list[nn.Parameter]]:
        return {"tables": list(self.encoder.parameters()), "colour": list(self.network.parameters())}


class DeepColour(Appearance):
    """IDR's network, as NeuS has it."""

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
        optional = {
            "no_view_dir": positional_encoding(directions, range(self.settings.multires_view)),
            "no_normal": normals,
        }
        given = [values for mode, values in optional.items() if mode != self.settings.mode]
        colours = self.network(torch.cat([points, *given, features], 1))
        return colours.sigmoid() if self.settings.squeeze_out else colours
