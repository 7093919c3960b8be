"""Everything that training learns."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from recon.encoding.encoder import Encoder, EncoderSettings, attending_once
from recon.errors import InputError, require_ranges
from recon.extensions import ENCODER, SAMPLER, Code, Extensions, is_code
from recon.fields.background import Background
from recon.fields.colour import Appearance, DeepColour, PlaneColour
from recon.fields.deep_sdf import DeepSdf
from recon.fields.grid_sdf import GridSdf
from recon.fields.reflectance import Reflectance
from recon.fields.sdf import SdfField
from recon.fields.settings import BackgroundSettings, ColourSettings, SdfSettings, VarianceSettings
from recon.fields.volume import Volume
from recon.geometry.rig import Rays, Rig
from recon.kernels.launch import Scalar
from recon.model.levels import PatchLevels
from recon.rendering.hierarchical import neus_samples
from recon.rendering.occupancy import OccupancyGrid
from recon.rendering.renderer import Rendering, RenderInputs, render
from recon.rendering.samples import Guide, Sampler, Samples
from recon.rendering.settings import RendererSettings
from recon.rendering.sparse import surface_samples, whole_ray_samples

NETWORK_NODES = 48  # along a side of the start's grid, where that is only the occupancy grid of a network's own sphere
_SAMPLERS: dict[str, Sampler] = {"surface": surface_samples, "whole": whole_ray_samples, "neus": neus_samples}


@dataclass(frozen=True)
class ModelSettings:
    start: Literal["stereo", "hull", "sphere"] = "stereo"  # depth maps inside the masks' hull, that hull, or a sphere
    start_resolution: int = 160  # the starting surface's grid has about the cube of this many nodes
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    sdf_network: SdfSettings = field(default_factory=SdfSettings)
    rendering_network: ColourSettings = field(default_factory=ColourSettings)
    neus_renderer: RendererSettings = field(default_factory=RendererSettings)
    nerf: BackgroundSettings = field(default_factory=BackgroundSettings)
    variance_network: VarianceSettings = field(default_factory=VarianceSettings)

    def __post_init__(self) -> None:
        require_ranges(self, "model", start_resolution=(24, 320))
        if self.rendering_network.d_feature not in (None, self.sdf_network.d_out - 1):
            raise InputError("model.rendering_network.d_feature must be model.sdf_network.d_out - 1. Change one.")

    @property
    def is_own_sphere(self) -> bool:
        """Whether the field is a network that starts as a sphere by itself."""
        return self.start == "sphere" and self.sdf_network.kind == "mlp"

    @property
    def is_light(self) -> bool:
        """Whether a step is quick, and of the same shapes every time. NeuS's networks and sampler make it neither."""
        return self.sdf_network.kind != "mlp" and self.neus_renderer.sampler != "neus"


@dataclass(frozen=True)
class ModelFrame:
    """What a model keeps of its capture, whose fields the first three are, and of how it began."""

    names: tuple[str, ...]
    to_world: Float[np.ndarray, "4 4"]
    support: Float[np.ndarray, " 4"] | None
    is_shaped: bool = False  # whether stereo left the shape open, so that rendering had to find it
    is_hurried: bool = False  # whether a limit on steps or time cut that short, which no later training makes up for
    is_baked: bool = False  # whether it comes from format 1, whose attention is now part of its tables


def _own_encoder(given: Code, name: str) -> nn.Module:
    """A module is copied, since training moves its weights and may have to begin again."""
    encoder = deepcopy(given) if isinstance(given, nn.Module) else given()
    if not isinstance(encoder, nn.Module):
        raise InputError(f"{ENCODER} is {name}, which gives no torch.nn.Module. Give a module, or its class.")
    return encoder


def _encoder(settings: ModelSettings, frame: ModelFrame, extensions: Extensions) -> nn.Module:
    own = settings.encoder
    if is_code(own.kind):
        return _own_encoder(extensions.get(own.kind, ENCODER), own.kind)
    if frame.is_baked:
        own = replace(own, attention=False, bands_shared=False)
    # A deep network is given the position in its own encoding.
    return Encoder(replace(own, position=own.position and settings.sdf_network.kind != "mlp"))


def _field(
    settings: ModelSettings, start: Volume, frame: ModelFrame, extensions: Extensions
) -> SdfField | DeepSdf | GridSdf:
    network = settings.sdf_network
    if network.kind == "residual":
        return SdfField(start, _encoder(settings, frame, extensions), network)
    return DeepSdf(
        start, None if network.d_in else _encoder(settings, frame, extensions), network, settings.is_own_sphere
    )


def _appearance(settings: ModelSettings, box: Volume, frame: ModelFrame) -> Appearance:
    own, features = settings.rendering_network, settings.sdf_network.d_out - 1
    if own.kind == "reflectance" or (own.kind == "auto" and frame.is_shaped):
        return Reflectance(
            own, box, None if frame.support is None else torch.tensor(frame.support, dtype=torch.float32)
        )
    return DeepColour(own, features) if own.kind == "mlp" else PlaneColour(own, features)


class Model(nn.Module):
    """Its points are in the unit sphere's frame, unless a method says otherwise."""

    def __init__(
        self,
        settings: ModelSettings,
        start: Volume,
        rig: Rig,
        frame: ModelFrame,
        grid: GridSdf | None = None,
        extensions: Extensions = Extensions(),
    ) -> None:
        """`grid` takes the place of the field that `settings` describe."""
        super().__init__()
        self.settings, self.frame, self.rig, self.extensions = settings, frame, rig, extensions
        self.field = _field(settings, start, frame, extensions) if grid is None else grid
        self.colours = _appearance(settings, start, frame)
        self.occupancy = OccupancyGrid(start if grid is None else grid.base)
        self.background = Background(settings.nerf) if settings.neus_renderer.n_outside else None
        variance = settings.variance_network
        self.variance = nn.Parameter(torch.tensor(variance.init_val)) if variance.learned else None
        self.exposures = nn.Parameter(torch.zeros(len(frame.names), 3))  # the log of each photo's gain in each channel
        self.levels = PatchLevels()
        self.sharpness = 1 / rig.footprint  # NeuS's s, as training schedules it, unless it is learned

    @property
    def device(self) -> torch.device:
        return self.exposures.device

    @property
    def needs_occupancy(self) -> bool:
        """To be rendered."""
        return self.settings.neus_renderer.sampler != "neus" or isinstance(self.colours, Reflectance)

    def groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters, by the optimiser's groups."""
        groups: dict[str, list[nn.Parameter]] = {
            "tables": [],
            "attention": [],
            "decoder": [] if self.variance is None else [self.variance],
            "exposures": [self.exposures],
            "poses": [self.rig.corrections],
        }
        for name, weights in self.field.named_parameters():
            is_table = name.startswith(("encoder", "levels"))
            groups["attention" if ".attention." in name else "tables" if is_table else "decoder"].append(weights)
        for name, parameters in self.colours.groups().items():
            groups[name] = groups.get(name, []) + parameters
        groups["colour"] += [] if self.background is None else self.background.parameters()
        return groups

    def gains(self) -> Float[Tensor, "views 3"]:
        return (self.exposures - self.exposures.mean(0)).exp()

    def scene(self, scheduled: Scalar) -> RenderInputs:
        """With the `scheduled` s, unless that is learned."""
        sharpness = scheduled if self.variance is None else (10 * self.variance).exp().clamp(max=1e6)
        parts = self.colours, self.background, self.field.start, self.occupancy.volume
        return RenderInputs(self.settings.neus_renderer, sharpness, *parts)

    @torch.no_grad()
    def advance(self, progress: float, sharpness: float) -> None:
        """Follow training's schedules."""
        self.sharpness = sharpness
        if isinstance(self.field, DeepSdf):
            self.field.progress.fill_(progress)
            self.field.sharpness.fill_(self.scene(sharpness).sharpness)

    @torch.no_grad()
    def sample(
        self, rays: Rays, sharpness: Scalar, shifts: Float[Tensor, " rays"], solid: Bool[Tensor, " rays"] | None = None
    ) -> Samples:
        """The arguments are as in `Guide`."""
        settings = self.settings.neus_renderer
        sampler = _SAMPLERS.get(settings.sampler) or self.extensions.get(settings.sampler, SAMPLER)
        return sampler(rays, Guide(self.field.sdf, self.occupancy.volume, sharpness, shifts, settings, solid))

    def forward(self, rays: Rays, gains: Float[Tensor, " 3"] | None = None) -> Rendering:
        """With one photo's `gains`, or else at the photos' mean exposure."""
        gains = torch.ones_like(rays.origins) if gains is None else gains.expand_as(rays.origins)
        scene = self.scene(self.sharpness)
        with attending_once(self, torch.is_grad_enabled()):
            samples = self.sample(rays, scene.sharpness, rays.origins.new_zeros(len(rays.origins)))
            return render(scene, samples, self.field(samples.points), gains)

    @torch.no_grad()
    def render(self, rays: Rays, gains: Float[Tensor, " 3"] | None = None) -> Rendering:
        """Without gradients."""
        return self(rays, gains)

    def from_world(self, points: Float[np.ndarray, "n 3"]) -> Float[Tensor, "n 3"]:
        """Points of the capture's world frame, in the model's own and on its device."""
        to_sphere = np.linalg.inv(self.frame.to_world)
        return torch.tensor(points @ to_sphere[:3, :3].T + to_sphere[:3, 3], dtype=torch.float32, device=self.device)

    def world_distance(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        """The signed distance in the capture's world frame. It is exact only near the surface."""
        inside = self.from_world(points)
        distances = self.field.sdf(inside) + self.field.start.beyond(inside).norm(dim=1)
        return distances.cpu().numpy() * np.linalg.norm(self.frame.to_world[:3, 0])
