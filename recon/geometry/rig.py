"""Cameras on the device, with a learnable correction to each pose."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from recon.geometry.cameras import Cameras


class Rays(NamedTuple):
    origins: Float[Tensor, "n 3"]
    directions: Float[Tensor, "n 3"]  # unit vectors


class Poses(NamedTuple):
    unproject: Float[Tensor, "views 3 3"]  # from (u, v, 1) to the ray's step for one unit of depth
    centres: Float[Tensor, "views 3"]

    def steps(self, views: Int[Tensor, " n"], pixels: Float[Tensor, "n 2"]) -> tuple[Tensor, Tensor, Tensor]:
        """Each pixel's ray for one unit of depth, and how that changes with u and with v."""
        along_u, along_v, corner = self.unproject.index_select(0, views).unbind(2)
        return corner + along_u * pixels[:, :1] + along_v * pixels[:, 1:], along_u, along_v

    def rays(self, views: Int[Tensor, " n"], pixels: Float[Tensor, "n 2"]) -> Rays:
        return Rays(self.centres.index_select(0, views), nn.functional.normalize(self.steps(views, pixels)[0]))

    def pairs(self, neighbours: Int[Tensor, "views slots"]) -> Float[Tensor, "views slots 3 4"]:
        """From (u, v, 1, inverse depth) in each view to the homogeneous pixel in each of its neighbours."""
        baselines = self.centres[:, None] - self.centres[neighbours]
        both = torch.cat([self.unproject[:, None].expand(*neighbours.shape, 3, 3), baselines[..., None]], 3)
        return torch.linalg.inv(self.unproject)[neighbours] @ both


def _cross_matrices(vectors: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3 3"]:
    return torch.linalg.cross(torch.eye(3).to(vectors)[None], vectors[:, None])


class Rig(nn.Module):
    def __init__(self, cameras: Cameras) -> None:
        super().__init__()
        unproject = np.linalg.inv(cameras.intrinsics @ cameras.rotations)
        self.unproject = nn.Buffer(torch.tensor(unproject, dtype=torch.float32))
        self.centres = nn.Buffer(torch.tensor(cameras.centres, dtype=torch.float32))

    def forward(self) -> Poses:
        return Poses(self.unproject, self.centres)
