"""Keeping the vertices or the edges that meet a condition."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.blocks import map_blocks
from bsp_dask.graph.conditions.query import NOT_BOOLEAN, Query
from bsp_dask.graph.derive.repartition import induced_subgraph, repartition
from bsp_dask.graph.frames import to_pandas
from bsp_dask.graph.notes import EdgeNotes
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import each, persist
from bsp_dask.runtime.shipping import Shipped

Condition: TypeAlias = str | Callable[[pd.DataFrame], Any]


def filter_vertices(graph: Partitioned, condition: Condition) -> Partitioned:
    schema, shipped = graph.vertex_table_schema(), _ship(condition)
    kept = each("filter", _passing, graph.vertex_tables(), schema, shipped, graph.notes, True)
    return induced_subgraph(graph, persist(kept))


def filter_edges(graph: Partitioned, condition: Condition) -> Partitioned:
    schema, shipped = graph.edge_table_schema(), _ship(condition)
    if graph.notes.float32_weights:
        # Widened to float64, a stored 0.9 is 0.89999998 and would fail `weight >= 0.9`.
        position = schema.get_field_index("weight")
        schema = schema.set(position, schema.field(position).with_type(pa.float32()))
    edges = each("filter", _passing_edges, graph.edge_tables(), schema, shipped, graph.notes)
    return repartition(graph, edges)


def _ship(condition: Condition) -> Shipped[Condition]:
    if not (isinstance(condition, str) or callable(condition)):
        raise Error(
            "A condition is a query such as 'weight > 1', or a function from a pandas frame to "
            f"booleans, not {type(condition).__name__}."
        )
    return Shipped(condition, condition)


def _passing_edges(
    edges: pa.Table, schema: pa.Schema, shipped: Shipped[Condition], notes: EdgeNotes
) -> pa.Table:
    return map_blocks(lambda b: b.filter(_passing(b, schema, shipped, notes, False)), edges)


def _passing(
    table: pa.Table, schema: pa.Schema, shipped: Shipped[Condition], notes: EdgeNotes, indexed: bool
) -> np.ndarray:
    try:
        return _test(table, schema, shipped, indexed)
    except (AttributeError, Error, KeyError, NameError) as error:
        # pandas and Query both quote the name that they miss.
        for name in (*notes.left_out, *notes.unstorable):
            if name not in schema.names and repr(name) in str(error.__cause__ or error):
                notes.refuse_left_out(name)
        raise


def _test(
    table: pa.Table, schema: pa.Schema, shipped: Shipped[Condition], indexed: bool
) -> np.ndarray:
    """Whether each row meets the condition. Where it gives null, the row does not."""
    condition = shipped.open()
    if not len(table):
        return np.empty(0, bool)
    if isinstance(condition, str):
        return Query(condition, table, schema, indexed).passing()
    frame = to_pandas(table, schema, indexed)
    mask = condition(frame)
    if np.shape(mask) != (len(frame),) or pd.api.types.infer_dtype(mask) != "boolean":
        raise Error(NOT_BOOLEAN)
    if isinstance(mask, pd.Series) and not mask.index.equals(frame.index):
        raise Error("A condition gave a series with another index. Keep the rows as they come.")
    return pd.Series(mask).astype("boolean").fillna(False).to_numpy(bool)
