"""Inner loops in the processor's vector registers, for use inside kernels.

A loop that numba writes cannot keep a row of unknown length there, and takes two to five times as long.
`collect` and `spread` take a table as `padded` returns it, and a `vector` of its width and type.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

#: Callers leave out the first argument, which type checkers cannot know.
intrinsic: Any = extending.intrinsic

LANES = 8
# Columns that are handled in one go, widest first. The first fills half of the registers.
WIDTHS = (64, 32, 24, 16, 8)


def padded(table: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
    """Return a table in the form that the loops need, with columns of zeros added if need be."""
    width = table.shape[1]
    if not width % LANES:
        return np.ascontiguousarray(table, dtype)
    result = np.zeros((len(table), width + -width % LANES), dtype)
    result[:, :width] = table
    return result


def _repeated(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def _loop(*, into_table: bool) -> Callable:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, rows, table, vector = (
            context.make_array(kind)(context, builder, own)
            for kind, own in zip(signature.args, arguments, strict=True)
        )
        weight_type, row_type, number, _ = (kind.dtype for kind in signature.args)
        width, column = vector.nitems, cgutils.alloca_once_value(builder, vector.nitems.type(0))

        def entry(array: Any, place: Any, kind: Any, wanted: Any) -> Any:
            return context.cast(builder, builder.load(builder.gep(array.data, [place])), kind, wanted)

        for lanes in WIDTHS:
            pack = ir.VectorType(context.get_value_type(number), lanes)
            with cgutils.for_range(
                builder, builder.udiv(builder.sub(width, builder.load(column)), width.type(lanes))
            ):
                first = builder.load(column)
                home = builder.bitcast(builder.gep(vector.data, [first]), pack.as_pointer())
                held = cgutils.alloca_once_value(builder, builder.load(home, align=1))
                with cgutils.for_range(builder, values.nitems) as step:
                    weight = _repeated(builder, entry(values, step.index, weight_type, number), lanes)
                    place = builder.add(
                        builder.mul(entry(rows, step.index, row_type, types.intp), width), first
                    )
                    row = builder.bitcast(builder.gep(table.data, [place]), pack.as_pointer())
                    source, target = (held, row) if into_table else (row, held)
                    term = builder.fmul(weight, builder.load(source, align=1), flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(target, align=1), term, flags=["contract"]), target, align=1
                    )
                if not into_table:
                    builder.store(builder.load(held), home, align=1)
                builder.store(builder.add(first, width.type(lanes)), column)

    return generate


@intrinsic
def collect(_: Any, values: Any, rows: Any, table: Any, vector: Any) -> Any:
    """Do `vector += values @ table[rows]`."""
    return types.void(values, rows, table, vector), _loop(into_table=False)


@intrinsic
def spread(_: Any, values: Any, rows: Any, table: Any, vector: Any) -> Any:
    """Do `table[rows] += outer(values, vector)`."""
    return types.void(values, rows, table, vector), _loop(into_table=True)
