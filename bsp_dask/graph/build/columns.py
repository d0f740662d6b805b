"""Choosing a user's columns, and checking and converting their types."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error

EDGE_ROLES = ("src", "dst", "weight")


class IdSpan(NamedTuple):
    column: str
    type: pa.DataType
    least: Any  # None for an empty column
    greatest: Any


def find_weight(names: Sequence[str], weight: str | bool | None) -> str | None:
    """The column that `weight=` stands for, if any."""
    if weight is False:
        return None
    if isinstance(weight, str):
        require_column(names, weight, "weight= (--weight)")
        return weight
    found = [name for name in names if name.strip().lower() == "weight"]
    if len(found) > 1:
        raise Error(f"Columns {found} could each be the weight. Name one with weight= (--weight).")
    if weight and not found:
        require_column(names, "weight", "weight= (--weight)")
    return found[0] if found else None


def require_column(names: Sequence[str], name: str, option: str) -> None:
    if name not in names:
        listed = ", ".join(map(repr, names)) or "none"
        raise Error(f"There is no column {name!r}; the columns are {listed}. Choose with {option}.")


def rename_roles(names: Sequence[str], roles: Mapping[str, str]) -> dict[str, str]:
    """New names by old name. A column that only bears the name of a role gains an underscore."""
    renamed = {name: role for role, name in roles.items()}
    for name in names:
        new = name
        while name not in renamed and (new in EDGE_ROLES or (new != name and new in names)):
            new += "_"
        renamed.setdefault(name, new)
    return renamed


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column without dictionary or view encoding, and with one type for all text."""
    type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if type in (pa.string(), pa.string_view()):
        type = pa.large_string()
    elif type in (pa.binary(), pa.binary_view()):
        type = pa.large_binary()
    elif type == pa.float16():
        type = pa.float32()
    return column.cast(type)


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
    if len(column) and not (pa.types.is_integer(column.type) or column.type == pa.large_string()):
        raise Error(
            f"Column {name!r} holds {column.type}, such as {column[0]}, but ids must be integers "
            "or strings. Convert it, or choose another column."
        )


def common_id_type(spans: Iterable[IdSpan]) -> pa.DataType:
    """The one type that holds the ids of all these columns."""
    spans = list(spans)
    filled = [span for span in spans if span.least is not None]
    text = [span for span in filled or spans if span.type == pa.large_string()]
    numbers = [span for span in filled if span.type != pa.large_string()]
    if text and numbers:
        raise Error(
            f"Column {text[0].column!r} holds strings, such as {text[0].least!r}, and "
            f"{numbers[0].column!r} holds integers, such as {numbers[0].least}. "
            "Give all ids one type."
        )
    if text:
        return pa.large_string()
    negative = [span for span in numbers if span.least < 0]
    huge = [span for span in numbers if span.greatest >= 2**63]
    if negative and huge:
        raise Error(
            f"No integer type holds both {negative[0].least} in column {negative[0].column!r} and "
            f"{huge[0].greatest} in {huge[0].column!r}. Convert the ids to strings."
        )
    unsigned = any(span.type == pa.uint64() for span in filled or spans)
    return pa.uint64() if unsigned and not negative else pa.int64()


def as_weights(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """float64, with NaN for a missing weight."""
    type = column.type
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if column.null_count == len(column):
        return pa.chunked_array([pa.repeat(float("nan"), len(column))])
    if not any(kind(type) for kind in kinds):
        raise Error(
            f"Column {name!r} holds {type}, but weights must be numbers. Convert it, or ignore it "
            "with weight=False (--unweighted)."
        )
    if pa.types.is_decimal(type):  # Arrow's direct cast makes 0.57 into 0.5700000000000001
        column = column.cast(pa.large_string())
    column = column.cast(pa.float64(), safe=False)
    return column.fill_null(float("nan")) if column.null_count else column
