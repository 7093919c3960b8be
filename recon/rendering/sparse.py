"""Samplers that put a few sections where the occupancy grid says that the weights are not zero."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from recon.fields.volume import Volume
from recon.geometry.rig import Rays
from recon.kernels.launch import Scalar
from recon.kernels.walk import FALLING, PASSING, SOLID, walk
from recon.rendering.occupancy import Distance
from recon.rendering.opacity import REACH
from recon.rendering.samples import Samples

_FLATTEST = -0.2  # the slope of S that is assumed along rays that enter more obliquely


@torch.no_grad()
def surface_samples(
    distance: Distance,
    occupancy: Volume,
    rays: Rays,
    sharpness: Scalar,
    count: int,
    solid: Bool[Tensor, " rays"] | None,
) -> Samples:
    """One section at each ray's closest pass, and `count` that share its entry into the solid equally by weight.

    Rays known to be `solid` that miss get a section at their pass, however far, to draw the surface there.
    """
    reach = REACH / sharpness + occupancy.spacing / 4
    hit, slope, nearest, lowest = occupancy.trace(*rays, reach)
    enters, passes = hit.isfinite(), lowest < reach
    if solid is not None:
        passes |= solid & ~enters & nearest.isfinite()
    hit, slope = torch.where(enters, hit, 0), slope.clamp(max=_FLATTEST)
    # The occupancy grid is coarser than the field's detail: one Newton step reaches the field's own surface.
    chosen = enters.nonzero()[:, 0] if hit.is_cpu else slice(None)
    error = distance((rays.origins + hit[:, None] * rays.directions)[chosen])
    hit[chosen] -= (error / slope[chosen]).clamp(-occupancy.spacing, occupancy.spacing)
    order = torch.arange(count, device=hit.device)
    entries = hit[:, None] - torch.logit((order + 0.5) / count) / (sharpness * slope[:, None])
    ends = torch.cat([passes[:, None] * PASSING, enters[:, None] * torch.where(order < count - 1, FALLING, SOLID)], 1)
    return Samples.at(rays, torch.cat([nearest[:, None], entries], 1), ends)


@torch.no_grad()
def whole_ray_samples(
    occupancy: Volume, rays: Rays, sharpness: Scalar, most: int, shifts: Float[Tensor, " rays"]
) -> Samples:
    """At every surface that a ray nears or crosses, until it is opaque or has `most` sections."""
    origins = (rays.origins - occupancy.lower) / occupancy.voxel
    depths, ends = walk(
        occupancy.grid, origins, rays.directions, shifts + 0.5, sharpness * occupancy.spacing, most
    ).unbind(2)
    return Samples.at(rays, depths * occupancy.voxel, ends.long())
