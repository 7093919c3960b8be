"""A signed distance held in a pyramid of grids, whose surface can travel far."""

from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.fields.sdf import FieldValues
from recon.fields.volume import Volume
from recon.kernels.volume import spline

_COARSEST = 12  # nodes along the longest side
_GAINS = (1, 3, 9)  # of the finest levels' weights, in voxels: broad moves are the quickest


def _refinement(fine: int, coarse: int) -> Float[Tensor, "fine coarse"]:
    """The cubic B-spline of nodes twice as far apart, which begin one node earlier."""
    gaps = (torch.arange(fine)[:, None] / 2 + 1 - torch.arange(coarse)).abs()
    return torch.where(gaps < 1, 2 / 3 - gaps**2 + gaps**3 / 2, (2 - gaps).clamp(min=0) ** 3 / 6)


class GridSdf(nn.Module):
    """S = max(base + freedom * the sum of the levels, floor), on `base`'s nodes and in its voxels.

    `start` is only the box that appearance is given in. The field is what `compose` last made it.
    """

    encoder = None

    def __init__(
        self, start: Volume, base: Volume, freedom: Float[Tensor, "x y z"], floor: Float[Tensor, "x y z"]
    ) -> None:
        super().__init__()
        self.start, self.base, self.freedom, self.floor = start, base, freedom, floor
        shapes = [tuple(base.grid.shape)]
        while max(shapes[-1]) > _COARSEST:
            shapes.append(tuple(size // 2 + 3 for size in shapes[-1]))
        self.levels = nn.ParameterList(base.grid.new_zeros(shape) for shape in shapes)
        self.refinements = [
            [_refinement(*sizes).to(base.grid) for sizes in zip(*pair, strict=True)] for pair in pairwise(shapes)
        ]
        self.grid = base.grid

    def compose(self) -> Float[Tensor, "x y z"]:
        gains = [_GAINS[min(level, len(_GAINS) - 1)] for level in range(len(self.levels))]
        total = self.levels[-1] * gains[-1]
        for level, (x, y, z) in reversed(list(enumerate(self.refinements))):
            own = self.levels[level]
            total = torch.addmm(own.flatten(1), x, (y @ (total @ z.T)).flatten(1), beta=gains[level]).view(own.shape)
        # One pass over the grid each way, where the obvious maximum() takes five.
        self.grid = torch.addcmul(self.base.grid - self.floor, total, self.freedom).relu_() + self.floor
        return self.grid

    @torch.no_grad()
    def rebase(self, grid: Float[Tensor, "x y z"]) -> None:
        self.base.grid.copy_(grid)
        for level in self.levels:
            level.zero_()

    def forward(self, points: Float[Tensor, "n 3"]) -> FieldValues:
        distance, gradient = spline(self.grid, (points - self.base.lower) / self.base.voxel).split([1, 3], 1)
        return FieldValues(distance[:, 0] * self.base.voxel, gradient, points[:, :0])

    @torch.no_grad()
    def sdf(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        return self(points).sdf
