from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

import bsp_dask as bsp
from bsp_dask import scratch
from tests.algorithms.finishing import NEVER, small_from
from tests.algorithms.support import assert_resumes, cases, counted, graph_of, random_case, real


def walked(graph, **parameters):
    return sorted(bsp.random_walks(graph, **parameters).compute()["walk"])


@settings(max_examples=12)
@given(cases(), st.integers(1, 5), st.integers(1, 3))
def test_walks_follow_edges_to_their_length_or_a_dead_end_on_any_partitions(case, length, walks):
    edges = case.twin.to_directed().edges(data="weight", default=1)
    open_edges = {(src, dst) for src, dst, weight in edges if weight}
    found = walked(replace(case, npartitions=2).graph, length=length, walks=walks)
    assert Counter(walk[0] for walk in found) == dict.fromkeys(case.ids, walks)
    for walk in found:
        assert {*pairwise(walk)} <= open_edges
        assert len(walk) == length or (len(walk) < length and walk[-1] not in dict(open_edges))
    with small_from(NEVER):
        assert walked(case.graph, length=length, walks=walks) == found


@pytest.mark.parametrize("unit", [None, 1.0, 5e-324, 4e307])
def test_each_step_is_drawn_by_weight_and_independently(unit):
    edges = [(0, 1, 1), (0, 2, 0), (0, 3, 2), (0, 3, 1), (0, 4, 4), (0, 5, 0)]
    edges += [(end, 0, 1) for end in range(1, 6)]
    graph = graph_of(*((src, dst, w * unit) if unit else (src, dst) for src, dst, w in edges))
    odds = (
        {1: 1 / 8, 3: 3 / 8, 4: 4 / 8}
        if unit
        else {1: 1 / 6, 2: 1 / 6, 3: 2 / 6, 4: 1 / 6, 5: 1 / 6}
    )
    seen = Counter((w[1], w[3]) for w in walked(graph, length=4, walks=2000) if w[0] == 0)
    assert len(seen) == len(odds) ** 2
    assert chisquare([*seen.values()], [2000 * odds[a] * odds[b] for a, b in seen]).pvalue > 0.001


def test_another_seed_gives_other_walks_and_more_walks_keep_the_first():
    graph = random_case(directed=False).graph
    first = {*map(tuple, walked(graph))}
    assert first < {*map(tuple, walked(graph, walks=2))}
    assert first != {*map(tuple, walked(graph, seed=1))}


@pytest.mark.parametrize("switch", [0, 7, NEVER])
def test_with_little_memory_it_takes_the_same_walks_in_rounds(monkeypatch, switch):
    graph = random_case().graph
    expected = walked(graph, length=4, walks=2)
    monkeypatch.setattr(scratch.Space, "task_bytes", 6000)
    with small_from(switch):
        result, supersteps = counted(bsp.random_walks, graph, length=4, walks=2)
    assert sorted(result.compute()["walk"]) == expected
    assert supersteps > 5


def test_it_resumes_in_the_middle_of_the_walks():
    with small_from(NEVER):
        assert_resumes(bsp.random_walks, random_case().graph, length=5)


def test_long_walks_on_a_small_graph_take_two_supersteps(shared):
    graph = real(shared, "routes", npartitions=2)
    result, supersteps = counted(bsp.random_walks, graph, length=100)
    steps = {step for walk in result.compute()["walk"] for step in pairwise(walk)}
    assert steps <= {*graph.edges.compute()[["src", "dst"]].itertuples(index=False)}
    assert supersteps == 2


@pytest.mark.parametrize("wrong", [{"length": 0}, {"length": 10**7}, {"walks": 0}, {"seed": 0.5}])
def test_parameters_are_checked(wrong):
    with pytest.raises(bsp.Error, match=next(iter(wrong))):
        bsp.random_walks(graph_of((1, 2)), **wrong)


def test_negative_weights_are_refused():
    with pytest.raises(bsp.Error, match="weight"):
        bsp.random_walks(graph_of((1, 2, -1.0)))
