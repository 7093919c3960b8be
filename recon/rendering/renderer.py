"""Volume rendering with a few sections a ray, placed where the shell says the weights are not zero.

Section 0 is the ray's closest pass by the surface; it runs from far away to that minimum of the distance. The others
share the ray's entry into the solid equally by weight. Everywhere else NeuS's opacity is negligible.
"""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.functional import normalize

from recon.fields.sdf import Geometry, SdfField
from recon.geometry.rig import Rays
from recon.kernels.launch import Scalar
from recon.rendering.opacity import composite, log_clarity
from recon.rendering.settings import RendererSettings
from recon.rendering.shell import Shell

_REACH = 5.0  # s * S beyond which the weights count as zero
_FAR = 30.0  # s * S of open space
_FLATTEST = -0.2  # the slope of S that is assumed along rays that enter more obliquely


class Samples(NamedTuple):
    """The sections in use, packed: first the passes, then each entry's in order.

    Off the CPU every ray has all its sections, and `used` tells which count: packing would make the host wait.
    """

    rays: int
    sections: int  # of each entry
    passing: Int[Tensor, " passes"]  # which rays
    entering: Int[Tensor, " entries"]
    points: Float[Tensor, "samples 3"]
    directions: Float[Tensor, "samples 3"]
    enters: Bool[Tensor, " rays"]
    used: Bool[Tensor, " samples"] | None

    def unpack(self, values: Float[Tensor, "samples *shape"], fill: float) -> Float[Tensor, "rays sections *shape"]:
        """With `fill` in the unused sections."""
        if self.used is not None:
            values = torch.where(self.used.view(-1, *[1] * (values.ndim - 1)), values, fill)
        width = 1 + self.sections
        entries = self.entering[:, None] * width + torch.arange(1, width, device=values.device)
        places = torch.cat([self.passing * width, entries.flatten()])
        dense = values.new_full((self.rays * width, *values.shape[1:]), fill).index_copy(0, places, values)
        return dense.unflatten(0, (self.rays, width))

    def at_entries(self, values: Float[Tensor, "samples *shape"]) -> Float[Tensor, "entries *shape"]:
        """The mean over each entry's sections."""
        return values[len(self.passing) :].unflatten(0, (len(self.entering), self.sections)).mean(1)


class Rendering(NamedTuple):
    colour: Float[Tensor, "rays 3"]  # over black
    weights: Float[Tensor, "rays sections"]  # of the object's sections
    log_clear: Float[Tensor, " rays"]  # log(1 - opacity)
    normals: Float[Tensor, "rays 3"]  # summed by weight

    @property
    def opacity(self) -> Float[Tensor, " rays"]:
        return -self.log_clear.expm1()


@torch.no_grad()
def place_samples(
    field: SdfField,
    shell: Shell,
    rays: Rays,
    sharpness: Scalar,
    settings: RendererSettings,
    solid: Bool[Tensor, " rays"] | None = None,
) -> Samples:
    """Rays known to be `solid` that miss get a section at their pass, however far, to draw the surface there."""
    (origins, directions), count, voxel = rays, settings.n_samples, shell.volume.spacing
    reach = _REACH / sharpness + voxel / 4
    hit, slope, nearest, lowest = shell.volume.trace(origins, directions, reach)
    passes = lowest < reach
    if solid is not None:
        passes |= solid & hit.isinf() & nearest.isfinite()
    enters, used = hit.isfinite(), None
    if origins.is_cpu:
        passing, entering = passes.nonzero()[:, 0], enters.nonzero()[:, 0]
    else:
        passing = entering = torch.arange(len(origins), device=origins.device)
        used = torch.cat([passes, enters.repeat_interleave(count)])
        hit, nearest = torch.where(enters, hit, 0), torch.where(passes, nearest, 0)
    hit, slope = hit[entering], slope[entering].clamp(max=_FLATTEST)
    # The shell is coarser than the field's detail: one Newton step reaches the field's own surface.
    error = field.sdf(origins[entering] + hit[:, None] * directions[entering])
    hit -= (error / slope).clamp(-voxel, voxel)
    quantiles = torch.logit((torch.arange(count, device=hit.device) + 0.5) / count)
    depths = torch.cat([nearest[passing], (hit[:, None] - quantiles / (sharpness * slope[:, None])).flatten()])
    owners = torch.cat([passing, entering.repeat_interleave(count)])
    directions = directions.index_select(0, owners)
    points = origins.index_select(0, owners) + depths[:, None] * directions
    return Samples(len(origins), count, passing, entering, points, directions, enters, used)


def render(field: SdfField, colours: nn.Module, samples: Samples, geometry: Geometry, sharpness: Scalar) -> Rendering:
    logits = geometry.sdf * sharpness
    # A far pass must not underflow, nor lose its gradient.
    logits = samples.unpack(logits - (logits.detach() - _FAR / 2).clamp(min=0), _FAR)
    passes, entries = logits.split([1, samples.sections], 1)
    between, far = (entries[:, :-1] + entries[:, 1:]) / 2, torch.full_like(passes, _FAR)
    leaving = torch.cat([passes, between, entries[:, -1:] - _REACH], 1)
    weights, log_clear = composite(log_clarity(torch.cat([far, far, between], 1), leaving))
    normals = normalize(geometry.gradient)
    shown = colours(field.start.to_box(samples.points), normals, samples.directions, geometry.feature)
    summed = (weights[..., None] * samples.unpack(torch.cat([shown, normals.detach()], 1), 0)).sum(1)
    return Rendering(summed[:, :3], weights, log_clear, summed[:, 3:])
