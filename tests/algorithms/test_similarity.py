import math
import sys
from collections import Counter, defaultdict
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask import scratch
from tests.algorithms.hubs import wheel
from tests.algorithms.support import (
    Case,
    assert_resumes,
    cases,
    counted,
    graph_of,
    random_case,
    real,
)

METRICS = ["jaccard", "cosine", "adamic_adar", "common_neighbors"]
MODULE = sys.modules[bsp.similarity.__module__]


def scores(graph, **parameters):
    result = bsp.similarity(graph, **parameters)
    frame = result.compute()
    assert frame.dtypes.to_dict() == result.dtypes.to_dict()
    assert not frame.duplicated(["src", "dst"]).any()
    return {(src, dst): score for src, dst, score in frame.itertuples(index=False)}


def by_definition(case, metric, direction="out"):
    twin = case.twin.reverse() if case.directed and direction == "in" else case.twin
    either = direction == "both" or not case.directed
    rows = defaultdict(Counter)
    for src, dst, weight in twin.edges(data="weight", default=1):
        for own, other in [(src, dst), (dst, src)] if either else [(src, dst)]:
            if weight and not (either and src == dst):
                rows[own][other] = rows[own][other] + weight if case.weighted else 1
    popularity = Counter(other for row in rows.values() for other in row)
    formula = {
        "jaccard": lambda a, b: (a & b).total() / (a | b).total(),
        "cosine": lambda a, b: (
            sum(a[z] * b[z] for z in a) / math.hypot(*a.values()) / math.hypot(*b.values())
        ),
        "adamic_adar": lambda a, b: sum(w / math.log(popularity[z]) for z, w in (a & b).items()),
        "common_neighbors": lambda a, b: (a & b).total(),
    }[metric]
    return {
        (u, v): formula(rows[u], rows[v]) for u, v in permutations(rows, 2) if rows[u] & rows[v]
    }


def best_of(all_pairs, top, least=0):
    ranked = defaultdict(list)
    for pair in sorted(all_pairs, key=lambda pair: (-all_pairs[pair], pair)):
        ranked[pair[0]] += [pair] * (all_pairs[pair] >= least)
    return {pair: all_pairs[pair] for pairs in ranked.values() for pair in pairs[:top]}


@settings(max_examples=20)
@given(cases(), st.sampled_from(METRICS), st.sampled_from(["out", "in", "both"]))
def test_scores_follow_their_definitions_and_the_smaller_id_wins_a_tie(case, metric, direction):
    found = scores(case.graph, metric=metric, direction=direction, top=None)
    assert found == pytest.approx(by_definition(case, metric, direction))
    best = scores(case.graph, metric=metric, direction=direction, top=2, min_similarity=0.25)
    assert best == best_of(found, 2, 0.25)


def test_coauthors_score_as_in_networkx(shared):
    graph = real(shared, "netscience", weight=False, npartitions=2)
    twin = graph.to_networkx()
    pairs = {pair for id in twin for pair in permutations(twin[id], 2)}
    for metric, index in [
        ("jaccard", nx.jaccard_coefficient),
        ("adamic_adar", nx.adamic_adar_index),
    ]:
        expected = {(u, v): score for u, v, score in index(twin, pairs)}
        found = scores(graph, metric=metric, top=None)
        assert pd.Series(found).sort_index().pipe(np.allclose, pd.Series(expected).sort_index())


@pytest.mark.parametrize("directed", [True, False])
def test_a_typed_graph_is_projected_onto_either_side(directed):
    ratings = (1, 1), (1, 2), (2, 2), (2, 3), (3, 2), (3, 3)
    graph = graph_of(*ratings, types=("user", "film"), directed=directed)
    assert scores(graph, type="film", metric="common_neighbors", top=1) == {
        ("film:1", "film:2"): 1,
        ("film:2", "film:3"): 2,
        ("film:3", "film:2"): 2,
    }
    alike = {("user:2", "user:3"): 1, ("user:3", "user:2"): 1}
    assert scores(graph, type="user", min_similarity=1) == alike
    with pytest.raises(bsp.Error, match="No vertex has the type 'movie'"):
        bsp.similarity(graph, type="movie")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_stopping_early_in_the_lists_of_hubs_loses_no_match(metric, weighted):
    random = np.random.default_rng(0)
    edges = [(id, hub) for hub in (-1, -2) for id in range(250) if random.random() < 0.8]
    edges += random.integers([250, 600], size=(200, 2)).tolist()
    graph = graph_of(*([*edge, random.integers(1, 3) / 10][: 2 + weighted] for edge in edges))
    pairs = bsp.similarity(graph, metric=metric, top=None).compute()
    pairs = pairs.sort_values(["src", "similarity", "dst"], ascending=[True, False, True])
    best = bsp.similarity(graph, metric=metric, top=2).compute()
    assert best.to_numpy().tolist() == pairs.groupby("src").head(2).to_numpy().tolist()
    least = pairs["similarity"].quantile(0.98)
    high = scores(graph, metric=metric, top=None, min_similarity=least)
    assert len(high) == (pairs["similarity"] >= least).sum()


def test_a_hub_costs_no_step_for_each_pair_of_its_neighbours():
    seen = []
    result = bsp.similarity(wheel(20_000, directed=False)[0], top=3, report=seen.append)
    assert len(result) == 3 * 20_001
    assert seen[-1].rows[-1].aggregates["steps"] < 500 * 20_000


@pytest.mark.parametrize("top", [3, None])
def test_shares_groups_and_pauses_change_no_bit(monkeypatch, top):
    case = random_case(vertices=24, edges=80, directed=False, npartitions=2)
    whole = Case(case.ids, case.edges, False, 1, case.dtype, True).graph
    expected = scores(whole, metric="cosine", top=top)
    monkeypatch.setattr(scratch.Space, "task_bytes", 4000)
    monkeypatch.setattr(MODULE, "STEPS_AT_ONCE", 50)
    assert scores(case.graph, metric="cosine", top=top) == expected
    assert counted(bsp.similarity, case.graph, top=top)[1] > 8


def test_it_resumes_between_shares(monkeypatch):
    monkeypatch.setattr(scratch.Space, "task_bytes", 8000)
    assert_resumes(bsp.similarity, random_case(edges=150).graph, top=2, stops=[4])


def test_a_long_run_names_the_hub(monkeypatch, caplog):
    monkeypatch.setattr(MODULE, "STEPS_AT_ONCE", 100)
    with pytest.raises(bsp.NotConverged):
        bsp.similarity(graph_of(*((id, 0) for id in range(1, 1000))), top=None, max_supersteps=4)
    assert "999 vertices share the neighbour 0" in caplog.text


@pytest.mark.parametrize("metric", ["jaccard", "cosine"])
@pytest.mark.parametrize("unit", [1e-300, 0.1, 1e300])
def test_equal_vertices_score_exactly_one(metric, unit):
    graph = graph_of(*((id, item, unit * item) for id in (1, 2) for item in range(3, 12)))
    assert scores(graph, metric=metric, min_similarity=1) == {(1, 2): 1, (2, 1): 1}


@pytest.mark.parametrize(
    "wrong",
    [
        {"metric": "dice"},
        {"top": 0},
        {"min_similarity": math.nan},
        {"direction": "up"},
        {"type": "a"},
    ],
)
def test_parameters_are_checked(wrong):
    with pytest.raises(bsp.Error, match=next(iter(wrong))):
        bsp.similarity(graph_of((1, 2)), **wrong)
