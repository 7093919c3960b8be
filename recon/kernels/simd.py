"""Short float32 vectors for Numba, whose own vectoriser does not handle loops of eight channels.

Vectors take + - * / with each other and with scalars, and those of int32 take + * ^ &. LLVM maps them to AVX, SSE or
NEON. `lanes` is any tuple: its length, which is part of its type, sets the width at compile time. Indices are flat,
into C-contiguous arrays, and unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
LANES = (0,) * WIDTH

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, width: int, element: Any = types.float32) -> None:
        self.width, self.element = width, element
        super().__init__(f"{element}x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.width))


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _unpack(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, _INT(lane)) for lane in range(vector.type.count)]


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    width, element = signature.return_type.width, signature.return_type.element
    return [
        value if isinstance(kind, Vector) else _pack(builder, [context.cast(builder, value, kind, element)] * width)
        for value, kind in zip(args, signature.args, strict=True)
    ]


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, target: Any) -> Any:
    data = array if isinstance(kind, types.CPointer) else context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), target.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.v{args[-1].type.count}f32")
    return builder.call(function, args, fastmath=("reassoc",))


def _define_operator(operation: Callable[..., Any], for_floats: str | None, for_integers: str | None) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        vector = next((side for side in (left, right) if isinstance(side, Vector)), None)
        return vector if vector and (for_floats if vector.element == types.float32 else for_integers) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        instruction = for_floats if signature.return_type.element == types.float32 else for_integers
        return getattr(builder, str(instruction))(*_operands(context, builder, signature, args))

    type_callable(operation)(lambda context: result_type)
    for sides in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *sides)(emit)


_INSTRUCTIONS = {
    "add": ("fadd", "add"),
    "sub": ("fsub", None),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", None),
    "xor": (None, "xor"),
    "and": (None, "and_"),
}
for _name, _instructions in _INSTRUCTIONS.items():
    _define_operator(getattr(operator, f"__{_name}__"), *_instructions)
    _define_operator(getattr(operator, f"__i{_name}__"), *_instructions)


@intrinsic
def floats_at(typing: Any, address: Any) -> Any:
    """The float32 array at an address. Addresses have one type however many they are; a tuple of arrays has not."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], _FLOAT.as_pointer())

    return types.CPointer(types.float32)(types.int64), emit


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """array.flat[index]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], context.get_value_type(array.dtype)))

    return array.dtype(array, types.intp), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts bringing array.flat[index] into the CPU's cache. An index outside the array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], ir.IntType(8))
        prototype = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        to_read, to_keep, as_data = _INT(0), _INT(3), _INT(1)
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, to_keep, as_data])

    return types.void(array, types.intp), emit


@intrinsic
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pack(builder, [args[0]] * len(lanes))

    return Vector(len(lanes))(types.float32, lanes), emit


@intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """array.flat[index : index + len(lanes)]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = ir.VectorType(_FLOAT, len(lanes))
        return builder.load(_address(context, builder, array, args[0], args[1], target), align=4)

    return Vector(len(lanes))(array, types.intp, lanes), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """array.flat[index : index + width] = vector"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], args[2].type), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def accumulate(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """array.flat[index : index + width] += vector"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], args[2].type)
        builder.store(builder.fadd(builder.load(address, align=4), args[2]), address, align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def pick(typing: Any, array: Any, start: Any, offsets: Any, lanes: Any) -> Any:
    """array.flat[start + offsets.flat[: len(lanes)]], with int64 offsets."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = []
        for lane in range(len(lanes)):
            offset = builder.load(_address(context, builder, offsets, args[2], args[1].type(lane), ir.IntType(64)))
            values.append(
                builder.load(_address(context, builder, array, args[0], builder.add(args[1], offset), _FLOAT))
            )
        return _pack(builder, values)

    return Vector(len(lanes))(array, types.intp, offsets, lanes), emit


@intrinsic
def pixel_pairs(typing: Any, pixels: Any, start: Any, offsets: Any) -> Any:
    """The uint16 `pixels` at start + offsets, and those right after them. Offsets are whole numbers under 2^24."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_INT, offsets.width)
        pairs = []
        for offset in _unpack(builder, builder.fptosi(args[2], integers)):
            at = builder.add(args[1], builder.zext(offset, args[1].type))
            pairs.append(builder.load(_address(context, builder, pixels, args[0], at, _INT), align=2))
        both = _pack(builder, pairs)
        halves = (
            builder.and_(both, integers([0xFFFF] * offsets.width)),
            builder.lshr(both, integers([16] * offsets.width)),
        )
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(h, args[2].type) for h in halves])

    return types.UniTuple(offsets, 2)(pixels, types.intp, offsets), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), args[0])

    return types.float32(vector), emit


@intrinsic
def clamp(typing: Any, vector: Any, low: Any, high: Any) -> Any:
    """Each lane held to [low, high]; NaN becomes `low`, so the result is safe as an index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, least, most = _operands(context, builder, signature, args)
        value = builder.select(builder.fcmp_ordered(">", value, least), value, least)
        return builder.select(builder.fcmp_ordered("<", value, most), value, most)

    return vector(vector, low, high), emit


@intrinsic
def multiply_add(typing: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """vector * factor + addend, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", args[0].type, *_operands(context, builder, signature, args))

    return vector(vector, factor, addend), emit


@intrinsic
def whole(typing: Any, vector: Any) -> Any:
    """Each lane's integer part, as int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptosi(args[0], ir.VectorType(_INT, vector.width))

    return Vector(vector.width, types.int32)(vector), emit


@intrinsic
def wrap(typing: Any, integers: Any, size: Any) -> Any:
    """Each lane modulo `size`, for lanes from 0 to under twice `size`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, limit = _operands(context, builder, signature, args)
        return builder.select(builder.icmp_signed("<", value, limit), value, builder.sub(value, limit))

    return integers(integers, size), emit


def _lanewise(name: str) -> Any:
    def define(typing: Any, vector: Any) -> Any:
        return vector(vector), lambda context, builder, signature, args: _call(builder, name, args[0].type, args[0])

    return intrinsic(define)


floor, sqrt, absolute = _lanewise("floor"), _lanewise("sqrt"), _lanewise("fabs")
