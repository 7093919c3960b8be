"""Everything that training learns."""

from dataclasses import dataclass, field

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.baselines.fields import DeepColour, DeepSdf
from recon.baselines.renderer import WholeRays
from recon.encoding.encoder import EncoderSettings
from recon.errors import InputError, require_ranges
from recon.fields.colour import ColourField
from recon.fields.sdf import SdfField
from recon.fields.settings import BackgroundSettings, ColourSettings, SdfSettings, VarianceSettings
from recon.fields.volume import Volume
from recon.geometry.rig import Rays, Rig
from recon.rendering.renderer import Rendering, place_samples, render
from recon.rendering.settings import RendererSettings
from recon.rendering.shell import Shell
from recon.training.levels import Levels


@dataclass(frozen=True)
class ModelSettings:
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
        sdf, renderer = self.sdf_network, self.neus_renderer
        only_for_baselines = {
            "sdf_network.d_in": sdf.d_in,
            "sdf_network.multires": sdf.multires,
            "sdf_network.skip_in": sdf.skip_in,
            "neus_renderer.n_importance": renderer.n_importance,
            "neus_renderer.n_outside": renderer.n_outside,
            "neus_renderer.density": renderer.density != "neus",
        }
        if not self.published and (key := next((key for key, used in only_for_baselines.items() if used), None)):
            raise InputError(f"model.{key} is for the baselines. Unset it, or start from a conf such as neus.")

    @property
    def published(self) -> bool:
        """Whether this is one of the baselines."""
        return self.sdf_network.geometric_init


@dataclass(frozen=True)
class Frame:
    """What a model keeps of its capture, whose fields these are."""

    names: tuple[str, ...]
    to_world: Float[np.ndarray, "4 4"]
    support: Float[np.ndarray, " 4"] | None


class Model(nn.Module):
    """Its points are in the unit sphere's frame, unless a method says otherwise."""

    def __init__(self, settings: ModelSettings, start: Volume, rig: Rig, frame: Frame) -> None:
        super().__init__()
        self.settings, self.frame, self.rig = settings, frame, rig
        self.field: SdfField | DeepSdf
        self.colours: ColourField | DeepColour
        self.sampler: Shell | WholeRays
        features = settings.sdf_network.d_out - 1
        if settings.published:
            self.field = DeepSdf(start, settings.encoder, settings.sdf_network, settings.variance_network)
            self.colours = DeepColour(settings.rendering_network, features)
            self.sampler = WholeRays(settings.neus_renderer, settings.nerf)
        else:
            self.field = SdfField(start, settings.encoder, settings.sdf_network)
            self.colours = ColourField(settings.rendering_network, features)
            self.sampler = Shell(start)
        self.exposures = nn.Parameter(torch.zeros(len(frame.names), 3))  # the log of each photo's gain in each channel
        self.trusted = nn.Buffer(torch.ones(len(frame.names), dtype=torch.bool))  # the photos that rays are drawn from
        self.levels = Levels()
        self.sharpness = 1 / rig.footprint  # NeuS's s, which training schedules; the baselines learn their own

    @property
    def device(self) -> torch.device:
        return self.exposures.device

    def gains(self) -> Float[Tensor, "views 3"]:
        return (self.exposures - self.exposures.mean(0)).exp()

    @torch.no_grad()
    def render(self, rays: Rays) -> Rendering:
        if isinstance(self.sampler, WholeRays):
            return self.sampler(self.field, self.colours, rays, rays.origins.new_zeros(len(rays.origins), 1))[0]
        assert isinstance(self.field, SdfField)
        samples = place_samples(self.field, self.sampler, rays, self.sharpness, self.settings.neus_renderer)
        return render(self.field, self.colours, samples, self.field(samples.points), self.sharpness)

    def world_distance(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        """The signed distance in the capture's world frame. It is exact only near the surface."""
        to_sphere = np.linalg.inv(self.frame.to_world)
        inside = torch.tensor(points @ to_sphere[:3, :3].T + to_sphere[:3, 3], dtype=torch.float32, device=self.device)
        start = self.field.start
        beyond = (inside - inside.clamp(start.lower, start.lower + start.extent)).norm(dim=1)
        return (self.field.sdf(inside) + beyond).cpu().numpy() / np.linalg.norm(to_sphere[0, :3])
