"""Arrow tables as pandas and Dask frames, without changing a value."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.kernels.columns import is_number
from bsp_dask.kernels.uuids import empty_table, uuids_as_text
from bsp_dask.runtime import Parts


def to_frame(
    tables: Parts[pa.Table], schema: pa.Schema, divisions: Sequence[Any] | None = None
) -> dd.DataFrame:
    """A Dask DataFrame. With `divisions`, the column `id` is its index."""
    convert = partial(to_pandas, schema=schema, indexed=divisions is not None)
    return tables.view(convert).to_frame(convert(empty_table(schema)), divisions)


def to_pandas(table: pa.Table, schema: pa.Schema, indexed: bool) -> pd.DataFrame:
    """Dtypes follow from the schema alone, so every partition has the same."""
    # The copy keeps a user's in-place edits away from the arrays of the graph.
    frame = pd.DataFrame(
        {f.name: _to_values(table[f.name].cast(f.type), f) for f in schema}, copy=True
    )
    if not indexed:
        return frame
    return frame.drop(columns="id").set_axis(pd.Index(frame["id"].array, name="id"))


def _to_values(column: pa.ChunkedArray, field: pa.Field) -> Any:
    type = field.type
    if is_number(type) and field.nullable and not pa.types.is_floating(type):
        masked = pd.array(np.empty(0, type.to_pandas_dtype())).dtype
        return column.to_pandas(types_mapper={type: masked}.get).array
    if is_number(type):
        return column.to_numpy()
    if type == pa.large_string():
        return pd.array(column, dtype="str")
    if type == pa.uuid():  # pandas cannot merge, sort or group Arrow's UUIDs
        return column.to_pandas().array
    if pa.types.is_timestamp(type) or pa.types.is_duration(type) or pa.types.is_interval(type):
        return column.to_pandas().array
    # pandas cannot print, explode or read from Parquet a list of UUIDs.
    chunks = column.chunks or [pa.nulls(0, type)]
    return pd.arrays.ArrowExtensionArray(pa.chunked_array(map(uuids_as_text, chunks)))
