import math
from fractions import Fraction

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.support import (
    EXTREME_WEIGHTS,
    GRAPHALYTICS,
    assert_resumes,
    cases,
    counted,
    graph_of,
    graphalytics,
    random_case,
    real,
    values,
)


def ranks(graph, **parameters):
    return values(bsp.pagerank(graph, **parameters), "pagerank")


def assert_agrees_with_networkx(case, damping, personalization=None):
    expected = nx.pagerank(case.twin, damping, personalization, max_iter=1000, tol=1e-13)
    found = ranks(case.graph, damping=damping, personalization=personalization)
    assert found == pytest.approx(expected, abs=1e-8)


@settings(max_examples=12)
@given(cases(), st.sampled_from([0, 0.3, 0.85]))
def test_agrees_with_networkx(case, damping):
    assert_agrees_with_networkx(case, damping)


@settings(max_examples=6)
@given(cases(min_vertices=3))
def test_jumps_and_sinks_follow_the_personalization(case):
    assert_agrees_with_networkx(case, 0.5, dict(zip(case.ids, [3, 0, 0.5])))


def test_agrees_with_networkx_on_a_cluster(client):
    assert_agrees_with_networkx(random_case(), 0.5)


def test_resumes():
    case = random_case()
    assert_resumes(bsp.pagerank, case.graph, damping=0.5, personalization={case.ids[0]: 1})


@pytest.mark.parametrize("variant", GRAPHALYTICS)
def test_graphalytics(shared, variant):
    graph, parameters, expected = graphalytics(shared, "pr", variant)
    assert ranks(graph, **parameters) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("weight", "top"), [(None, 0.000140104), (False, 0.000128602)])
def test_gnutella(shared, weight, top):
    found = bsp.pagerank(real(shared, "gnutella", weight=weight)).compute()["pagerank"]
    assert (found.idxmax(), round(found.max(), 9)) == (585, top)


def test_the_top_airports(shared):
    found = bsp.pagerank(real(shared, "routes")).compute()["pagerank"]
    assert found.nlargest(3).index.tolist() == ["ATL", "ORD", "LAX"]


def test_no_rank_leaks_at_a_sink():
    graph = graph_of((1, 2))
    assert ranks(graph) == pytest.approx({1: 0.350877, 2: 0.649123}, abs=1e-6)
    assert ranks(graph, iterations=1) == pytest.approx({1: 0.2875, 2: 0.7125})
    assert ranks(graph, iterations=0) == {1: 0.5, 2: 0.5}


def test_a_zero_weight_is_never_followed_and_a_negative_one_is_refused():
    edges = [(1, 2, 2), (2, 1, 1), (3, 1, 1)]
    expected = {1: 0.486486, 2: 0.463514, 3: 0.05}
    assert ranks(graph_of(*edges, (1, 3, 0))) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(bsp.Error, match="weight -1"):
        ranks(graph_of(*edges, (1, 3, -1)))


@pytest.mark.parametrize("weight", [1e308, 1e-309])
def test_the_scale_of_the_weights_does_not_matter(weight):
    graph = graph_of((1, 2, weight), (1, 3, weight), (2, 1, weight), (3, 1, weight))
    assert ranks(graph) == pytest.approx({1: 0.486486, 2: 0.256757, 3: 0.256757}, abs=1e-6)


@settings(max_examples=12)
@given(cases(weighted=True, weights=EXTREME_WEIGHTS, min_vertices=2))
def test_each_vertex_may_have_weights_of_another_magnitude(case):
    exact = nx.MultiDiGraph(case.twin)
    for *_, edge in exact.edges(data=True):
        edge["weight"] = Fraction(edge["weight"])
    totals = dict(exact.out_degree(weight="weight"))
    for src, _, edge in exact.edges(data=True):
        edge["weight"] = float(edge["weight"] / (totals[src] or 1))
    assert ranks(case.graph, damping=0.3) == pytest.approx(nx.pagerank(exact, 0.3, tol=1e-13))


@pytest.mark.parametrize("unit", [5e-324, 5e307])
def test_the_scale_of_the_personalization_does_not_matter(unit):
    found = ranks(graph_of((1, 2)), damping=0, personalization={1: unit, 2: 3 * unit})
    assert found == pytest.approx({1: 0.25, 2: 0.75})


def test_stays_within_its_bound_on_supersteps():
    # The ranks of 1 and 2 swing for as long as any can.
    graph = graph_of((1, 2), (2, 1), (3, 1))
    _, supersteps = counted(bsp.pagerank, graph, tolerance=1e-4)
    assert supersteps <= math.log(1e-4 / 2) / math.log(0.85) + 3


def test_a_run_that_cannot_converge_raises_unless_iterations_are_given():
    graph = graph_of((1, 2), (2, 1), (3, 1))
    with pytest.raises(bsp.NotConverged, match="still changed"):
        ranks(graph, damping=1)
    assert ranks(graph, damping=1, iterations=3) == pytest.approx({1: 2 / 3, 2: 1 / 3, 3: 0})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"damping": 1.5}, "damping"),
        ({"damping": math.nan}, "damping"),
        ({"tolerance": 0}, "tolerance"),
        ({"iterations": -1}, "iterations"),
        ({"iterations": 2.5}, "iterations"),
        ({"personalization": {1: 10**400}}, "personalization"),
        ({"personalization": {1: 1, 2: math.nan}}, "personalization"),
        ({"personalization": pd.Series([1, 1, 1], [1, 1, 2])}, "repeats an id"),
        ({"personalization": {}}, "personalization"),
        ({"personalization": {1: 2, 2: -1}}, "personalization"),
        ({"personalization": {9: 1}}, "id 9 is not in the graph"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(bsp.Error, match=message):
        bsp.pagerank(graph_of((1, 2)), **parameters)
