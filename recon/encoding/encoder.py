"""Bands of tri-planes or 3D grids, each filtered by attention, read at PEPS points and modulated by waves."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.encoding.attention import WindowAttention
from recon.encoding.peps import peps_blocks
from recon.errors import InputError, require_ranges
from recon.kernels.lookup import lookup
from recon.kernels.lookup_plan import IDENTITY, ONE, LookupPlan, Term, cosine, sine
from recon.kernels.simd import WIDTH

_PLANES = ((0, 1, 2), (1, 2, 0), (0, 2, 1))  # a plane's two axes, then its normal
_MOST_WEIGHTS = 2**28


@dataclass(frozen=True)
class EncoderSettings:
    kind: Literal["triplane", "grid"] = "triplane"  # three planes a band, or one 3D grid
    features: int = 8  # channels of each table
    resolutions: tuple[int, ...] = (32, 64, 128, 512)  # one a band, coarse to fine
    attention: bool = True  # self-attention inside windows of the tables
    windows: tuple[int, ...] = (16, 8, 4, 0)  # each band's attention window; 0 for none
    heads: int = 2  # of attention
    peps: bool = True  # read the tables at PEPS's projected points too
    peps_levels: tuple[int, ...] = (0, 3, 3, 0)  # each band's L
    pink_alpha: float = 1.0  # 0 is plain PEPS, 1 pink, 2 Brownian
    peps_decay: float = 0.5  # the gain of each PEPS level over the one before
    modulation: bool = True  # band b is multiplied by the waves of octaves 2b and 2b + 1
    sum_planes: bool = True  # add the three planes' features; false concatenates them
    multires: int = 0  # octaves of the plain positional encoding given to the decoder, after the position itself

    def __post_init__(self) -> None:
        bands = len(self.resolutions)
        sizes = {"resolutions": (2, 4096), "features": (1, 256), "windows": (0, 32), "peps_levels": (0, 10)}
        require_ranges(self, "model.encoder", pink_alpha=(0, 4), peps_decay=(0.01, 4), multires=(0, 12), **sizes)
        if not 0 < bands <= 8 or len(self.windows) != bands or len(self.peps_levels) != bands:
            raise InputError("resolutions, windows and peps_levels must each have one entry a band, for 1 to 8 bands.")
        if sum(size**self.dimensions for size in self.resolutions) * self.features * self.parts > _MOST_WEIGHTS:
            raise InputError(f"The tables would hold over {_MOST_WEIGHTS:,} weights. Lower resolutions or features.")
        if self.attention and any(w and size % w for size, w in zip(self.resolutions, self.windows, strict=True)):
            raise InputError(f"windows {list(self.windows)} must divide resolutions {list(self.resolutions)}.")
        if self.attention and (self.heads < 1 or self.features % self.heads):
            raise InputError(f"heads ({self.heads}) must divide features ({self.features}).")

    @property
    def dimensions(self) -> int:
        return 2 if self.kind == "triplane" else 3

    @property
    def parts(self) -> int:
        return len(_PLANES) if self.kind == "triplane" else 1


def _waves(settings: EncoderSettings, band: int, normal: int, channels: range) -> tuple[tuple[int, int], ...]:
    cycle = [wave(2 * band + step) if settings.modulation else ONE for step in (0, 1) for wave in (sine, cosine)]
    return tuple((normal if settings.kind == "triplane" else at % 3, cycle[at % len(cycle)]) for at in channels)


def plan_encoder(settings: EncoderSettings) -> LookupPlan:
    lanes = math.gcd(settings.features, WIDTH)
    terms: list[Term] = []
    column = 0
    for band, levels in enumerate(settings.peps_levels):
        for reads in peps_blocks(
            settings.features, levels * settings.peps, settings.pink_alpha, lanes, settings.peps_decay
        ):
            channels = range(column, column + lanes)
            for part, axes in enumerate(_PLANES[: settings.parts]):
                terms.append(Term(column, _waves(settings, band, axes[2], channels), reads, band, part, axes))
                column += lanes * (not settings.sum_planes or part == settings.parts - 1)
    functions = [IDENTITY] + [wave(octave) for octave in range(settings.multires) for wave in (sine, cosine)]
    plain = [(axis, function) for function in functions for axis in range(3)]
    plain += [(0, ONE)] * (-len(plain) % lanes)
    terms += [Term(column + at, tuple(plain[at : at + lanes])) for at in range(0, len(plain), lanes)]
    return LookupPlan(settings.dimensions, settings.resolutions, tuple(terms))


class _Band(nn.Module):
    def __init__(self, settings: EncoderSettings, resolution: int, window: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(settings.parts, resolution**settings.dimensions, settings.features))
        self.attention = None
        if window and settings.attention:
            self.attention = WindowAttention(settings.dimensions, resolution, settings.features, window, settings.heads)
            self.attended = nn.Buffer(torch.zeros_like(self.table))

    def forward(self, attend: bool) -> Float[Tensor, "parts nodes features"]:
        if self.attention is None:
            return self.table
        if not attend:
            return self.table + self.attended
        attended = self.attention(self.table)
        self.attended.copy_(attended.detach())
        return self.table + attended


class Encoder(nn.Module):
    """Features of points in [-1, 1]^3."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.plan = plan_encoder(settings)
        sizes = zip(settings.resolutions, settings.windows, strict=True)
        self.bands = nn.ModuleList(_Band(settings, resolution, window) for resolution, window in sizes)

    def forward(
        self, points: Float[Tensor, "n 3"], slopes: bool = False, attend: bool = False
    ) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "axes n columns"]]:
        """Attention depends on the tables alone: `attend` computes it anew, and other calls reuse the last result."""
        return lookup(self.plan, [band(attend) for band in self.bands], points, slopes)
