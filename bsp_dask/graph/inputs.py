"""A user's frame as Arrow tables, without changing a value."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, TypeAlias

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.runtime import Each, Parts, count_cores, each

Frame: TypeAlias = pd.DataFrame | dd.DataFrame

PIECE_ROWS = 4_000_000


def tables_of(frame: Frame, names: Mapping[Any, str]) -> Callable[[], Parts[pa.Table]]:
    """A function that reads the named columns, or the index, of a frame under their new names."""
    if isinstance(frame, dd.DataFrame):
        return lambda: each("read", to_table, Parts.of_frame(frame), dict(names))
    count = max(-(-len(frame) // PIECE_ROWS), min(count_cores(), len(frame) // 100_000), 1)
    rows = np.linspace(0, len(frame), count + 1).astype(int)
    # Under pandas' copy-on-write, later changes to the user's frame do not reach these slices.
    pieces = [frame.iloc[start:stop] for start, stop in pairwise(rows)]
    return lambda: each("read", to_table, Each(pieces), dict(names))


def vertex_tables_of(frame: Frame) -> Callable[[], Parts[pa.Table]]:
    """`tables_of` for a frame that has ids in its column or index `id`."""
    require_frame(frame, "vertices")
    if "id" not in frame.columns and frame.index.name != "id":
        listed = ", ".join(map(repr, frame.columns)) or "none"
        raise Error(f"The vertices need a column or an index named 'id'; the columns are {listed}.")
    return tables_of(frame, {"id": "id"} | {name: str(name) for name in frame.columns})


def require_frame(frame: Any, what: str) -> None:
    if not isinstance(frame, Frame):
        raise Error(
            f"The {what} must be a pandas or Dask DataFrame, not {type(frame).__name__}. "
            "For a file, use bsp.read_graph."
        )
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise Error(f"The {what} have two columns named {name!r}. Rename one.")


def to_table(frame: pd.DataFrame, names: Mapping[Any, str]) -> pa.Table:
    columns = {}
    for old, new in names.items():
        values = frame[old] if old in frame.columns else frame.index
        try:
            columns[new] = _to_array(values)
        except (pa.ArrowException, OverflowError) as error:
            raise Error(f"Column {old!r} does not hold one type ({error}). Convert it.") from None
    return pa.table(columns)


def _to_array(values: pd.Series | pd.Index) -> pa.Array:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "f":
        return pa.array(values.to_numpy())  # NaN stays NaN
    try:
        return pa.array(values)
    except OverflowError:
        return pa.array(values, pa.uint64())
