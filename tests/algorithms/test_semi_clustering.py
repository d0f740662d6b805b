import sys
from dataclasses import replace
from math import comb

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.support import assert_resumes, cases, graph_of, random_case


def clusters_of(graph, **parameters):
    found = bsp.semi_clustering(graph, **parameters).compute()["clusters"]
    return dict(zip(found.index.tolist(), found.tolist()))


def score(case, members, factor):
    weights = [0, 0, 0]  # by how many of the ends are members
    for one, other, weight in case.twin.edges(data="weight", default=1):
        weights[(one in members) + (other in members)] += weight * (one != other)
    return (weights[2] - factor * weights[1]) / comb(len(members), 2)


def assert_sound(case, max_clusters=4, max_size=4, boundary_factor=0.5):
    parameters = {
        "max_clusters": max_clusters,
        "max_size": max_size,
        "boundary_factor": boundary_factor,
    }
    found = clusters_of(case.graph, **parameters)
    assert found.keys() == {*case.ids}
    for vertex, clusters in found.items():
        sets = {frozenset(cluster["members"]) for cluster in clusters}
        scores = [cluster["score"] for cluster in clusters]
        assert len(sets) == len(clusters) <= max_clusters
        assert scores == sorted(scores, reverse=True)
        assert bool(clusters) == bool(case.simple[vertex])
        for members, given_score in (cluster.values() for cluster in clusters):
            assert vertex in members
            assert members == sorted({*members})
            assert 2 <= len(members) <= max_size
            assert nx.is_connected(case.simple.subgraph(members))
            assert given_score == pytest.approx(score(case, members, boundary_factor), abs=1e-9)

        # Nothing that a neighbour offers, itself alone included, would improve the list.
        for neighbor in case.simple[vertex]:
            for offer in [[neighbor], *(cluster["members"] for cluster in found[neighbor])]:
                joined = frozenset([vertex, *offer])
                if len(joined) <= max_size and joined not in sets:
                    assert len(clusters) == max_clusters
                    assert score(case, joined, boundary_factor) <= scores[-1] + 1e-9
    return found, parameters


@settings(max_examples=15)
@given(cases(), st.integers(1, 5), st.integers(2, 6), st.sampled_from([0, 0.25, 1]))
def test_scores_are_right_and_no_list_can_improve(case, max_clusters, max_size, factor):
    found, parameters = assert_sound(case, max_clusters, max_size, factor)
    assert found == clusters_of(replace(case, npartitions=4).graph, **parameters)


def test_on_the_cluster(client):
    assert_sound(random_case(vertices=20, edges=40))


def test_resumes():
    onto = random_case(npartitions=2).graph
    assert_resumes(bsp.semi_clustering, random_case().graph, stops=[1, 3], onto=onto)


def test_two_cliques_that_share_a_vertex_both_hold_it():
    graph = graph_of(*nx.complete_graph([1, 2, 3, 4]).edges, *nx.complete_graph([4, 5, 6, 7]).edges)
    best = clusters_of(graph, max_clusters=8)[4][:2]
    assert sorted(cluster["members"] for cluster in best) == [[1, 2, 3, 4], [4, 5, 6, 7]]
    assert [cluster["score"] for cluster in best] == [(6 - 0.5 * 3) / 6] * 2


def test_an_iteration_adds_one_member():
    graph = graph_of(*nx.complete_graph(6).edges)
    for iterations in (1, 2, 3):
        best = clusters_of(graph, max_size=6, iterations=iterations)[0][0]
        assert len(best["members"]) == iterations + 1
    assert clusters_of(graph, iterations=0)[0] == []


def test_scores_are_right_although_sums_of_the_weights_overflow():
    triangles = [(1, 2), (2, 3), (3, 1)], [(4, 5), (5, 6), (6, 4)]
    edges = [(*pair, unit) for unit, pairs in zip([1e308, 1e-309], triangles) for pair in pairs]
    found = clusters_of(graph_of(*edges, npartitions=2))
    assert found[1][0] == {"members": [1, 2, 3], "score": pytest.approx(1e308)}
    assert found[4][0] == {"members": [4, 5, 6], "score": pytest.approx(1e-309, rel=1e-9, abs=0)}


def test_a_score_that_overflows_is_refused():
    with pytest.raises(bsp.Error, match="vertex 1 has a score too large"):
        clusters_of(graph_of((1, 2, 1e308), (2, 1, 1e308)))


def test_the_largest_integer_sets_no_limit():
    found = clusters_of(graph_of((1, 2), (2, 3)), max_clusters=sys.maxsize, max_size=sys.maxsize)
    assert sorted(cluster["members"] for cluster in found[2]) == [[1, 2], [1, 2, 3], [2, 3]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_clusters", 0),
        ("max_size", 2.5),
        ("max_size", 1),
        ("boundary_factor", float("nan")),
        ("iterations", -1),
    ],
)
def test_bad_parameters_are_refused(name, value):
    with pytest.raises(bsp.Error, match=name):
        bsp.semi_clustering(graph_of((1, 2)), **{name: value})
