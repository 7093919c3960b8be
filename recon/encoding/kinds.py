"""What sets each encoder apart. PEPS, attention and the kernel are common to all; `plan.py` puts them together."""

from recon.encoding.peps import projections
from recon.encoding.settings import EncoderSettings
from recon.encoding.sinusoids import cell_sinusoids, octave
from recon.errors import InputError
from recon.kernels.lookup_plan import INTERPOLATE, ONE, Function, Read, Sinusoids, Table

Axes = tuple[int, int, int]


class Grid:
    """One dense table a band: a grid, or with several bands a multi-grid. The other kinds say how they differ from it.

    `extent` holds the proportions of the two or three sides of the space that is encoded.
    """

    continuous = True
    planes: tuple[Axes, ...] = ((0, 1, 2),)  # the axes of each part of a table, its own first

    def __init__(self, settings: EncoderSettings, extent: tuple[float, ...]) -> None:
        self.settings, self.extent, self.dimensions = settings, extent, len(extent)

    def tables(self) -> list[Table]:
        return [self.table(band) for band in range(len(self.settings.resolutions))]

    def table(self, band: int) -> Table:
        per_unit = self.settings.resolutions[band] / max(self.extent)
        return Table(tuple(max(2, round(side * per_unit)) for side in self.extent), self.settings.features)

    def corners(self, band: int) -> list[int]:
        """The look-ups of a band's table, which are concatenated."""
        return [INTERPOLATE]

    def factor(self, band: int, axes: Axes, read: Read, lane: int, column: int) -> Function:
        """What multiplies one lane of a read, on its way to an output column."""
        return self.modulation(band, column % self.dimensions, column // self.dimensions)

    def modulation(self, band: int, axis: int, turn: int) -> Function:
        sinusoids = (*octave(2 * band), *octave(2 * band + 1))
        return Function(axis, (sinusoids[turn % len(sinusoids)],)) if self.settings.modulation else ONE

    def plain(self) -> list[Function]:
        """The outputs that read no table."""
        sinusoids: list[Sinusoids] = [
            (sinusoid,) for number in range(self.settings.multires) for sinusoid in octave(number)
        ]
        return [
            Function(axis, own) for own in [()] * self.settings.position + sinusoids for axis in range(self.dimensions)
        ]


class TriPlane(Grid):
    """Three square planes a band, each modulated along its normal."""

    planes = ((0, 1, 2), (1, 2, 0), (0, 2, 1))

    def table(self, band: int) -> Table:
        if self.dimensions != 3:
            raise InputError("Tri-planes encode a volume. For an image set the encoder's kind to grid.")
        return Table((self.settings.resolutions[band],) * 2, self.settings.features)

    def factor(self, band: int, axes: Axes, read: Read, lane: int, column: int) -> Function:
        return self.modulation(band, axes[2], column)


class Hash(Grid):
    """Grids whose nodes are hashed into a smaller table where they overflow it: a hash, or a multi-hash."""

    def table(self, band: int) -> Table:
        dense = super().table(band)
        return Table(dense.resolution, dense.channels, log2_most_nodes=self.settings.log2_hashmap_size)


class LocalPositional(Grid):
    """LPE: a grid times the positional encoding of the place in its cell, in up to four octaves.

    The first has half a period a cell and would jump between cells, so its channels are left as they are.
    """

    def factor(self, band: int, axes: Axes, read: Read, lane: int, column: int) -> Function:
        if self.settings.modulation:
            raise InputError("lpe multiplies its grid by sinusoids of its own. Set the encoder's modulation to false.")
        turn, axis = divmod(read.channel + lane, self.dimensions)
        number = turn // 2 % 4
        sinusoid = cell_sinusoids(self.table(band).resolution[axis], 2**number / 2)[turn % 2]
        return Function(axis, (*read.projection, sinusoid)) if number else ONE


class NeuralTexture(Grid):
    """NTC: each corner of the last band's cell, the other bands interpolated, and sinusoids 2, 1 and 1/2 cells long."""

    continuous = False

    def _is_fine(self, band: int) -> bool:
        return band == len(self.settings.resolutions) - 1

    def table(self, band: int) -> Table:
        dense = super().table(band)
        return dense if self._is_fine(band) else Table(dense.resolution, self.settings.coarse_features)

    def corners(self, band: int) -> list[int]:
        return list(range(2**self.dimensions)) if self._is_fine(band) else [INTERPOLATE]

    def plain(self) -> list[Function]:
        return super().plain() + [
            Function(axis, (sinusoid,))
            for periods in (0.5, 1, 2)
            for axis, resolution in enumerate(self.tables()[-1].resolution)
            for sinusoid in cell_sinusoids(resolution, periods)
        ]


class Positional(Grid):
    """PE: no table, only the position and `multires` octaves. PEPS wraps those, with the first of `peps_levels`."""

    def tables(self) -> list[Table]:
        return []

    def plain(self) -> list[Function]:
        if not (functions := super().plain()):
            raise InputError("pe without the position or any octave encodes nothing. Raise the encoder's multires.")
        return [
            Function(functions[channel].axis, sinusoids + functions[channel].sinusoids)
            for _, sinusoids, channels in projections(len(functions), self.settings.levels(0), self.settings.pink_alpha)
            for channel in channels
        ]


KINDS: dict[str, type[Grid]] = {
    "triplane": TriPlane,
    "grid": Grid,
    "hash": Hash,
    "lpe": LocalPositional,
    "ntc": NeuralTexture,
    "pe": Positional,
}
