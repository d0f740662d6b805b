"""Graphs made from graphs. Most edit the tables of ids, and partition them afresh."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.build.shuffle import build
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.merging import Duplicates
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import Parts, each


def reverse(graph: Partitioned) -> Partitioned:
    if not graph.layout.directed:
        return graph
    return replace(graph, edges=graph.extra("in"), extras={"in": graph.edges})


def to_undirected(graph: Partitioned, duplicates: Duplicates | None, weight: bool) -> Partitioned:
    graph = graph if weight else _unweighted(graph)
    return rebuilt(graph, graph.edge_tables(), directed=False, duplicates=duplicates)


def simple(graph: Partitioned, duplicates: Duplicates | None, weight: bool) -> Partitioned:
    graph = graph if weight else _unweighted(graph)
    edges = graph.edge_tables().view(_without_loops)
    return rebuilt(graph, edges, duplicates={} if duplicates is None else duplicates)


def rebuilt(
    graph: Partitioned,
    edges: Parts[pa.Table],
    vertices: Parts[pa.Table] | None = None,
    **options: Any,
) -> Partitioned:
    """A graph of these tables that is like `graph`, except as the options of `build` say."""
    like: dict[str, Any] = {
        "directed": graph.layout.directed,
        "npartitions": graph.wanted_partitions,
        "notes": graph.notes,
    }
    for name in options["duplicates"] if isinstance(options.get("duplicates"), Mapping) else ():
        graph.notes.refuse_left_out(name)
    return build(edges, vertices or graph.vertex_tables(), **like | options)


def _unweighted(graph: Partitioned) -> Partitioned:
    """Only fit to give its edges to `rebuilt`."""
    edges = graph.edges.view(partial(Adjacency.without, names=["weight"]))
    return replace(graph, edges=edges, notes=replace(graph.notes, float32_weights=False))


def renamed_edges(graph: Partitioned, names: Parts[pa.Array]) -> Parts[pa.Table]:
    """The edges with each vertex's name, which may be null, in place of its id."""
    return replace(graph, vertices=each("rename", _rename, graph.vertices, names)).edge_tables()


def _rename(vertices: Vertices, names: pa.Array) -> Vertices:
    return replace(vertices, ids=names)


def _without_loops(edges: pa.Table) -> pa.Table:
    return edges.filter(pc.not_equal(edges["src"], edges["dst"]))
