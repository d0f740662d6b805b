from dataclasses import replace
from itertools import product

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.support import assert_resumes, cases, counted, graph_of, random_case, values


def crossing(case, one_way):
    """The case with only the edges between even and odd positions, or only from even to odd."""
    odd = {*case.ids[1::2]}
    kept = [(False, True)] if one_way else [(False, True), (True, False)]
    return replace(case, edges=[e for e in case.edges if (e[0] in odd, e[1] in odd) in kept])


def with_sides(case, names):
    sides = [names[i % 2] for i in range(len(case.ids))]
    vertices = pd.DataFrame({"id": pd.array(case.ids, case.dtype), "side": sides})
    return case.graph.with_columns(vertices)


def partners_of(graph, **parameters):
    return values(bsp.bipartite_matching(graph, **parameters), "partner")


def assert_valid_and_maximal(case, partners):
    assert partners.keys() == {*case.ids}
    pairs = {id: partner for id, partner in partners.items() if partner is not None}
    assert all(pairs[partner] == id for id, partner in pairs.items())
    assert nx.is_maximal_matching(case.simple, pairs)


@settings(max_examples=15)
@given(cases(directed=True, max_vertices=24), st.integers(0, 3))
def test_edges_lead_from_one_side_to_the_other(case, seed):
    case = crossing(case, one_way=True)
    partners = partners_of(case.graph, seed=seed)
    assert_valid_and_maximal(case, partners)
    assert partners == partners_of(replace(case, npartitions=4).graph, seed=seed)


@settings(max_examples=15)
@given(cases(max_vertices=24), st.sampled_from([(True, False), (0, 1), ("user", "item")]))
def test_a_column_names_the_sides(case, names):
    case = crossing(case, one_way=False)
    assert_valid_and_maximal(case, partners_of(with_sides(case, names), side="side"))


def test_on_the_cluster(client):
    case = crossing(random_case(edges=300), one_way=True)
    assert_valid_and_maximal(case, partners_of(case.graph))


def test_resumes_from_each_of_the_four_phases():
    case = crossing(random_case(edges=300), one_way=True)
    onto = replace(case, npartitions=2).graph
    assert_resumes(bsp.bipartite_matching, case.graph, stops=[3, 4, 5, 6], onto=onto)


def test_a_complete_graph_takes_few_rounds_and_follows_the_seed():
    graph = graph_of(*product(range(256), range(256, 512)), npartitions=2)
    result, supersteps = counted(bsp.bipartite_matching, graph)
    assert None not in values(result, "partner").values()
    assert supersteps < 50
    assert values(result, "partner") != partners_of(graph, seed=1)


@pytest.mark.parametrize(
    ("sides", "complaint"),
    [
        (["a", "a", "b"], "Vertex 1 has an edge to a vertex of its own side"),
        (["a", "b", "c"], "more than two values"),
        (["a", None, "a"], "Vertex 2 has no side"),
    ],
)
def test_sides_that_do_not_fit_are_refused(sides, complaint):
    graph = graph_of((1, 2), (2, 3)).with_columns(pd.DataFrame({"id": [1, 2, 3], "kind": sides}))
    with pytest.raises(bsp.Error, match=complaint):
        bsp.bipartite_matching(graph, side="kind")


@pytest.mark.parametrize(
    ("edges", "directed", "side", "complaint"),
    [
        ([(1, 2), (2, 3)], True, None, "Vertex 1 has an edge.*side="),
        ([(1, 1)], True, None, "Vertex 1 has an edge"),
        ([(1, 2)], False, None, "undirected.*side="),
        ([(1, 2)], True, "kind", "'kind' names no vertex column"),
    ],
)
def test_a_graph_without_two_sides_is_refused(edges, directed, side, complaint):
    with pytest.raises(bsp.Error, match=complaint):
        bsp.bipartite_matching(graph_of(*edges, directed=directed), side=side)
