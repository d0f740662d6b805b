"""Which columns can be ids, and the one type that all the ids of a graph get."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.schemas import plain
from bsp_dask.kernels.columns import storage

# A float holds every whole number below two to this power, by its width in bits.
_EXACT_BITS = {16: 11, 32: 24, 64: 53}
_DIGITS = 38


class IdSpan(NamedTuple):
    """What the choice of a common type needs to know of a column of ids."""

    column: str
    type: pa.DataType
    least: Any = None  # None for an empty column
    greatest: Any = None
    fits_uuid: bool = False  # every id has 16 bytes


def check_ids(column: pa.ChunkedArray, name: str, table: pa.Table) -> None:
    """Refuse a column that cannot be ids. `table` supplies the example."""
    if column.null_count or (
        pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py()
    ):
        row = table.slice(pc.index(column.is_null(nan_is_null=True), True).as_py(), 1)
        ends = [n for n in row.column_names if n in ("src", "dst")]
        example = f", as in the edge {tuple(row[n][0].as_py() for n in ends)}" if ends else ""
        raise Error(
            f"Column {name!r} has a null id{example}. Fill in or drop those rows. If pandas read "
            "an id such as 'NA' as null, read the file with keep_default_na=False."
        )
    if len(column) and not _kind(column.type):
        raise Error(
            f"Column {name!r} holds {column.type}, such as {column[0]}, but ids must be whole "
            "numbers, strings, UUIDs or binary. Convert it, or choose another column."
        )


def as_ids(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """A column that passed `check_ids`, with floats as integers and decimals without a scale."""
    if pa.types.is_floating(column.type):
        return _float_ids(column, name)
    if pa.types.is_decimal(column.type):
        return _decimal_ids(column, name)
    return plain(column)


def cast_ids(ids: pa.Array | pa.ChunkedArray, id_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Ids in another type of their kind. Raises `ArrowInvalid` if one does not fit."""
    if not len(ids):
        return pa.array([], id_type)
    if pa.types.is_integer(ids.type) and pa.types.is_decimal(id_type):
        ids = ids.cast(pa.decimal128(_DIGITS, 0))  # Arrow judges this cast by types, not by values
    return ids.cast(id_type)


def span_of(ids: pa.Array | pa.ChunkedArray, name: str) -> IdSpan:
    if not len(ids):
        return IdSpan(name, ids.type)
    least, greatest = pa.array(pc.min_max(storage(ids)).values()).cast(ids.type).to_pylist()
    fits_uuid = _kind(ids.type) == "binary" and pc.all(pc.equal(pc.binary_length(ids), 16)).as_py()
    return IdSpan(name, ids.type, least, greatest, fits_uuid)


def common_id_type(spans: Iterable[IdSpan]) -> pa.DataType:
    """The one type that holds the ids of all these columns. Empty ones count only if all are."""
    spans = list(spans)
    filled = [span for span in spans if span.least is not None]
    types = {span.type for span in filled or spans}
    if pa.uuid() in types:
        filled = [span for span in filled if not span.fits_uuid]
    if others := [span for span in filled if _kind(span.type) != _kind(filled[0].type)]:
        one, other = (
            f"{span.column!r} holds {_kind(span.type)}, such as {_shown(span.least)}"
            for span in (filled[0], others[0])
        )
        raise Error(f"Column {one}, and {other}. Give all ids one type.")
    if pa.large_string() in types:
        return pa.large_string()
    if pa.uuid() in types:
        return pa.uuid()
    if "binary" in map(_kind, types):
        return pa.large_binary()
    if precisions := [type.precision for type in types if pa.types.is_decimal(type)]:
        digits = [len(str(abs(int(id)))) for span in filled for id in (span.least, span.greatest)]
        return pa.decimal128(max(precisions + digits), 0)
    negative = [span for span in filled if span.least < 0]
    huge = [span for span in filled if span.greatest >= 2**63]
    if negative and huge:
        raise Error(
            f"No integer type holds both {negative[0].least} in column {negative[0].column!r} and "
            f"{huge[0].greatest} in {huge[0].column!r}. Convert the ids to strings."
        )
    return pa.uint64() if pa.uint64() in types and not negative else pa.int64()


def _kind(type: pa.DataType) -> str | None:
    """What a message calls ids of this type, or None if it cannot hold ids."""
    if pa.types.is_integer(type) or pa.types.is_decimal(type) or pa.types.is_floating(type):
        return "integers"
    if type in (pa.string(), pa.large_string(), pa.string_view()):
        return "strings"
    if type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return "binary"
    if pa.types.is_fixed_size_binary(type):
        return "binary"
    return "UUIDs" if type == pa.uuid() else None


def _shown(id: Any) -> str:
    return repr(id) if isinstance(id, str | bytes) else str(id)


def _float_ids(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    type, column = column.type, plain(column)
    _check_whole(column, name, type)
    bits = _EXACT_BITS[type.bit_width]
    # 2**bits itself is refused, since the next whole number rounds to it.
    if len(large := column.filter(pc.greater_equal(pc.abs(column), 2.0**bits))):
        raise Error(
            f"Column {name!r} holds {type}, which rounds whole numbers from 2**{bits} on, so "
            f"{large[0].as_py():.0f} may stand for another id. Take the ids again from their "
            "source, as integers or strings. In pandas, the dtype 'Int64' keeps them exact "
            "through a merge."
        )
    return column.cast(pa.int64())


def _decimal_ids(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    type = column.type
    try:
        return column.cast(pa.decimal128(min(max(type.precision - type.scale, 1), _DIGITS), 0))
    except pa.ArrowInvalid:
        _check_whole(column.cast(pa.decimal256(76, type.scale)), name, type)
        raise Error(
            f"Column {name!r} holds {type}, with an id of more than {_DIGITS} digits. Convert the "
            "ids to strings."
        ) from None


def _check_whole(numbers: pa.ChunkedArray, name: str, type: pa.DataType) -> None:
    if len(fractions := numbers.filter(pc.not_equal(pc.trunc(numbers), numbers))):
        raise Error(
            f"Column {name!r} holds {type}, such as {fractions[0]}, but an id cannot have a "
            "fraction. Convert the ids to strings, or choose another column."
        )
