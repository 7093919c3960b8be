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

from recon.kernels.compile import cuda, kernel, routine, thread
from recon.kernels.launch import Scalar, boxed, has_kernels, launch
from recon.kernels.simd import prefetch

# Steps are capped because distances far from the surface may be out of date.
_STRIDE, _SHORTEST, _LONGEST = float32(0.9), float32(0.6), float32(12)
_INFINITY, _HALF, _TINY = float32(math.inf), float32(0.5), float32(1e-12)
_BLOCK = 128
# A ray's state: how far it is and the distance there, both also one and two steps before, and where it leaves the grid.
_T, _S, _T1, _S1, _T2, _S2, _END, _STATE = range(8)


def enter_twin(
    grid: Float[Tensor, "x y z"], origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"]
) -> tuple[Float[Tensor, " n"], Float[Tensor, " n"]]:
    safe = torch.where(directions.abs() > float(_TINY), directions, float(_TINY))
    sides = torch.stack([-origins / safe, (origins.new_tensor(grid.shape) - 1 - origins) / safe])
    return sides.amin(0).amax(1).clamp(min=0), sides.amax(0).amin(1)


def trilinear_twin(grid: Float[Tensor, "x y z"], points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
    places = (points / (points.new_tensor(grid.shape) - 1) * 2 - 1).flip(1)
    return grid_sample(grid[None, None], places[None, None, None], padding_mode="border", align_corners=True).flatten()


def march_twin(
    grid: Float[Tensor, "x y z"], origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], depth: Scalar
) -> Float[Tensor, "n 4"]:
    """For each ray: how far its hit is, the slope there, how far its pass is, and the distance there. inf for none."""
    t, end = enter_twin(grid, origins, directions)
    hit, slope, crossing, nearest, lowest = torch.full((5, len(t)), math.inf, device=t.device, dtype=t.dtype)
    t1, t2, s1, s2 = t, t, lowest, lowest
    while (active := (t < end) & hit.isinf()).any():
        s = trilinear_twin(grid, origins + t[:, None] * directions)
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
def trilinear(grid: ndarray, x: Any, y: Any, z: Any) -> Any:
    (i, u), (j, v), (k, w), one = _cell(x, grid.shape[0]), _cell(y, grid.shape[1]), _cell(z, grid.shape[2]), np.uintp(1)
    a = grid[i, j, k] + (grid[i, j, k + one] - grid[i, j, k]) * w
    b = grid[i, j + one, k] + (grid[i, j + one, k + one] - grid[i, j + one, k]) * w
    c = grid[i + one, j, k] + (grid[i + one, j, k + one] - grid[i + one, j, k]) * w
    d = grid[i + one, j + one, k] + (grid[i + one, j + one, k + one] - grid[i + one, j + one, k]) * w
    low, high = a + (b - a) * v, c + (d - c) * v
    return low + (high - low) * u


@routine
def enter(grid: ndarray, origins: ndarray, directions: ndarray, ray: int) -> tuple[Any, Any]:
    """Where the ray enters the grid, and where it leaves."""
    t, end = float32(0), _INFINITY
    for axis in range(3):
        heading = directions[ray, axis] if abs(directions[ray, axis]) > _TINY else _TINY
        low, high = -origins[ray, axis] / heading, (float32(grid.shape[axis] - 1) - origins[ray, axis]) / heading
        t, end = max(t, min(low, high)), min(end, max(low, high))
    return t, end


@routine
def _advance(state: ndarray, own: Any, depth: Any, out: ndarray, ray: Any) -> bool:
    """Takes in the distance just read, and says whether the ray goes on. Until a hit, `out` has the last crossing."""
    t, t1, t2 = state[own, _T], state[own, _T1], state[own, _T2]
    s, s1, s2 = state[own, _S], state[own, _S1], state[own, _S2]
    if s < 0 and s1 >= 0:
        slope = out[ray, 1] = float32(-1) if s1 == _INFINITY else (s - s1) / (t - t1)
        out[ray, 0] = t if s1 == _INFINITY else t - s / slope
    if s < -depth:
        return False
    if (s > s1) & (s1 <= s2) & (s2 < _INFINITY) & (s1 < out[ray, 3]):
        rise, fall = (s - s1) / (t - t1), (s1 - s2) / (t1 - t2)
        out[ray, 2], out[ray, 3] = _HALF * (t2 + t1 + (t - t2) * fall / (fall - rise)), s1
    state[own, _T2], state[own, _S2], state[own, _T1], state[own, _S1] = t1, s1, t, s
    state[own, _T] = t + min(max(s * _STRIDE, _SHORTEST), _LONGEST)
    return state[own, _T] < state[own, _END]


@routine
def _expect(grid: ndarray, origins: ndarray, directions: ndarray, ray: Any, t: Any) -> None:
    """The cell that the ray reads next arrives while the other rays step."""
    i, j = int(origins[ray, 0] + t * directions[ray, 0]), int(origins[ray, 1] + t * directions[ray, 1])
    row, layer = grid.shape[2], grid.shape[1] * grid.shape[2]
    corner = i * layer + j * row + int(origins[ray, 2] + t * directions[ray, 2])
    prefetch(grid, corner)
    prefetch(grid, corner + row)
    prefetch(grid, corner + layer)
    prefetch(grid, corner + layer + row)


@routine
def _conclude(out: ndarray, ray: int, is_deep: bool) -> None:
    """A crossing is a hit only if the ray got deep enough, and a pass counts only before the hit."""
    if not is_deep:
        out[ray, 0] = out[ray, 1] = _INFINITY
    if not out[ray, 2] < out[ray, 0]:
        out[ray, 2] = out[ray, 3] = _INFINITY


@routine
def _march_block(grid: ndarray, rays: Any, depth: Any, out: ndarray, first: int, state: ndarray, live: ndarray) -> None:
    """The rays step in turn. A step waits for the one before, so a ray alone would leave the processor mostly idle."""
    (origins, directions), count, going = rays, min(len(live), len(out) - first), 0
    for place in range(count):
        t, state[place, _END] = enter(grid, origins, directions, first + place)
        state[place, _T] = state[place, _T1] = state[place, _T2] = t
        state[place, _S] = state[place, _S1] = state[place, _S2] = _INFINITY
        for column in range(4):
            out[first + place, column] = _INFINITY
        live[going] = place
        going += t < state[place, _END]
    for _ in range(4 * (grid.shape[0] + grid.shape[1] + grid.shape[2])):
        for place in range(going):
            own = np.uintp(live[place])
            t, ray = state[own, _T], np.uintp(first) + own
            x, y = origins[ray, 0] + t * directions[ray, 0], origins[ray, 1] + t * directions[ray, 1]
            state[own, _S] = trilinear(grid, x, y, origins[ray, 2] + t * directions[ray, 2])
        kept = 0
        for place in range(going):
            own = np.uintp(live[place])
            live[np.uintp(kept)] = own
            ray = np.uintp(first) + own
            kept += _advance(state, own, depth, out, ray)
            _expect(grid, origins, directions, ray, state[own, _T])
        going = kept
        if not going:
            break
    for place in range(count):
        _conclude(out, first + place, state[place, _S] < -depth)


@kernel
def _march(grid: ndarray, rays: Any, depth: ndarray, out: ndarray) -> None:
    for block in prange((len(out) + _BLOCK - 1) // _BLOCK):
        state, live = np.empty((_BLOCK, _STATE), float32), np.empty(_BLOCK, np.int32)
        _march_block(grid, rays, depth[0], out, np.intp(block) * _BLOCK, state, live)


def _march_thread(grid: ndarray, rays: Any, depth: ndarray, out: ndarray) -> None:
    state, live = cuda.local.array((1, _STATE), float32), cuda.local.array(1, np.int32)
    if thread() < len(out):
        _march_block(grid, rays, depth[0], out, thread(), state, live)


def march(
    grid: Float[Tensor, "x y z"], origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], depth: Scalar
) -> Float[Tensor, "n 4"]:
    if not has_kernels(device := origins.device):
        return march_twin(grid, origins, directions, depth)
    out = origins.new_empty(len(origins), 4)
    launch(_march, _march_thread, len(origins), device, grid, (origins, directions), boxed(depth, device), out)
    return out
