"""PET-NeuS's self-attention convolution (Wang et al. 2023, section 3.3): attention inside windows of a table.

For the nodes i and j of one window, with features T and a learned bias B for each offset between them:

    out_i = sum_j softmax_j(Q_i . K_j / sqrt(d) + B[i - j]) V_j,    (Q, K, V) = T (W_q, W_k, W_v)
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.kernels.attend import attend
from recon.kernels.lookup_plan import Table


class WindowAttention(nn.Module):
    """It starts as a Gaussian blur, whose standard deviation is `blur` times the window's side."""

    def __init__(self, table: Table, window: int, heads: int, blur: float) -> None:
        super().__init__()
        axes, features = len(table.resolution), table.channels
        tiling = [size for side in table.resolution[::-1] for size in (side // window, window)]
        tiles = torch.arange(math.prod(tiling)).view(tiling).permute(*range(0, 2 * axes, 2), *range(1, 2 * axes, 2))
        in_parts = tiles.flatten() + table.nodes * torch.arange(table.parts)[:, None]
        self.windows = nn.Buffer(in_parts.view(-1, window**axes), persistent=False)
        self.projection = nn.Parameter(torch.cat([torch.randn(2 * features, features) * 0.1, torch.eye(features)]))
        offsets = torch.cartesian_prod(*[torch.arange(1 - window, window)] * axes)
        self.bias = nn.Parameter((-offsets.square().sum(1) / (2 * (blur * window) ** 2)).repeat(heads, 1))
        nodes = torch.cartesian_prod(*[torch.arange(window)] * axes)
        strides = (2 * window - 1) ** torch.arange(axes).flip(0)
        self.offsets = nn.Buffer((nodes[:, None] - nodes + window - 1) @ strides, persistent=False)

    def forward(self, table: Float[Tensor, "parts nodes features"]) -> Float[Tensor, "parts nodes features"]:
        bias = self.bias.index_select(1, self.offsets.flatten()).unflatten(1, self.offsets.shape)
        return attend(table.flatten(0, 1), self.windows, self.projection, bias).view(table.shape)
