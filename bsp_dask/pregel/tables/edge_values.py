"""Writing the edge columns that a superstep assigned into the graph."""

from dataclasses import replace
from operator import attrgetter

import numpy as np
import pyarrow as pa

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.partitioned import ascending
from bsp_dask.kernels.columns import put, take
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.pregel.state import State
from bsp_dask.runtime import each, persist


def with_edge_values(state: State, names: set[str]) -> State:
    graph, fields = state.graph, state.plan.edge_columns
    assigned = state.partitions.view(attrgetter("edge_columns"))
    edges = each("edge-values", Adjacency.with_columns, graph.edges, assigned)
    if not graph.layout.directed:
        edges = each(
            "mirror", _mirror, graph.vertices, graph.edges, edges, graph.reversed_edges(edges)
        )
    schema = pa.schema(f.with_nullable(fields[f.name].nullable) for f in graph.edge_schema)
    graph = graph.with_edges(persist(edges), schema, names)
    return replace(state, graph=graph, changed_at=state.number)


def _mirror(vertices: Vertices, before: Adjacency, ours: Adjacency, theirs: Adjacency) -> Adjacency:
    """Give both ends of an undirected edge its new value. If both assigned, the smaller id wins."""
    smaller, columns = ascending(vertices, before), {}
    for name in before.columns:
        old, mine, other = (hash_column(edges.columns[name]) for edges in (before, ours, theirs))
        taken = np.flatnonzero((other != old) & ~((mine != old) & smaller))
        columns[name] = put(ours.columns[name], taken, take(theirs.columns[name], taken))
    return ours.with_columns(columns)
