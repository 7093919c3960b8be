"""The colour that a surface point shows in a direction."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.encoding.encoder import Encoder, EncoderSettings
from recon.errors import require_ranges


@dataclass(frozen=True)
class ColourSettings:
    d_hidden: int = 32  # the width of the colour network
    n_layers: int = 2  # hidden layers
    resolutions: tuple[int, ...] = (64, 384)  # of its own tri-planes; paint in the geometry's would emboss the surface

    def __post_init__(self) -> None:
        require_ranges(self, "model.rendering_network", d_hidden=(1, 1024), n_layers=(0, 16), resolutions=(2, 4096))


class ColourField(nn.Module):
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
        """`points` are in [-1, 1]^3. The mirror direction is an input because highlights are a function of it."""
        facing = (normals * directions).sum(1, keepdim=True)
        mirrored = directions - 2 * facing * normals
        return self.network(torch.cat([self.encoder(points)[0], features, normals, directions, mirrored, facing], 1))
