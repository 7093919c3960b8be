"""The settings of an encoder. `plan.plan_encoder` checks what depends on its kind and on the space that it encodes."""

from dataclasses import dataclass

from recon.errors import InputError, require_ranges

MOST_RESOLUTION = 4096


@dataclass(frozen=True)
class EncoderSettings:
    kind: str = "triplane"  # triplane, grid, hash, lpe, ntc or pe; or [your own](extending.md), as FILE.py:NAME
    features: int = 8  # channels of each table
    resolutions: tuple[int, ...] = (32, 64, 144, 384)  # one a band, coarse to fine; along the longest side
    attention: bool = True  # self-attention inside windows of the tables
    windows: tuple[int, ...] = (8, 4, 0, 0)  # each band's attention window, or one for all; 0 for none
    # every band filters the same table, as in PET-NeuS; false gives each its own; null shares wherever it can
    bands_shared: bool | None = None
    heads: int = 2  # of attention
    attention_blur: float = 0.3  # attention starts as a Gaussian of this deviation, as a share of its window
    peps: bool = True  # read the tables at PEPS's projected points too
    peps_levels: tuple[int, ...] = (0, 3, 0, 0)  # each band's L, or one for all
    pink_alpha: float = 1.0  # 0 is plain PEPS, 1 pink, 2 Brownian
    peps_decay: float = 0.5  # the gain of each PEPS level over the one before
    peps_shared: bool = True  # all of PEPS's points read one table; false gives each its own
    modulation: bool = True  # band b is multiplied by the sinusoids of octaves 2b and 2b + 1
    sum_planes: bool = True  # add the three planes' features; false concatenates them
    position: bool = True  # give the decoder the position itself
    multires: int = 0  # octaves of the plain positional encoding given to the decoder
    log2_hashmap_size: int = 17  # hash: a band's table has at most 2 to this power of nodes
    coarse_features: int = 20  # ntc: channels of every band but the last

    def __post_init__(self) -> None:
        sizes = {"resolutions": (2, MOST_RESOLUTION), "features": (1, 256), "coarse_features": (1, 256)}
        sizes |= {"windows": (0, 32), "heads": (1, 256)}
        shares = {"peps_levels": (0, 10), "pink_alpha": (0, 4), "peps_decay": (0.01, 4), "attention_blur": (0.01, 100)}
        require_ranges(self, "encoder", multires=(0, 12), log2_hashmap_size=(3, 24), **sizes, **shares)
        bands = len(self.resolutions)
        if not 0 < bands <= (8 if self.modulation else 16):
            raise InputError(f"resolutions has {bands} bands. Give 1 to 8, or up to 16 without modulation.")
        for name, used in (("windows", self.attention), ("peps_levels", self.peps)):
            if used and len(getattr(self, name)) not in (1, bands):
                raise InputError(f"{name} must have one entry, or one for each of the {bands} resolutions.")
        if self.bands_shared and not self._can_share:
            raise InputError("bands_shared needs bands of one size, and attention on all but one. Set it to false.")

    @property
    def _can_share(self) -> bool:
        """Two unfiltered bands would be the same features, and two threads would add to one gradient."""
        bands = range(len(self.resolutions))
        copies = {1 if self.peps_shared else self.levels(band) for band in bands}
        is_alike = len(set(self.resolutions)) == len(copies) == 1 and (self.kind != "ntc" or len(bands) == 1)
        return is_alike and sum(not self.window(band) for band in bands) <= 1

    @property
    def shares_table(self) -> bool:
        return self._can_share if self.bands_shared is None else self.bands_shared

    def window(self, band: int) -> int:
        return self.windows[band % len(self.windows)] if self.attention else 0

    def levels(self, band: int) -> int:
        return self.peps_levels[band % len(self.peps_levels)] if self.peps else 0
