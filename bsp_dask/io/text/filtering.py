"""Filters on text, whose columns have no type until a condition asks for one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.graph.conditions.compare import EXACT_FLOATS, Comparison, passed
from bsp_dask.io.filters import Filter


@dataclass(frozen=True)
class TextColumn:
    """One column of a block of lines. `ids` and `numbers` raise an error that names the line."""

    text: pa.ChunkedArray  # null for an empty field
    ids: Callable[[], pa.ChunkedArray] | None  # the column as ids, if it is an end of the edges
    numbers: Callable[[], pa.ChunkedArray]  # as floats, under the file's decimal mark


def passing(filter: Filter, columns: Mapping[str, TextColumn]) -> pa.ChunkedArray:
    """The positions of the rows that pass. `columns` are under the filter's names for them."""
    passes = filter.combine(lambda condition: _meets(condition, columns[condition.column]))
    return pa.chunked_array([np.flatnonzero(passes)])


def _meets(condition: Comparison, column: TextColumn) -> np.ndarray:
    if column.ids:
        return passed(condition.test(column.ids()))
    if condition.values and all(isinstance(value, Decimal) for value in condition.values):
        return passed(condition.test(_numbers(column)))
    return passed(condition.test(column.text, untyped=True))


def _numbers(column: TextColumn) -> pa.ChunkedArray:
    """As floats, unless those would round an integer. Then as text with a decimal point."""
    floats = column.numbers()
    if not pc.any(pc.greater_equal(pc.abs(floats), float(EXACT_FLOATS))).as_py():
        return floats
    is_integer = pc.match_substring_regex(column.text, r"^[+-]?\d+$")
    return pc.if_else(is_integer, column.text, floats.cast(column.text.type))
