"""The words of `simd` that a GPU spells differently. A thread holds all the lanes of its vectors.

Sums are atomic, and NVVM, which is an old LLVM, lacks two vector instructions. All of it is still plain LLVM, so tests
run it on the CPU.
"""

from functools import reduce
from typing import Any

from numba import types
from numba.extending import intrinsic

from recon.kernels import simd
from recon.kernels.simd import _FLOAT, _address, _pack, _unpack


@intrinsic
def _accumulate(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = _address(context, builder, array, args[0], args[1], _FLOAT)
        for lane, value in enumerate(_unpack(builder, args[2])):
            # PEPS leaves most lanes of a read at zero, as does padding.
            with builder.if_then(builder.fcmp_unordered("!=", value, _FLOAT(0))):
                builder.atomic_rmw("fadd", builder.gep(first, [args[1].type(lane)]), value, "monotonic")

    return types.void(array, types.intp, vector), emit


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


VECTOR_WORDS = {simd.accumulate: _accumulate, simd.total: _total, simd.absolute: _absolute}
