"""A small MLP with its loss and gradients in one pass, which keeps each block of points in the processor's cache.

`mlp_twin` and `loss_twin` define the results. All weights are in one vector: for each layer an [inputs, outputs] matrix
and then the bias, with both sizes padded to whole vectors. The padding is zero and gets no gradient.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate as running_sums
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args

import numba
import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor
from torch.nn.functional import gelu, leaky_relu, silu

from recon.kernels.compile import arrays, kernel, routine
from recon.kernels.dense import NARROW, PAD, WIDE, copy_rows, padded, product, sigmoid
from recon.kernels.simd import accumulate, clamp, item, load, multiply_add, splat, store

Activation = Literal["gelu", "silu", "leaky_relu"]
Loss = Literal["l2", "l1", "mape"]
_GELU, _SILU, _LEAKY = range(3)
_L2, _L1, _MAPE = range(3)

_LEAK = 0.01
_MAPE_FLOOR = 0.01  # Instant NGP's; the plain ratio is infinite on the surface
_BLOCK = 64


@dataclass(frozen=True)
class MlpPlan:
    sizes: tuple[int, ...]  # the input, each hidden layer, the output
    activation: Activation

    @cached_property
    def layers(self) -> ndarray:
        """A row a layer: inputs, outputs, both padded, and where its weights and a block of its inputs start."""
        shapes = [(a, b, padded(a), padded(b)) for a, b in pairwise(self.sizes)]
        weights = running_sums(((rows + 1) * columns for _, _, rows, columns in shapes), initial=0)
        blocks = running_sums((rows * _BLOCK for _, _, rows, _ in shapes), initial=0)
        return np.array([(*shape, *starts) for shape, *starts in zip(shapes, weights, blocks, strict=False)], np.int64)

    @cached_property
    def length(self) -> int:
        return int(((self.layers[:, 2] + 1) * self.layers[:, 3]).sum())

    def views(self, weights: Float[Tensor, " length"]) -> list[tuple[Tensor, Tensor]]:
        """Each layer's matrix and bias, without the padding."""
        views = []
        for inputs, outputs, rows, columns, start, _ in self.layers.tolist():
            own = weights[start : start + (rows + 1) * columns].view(rows + 1, columns)
            views.append((own[:inputs, :outputs], own[rows, :outputs]))
        return views


def mlp_twin(plan: MlpPlan, weights: Float[Tensor, " length"], values: Float[Tensor, "n i"]) -> Float[Tensor, "n o"]:
    activations: dict[str, Any] = {
        "gelu": lambda x: gelu(x, approximate="tanh"),
        "silu": silu,
        "leaky_relu": lambda x: leaky_relu(x, _LEAK),
    }
    for layer, (matrix, bias) in enumerate(plan.views(weights)):
        values = torch.addmm(bias, activations[plan.activation](values) if layer else values, matrix)
    return values


def loss_twin(outputs: Float[Tensor, "n o"], targets: Float[Tensor, "n o"], loss: Loss) -> Float[Tensor, ""]:
    errors = outputs - targets
    if loss == "l2":
        return errors.square().mean()
    return (errors.abs() / (targets.abs() + _MAPE_FLOOR if loss == "mape" else 1)).mean()


class _Network(NamedTuple):
    layers: ndarray
    activation: int
    weights: ndarray


@routine
def _activate(activation: int, values: ndarray, slopes: ndarray, start: int, end: int) -> None:
    # GELU's tanh form and SiLU are both x sigmoid(a x + b x^3).
    a = float32(math.sqrt(8 / math.pi) if activation == _GELU else 1)
    b = a * float32(0.044715 if activation == _GELU else 0)
    for at in range(start, end, len(WIDE)):
        x = load(values, at, WIDE)
        if activation == _LEAKY:
            gate = slope = clamp(x * 1e30, _LEAK, 1)
        else:
            gate = sigmoid(x * multiply_add(x * x, b, a))
            slope = multiply_add(x * gate * (1 - gate), multiply_add(x * x, 3 * b, a), gate)
        store(values, at, x * gate)
        if len(slopes):
            store(slopes, at, slope)


@routine
def _forward(network: _Network, inputs: ndarray, first: int, count: int, values: ndarray, slopes: ndarray) -> int:
    """Runs one block, and says where in `values` its outputs are. `slopes` is empty if they are not wanted."""
    layers, activation, weights = network
    copy_rows(inputs, first * layers[0, 0], layers[0, 0], values, 0, layers[0, 2], count, layers[0, 0])
    after = 0
    for layer in range(len(layers)):
        size, _, rows, columns, start, before = layers[layer]
        after = before + rows * _BLOCK
        bias = weights, start + rows * columns, 0
        product((values, before, rows, 1), (weights, start, columns), bias, (values, after), count, size)
        if layer < len(layers) - 1:
            _activate(activation, values, slopes, after, after + count * columns)
    return after


@routine
def _compare(loss: int, targets: ndarray, first: int, count: int, at: int, width: int, work: Any) -> float:
    """The block's share of the loss. Its derivatives by the outputs go into the slopes."""
    (values, slopes), share, total = work, float32(1 / targets.size), 0.0
    for point in range(count):
        for channel in range(targets.shape[1]):
            target, own = item(targets, (first + point) * targets.shape[1] + channel), at + point * width + channel
            error = item(values, own) - target
            pull = error * share if loss == _L2 else np.sign(error) * share
            if loss == _MAPE:
                pull /= abs(target) + float32(_MAPE_FLOOR)
            total += error * pull
            slopes[np.uintp(own)] = pull + pull if loss == _L2 else pull
    return total


@routine
def _backward(network: _Network, turned: ndarray, count: int, work: Any, gradient: ndarray) -> None:
    """Turns each layer's slopes into derivatives of the loss, and leaves those by the inputs first in the values."""
    values, slopes = work
    for layer in range(len(network.layers) - 1, -1, -1):
        size, outputs, rows, columns, start, before = network.layers[layer]
        after = before + rows * _BLOCK
        so_far = gradient, start, columns
        product((values, before, 1, rows), (slopes, after, columns), so_far, (gradient, start), size, count)
        for column in range(0, columns, PAD):
            total = splat(0, NARROW)
            for point in range(count):
                total += load(slopes, after + point * columns + column, NARROW)
            accumulate(gradient, start + rows * columns + column, total)
        zeros = slopes, 0, 0  # the inputs have no slopes
        product((slopes, after, columns, 1), (turned, start, rows), zeros, (values, before), count, outputs)
        for at in range(before, after if layer else before, PAD):
            store(slopes, at, load(slopes, at, NARROW) * load(values, at, NARROW))


@routine
def _turn(network: _Network, turned: ndarray) -> None:
    for layer in range(len(network.layers)):
        _, _, rows, columns, start, _ = network.layers[layer]
        for row in range(rows):
            for column in range(columns):
                turned[np.uintp(start + column * rows + row)] = item(network.weights, start + row * columns + column)


@routine
def _share(network: _Network, loss: int, data: Any, work: Any, turned: ndarray, gradient: ndarray, turn: Any) -> float:
    (inputs, targets, results), (thread, threads), layers, total = data, turn, network.layers, 0.0
    if len(targets):
        _turn(network, turned)
    for first in range(thread * _BLOCK, len(inputs), threads * _BLOCK):
        count, at, width = min(_BLOCK, len(inputs) - first), 0, layers[0, 2]
        outputs = _forward(network, inputs, first, count, work[0], work[1][: len(work[1]) * (len(targets) > 0)])
        if len(targets):
            total += _compare(loss, targets, first, count, outputs, layers[-1, 3], work)
            _backward(network, turned, count, work, gradient)
        else:
            at, width = outputs, layers[-1, 3]
        copy_rows(work[0], at, width, results, first * results.shape[1], results.shape[1], count, results.shape[1])
    return total


@kernel
def _run(network: _Network, loss: int, data: Any, work: ndarray, matrices: ndarray, totals: ndarray) -> None:
    for thread in prange(len(totals)):
        own, turn = (work[thread, 0], work[thread, 1]), (np.intp(thread), len(totals))
        totals[thread] = _share(network, loss, data, own, matrices[thread, 0], matrices[thread, 1], turn)


def _launch(plan: MlpPlan, weights: Tensor, inputs: Tensor, targets: Tensor, loss: Loss) -> tuple[Tensor, ...]:
    """With targets: the loss, and its gradients by the weights and the inputs. Without, the outputs come last."""
    if (len(weights), inputs.shape[1], targets.shape[1]) != (plan.length, plan.sizes[0], plan.sizes[-1]):
        raise ValueError(f"The weights, inputs or targets do not fit layers of {plan.sizes}.")
    threads = numba.get_num_threads()
    results = torch.empty(len(inputs), plan.sizes[0 if len(targets) else -1])
    work = torch.zeros(threads, 2, _BLOCK * sum(map(padded, plan.sizes)))
    matrices, totals = torch.zeros(threads, 2, plan.length), torch.zeros(threads)
    network = _Network(plan.layers, get_args(Activation).index(plan.activation), *arrays(weights.float()))
    data = arrays(inputs.float(), targets.float(), results)
    _run(network, get_args(Loss).index(loss), data, *arrays(work, matrices, totals))
    return totals.sum(), matrices[:, 1].sum(0), results


class _Regression(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: MlpPlan, weights: Tensor, inputs: Tensor, targets: Tensor, loss: Loss) -> Tensor:
        value, *ctx.gradients = _launch(plan, weights, inputs, targets, loss)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(own if upstream == 1 else own * upstream for own in ctx.gradients), None, None


@torch.no_grad()
def mlp(plan: MlpPlan, weights: Float[Tensor, " length"], inputs: Float[Tensor, "n i"]) -> Float[Tensor, "n o"]:
    if not inputs.is_cpu:
        return mlp_twin(plan, weights, inputs)
    return _launch(plan, weights, inputs, torch.empty(0, plan.sizes[-1]), "l2")[2]


def mlp_loss(
    plan: MlpPlan,
    weights: Float[Tensor, " length"],
    inputs: Float[Tensor, "n i"],
    targets: Float[Tensor, "n o"],
    loss: Loss,
) -> Float[Tensor, ""]:
    """Differentiable in the weights and the inputs."""
    if not 0 < len(inputs) == len(targets):
        raise ValueError(f"{len(inputs)} inputs cannot be compared with {len(targets)} targets.")
    if not inputs.is_cpu:
        return loss_twin(mlp_twin(plan, weights, inputs), targets, loss)
    return _Regression.apply(plan, weights, inputs, targets, loss)
