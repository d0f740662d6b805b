"""The index of a frame that pandas or Dask wrote as Parquet.

An index with a name is a column. If it is a RangeIndex, it is stored only in the file's metadata,
as a start, a stop and a step. An index without a name is no column.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.selection import Request, Selection


def is_unnamed(column: str) -> bool:
    return re.fullmatch(r"__index_level_\d+__|__null_dask_index__", column) is not None


def ranges(schema: pa.Schema, taken: Collection[str]) -> dict[str, range]:
    """The RangeIndex by its name, if it has one that is not taken."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    found = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None
    }
    return {name: found[name] for name in found if name not in taken and not is_unnamed(name)}


def values(index: range, rows: Sequence[range]) -> pa.ChunkedArray:
    positions = (np.arange(part.start, part.stop, dtype=np.int64) for part in rows)
    return pa.chunked_array([index.start + index.step * part for part in positions])


def without_lost(
    selection: Selection, indexes: Mapping[str, range], rows: int, file: File, request: Request
) -> Selection:
    """Leave out an index that does not fit the rows, or refuse the file if the index is needed.

    A frame that is split on writing, as by `partition_cols`, leaves its whole range in each file.
    """
    kept = selection.kept
    for name in (name for name, index in indexes.items() if rows and len(index) != rows):
        roles = [kept.get(role) for role in (*request.ids, "weight")]
        if name in (*roles, *selection.tested.values()) or name.lower() in request.named:
            raise Error(
                f"{file} has lost the values of {name!r}: its metadata holds a pandas index of "
                f"{len(indexes[name]):,} rows, but it has {rows:,}. Write the frame again after "
                "reset_index()."
            )
        kept = {ours: column for ours, column in kept.items() if column != name}
    return replace(selection, kept=kept)
