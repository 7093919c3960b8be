"""NeuS's sampler: even sections along the whole ray, more where the weights are, and a background's beyond."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from recon.geometry.rig import Rays
from recon.rendering.opacity import composite, section_log_transmittance
from recon.rendering.samples import Along, Distance, Guide, Samples
from recon.rendering.settings import RendererSettings

_FIRST_SHARPNESS = 64  # of the first round of sampling; each round doubles it


def quantiles(edges: Along, weights: Along, count: int) -> Along:
    """`count` depths that share the weights of the sections between `edges` equally."""
    totals = pad((weights + 1e-5).cumsum(1), (1, 0))
    wanted = (torch.arange(count, device=edges.device) + 0.5) / count * totals[:, -1:]
    after = torch.searchsorted(totals, wanted).clamp(1, edges.shape[1] - 1)
    low, high = totals.gather(1, after - 1), totals.gather(1, after)
    return edges.gather(1, after - 1).lerp(edges.gather(1, after), (wanted - low) / (high - low))


def _points(rays: Rays, depths: Along) -> Float[Tensor, "rays samples 3"]:
    return rays.origins[:, None] + depths[..., None] * rays.directions[:, None]


def _edges(distance: Distance, rays: Rays, settings: RendererSettings, shifts: Float[Tensor, "rays 1"]) -> Along:
    """The ends of the sections within one unit of each ray's closest approach to the origin."""
    count, rounds = settings.n_samples, settings.up_sample_steps
    steps = torch.arange(count + 1, device=shifts.device) + shifts
    edges = (-(rays.origins * rays.directions).sum(1, keepdim=True) - 1 + 2 * steps / count).clamp(min=0)
    if not (more := settings.n_importance // rounds):
        return edges
    sdf = distance(_points(rays, edges).flatten(0, 1)).view(edges.shape)
    for turn in range(rounds):
        lengths, inside = edges.diff(), _points(rays, edges).norm(dim=2) < 1
        slopes = sdf.diff() / (lengths + 1e-5)
        # With the steeper of two slopes, a dip between two samples is not missed.
        drops = -slopes.minimum(pad(slopes[:, :-1], (1, 0))).clamp(max=0) * lengths * (inside[:, 1:] | inside[:, :-1])
        middles, sharpness = (sdf[:, 1:] + sdf[:, :-1]) / 2, _FIRST_SHARPNESS * 2**turn
        added = quantiles(
            edges, composite(section_log_transmittance("neus", middles, drops, lengths, sharpness))[0], more
        )
        edges, order = torch.cat([edges, added], 1).sort(1)
        if turn < rounds - 1:
            sdf = torch.cat([sdf, distance(_points(rays, added).flatten(0, 1)).view(added.shape)], 1).gather(1, order)
    return edges


def neus_samples(rays: Rays, guide: Guide) -> Samples:
    """A background's sections follow the object's, in even steps of inverse depth."""
    shifts, count = guide.shifts[:, None], guide.settings.n_outside
    edges = _edges(guide.distance, rays, guide.settings, shifts)
    shares = 1 - (torch.arange(count, device=edges.device) + 1 + shifts) / (count + 1)
    return Samples.between(rays, torch.cat([edges, edges[:, -1:] / shares], 1), count)
