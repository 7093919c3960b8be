"""A coarse copy of the field that tells rays where its surface is."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.fields.sdf import SdfField
from recon.fields.volume import Volume

_NEAR = 1.0  # voxels; these nodes and their neighbours are kept up to date


class Shell(nn.Module):
    def __init__(self, start: Volume) -> None:
        super().__init__()
        self.volume = Volume(start.grid.clone(), start.lower, start.voxel)
        self._nodes: Tensor | None = None
        self.wanted = nn.Buffer(start.grid.abs() < _NEAR)

    @property
    def nodes(self) -> Tensor:
        """The flat indices of the nodes around the surface."""
        if self._nodes is None:
            self._nodes = self.wanted.flatten().nonzero()[:, 0]
        return self._nodes

    def refresh(self, field: SdfField, part: int = 0, parts: int = 1) -> None:
        """Copy the field at one of `parts` shares of the nodes. Part 0 first moves the shell to where the surface is."""
        if part == 0:
            wanted = self.volume.grid.abs() < _NEAR
            for axis in range(3):
                inner = wanted.shape[axis] - 1
                either = wanted.narrow(axis, 0, inner) | wanted.narrow(axis, 1, inner)
                wanted.narrow(axis, 0, inner).logical_or_(either)
                wanted.narrow(axis, 1, inner).logical_or_(either)
            self.wanted, self._nodes = wanted, None
        nodes = self.nodes.tensor_split(parts)[part]
        self.volume.grid.view(-1)[nodes] = field.sdf(self.volume.positions(nodes)) / self.volume.voxel

    def scatter_points(self, count: int, generator: torch.Generator) -> Float[Tensor, "count 3"]:
        """Random points around the whole surface, seen or not."""
        draws = torch.rand(count, 4, generator=generator, device=generator.device)
        nodes = self.nodes[(draws[:, 0].sort().values * (len(self.nodes) - 1)).long()]
        return self.volume.positions(nodes) + (draws[:, 1:] - 0.5) * self.volume.voxel
