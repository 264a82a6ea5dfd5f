"""A SIMD vector type for numba kernels: 16 float32 or 8 float64 lanes.

LLVM's loop vectoriser gives up on FFT butterflies, whose reads and writes it cannot prove apart.
These vectors are portable LLVM, which splits them to fit the registers of any CPU. They add,
subtract, multiply and divide, with each other and with numbers. Every lane goes through the same
instructions, so a value never depends on the lane it is in. Indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

VECTOR_BYTES = 64
MAX_LANES = VECTOR_BYTES // 4  # of float32
DOUBLE_LANES = VECTOR_BYTES // 8

intrinsic: Any = extending.intrinsic  # untyped, since callers do not pass the first parameter


class Vector(types.Type):
    """The numba type of one vector of `dtype`."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.n_lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(element, self.n_lanes)
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(a, b, mask)


def _zip(builder: Any, a: Any, b: Any) -> list[Any]:
    n = a.type.count
    lanes = [lane + side for lane in range(n) for side in (0, n)]
    return [_shuffle(builder, a, b, lanes[:n]), _shuffle(builder, a, b, lanes[n:])]


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    value = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(vector.llvm(None), value, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * vector.n_lanes)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _read(builder: Any, address: Any, vector: Vector) -> Any:
    return builder.load(builder.bitcast(address, vector.llvm.as_pointer()), align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Define `function` for a vector and either another vector or a number."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        return emit(builder, args[0], _broadcast(context, builder, args[1], other, vector))

    for other in (Vector, types.Number):
        lower_builtin(function, Vector, other)(lower)


def at_least(vector: Any, floor: Any) -> Any:
    """Return the larger of the two in each lane. NaN stays NaN."""


def at_most(vector: Any, ceiling: Any) -> Any:
    """Return the smaller of the two in each lane. NaN stays NaN."""


def exceeds(vector: Any, threshold: Any) -> Any:
    """Return 1 in each lane where `vector` is above `threshold`, and 0 elsewhere."""


def _emit_exceeds(builder: Any, a: Any, b: Any) -> Any:
    ones, zeros = (a.type([value] * a.type.count) for value in (1.0, 0.0))
    return builder.select(builder.fcmp_ordered(">", a, b), ones, zeros)


_FUSED = ("contract",)
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(at_least, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
_define(at_most, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_define(exceeds, _emit_exceeds)


@intrinsic
def full(_: Any, like: Any, value: Any) -> Any:
    """Return `value` in every lane, in the type of the array or vector `like`."""
    vector = Vector(like.dtype)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, vector)

    return vector(like, value), lower


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return vector number `index` of a contiguous array."""
    vector = Vector(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.mul(args[1], args[1].type(vector.n_lanes))
        return _read(builder, _address(context, builder, array, args[0], first), vector)

    return vector(array, types.intp), lower


@intrinsic
def look_up(_: Any, array: Any, offset: Any, places: Any) -> Any:
    """Return ``array[offset + places]`` of a contiguous array; `places` holds whole numbers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, index = _address(context, builder, array, args[0], args[1]), ir.IntType(32)
        indices, found = builder.fptosi(args[2], ir.VectorType(index, places.n_lanes)), args[2]
        for lane in map(index, range(places.n_lanes)):
            value = builder.load(builder.gep(first, [builder.extract_element(indices, lane)]))
            found = builder.insert_element(found, value, lane)
        return found

    return places(array, types.intp, places), lower


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write `value` as vector number `index` of a contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = builder.mul(args[1], args[1].type(value.n_lanes))
        _write(builder, _address(context, builder, array, args[0], first), args[2])

    return types.void(array, types.intp, Vector(array.dtype)), lower


@intrinsic
def store_pairs(_: Any, array: Any, offset: Any, re: Any, im: Any) -> Any:
    """Write re0, im0, re1, im1, ... from element `offset` of a contiguous array, in its type."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow = ir.VectorType(Vector(array.dtype).llvm.element, re.n_lanes)
        for half, pairs in enumerate(_zip(builder, args[2], args[3])):
            first = builder.add(args[1], args[1].type(half * re.n_lanes))
            pairs = pairs if array.dtype == re.dtype else builder.fptrunc(pairs, narrow)
            _write(builder, _address(context, builder, array, args[0], first), pairs)

    return types.void(array, types.intp, re, im), lower


@intrinsic
def gather_square(_: Any, out: Any, source: Any, starts: Any, offset: Any, weights: Any) -> Any:
    """Set lane i of vector j of `out` to ``source[starts[i] + j] * weights[j]``.

    j takes as many values as there are lanes, from `offset` on.
    """
    vector = Vector(out.dtype)
    n = vector.n_lanes

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def at(position: int, index: Any) -> Any:
            return _address(context, builder, signature.args[position], args[position], index)

        first, integer = args[3], args[3].type
        weight = _read(builder, at(4, first), vector)
        origins = [builder.add(builder.load(at(2, integer(i))), first) for i in range(n)]
        rows = [builder.fmul(_read(builder, at(1, i), vector), weight) for i in origins]
        for _round in range(n.bit_length() - 1):  # log2(n) perfect shuffles make a transpose
            rows = [row for i in range(n // 2) for row in _zip(builder, rows[i], rows[i + n // 2])]
        for j, row in enumerate(rows):
            _write(builder, at(0, builder.mul(builder.add(first, integer(j)), integer(n))), row)

    return types.void(out, source, starts, types.intp, weights), lower


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """Return the square root of each lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{vector.n_lanes}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(vector.llvm, [vector.llvm])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), lower


@intrinsic
def frexp(_: Any, vector: Any) -> Any:
    """Return m in [sqrt(1/2), sqrt(2)) and whole e with m * 2**e each positive, normal lane."""
    bits, n = vector.dtype.bitwidth, vector.n_lanes
    integers = ir.VectorType(ir.IntType(bits), n)
    shift = integers([np.finfo(f"float{bits}").nmant] * n)
    origin = integers([int(np.array(0.5**0.5, f"float{bits}").view(f"int{bits}"))] * n)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pattern = builder.bitcast(args[0], integers)
        exponent = builder.ashr(builder.sub(pattern, origin), shift)
        mantissa = builder.sub(pattern, builder.shl(exponent, shift))
        parts = builder.bitcast(mantissa, vector.llvm), builder.sitofp(exponent, vector.llvm)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), lower


@register_jitable
def aligned_empty(size: int, like: np.ndarray) -> np.ndarray:
    """Return `size` values of the type of `like`, such that no vector spans two cache lines."""
    buffer = np.empty(size + MAX_LANES, like.dtype)
    skip = -np.intp(buffer.ctypes.data) % VECTOR_BYTES // like.itemsize
    return buffer[skip : skip + size]
