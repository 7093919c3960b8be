"""Volume rendering with a few sections a ray, placed where the shell says the weights are not zero.

Section 0 is the ray's closest pass by the surface; it runs from far away to that minimum of the distance. The others
share the ray's entry into the solid equally by weight. Everywhere else NeuS's opacity is negligible.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from recon.fields.colour import ColourField
from recon.fields.sdf import Geometry, SdfField
from recon.geometry.rig import Rays
from recon.rendering.opacity import composite, log_clarity
from recon.rendering.shell import Shell

_REACH = 5.0  # s * S beyond which the weights count as zero
_FAR = 30.0  # s * S of open space


@dataclass(frozen=True)
class RendererSettings:
    n_samples: int = 1  # sections where a ray enters the solid


class Samples(NamedTuple):
    """The sections in use, packed: first the passes, then each entry's in order."""

    passing: Int[Tensor, " passes"]  # which rays
    entering: Int[Tensor, " entries"]
    points: Float[Tensor, "samples 3"]
    directions: Float[Tensor, "samples 3"]


class Rendering(NamedTuple):
    colour: Float[Tensor, "rays 3"]  # over black
    weights: Float[Tensor, "rays sections"]
    log_clear: Float[Tensor, " rays"]  # log(1 - opacity)
    normals: Float[Tensor, "samples 3"]


def place_samples(
    field: SdfField, shell: Shell, rays: Rays, sharpness: float, count: int, solid: Bool[Tensor, " rays"] | None = None
) -> Samples:
    """Rays known to be `solid` that miss get a section at their pass, however far that is, to draw the surface there."""
    with torch.no_grad():
        origins, directions = rays
        voxel = float(shell.volume.voxel)
        reach = _REACH / sharpness + voxel / 4
        hit, slope, nearest, lowest = shell.volume.trace(origins, directions, reach)
        passes = lowest < reach
        if solid is not None:
            passes |= solid & hit.isinf() & nearest.isfinite()
        passing, entering = passes.nonzero()[:, 0], hit.isfinite().nonzero()[:, 0]
        hit, slope = hit[entering], slope[entering].clamp(max=-0.2)
        # The shell is coarser than the field's detail: one Newton step reaches the field's own surface.
        error = field.sdf(origins[entering] + hit[:, None] * directions[entering])
        hit -= (error / slope).clamp(-voxel, voxel)
        quantiles = torch.logit((torch.arange(count, device=hit.device) + 0.5) / count)
        depths = torch.cat([nearest[passing], (hit[:, None] - quantiles / (sharpness * slope[:, None])).flatten()])
    owners = torch.cat([passing, entering.repeat_interleave(count)])
    directions = directions.index_select(0, owners)
    return Samples(passing, entering, origins.index_select(0, owners) + depths[:, None] * directions, directions)


def unpack(samples: Samples, values: Float[Tensor, "samples *shape"], rays: int, count: int, fill: float) -> Tensor:
    """Packed values as [rays, 1 + count, *shape], with `fill` in the unused sections."""
    entries = samples.entering[:, None] * (1 + count) + torch.arange(1, 1 + count, device=values.device)
    places = torch.cat([samples.passing * (1 + count), entries.flatten()])
    dense = values.new_full((rays * (1 + count), *values.shape[1:]), fill).index_copy(0, places, values)
    return dense.unflatten(0, (rays, 1 + count))


def render(
    field: SdfField, colours: ColourField, samples: Samples, geometry: Geometry, rays: int, count: int, sharpness: float
) -> Rendering:
    logits = geometry.sdf * sharpness
    # A far pass must not underflow, nor lose its gradient.
    logits = unpack(samples, logits - (logits.detach() - _FAR / 2).clamp(min=0), rays, count, _FAR)
    passes, entries = logits.split([1, count], 1)
    between, far = (entries[:, :-1] + entries[:, 1:]) / 2, torch.full_like(passes, _FAR)
    leaving = torch.cat([passes, between, entries[:, -1:] - _REACH], 1)
    weights, log_clear = composite(log_clarity(torch.cat([far, far, between], 1), leaving))
    normals = normalize(geometry.gradient)
    shown = colours(field.start.to_box(samples.points.detach()), normals, samples.directions.detach(), geometry.feature)
    return Rendering((weights[..., None] * unpack(samples, shown, rays, count, 0)).sum(1), weights, log_clear, normals)
