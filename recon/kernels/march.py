"""Tracing rays through a grid of distances. Lengths and distances are in voxels, with grid[i, j, k] at (i, j, k).

A ray *hits* where it crosses the surface and then gets deeper than `depth`. Before that it may pass near the surface,
or dip into it and out again; its *pass* is the lowest of those local minima, which is where silhouettes are made.
"""

import math
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor
from torch.nn.functional import grid_sample

from recon.kernels.compile import kernel, routine, thread
from recon.kernels.launch import Scalar, boxed, has_kernels, launch

# Steps are capped because distances far from the surface may be out of date.
_STRIDE, _SHORTEST, _LONGEST = float32(0.9), float32(0.6), float32(12)
_INFINITY, _HALF, _TINY = float32(math.inf), float32(0.5), float32(1e-12)


def march_twin(
    grid: Float[Tensor, "x y z"], origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], depth: Scalar
) -> Float[Tensor, "n 4"]:
    """For each ray: how far its hit is, the slope there, how far its pass is, and the distance there. inf for none."""
    last = origins.new_tensor(grid.shape) - 1
    safe = torch.where(directions.abs() > float(_TINY), directions, float(_TINY))
    sides = torch.stack([-origins / safe, (last - origins) / safe])
    t, end = sides.amin(0).amax(1).clamp(min=0), sides.amax(0).amin(1)
    hit, slope, crossing, nearest, lowest = torch.full((5, len(t)), math.inf, device=t.device, dtype=t.dtype)
    t1, t2, s1, s2 = t, t, lowest, lowest
    while (active := (t < end) & hit.isinf()).any():
        places = (origins + t[:, None] * directions) / last * 2 - 1
        s = grid_sample(grid[None, None], places.flip(1)[None, None, None], padding_mode="border", align_corners=True)
        s = s.flatten()
        rise, fall = (s - s1) / (t - t1), (s1 - s2) / (t1 - t2)
        crosses = active & (s < 0) & (s1 >= 0)
        slope = torch.where(crosses, torch.where(s1.isinf(), -1, rise), slope)
        crossing = torch.where(crosses, torch.where(s1.isinf(), t, t - s / rise), crossing)
        hit = torch.where(active & (s < -depth), crossing, hit)
        passes = active & (s > s1) & (s1 <= s2) & s2.isfinite() & (s1 < lowest)
        # Where the slope, taken as linear between the two steps' middles, is zero.
        nearest = torch.where(passes, (t2 + t1) / 2 + (t - t2) / 2 * fall / (fall - rise), nearest)
        lowest = torch.where(passes, s1, lowest)
        t2, s2, t1, s1 = t1, s1, t, s
        t = t + (s * float(_STRIDE)).clamp(float(_SHORTEST), float(_LONGEST))
    before = nearest < hit
    slope = torch.where(hit.isinf(), math.inf, slope)
    return torch.stack([hit, slope, torch.where(before, nearest, math.inf), torch.where(before, lowest, math.inf)], 1)


@routine
def _cell(position: Any, size: int) -> tuple[Any, Any]:
    node = max(min(int(position), size - 2), 0)
    return np.uintp(node), position - float32(node)


@routine
def _trilinear(grid: ndarray, x: Any, y: Any, z: Any) -> Any:
    (i, u), (j, v), (k, w), one = _cell(x, grid.shape[0]), _cell(y, grid.shape[1]), _cell(z, grid.shape[2]), np.uintp(1)
    a = grid[i, j, k] + (grid[i, j, k + one] - grid[i, j, k]) * w
    b = grid[i, j + one, k] + (grid[i, j + one, k + one] - grid[i, j + one, k]) * w
    c = grid[i + one, j, k] + (grid[i + one, j, k + one] - grid[i + one, j, k]) * w
    d = grid[i + one, j + one, k] + (grid[i + one, j + one, k + one] - grid[i + one, j + one, k]) * w
    low, high = a + (b - a) * v, c + (d - c) * v
    return low + (high - low) * u


@routine
def _march_ray(grid: ndarray, origins: ndarray, directions: ndarray, depth: Any, out: ndarray, ray: int) -> None:
    t, end = float32(0), _INFINITY
    for axis in range(3):
        heading = directions[ray, axis] if abs(directions[ray, axis]) > _TINY else _TINY
        low, high = -origins[ray, axis] / heading, (float32(grid.shape[axis] - 1) - origins[ray, axis]) / heading
        t, end = max(t, min(low, high)), min(end, max(low, high))
    x, y, z = origins[ray, 0], origins[ray, 1], origins[ray, 2]
    dx, dy, dz = directions[ray, 0], directions[ray, 1], directions[ray, 2]
    hit = slope = crossing = nearest = lowest = s1 = s2 = _INFINITY
    t1 = t2 = t
    for _ in range(4 * (grid.shape[0] + grid.shape[1] + grid.shape[2])):
        if not t < end:
            break
        s = _trilinear(grid, x + t * dx, y + t * dy, z + t * dz)
        if s < 0 and s1 >= 0:
            slope = float32(-1) if s1 == _INFINITY else (s - s1) / (t - t1)
            crossing = t if s1 == _INFINITY else t - s / slope
        if s < -depth:
            hit = crossing
            break
        if s > s1 and s1 <= s2 and s2 < _INFINITY and s1 < lowest:
            rise, fall = (s - s1) / (t - t1), (s1 - s2) / (t1 - t2)
            nearest, lowest = _HALF * (t2 + t1 + (t - t2) * fall / (fall - rise)), s1
        t2, s2, t1, s1 = t1, s1, t, s
        t += min(max(s * _STRIDE, _SHORTEST), _LONGEST)
    out[ray, 0], out[ray, 1] = hit, slope if hit < _INFINITY else _INFINITY
    out[ray, 2], out[ray, 3] = (nearest, lowest) if nearest < hit else (_INFINITY, _INFINITY)


@kernel
def _march(grid: ndarray, origins: ndarray, directions: ndarray, depth: ndarray, out: ndarray) -> None:
    for ray in prange(len(origins)):
        _march_ray(grid, origins, directions, depth[0], out, np.intp(ray))


def _march_thread(grid: ndarray, origins: ndarray, directions: ndarray, depth: ndarray, out: ndarray) -> None:
    if thread() < len(origins):
        _march_ray(grid, origins, directions, depth[0], out, thread())


def march(
    grid: Float[Tensor, "x y z"], origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], depth: Scalar
) -> Float[Tensor, "n 4"]:
    if not has_kernels(device := origins.device):
        return march_twin(grid, origins, directions, depth)
    out = origins.new_empty(len(origins), 4)
    launch(_march, _march_thread, len(origins), device, grid, origins, directions, boxed(depth, device), out)
    return out
