"""Volume rendering: what the samples of any sampler add up to."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize, pad

from recon.fields.background import Background
from recon.fields.colour import Appearance, RaySurface
from recon.fields.sdf import FieldValues
from recon.fields.volume import Volume
from recon.kernels.launch import Scalar
from recon.kernels.walk import FALLING, PASSING, SOLID
from recon.rendering.opacity import FLATTEST, REACH, composite, log_transmittance_between, section_log_transmittance
from recon.rendering.samples import Along, Samples
from recon.rendering.settings import RendererSettings

_FAR = 30.0  # s * S of open space


class RenderInputs(NamedTuple):
    """All that a rendering depends on, but for the field's values at the samples."""

    settings: RendererSettings
    sharpness: Scalar  # NeuS's s
    colours: Appearance
    background: Background | None
    box: Volume  # the field's
    occupancy: Volume
    annealed: float = 1.0  # until this is 1, slopes lean towards entering, so that no section starts without a gradient
    shading: Scalar = 1.0  # the share of the colours' gradient that reaches the normals


class Rendering(NamedTuple):
    """All of it is differentiable in the model's weights. Lengths are those of the unit sphere's frame."""

    colour: Float[Tensor, "rays 3"]  # over the background, or else over black
    own_colour: Float[Tensor, "rays 3"]  # the object's, as if it were opaque
    weights: Along  # of the object's sections
    log_transmittance: Float[Tensor, " rays"]  # log(1 - opacity), of the object and the background together
    samples: Samples
    geometry: FieldValues  # the field at the samples

    @property
    def opacity(self) -> Float[Tensor, " rays"]:
        return -self.log_transmittance.expm1()

    @property
    def normals(self) -> Float[Tensor, "rays 3"]:
        """Unit vectors, or zero where a ray has no weight."""
        return normalize(self.samples.mean(self.weights, normalize(self.geometry.gradient)), eps=1e-3)

    @property
    def depth(self) -> Float[Tensor, " rays"]:
        """The mean distance along each ray to the object, by the weights; zero where it has none.

        Sections that follow S are too few to move their mean, so each stands for where its tangent plane meets the ray.
        """
        samples, (sdf, gradient, *_) = self.samples, self.geometry
        origins, directions = (part.index_select(0, samples.owners) for part in samples.rays)
        depths = ((samples.points - origins) * directions).sum(1)
        if samples.edges is None:
            slopes = (gradient.detach() * directions).sum(1).clamp(max=FLATTEST)
            depths = depths - sdf / slopes * (samples.pack(samples.ends) != PASSING)
        return samples.mean(self.weights, depths[:, None])[:, 0]


def _following_transmittance(samples: Samples, logits: Float[Tensor, " samples"]) -> Along:
    """log(1 - alpha) of sections that follow S: they meet half-way, and each run of them comes from far away."""
    # A far pass must not underflow, nor lose its gradient.
    logits, ends = samples.unpack(logits - (logits.detach() - _FAR / 2).clamp(min=0), _FAR), samples.ends
    beyond = torch.cat([(logits[:, :-1] + logits[:, 1:]) / 2, logits[:, -1:]], 1)
    beyond = torch.where((ends == FALLING) & pad(ends[:, 1:] > 0, (0, 1)), beyond, logits)
    entering = pad(torch.where(ends == FALLING, beyond, _FAR)[:, :-1], (1, 0), value=_FAR)
    leaving = torch.where(ends == SOLID, logits - REACH, torch.where(ends == PASSING, logits, beyond))
    return log_transmittance_between(entering, leaving)


def _tiling_transmittance(scene: RenderInputs, samples: Samples, geometry: FieldValues, lengths: Along) -> Along:
    """log(1 - alpha) of sections of known lengths, over which S follows its gradient."""
    slopes = samples.unpack((geometry.gradient * samples.rays.directions[samples.owners]).sum(1), 0)
    drops = ((1 - slopes) / 2).relu().lerp((-slopes).relu(), scene.annealed) * lengths
    return section_log_transmittance(
        scene.settings.density, samples.unpack(geometry.sdf, 0), drops, lengths, scene.sharpness
    )


def _with_background(
    background: Background, samples: Samples, edges: Along, log_transmittance: Along
) -> tuple[Along, Float[Tensor, " rays"], Float[Tensor, "rays 3"]]:
    """The object's weights, what passes everything, and the background's light. It has all beyond the unit sphere."""
    (origins, directions), own = samples.rays, log_transmittance.shape[1]
    points = origins[:, None] + (edges[:, 1:, None] + edges[:, :-1, None]) / 2 * directions[:, None]
    outside = pad(points[:, :own].norm(dim=2) >= 1, (0, points.shape[1] - own), value=True)
    density, colours = background(points[outside], directions[:, None].expand_as(points)[outside])
    log_transmittance = pad(log_transmittance, (0, points.shape[1] - own)).index_put(
        (outside,), -density * edges.diff()[outside]
    )
    weights, through = composite(log_transmittance)
    light = torch.zeros_like(origins).index_add(0, outside.nonzero()[:, 0], weights[outside][:, None] * colours)
    return (weights * ~outside)[:, :own], through, light


def render(scene: RenderInputs, samples: Samples, geometry: FieldValues, gains: Float[Tensor, "rays 3"]) -> Rendering:
    """`geometry` is the field at the samples' points, and `gains` are the exposures of the rays' photos."""
    if samples.edges is None:
        log_transmittance = _following_transmittance(samples, geometry.sdf * scene.sharpness)
    else:
        log_transmittance = _tiling_transmittance(
            scene, samples, geometry, samples.edges.diff()[:, : samples.ends.shape[1]]
        )
    if scene.background is None or samples.edges is None:
        (weights, through), behind = composite(log_transmittance), gains.new_zeros(())
    else:
        weights, through, behind = _with_background(scene.background, samples, samples.edges, log_transmittance)

    normals, directions = normalize(geometry.gradient), samples.rays.directions
    normals = normals.detach().lerp(normals, scene.shading)
    boxed = scene.box.to_box(samples.points)
    values = scene.colours(boxed, normals, directions.index_select(0, samples.owners), geometry.feature)
    points, normals, values = samples.mean(weights, torch.cat([samples.points, normals, values], 1)).tensor_split(
        [3, 6], 1
    )
    surface = RaySurface(points.detach(), normalize(normals, eps=1e-3), directions, values)
    own = scene.colours.shade(surface, gains, scene.occupancy)
    colour = own * weights.sum(1, keepdim=True) + behind * gains
    return Rendering(colour, own, weights, through, samples, geometry)
