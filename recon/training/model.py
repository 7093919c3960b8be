"""Everything that training learns."""

from dataclasses import dataclass, field

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.encoding.encoder import EncoderSettings
from recon.errors import require_ranges
from recon.fields.colour import ColourField, ColourSettings
from recon.fields.sdf import SdfField, SdfSettings
from recon.fields.volume import Volume
from recon.geometry.rig import Rig
from recon.rendering.renderer import RendererSettings
from recon.rendering.shell import Shell


@dataclass(frozen=True)
class ModelSettings:
    start_resolution: int = 160  # the starting surface's grid has about the cube of this many nodes
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    sdf_network: SdfSettings = field(default_factory=SdfSettings)
    rendering_network: ColourSettings = field(default_factory=ColourSettings)
    neus_renderer: RendererSettings = field(default_factory=RendererSettings)

    def __post_init__(self) -> None:
        require_ranges(self, "model", start_resolution=(24, 320))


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
        self.field = SdfField(start, settings.encoder, settings.sdf_network)
        self.colours = ColourField(settings.rendering_network, settings.sdf_network.d_feature)
        self.shell = Shell(start)
        self.exposures = nn.Parameter(torch.zeros(len(frame.names), 3))  # the log of each photo's gain in each channel
        self.sharpness = 1 / rig.footprint  # NeuS's s, which training schedules

    @property
    def device(self) -> torch.device:
        return self.exposures.device

    def gains(self) -> Float[Tensor, "views 3"]:
        return (self.exposures - self.exposures.mean(0)).exp()

    def world_distance(self, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        """The signed distance in the capture's world frame. It is exact only near the surface."""
        to_sphere = np.linalg.inv(self.frame.to_world)
        inside = torch.tensor(points @ to_sphere[:3, :3].T + to_sphere[:3, 3], dtype=torch.float32, device=self.device)
        start = self.field.start
        beyond = (inside - inside.clamp(start.lower, start.lower + start.extent)).norm(dim=1)
        return (self.field.sdf(inside) + beyond).cpu().numpy() / np.linalg.norm(to_sphere[0, :3])
