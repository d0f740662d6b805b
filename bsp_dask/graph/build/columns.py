"""Choosing a user's columns, and checking and converting their types."""

from collections.abc import Sequence

import pyarrow as pa

from bsp_dask.errors import Error

EDGE_ROLES = ("src", "dst", "weight")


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
