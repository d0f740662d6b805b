"""Triangles, cores, bridges, cycles and similarity."""

from collections.abc import Iterator
from typing import Any

import networkx as nx
import pandas as pd

from bsp_dask import algorithms
from bsp_dask.nx_backend.views import Node, View, decline_unless


def triangles(G: View, nodes: Any = None) -> Any:
    if nodes is not None:
        _refuse_multigraph(G)
    return G.select(G.by_node(algorithms.triangles(G.graph()), "triangles"), nodes)


def clustering(G: View, nodes: Any = None, weight: Any = None) -> Any:
    _refuse_multigraph(G)
    decline_unless(weight is None, "has no weighted clustering")
    decline_unless(not G.original.is_directed(), "defines directed clustering differently")
    values = G.by_node(algorithms.clustering(G.graph()), "clustering")
    return G.select({node: value or 0 for node, value in values.items()}, nodes)


def average_clustering(
    G: View, nodes: Any = None, weight: Any = None, count_zeros: bool = True
) -> float:
    values = [value for value in clustering(G, nodes, weight).values() if value or count_zeros]
    return sum(values) / len(values)


def transitivity(G: View) -> float:
    _refuse_multigraph(G)
    decline_unless(not G.original.is_directed(), "counts triangles without direction")
    graph = G.graph().simple()
    closed = 2 * int(algorithms.triangles(graph)["triangles"].sum().compute())
    degree = algorithms.degrees(graph)["degree"]
    return closed and closed / int((degree * (degree - 1)).sum().compute())


def core_number(G: View) -> dict[Node, int]:
    graph = G.graph()
    if graph.describe()["loops"]:
        raise nx.NetworkXNotImplemented(
            "Input graph has self loops. Use G.remove_edges_from(nx.selfloop_edges(G))."
        )
    undirected = graph.to_undirected(weight=False)
    decline_unless(undirected.num_edges == graph.num_edges, "counts two opposite edges as one")
    return G.by_node(algorithms.core_number(undirected), "core")


def bridges(G: View, root: Node = None) -> Iterator[tuple[Node, Node]]:
    decline_unless(root is None, "finds the bridges of all components, and takes no root")
    found = algorithms.bridges(G.graph()).compute().sort_values(["src", "dst"])
    return (edge for edge in G.single_edges(_pairs(G, found)))


def has_bridges(G: View, root: Node = None) -> bool:
    return any(bridges(G, root))


def topological_generations(G: View) -> Iterator[list[Node]]:
    G.require_no_edge_order()
    levels = G.groups(algorithms.topological_levels(G.graph()), "level")
    return (levels[level] for level in range(len(levels)))


def simple_cycles(G: View, length_bound: int | None = None) -> Iterator[list[Node]]:
    G.require_no_edge_order()
    if length_bound is None or length_bound < 1:
        raise NotImplementedError("bsp_dask needs a length_bound of 1 or more.")
    found = algorithms.cycles(G.graph(), max_length=length_bound)["cycle"].compute()
    return (G.nodes_of(cycle) for cycle in sorted(found.tolist()))


def jaccard_coefficient(G: View, ebunch: Any = None) -> Iterator[tuple[Node, Node, float]]:
    twin, scores = _similar(G, "jaccard", ebunch)
    linked = {node for node, degree in twin.degree if degree}
    return (
        (u, v, scores.get((u, v), 0.0) if u in linked or v in linked else 0)
        for u, v in nx.non_edges(twin)
    )


def adamic_adar_index(G: View, ebunch: Any = None) -> Iterator[tuple[Node, Node, float]]:
    twin, scores = _similar(G, "adamic_adar", ebunch)
    return ((u, v, scores.get((u, v), 0)) for u, v in nx.non_edges(twin))


def _similar(G: View, metric: Any, ebunch: Any) -> tuple[nx.Graph, dict[tuple[Node, Node], float]]:
    """The graph in NetworkX, which lists the pairs, and the scores of those that are above 0."""
    decline_unless(ebunch is None, "scores all pairs at once, and takes no ebunch")
    graph = G.graph()
    decline_unless(not graph.describe()["loops"], "needs a graph without loops to compare nodes")
    twin = G.original if isinstance(G.original, nx.Graph) else graph.to_networkx()
    found = algorithms.similarity(graph, metric=metric, top=None).compute()
    return twin, dict(zip(_pairs(G, found), found["similarity"].tolist()))


def _pairs(G: View, rows: pd.DataFrame) -> list[tuple[Node, Node]]:
    return [*zip(G.nodes_of(rows["src"].tolist()), G.nodes_of(rows["dst"].tolist()))]


def _refuse_multigraph(G: View) -> None:
    if G.original.is_multigraph():
        raise nx.NetworkXNotImplemented("not implemented for multigraph type")
