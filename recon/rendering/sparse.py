"""Samplers that put a few sections where the occupancy grid says that the weights are not zero."""

import torch

from recon.geometry.rig import Rays
from recon.kernels.launch import in_use
from recon.kernels.walk import FALLING, PASSING, SOLID, walk
from recon.rendering.opacity import FLATTEST, REACH
from recon.rendering.samples import Guide, Samples

_FEWEST_WHOLE = 8  # sections


def surface_samples(rays: Rays, guide: Guide) -> Samples:
    """One section at each ray's closest pass, and `n_samples` that share its entry into the solid equally by weight.

    Rays known to be `solid` that miss get a section at their pass, however far, to draw the surface there.
    """
    (distance, occupancy, sharpness, _, _, solid), count = guide, guide.settings.n_samples
    reach = REACH / sharpness + occupancy.spacing / 4
    hit, slope, nearest, lowest = occupancy.trace(*rays, reach)
    enters, passes = hit.isfinite(), lowest < reach
    if solid is not None:
        passes |= solid & ~enters & nearest.isfinite()
    hit, slope = torch.where(enters, hit, 0), slope.clamp(max=FLATTEST)
    # The occupancy grid is coarser than the field's detail: one Newton step reaches the field's own surface.
    chosen = in_use(enters)
    error = distance((rays.origins + hit[:, None] * rays.directions)[chosen])
    hit[chosen] -= (error / slope[chosen]).clamp(-occupancy.spacing, occupancy.spacing)
    order = torch.arange(count, device=hit.device)
    entries = hit[:, None] - torch.logit((order + 0.5) / count) / (sharpness * slope[:, None])
    ends = torch.cat([passes[:, None] * PASSING, enters[:, None] * torch.where(order < count - 1, FALLING, SOLID)], 1)
    return Samples.at(rays, torch.cat([nearest[:, None], entries], 1), ends)


def whole_ray_samples(rays: Rays, guide: Guide) -> Samples:
    """Sections at every surface that a ray nears or crosses, until it is opaque or has `n_samples` of them."""
    occupancy, most = guide.occupancy, max(guide.settings.n_samples, _FEWEST_WHOLE)
    origins, sharpness = (rays.origins - occupancy.lower) / occupancy.voxel, guide.sharpness * occupancy.spacing
    depths, ends = walk(occupancy.grid, origins, rays.directions, guide.shifts + 0.5, sharpness, most).unbind(2)
    return Samples.at(rays, depths * occupancy.voxel, ends.long())
