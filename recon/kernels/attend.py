"""Softmax attention inside many small windows. Each lane of a vector is another window.

Heads have about four channels, for which matrix products would spend their time on writing out the logits.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, intp, ndarray
from torch import Tensor
from torch.nn.functional import pad

from recon.kernels.compile import arrays, kernel, routine
from recon.kernels.dense import exp
from recon.kernels.simd import accumulate, clamp, item, load, multiply_add, splat, store, total

Projected = Float[Tensor, "3 heads channels tokens windows"]  # queries, keys and values
Bias = Float[Tensor, "heads tokens tokens"]
Mixed = Float[Tensor, "heads channels tokens windows"]
Shape = tuple[int, ...]  # only its length counts, which Numba knows at compile time

_STEP = 16
_LANES = (0,) * _STEP


def attend_twin(projected: Projected, bias: Bias) -> Mixed:
    queries, keys, values = projected
    logits = torch.einsum("hciw,hcjw->whij", queries, keys) / queries.shape[1] ** 0.5 + bias
    return torch.einsum("whij,hcjw->hciw", logits.softmax(3), values).contiguous()


@routine
def _weights(own: ndarray, bias: ndarray, head: int, token: int, row: ndarray, channels: Shape) -> Any:
    """Fills `row` with one query's weights, and returns the inverse of their sum."""
    tokens, width = bias.shape[1], len(channels)
    largest, scale = splat(-np.inf, _LANES), float32(width**-0.5)
    for other in range(tokens):
        logit = splat(0, _LANES)
        for channel in range(width):
            query = load(own, (token * 3 * width + channel) * _STEP, _LANES)
            logit = multiply_add(query, load(own, ((other * 3 + 1) * width + channel) * _STEP, _LANES), logit)
        logit = multiply_add(logit, scale, item(bias, (head * tokens + token) * tokens + other))
        store(row, other * _STEP, logit)
        largest = clamp(logit, largest, np.inf)
    whole = splat(0, _LANES)
    for other in range(tokens):
        weight = exp(load(row, other * _STEP, _LANES) - largest)
        store(row, other * _STEP, weight)
        whole += weight
    return 1 / whole


@routine
def _copy_block(projected: ndarray, own: ndarray, head: int, first: int, inward: bool) -> None:
    """Between `projected` and `own`, which holds some windows of one head as [tokens, 3, channels, lanes]."""
    _, heads, width, tokens, windows = projected.shape
    for part in range(3):
        for channel in range(width):
            for token in range(tokens):
                far = (((part * heads + head) * width + channel) * tokens + token) * windows + first
                near = ((token * 3 + part) * width + channel) * _STEP
                if inward:
                    store(own, near, load(projected, far, _LANES))
                else:
                    store(projected, far, load(own, near, _LANES))


@routine
def _mix(own: ndarray, bias: ndarray, out: ndarray, head: int, first: int, row: ndarray, channels: Shape) -> None:
    tokens, windows, width = out.shape[2], out.shape[3], len(channels)
    for token in range(tokens):
        share = _weights(own, bias, head, token, row, channels)
        for channel in range(width):
            even = odd = splat(0, _LANES)
            for other in range(tokens):  # two sums, so that neither waits for its last addition
                value = load(own, ((other * 3 + 2) * width + channel) * _STEP, _LANES)
                even, odd = odd, multiply_add(load(row, other * _STEP, _LANES), value, even)
            store(out, ((head * width + channel) * tokens + token) * windows + first, (even + odd) * share)


@routine
def _pull_back(own: ndarray, bias: ndarray, given: Any, head: int, first: int, work: Any, channels: Shape) -> None:
    """With P the weights and G the gradient of the output O, that of the logits is P_ij G_i . (V_j - O_i)."""
    (out, upstream), (row, pulls, sums, bias_sums) = given, work
    tokens, windows, width = out.shape[2], out.shape[3], len(channels)
    for token in range(tokens):
        share, mean = _weights(own, bias, head, token, row, channels), splat(0, _LANES)
        for channel in range(width):
            at = ((head * width + channel) * tokens + token) * windows + first
            store(pulls, channel * _STEP, load(upstream, at, _LANES) * share)
            mean = multiply_add(load(pulls, channel * _STEP, _LANES), load(out, at, _LANES), mean)
        for other in range(tokens):
            weight, slope, values = load(row, other * _STEP, _LANES), 0 - mean, (other * 3 + 2) * width * _STEP
            for at in range(0, width * _STEP, _STEP):
                slope = multiply_add(load(pulls, at, _LANES), load(own, values + at, _LANES), slope)
                accumulate(sums, values + at, load(pulls, at, _LANES) * weight)
            slope = slope * weight
            bias_sums[token, other] += total(slope)
            slope, queries, keys = slope * float32(width**-0.5), token * 3 * width * _STEP, values - width * _STEP
            for at in range(0, width * _STEP, _STEP):
                accumulate(sums, queries + at, slope * load(own, keys + at, _LANES))
                accumulate(sums, keys + at, slope * load(own, queries + at, _LANES))


@kernel
def _attend(projected: ndarray, bias: ndarray, out: ndarray, channels: Shape) -> None:
    heads, width, tokens, windows = out.shape
    for task in prange(heads * windows // _STEP):
        head, first = divmod(intp(task) * _STEP, windows)
        own = np.empty(tokens * 3 * width * _STEP, float32)
        _copy_block(projected, own, head, first, True)
        _mix(own, bias, out, head, first, np.empty(tokens * _STEP, float32), channels)


@kernel
def _attend_backward(
    projected: ndarray,
    bias: ndarray,
    out: ndarray,
    upstream: ndarray,
    slopes: ndarray,
    biases: ndarray,
    channels: Shape,
) -> None:
    heads, width, tokens, windows = out.shape
    for task in prange(heads * windows // _STEP):
        head, first = divmod(intp(task) * _STEP, windows)
        own, sums = np.empty(tokens * 3 * width * _STEP, float32), np.zeros(tokens * 3 * width * _STEP, float32)
        work = np.empty(tokens * _STEP, float32), np.empty(width * _STEP, float32), sums, biases[head, first // _STEP]
        _copy_block(projected, own, head, first, True)
        _pull_back(own, bias, (out, upstream), head, first, work, channels)
        _copy_block(slopes, sums, head, first, False)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, bias: Tensor) -> Tensor:
        out = projected.new_empty(projected.shape[1:])
        _attend(*arrays(projected, bias, out), (0,) * projected.shape[2])
        ctx.save_for_backward(projected, bias, out)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        projected, bias, out = ctx.saved_tensors
        slopes = projected.new_empty(projected.shape)
        biases = bias.new_zeros(len(bias), out.shape[3] // _STEP, *bias.shape[1:])
        _attend_backward(*arrays(projected, bias, out, upstream, slopes, biases), (0,) * projected.shape[2])
        return slopes, biases.sum(1)


def attend(projected: Projected, bias: Bias) -> Mixed:
    """A GPU runs the twin, since a thread a window would leave most of it idle."""
    if not projected.is_cpu:
        return attend_twin(projected, bias)
    if spare := -projected.shape[4] % _STEP:
        return _Attend.apply(pad(projected, (0, spare)), bias)[..., :-spare].contiguous()
    return _Attend.apply(projected, bias)
