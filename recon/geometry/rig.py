"""Cameras on the device, with a learnable correction to each pose."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from recon.geometry.cameras import Cameras


def _inverse(matrices: Float[Tensor, "views 3 3"]) -> Float[Tensor, "views 3 3"]:
    """By cofactors, because torch's solvers make the host wait for a GPU, and so cannot be in a CUDA graph."""
    cofactors = torch.linalg.cross(matrices.roll(-1, 1), matrices.roll(1, 1))
    return cofactors.mT / (matrices[:, :1] * cofactors[:, :1]).sum(2, keepdim=True)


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
        slots = neighbours.flatten()
        baselines = self.centres[:, None] - self.centres.index_select(0, slots).unflatten(0, neighbours.shape)
        both = torch.cat([self.unproject[:, None].expand(*neighbours.shape, 3, 3), baselines[..., None]], 3)
        return _inverse(self.unproject).index_select(0, slots).unflatten(0, neighbours.shape) @ both

    @property
    def projections(self) -> Float[Tensor, "views 3 4"]:
        project = _inverse(self.unproject)
        return torch.cat([project, -project @ self.centres[..., None]], 2)

    def detach(self) -> "Poses":
        return Poses(self.unproject.detach(), self.centres.detach())


class Rig(nn.Module):
    """Each camera is turned about the origin and then shifted, in units of about one pixel on the object.

    Turning about the object rather than the camera keeps the six numbers nearly independent of each other.
    """

    def __init__(
        self, unproject: Float[Tensor, "views 3 3"], centres: Float[Tensor, "views 3"], footprint: float
    ) -> None:
        super().__init__()
        self.unproject, self.centres, self.footprint = nn.Buffer(unproject), nn.Buffer(centres), footprint
        self.corrections = nn.Parameter(torch.zeros(len(centres), 6))
        self.start_corrections = nn.Buffer(torch.zeros(len(centres), 6))  # stereo's, from which training went on

    @classmethod
    def of(cls, cameras: Cameras) -> "Rig":
        parts = np.linalg.inv(cameras.intrinsics @ cameras.rotations), cameras.centres
        unproject, centres = (torch.tensor(part, dtype=torch.float32) for part in parts)
        return cls(unproject, centres, cameras.footprint)

    def given(self) -> Poses:
        return Poses(self.unproject, self.centres)

    def at_start(self) -> "Rig":
        """Returns the rig in the poses that the starting surface was found with."""
        rig = Rig(self.unproject, self.centres, self.footprint).to(self.centres.device)
        rig.corrections.data.copy_(self.start_corrections)
        return rig

    def corrected(self, cameras: Cameras) -> Cameras:
        """The cameras that this rig was made of, or resized ones, in their corrected poses."""
        unproject, centres = (part.cpu().double().numpy() for part in self().detach())
        turns = unproject @ np.linalg.inv(self.unproject.cpu().double().numpy())
        return replace(cameras, rotations=cameras.rotations @ turns.mT, centres=centres)

    def motions(self) -> Float[Tensor, "views 6"]:
        """The corrections less the turn, shift and scaling that all cameras share, so that the given frame holds."""
        own = self.corrections - self.corrections.mean(0)
        scaling = nn.functional.pad(self.centres - self.centres.mean(0), (3, 0))
        return own - scaling * ((own * scaling).sum() / scaling.square().sum().clamp(min=1e-12))

    def forward(self) -> Poses:
        turns, shifts = (self.motions() * self.footprint).split(3, 1)
        identity = torch.eye(3, device=turns.device)
        half = torch.linalg.cross(identity[None], turns[:, None]) / 2
        rotations = _inverse(identity - half) @ (identity + half)  # Cayley's map: exactly a rotation
        return Poses(rotations @ self.unproject, (rotations @ self.centres[..., None])[..., 0] + shifts)
