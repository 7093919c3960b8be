"""Volume rendering along whole rays: even sections, more where the weights are, and a background beyond."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from recon.baselines.fields import Background, DeepSdf
from recon.fields.settings import BackgroundSettings
from recon.geometry.rig import Rays
from recon.rendering.opacity import composite, log_clarity
from recon.rendering.renderer import Rendering
from recon.rendering.settings import RendererSettings

_FIRST_SHARPNESS = 64  # of the first round of sampling; each round doubles it
_EIKONAL_RADIUS = 1.2

Along = Float[Tensor, "rays samples"]


def section_log_clarity(density: str, sdf: Along, drops: Along, lengths: Along, sharpness: Tensor | float) -> Along:
    """log(1 - alpha) of sections, from S at their middles and how much S `drops` across them."""
    logits, fall = sdf * sharpness, drops * sharpness
    if density == "neus":
        return log_clarity(logits + fall / 2, logits - fall / 2)
    if density == "hf_neus":
        # NeuS's density, s (Psi(S) - 1) dS/dt, taken as constant over the section.
        return -torch.sigmoid(-logits) * fall
    # VolSDF's: the Laplace distribution's CDF at -S, over beta. Written without sign(), whose gradient is zero.
    inside = (-logits).clamp(max=0).exp() / 2 + (1 - logits.clamp(max=0).exp()) / 2
    return -sharpness * inside * lengths


def quantiles(edges: Along, weights: Along, count: int) -> Along:
    """`count` depths that share the weights of the sections between `edges` equally."""
    totals = pad((weights + 1e-5).cumsum(1), (1, 0))
    wanted = (torch.arange(count, device=edges.device) + 0.5) / count * totals[:, -1:]
    after = torch.searchsorted(totals, wanted).clamp(1, edges.shape[1] - 1)
    low, high = totals.gather(1, after - 1), totals.gather(1, after)
    return edges.gather(1, after - 1).lerp(edges.gather(1, after), (wanted - low) / (high - low))


def _points(rays: Rays, depths: Along) -> Float[Tensor, "rays samples 3"]:
    return rays.origins[:, None] + depths[..., None] * rays.directions[:, None]


class WholeRays(nn.Module):
    def __init__(self, settings: RendererSettings, background: BackgroundSettings) -> None:
        super().__init__()
        self.settings, self.background = settings, Background(background) if settings.n_outside else None

    @torch.no_grad()
    def edges(self, field: DeepSdf, rays: Rays, shifts: Float[Tensor, "rays 1"]) -> Along:
        """The ends of the sections within one unit of each ray's closest approach to the origin."""
        count, rounds = self.settings.n_samples, self.settings.up_sample_steps
        steps = torch.arange(count + 1, device=shifts.device) + shifts
        edges = (-(rays.origins * rays.directions).sum(1, keepdim=True) - 1 + 2 * steps / count).clamp(min=0)
        if not (more := self.settings.n_importance // rounds):
            return edges
        sdf = field.sdf(_points(rays, edges).flatten(0, 1)).view(edges.shape)
        for turn in range(rounds):
            lengths, inside = edges.diff(), _points(rays, edges).norm(dim=2) < 1
            slopes = sdf.diff() / (lengths + 1e-5)
            # With the steeper of two slopes, a dip between two samples is not missed.
            drops = (
                -slopes.minimum(pad(slopes[:, :-1], (1, 0))).clamp(max=0) * lengths * (inside[:, 1:] | inside[:, :-1])
            )
            middles, sharpness = (sdf[:, 1:] + sdf[:, :-1]) / 2, _FIRST_SHARPNESS * 2**turn
            added = quantiles(
                edges, composite(section_log_clarity("neus", middles, drops, lengths, sharpness))[0], more
            )
            edges, order = torch.cat([edges, added], 1).sort(1)
            if turn < rounds - 1:
                sdf = torch.cat([sdf, field.sdf(_points(rays, added).flatten(0, 1)).view(added.shape)], 1).gather(
                    1, order
                )
        return edges

    def forward(
        self,
        field: DeepSdf,
        colours: nn.Module,
        rays: Rays,
        shifts: Float[Tensor, "rays 1"],
        annealed: float = 1.0,
        attend: bool = False,
    ) -> tuple[Rendering, Float[Tensor, "n 3"]]:
        """Also the gradients for the eikonal loss. `shifts` move the even samples by -1/2 to 1/2 of their spacing.

        Until `annealed` is 1, slopes lean towards entering, so that no section starts without a gradient.
        """
        edges = self.edges(field, rays, shifts)
        lengths, points = edges.diff(), _points(rays, (edges[:, 1:] + edges[:, :-1]) / 2)
        flat, directions = points.flatten(0, 1), rays.directions.repeat_interleave(points.shape[1], 0)
        geometry, gradients = field.with_gradients(flat, attend)
        slopes = (geometry.gradient * directions).sum(1).view(lengths.shape)
        drops = ((1 - slopes) / 2).relu().lerp((-slopes).relu(), annealed) * lengths
        sdf = geometry.sdf.view(lengths.shape)
        log_clear = section_log_clarity(self.settings.density, sdf, drops, lengths, field.sharpness)
        normals = normalize(geometry.gradient)
        shown = colours(field.start.to_box(flat), normals, directions, geometry.feature).view(points.shape)
        inside = (points.norm(dim=2) < 1) | (self.background is None)
        if self.background is not None:
            log_clear, shown = self._with_background(self.background, rays, shifts, edges, inside, log_clear, shown)
        weights, through = composite(log_clear)
        colour, own = (weights[..., None] * shown).sum(1), weights[:, : inside.shape[1]] * inside
        rendering = Rendering(colour, own, through, (own[..., None] * normals.view(points.shape)).sum(1))
        near = flat.norm(dim=1) < _EIKONAL_RADIUS
        return rendering, torch.cat([gradient[near] for gradient in gradients])

    def _with_background(
        self,
        background: Background,
        rays: Rays,
        shifts: Tensor,
        edges: Along,
        inside: Tensor,
        log_clear: Along,
        shown: Tensor,
    ) -> tuple[Along, Float[Tensor, "rays samples 3"]]:
        """Sections are added at even steps of inverse depth, and all outside the unit sphere go to the background."""
        count = self.settings.n_outside
        shares = 1 - (torch.arange(count, device=edges.device) + 1 + shifts) / (count + 1)
        edges = torch.cat([edges, edges[:, -1:] / shares], 1)
        points, outside = _points(rays, (edges[:, 1:] + edges[:, :-1]) / 2), pad(~inside, (0, count), value=True)
        density, colours = background(points[outside], rays.directions[:, None].expand_as(points)[outside])
        log_clear = pad(log_clear, (0, count)).index_put((outside,), -density * edges.diff()[outside])
        return log_clear, pad(shown, (0, 0, 0, count)).index_put((outside,), colours)
