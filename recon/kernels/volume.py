"""Reading a dense grid of distances smoothly. Points are in voxels, with grid[i, j, k] at (i, j, k)."""

import itertools
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor

from recon.kernels.compile import kernel, routine, thread
from recon.kernels.launch import has_kernels, launch

_ONE, _HALF = float32(1), float32(0.5)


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
        result += value[:, None] * torch.stack([a * b * c, da * b * c, a * db * c, a * b * dc], 1)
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


@kernel
def _spline(grid: ndarray, points: ndarray, out: ndarray) -> None:
    for point in prange(len(points)):
        _spline_at(grid, points, out, np.intp(point))


def _spline_thread(grid: ndarray, points: ndarray, out: ndarray) -> None:
    if thread() < len(points):
        _spline_at(grid, points, out, thread())


def spline(grid: Float[Tensor, "x y z"], points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 4"]:
    if not has_kernels(points.device):
        return spline_twin(grid, points)
    out = points.new_empty(len(points), 4)
    launch(_spline, _spline_thread, len(points), points.device, grid, points, out)
    return out
