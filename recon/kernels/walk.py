"""Placing sections along whole rays, wherever a grid of distances gives them weight. Lengths are in voxels.

A section stands at every step of `_DROP` by which s S falls, and at every minimum of S that is near the surface, until
the ray is opaque. So a ray can pass several outlines and thin walls. One that meets nothing gets its lowest minimum.
"""

import math
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor

from recon.kernels.compile import kernel, routine, thread
from recon.kernels.launch import Scalar, boxed, has_kernels, launch
from recon.kernels.march import enter, enter_twin, trilinear, trilinear_twin

# How a section ends: where the next begins, at a minimum of S, or deep in the solid.
UNUSED, FALLING, PASSING, SOLID = range(4)

_FIRST, _DROP, _NEAR, _FAR = float32(3), float32(1.5), float32(5), float32(1e4)  # of s S
_OPAQUE = float32(0.04)  # the share of a ray that may be left
_STRIDE, _SHORTEST, _LONGEST, _ONE = float32(0.8), float32(0.7), float32(6), float32(1)


def walk_twin(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    shifts: Float[Tensor, " n"],
    sharpness: Scalar,
    most: int,
) -> Float[Tensor, "n most 2"]:
    """Each section's depth, and how it ends. `shifts`, from 0 to 1, move the sections by up to their spacing."""
    t, end = enter_twin(grid, origins, directions)
    out, count = t.new_zeros(len(t), most, 2), torch.zeros_like(t, dtype=torch.long)
    target = first = float(_FIRST) - shifts * float(_DROP)
    before = lowest = torch.full_like(t, float(_FAR))
    behind, nearest, clear, falling = t, t, torch.ones_like(t), t < 0

    def emit(chosen: Tensor, depths: Tensor, ends: Tensor) -> None:
        out[chosen, count[chosen]] = torch.stack([depths, ends.to(t)], 1)[chosen]
        count.add_(chosen.long())

    while (active := (t < end) & (count < most)).any():
        logit = trilinear_twin(grid, origins + t[:, None] * directions) * sharpness
        crosses, turns = active & (logit < target), active & falling & (logit > before)
        share = ((before - target) / (before - logit)).clamp(0, 1)
        solid = crosses & (clear * (target - float(_DROP)).sigmoid() < float(_OPAQUE))
        emit(crosses, behind.lerp(t, share), torch.where(solid, SOLID, FALLING))
        emit(passes := turns & (before < float(_NEAR)), behind, torch.full_like(t, PASSING))
        nearest, lowest = (
            torch.where(turns & (before < lowest), *two) for two in ((behind, nearest), (before, lowest))
        )
        clear, falling = torch.where(passes, clear * before.sigmoid(), clear), logit <= before
        target = torch.where(crosses, target - float(_DROP), torch.where(falling, target, first.minimum(logit)))
        step = ((logit - float(_FIRST)) / sharpness * float(_STRIDE)).clamp(float(_SHORTEST), float(_LONGEST))
        behind, before = torch.where(crosses, behind, t), torch.where(crosses, before, logit)
        t = torch.where(solid, end, torch.where(crosses, t, t + step))
    emit((count == 0) & (lowest < float(_FAR)), nearest, torch.full_like(t, PASSING))
    return out


@routine
def _walk_ray(grid: ndarray, rays: Any, sharpness: Any, out: ndarray, ray: int) -> None:
    origins, directions, shifts = rays
    t, end = enter(grid, origins, directions, ray)
    target = first = _FIRST - shifts[ray] * _DROP
    before = lowest = _FAR
    behind, nearest, clear, falling, count = t, t, _ONE, False, 0
    while t < end and count < out.shape[1]:
        x, y = origins[ray, 0] + t * directions[ray, 0], origins[ray, 1] + t * directions[ray, 1]
        logit = trilinear(grid, x, y, origins[ray, 2] + t * directions[ray, 2]) * sharpness
        while logit < target and count < out.shape[1]:
            out[ray, count, 0] = behind + (t - behind) * max(min((before - target) / (before - logit), _ONE), 0)
            target -= _DROP
            if clear < _OPAQUE * (_ONE + math.exp(-target)):
                out[ray, count, 1] = SOLID
                return
            out[ray, count, 1], count = FALLING, count + 1
        if logit > before:
            if falling and before < _NEAR:
                out[ray, count, 0], out[ray, count, 1], count = behind, PASSING, count + 1
                clear /= _ONE + math.exp(-before)
            if falling and before < lowest:
                nearest, lowest = behind, before
            target = min(first, logit)
        behind, before, falling = t, logit, logit <= before
        t += min(max((logit - _FIRST) / sharpness * _STRIDE, _SHORTEST), _LONGEST)
    if count == 0 and lowest < _FAR:
        out[ray, 0, 0], out[ray, 0, 1] = nearest, PASSING


@kernel
def _walk(grid: ndarray, rays: Any, sharpness: ndarray, out: ndarray) -> None:
    for ray in prange(len(out)):
        _walk_ray(grid, rays, sharpness[0], out, np.intp(ray))


def _walk_thread(grid: ndarray, rays: Any, sharpness: ndarray, out: ndarray) -> None:
    if thread() < len(out):
        _walk_ray(grid, rays, sharpness[0], out, thread())


def walk(
    grid: Float[Tensor, "x y z"],
    origins: Float[Tensor, "n 3"],
    directions: Float[Tensor, "n 3"],
    shifts: Float[Tensor, " n"],
    sharpness: Scalar,
    most: int,
) -> Float[Tensor, "n most 2"]:
    if not has_kernels(device := origins.device):
        return walk_twin(grid, origins, directions, shifts, sharpness, most)
    out = origins.new_zeros(len(origins), most, 2)
    launch(
        _walk, _walk_thread, len(origins), device, grid, (origins, directions, shifts), boxed(sharpness, device), out
    )
    return out
