"""A dense grid of signed distances over a box."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.kernels.launch import Scalar
from recon.kernels.march import march
from recon.kernels.volume import spline


class Volume(nn.Module):
    """`grid` holds distances in voxels; its node (i, j, k) is at lower + voxel * (i, j, k)."""

    def __init__(self, grid: Float[Tensor, "x y z"], lower: Float[Tensor, " 3"], voxel: Float[Tensor, ""]) -> None:
        super().__init__()
        self.grid: Tensor
        self.grid, self.lower, self.voxel = nn.Buffer(grid), nn.Buffer(lower), nn.Buffer(voxel)
        self.extent = nn.Buffer((lower.new_tensor(grid.shape) - 1) * voxel, persistent=False)
        self.spacing = float(voxel)  # for the host, which would have to wait to read `voxel`

    def to_box(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """Coordinates in which the box is [-1, 1]^3."""
        return (points - self.lower) * (2 / self.extent) - 1

    def beyond(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """From the nearest place in the box to each point; zero inside it."""
        return points - points.clamp(self.lower, self.lower + self.extent)

    def positions(self, nodes: Tensor) -> Float[Tensor, "n 3"]:
        """Where the nodes with these flat indices are."""
        _, rows, columns = self.grid.shape
        return self.lower + self.voxel * torch.stack(
            [nodes // (rows * columns), nodes // columns % rows, nodes % columns], 1
        )

    def nodes(self) -> Float[Tensor, "n 3"]:
        """Where all of them are."""
        axes = (torch.arange(size, device=self.grid.device) for size in self.grid.shape)
        return self.lower + self.voxel * torch.cartesian_prod(*axes)

    def forward(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, " n"], Float[Tensor, "n 3"]]:
        """The smoothly interpolated distance and its gradient."""
        found = spline(self.grid, (points - self.lower) / self.voxel)
        return found[:, 0] * self.voxel, found[:, 1:]

    def trace(
        self, origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], depth: Scalar
    ) -> tuple[Tensor, ...]:
        """As `kernels.march`, in the scene's units: the hit, the slope there, the pass, and the distance there."""
        hit, slope, nearest, lowest = march(
            self.grid, (origins - self.lower) / self.voxel, directions, depth / self.spacing
        ).unbind(1)
        return hit * self.voxel, slope, nearest * self.voxel, lowest * self.voxel


def sphere(radius: float, nodes: int) -> Volume:
    """About the origin, in the box that NeuS meshes."""
    volume = Volume(torch.zeros((nodes,) * 3), torch.full((3,), -1.01), torch.tensor(2.02 / (nodes - 1)))
    volume.grid.view(-1).copy_((volume.nodes().norm(dim=1) - radius) / volume.voxel)
    return volume
