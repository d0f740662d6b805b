"""What Parquet's statistics tell of a condition, before a row group is read."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bsp_dask.graph.conditions.compare import Comparison, is_text

_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def may_pass(
    condition: Comparison, parquet: pq.ParquetFile, name: str, groups: Sequence[int]
) -> np.ndarray:
    """For each row group, False only if no value of the column meets the condition."""
    stored = [parquet.schema.column(n) for n in range(parquet.metadata.num_columns)]
    leaves = [n for n, column in enumerate(stored) if column.path == name == column.name]
    kind = parquet.schema_arrow.field(name).type
    kind = _type_of_bounds(condition, kind, stored[leaves[0]]) if len(leaves) == 1 else None
    if kind is None:
        return np.ones(len(groups), bool)
    chunks = [parquet.metadata.row_group(n).column(leaves[0]) for n in groups]
    has_values = np.array([not _all_null(chunk) for chunk in chunks])
    lows, highs = zip(*(_bounds(chunk.statistics, kind) for chunk in chunks))
    if all(low is None for low in lows):
        return has_values
    return has_values & condition.may_pass(pa.array(lows, kind), pa.array(highs, kind))


def _type_of_bounds(
    condition: Comparison, kind: pa.DataType, column: pq.ColumnSchema
) -> pa.DataType | None:
    """None if the bounds are not in the order that the condition compares by."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if is_text(kind):
        # A bound may be cut short within a character. As text, 10 lies between 1 and 2.
        return pa.binary() if all(isinstance(value, str) for value in condition.values) else None
    if pa.types.is_timestamp(kind) and column.logical_type.type == "TIMESTAMP":
        return pa.timestamp(_UNITS[json.loads(column.logical_type.to_json())["timeUnit"]], kind.tz)
    if column.logical_type.type == "DATE":
        return pa.date32()
    simple = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_())
    return kind if simple or pa.types.is_decimal(kind) else None


def _all_null(chunk: pq.ColumnChunkMetaData) -> bool:
    return chunk.statistics is not None and chunk.statistics.null_count == chunk.num_values


def _bounds(statistics: pq.Statistics | None, kind: pa.DataType) -> tuple[Any, Any]:
    if statistics is None or not statistics.has_min_max:
        return None, None
    if kind == pa.binary() or pa.types.is_temporal(kind):
        return statistics.min_raw, statistics.max_raw
    low, high = statistics.min, statistics.max
    return (low, high) if low <= high else (None, None)  # some writers let a NaN in
