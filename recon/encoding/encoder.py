"""PET-NeuS's features, read at PEPS's points. For the planes T_xy, T_yz and T_xz, with PE_b the sinusoids of band b:

    T^b = attention(T) in the band's windows, or T itself in the last band           (attention.py)
    f^b(x, y, z) = T^b_xy(x, y) PE_b(z) + T^b_yz(y, z) PE_b(x) + T^b_xz(x, z) PE_b(y)   (kinds.py)

PEPS reads T^b at (1 + sin(2^i pi x)) / 2 and (1 + cos(2^i pi x)) / 2 as well (peps.py). The bands are concatenated.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from recon.encoding.attention import WindowAttention
from recon.encoding.plan import CUBE, plan_encoder
from recon.encoding.settings import EncoderSettings
from recon.kernels.lookup import lookup
from recon.kernels.lookup_plan import Table

__all__ = ["Encoder", "EncoderSettings", "attending_once"]

Entries = Float[Tensor, "parts nodes features"]


class _Band(nn.Module):
    def __init__(self, table: Table, band: int, settings: EncoderSettings) -> None:
        super().__init__()
        window, is_own = settings.window(band), band == 0 or not settings.shares_table
        self.table = nn.Parameter(torch.zeros(table.shape)) if is_own else None
        self.attention = WindowAttention(table, window, settings.heads, settings.attention_blur) if window else None

    def forward(self, shared: Entries) -> Entries:
        table = shared if self.table is None else self.table
        return table if self.attention is None else self.attention(table)


class Encoder(nn.Module):
    """Features of points in [-1, 1]^d. The arguments are `plan_encoder`'s. The tables start at zero."""

    def __init__(self, settings: EncoderSettings, extent: tuple[float, ...] = CUBE, smooth: bool = True) -> None:
        super().__init__()
        self.plan, self.lookup = plan_encoder(settings, extent, smooth), lookup
        self.bands = nn.ModuleList(_Band(table, band, settings) for band, table in enumerate(self.plan.tables))
        self.attended: list[Entries] | None = None  # within `attending_once`

    @property
    def plain_columns(self) -> slice:
        """The outputs that read no table, and so do not start at zero."""
        return slice(min((t.column for t in self.plan.terms if not t.reads), default=self.plan.columns), None)

    def tables(self) -> list[Entries]:
        """Each band's, after attention."""
        return self.attended or [band(self.bands[0].table) for band in self.bands]

    def forward(
        self, points: Float[Tensor, "n d"], slopes: bool = False
    ) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "axes n columns"]]:
        """The features and, with `slopes`, their derivatives along each axis."""
        if points.shape[1] == 3:
            return self.lookup(self.plan, self.tables(), points, slopes)
        features, jacobian = self.lookup(self.plan, self.tables(), pad(points, (0, 1)), slopes)
        return features, jacobian[:2]


@contextmanager
def attending_once(module: nn.Module, learning: bool = False) -> Iterator[None]:
    """Attention depends on the weights alone, so while they stay the same one result serves every query of `module`."""
    encoders = [part for part in module.modules() if isinstance(part, Encoder) and part.attended is None]
    with torch.set_grad_enabled(learning):
        for encoder in encoders:
            encoder.attended = encoder.tables()
    try:
        yield
    finally:
        for encoder in encoders:
            encoder.attended = None
