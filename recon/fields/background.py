"""The room behind the object."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import relu, softplus

from recon.fields.mlp import Mlp, positional_encoding
from recon.fields.settings import BackgroundSettings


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
        outputs = self.trunk(positional_encoding(inverted, range(self.settings.multires)))
        view = positional_encoding(directions, range(self.settings.multires_view))
        return softplus(outputs[:, 0]), self.head(torch.cat([outputs[:, 1:], view], 1)).sigmoid()
