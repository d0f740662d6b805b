"""Tables as CSV in which text stays text when a spreadsheet opens it."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bsp_dask.kernels.columns import whole
from bsp_dask.kernels.uuids import empty_table, hexadecimal, uuids_as_text

# A spreadsheet runs a cell that begins so, in ASCII or in full width, unless it is a plain number.
_FORMULA = "^([\t\r\n]|\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20])"
GUARDED = f"^'{_FORMULA[1:]}"
_PLAIN_NUMBER = r"^-\d+(\.\d+)?$"
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_ROWS = 50_000  # formatted at a time, since text takes many times the memory of its values


def write_csv(
    tables: Iterable[pa.Table], schema: pa.Schema, sink: IO[bytes], delimiter: str
) -> int:
    """Write one header and all rows. Returns the number of cells that had to be guarded."""
    header, guarded = _guard(pa.chunked_array([schema.names], pa.string()))
    names = header.to_pylist()
    cells = pa.schema(zip(names, (flat(column).type for column in empty_table(schema).columns)))
    with csv.CSVWriter(sink, cells, write_options=csv.WriteOptions(delimiter=delimiter)) as writer:
        for table in sliced(tables):
            columns, counts = zip(*(_guard(flat(column)) for column in table.columns))
            writer.write_table(pa.table(list(columns), names))
            guarded += sum(counts)
    return guarded


def sliced(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return (table.slice(n, _ROWS) for table in tables for n in range(0, len(table), _ROWS))


def flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers as they are, lists and structs as JSON, bytes in hexadecimal, the rest as text."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    if pa.types.is_nested(column.type):
        cells = [
            None if value is None else json.dumps(value, ensure_ascii=False, default=_json_text)
            for value in column.to_pylist()
        ]
        return pa.chunked_array([cells], pa.large_string())
    if column.type == pa.uuid():
        return pa.chunked_array([uuids_as_text(whole(column))])
    if column.type in _BINARY or pa.types.is_fixed_size_binary(column.type):
        return pa.chunked_array([hexadecimal(whole(column))])
    return column.cast(pa.large_string())


def _json_text(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _guard(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    if column.type not in (pa.string(), pa.large_string()):
        return column, 0
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _PLAIN_NUMBER)
    )
    guarded = pc.utf8_replace_slice(column, 0, 0, "'")
    return pc.if_else(risky, guarded, column), pc.sum(risky, min_count=0).as_py()
