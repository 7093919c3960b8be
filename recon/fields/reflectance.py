"""Colour as paint under light, plus a reflection of the room. In linear radiance, with v the ray and n the normal:

    L = paint(x) shading(n) (1 - g) + (F(x) + (1 - F(x)) g) environment(v mirrored at n),    g = gloss(x) (1 + n.v)^5

The light is shared by the whole surface, so shading and highlights tell its normals instead of denting it.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import normalize

from recon.encoding.encoder import Encoder, EncoderSettings
from recon.fields.colour import Appearance, RaySurface, mirror
from recon.fields.mlp import Mlp
from recon.fields.sdf import linearised
from recon.fields.settings import ColourSettings
from recon.fields.volume import Volume
from recon.kernels.launch import in_use

_CHANNELS = 8
# Logarithms and logits at the start: grey paint, and a dielectric's F, its gloss and the room's brightness.
_FIRST_PAINT, _FIRST_MATERIAL = (-1.0,) * 3, (-3.0, -3.0, -3.0, 2.0, -0.5, 0.0, 0.0, 0.0)
_BRIGHTEST, _GAMMA = 6.0, 2.2
_LIFT = 0.7  # voxels from the surface at which mirrored rays begin


class _Tables(nn.Module):
    """The sum of tables at several resolutions, differentiable in the point too."""

    def __init__(self, resolutions: tuple[int, ...], kind: str = "grid") -> None:
        super().__init__()
        plain = {"attention": False, "peps": False, "modulation": False, "position": False}
        self.encoder = Encoder(EncoderSettings(kind, _CHANNELS, resolutions, **plain))  # type: ignore[arg-type]
        self.summing = nn.Buffer(torch.eye(_CHANNELS).repeat(len(resolutions), 1), persistent=False)

    def forward(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 8"]:
        values, slopes = self.encoder(points.detach(), points.requires_grad)
        values = values @ self.summing
        return linearised(values, slopes.detach() @ self.summing, points) if points.requires_grad else values


class Reflectance(Appearance):
    def __init__(self, settings: ColourSettings, box: Volume, support: Float[Tensor, " 4"] | None) -> None:
        super().__init__()
        self.to_box = box.to_box
        self.support = None if support is None else nn.Buffer(support, persistent=False)
        self.paint, self.material = _Tables(settings.paint_grids), _Tables(settings.paint_grids[:1])
        self.fine_paint = _Tables(settings.resolutions, "triplane") if settings.resolutions else None
        self.shading, self.environment = _Tables(settings.shading_grids), _Tables(settings.environment_grids)
        self.mean_paint, self.mean_material = (
            nn.Parameter(torch.tensor(first)) for first in (_FIRST_PAINT, _FIRST_MATERIAL)
        )
        # What the formula lacks: rough lobes, and light that differs from place to place.
        self.correction = Mlp([3 * _CHANNELS + 7, *[settings.d_hidden] * settings.n_layers, 3], torch.relu)
        nn.init.zeros_(self.correction.layers[-1].weight)
        nn.init.zeros_(self.correction.layers[-1].bias)

    def groups(self) -> dict[str, list[nn.Parameter]]:
        paints = [self.paint, self.material, *([] if self.fine_paint is None else [self.fine_paint])]
        return {
            "paint": [self.mean_paint, self.mean_material, *nn.ModuleList(paints).parameters()],
            "light": [*self.shading.parameters(), *self.environment.parameters()],
            "colour": list(self.correction.parameters()),
        }

    def forward(self, points: Float[Tensor, "n 3"], *_: Tensor) -> Float[Tensor, "n 3"]:
        paint = self.paint(points) if self.fine_paint is None else self.paint(points) + self.fine_paint(points)
        return (paint[:, :3] + self.mean_paint).clamp(max=_BRIGHTEST).exp()

    def shade(self, surface: RaySurface, gains: Float[Tensor, "rays 3"], solid: Volume) -> Float[Tensor, "rays 3"]:
        light = self._radiance(surface, self._mirrored_object(surface, solid)) * gains + 1e-4
        # Cameras roll highlights off, where plain gamma would clip them.
        return (light * (1 + light.square()).rsqrt()).log().div(_GAMMA).exp()

    def _radiance(self, surface: RaySurface, own: tuple[Tensor, Tensor] | None = None) -> Float[Tensor, "rays 3"]:
        """`own` says which rays mirror the object itself instead of the room, and its radiance there."""
        points, normals, directions, paint = surface
        grazing = (1 + (normals * directions).sum(1, keepdim=True)).clamp(0, 1)
        mirrored = self._from_origin(points, mirror(directions, normals))
        material, shading, room = self.material(self.to_box(points)), self.shading(normals), self.environment(mirrored)
        correction = self.correction(torch.cat([material, shading, room, normals, mirrored, grazing], 1))
        head_on, gloss, brightness, _ = (material + self.mean_material).split([3, 1, 1, 3], 1)
        reflected = (room[:, :3] + correction + brightness).clamp(max=_BRIGHTEST).exp()
        if own is not None:
            reflected = torch.where(*own, reflected)
        diffuse = paint * shading[:, :3].clamp(max=_BRIGHTEST).exp()
        return (diffuse + head_on.sigmoid() * reflected).lerp(reflected, gloss.sigmoid() * grazing**5)

    def _from_origin(self, points: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """The table is near, so where rays meet it they are looked up by that place's direction from the origin."""
        if self.support is None:
            return directions
        up, heights = self.support[:3], (points @ self.support[:3] + self.support[3]).clamp(min=0.01)
        return normalize(directions + ((-directions @ up).clamp(min=0) / heights)[:, None] * points)

    @torch.no_grad()
    def _mirrored_object(self, surface: RaySurface, solid: Volume) -> tuple[Tensor, Tensor]:
        """Which rays meet the object again, and what they see."""
        origins = surface.points + surface.normals * (_LIFT * solid.spacing)
        directions = mirror(surface.directions, surface.normals)
        depths = solid.trace(origins, directions, 0)[0]
        meets = depths.isfinite() & (depths > 0)
        chosen = in_use(meets)
        points = (origins + torch.where(meets, depths, 0)[:, None] * directions)[chosen]
        there = RaySurface(points, normalize(solid(points)[1]), directions[chosen], self(self.to_box(points)))
        return meets[:, None], torch.zeros_like(origins).index_copy(0, chosen, self._radiance(there))
