"""Lengths of shortest paths. A dict has the nearest nodes first, and ties in the nodes' order."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import networkx as nx
import pandas as pd

from bsp_dask import algorithms
from bsp_dask.graph import Graph
from bsp_dask.nx_backend.views import EXACT, INEXACT, Node, View, decline_unless

Lengths = dict[Node, float]
PAIRS_AT_ONCE = 4_000_000  # the lengths that `all_pairs_...` holds between its yields


def single_source_shortest_path_length(G: View, source: Node, cutoff: Any = None) -> Lengths:
    G.require_no_edge_order()
    _require(G, source, "Source")
    return _hops(G, G.graph(), source, cutoff)


def single_target_shortest_path_length(G: View, target: Node, cutoff: Any = None) -> Lengths:
    G.require_no_edge_order()
    _require(G, target, "Target")
    return _hops(G, G.graph().reverse(), target, cutoff)


def has_path(G: View, source: Node, target: Node) -> bool:
    decline_unless(source is not None and target is not None, "needs a source and a target")
    _require(G, source, "Source")
    _require(G, target, "Target")
    return target in _hops(G, G.graph(), source)


def descendants(G: View, source: Node) -> set[Node]:
    return _reached(G, G.graph(), source)


def ancestors(G: View, source: Node) -> set[Node]:
    return _reached(G, G.graph().reverse(), source)


def multi_source_dijkstra_path_length(
    G: View, sources: Collection[Node], cutoff: Any = None, weight: Any = "weight"
) -> Lengths:
    G.require_no_edge_order()
    return _dijkstra(G, sources, cutoff, weight)


def single_source_dijkstra_path_length(
    G: View, source: Node, cutoff: Any = None, weight: Any = "weight"
) -> Lengths:
    return multi_source_dijkstra_path_length(G, {source}, cutoff, weight)


def dijkstra_path_length(G: View, source: Node, target: Node, weight: Any = "weight") -> float:
    lengths = _dijkstra(G, [source], None, weight)
    if target not in lengths:
        raise nx.NetworkXNoPath(f"Node {target} not reachable from {source}")
    return lengths[target]


def all_pairs_shortest_path_length(G: View, cutoff: Any = None) -> Iterator[tuple[Node, Lengths]]:
    return all_pairs_dijkstra_path_length(G, _most_hops(G, cutoff), weight=None)


def all_pairs_dijkstra_path_length(
    G: View, cutoff: Any = None, weight: Any = "weight"
) -> Iterator[tuple[Node, Lengths]]:
    G.require_no_edge_order()
    decline_unless(cutoff is None or cutoff >= 0, "needs a cutoff of 0 or more")
    return _all_pairs(G, G.graph(weight), cutoff, weight)


def _dijkstra(G: View, sources: Collection[Node], cutoff: Any, weight: Any) -> Lengths:
    decline_unless(isinstance(sources, Collection), "needs a collection of sources")
    if not sources:
        raise ValueError("sources must not be empty")
    for source in sources:
        if source not in G:
            raise nx.NodeNotFound(f"Node {source} not found in graph")
    decline_unless(cutoff is None or cutoff >= 0, "needs a cutoff of 0 or more")
    found = algorithms.shortest_paths(G.graph(weight), source=[G.ids[s] for s in sources])
    reached = found[found["distance"] < math.inf]["distance"].compute()
    lengths = _lengths(G, reached if cutoff is None else reached[reached <= cutoff], weight)
    return _from_sources(sources, lengths)


def _all_pairs(G: View, graph: Graph, cutoff: Any, weight: Any) -> Iterator[tuple[Node, Lengths]]:
    step = PAIRS_AT_ONCE // (len(G) + 1) + 1
    for start in range(0, len(G), step):
        nodes = G.nodes[start : start + step]
        sources = [G.ids[node] for node in nodes]
        found = algorithms.distances(graph, sources=sources, max_distance=cutoff).compute()
        by_source = found.set_index("target").sort_index().groupby("source")["distance"]
        for node, (_, by_id) in zip(nodes, by_source):
            yield node, _from_sources([node], _lengths(G, by_id, weight))


def _require(G: View, node: Node, role: str) -> None:
    if node not in G:
        raise nx.NodeNotFound(f"{role} {node} is not in G")


def _reached(G: View, graph: Graph, source: Node) -> set[Node]:
    if source not in G:
        kind = "digraph" if graph.directed else "graph"
        raise nx.NetworkXError(f"The node {source} is not in the {kind}.")
    return _hops(G, graph, source).keys() - {source}


def _hops(G: View, graph: Graph, source: Node, cutoff: Any = None) -> Lengths:
    found = algorithms.bfs(graph, source=[G.ids[source]], max_depth=_most_hops(G, cutoff))
    return _lengths(G, found["depth"].dropna().compute(), weight=None)


def _most_hops(G: View, cutoff: Any) -> int | None:
    return None if cutoff is None or cutoff >= len(G) else math.ceil(max(0, cutoff))


def _lengths(G: View, by_id: pd.Series, weight: Any) -> Lengths:
    """The series is sorted by id."""
    nearest = by_id.sort_values(kind="stable")
    if G.has_integer_weights(weight):
        decline_unless((nearest < EXACT).all(), INEXACT)
        nearest = nearest.astype("int64")
    return dict(zip(G.nodes_of(nearest.index.tolist()), nearest.tolist()))


def _from_sources(sources: Collection[Node], lengths: Lengths) -> Lengths:
    """In NetworkX the sources come first, and their length is the integer 0."""
    zeros: Lengths = dict.fromkeys(sources, 0)
    return zeros | lengths | zeros
