"""A vector of 16 floats as a Numba type.

Numba's auto-vectoriser cannot shuffle within a register, and a rotation of a low qubit is just that.
These are portable LLVM vectors: a processor with narrower registers splits them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANE_BITS = 4
LANES = 1 << LANE_BITS

kernel = njit(nogil=True, cache=True, error_model="numpy")
"""Compiles a function that threads can run side by side, and keeps the result on disk."""

inlined = njit(forceinline=True)
"""Compiles a helper into its callers, so that its vectors stay in registers."""

_INT = ir.IntType(32)
_PAGE = 4096  # bytes
_STAGGER = 17 * LANES  # keeps the buffers' rows out of each other's cache sets


@kernel
def aligned(size: int, slot: int, like: np.ndarray) -> np.ndarray:
    """Return an empty array that starts on a cache line. Arrays used together take other slots, 0 to 3."""
    memory = np.empty(size + _PAGE + 4 * _STAGGER, like.dtype)
    start = -np.int64(memory.ctypes.data) % _PAGE // memory.itemsize + slot * _STAGGER
    return memory[start : start + size]


class Vector(types.Type):
    """The Numba type of 16 numbers in one register."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, context.get_value_type(Vector(kind.dtype)).as_pointer()), [row])


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, LANES), lanes))


def _called(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [one.type for one in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _picked_by_halves(builder: Any, vector: Any, lanes: Any) -> Any:
    def joined(first: Any, second: Any, chosen: range) -> Any:
        return builder.shuffle_vector(
            first, second, ir.Constant(ir.VectorType(_INT, len(chosen)), list(chosen))
        )

    halves, results = (range(LANES // 2), range(LANES // 2, LANES)), []
    for own in (joined(lanes, lanes, half) for half in halves):
        low, high = (
            _called(builder, "llvm.x86.avx2.permps", joined(vector, vector, one), own) for one in halves
        )
        results.append(builder.select(builder.icmp_signed("<", own, own.type([LANES // 2] * 8)), low, high))
    return joined(results[0], results[1], range(LANES))


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Row `row` of a contiguous array, taken as rows of 16."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """Write the vector where `load` would read it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def splat(_: Any, array: Any, number: Any) -> Any:
    """Return a vector with the `number` in every lane, in the precision of the `array`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        empty = cgutils.get_null_value(context.get_value_type(signature.return_type))
        return _shuffled(builder, builder.insert_element(empty, values[1], _INT(0)), [0] * LANES)

    return Vector(array.dtype)(array, array.dtype), emit


@intrinsic(prefer_literal=True)
def flip(_: Any, vector: Any, bit: Any) -> Any:
    """Swap the lanes that differ in one bit, which must be a constant."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffled(builder, values[0], [lane ^ (1 << bit.literal_value) for lane in range(LANES)])

    return vector(vector, bit), emit


@intrinsic
def pick(_: Any, vector: Any, lanes: Any) -> Any:
    """``vector[lanes]``, for a vector of int32 lanes.

    LLVM would move each lane by itself if they stay the same through a loop, so x86's shuffles are named.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        if vector.dtype == types.float32 and "+avx512f" in features:
            return _called(builder, "llvm.x86.avx512.permvar.sf.512", *values)
        if vector.dtype == types.float32 and "+avx2" in features:
            return _picked_by_halves(builder, *values)
        result = values[0]
        for lane in map(_INT, range(LANES)):
            element = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, element, lane)
        return result

    return vector(vector, lanes), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for bit in range(LANE_BITS):
            sums = builder.fadd(sums, _shuffled(builder, sums, [lane ^ (1 << bit) for lane in range(LANES)]))
        return builder.extract_element(sums, _INT(0))

    return vector.dtype(vector), emit


@intrinsic
def parity(_: Any, number: Any) -> Any:
    """Return 1 if an odd number of an integer's bits are set, and otherwise 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(builder.ctpop(values[0]), values[0].type(1))

    return number(number), emit


@intrinsic
def fused(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend`` as one instruction, where the choice of which product to fuse matters."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _called(builder, f"llvm.fmuladd.v{LANES}f{left.dtype.bitwidth}", *values)

    return left(left, left, left), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def lanewise(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=("contract",))

        return left(left, left), emit

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        def run(left: Any, right: Any) -> Any:
            return lanewise(left, right)

        return run if isinstance(left, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.iadd, "fadd")
_define(operator.isub, "fsub")
