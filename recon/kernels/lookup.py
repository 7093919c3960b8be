"""One gather of features with their Jacobian, and its transposed scatter. `lookup_plan.lookup_twin` defines them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor

from recon.kernels.compile import arrays, kernel, routine
from recon.kernels.lookup_plan import LookupPlan, PackedPlan, lookup_twin, sine
from recon.kernels.simd import accumulate, load, pick, splat, store

_BLOCK = 32  # points whose basis and output stay in the first-level cache while every term visits them
_ONE, _HALF = float32(1), float32(0.5)

Shape = tuple[int, ...]  # only its length counts, which Numba knows at compile time


@routine
def _fill_basis(points: ndarray, basis: ndarray, point: int) -> None:
    functions = basis.shape[2] // 3
    for axis in range(3):
        x = min(points[point, axis], _ONE) if points[point, axis] > -1 else -_ONE
        at = axis * functions
        basis[point, 0, at], basis[point, 1, at] = 1, 0
        basis[point, 0, at + 1], basis[point, 1, at + 1] = x, 1
        rate = math.pi / 2
        sin, cos = math.sin(rate * (x + 1.0)), math.cos(rate * (x + 1.0))
        for wave in range(at + 2, at + functions, 2):
            basis[point, 0, wave], basis[point, 1, wave] = sin, rate * cos
            basis[point, 0, wave + 1], basis[point, 1, wave + 1] = cos, -rate * sin
            sin, cos, rate = 2 * sin * cos, cos * cos - sin * sin, 2 * rate


@routine
def _locate(basis: ndarray, point: int, function: int, resolution: int) -> tuple[int, Any, Any]:
    """The cell along one axis, the place in it, and how fast that place moves with the point."""
    scale = _HALF * float32(resolution - 1)
    position = (basis[np.uintp(point), 0, np.uintp(function)] + _ONE) * scale + _HALF
    cell = int(position)
    return cell, position - float32(cell), basis[np.uintp(point), 1, np.uintp(function)] * scale


@routine
def _corners(node: int, resolution: int, nodes: int, channels: int, start: int) -> tuple[int, int, int, int]:
    a, b, c, d = node, node + 1, node + resolution, node + resolution + 1
    if d >= nodes:
        a, b, c, d = a % nodes, b % nodes, c % nodes, d % nodes
    return start + a * channels, start + b * channels, start + c * channels, start + d * channels


@routine
def _bilinear(table: ndarray, corners: Any, u: Any, v: Any, lanes: Shape) -> Any:
    low, high = load(table, corners[0], lanes), load(table, corners[2], lanes)
    low_step, high_step = load(table, corners[1], lanes) - low, load(table, corners[3], lanes) - high
    low, high = low + low_step * u, high + high_step * u
    return low + (high - low) * v, low_step + (high_step - low_step) * v, high - low


@routine
def _spread(table: ndarray, corners: Any, u: Any, v: Any, value: Any, along_u: Any, along_v: Any) -> None:
    """The transpose of `_bilinear`."""
    high = value * v + along_v
    low = value - high
    high_step = high * u + along_u * v
    low_step = low * u + along_u * (_ONE - v)
    accumulate(table, corners[0], low - low_step)
    accumulate(table, corners[1], low_step)
    accumulate(table, corners[2], high - high_step)
    accumulate(table, corners[3], high_step)


@routine
def _gather_term(
    plan: PackedPlan,
    term: int,
    table: ndarray,
    basis: ndarray,
    first: int,
    end: int,
    out: Any,
    lanes: Shape,
    axes: Shape,
) -> None:
    features, jacobian = out
    _, part, resolution, column, first_read, end_read, a, b, c = plan.terms[term]
    width, functions, nodes, channels = len(lanes), basis.shape[2] // 3, table.shape[1], table.shape[2]
    for point in range(first, end):
        value = splat(first_read == end_read, lanes)
        along_a = along_b = along_c = splat(0, lanes)
        for read in range(first_read, end_read):
            projection, start = plan.reads[read, 0], part * nodes * channels + plan.reads[read, 1]
            gains = load(plan.gains, read * width, lanes)
            i, u, speed_u = _locate(basis, point, a * functions + projection, resolution)
            j, v, speed_v = _locate(basis, point, b * functions + projection, resolution)
            node = i + j * resolution
            if len(axes) == 2:
                here, du, dv = _bilinear(table, _corners(node, resolution, nodes, channels, start), u, v, lanes)
            else:
                k, w, speed_w = _locate(basis, point, c * functions + projection, resolution)
                layer = resolution * resolution
                here, du, dv = _bilinear(
                    table, _corners(node + k * layer, resolution, nodes, channels, start), u, v, lanes
                )
                top = _bilinear(
                    table, _corners(node + (k + 1) * layer, resolution, nodes, channels, start), u, v, lanes
                )
                along_c += (top[0] - here) * gains * speed_w
                here, du, dv = here + (top[0] - here) * w, du + (top[1] - du) * w, dv + (top[2] - dv) * w
            value += here * gains
            along_a += du * gains * speed_u
            along_b += dv * gains * speed_v
        at = point * features.shape[1] + column
        wave = pick(basis, point * 6 * functions, plan.waves, term * width, lanes)
        accumulate(features, at, value * wave)
        if len(jacobian):
            swing = value * pick(basis, (point * 6 + 3) * functions, plan.waves, term * width, lanes)
            row, size = term * 3 * width, features.size
            accumulate(jacobian, a * size + at, along_a * wave + swing * load(plan.wave_axes, row, lanes))
            accumulate(jacobian, b * size + at, along_b * wave + swing * load(plan.wave_axes, row + width, lanes))
            accumulate(jacobian, c * size + at, along_c * wave + swing * load(plan.wave_axes, row + 2 * width, lanes))


@routine
def _scatter_term(
    plan: PackedPlan,
    term: int,
    table: ndarray,
    basis: ndarray,
    first: int,
    end: int,
    out: Any,
    lanes: Shape,
    axes: Shape,
) -> None:
    features, jacobian = out
    _, part, resolution, column, first_read, end_read, a, b, c = plan.terms[term]
    width, functions, nodes, channels = len(lanes), basis.shape[2] // 3, table.shape[1], table.shape[2]
    for point in range(first, end):
        at = point * features.shape[1] + column
        wave = pick(basis, point * 6 * functions, plan.waves, term * width, lanes)
        value = load(features, at, lanes) * wave
        along_a = along_b = along_c = splat(0, lanes)
        if len(jacobian):
            row, size = term * 3 * width, features.size
            along_a, along_b = load(jacobian, a * size + at, lanes), load(jacobian, b * size + at, lanes)
            along_c = load(jacobian, c * size + at, lanes)
            swing = along_a * load(plan.wave_axes, row, lanes) + along_b * load(plan.wave_axes, row + width, lanes)
            swing += along_c * load(plan.wave_axes, row + 2 * width, lanes)
            value += swing * pick(basis, (point * 6 + 3) * functions, plan.waves, term * width, lanes)
            along_a, along_b, along_c = along_a * wave, along_b * wave, along_c * wave
        for read in range(first_read, end_read):
            projection, start = plan.reads[read, 0], part * nodes * channels + plan.reads[read, 1]
            gains = load(plan.gains, read * width, lanes)
            i, u, speed_u = _locate(basis, point, a * functions + projection, resolution)
            j, v, speed_v = _locate(basis, point, b * functions + projection, resolution)
            node = i + j * resolution
            here, du, dv = value * gains, along_a * gains * speed_u, along_b * gains * speed_v
            if len(axes) == 3:
                k, w, speed_w = _locate(basis, point, c * functions + projection, resolution)
                node += k * resolution * resolution
                top = here * w + along_c * gains * speed_w
                corners = _corners(node + resolution * resolution, resolution, nodes, channels, start)
                _spread(table, corners, u, v, top, du * w, dv * w)
                here, du, dv = here - top, du - du * w, dv - dv * w
            _spread(table, _corners(node, resolution, nodes, channels, start), u, v, here, du, dv)


@routine
def _gather_block(
    plan: PackedPlan, tables: Any, points: ndarray, basis: ndarray, block: int, out: Any, lanes: Shape, axes: Shape
) -> None:
    features, jacobian = out
    first, end = block * _BLOCK, min((block + 1) * _BLOCK, len(points))
    for point in range(first, end):
        _fill_basis(points, basis, point)
    for at in range(first * features.shape[1], end * features.shape[1], len(lanes)):
        store(features, at, splat(0, lanes))
        for axis in range(len(jacobian)):
            store(jacobian, axis * features.size + at, splat(0, lanes))
    for term in range(len(plan.terms)):
        _gather_term(plan, term, tables[plan.terms[term, 0]], basis, first, end, out, lanes, axes)


@kernel
def _gather(
    plan: PackedPlan, tables: Any, points: ndarray, basis: ndarray, out: Any, lanes: Shape, axes: Shape
) -> None:
    for block in prange((len(points) + _BLOCK - 1) // _BLOCK):
        _gather_block(plan, tables, points, basis, np.intp(block), out, lanes, axes)


@kernel
def _scatter(plan: PackedPlan, tables: Any, basis: ndarray, out: Any, lanes: Shape, axes: Shape) -> None:
    # Each part of a table is written by one thread, so sums need no atomics and come out the same every time.
    for task in prange(len(plan.tasks) - 1):
        for first in range(0, len(basis), _BLOCK):
            end = min(first + _BLOCK, len(basis))
            for term in range(plan.tasks[task], plan.tasks[task + 1]):
                _scatter_term(plan, term, tables[plan.terms[term, 0]], basis, first, end, out, lanes, axes)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: LookupPlan, points: Tensor, slopes: bool, *tables: Tensor) -> tuple[Tensor, Tensor]:
        features = points.new_empty(len(points), plan.columns)
        jacobian = points.new_empty(3 if slopes else 0, len(points), plan.columns)
        ctx.basis = points.new_empty(len(points), 2, 3 * sine(plan.octaves)).numpy()
        ctx.plan, ctx.tables, ctx.shapes = plan, tables, ((0,) * plan.lanes, (0,) * plan.dimensions)
        _gather(plan.packed, arrays(*tables), *arrays(points), ctx.basis, arrays(features, jacobian), *ctx.shapes)
        return features, jacobian

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        # A step touches little of a large table, so add to its gradient in place rather than build a dense one.
        kept = [table.grad if table.is_leaf else None for table in ctx.tables]
        fresh = [
            torch.zeros_like(table) if grad is None else None for table, grad in zip(ctx.tables, kept, strict=True)
        ]
        targets = [new if grad is None else grad for grad, new in zip(kept, fresh, strict=True)]
        _scatter(ctx.plan.packed, arrays(*targets), ctx.basis, arrays(*upstream), *ctx.shapes)
        return None, None, None, *fresh


def lookup(
    plan: LookupPlan, tables: Sequence[Tensor], points: Float[Tensor, "n 3"], slopes: bool
) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "axes n columns"]]:
    """Features, and their Jacobian if `slopes` (else it has no axes). Differentiable in the tables only."""
    if points.device.type == "cpu":
        return _Lookup.apply(plan, points, slopes, *tables)
    features, jacobian = lookup_twin(plan, tables, points.detach())
    return features, jacobian[: 3 * slopes]
