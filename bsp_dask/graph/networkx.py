"""To and from NetworkX, which is imported only when it is used."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import gather

# NetworkX takes several hundred bytes for each vertex and edge.
COLLECTABLE = 2_000_000


def to_networkx(graph: Partitioned, limit: int) -> Any:
    size = graph.layout.num_vertices + graph.num_edges
    if size > limit:
        raise Error(
            f"The graph has {size:,} vertices and edges, and to_networkx collects at most "
            f"{limit:,}. Take a part with neighborhood or filter_edges, or raise limit=."
        )
    try:
        import networkx as nx
    except ImportError:
        raise Error("to_networkx needs NetworkX. Run: pip install networkx") from None
    edges = _rows(gather(graph.edge_tables()), ["src", "dst"])
    parallel = len({edge[:2] for edge in edges}) < len(edges)
    twin = nx.MultiDiGraph() if parallel else nx.DiGraph() if graph.layout.directed else nx.Graph()
    twin.add_nodes_from(_rows(gather(graph.vertex_tables()), ["id"]))
    twin.add_edges_from(edges)
    return twin


def refuse_parallel_edges(twin: Any) -> None:
    """In NetworkX they count, but an undirected graph here holds each pair once."""
    for src, dst in twin.edges() if twin.is_multigraph() else ():
        if (count := twin.number_of_edges(src, dst)) > 1:
            raise Error(
                f"The multigraph has {count} edges between {src!r} and {dst!r}, but an undirected "
                "graph holds each pair once. Pass duplicates='sum' to add up their weights, or "
                "to count them if they have none; 'min' or 'max' keeps one."
            )


def frames_of(twin: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges and vertices of a NetworkX graph."""
    edges = _frame([*twin.edges(data=True)], ["src", "dst"])
    if "weight" in edges:  # NetworkX takes a missing weight as 1
        edges["weight"] = [weight for _, _, weight in twin.edges(data="weight", default=1)]
    return edges, _frame([*twin.nodes(data=True)], ["id"])


def _rows(tables: Sequence[pa.Table], ends: Sequence[str]) -> list[tuple[Any, ...]]:
    """The ids, then the attributes. A null is an attribute that is absent."""
    return [
        (*map(row.pop, ends), {name: value for name, value in row.items() if value is not None})
        for table in tables
        for row in table.to_pylist()
    ]


def _frame(rows: Sequence[tuple[Any, ...]], ends: Sequence[str]) -> pd.DataFrame:
    columns: dict[Any, Any] = {end: [row[i] for row in rows] for i, end in enumerate(ends)}
    attributes: list[Mapping[Any, Any]] = [row[-1] for row in rows]
    names = dict.fromkeys(name for given in attributes for name in given)
    for name in names:
        free = name
        while free in columns or (free != name and free in names):
            free = f"{free}_"
        columns[free] = [given.get(name) for given in attributes]
    # As objects, integers beside a None stay integers.
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in columns.items()})
