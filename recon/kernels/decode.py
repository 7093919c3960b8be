"""The SDF decoder's hidden values and the gradient of its distance, so that training needs no second derivative.

With features f, their Jacobian J and one hidden layer, z = W f + b and the distance is w . silu(z). Its gradient is

    J g,    g = W^T a,    a = w silu'(z)
"""

from collections.abc import Sequence
from typing import Any

import numba
import torch
from jaxtyping import Float
from numba import prange
from numpy import intp, ndarray
from torch import Tensor
from torch.nn.functional import linear, pad

from recon.kernels.compile import arrays, kernel, routine, subroutine
from recon.kernels.dense import NARROW, PAD, copy_rows, padded, product, sigmoid
from recon.kernels.simd import LANES, WIDTH, accumulate, item, load, multiply_add, splat, store, total

Layer = tuple[Float[Tensor, "outputs inputs"], Float[Tensor, " outputs"]]
Decoded = tuple[Float[Tensor, "n hidden"], Float[Tensor, "n 3"]]

_BLOCK = 32
# A thread's blocks of rows. A name with _D is the derivative of the loss by the one without; the last holds zeros.
_F, _Z, _A, _G, _DG, _DZ, _ZEROS = range(7)


def decode_twin(
    values: Float[Tensor, "n columns"],
    slopes: Float[Tensor, "3 n columns"],
    layers: Sequence[Layer],
    last: Float[Tensor, " hidden"],
) -> Decoded:
    for weight, bias in layers:
        inputs = linear(values, weight, bias)
        gate = torch.sigmoid(inputs)
        values = inputs * gate
        slopes = linear(slopes, weight) * torch.addcmul(gate, values, 1 - gate)
    return values, (slopes @ last).T


@subroutine
def _times(work: ndarray, source: int, width: int, matrix: ndarray, base: ndarray, target: int, count: int) -> None:
    """One block times a matrix, plus the row `base`, into another."""
    size = work.shape[1]
    left, right = (work, source * size, width, 1), (matrix, 0, matrix.shape[1])
    product(left, right, (base, 0, 0), (work, target * size), count, len(matrix))


@subroutine
def _prepare(features: ndarray, network: Any, work: ndarray, first: int, count: int) -> None:
    """Fills in f, z, a and g."""
    (weight, turned, bias, last), size = network, work.shape[1]
    (hidden, width), columns = weight.shape, features.shape[1]
    copy_rows(features, first * columns, columns, work, _F * size, width, count, columns)
    _times(work, _F, width, turned, bias, _Z, count)
    for point in range(count):
        for unit in range(0, hidden, PAD):
            z = load(work, _Z * size + point * hidden + unit, NARROW)
            gate = sigmoid(z)
            slope = gate * multiply_add(z, 1 - gate, 1)
            store(work, _A * size + point * hidden + unit, slope * load(last, unit, NARROW))
    _times(work, _A, hidden, weight, work[_ZEROS], _G, count)


@subroutine
def _forward(inputs: Any, network: Any, out: Any, work: ndarray, first: int, count: int) -> None:
    (features, jacobian), (values, gradient), size = inputs, out, work.shape[1]
    (hidden, width), columns = network[0].shape, features.shape[1]
    _prepare(features, network, work, first, count)
    for at in range(0, count * hidden, PAD):
        z = load(work, _Z * size + at, NARROW)
        store(values, first * hidden + at, z * sigmoid(z))
    for axis in range(3):
        for point in range(count):
            row, sums = axis * features.size + (first + point) * columns, splat(0, LANES)
            for column in range(0, columns, WIDTH):
                g = load(work, _G * size + point * width + column, LANES)
                sums = multiply_add(g, load(jacobian, row + column, LANES), sums)
            gradient[first + point, axis] = total(sums)


@subroutine
def _backward(inputs: Any, network: Any, upstream: Any, out: Any, work: ndarray, first: int, count: int) -> None:
    (features, jacobian), (weight, turned, _, last), (by_values, by_gradient) = inputs, network, upstream
    (to_features, to_jacobian, to_weight, to_units), size = out, work.shape[1]
    (hidden, width), columns = weight.shape, features.shape[1]
    _prepare(features, network, work, first, count)
    for point in range(count):
        for column in range(0, columns, WIDTH):
            g, sums = load(work, _G * size + point * width + column, LANES), splat(0, LANES)
            for axis in range(3):
                at = axis * features.size + (first + point) * columns + column
                pull = item(by_gradient, (first + point) * 3 + axis)
                store(to_jacobian, at, g * pull)
                sums = multiply_add(load(jacobian, at, LANES), pull, sums)
            store(work, _DG * size + point * width + column, sums)
    _times(work, _DG, width, turned, work[_ZEROS], _DZ, count)
    for point in range(count):
        for unit in range(0, hidden, PAD):
            at = point * hidden + unit
            z, by_a = load(work, _Z * size + at, NARROW), load(work, _DZ * size + at, NARROW)
            gate = sigmoid(z)
            slope, bend = gate * multiply_add(z, 1 - gate, 1), gate * (1 - gate) * multiply_add(z, 1 - 2 * gate, 2)
            by_z = load(by_values, first * hidden + at, NARROW) * slope + by_a * load(last, unit, NARROW) * bend
            store(work, _DZ * size + at, by_z)
            accumulate(to_units, unit, by_z)
            accumulate(to_units, hidden + unit, by_a * slope)
    for left, right in ((_DZ, _F), (_A, _DG)):
        so_far = to_weight, 0, width
        product((work, left * size, 1, hidden), (work, right * size, width), so_far, (to_weight, 0), hidden, count)
    _times(work, _DZ, hidden, weight, work[_ZEROS], _G, count)
    copy_rows(work, _G * size, width, to_features, first * columns, columns, count, columns)


@routine
def _blocks(points: int, thread: int, threads: int) -> Any:
    blocks = (points + _BLOCK - 1) // _BLOCK
    return range(thread * blocks // threads * _BLOCK, (thread + 1) * blocks // threads * _BLOCK, _BLOCK)


@kernel
def _decode(inputs: Any, network: Any, out: Any, work: ndarray) -> None:
    for thread in prange(len(work)):
        for first in _blocks(len(inputs[0]), intp(thread), len(work)):
            _forward(inputs, network, out, work[thread], first, min(_BLOCK, len(inputs[0]) - first))


@kernel
def _decode_backward(inputs: Any, network: Any, upstream: Any, out: Any, sums: Any, work: ndarray) -> None:
    for thread in prange(len(work)):
        own = out[0], out[1], sums[0][thread], sums[1][thread]
        for first in _blocks(len(inputs[0]), intp(thread), len(work)):
            _backward(inputs, network, upstream, own, work[thread], first, min(_BLOCK, len(inputs[0]) - first))


def _given(features: Tensor, jacobian: Tensor, weight: Tensor, bias: Tensor, last: Tensor) -> tuple[Any, Any, ndarray]:
    """The inputs, the network and each thread's blocks."""
    wide = pad(weight, (0, padded(weight.shape[1]) - weight.shape[1]))
    work = torch.zeros(numba.get_num_threads(), _ZEROS + 1, _BLOCK * max(wide.shape))
    return arrays(features, jacobian), arrays(wide, weight.T, bias, last), work.numpy()


class _Decode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Decoded:
        ctx.save_for_backward(*tensors)
        (inputs, network, work), count = _given(*tensors), len(tensors[0])
        out = torch.empty(count, len(tensors[2])), torch.empty(count, 3)
        _decode(inputs, network, arrays(*out), work)
        return out

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, ...]:
        (inputs, network, work), (hidden, columns) = _given(*ctx.saved_tensors), ctx.saved_tensors[2].shape
        out = torch.empty(inputs[0].shape), torch.empty(inputs[1].shape)
        sums = torch.zeros(len(work), hidden, padded(columns)), torch.zeros(len(work), 2, hidden)
        _decode_backward(inputs, network, arrays(*upstream), arrays(*out), arrays(*sums), work)
        return *out, sums[0].sum(0)[:, :columns], *sums[1].sum(0)


def decode(
    values: Float[Tensor, "n columns"],
    slopes: Float[Tensor, "3 n columns"],
    layers: Sequence[Layer],
    last: Float[Tensor, " hidden"],
) -> Decoded:
    """The kernel serves one hidden layer of whole vectors on the CPU."""
    if values.is_cpu and len(layers) == 1 and len(last) % PAD == 0 and values.shape[1] % WIDTH == 0:
        return _Decode.apply(values, slopes, *layers[0], last)
    return decode_twin(values, slopes, layers, last)
