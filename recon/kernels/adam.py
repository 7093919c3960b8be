"""Adam that leaves alone every group of eight weights whose gradient is zero, since a step reads little of a table.

A gradient that is not finite, or whose square would not be, is dropped likewise, so that the weights stay finite.
"""

from typing import Any

import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, intp, ndarray
from torch import Tensor

from recon.kernels.compile import kernel, routine, thread
from recon.kernels.launch import Scalar, boxed, has_kernels, launch
from recon.kernels.simd import LANES, WIDTH, absolute, load, splat, sqrt, store, total

_EPSILON, _LARGEST = 1e-12, 1e15
_CHUNK = 512  # groups


def adam_twin(state: Float[Tensor, "4 groups 8"], rate: Scalar, momentum: float, decay: float) -> None:
    """Update `state` (weights, gradient, mean, mean square) in place, and zero its gradient."""
    weights, gradient, mean, square = state
    size = gradient.abs().sum(1, keepdim=True)
    touched = (size > 0) & (size < _LARGEST)
    mean.copy_(torch.where(touched, mean.lerp(gradient, 1 - momentum), mean))
    square.copy_(torch.where(touched, square.lerp(gradient**2, 1 - decay), square))
    weights -= touched * rate * mean / (square.sqrt() + _EPSILON)
    gradient.zero_()


@routine
def _update(state: ndarray, first: int, end: int, rate: Any, momentum: Any, decay: Any) -> None:
    size = state.shape[1] * WIDTH
    for at in range(first * WIDTH, min(end * WIDTH, size), WIDTH):
        gradient = load(state, size + at, LANES)
        steepness = total(absolute(gradient))
        if steepness != 0:
            store(state, size + at, splat(0, LANES))
        if 0 < steepness < _LARGEST:
            mean = gradient + (load(state, 2 * size + at, LANES) - gradient) * momentum
            square = load(state, 3 * size + at, LANES) * decay + gradient * gradient * (1 - decay)
            store(state, at, load(state, at, LANES) - mean * rate / (sqrt(square) + _EPSILON))
            store(state, 2 * size + at, mean)
            store(state, 3 * size + at, square)


@kernel
def _adam(state: ndarray, rate: ndarray, momentum: Any, decay: Any) -> None:
    for chunk in prange((state.shape[1] + _CHUNK - 1) // _CHUNK):
        _update(state, intp(chunk) * _CHUNK, (intp(chunk) + 1) * _CHUNK, rate[0], momentum, decay)


def _adam_thread(state: ndarray, rate: ndarray, momentum: Any, decay: Any) -> None:
    _update(state, thread(), thread() + 1, rate[0], momentum, decay)


def adam(state: Float[Tensor, "4 groups 8"], rate: Scalar, momentum: float, decay: float) -> None:
    if not has_kernels(device := state.device):
        return adam_twin(state, rate, momentum, decay)
    settings = boxed(rate, device), float32(momentum), float32(decay)
    return launch(_adam, _adam_thread, state.shape[1], device, state, *settings)
