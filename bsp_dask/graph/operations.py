"""Graphs made from graphs. Most edit the tables of ids, and partition them afresh."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.adjacency import Duplicates
from bsp_dask.graph.build import build
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.runtime import Parts, each


def reverse(graph: Partitioned) -> Partitioned:
    if not graph.layout.directed:
        return graph
    return replace(graph, edges=graph.extra("in"), extras={"in": graph.edges})


def to_undirected(graph: Partitioned, duplicates: Duplicates | None, weight: bool) -> Partitioned:
    return rebuilt(graph, _edges(graph, weight), directed=False, duplicates=duplicates)


def simple(graph: Partitioned, duplicates: Duplicates | None, weight: bool) -> Partitioned:
    edges = each("simple", _without_loops, _edges(graph, weight), duplicates is None)
    return rebuilt(graph, edges, duplicates=duplicates or "min")


def rebuilt(
    graph: Partitioned,
    edges: Parts[pa.Table],
    vertices: Parts[pa.Table] | None = None,
    **options: Any,
) -> Partitioned:
    options = {"directed": graph.layout.directed, "npartitions": graph.wanted_partitions} | options
    return build(edges, vertices or graph.vertex_tables(), **options)


def _edges(graph: Partitioned, weight: bool) -> Parts[pa.Table]:
    tables = graph.edge_tables()
    return tables if weight or "weight" not in graph.edge_schema.names else tables.view(_unweighted)


def _unweighted(edges: pa.Table) -> pa.Table:
    return edges.drop_columns("weight")


def renamed_edges(graph: Partitioned, names: Parts[pa.Array]) -> Parts[pa.Table]:
    """The edges with each vertex's name, which may be null, in place of its id."""
    return replace(graph, vertices=each("rename", _rename, graph.vertices, names)).edge_tables()


def _rename(vertices: Vertices, names: pa.Array) -> Vertices:
    return replace(vertices, ids=names)


def _without_loops(edges: pa.Table, refuse_conflicts: bool) -> pa.Table:
    edges = edges.filter(pc.not_equal(edges["src"], edges["dst"]))
    if refuse_conflicts and "weight" in edges.column_names and edges.num_rows:
        # Parallel edges lie side by side.
        this, last = edges.slice(1), edges.slice(0, edges.num_rows - 1)
        repeats = pc.and_(*(pc.equal(this[end], last[end]) for end in ("src", "dst")))
        differ = hash_column(this["weight"]) != hash_column(last["weight"])
        for edge in this.filter(pc.and_(repeats, differ)).select(["src", "dst"])[:1].to_pylist():
            raise Error(
                f"The edges from {edge['src']!r} to {edge['dst']!r} differ in weight. Say how to "
                "merge them with duplicates='sum', 'min' or 'max', or drop the weights with "
                "weight=False."
            )
    return edges
