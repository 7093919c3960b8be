"""Which sizes of the photos are worth comparing, judged by how well each has correlated lately."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

_MOST_LEVELS = 8
_COARSER = 0.45  # a level must correlate better by the inverse of this to be worth its lost detail
_EXPLORED = 0.005  # the least share of a level, which keeps its measure up to date
_MEMORY = 0.1
_DECISIVENESS = 12


class PatchLevels(nn.Module):
    """Sharp photos are compared at full size. Blurred, noisy or loosely posed ones agree only at coarser levels."""

    def __init__(self) -> None:
        super().__init__()
        self.correlations = nn.Buffer(torch.zeros(_MOST_LEVELS))

    def shares(self, count: int) -> Float[Tensor, " count"]:
        """Of the finest `count` levels."""
        steps = torch.arange(count, device=self.correlations.device)
        merit = self.correlations[:count].clamp(min=0.01) * _COARSER**steps
        return (_DECISIVENESS * merit.log()).softmax(0) * (1 - count * _EXPLORED) + _EXPLORED

    @torch.no_grad()
    def record(self, levels: Int[Tensor, " n"], scores: Float[Tensor, "n k"], weights: Float[Tensor, "n k"]) -> None:
        chosen = (torch.arange(_MOST_LEVELS, device=levels.device)[:, None] == levels).float()
        totals = chosen @ weights.sum(1)
        self.correlations.lerp_(chosen @ (scores * weights).sum(1) / totals.clamp(min=1e-9), _MEMORY * (totals > 0))
