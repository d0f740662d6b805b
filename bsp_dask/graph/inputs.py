"""A user's frame as Arrow tables, without changing a value."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, Protocol, TypeAlias

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.utils import make_meta

from bsp_dask.errors import Error
from bsp_dask.graph.schemas import UNSTORABLE, plain
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.runtime import Each, Fused, Parts, count_cores, fused
from bsp_dask.runtime.memory import piece_size

PIECE_ROWS = 4_000_000


class ArrowStream(Protocol):
    """A table of Arrow, Polars, DuckDB or any other library that speaks Arrow's stream protocol."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Frame: TypeAlias = pd.DataFrame | dd.DataFrame | ArrowStream
TableReader: TypeAlias = Callable[[], Fused[pa.Table]]  # each call gives new tasks that read them


class InputFrame:
    """Any kind of frame. A stream is read at once and kept, since it cannot be read again."""

    def __init__(self, frame: Any, what: str) -> None:
        if isinstance(frame, pd.Series | dd.Series) and make_meta(frame).index.nlevels > 1:
            frame = frame.to_frame(frame.name or "weight")  # as `groupby(ends).size()` gives
        self.what, self.index = what, []
        if isinstance(frame, pd.DataFrame | dd.DataFrame):
            self._frame, self.columns = frame, [*map(str, frame.columns)]
            levels = (str(name) for name in make_meta(frame).index.names if name is not None)
            self.index = [name for name in levels if name not in self.columns]
        else:
            self._frame = _read_stream(frame, what)
            self.columns = self._frame.column_names

    def require(self, name: str, option: str) -> str:
        """The name, if exactly one column or level of the index has it."""
        names = [*self.columns, *self.index]
        if name not in names:
            raise Error(
                f"The {self.what} have no column {name!r}; the columns are "
                f"{', '.join(map(repr, names)) or 'none'}. Choose with {option}, or give them a "
                f"column or an index named {name!r}."
            )
        if names.count(name) > 1:
            raise Error(f"The {self.what} have two columns named {name!r}. Rename one.")
        return name

    def has_text(self, name: str) -> bool:
        if isinstance(self._frame, pa.Table):
            return plain(self._frame[name][:0]).type == pa.large_string()
        kind = _values(make_meta(self._frame), name).dtype
        if kind == np.dtype(object) and isinstance(self._frame, pd.DataFrame):
            return pd.api.types.infer_dtype(_values(self._frame[:1], name)) == "string"
        return pd.api.types.is_string_dtype(kind.categories if kind == "category" else kind)

    def tables(self, names: Mapping[str, str], optional: Collection[str] = ()) -> TableReader:
        """`names` gives the user's name for each of our columns. See `to_table` for `optional`."""
        frame, options = self._frame, (dict(names), frozenset(optional))
        if isinstance(frame, dd.DataFrame):
            return lambda: fused(to_table, Parts.of_frame(frame), *options)
        needed = -(-len(frame) // piece_size(PIECE_ROWS))
        count = max(needed, min(count_cores(), len(frame) // 100_000), 1)
        spans = pairwise(np.linspace(0, len(frame), count + 1).astype(int))
        if isinstance(frame, pd.DataFrame):
            # Under pandas' copy-on-write, later changes to the frame do not reach these slices.
            pieces = [frame.iloc[start:stop] for start, stop in spans]
            return lambda: fused(to_table, Each(pieces), *options)
        # A slice of an Arrow table would take all its parent's buffers to the worker.
        pieces = [_copied(to_table(frame[start:stop], *options)) for start, stop in spans]
        return lambda: fused(pa.table, Each(pieces))


def vertex_tables_of(frame: Frame) -> TableReader:
    """All columns of a frame that has ids in its column or index `id`."""
    vertices = InputFrame(frame, "vertices")
    if "id" not in (*vertices.columns, *vertices.index):
        listed = ", ".join(map(repr, vertices.columns)) or "none"
        raise Error(f"The vertices need a column or an index named 'id'; the columns are {listed}.")
    return vertices.tables({name: name for name in ("id", *vertices.columns)})


def further_names(names: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """The user's names by ours. A column whose name is `taken` gains an underscore."""
    renamed = {}
    for name in names:
        ours = name
        while ours in taken or (ours != name and ours in names):
            ours += "_"
        renamed[ours] = name
    return renamed


def to_table(
    frame: pd.DataFrame | pa.Table, names: Mapping[str, str], optional: Collection[str] = ()
) -> pa.Table:
    """An `optional` column that cannot be converted becomes `UNSTORABLE`, and is left out later."""
    columns = {}
    for ours, theirs in names.items():
        try:
            is_arrow = isinstance(frame, pa.Table)
            columns[ours] = _storable(frame[theirs]) if is_arrow else _array(_values(frame, theirs))
        except (pa.ArrowException, KeyError, OverflowError, TypeError, ValueError) as error:
            if ours not in optional:
                raise Error(
                    f"Column {theirs!r} does not hold one type ({error}). Convert it."
                ) from None
            columns[ours] = pa.nulls(len(frame), UNSTORABLE)
    return pa.table(columns)


def _storable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Raises if the column's type cannot be reordered or hashed, as every column of a graph is."""
    column = plain(column)
    hash_column(column[:1].take(pa.array([0] * min(len(column), 1), pa.int64())))
    return column


def _read_stream(frame: Any, what: str) -> pa.Table:
    is_column = hasattr(type(frame), "dtype") or isinstance(frame, pa.ChunkedArray)
    if hasattr(frame, "__arrow_c_stream__") and not is_column:
        try:
            return pa.RecordBatchReader.from_stream(frame).read_all()
        except (pa.ArrowException, OSError, TypeError) as error:
            raise Error(
                f"Cannot read the {what} as an Arrow table: {error}. Drop or cast any column "
                "whose type Arrow lacks, such as Polars' Int128."
            ) from error
    if isinstance(frame, str | os.PathLike):
        remedy = "For a file, use bsp.read_graph."
    elif hasattr(frame, "adjacency"):
        remedy = "For a NetworkX graph, use bsp.Graph.from_networkx."
    elif hasattr(frame, "collect"):
        remedy = "For a lazy frame, pass frame.collect(), or save it as Parquet for bsp.read_graph."
    elif hasattr(frame, "to_frame"):
        remedy = "Pass the table that this column comes from."
    elif isinstance(frame, Mapping):
        remedy = "For a dict of columns, pass pandas.DataFrame(columns)."
    else:
        remedy = "For a list of pairs, pass pandas.DataFrame(pairs, columns=['src', 'dst'])."
    raise Error(
        f"The {what} must be a pandas or Dask DataFrame, or an Arrow, Polars or DuckDB table, not "
        f"{type(frame).__name__}. {remedy}"
    )


def _values(frame: pd.DataFrame, name: str) -> pd.Series | pd.Index:
    """The column or level of the index whose label, which may be any object, reads as `name`."""
    columns = [*map(str, frame.columns)]
    if columns.count(name) > 1:
        raise ValueError("several columns have this name")
    if name in columns:
        return frame.iloc[:, columns.index(name)]
    return frame.index.get_level_values(
        frame.index.names[[*map(str, frame.index.names)].index(name)]
    )


def _array(values: pd.Series | pd.Index) -> pa.Array:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "f":
        return pa.array(values.to_numpy())  # NaN stays NaN
    try:
        return pa.array(values)
    except OverflowError:
        return pa.array(values, pa.uint64())


def _copied(table: pa.Table) -> pa.Table:
    columns = [pa.concat_arrays(c.chunks) if c.num_chunks else c for c in table.columns]
    return pa.table(columns, table.column_names)
