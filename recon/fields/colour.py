"""The colour that a surface point shows in a direction."""

from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.encoding.encoder import Encoder, EncoderSettings
from recon.fields.settings import ColourSettings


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
