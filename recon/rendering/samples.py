"""What a sampler is given, and the layout in which it gives its sections."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from recon.fields.volume import Volume
from recon.geometry.rig import Rays
from recon.kernels.launch import Scalar, in_use
from recon.kernels.walk import FALLING, PASSING, SOLID, UNUSED
from recon.rendering.settings import RendererSettings

Along = Float[Tensor, "rays sections"]
Distance = Callable[[Float[Tensor, "n 3"]], Float[Tensor, " n"]]


class Samples(NamedTuple):
    """Each ray has the same number of sections, in order of depth, and those that are worked on are packed."""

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
        places = in_use(ends.flatten() != UNUSED)
        owners, depths = places // ends.shape[1], torch.where(ends == UNUSED, 0, depths).flatten()[places, None]
        points = torch.addcmul(rays.origins.index_select(0, owners), depths, rays.directions.index_select(0, owners))
        return cls(rays, ends, places, owners, points, edges)

    @classmethod
    def between(cls, rays: Rays, edges: Float[Tensor, "rays edges"], outside: int = 0) -> "Samples":
        """A sample in the middle of each section between rising depths. The last `outside` are the background's."""
        middles = ((edges[:, 1:] + edges[:, :-1]) / 2)[:, : edges.shape[1] - 1 - outside]
        return cls.at(rays, middles, torch.full_like(middles, FALLING, dtype=torch.long), edges)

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
        return torch.where(self.ends == UNUSED, fill, dense)

    def mean(self, weights: Along, values: Float[Tensor, "samples channels"]) -> Float[Tensor, "rays channels"]:
        """Of each ray; zero where it has no weight."""
        shares = self.pack(weights / weights.sum(1, keepdim=True).clamp(min=1e-9))
        return values.new_zeros(len(weights), values.shape[1]).index_add(0, self.owners, values * shares[:, None])


class Guide(NamedTuple):
    """What a sampler may consult."""

    distance: Distance  # the field's, without a gradient
    occupancy: Volume  # a coarse copy of it, through which `trace` finds where rays enter
    sharpness: Scalar  # NeuS's s
    shifts: Float[Tensor, " rays"]  # random, from -1/2 to 1/2 of the samples' spacing; zero outside training
    settings: RendererSettings
    solid: Bool[Tensor, " rays"] | None = None  # the rays that are known to show the object


class Sampler(Protocol):
    def __call__(self, rays: Rays, guide: Guide, /) -> Samples: ...
