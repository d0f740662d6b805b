from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.hubs import wheel
from tests.algorithms.support import (
    GRAPHALYTICS,
    assert_resumes,
    cases,
    chain,
    counted,
    graph_of,
    graphalytics,
    random_case,
    values,
)

CLIQUE_AND_PAIR = [*combinations([1, 2, 3, 4], 2), (8, 9)]


def labels_of(graph, **parameters):
    return values(bsp.label_propagation(graph, **parameters), "community")


def commonest(case, labels):
    """For each vertex, the labels that have most votes, or its own if there is no vote."""
    votes = {vertex: Counter() for vertex in case.ids}
    for one, other in case.twin.edges():
        if one != other:
            votes[one][labels[other]] += 1
            votes[other][labels[one]] += 1
    return {
        vertex: {label for label in tally if tally[label] == max(tally.values())}
        or {labels[vertex]}
        for vertex, tally in votes.items()
    }


def assert_stable(case):
    labels = labels_of(case.graph)
    assert all(labels[vertex] in best for vertex, best in commonest(case, labels).items())
    assert labels == labels_of(replace(case, npartitions=4).graph)


@settings(max_examples=15)
@given(cases(), st.integers(0, 6))
def test_iterations_agree_with_a_sequential_loop(case, iterations):
    labels = {vertex: vertex for vertex in case.ids}
    for _ in range(iterations):
        labels = {vertex: min(best) for vertex, best in commonest(case, labels).items()}
    assert labels_of(case.graph, iterations=iterations) == labels


@settings(max_examples=15)
@given(cases())
def test_converges_to_labels_that_no_vertex_would_change(case):
    assert_stable(case)


def test_on_the_cluster(client):
    assert_stable(random_case(vertices=20, edges=30))


@pytest.mark.parametrize("iterations", [None, 5])
def test_resumes(iterations):
    graph, onto = random_case().graph, random_case(npartitions=2).graph
    assert_resumes(bsp.label_propagation, graph, stops=[3, 4], onto=onto, iterations=iterations)


@pytest.mark.parametrize("variant", GRAPHALYTICS)
def test_graphalytics(shared, variant):
    graph, parameters, expected = graphalytics(shared, "cdlp", variant)
    (iterations,) = parameters.values()
    assert labels_of(graph, iterations=iterations) == expected


def test_a_pair_swaps_labels_when_all_change_at_once():
    graph = graph_of(*CLIQUE_AND_PAIR, directed=False)
    assert labels_of(graph, iterations=5) == {1: 1, 2: 1, 3: 1, 4: 1, 8: 9, 9: 8}


def test_a_pair_ends_together_without_iterations():
    result = bsp.label_propagation(graph_of(*CLIQUE_AND_PAIR, directed=False))
    labels = values(result, "community")
    assert labels[1] == labels[2] == labels[3] == labels[4] != labels[8] == labels[9]
    assert result["community"].dtype == "int64"


@pytest.mark.parametrize(
    "graph",
    [
        lambda: graph_of(*combinations(range(300), 2)),
        lambda: graph_of(*product(range(200), range(200, 400))),
        lambda: chain(20_000, "ascending")[0],
    ],
    ids=["clique", "complete bipartite", "chain"],
)
def test_vertices_do_not_wait_in_line(graph):
    assert counted(bsp.label_propagation, graph())[1] < 50


def test_a_hub_of_a_million_neighbours():
    graph, hub = wheel(1_000_000, npartitions=4)
    labels = bsp.label_propagation(graph, iterations=1).compute()["community"]
    # Every vertex has as many labels as votes, and takes its smallest neighbour's.
    assert labels[[hub, 0, 7, hub + 1, hub + 7]].tolist() == [0, 1, 6, hub - 1, hub]


def test_the_label_of_a_hub_does_not_creep_along_its_neighbours():
    graph, hub = wheel(30_000, npartitions=2)
    labels = bsp.label_propagation(graph, max_supersteps=200).compute()["community"]
    # A neighbour of a vertex with the hub's label has two of three votes for it.
    assert (labels == labels[hub]).all()


def test_negative_iterations_are_refused():
    with pytest.raises(bsp.Error, match="iterations"):
        bsp.label_propagation(graph_of((1, 2)), iterations=-1)
