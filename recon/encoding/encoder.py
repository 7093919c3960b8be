"""Bands of tables, each filtered by attention, read at PEPS points and modulated by sinusoids."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from recon.encoding import tiny_cuda
from recon.encoding.attention import WindowAttention
from recon.encoding.plan import CUBE, plan_encoder
from recon.encoding.settings import EncoderSettings
from recon.kernels.lookup import lookup
from recon.kernels.lookup_plan import Table

__all__ = ["Encoder", "EncoderSettings"]


class _Band(nn.Module):
    def __init__(self, table: Table, window: int, heads: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(table.shape))
        self.attention = None
        if window:
            self.attention = WindowAttention(table, window, heads)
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
    """Features of points in [-1, 1]^d. The arguments are `plan_encoder`'s. The tables start at zero."""

    def __init__(self, settings: EncoderSettings, extent: tuple[float, ...] = CUBE, smooth: bool = True) -> None:
        super().__init__()
        self.plan = plan_encoder(settings, extent, smooth)
        tables = enumerate(self.plan.tables)
        self.bands = nn.ModuleList(_Band(table, settings.window(band), settings.heads) for band, table in tables)
        if settings.bands_shared:
            for band in self.bands[1:]:
                band.table = self.bands[0].table

    @property
    def plain_columns(self) -> slice:
        """The outputs that read no table, and so do not start at zero."""
        return slice(min((t.column for t in self.plan.terms if not t.reads), default=self.plan.columns), None)

    def forward(
        self, points: Float[Tensor, "n d"], slopes: bool = False, attend: bool = False
    ) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "axes n columns"]]:
        """Attention depends on the tables alone: `attend` computes it anew, and other calls reuse the last result."""
        tables = [band(attend) for band in self.bands]
        read = tiny_cuda.lookup if tiny_cuda.serves(self.plan, points.device) else lookup
        if points.shape[1] == 3:
            return read(self.plan, tables, points, slopes)
        features, jacobian = read(self.plan, tables, pad(points, (0, 1)), slopes)
        return features, jacobian[:2]
