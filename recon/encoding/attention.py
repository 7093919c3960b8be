"""Self-attention inside non-overlapping windows of a plane or a grid."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class WindowAttention(nn.Module):
    """What attention adds to a table. It starts at zero, so it departs from the plain table only where that helps."""

    def __init__(self, dimensions: int, resolution: int, features: int, window: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.places = nn.Parameter(torch.randn(window**dimensions, features) * 0.5)
        self.query_key = nn.Linear(features, 2 * features)
        self.output = nn.Linear(features, features, bias=False)
        nn.init.zeros_(self.output.weight)
        nodes = torch.arange(resolution**dimensions).view([resolution // window, window] * dimensions)
        by_window = nodes.permute(*range(0, 2 * dimensions, 2), *range(1, 2 * dimensions, 2)).flatten()
        self.by_window = nn.Buffer(by_window, persistent=False)
        self.by_node = nn.Buffer(by_window.argsort(), persistent=False)

    def forward(self, table: Float[Tensor, "parts nodes features"]) -> Float[Tensor, "parts nodes features"]:
        tokens = table.index_select(1, self.by_window).view(-1, *self.places.shape)
        queries, keys = self.query_key(tokens + self.places).chunk(2, -1)
        by_head = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (queries, keys, tokens))
        mixed = scaled_dot_product_attention(*by_head).transpose(1, 2).reshape(table.shape)
        return self.output(mixed).index_select(1, self.by_node)
