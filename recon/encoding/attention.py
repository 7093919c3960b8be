"""Self-attention inside non-overlapping windows of a plane or a grid."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from recon.kernels.lookup_plan import Table


class WindowAttention(nn.Module):
    """What attention adds to a table. It starts at zero, so it departs from the plain table only where that helps."""

    def __init__(self, table: Table, window: int, heads: int) -> None:
        super().__init__()
        dimensions, features, count = len(table.resolution), table.channels, math.prod(table.resolution)
        self.heads = heads
        self.places = nn.Parameter(torch.randn(window**dimensions, features) * 0.5)
        self.query_key = nn.Linear(features, 2 * features)
        self.output = nn.Linear(features, features, bias=False)
        nn.init.zeros_(self.output.weight)
        nodes = torch.arange(count).view([size for side in table.resolution[::-1] for size in (side // window, window)])
        by_window = nodes.permute(*range(0, 2 * dimensions, 2), *range(1, 2 * dimensions, 2)).flatten()
        self.by_window = nn.Buffer(by_window, persistent=False)
        # The few nodes that round a table up to a multiple of eight take the first node's result.
        self.by_node = nn.Buffer(pad(by_window.argsort(), (0, table.nodes - count)), persistent=False)

    def forward(self, table: Float[Tensor, "parts nodes features"]) -> Float[Tensor, "parts nodes features"]:
        tokens = table.index_select(1, self.by_window).view(-1, *self.places.shape)
        queries, keys = self.query_key(tokens + self.places).chunk(2, -1)
        by_head = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (queries, keys, tokens))
        mixed = scaled_dot_product_attention(*by_head).transpose(1, 2).reshape(len(table), -1, table.shape[2])
        return self.output(mixed).index_select(1, self.by_node)
