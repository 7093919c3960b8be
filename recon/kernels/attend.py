"""Softmax attention inside many small windows of a table. Each lane of a vector is another window.

Heads have about four channels, for which matrix products would spend their time on writing out the logits.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from numba import prange
from numpy import float32, intp, ndarray
from torch import Tensor

from recon.kernels.compile import arrays, kernel, routine, subroutine
from recon.kernels.dense import exp
from recon.kernels.simd import accumulate, clamp, item, load, multiply_add, splat, store, total

Entries = Float[Tensor, "nodes channels"]
Windows = Int[Tensor, "windows tokens"]  # the nodes of each; no node is in two
Projection = Float[Tensor, "outputs channels"]  # to the queries, the keys and the values
Bias = Float[Tensor, "heads tokens tokens"]
Shape = tuple[int, ...]  # as long as a head has channels, which Numba then knows at compile time

_STEP = 16
_LANES = (0,) * _STEP
_TASKS = 16  # each sums the gradients of the projection and the bias by itself, whatever the number of threads


def attend_twin(table: Entries, windows: Windows, projection: Projection, bias: Bias) -> Entries:
    """Nodes that are in no window become zero."""
    projected = table.index_select(0, windows.flatten()) @ projection.T
    queries, keys, values = projected.view(*windows.shape, 3, len(bias), -1).permute(2, 0, 3, 1, 4)
    mixed = (queries @ keys.mT / queries.shape[3] ** 0.5 + bias).softmax(3) @ values
    return torch.zeros_like(table).index_copy(0, windows.flatten(), mixed.transpose(1, 2).reshape(windows.numel(), -1))


# A block is [tokens, rows, lanes]: some channels of each token, in a run of windows.


@subroutine
def _gather(table: ndarray, windows: ndarray, first: int, block: ndarray) -> None:
    for lane in range(_STEP):
        is_real = first + lane < len(windows)
        for token in range(block.shape[0]):
            node = windows[first + lane * is_real, token] * table.shape[1]
            for channel in range(block.shape[1]):
                block[token, channel, lane] = item(table, node + channel) * float32(is_real)


@subroutine
def _scatter(block: ndarray, windows: ndarray, first: int, table: ndarray) -> None:
    for lane in range(min(_STEP, len(windows) - first)):
        for token in range(block.shape[0]):
            node = np.uintp(windows[first + lane, token])
            for channel in range(block.shape[1]):
                table[node, channel] = block[token, channel, lane]


@subroutine
def _project(matrix: ndarray, source: ndarray, target: ndarray) -> None:
    rows, columns = matrix.shape
    for token in range(len(source)):
        for row in range(rows):
            sums = splat(0, _LANES)
            for column in range(columns):
                own = load(source, (token * columns + column) * _STEP, _LANES)
                sums = multiply_add(own, item(matrix, row * columns + column), sums)
            store(target, (token * rows + row) * _STEP, sums)


@routine
def _weights(projected: ndarray, bias: ndarray, head: int, token: int, row: ndarray, shape: Shape) -> Any:
    """Fills `row` with one query's weights, and returns the inverse of their sum."""
    tokens, stride, width = len(projected), projected.shape[1] * _STEP, len(shape) * _STEP
    largest, scale = splat(-np.inf, _LANES), float32(len(shape) ** -0.5)
    for other in range(tokens):
        logit, query, key = splat(0, _LANES), token * stride + head * width, other * stride + stride // 3 + head * width
        for at in range(0, width, _STEP):
            logit = multiply_add(load(projected, query + at, _LANES), load(projected, key + at, _LANES), logit)
        logit = multiply_add(logit, scale, item(bias, (head * tokens + token) * tokens + other))
        store(row, other * _STEP, logit)
        largest = clamp(logit, largest, np.inf)
    whole = splat(0, _LANES)
    for other in range(tokens):
        weight = exp(load(row, other * _STEP, _LANES) - largest)
        store(row, other * _STEP, weight)
        whole += weight
    return 1 / whole


@subroutine
def _mix(projected: ndarray, bias: ndarray, out: ndarray, row: ndarray, shape: Shape) -> None:
    tokens, channels, _ = out.shape
    for token in range(tokens):
        for head in range(len(bias)):
            share = _weights(projected, bias, head, token, row, shape)
            for channel in range(head * len(shape), (head + 1) * len(shape)):
                even = odd = splat(0, _LANES)
                for other in range(tokens):  # two sums, so that neither waits for its last addition
                    value = load(projected, ((3 * other + 2) * channels + channel) * _STEP, _LANES)
                    even, odd = odd, multiply_add(load(row, other * _STEP, _LANES), value, even)
                store(out, (token * channels + channel) * _STEP, (even + odd) * share)


@subroutine
def _pull_back(projected: ndarray, bias: ndarray, given: Any, sums: Any, row: ndarray, shape: Shape) -> None:
    """With P the weights and G the gradient of the output O, that of the logits is P_ij G_i . (V_j - O_i)."""
    (out, upstream), (to_projected, to_bias), width = given, sums, len(shape) * _STEP
    part, scale = out.shape[1] * _STEP, float32(len(shape) ** -0.5)
    for token in range(len(out)):
        for head in range(len(bias)):
            share, mean = _weights(projected, bias, head, token, row, shape), splat(0, _LANES)
            own, query = token * part + head * width, 3 * token * part + head * width
            for at in range(own, own + width, _STEP):
                mean = multiply_add(load(upstream, at, _LANES), load(out, at, _LANES), mean)
            for other in range(len(out)):
                weight, slope = load(row, other * _STEP, _LANES) * share, 0 - mean
                key = (3 * other + 1) * part + head * width
                for at in range(0, width, _STEP):
                    pull = load(upstream, own + at, _LANES)
                    slope = multiply_add(pull, load(projected, key + part + at, _LANES), slope)
                    accumulate(to_projected, key + part + at, pull * weight)
                slope *= weight
                accumulate(to_bias, ((head * len(out) + token) * len(out) + other), splat(total(slope), (0,)))
                slope *= scale
                for at in range(0, width, _STEP):
                    accumulate(to_projected, query + at, slope * load(projected, key + at, _LANES))
                    accumulate(to_projected, key + at, slope * load(projected, query + at, _LANES))


@subroutine
def _add_products(left: ndarray, right: ndarray, out: ndarray) -> None:
    """Of each row of one block with each row of another."""
    rows, columns = out.shape
    for row in range(rows):
        for column in range(columns):
            sums = splat(0, _LANES)
            for token in range(len(left)):
                one = load(left, (token * rows + row) * _STEP, _LANES)
                sums = multiply_add(one, load(right, (token * columns + column) * _STEP, _LANES), sums)
            out[row, column] += total(sums)


@kernel
def _attend(inputs: Any, out: ndarray, narrow: ndarray, wide: ndarray, shape: Shape) -> None:
    for task in prange(_TASKS):
        (table, windows, projection, bias), block, projected = inputs, narrow[task, 0], wide[task, 0]
        for first in range(intp(task) * _STEP, len(windows), _TASKS * _STEP):
            _gather(table, windows, first, block)
            _project(projection, block, projected)
            _mix(projected, bias, block, narrow[task, 1], shape)
            _scatter(block, windows, first, out)


@kernel
def _attend_backward(inputs: Any, given: Any, out: Any, narrow: ndarray, wide: ndarray, shape: Shape) -> None:
    for task in prange(_TASKS):
        (table, windows, projection, bias), (mixed, upstream, turned), (to_table, to_projection, to_bias) = (
            inputs,
            given,
            out,
        )
        block, row, outputs, pulls = narrow[task, 0], narrow[task, 1], narrow[task, 2], narrow[task, 3]
        projected, to_projected = wide[task, 0], wide[task, 1]
        for first in range(intp(task) * _STEP, len(windows), _TASKS * _STEP):
            _gather(table, windows, first, block)
            _gather(mixed, windows, first, outputs)
            _gather(upstream, windows, first, pulls)
            _project(projection, block, projected)
            for at in range(0, to_projected.size, _STEP):
                store(to_projected, at, splat(0, _LANES))
            _pull_back(projected, bias, (outputs, pulls), (to_projected, to_bias[task]), row, shape)
            _add_products(to_projected, block, to_projection[task])
            _project(turned, to_projected, block)
            _scatter(block, windows, first, to_table)


def _room(table: Entries, bias: Bias) -> tuple[Any, ...]:
    """Each task's blocks, for the table's channels and for their projections; and the shape of a head."""
    (heads, tokens, _), channels = bias.shape, table.shape[1]
    blocks = torch.empty(_TASKS, 4, tokens, channels, _STEP), torch.empty(_TASKS, 2, tokens, 3 * channels, _STEP)
    return *arrays(*blocks), (0,) * (channels // heads)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Entries, windows: Windows, projection: Projection, bias: Bias) -> Entries:
        out = torch.zeros(table.shape)
        _attend(arrays(table, windows, projection, bias), out.numpy(), *_room(table, bias))
        ctx.save_for_backward(table, windows, projection, bias, out)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        table, _, projection, bias, mixed = saved = ctx.saved_tensors
        out = torch.zeros(table.shape), torch.zeros(_TASKS, *projection.shape), torch.zeros(_TASKS, *bias.shape)
        _attend_backward(arrays(*saved[:4]), arrays(mixed, upstream, projection.T), arrays(*out), *_room(table, bias))
        return out[0], None, out[1].sum(0), out[2].sum(0)


def attend(table: Entries, windows: Windows, projection: Projection, bias: Bias) -> Entries:
    """A GPU runs the twin, since a thread a window would leave most of it idle."""
    return (_Attend.apply if table.is_cpu else attend_twin)(table, windows, projection, bias)
