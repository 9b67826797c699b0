"""SIMD vector intrinsics, for numba kernels whose inner loops are too short for automatic vectorization.

LLVM lowers them to the CPU's instruction set. Only `add_byte_products` requires a specific one. An `offset` is an
element index into a contiguous array, and is not bounds-checked.

Each intrinsic receives the numba types of its arguments, and returns its signature and a function that emits LLVM IR.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

REGISTER_LANES = 16
"""The number of 32-bit elements in an AVX-512 register."""
_FASTMATH_FLAGS = ("reassoc", "contract", "nsz")


class SimdVector(types.Type):
    def __init__(self, element_type: Any, lane_count: int) -> None:
        self.element_type = element_type
        self.lane_count = lane_count
        super().__init__(f"SimdVector({element_type}, {lane_count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        llvm_type = ir.VectorType(manager.lookup(vector.element_type).get_value_type(), vector.lane_count)
        super().__init__(manager, vector, llvm_type)  # type: ignore[no-untyped-call]


def _define_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def _emit_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector_type: Any) -> Any:
    data_pointer = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data_pointer, [offset]), vector_type.as_pointer())


def _emit_call(builder: Any, name: str, return_type: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


def _emit_shuffle(builder: Any, first: Any, second: Any, lane_indices: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lane_indices)), lane_indices)
    return builder.shuffle_vector(first, second, mask)


def _emit_broadcast(builder: Any, scalar: Any, lane_count: int) -> Any:
    single_lane = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, ir.IntType(32)(0))
    return _emit_shuffle(builder, single_lane, single_lane, [0] * lane_count)


@_define_intrinsic
def load_vector(_: Any, array: Any, offset: Any, lane_count: Any) -> Any:
    vector = SimdVector(array.dtype, lane_count.literal_value)

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _emit_pointer(context, builder, array, arguments[0], arguments[1], context.get_value_type(vector))
        return builder.load(pointer, align=4)

    return vector(array, types.int64, lane_count), emit_code


@_define_intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        array_value, offset_value, vector_value = arguments
        pointer = _emit_pointer(context, builder, array, array_value, offset_value, vector_value.type)
        builder.store(vector_value, pointer, align=4)

    return types.void(array, types.int64, vector), emit_code


@_define_intrinsic
def store_first_lanes(_: Any, array: Any, offset: Any, vector: Any, stored_count: Any) -> Any:
    """Store at most `stored_count` lanes of the float32 `vector`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        array_value, offset_value, vector_value, count_value = arguments
        pointer = _emit_pointer(context, builder, array, array_value, offset_value, vector_value.type)
        lane_indices = ir.VectorType(ir.IntType(32), vector.lane_count)(list(range(vector.lane_count)))
        mask = builder.icmp_signed("<", lane_indices, _emit_broadcast(builder, count_value, vector.lane_count))
        name = f"llvm.masked.store.v{vector.lane_count}f32.p0"
        alignment = ir.IntType(32)(4)
        _emit_call(builder, name, ir.VoidType(), vector_value, pointer, alignment, mask)

    return types.void(array, types.int64, vector, types.int32), emit_code


@_define_intrinsic
def broadcast_scalar(_: Any, scalar: Any, lane_count: Any) -> Any:
    def emit_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _emit_broadcast(builder, arguments[0], lane_count.literal_value)

    return SimdVector(scalar, lane_count.literal_value)(scalar, lane_count), emit_code


@_define_intrinsic
def convert_to_float(_: Any, vector: Any) -> Any:
    float_vector = SimdVector(types.float32, vector.lane_count)

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(float_vector))

    return float_vector(vector), emit_code


@_define_intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    def emit_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.lane_count}f32"
        return _emit_call(builder, name, ir.FloatType(), ir.FloatType()(0), arguments[0], fastmath=_FASTMATH_FLAGS)

    return types.float32(vector), emit_code


@_define_intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    def emit_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.v{vector.lane_count}f32"
        return _emit_call(builder, name, ir.FloatType(), arguments[0], fastmath=("nnan", "nsz"))

    return types.float32(vector), emit_code


@_define_intrinsic
def add_byte_products(_: Any, sums: Any, unsigned_bytes: Any, signed_bytes: Any) -> Any:
    """Add to each lane of `sums` the dot product of the four `unsigned_bytes` with that lane's four `signed_bytes`.

    Requires AVX-512 VNNI.
    """

    def emit_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        sums_value, unsigned_value, signed_value = arguments
        unsigned_register = _emit_broadcast(builder, unsigned_value, REGISTER_LANES)
        registers = []
        for start in range(0, sums.lane_count, REGISTER_LANES):
            lane_indices = list(range(start, start + REGISTER_LANES))
            sums_register = _emit_shuffle(builder, sums_value, sums_value, lane_indices)
            signed_register = _emit_shuffle(builder, signed_value, signed_value, lane_indices)
            operands = sums_register, unsigned_register, signed_register
            registers.append(_emit_call(builder, "llvm.x86.avx512.vpdpbusd.512", sums_register.type, *operands))
        # Concatenate the registers pairwise into one vector.
        while len(registers) > 1:
            lane_indices = list(range(2 * registers[0].type.count))
            pairs = zip(registers[::2], registers[1::2], strict=True)
            registers = [_emit_shuffle(builder, first, second, lane_indices) for first, second in pairs]
        return registers[0]

    return sums(sums, types.int32, signed_bytes), emit_code


def _overload_operator(python_operator: Any, instruction: str) -> None:
    """Implement `python_operator` for two vectors of the same type with the LLVM `instruction`."""

    @_define_intrinsic
    def apply_instruction(_: Any, first: Any, second: Any) -> Any:
        def emit_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FASTMATH_FLAGS)

        return first(first, second), emit_code

    # Unannotated, because numba requires this signature to equal the lambda's.
    @overload(python_operator)
    def select_implementation(first, second):  # type: ignore[no-untyped-def]
        if isinstance(first, SimdVector) and first == second:
            return lambda first, second: apply_instruction(first, second)
        return None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.iadd, "fadd")
_overload_operator(operator.mul, "fmul")
