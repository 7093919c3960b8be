"""Everything that training learns."""

from dataclasses import dataclass, field

import torch
from torch import nn

from recon.encoding.encoder import EncoderSettings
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


class Model(nn.Module):
    def __init__(self, settings: ModelSettings, start: Volume, rig: Rig) -> None:
        super().__init__()
        self.settings, self.footprint = settings, rig.footprint
        self.field = SdfField(start, settings.encoder, settings.sdf_network)
        self.colours = ColourField(settings.rendering_network, settings.sdf_network.d_feature)
        self.shell = Shell(start)
        self.rig = rig
        self.exposures = nn.Parameter(torch.zeros(len(rig.centres), 3))  # the log of each photo's gain in each channel

    def gains(self) -> torch.Tensor:
        return (self.exposures - self.exposures.mean(0)).exp()
