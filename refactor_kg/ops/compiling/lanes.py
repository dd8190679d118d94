"""A SIMD value for Numba kernels: a run of channels that stays in registers.

Numba vectorises a loop over channels, but then writes every partial sum and product back to
memory. With `Lanes` a kernel reads like scalar code and accumulates in registers. LLVM splits the
vector to fit the CPU, so nothing here is specific to an instruction set.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from refactor_kg.ops.compiling.threads import compiled

_FLAGS = ("contract", "reassoc")
_CACHE_LINE = 64


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Any:
    """A vector pointer to `matrix[row, column]`, which are the first three arguments."""
    matrix_type, *index_types = signature.args[:3]
    matrix = context.make_array(matrix_type)(context, builder, arguments[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(arguments[1:3], index_types, strict=True)
    ]
    pointer = cgutils.get_item_pointer(context, builder, matrix_type, matrix, index)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


@intrinsic
def splat(_: Any, value: Any, like: Any) -> Any:
    """`value` in every lane. `like` is a `Lanes`, or a tuple with one number per lane."""
    lanes = Lanes(like.dtype, like.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = context.cast(builder, arguments[0], value, lanes.dtype)
        blank = context.get_value_type(lanes)(ir.Undefined)
        first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, blank, ir.VectorType(ir.IntType(32), lanes.count)(None)
        )

    return lanes(value, like), generate


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any, like: Any) -> Any:
    """`matrix[row, column : column + lanes]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, like)
        return builder.load(address, align=like.dtype.bitwidth // 8)

    usable = matrix.layout == "C" and matrix.dtype == like.dtype
    return (like(matrix, row, column, like), generate) if usable else None


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """`matrix[row, column : column + lanes] = value`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, value)
        builder.store(arguments[3], address, align=value.dtype.bitwidth // 8)

    usable = matrix.layout == "C" and matrix.dtype == value.dtype
    return (types.none(matrix, row, column, value), generate) if usable else None


@compiled
def accumulate(matrix: Any, row: int, column: int, value: Any) -> None:
    store(matrix, row, column, load(matrix, row, column, value) + value)


@intrinsic
def where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value`, but 0 in the lanes where `test <= 0`. NaN comes through, as in `torch.relu`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = arguments[0].type(None)
        return builder.select(builder.fcmp_ordered("<=", arguments[0], zero), zero, arguments[1])

    return value(test, value), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any, like: Any) -> Any:
    """Start fetching what the same `load` will need. A bad address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        start = builder.bitcast(_address(context, builder, signature, arguments, like), byte)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, like.count * like.dtype.bitwidth // 8, _CACHE_LINE):
            # For reading, into every level, as data.
            builder.call(hint, [builder.gep(start, [word(line)]), word(0), word(3), word(1)])

    return types.none(matrix, row, column, like), generate


@intrinsic
def lane_sum(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        name = f"llvm.vector.reduce.fadd.v{value.count}f{value.dtype.bitwidth}"
        kind = ir.FunctionType(vector.element, [vector.element, vector])
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [vector.element(-0.0), arguments[0]], fastmath=_FLAGS)

    return value.dtype(value), generate


def _define(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FLAGS)

        return left(left, right), generate

    def implementation(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(left, Lanes) and left == right:
            return lambda left, right: apply(left, right)
        return None

    for symbol in operators:
        overload(symbol)(implementation)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
