"""Each function gives what NetworkX gives: values, types, order and exceptions."""

from uuid import UUID

import networkx as nx
import pyarrow as pa
import pytest

import bsp_dask as bsp
from tests.nx_backend.support import IN_SEARCH_ORDER, compare

UNSORTABLE = [3, "a", (1, 2), frozenset([1]), 2.5, 0, b"x"]
# The last node is alone. Some edges lack a weight, and the bridges are not in the nodes' order.
EDGES = [
    (0, 5, {"weight": 2, "cost": 0.3}),
    (0, 4, {"cost": 0.1}),
    (0, 1, {"weight": 3, "cost": 0.1}),
    (1, 2, {"weight": 1, "cost": 0.2}),
    (2, 0, {"weight": 0, "cost": 0.3}),
    (2, 3, {"weight": 5, "cost": 1.5}),
]
LOOP_AND_REPEATS = [
    (3, 3, {"weight": 4, "cost": 1.0}),
    (0, 4, {"cost": 2.0}),
    (1, 0, {"cost": 0.7}),
]
UNDIRECTED_ONLY = {"average_clustering", "clustering", "modularity", "transitivity"}


def sample(kind, nodes, edges):
    graph = kind()
    graph.add_nodes_from(nodes)
    graph.add_edges_from((nodes[u], nodes[v], data) for u, v, data in edges)
    return graph


@pytest.mark.parametrize(
    ("kind", "edges", "declined"),
    [
        (nx.Graph, EDGES, set()),
        (nx.DiGraph, EDGES + LOOP_AND_REPEATS, UNDIRECTED_ONLY),
        (nx.MultiGraph, EDGES + LOOP_AND_REPEATS, set()),
    ],
)
def test_a_graph_of_networkx(kind, edges, declined):
    graph = sample(kind, UNSORTABLE, edges)
    assert compare(graph, graph) - IN_SEARCH_ORDER == declined


def test_the_null_graph():
    assert compare(nx.Graph(), nx.Graph()) <= IN_SEARCH_ORDER


def test_a_graph_of_ours_stands_for_its_twin():
    graph = bsp.Graph.from_networkx(sample(nx.MultiDiGraph, range(7), EDGES + LOOP_AND_REPEATS))
    assert compare(graph, graph.to_networkx()) == {"modularity", "topological_generations"}


def test_generations_of_a_graph_without_cycles():
    graph = bsp.Graph.from_networkx(nx.DiGraph([(3, 1), (3, 2), (2, 1), (0, 1)]))
    assert [*nx.topological_generations(graph)] == [[0, 3], [2], [1]]
    assert nx.is_directed_acyclic_graph(graph)


def test_a_cycle_of_uuids_has_the_nodes_of_the_twin():
    ids = [UUID(int=1), UUID(int=2)]
    graph = bsp.Graph(pa.table({"src": ids, "dst": ids[::-1]}))
    assert [*nx.simple_cycles(graph, length_bound=2)] == [ids]
