"""One gather of features with their Jacobian, and its transposed scatter. `lookup_plan.lookup_twin` defines them.

Points go in blocks. Sinusoids and cells are worked out for a whole block with vectors across its points, and then each
point's table entries are blended with vectors across their channels.
"""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor

from recon.kernels.compile import cuda, inlined, kernel, routine
from recon.kernels.compile import thread as gpu_thread
from recon.kernels.launch import launch, runs_threads
from recon.kernels.lookup_plan import INTERPOLATE, PRIMES, LookupPlan, PackedPlan, lookup_twin
from recon.kernels.simd import (
    accumulate,
    clamp,
    floats_at,
    floor,
    item,
    load,
    pick,
    prefetch,
    splat,
    store,
    whole,
    wrap,
)

_BLOCK = 32  # points whose basis and output stay in the first-level cache while every term visits them
_STEP = 16  # points in a vector
_ACROSS = (0,) * _STEP
_PAIR = 2 * _BLOCK  # a value for each point, then its derivative for each
_READ = 8 * _BLOCK  # the room for one read's corners, or for its places
# A GPU thread runs the same routines on a block of one point. Its room is fixed; larger plans go to the twin.
_GPU_PAIR, _GPU_READ = 2, 8
GPU_CONSTANTS = {"_BLOCK": 1, "_STEP": 1, "_ACROSS": (0,), "_PAIR": _GPU_PAIR, "_READ": _GPU_READ}
_GPU_BASIS, _GPU_READS, _GPU_LANES = 256, 128, 64
_CACHED_NODES = 10_000  # a larger table's entries are asked for before they are needed
_MOST_TABLES = 16  # addresses are padded to this many, so that one compiled GPU kernel serves every plan

in_place: ContextVar[bool] = ContextVar("in_place", default=False)  # whether backward adds to each table's own `grad`

Shape = tuple[int, ...]  # only its length counts, which Numba knows at compile time


class _Scratch(NamedTuple):
    """One thread's workings for one block. Points are along the last axis, but in `factors`."""

    basis: ndarray  # [rows, 2, block]
    corners: ndarray  # [reads of a term, 8, block] offsets into the table
    places: ndarray  # [reads of a term, 4, 2, block] for each axis, the place in the cell and how fast that moves
    factors: ndarray  # [block, 2, lanes]
    offsets: ndarray  # [lanes] of each factor in `basis`


@numba.njit
def _scratch(plan: PackedPlan, most_reads: int) -> _Scratch:
    return _Scratch(
        np.empty((3 + len(plan.sinusoids)) * _PAIR, float32),
        np.empty(most_reads * _READ, np.int32),
        np.empty(most_reads * _READ, float32),
        np.empty(_PAIR * plan.factors.shape[1], float32),
        np.empty(plan.factors.shape[1], np.int64),
    )


@inlined
def _thread_scratch() -> _Scratch:
    return _Scratch(
        cuda.local.array(_GPU_BASIS, float32),
        cuda.local.array(_GPU_READS, np.int32),
        cuda.local.array(_GPU_READS, float32),
        cuda.local.array(_GPU_LANES, float32),
        cuda.local.array(_GPU_LANES, np.int64),
    )


@routine
def _sine_cosine(turns: Any) -> Any:
    """Taylor series of the half angle, good to float32's precision."""
    half = (turns - floor(turns + 0.5)) * math.pi
    square = half * half
    sine = cosine = splat(1, _ACROSS)
    for order in range(12, 0, -2):
        sine = 1 - sine * (square * (1 / (order * (order + 1))))
        cosine = 1 - cosine * (square * (1 / (order * (order - 1))))
    sine *= half
    return 2 * sine * cosine, 1 - 2 * sine * sine


@routine
def _fill_basis(plan: PackedPlan, points: ndarray, first: int, basis: ndarray) -> None:
    for point in range(_BLOCK):
        for axis in range(3):
            basis[axis * _PAIR + point] = points[min(first + point, len(points) - 1), axis]
    for point in range(0, _BLOCK, _STEP):
        for at in range(point, 3 * _PAIR, _PAIR):
            store(basis, at, clamp(load(basis, at, _ACROSS), -1, 1))
            store(basis, at + _BLOCK, splat(1, _ACROSS))
        for sinusoid in range(len(plan.sinusoids)):
            source, target, rate = (
                plan.inputs[sinusoid] * _PAIR + point,
                (3 + sinusoid) * _PAIR + point,
                plan.sinusoids[sinusoid, 0],
            )
            turns = load(basis, source, _ACROSS) * rate
            sine, cosine = _sine_cosine(turns - floor(turns) + plan.sinusoids[sinusoid, 1])
            store(basis, target, sine)
            store(basis, target + _BLOCK, cosine * load(basis, source + _BLOCK, _ACROSS) * (math.tau * rate))


@routine
def _fill_factors(plan: PackedPlan, pattern: int, work: _Scratch, slopes: bool, lanes: Shape) -> None:
    width = len(lanes)
    for lane in range(width):
        work.offsets[lane] = plan.factors[pattern, lane] * _PAIR
    for point in range(_BLOCK):
        for side in range(1 + slopes):
            factors = pick(work.basis, side * _BLOCK + point, work.offsets, lanes)
            store(work.factors, (2 * point + side) * width, factors)


@routine
def _cells(plan: PackedPlan, table: int, read: int, axis: int, work: _Scratch, slot: int, point: int) -> Any:
    """The cells of some points along one axis. Their places go into `work`."""
    scale, corner = float32(plan.tables[table, 3 + axis] - 1) * float32(0.5), plan.reads[read, 1]
    source, target = plan.reads[read, 2 + axis] * _PAIR + point, slot + axis * _PAIR + point
    position = (load(work.basis, source, _ACROSS) + 1) * scale + 0.5
    place, speed = position - floor(position), load(work.basis, source + _BLOCK, _ACROSS) * scale
    if corner != INTERPOLATE:
        place, speed = splat(corner >> axis & 1, _ACROSS), splat(0, _ACROSS)
    store(work.places, target, place)
    store(work.places, target + _BLOCK, speed)
    return whole(position)


@routine
def _locate(plan: PackedPlan, term: int, work: _Scratch, axes: Shape) -> None:
    table, part, _, first_read, end_read, _, _, _, _ = plan.terms[term]
    for read in range(first_read, end_read):
        nodes, channels, hashed, width, height, _ = plan.tables[table]
        slot, start = (read - first_read) * _READ, part * nodes * channels + plan.reads[read, 0]
        for point in range(0, _BLOCK, _STEP):
            i, j = _cells(plan, table, read, 0, work, slot, point), _cells(plan, table, read, 1, work, slot, point)
            k = _cells(plan, table, read, 2, work, slot, point) if len(axes) == 3 else i * 0
            for corner in range(1 << len(axes)):
                x, y, z = i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)
                if hashed:
                    node = (x ^ y * PRIMES[1] ^ z * PRIMES[2]) & nodes - 1
                else:
                    node = wrap(x + y * width + z * (width * height), nodes)
                store(work.corners, slot + corner * _BLOCK + point, node * channels + start)


@routine
def _square(corners: ndarray, at: int) -> Any:
    return item(corners, at), item(corners, at + _BLOCK), item(corners, at + 2 * _BLOCK), item(corners, at + 3 * _BLOCK)


@routine
def _bilinear(table: Any, corners: Any, u: Any, v: Any, lanes: Shape) -> Any:
    low, high = load(table, corners[0], lanes), load(table, corners[2], lanes)
    low_step, high_step = load(table, corners[1], lanes) - low, load(table, corners[3], lanes) - high
    low, high = low + low_step * u, high + high_step * u
    return low + (high - low) * v, low_step + (high_step - low_step) * v, high - low


@routine
def _spread(table: Any, corners: Any, u: Any, v: Any, value: Any, along_u: Any, along_v: Any) -> None:
    """The transpose of `_bilinear`."""
    high = value * v + along_v
    low = value - high
    high_step = high * u + along_u * v
    low_step = low * u + along_u * (float32(1) - v)
    accumulate(table, corners[0], low - low_step)
    accumulate(table, corners[1], low_step)
    accumulate(table, corners[2], high - high_step)
    accumulate(table, corners[3], high_step)


@routine
def _gather_term(
    plan: PackedPlan, term: int, table: Any, work: _Scratch, first: int, out: Any, slopes: bool, shapes: Any
) -> None:
    (features, jacobian), (lanes, axes), places = out, shapes, work.places
    _, _, column, first_read, end_read, pattern, a, b, c = plan.terms[term]
    width, size = len(lanes), features.size
    for point in range(min(_BLOCK, len(features) - first)):
        value = splat(first_read == end_read, lanes)
        along_a = along_b = along_c = splat(0, lanes)
        for read in range(first_read, end_read):
            gains, at = load(plan.gains, read * width, lanes), (read - first_read) * _READ + point
            u, v = item(places, at), item(places, at + _PAIR)
            here, du, dv = _bilinear(table, _square(work.corners, at), u, v, lanes)
            if len(axes) == 3:
                top, w = (
                    _bilinear(table, _square(work.corners, at + 4 * _BLOCK), u, v, lanes),
                    item(places, at + 2 * _PAIR),
                )
                along_c += (top[0] - here) * gains * item(places, at + 2 * _PAIR + _BLOCK)
                here, du, dv = here + (top[0] - here) * w, du + (top[1] - du) * w, dv + (top[2] - dv) * w
            value += here * gains
            along_a += du * gains * item(places, at + _BLOCK)
            along_b += dv * gains * item(places, at + _PAIR + _BLOCK)
        at, factor = (first + point) * features.shape[1] + column, load(work.factors, 2 * point * width, lanes)
        accumulate(features, at, value * factor)
        if slopes:
            swing, row = value * load(work.factors, (2 * point + 1) * width, lanes), pattern * 3 * width
            accumulate(jacobian, a * size + at, along_a * factor + swing * load(plan.factor_axes, row, lanes))
            accumulate(jacobian, b * size + at, along_b * factor + swing * load(plan.factor_axes, row + width, lanes))
            accumulate(
                jacobian, c * size + at, along_c * factor + swing * load(plan.factor_axes, row + 2 * width, lanes)
            )


@routine
def _scatter_term(
    plan: PackedPlan, term: int, table: Any, work: _Scratch, first: int, out: Any, slopes: bool, shapes: Any
) -> None:
    (features, jacobian), (lanes, axes), places = out, shapes, work.places
    _, _, column, first_read, end_read, pattern, a, b, c = plan.terms[term]
    width, size = len(lanes), features.size
    for point in range(min(_BLOCK, len(features) - first)):
        at, factor = (first + point) * features.shape[1] + column, load(work.factors, 2 * point * width, lanes)
        value = load(features, at, lanes) * factor
        along_a = along_b = along_c = splat(0, lanes)
        if slopes:
            along_a, along_b = load(jacobian, a * size + at, lanes), load(jacobian, b * size + at, lanes)
            along_c, row = load(jacobian, c * size + at, lanes), pattern * 3 * width
            swing = along_a * load(plan.factor_axes, row, lanes) + along_b * load(plan.factor_axes, row + width, lanes)
            swing += along_c * load(plan.factor_axes, row + 2 * width, lanes)
            value += swing * load(work.factors, (2 * point + 1) * width, lanes)
            along_a, along_b, along_c = along_a * factor, along_b * factor, along_c * factor
        for read in range(first_read, end_read):
            gains, at = load(plan.gains, read * width, lanes), (read - first_read) * _READ + point
            u, v, here = item(places, at), item(places, at + _PAIR), value * gains
            du, dv = along_a * gains * item(places, at + _BLOCK), along_b * gains * item(places, at + _PAIR + _BLOCK)
            if len(axes) == 3:
                w = item(places, at + 2 * _PAIR)
                top = here * w + along_c * gains * item(places, at + 2 * _PAIR + _BLOCK)
                _spread(table, _square(work.corners, at + 4 * _BLOCK), u, v, top, du * w, dv * w)
                here, du, dv = here - top, du - du * w, dv - dv * w
            _spread(table, _square(work.corners, at), u, v, here, du, dv)


@routine
def _prepare(
    plan: PackedPlan, term: int, table: Any, is_first: bool, work: _Scratch, slopes: bool, shapes: Any
) -> None:
    _locate(plan, term, work, shapes[1])
    if plan.terms[term, 3] < plan.terms[term, 4] and plan.tables[plan.terms[term, 0], 0] > _CACHED_NODES:
        for at in range(_BLOCK << len(shapes[1])):
            prefetch(table, item(work.corners, at))
    if is_first or plan.terms[term, 5] != plan.terms[term - 1, 5]:
        _fill_factors(plan, plan.terms[term, 5], work, slopes, shapes[0])


@routine
def _gather_share(
    plan: PackedPlan, tables: ndarray, points: ndarray, work: _Scratch, thread: int, threads: int, out: Any, shapes: Any
) -> None:
    (features, jacobian), lanes, blocks = out, shapes[0], (len(points) + _BLOCK - 1) // _BLOCK
    for first in range(thread * blocks // threads * _BLOCK, (thread + 1) * blocks // threads * _BLOCK, _BLOCK):
        _fill_basis(plan, points, first, work.basis)
        for at in range(first * features.shape[1], min(first + _BLOCK, len(points)) * features.shape[1], len(lanes)):
            store(features, at, splat(0, lanes))
            for axis in range(len(jacobian)):
                store(jacobian, axis * features.size + at, splat(0, lanes))
        for term in range(len(plan.terms)):
            table = floats_at(tables[plan.terms[term, 0]])
            _prepare(plan, term, table, term == 0, work, len(jacobian) > 0, shapes)
            if len(jacobian):  # a constant argument lets LLVM drop the derivatives from the other copy
                _gather_term(plan, term, table, work, first, out, True, shapes)
            else:
                _gather_term(plan, term, table, work, first, out, False, shapes)


@routine
def _scatter_block(
    plan: PackedPlan, tables: Any, points: ndarray, work: _Scratch, first: int, terms: Any, out: Any, shapes: Any
) -> None:
    slopes = len(out[1]) > 0
    _fill_basis(plan, points, first, work.basis)
    for term in range(terms[0], terms[1]):
        table = floats_at(tables[plan.terms[term, 0]])
        _prepare(plan, term, table, term == terms[0], work, slopes, shapes)
        _scatter_term(plan, term, table, work, first, out, slopes, shapes)


@routine
def _scatter_share(
    plan: PackedPlan, tables: ndarray, points: ndarray, work: _Scratch, thread: int, threads: int, out: Any, shapes: Any
) -> None:
    # Each part of a table is written by one thread, so sums need no atomics and come out the same every time.
    tasks = len(plan.tasks) - 1
    first_term, end_term = plan.tasks[thread * tasks // threads], plan.tasks[(thread + 1) * tasks // threads]
    for first in range(0, len(points) if first_term < end_term else 0, _BLOCK):
        _scatter_block(plan, tables, points, work, first, (first_term, end_term), out, shapes)


@kernel
def _gather(
    plan: PackedPlan, tables: ndarray, points: ndarray, out: Any, reads: int, threads: int, lanes: Shape, axes: Shape
) -> None:
    for thread in prange(threads):
        _gather_share(plan, tables, points, _scratch(plan, reads), np.intp(thread), threads, out, (lanes, axes))


@kernel
def _scatter(
    plan: PackedPlan, tables: ndarray, points: ndarray, out: Any, reads: int, threads: int, lanes: Shape, axes: Shape
) -> None:
    for thread in prange(threads):
        _scatter_share(plan, tables, points, _scratch(plan, reads), np.intp(thread), threads, out, (lanes, axes))


def _gather_thread(
    plan: PackedPlan, tables: Any, points: ndarray, out: Any, reads: int, threads: int, lanes: Shape, axes: Shape
) -> None:
    work = _thread_scratch()
    if gpu_thread() < len(points):
        _gather_share(plan, tables, points, work, gpu_thread(), len(points), out, (lanes, axes))


def _scatter_thread(
    plan: PackedPlan, tables: Any, points: ndarray, out: Any, reads: int, threads: int, lanes: Shape, axes: Shape
) -> None:
    work, terms = _thread_scratch(), (plan.tasks[0], len(plan.terms))
    if gpu_thread() < len(points):
        _scatter_block(plan, tables, points, work, gpu_thread(), terms, out, (lanes, axes))


def _fits_a_thread(plan: LookupPlan) -> bool:
    needs = (3 + len(plan.packed.sinusoids)) * _GPU_PAIR, plan.most_reads * _GPU_READ, plan.lanes * _GPU_PAIR
    return all(need <= room for need, room in zip(needs, (_GPU_BASIS, _GPU_READS, _GPU_LANES), strict=True))


def _run(kernels: Any, plan: LookupPlan, tables: Sequence[Tensor], points: Tensor, out: Sequence[Tensor]) -> None:
    device = points.device
    for table, planned in zip(tables, plan.tables, strict=True):
        in_place = table.is_contiguous() and table.device == device
        if table.shape != planned.shape or table.dtype != torch.float32 or not in_place:
            raise ValueError(f"A table must be contiguous float32 of shape {planned.shape}, on the points' device.")
    addresses = tuple(table.data_ptr() for table in tables) + (0,) * (_MOST_TABLES - len(tables))
    # A tuple reaches a GPU with the launch, where an array would be one more copy to wait for.
    inputs = plan.packed, addresses if runs_threads(device) else np.array(addresses, np.int64), points, tuple(out)
    sizes = plan.most_reads, numba.get_num_threads(), (0,) * plan.lanes, (0,) * plan.dimensions
    launch(*kernels, len(points), device, *inputs, *sizes)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: LookupPlan, points: Tensor, slopes: bool, *tables: Tensor) -> tuple[Tensor, Tensor]:
        out = points.new_empty(len(points), plan.columns), points.new_empty(3 * slopes, len(points), plan.columns)
        ctx.plan, ctx.tables, ctx.in_place = plan, tables, in_place.get()
        ctx.save_for_backward(points)
        _run((_gather, _gather_thread), plan, tables, points, out)
        return out

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        # A step touches little of a large table, so the trainer spares itself a dense gradient.
        kept = [table.grad if ctx.in_place and table.is_leaf else None for table in ctx.tables]
        fresh = [
            torch.zeros_like(table) if grad is None else None for table, grad in zip(ctx.tables, kept, strict=True)
        ]
        targets: list[Any] = [new if grad is None else grad for grad, new in zip(kept, fresh, strict=True)]
        _run((_scatter, _scatter_thread), ctx.plan, targets, ctx.saved_tensors[0], upstream)
        return None, None, None, *fresh


def lookup(
    plan: LookupPlan, tables: Sequence[Tensor], points: Float[Tensor, "n 3"], slopes: bool
) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "axes n columns"]]:
    """Features, and their Jacobian if `slopes` (else it has no axes). Points that need a gradient go to the twin."""
    if points.shape[1:] != (3,) or points.dtype != torch.float32:
        raise ValueError(f"Points must be float32 of shape [n, 3], not {points.dtype} of {list(points.shape)}.")
    fits = _fits_a_thread(plan) if runs_threads(points.device) else points.is_cpu
    if fits and not (points.requires_grad and torch.is_grad_enabled()):
        return _Lookup.apply(plan, points.detach(), slopes, *tables)
    features, jacobian = lookup_twin(plan, tables, points)
    return features, jacobian[: 3 * slopes]
