"""Each function gives what NetworkX gives: values, types, order and exceptions."""

from uuid import UUID

import networkx as nx
import pyarrow as pa
import pytest

import bsp_dask as bsp
from tests.nx_backend.support import IN_SEARCH_ORDER, MODULARITY, SVD, assert_same, compare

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


def test_a_view_that_hides_all_edges_between_two_nodes_of_a_multigraph():
    view = nx.MultiGraph([(0, 1), (0, 1), (1, 2), (2, 0)]).edge_subgraph([(0, 1, 1), (1, 2, 0)])
    assert not compare(view, view, ["bridges", "degree_centrality"])


def test_hits_is_exact_at_a_loose_tolerance():
    graph = sample(nx.DiGraph, range(7), EDGES)
    assert_same(
        nx.hits(graph, tol=0.1, backend="bsp_dask", **SVD), nx.hits(graph, **SVD), tolerance=1e-7
    )


def test_leiden_follows_the_weights():
    ring = nx.cycle_graph(UNSORTABLE[:4])
    nx.set_edge_attributes(ring, {(3, "a"): 9, ((1, 2), frozenset([1])): 9}, "weight")
    nx.set_edge_attributes(ring, {("a", (1, 2)): 9, (frozenset([1]), 3): 9}, "cost")
    with nx.config(backend_priority=["bsp_dask"]):
        assert nx.community.leiden_communities(ring, **MODULARITY) == [
            {3, "a"},
            {(1, 2), frozenset([1])},
        ]
        by_cost = nx.community.leiden_communities(ring, weight="cost", seed=1, **MODULARITY)
    assert by_cost == [{3, frozenset([1])}, {"a", (1, 2)}]


def test_the_null_graph():
    assert compare(nx.Graph(), nx.Graph()) - IN_SEARCH_ORDER == {"modularity"}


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
