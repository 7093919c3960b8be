"""Reading a dense grid of distances smoothly. Points are in voxels, with grid[i, j, k] at (i, j, k)."""

import itertools
from typing import Any

import numba
import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor

from recon.kernels.compile import add, kernel, routine, thread
from recon.kernels.launch import has_kernels, launch
from recon.kernels.simd import prefetch

_ONE, _HALF = float32(1), float32(0.5)
_AHEAD = 6  # points


def spline_twin(grid: Float[Tensor, "x y z"], points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 4"]:
    """The quadratic B-spline of `grid` and its gradient, which is continuous. Points are clamped to the interior."""
    points = points.clamp(min=0.5).minimum(points.new_tensor(grid.shape) - 1.501)
    node = (points + 0.5).floor()
    x = points - node
    weights = torch.stack([(0.5 - x) ** 2 / 2, 0.75 - x**2, (0.5 + x) ** 2 / 2])
    slopes = torch.stack([x - 0.5, -2 * x, x + 0.5])
    result = points.new_zeros(len(points), 4)
    for taps in itertools.product(range(3), repeat=3):
        (a, da), (b, db), (c, dc) = ((weights[tap, :, axis], slopes[tap, :, axis]) for axis, tap in enumerate(taps))
        value = grid[tuple(node[:, axis].long() + tap - 1 for axis, tap in enumerate(taps))]
        result = result + value[:, None] * torch.stack([a * b * c, da * b * c, a * db * c, a * b * dc], 1)
    return result


@routine
def _taps(position: Any, size: int) -> Any:
    position = min(position, float32(size - 1.501)) if position > _HALF else _HALF
    node = int(position + _HALF)
    x = position - float32(node)
    weights = (_HALF * (_HALF - x) * (_HALF - x), float32(0.75) - x * x, _HALF * (_HALF + x) * (_HALF + x))
    return node - 1, weights, (x - _HALF, -x - x, x + _HALF)


@routine
def _spline_at(grid: ndarray, points: ndarray, out: ndarray, point: int) -> None:
    i, a, da = _taps(points[point, 0], grid.shape[0])
    j, b, db = _taps(points[point, 1], grid.shape[1])
    k, c, dc = _taps(points[point, 2], grid.shape[2])
    value = dx = dy = dz = float32(0)
    for p in range(3):
        for q in range(3):
            row = slope = float32(0)
            for r in range(3):
                entry = grid[np.uintp(i + p), np.uintp(j + q), np.uintp(k + r)]
                row, slope = row + c[r] * entry, slope + dc[r] * entry
            value, dx = value + a[p] * b[q] * row, dx + da[p] * b[q] * row
            dy, dz = dy + a[p] * db[q] * row, dz + a[p] * b[q] * slope
    out[point, 0], out[point, 1], out[point, 2], out[point, 3] = value, dx, dy, dz


@routine
def _expect(grid: ndarray, points: ndarray, point: int) -> None:
    """A step's points are far apart, and waiting for memory would take most of the time."""
    _, rows, columns = grid.shape
    i, j, k = int(points[point, 0] - _HALF), int(points[point, 1] - _HALF), int(points[point, 2] + _HALF)
    for p in range(3):
        for q in range(3):
            prefetch(grid, ((i + p) * rows + j + q) * columns + k)


@kernel
def _spline(grid: ndarray, points: ndarray, out: ndarray) -> None:
    for point in prange(len(points)):
        _expect(grid, points, min(np.intp(point) + _AHEAD, len(points) - 1))
        _spline_at(grid, points, out, np.intp(point))


def _spline_thread(grid: ndarray, points: ndarray, out: ndarray) -> None:
    if thread() < len(points):
        _spline_at(grid, points, out, thread())


@routine
def _spread_at(grid: ndarray, points: ndarray, upstream: ndarray, point: int, first: int, end: int) -> None:
    """Adds a point's gradient to the slices of `grid` from `first` to before `end`."""
    i, a, da = _taps(points[point, 0], grid.shape[0])
    if i + 2 < first or i >= end:
        return
    j, b, db = _taps(points[point, 1], grid.shape[1])
    k, c, dc = _taps(points[point, 2], grid.shape[2])
    value, dx, dy, dz = upstream[point, 0], upstream[point, 1], upstream[point, 2], upstream[point, 3]
    for p in range(3):
        if first <= i + p < end:
            for q in range(3):
                row, slope = (value * a[p] + dx * da[p]) * b[q] + dy * a[p] * db[q], dz * a[p] * b[q]
                for r in range(3):
                    add(grid, (np.uintp(i + p), np.uintp(j + q), np.uintp(k + r)), row * c[r] + slope * dc[r])


@kernel
def _spread(grid: ndarray, points: ndarray, upstream: ndarray, threads: int) -> None:
    # Each slice is written by one thread, so sums need no atomics and come out the same every time.
    for share in prange(threads):
        first, end = np.intp(share) * len(grid) // threads, (np.intp(share) + 1) * len(grid) // threads
        for point in range(len(points)):
            _spread_at(grid, points, upstream, point, first, end)


def _spread_thread(grid: ndarray, points: ndarray, upstream: ndarray, threads: int) -> None:
    if thread() < len(points):
        _spread_at(grid, points, upstream, thread(), 0, grid.shape[0])


class _Spline(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, grid: Tensor, points: Tensor) -> Tensor:
        ctx.shape, out = grid.shape, points.new_empty(len(points), 4)
        ctx.save_for_backward(points)
        launch(_spline, _spline_thread, len(points), points.device, grid, points, out)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        (points,), grid = ctx.saved_tensors, upstream.new_zeros(ctx.shape)
        launch(_spread, _spread_thread, len(points), points.device, grid, points, upstream, numba.get_num_threads())
        return grid, None


def spline(grid: Float[Tensor, "x y z"], points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 4"]:
    """Points that need a gradient go to the twin."""
    if has_kernels(points.device) and not (points.requires_grad and torch.is_grad_enabled()):
        return _Spline.apply(grid, points.detach())
    return spline_twin(grid, points)
