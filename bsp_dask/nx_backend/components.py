"""Components. NetworkX has already refused a graph with the wrong kind of edges."""

from collections.abc import Iterator

import dask.dataframe as dd
import networkx as nx

from bsp_dask import algorithms
from bsp_dask.nx_backend.views import Node, View


def connected_components(G: View) -> Iterator[set[Node]]:
    return _sets(G, algorithms.connected_components(G.graph()))


def strongly_connected_components(G: View) -> Iterator[set[Node]]:
    G.require_no_edge_order()
    return _sets(G, algorithms.strongly_connected_components(G.graph()))


def number_connected_components(G: View) -> int:
    return _count(algorithms.connected_components(G.graph()))


def number_strongly_connected_components(G: View) -> int:
    return _count(algorithms.strongly_connected_components(G.graph()))


def is_connected(G: View) -> bool:
    return _is_one(number_connected_components(G))


def is_strongly_connected(G: View) -> bool:
    return _is_one(number_strongly_connected_components(G))


weakly_connected_components = connected_components
number_weakly_connected_components = number_connected_components
is_weakly_connected = is_connected


def node_connected_component(G: View, n: Node) -> set[Node]:
    if n not in G.ids:
        raise KeyError(n)
    return next(component for component in connected_components(G) if n in component)


def is_directed_acyclic_graph(G: View) -> bool:
    if not G.original.is_directed() or G.graph().describe()["loops"]:
        return False
    return number_strongly_connected_components(G) == len(G)


def _sets(G: View, labels: dd.DataFrame) -> Iterator[set[Node]]:
    return (set(group) for group in G.groups(labels, "component").values())


def _count(labels: dd.DataFrame) -> int:
    """A component's label is the id of one of its vertices."""
    rows = labels.reset_index()
    return int((rows["id"] == rows["component"]).sum().compute())


def _is_one(count: int) -> bool:
    if not count:
        raise nx.NetworkXPointlessConcept("Connectivity is undefined for the null graph.")
    return count == 1
