"""Parts of a graph: what meets a condition, and what lies near some vertices."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.conditions.query import NOT_BOOLEAN, Query
from bsp_dask.graph.derive.simplify import rebuilt, renamed_edges
from bsp_dask.graph.frames import to_pandas
from bsp_dask.graph.layout import Direction, Vertices
from bsp_dask.graph.notes import EdgeNotes
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.kernels.ids import distinct
from bsp_dask.kernels.sorting import runs
from bsp_dask.runtime import Parts, barrier, each, exchange, persist
from bsp_dask.runtime.shipping import Shipped

Condition: TypeAlias = str | Callable[[pd.DataFrame], Any]


def filter_vertices(graph: Partitioned, condition: Condition) -> Partitioned:
    schema, shipped = graph.vertex_table_schema(), _ship(condition)
    return _induced(graph, persist(each("filter", _test, graph.vertex_tables(), schema, shipped)))


def filter_edges(graph: Partitioned, condition: Condition) -> Partitioned:
    schema, shipped = graph.edge_table_schema(), _ship(condition)
    if graph.notes.float32_weights:
        # Widened to float64, a stored 0.9 is 0.89999998 and would fail `weight >= 0.9`.
        position = schema.get_field_index("weight")
        schema = schema.set(position, schema.field(position).with_type(pa.float32()))
    edges = each("filter", _passing_edges, graph.edge_tables(), schema, shipped, graph.notes)
    return rebuilt(graph, edges)


def neighborhood(
    graph: Partitioned, keys: np.ndarray, hops: int, direction: Direction
) -> Partitioned:
    layout = graph.layout
    sides = [graph.edges] if direction != "in" or not layout.directed else []
    sides += [graph.extra("in")] if direction != "out" and layout.directed else []
    reached, count = persist(each("reach", _flags, graph.vertices, keys)), -1
    for _ in range(hops):
        news = [
            exchange("reach", each("reach", _adjacent, reached, side), len(side)) for side in sides
        ]
        reached = each("reach", _join, reached, *news)
        (reached,), counts = barrier(reached, totals=reached.view(np.sum))
        if sum(counts) == count:
            break
        count = sum(counts)
    return _induced(graph, reached)


def _induced(graph: Partitioned, kept: Parts[np.ndarray]) -> Partitioned:
    """The vertices whose flag is set, and the edges between them."""
    edges = renamed_edges(graph, each("filter", _kept_ids, graph.vertices, kept))
    vertices = each("filter", pa.Table.filter, graph.vertex_tables(), kept)
    return rebuilt(graph, edges.view(_with_both_ends), vertices)


def _kept_ids(vertices: Vertices, kept: np.ndarray) -> pa.Array:
    return pc.if_else(kept, vertices.ids, None)


def _with_both_ends(edges: pa.Table) -> pa.Table:
    return edges.filter(pc.and_(edges["src"].is_valid(), edges["dst"].is_valid()))


# Conditions


def _ship(condition: Condition) -> Shipped[Condition]:
    if not (isinstance(condition, str) or callable(condition)):
        raise Error(
            "A condition is a query such as 'weight > 1', or a function from a pandas frame to "
            f"booleans, not a {type(condition).__name__}."
        )
    return Shipped(condition, condition)


def _passing_edges(
    edges: pa.Table, schema: pa.Schema, shipped: Shipped[Condition], notes: EdgeNotes
) -> pa.Table:
    try:
        return edges.filter(_test(edges, schema, shipped, indexed=False))
    except (AttributeError, Error, KeyError, NameError) as error:
        # pandas and Query both quote the name that they miss.
        for name in notes.left_out:
            if repr(name) in str(error.__cause__ or error):
                notes.refuse_left_out(name)
        raise


def _test(
    table: pa.Table, schema: pa.Schema, shipped: Shipped[Condition], indexed: bool = True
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


# Neighbourhoods


def _flags(vertices: Vertices, keys: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(vertices)) + vertices.start, keys)


def _adjacent(reached: np.ndarray, edges: Adjacency) -> dict[int, np.ndarray]:
    """The rows that the edges of the reached vertices lead to, by partition."""
    slots, _ = distinct(edges.slots[np.repeat(reached, np.diff(edges.offsets))])
    by_peer = runs(np.searchsorted(slots, edges.bounds))
    return {peer: edges.routes[slots[start:stop]] for peer, start, stop in by_peer}


def _join(reached: np.ndarray, *news: dict[int, np.ndarray]) -> np.ndarray:
    reached = reached.copy()
    for by_peer in news:
        for rows in by_peer.values():
            reached[rows] = True
    return reached
