"""The description of an encoder that the look-up kernel executes, and the torch function that defines its result.

Every encoder is linear in its tables. Its output is a sum of *terms*; a term is a block of channels, which is a sum of
interpolated *reads* of one table, times one *function* a channel. A function is one coordinate of the point, in
[-1, 1], passed through some *sinusoids*. Functions also say where a table is read.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

PRIMES = (1, 2654435761, 805459861)  # of tiny-cuda-nn's hash
INTERPOLATE = -1


class Sinusoid(NamedTuple):
    """x -> sin(2 pi (turns x + phase))"""

    turns: float
    phase: float


Sinusoids = tuple[Sinusoid, ...]  # applied first to last


class Function(NamedTuple):
    axis: int
    sinusoids: Sinusoids = ()


ONE = Function(0, (Sinusoid(0, 0.25),))


@dataclass(frozen=True)
class Table:
    """Stored as [parts, nodes, channels]; each part is laid out and interpolated as a level of tiny-cuda-nn's grids."""

    resolution: tuple[int, ...]  # along each of its two or three axes; at least 2
    channels: int
    parts: int = 1
    log2_most_nodes: int = 62  # a grid with more is hashed

    @property
    def hashed(self) -> bool:
        return math.prod(self.resolution) > self.nodes

    @property
    def nodes(self) -> int:
        return min(math.ceil(math.prod(self.resolution) / 8) * 8, 2**self.log2_most_nodes)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return self.parts, self.nodes, self.channels


@dataclass(frozen=True)
class Read:
    projection: Sinusoids  # the table, which spans [-1, 1], is read where these take each coordinate
    channel: int  # the first of the table's channels
    gains: tuple[float, ...]  # one a lane; zero drops the channel
    corner: int = INTERPOLATE  # or take one corner of the cell as it is: bit i is its side along axis i


@dataclass(frozen=True)
class Term:
    column: int  # the first output column that it adds to
    factors: tuple[Function, ...]  # one a lane
    reads: tuple[Read, ...] = ()  # without reads, the term is its factors alone
    table: int = 0
    part: int = 0
    axes: tuple[int, int, int] = (0, 1, 2)  # the table's own first


class PackedPlan(NamedTuple):
    """A plan as int64 and float32 arrays. Functions are rows of a *basis*: x, y, z, then one row for each sinusoid."""

    inputs: np.ndarray  # [sinusoids] the earlier row that each sinusoid is applied to
    sinusoids: np.ndarray  # [sinusoids, 2] turns, phase
    tables: np.ndarray  # [tables, 6] nodes, channels, whether hashed, three resolutions (the last is 1 in 2D)
    terms: np.ndarray  # [terms, 9] table, part, column, first read, end of reads, pattern, three axes
    factors: np.ndarray  # [patterns, lanes] rows of the basis; terms with equal factors and axes share a pattern
    factor_axes: np.ndarray  # [patterns, 3, lanes] 1 where the lane's factor runs along that axis of the term's
    reads: np.ndarray  # [reads, 5] channel, corner, the basis row for each of the term's axes
    gains: np.ndarray  # [reads, lanes]
    tasks: np.ndarray  # terms are sorted by the part that they read, table-free ones first; these delimit the parts


@dataclass(frozen=True)
class LookupPlan:
    """All tables have the same number of axes, and all terms the same number of lanes."""

    tables: tuple[Table, ...]
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        # The kernel checks no index.
        for term in self.terms:
            if len(term.factors) != self.lanes or term.column % self.lanes or sorted(term.axes) != [0, 1, 2]:
                raise ValueError(f"{term} is not an aligned block of {self.lanes} lanes over three axes.")
            for read in term.reads:
                table = self.tables[term.table]
                fits = 0 <= term.part < table.parts and 0 <= read.channel <= table.channels - self.lanes
                is_grid = len(table.resolution) == self.dimensions in (2, 3) and min(table.resolution) > 1
                if not (fits and is_grid and len(read.gains) == self.lanes):
                    raise ValueError(f"{read} of part {term.part} does not fit {table}.")

    @property
    def dimensions(self) -> int:
        return len(self.tables[0].resolution) if self.tables else 2

    @property
    def lanes(self) -> int:
        return len(self.terms[0].factors)

    @cached_property
    def columns(self) -> int:
        return max(term.column for term in self.terms) + self.lanes

    @cached_property
    def most_reads(self) -> int:
        return max(len(term.reads) for term in self.terms)

    @cached_property
    def packed(self) -> PackedPlan:
        rows = {Function(axis): axis for axis in range(3)}

        def row(function: Function) -> int:
            if function not in rows:
                row(Function(function.axis, function.sinusoids[:-1]))
                rows[function] = len(rows)
            return rows[function]

        def part_of(term: Term) -> tuple[int, int]:
            return (term.part, term.table) if term.reads else (-1, 0)

        terms = sorted(self.terms, key=part_of)
        patterns = {key: index for index, key in enumerate(dict.fromkeys((t.factors, t.axes) for t in terms))}
        factors = [[row(factor) for factor in own] for own, _ in patterns]
        reads = [
            (read.channel, read.corner, *(row(Function(axis, read.projection)) for axis in term.axes))
            for term in terms
            for read in term.reads
        ]
        ends = itertools.accumulate(len(term.reads) for term in terms)
        term_rows = [
            (t.table, t.part, t.column, end - len(t.reads), end, patterns[t.factors, t.axes], *t.axes)
            for t, end in zip(terms, ends, strict=True)
        ]
        starts = [i for i, t in enumerate(terms) if t.reads and (i == 0 or part_of(terms[i - 1]) != part_of(t))]
        sinusoids = list(rows)[3:]
        tables = [(table.nodes, table.channels, table.hashed, *(*table.resolution, 1)[:3]) for table in self.tables]
        return PackedPlan(
            inputs=np.array([rows[Function(axis, chain[:-1])] for axis, chain in sinusoids], np.int64),
            sinusoids=np.array([chain[-1] for _, chain in sinusoids], np.float32).reshape(-1, 2),
            tables=np.array(tables, np.int64).reshape(-1, 6),
            terms=np.array(term_rows, np.int64),
            factors=np.array(factors, np.int64),
            factor_axes=np.array([[[f.axis == a for f in own] for a in axes] for own, axes in patterns], np.float32),
            reads=np.array(reads, np.int64).reshape(-1, 5),
            gains=np.array([read.gains for term in terms for read in term.reads], np.float32).reshape(-1, self.lanes),
            tasks=np.array([*starts, len(terms)], np.int64),
        )


def _node(table: Table, vertex: Int[Tensor, "n axes"]) -> Int[Tensor, " n"]:
    index = torch.zeros_like(vertex[:, 0])
    for axis, along in enumerate(vertex.T):
        index = index ^ along * PRIMES[axis] if table.hashed else index + along * math.prod(table.resolution[:axis])
    return index % table.nodes


def _read(
    table: Table, entries: Float[Tensor, "nodes lanes"], places: Float[Tensor, "n axes"], corner: int
) -> tuple[Float[Tensor, "n lanes"], Float[Tensor, "axes n lanes"]]:
    """The value at `places` in [-1, 1], and its derivatives by them."""
    scale = (places.new_tensor(table.resolution) - 1) / 2
    position = (places + 1) * scale + 0.5
    cell, axes = position.floor(), range(len(table.resolution))
    value = entries.new_zeros(len(places), entries.shape[1])
    slopes = value.expand(len(axes), -1, -1)
    for own in range(2 ** len(axes)):
        sides = places.new_tensor([own >> axis & 1 for axis in axes])
        entry = entries[_node(table, cell.long() + sides.long())]
        if corner == own:
            return entry, torch.zeros_like(slopes)
        shares = torch.where(sides > 0, position - cell, 1 - position + cell)
        others = torch.stack([shares[:, [other for other in axes if other != axis]].prod(1) for axis in axes])
        value = value + shares.prod(1, keepdim=True) * entry
        slopes = slopes + (((2 * sides - 1) * scale)[:, None] * others)[..., None] * entry
    return value, slopes


def lookup_twin(
    plan: LookupPlan, tables: Sequence[Tensor], points: Float[Tensor, "n 3"]
) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "3 n columns"]]:
    """The features at `points`, which are clamped to [-1, 1], and their derivatives along x, y and z."""

    @cache
    def evaluate(function: Function) -> Float[Tensor, "2 n"]:
        value = points[:, function.axis].clamp(-1, 1)
        slope = torch.ones_like(value)
        for turns, phase in function.sinusoids:
            angle = math.tau * (turns * value % 1 + phase)
            value, slope = angle.sin(), slope * math.tau * turns * angle.cos()
        return torch.stack([value, slope])

    unit = torch.eye(3, device=points.device, dtype=points.dtype)
    result = points.new_zeros(4, len(points), plan.columns)
    for term in plan.terms:
        value = points.new_full((len(points), plan.lanes), 0.0 if term.reads else 1.0)
        slope = points.new_zeros(3, len(points), plan.lanes)
        axes = list(term.axes[: plan.dimensions])
        for read in term.reads:
            places, speeds = torch.stack([evaluate(Function(axis, read.projection)) for axis in axes], -1)
            entries = tables[term.table][term.part, :, read.channel : read.channel + plan.lanes]
            here, along = _read(plan.tables[term.table], entries, places, read.corner)
            value = value + here * points.new_tensor(read.gains)
            slope[axes] += along * speeds.T[..., None] * points.new_tensor(read.gains)
        factor, factor_slope = torch.stack([evaluate(factor) for factor in term.factors], -1)
        swing = unit[:, None, [factor.axis for factor in term.factors]] * factor_slope
        block = torch.cat([(value * factor)[None], slope * factor + value * swing])
        result[:, :, term.column : term.column + plan.lanes] += block
    return result[0], result[1:]
