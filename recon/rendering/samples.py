"""The layout in which every sampler gives its sections."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from recon.geometry.rig import Rays
from recon.kernels.walk import PASSING, SOLID, UNUSED

Along = Float[Tensor, "rays sections"]


class Samples(NamedTuple):
    """Each ray has the same number of sections, in order of depth, and those in use are packed.

    Off the CPU the unused ones are packed too, since choosing would make the host wait.
    """

    rays: Rays
    ends: Int[Tensor, "rays sections"]  # as `kernels.walk` names them
    places: Int[Tensor, " samples"]  # flat indices of the packed sections
    owners: Int[Tensor, " samples"]  # their rays
    points: Float[Tensor, "samples 3"]
    edges: Float[Tensor, "rays edges"] | None  # their depths, where sections tile the ray instead of following S

    @classmethod
    def at(
        cls, rays: Rays, depths: Along, ends: Int[Tensor, "rays sections"], edges: Tensor | None = None
    ) -> "Samples":
        places = ends.flatten().nonzero()[:, 0] if ends.is_cpu else torch.arange(ends.numel(), device=ends.device)
        owners, depths = places // ends.shape[1], torch.where(ends == UNUSED, 0, depths).flatten()[places, None]
        points = torch.addcmul(rays.origins.index_select(0, owners), depths, rays.directions.index_select(0, owners))
        return cls(rays, ends, places, owners, points, edges)

    @property
    def used(self) -> Bool[Tensor, " samples"]:
        return self.pack(self.ends) != UNUSED

    @property
    def enters(self) -> Bool[Tensor, " rays"]:
        """The rays that the sampler knows to end deep in the solid."""
        return (self.ends == SOLID).any(1)

    @property
    def after_passes(self) -> Bool[Tensor, "rays sections"]:
        passes = (self.ends == PASSING).cumsum(1)
        return (passes == passes[:, -1:]) & (self.ends != PASSING)

    def pack(self, values: Tensor) -> Tensor:
        return values.flatten().index_select(0, self.places)

    def unpack(self, values: Float[Tensor, " samples"], fill: float) -> Along:
        """With `fill` in the unused sections."""
        dense = values.new_full((self.ends.numel(),), fill).index_copy(0, self.places, values).view(self.ends.shape)
        return dense if values.is_cpu else torch.where(self.ends == UNUSED, fill, dense)

    def mean(self, weights: Along, values: Float[Tensor, "samples channels"]) -> Float[Tensor, "rays channels"]:
        """Of each ray; zero where it has no weight."""
        shares = self.pack(weights / weights.sum(1, keepdim=True).clamp(min=1e-9))
        return values.new_zeros(len(weights), values.shape[1]).index_add(0, self.owners, values * shares[:, None])
