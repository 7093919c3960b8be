"""The description of an encoder that the look-up kernel executes, and the torch function that defines its result.

Every encoder is linear in its tables. Its output is a sum of *terms*; a term is a block of channels, which is a sum of
interpolated *reads* of one table, times one wave a channel. Reads and waves both take their values from a point's
*basis*: for each axis 1, x, then the sine and cosine of 2^k pi (x + 1) / 2 for k = 0, 1, ..., with x in [-1, 1].
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

ONE, IDENTITY = 0, 1


def sine(octave: int) -> int:
    return 2 + 2 * octave


def cosine(octave: int) -> int:
    return 3 + 2 * octave


@dataclass(frozen=True)
class Read:
    projection: int  # the basis function b; the table is read at (1 + b) / 2 on each of its axes
    channel: int  # the first of the table's channels
    gains: tuple[float, ...]  # one a lane; zero drops the channel


@dataclass(frozen=True)
class Term:
    column: int  # the first output column that it adds to
    waves: tuple[tuple[int, int], ...]  # the axis and the basis function of each lane
    reads: tuple[Read, ...] = ()  # without reads, the term is its waves alone
    table: int = 0
    part: int = 0  # which of the table's planes
    axes: tuple[int, int, int] = (0, 1, 2)  # the table's own first


class PackedPlan(NamedTuple):
    """A plan as arrays. Terms are sorted by the part that they read; `tasks` delimits the parts."""

    terms: np.ndarray  # table, part, resolution, column, first read, end of reads, three axes
    waves: np.ndarray  # [terms, lanes] indices into the basis
    wave_axes: np.ndarray  # [terms, 3, lanes] 1 where the lane's wave runs along the term's axis
    reads: np.ndarray  # projection, channel
    gains: np.ndarray
    tasks: np.ndarray


@dataclass(frozen=True)
class LookupPlan:
    """Tables are [parts, resolution ** dimensions, channels], laid out and interpolated as tiny-cuda-nn's dense grids."""

    dimensions: int
    resolutions: tuple[int, ...]
    terms: tuple[Term, ...]

    @property
    def lanes(self) -> int:
        return len(self.terms[0].waves)

    @cached_property
    def columns(self) -> int:
        return max(term.column for term in self.terms) + self.lanes

    @cached_property
    def octaves(self) -> int:
        functions = [function for term in self.terms for _, function in term.waves]
        return max(functions + [read.projection for term in self.terms for read in term.reads]) // 2

    @cached_property
    def packed(self) -> PackedPlan:
        def part_of(term: Term) -> tuple[int, int]:
            return (term.part, term.table) if term.reads else (-1, 0)

        terms = sorted(self.terms, key=part_of)
        ends = np.cumsum([len(term.reads) for term in terms])
        reads = [read for term in terms for read in term.reads]
        rows = [
            (term.table, term.part, self.resolutions[term.table], term.column, end - len(term.reads), end, *term.axes)
            for term, end in zip(terms, ends, strict=True)
        ]
        starts = [
            i for i, term in enumerate(terms) if term.reads and (i == 0 or part_of(terms[i - 1]) != part_of(term))
        ]
        return PackedPlan(
            terms=np.array(rows, np.int64),
            waves=np.array([[axis * sine(self.octaves) + f for axis, f in term.waves] for term in terms], np.int64),
            wave_axes=np.array([[[axis == own for axis, _ in t.waves] for own in t.axes] for t in terms], np.float32),
            reads=np.array([(read.projection, read.channel) for read in reads], np.int64),
            gains=np.array([read.gains for read in reads], np.float32),
            tasks=np.array([*starts, len(terms)], np.int64),
        )


def _basis(points: Float[Tensor, "n 3"], octaves: int) -> tuple[Float[Tensor, "n 3 f"], Float[Tensor, "n 3 f"]]:
    x = points[..., None]
    rates = 2.0 ** torch.arange(octaves, device=x.device, dtype=x.dtype) * math.pi / 2
    sines, cosines = torch.sin(rates * (x + 1)), torch.cos(rates * (x + 1))
    values = [torch.ones_like(x), x, torch.stack([sines, cosines], -1).flatten(-2)]
    slopes = [torch.zeros_like(x), torch.ones_like(x), torch.stack([rates * cosines, -rates * sines], -1).flatten(-2)]
    return torch.cat(values, -1), torch.cat(slopes, -1)


def lookup_twin(
    plan: LookupPlan, tables: Sequence[Tensor], points: Float[Tensor, "n 3"]
) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "3 n columns"]]:
    """The features at `points`, which are clamped to [-1, 1], and their derivatives along x, y and z."""
    values, slopes = _basis(points.clamp(-1, 1), plan.octaves)
    unit = torch.eye(3, device=points.device, dtype=points.dtype)
    result = points.new_zeros(4, len(points), plan.columns)
    for term in plan.terms:
        value = points.new_full((len(points), plan.lanes), 0.0 if term.reads else 1.0)
        slope = points.new_zeros(3, len(points), plan.lanes)
        resolution, axes = plan.resolutions[term.table], list(term.axes[: plan.dimensions])
        for read in term.reads:
            table = tables[term.table][term.part, :, read.channel : read.channel + plan.lanes]
            position = (1 + values[:, axes, read.projection]) / 2 * (resolution - 1) + 0.5
            speed = slopes[:, axes, read.projection] / 2 * (resolution - 1)
            cell = position.floor()
            for corner in itertools.product((0, 1), repeat=plan.dimensions):
                index = sum((cell[:, i].long() + side) * resolution**i for i, side in enumerate(corner))
                entry = table[index % len(table)] * points.new_tensor(read.gains)
                shares = torch.where(points.new_tensor(corner) > 0, position - cell, 1 - position + cell)
                value = value + shares.prod(1, keepdim=True) * entry
                for i, side in enumerate(corner):
                    others = shares[:, [j for j in range(plan.dimensions) if j != i]].prod(1)
                    slope = (
                        slope + unit[axes[i], :, None, None] * ((2 * side - 1) * speed[:, i] * others)[:, None] * entry
                    )
        wave_axes, functions = (list(side) for side in zip(*term.waves, strict=True))
        wave, wave_slope = values[:, wave_axes, functions], unit[:, None, wave_axes] * slopes[:, wave_axes, functions]
        block = torch.cat([(value * wave)[None], slope * wave + value * wave_slope])
        result[:, :, term.column : term.column + plan.lanes] += block
    return result[0], result[1:]
