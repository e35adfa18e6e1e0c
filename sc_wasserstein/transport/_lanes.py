"""Vectors of floats for Numba, which computes with all their lanes at once.

Numba vectorises some loops by itself, but it keeps their running totals in memory and has no
vectorised logarithm. `Lanes` stay in registers. LLVM splits them to fit whatever processor it runs on.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from .._compiled import config

#: Numba's own annotation counts the typing context among the caller's arguments.
intrinsic: Any = extending.intrinsic

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
#: Whether Numba compiles for AVX-512, which has twice the registers of AVX2, each twice as wide.
HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES
#: The side of the squares that `swap_transposed` takes.
SQUARE = 8
#: (log(1 + x) − x) / x² on [√½ − 1, √2 − 1], by powers of x from the highest down.
LOG_SERIES = (-0.10009577, 0.16170555, -0.17263949, 0.19908881, -0.24969454, 0.3333463, -0.50000368)


class Lanes(types.Type):
    """The type of `width` floats. +, −, × and / work between them, and with a number on either side."""

    def __init__(self, dtype: types.Float, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def loader(width: int) -> Any:
    """The function `load(array, row)`, which gives `array[row]` of a contiguous array of `width` columns."""

    @intrinsic
    def load(_context: Any, array: Any, row: Any) -> Any:
        lanes = Lanes(array.dtype, width)

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, array, lanes, *arguments), align=4)

        return (lanes(array, types.intp), generate) if array.layout == "C" else None

    return load


@intrinsic
def store(_context: Any, array: Any, row: Any, lanes: Any) -> Any:
    """`array[row] = lanes`, for a contiguous array with a column for each lane."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, lanes, *arguments[:2]), align=4)

    fits = array.layout == "C" and array.dtype == lanes.dtype
    return (types.none(array, types.intp, lanes), generate) if fits else None


@intrinsic
def zeros_like(_context: Any, lanes: Any) -> Any:
    """Zero in every lane."""
    return lanes(lanes), lambda _context, _builder, _signature, arguments: arguments[0].type(0.0)


@intrinsic
def swap_transposed(_context: Any, first: Any, second: Any) -> Any:
    """Give the leading square of each matrix the transpose of the other's. Rows must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row_type = context.get_value_type(Lanes(first.dtype, SQUARE))
        order = [lane // 2 + SQUARE * (lane % 2) for lane in range(2 * SQUARE)]
        masks = [ir.VectorType(ir.IntType(32), SQUARE)(half) for half in (order[:SQUARE], order[SQUARE:])]

        def addresses(kind: Any, value: Any) -> list[Any]:
            matrix = context.make_array(kind)(context, builder, value)
            stride = builder.extract_value(matrix.strides, 0)
            offsets = (builder.mul(stride, stride.type(row)) for row in range(SQUARE))
            return [cgutils.pointer_add(builder, matrix.data, at, row_type.as_pointer()) for at in offsets]

        def transposed(rows: list[Any]) -> list[Any]:
            for _ in range(3):  # each round interleaves the upper four rows with the lower four
                rows = [builder.shuffle_vector(*rows[k::4], mask) for k in range(4) for mask in masks]
            return rows

        squares = list(map(addresses, signature.args, arguments))
        contents = [transposed([builder.load(row, align=4) for row in square]) for square in squares]
        for row, address in zip(contents[1] + contents[0], squares[0] + squares[1], strict=True):
            builder.store(row, address, align=4)

    return types.none(first, second), generate


@intrinsic
def absolute(_context: Any, lanes: Any) -> Any:
    """Each lane without its sign."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        name = f"llvm.fabs.v{lanes.width}f{lanes.dtype.bitwidth}"
        fabs = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name)
        return builder.call(fabs, [value])

    return lanes(lanes), generate


@intrinsic
def log(_context: Any, lanes: Any) -> Any:
    """The natural logarithm in single precision, and NaN where a lane is not positive."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        floats, integers = value.type, ir.VectorType(ir.IntType(32), lanes.width)

        def multiply_add(first: Any, second: Any, third: Any) -> Any:
            return builder.fadd(builder.fmul(first, second, flags=["contract"]), third, flags=["contract"])

        # The bits give value = (1 + x) · 2^exponent, with 1 + x between √½ and √2.
        bits = builder.bitcast(value, integers)
        root_half = integers(int(np.float32(0.5**0.5).view(np.int32)))
        exponent = builder.ashr(builder.sub(bits, root_half), integers(23))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, integers(23))), floats)
        x = builder.fsub(mantissa, floats(1.0))
        series = floats(LOG_SERIES[0])
        for coefficient in (*LOG_SERIES[1:], 1.0):
            series = multiply_add(series, x, floats(coefficient))
        whole = builder.fmul(builder.sitofp(exponent, floats), floats(float(np.log(2))))
        is_positive = builder.fcmp_ordered(">", value, floats(0.0))
        return builder.select(is_positive, multiply_add(series, x, whole), floats(np.nan))

    return (lanes(lanes), generate) if lanes.dtype == types.float32 else None


def _address(context: Any, builder: Any, kind: types.Array, lanes: Lanes, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, context.get_value_type(lanes).as_pointer()), [row])


def _as_lanes(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    if source == target:
        return value
    number = context.cast(builder, value, source, target.dtype)
    empty = context.get_value_type(target)(ir.Undefined)
    in_first_lane = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(in_first_lane, empty, ir.VectorType(ir.IntType(32), target.width)(0))


def _define(operation: Any, instruction: str) -> None:
    """Teach Numba that `operation` on lanes is LLVM's `instruction`."""

    def result_type(first: Any, second: Any) -> Lanes | None:
        return next((operand for operand in (first, second) if isinstance(operand, Lanes)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, signature.args, strict=True)
        operands = [_as_lanes(context, builder, *operand, signature.return_type) for operand in typed]
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda _context: result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *operands)(generate)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
