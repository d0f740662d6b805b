import math

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.support import (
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
        ({"personalization": {}}, "personalization"),
        ({"personalization": {1: 2, 2: -1}}, "personalization"),
        ({"personalization": {9: 1}}, "id 9 is not in the graph"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(bsp.Error, match=message):
        bsp.pagerank(graph_of((1, 2)), **parameters)
