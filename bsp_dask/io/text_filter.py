"""Filters on text, whose columns have no type until a condition asks for one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bsp_dask.io import values
from bsp_dask.io.filters import Filter


@dataclass(frozen=True)
class TextColumn:
    """One column of a block of lines. `ids` and `numbers` raise an error that names the line."""

    text: pa.ChunkedArray  # null for an empty field
    ids: Callable[[], pa.ChunkedArray] | None  # the column as ids, if it is an end of the edges
    numbers: Callable[[], pa.ChunkedArray]  # as floats, under the file's decimal mark


def passing(filter: Filter, columns: Mapping[str, TextColumn]) -> pa.ChunkedArray:
    """The positions of the rows that pass. `columns` are under the filter's names for them."""
    typed = [_compared(filter, name, column) for name, column in columns.items()]
    names = [*map(str, range(len(typed))), "row"]
    table = pa.table([*typed, np.arange(len(typed[0]))], names)
    return table.filter(filter.expression(dict(zip(columns, table.schema))))["row"]


def _compared(filter: Filter, name: str, column: TextColumn) -> pa.ChunkedArray:
    """A column in the type that the filter's values ask for."""
    conditions = [one for one in filter.conditions if one.column == name]
    if all(condition.boolean for condition in conditions):
        with suppress(pa.ArrowInvalid):  # then the words are only text
            return column.text.cast(pa.bool_())
    if not any(condition.numeric for condition in conditions):
        return column.text
    if column.ids:
        return column.ids()
    with suppress(values.Unfit):  # floats would round large integers
        return values.integers(column.text, pa.int64())
    return column.numbers()
