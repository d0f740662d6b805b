"""Where docs/migrating.md says that NetworkX and our algorithms differ, and how."""

import networkx as nx
import pandas as pd
import pytest

import bsp_dask as bsp

# A triangle in which 0 and 1 have edges both ways, and a tail.
EDGES = [(0, 1), (1, 0), (1, 2), (2, 0), (0, 3), (4, 3)]
DIRECTED, UNDIRECTED = nx.DiGraph(EDGES), nx.Graph(EDGES)


@pytest.fixture(scope="module")
def graph():
    return bsp.Graph.from_networkx(DIRECTED)


def values(result):
    return result.compute().iloc[:, 0].to_dict()


def test_clustering_differs_only_at_the_ends_of_opposite_edges(graph):
    ours, theirs = values(bsp.clustering(graph)), nx.clustering(DIRECTED)
    assert (ours.pop(0), theirs.pop(0)) == (1 / 6, 1 / 5)
    assert ours == theirs


def test_cores_and_triangles_are_those_of_the_undirected_graph(graph):
    assert values(bsp.core_number(graph)) == nx.core_number(UNDIRECTED)
    assert values(bsp.triangles(graph)) == nx.triangles(UNDIRECTED)
    pair = nx.DiGraph([(0, 1), (1, 0)])
    assert values(bsp.core_number(bsp.Graph.from_networkx(pair))) == {0: 1, 1: 1}
    assert nx.core_number(pair) == {0: 2, 1: 2}


def test_modularity_is_that_of_a_multigraph(graph):
    groups = [{0, 1, 2}, {3, 4}]
    ours = bsp.modularity(graph, pd.Series({0: 0, 1: 0, 2: 0, 3: 1, 4: 1}))
    assert ours == pytest.approx(nx.community.modularity(nx.MultiGraph(EDGES), groups))
    assert ours != pytest.approx(nx.community.modularity(DIRECTED, groups))


def test_a_neighborhood_follows_both_directions_by_default(graph):
    out = graph.neighborhood(0, direction="out").to_networkx()
    assert nx.utils.graphs_equal(out, nx.ego_graph(DIRECTED, 0))
    both = graph.neighborhood(0).to_networkx()
    assert set(both) == set(nx.ego_graph(DIRECTED, 0, undirected=True)) > set(out)


def test_parallel_edges_can_be_a_bridge():
    twice = [(0, 1), (0, 1)]
    assert len(bsp.bridges(bsp.Graph.from_networkx(nx.MultiDiGraph(twice)))) == 1
    assert not nx.has_bridges(nx.MultiGraph(twice))


def test_the_tolerance_of_pagerank_is_the_total_change(graph):
    ours = values(bsp.pagerank(graph, tolerance=0.05))
    assert ours == pytest.approx(nx.pagerank(DIRECTED, tol=0.05 / len(DIRECTED)))
    assert ours != pytest.approx(nx.pagerank(DIRECTED, tol=0.05))


def test_weights_are_used_without_being_asked_for():
    twin = nx.Graph([(0, 1, {"weight": 5}), (1, 2), (2, 0)])
    ours = values(bsp.closeness(bsp.Graph.from_networkx(twin)))
    assert ours == nx.closeness_centrality(twin, distance="weight") != nx.closeness_centrality(twin)


def test_similarity_scores_other_pairs():
    found = bsp.similarity(bsp.Graph.from_networkx(UNDIRECTED), top=None).compute()
    ours = {(u, v): score for u, v, score in found.itertuples(index=False)}
    theirs = {(u, v): score for u, v, score in nx.jaccard_coefficient(UNDIRECTED)}
    assert {pair: ours.get(pair, 0) for pair in theirs} == theirs
    assert {(0, 1), (1, 0)} <= ours.keys() - theirs.keys()
    assert theirs.keys() - ours.keys() == {(1, 4), (2, 4)}
