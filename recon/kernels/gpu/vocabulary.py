"""The words of `simd` that a GPU spells differently. A thread holds all the lanes of its vectors.

Sums into memory are atomic, and NVVM, which is an old LLVM, lacks two vector instructions. These are routines and
intrinsics like any other, so tests can run them on the CPU.
"""

from functools import reduce
from typing import Any

from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from recon.kernels import simd
from recon.kernels.compile import add, routine
from recon.kernels.simd import _FLOAT, _address, _pack, _unpack


@intrinsic
def _cell(typing: Any, array: Any, index: Any) -> Any:
    """array.flat[index : index + 1], as a view, which is what an atomic sum takes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(signature.return_type)(context, builder)
        one, size = args[1].type(1), args[1].type(4)
        populate_array(view, _address(context, builder, array, args[0], args[1], _FLOAT), [one], [size], size, None)
        return view._getvalue()

    return types.float32[::1](array, types.intp), emit


@intrinsic
def _lanes(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, _unpack(builder, args[0]))

    return types.UniTuple(types.float32, vector.width)(vector), emit


@routine
def _accumulate(array: Any, index: int, vector: Any) -> None:
    values = _lanes(vector)
    for lane in range(len(values)):
        if values[lane] != 0:  # PEPS leaves most lanes of a read at zero, as does padding
            add(_cell(array, index + lane), 0, values[lane])


@intrinsic
def _total(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return reduce(builder.fadd, _unpack(builder, args[0]))

    return types.float32(vector), emit


@intrinsic
def _absolute(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero, lanes = _FLOAT(0), _unpack(builder, args[0])
        sizes = [builder.select(builder.fcmp_ordered("<", x, zero), builder.fsub(zero, x), x) for x in lanes]
        return _pack(builder, sizes)

    return vector(vector), emit


@routine
def _prefetch(array: Any, index: int) -> None:
    """While a thread waits for memory, a GPU runs another."""


VECTOR_WORDS = {simd.accumulate: _accumulate, simd.total: _total, simd.absolute: _absolute, simd.prefetch: _prefetch}
