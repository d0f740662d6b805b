"""When NetworkX calls the backend, what it declines, and the cache of converted graphs."""

import copy
import logging
import operator
import pickle
from fractions import Fraction
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import bsp_dask as bsp
from bsp_dask.nx_backend import interface
from tests.nx_backend.support import NAMES, function

LOPSIDED = nx.DiGraph([(0, 1, {"weight": 5}), (1, 0)])


def weighted(weight):
    return nx.Graph([(0, 1, {"weight": weight}), (1, 2)])


@pytest.mark.parametrize(
    ("name", "graph", "arguments", "reason"),
    [
        ("pagerank", weighted(-1), {}, "not negative"),
        ("pagerank", weighted(float("nan")), {}, "finite"),
        ("pagerank", weighted(None), {}, "not NoneType"),
        ("pagerank", weighted(Fraction(1, 3)), {}, "not Fraction"),
        ("pagerank", LOPSIDED.to_undirected(as_view=True), {}, "both ends"),
        ("triangles", nx.subgraph_view(weighted(1), filter_edge=operator.lt), {}, "both ends"),
        ("pagerank", weighted(1), {"nstart": {0: 1}}, "nstart"),
        ("pagerank", weighted(1), {"tol": 0}, "tolerance"),
        ("pagerank", weighted(1), {"unknown": 1}, "unknown"),
        ("closeness_centrality", weighted(2**53), {"distance": "weight"}, "exactly"),
        ("closeness_centrality", weighted(1), {"distance": lambda *_: 1}, "not a function"),
        ("betweenness_centrality", weighted(1), {"k": 2}, "samples"),
        ("strongly_connected_components", nx.DiGraph([(0, 1)]), {}, "order"),
        ("leiden_communities", weighted(1), {"max_level": 1}, "max_level"),
        ("core_number", nx.DiGraph([(0, 1), (1, 0)]), {}, "opposite"),
        ("jaccard_coefficient", nx.Graph([(0, 0), (0, 1)]), {}, "loops"),
    ],
)
def test_what_cannot_be_honoured_is_declined_with_the_reason(name, graph, arguments, reason):
    with pytest.raises(NotImplementedError) as caught:
        function(name)(graph, backend="bsp_dask", **arguments)
    assert reason in str(caught.value.__cause__)


def test_priority_takes_what_pays_and_leaves_the_rest_to_networkx(monkeypatch, caplog):
    monkeypatch.setitem(interface.WORTHWHILE, "triangles", 4)

    def is_ours(call):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "networkx"), nx.config(backend_priority=["bsp_dask"]):
            call()
        return "Using backend 'bsp_dask'" in caplog.text

    small, large = nx.complete_graph(3), nx.complete_graph(4)
    assert is_ours(lambda: nx.triangles(G=large))
    assert not is_ours(lambda: nx.triangles(small))
    assert not is_ours(lambda: nx.triangles(large, 0))
    assert not is_ours(lambda: nx.has_path(large, 0, 1))


def test_a_changed_graph_is_converted_again_and_so_is_its_view():
    graph = nx.empty_graph(3)
    view = graph.subgraph([0, 1])
    assert [nx.number_connected_components(g, backend="bsp_dask") for g in (graph, view)] == [3, 2]
    graph.add_edge(0, 1)
    assert [nx.number_connected_components(g, backend="bsp_dask") for g in (graph, view)] == [2, 1]


def test_a_weight_that_was_changed_in_place_is_read_again():
    graph = weighted(1)
    assert nx.dijkstra_path_length(graph, 0, 2, backend="bsp_dask") == 2
    graph[0][1]["weight"] = 5
    assert nx.dijkstra_path_length(graph, 0, 2, backend="bsp_dask") == 6


def test_a_converted_graph_is_copied_and_pickled_without_ours():
    graph = nx.path_graph(3)
    assert nx.is_connected(graph, backend="bsp_dask")
    assert b"bsp_dask." not in pickle.dumps(graph)
    for twin in copy.deepcopy(graph), pickle.loads(pickle.dumps(graph)):
        assert nx.is_connected(twin, backend="bsp_dask")


def test_a_graph_of_ours_is_collected_only_if_the_user_allows_it():
    graph = bsp.Graph(pd.DataFrame({"src": [1, 2], "dst": [2, 3]}), directed=False)
    assert [*nx.bridges(graph)] == [(1, 2), (2, 3)]
    with pytest.raises(NotImplementedError):
        nx.diameter(graph)
    with nx.config(fallback_to_nx=True):
        assert nx.diameter(graph) == 2


def test_the_manual_and_the_docstrings_name_every_function():
    manual = (Path(__file__).parents[2] / "docs" / "networkx.md").read_text("utf-8")
    assert not [name for name in NAMES if f"`{name}`" not in manual]
    assert not [name for name in NAMES if "bsp_dask" not in function(name).__doc__]
