"""From settings to the plan that the look-up kernel executes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from recon.encoding.kinds import KINDS, Grid
from recon.encoding.peps import peps_blocks, projections
from recon.encoding.settings import EncoderSettings
from recon.errors import InputError
from recon.kernels.lookup_plan import ONE, Function, LookupPlan, Read, Table, Term
from recon.kernels.simd import WIDTH

CUBE = (1.0, 1.0, 1.0)
_MOST_WEIGHTS = 2**28
_MOST_LANES = 32


def plan_encoder(settings: EncoderSettings, extent: tuple[float, ...] = CUBE, smooth: bool = True) -> LookupPlan:
    """`extent` holds the proportions of the space's two or three sides. `smooth` refuses a discontinuous encoder."""
    if settings.kind not in KINDS:
        raise InputError(f"The encoder's kind is {settings.kind!r}. Choose from {', '.join(KINDS)}.")
    kind = KINDS[settings.kind](settings, extent)
    if smooth and not kind.continuous:
        raise InputError(
            f"{settings.kind} jumps between cells, so a surface from it has no normals. Use it only to fit."
        )
    tables = [
        replace(table, parts=len(kind.planes) * (1 if settings.peps_shared else 2 * settings.levels(band) + 1))
        for band, table in enumerate(kind.tables())
    ]
    _check_tables(settings, tables)
    lanes = _lanes(tables)
    terms: list[Term] = []
    column = 0
    for band, table in enumerate(tables):
        for block in _blocks(kind, band, table, lanes):
            for plane, axes in enumerate(kind.planes):
                alike: dict[tuple[int, tuple[Function, ...]], list[Read]] = defaultdict(list)
                for copy, read in block:
                    factors = tuple(kind.factor(band, axes, read, lane, column + lane) for lane in range(lanes))
                    alike[copy * len(kind.planes) + plane, factors].append(read)
                terms += [Term(column, own, tuple(reads), band, part, axes) for (part, own), reads in alike.items()]
                column += lanes * (not settings.sum_planes or plane == len(kind.planes) - 1)
    plain = kind.plain()
    plain += [ONE] * (-len(plain) % lanes)
    terms += [Term(column + at, tuple(plain[at : at + lanes])) for at in range(0, len(plain), lanes)]
    return LookupPlan(tuple(tables), tuple(terms))


def _blocks(kind: Grid, band: int, table: Table, lanes: int) -> Iterator[list[tuple[int, Read]]]:
    """For each block of a band's columns, its reads, each with the copy of the table that it goes to."""
    settings = kind.settings
    kept = projections(table.channels, settings.levels(band), settings.pink_alpha)
    copies = {projection.sinusoids: 0 if settings.peps_shared else index for index, projection in enumerate(kept)}
    for corner in kind.corners(band):
        for block in peps_blocks(kept, lanes, settings.peps_decay):
            yield [(copies[read.projection], replace(read, corner=corner)) for read in block]


def _lanes(tables: list[Table]) -> int:
    """The kernel is compiled once for each number of lanes, so eight serve wherever they fit."""
    common = math.gcd(*(table.channels for table in tables))
    return WIDTH if common % WIDTH == 0 else max(lanes for lanes in range(1, _MOST_LANES + 1) if common % lanes == 0)


def _check_tables(settings: EncoderSettings, tables: list[Table]) -> None:
    for band, table in enumerate(tables):
        if not (window := settings.window(band)):
            continue
        if table.hashed:
            raise InputError("A hash table has no neighbours to attend to. Set the encoder's attention to false.")
        if any(side % window for side in table.resolution):
            raise InputError(f"windows holds {window}, which must divide its band's resolution, {table.resolution}.")
        if table.channels % settings.heads:
            raise InputError(f"heads ({settings.heads}) must divide features ({table.channels}).")
    if sum(math.prod(table.shape) for table in tables) > _MOST_WEIGHTS:
        raise InputError(f"The tables would hold over {_MOST_WEIGHTS:,} weights. Lower resolutions or features.")
