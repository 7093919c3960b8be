"""Matrix products and exponentials on blocks that stay in the processor's cache, for the CPU's fused kernels."""

import math
from typing import Any

from llvmlite.binding import get_host_cpu_features
from numpy import ndarray

from recon.kernels.compile import routine
from recon.kernels.simd import clamp, item, load, multiply_add, store

PAD = 16
NARROW, _MIDDLE = (0,) * PAD, (0,) * (2 * PAD)
# Four rows of this many sums fill half of the vector registers.
WIDE = (0,) * (64 if get_host_cpu_features().get("avx512f") else PAD)


def padded(size: int) -> int:
    return math.ceil(size / PAD) * PAD


@routine
def _tiles(left: Any, right: Any, base: Any, out: Any, rows: int, depth: int, column: int, lanes: Any) -> None:
    (a, a_start, row_step, depth_step), (b, b_start, width), (c, c_start, c_step) = left, right, base
    for row in range(0, rows, 4):
        at = c_start + row * c_step + column
        first, second = load(c, at, lanes), load(c, at + c_step, lanes)
        third, fourth = load(c, at + 2 * c_step, lanes), load(c, at + 3 * c_step, lanes)
        for k in range(depth):
            along, at = load(b, b_start + k * width + column, lanes), a_start + row * row_step + k * depth_step
            first = multiply_add(along, item(a, at), first)
            second = multiply_add(along, item(a, at + row_step), second)
            third = multiply_add(along, item(a, at + 2 * row_step), third)
            fourth = multiply_add(along, item(a, at + 3 * row_step), fourth)
        at = out[1] + row * width + column
        store(out[0], at, first)
        store(out[0], at + width, second)
        store(out[0], at + 2 * width, third)
        store(out[0], at + 3 * width, fourth)


@routine
def product(left: Any, right: Any, base: Any, out: Any, rows: int, depth: int) -> None:
    """out = base + left @ right, for `rows` rounded up to four.

    Each is an array and a start. Then `left` has its steps between rows and along one, `right` its width, and `base`
    its step between rows.
    """
    wide = right[2] - right[2] % len(WIDE)
    for column in range(0, wide, len(WIDE)):
        _tiles(left, right, base, out, rows, depth, column, WIDE)
    if right[2] - wide >= len(_MIDDLE):
        _tiles(left, right, base, out, rows, depth, wide, _MIDDLE)
        wide += len(_MIDDLE)
    for column in range(wide, right[2], PAD):
        _tiles(left, right, base, out, rows, depth, column, NARROW)


@routine
def copy_rows(
    source: ndarray, start: int, step: int, target: ndarray, at: int, stride: int, rows: int, width: int
) -> None:
    for row in range(rows):
        whole = width - width % PAD
        for column in range(0, whole, PAD):
            store(target, at + row * stride + column, load(source, start + row * step + column, NARROW))
        for column in range(whole, width):
            store(target, at + row * stride + column, load(source, start + row * step + column, (0,)))


@routine
def exp(x: Any) -> Any:
    """The series of exp(x / 32), squared five times. It is inexact only where |x| is too large to count."""
    x = clamp(x, -32, 20)
    power = multiply_add(x, 32.0**-5 / 120, 32.0**-4 / 24)
    for coefficient in (32.0**-3 / 6, 32.0**-2 / 2, 1 / 32, 1.0):
        power = multiply_add(power, x, coefficient)
    for _ in range(5):
        power *= power
    return power


@routine
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))
