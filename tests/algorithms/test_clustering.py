from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import bsp_dask as bsp
from tests.algorithms.hubs import wheel
from tests.algorithms.support import (
    GRAPHALYTICS,
    assert_resumes,
    cases,
    graphalytics,
    random_case,
    real,
    values,
)


def by_definition(case):
    def coefficient(vertex):
        joined = [case.twin.has_edge(*pair) for pair in permutations(case.simple[vertex], 2)]
        return sum(joined) / len(joined) if joined else 0

    return {vertex: coefficient(vertex) for vertex in case.ids}


@given(cases())
def test_agrees_with_the_definition_and_networkx(case):
    expected = by_definition(case) if case.directed else nx.clustering(case.simple)
    assert values(bsp.clustering(case.graph), "clustering") == pytest.approx(expected)


def test_on_the_cluster(client):
    case = random_case(edges=600)
    assert values(bsp.clustering(case.graph), "clustering") == pytest.approx(by_definition(case))


def test_resumes():
    assert_resumes(bsp.clustering, random_case(edges=600).graph, stops=[2, 4])


@pytest.mark.parametrize("variant", GRAPHALYTICS)
def test_graphalytics(shared, variant):
    graph, _, expected = graphalytics(shared, "lcc", variant)
    assert values(bsp.clustering(graph), "clustering") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("name", "mean"), [("wiki-Vote", 0.1409), ("ca-GrQc", 0.5296)])
def test_published_means(shared, name, mean):
    found = bsp.clustering(real(shared, name, directed=False))["clustering"].mean().compute()
    assert round(found, 4) == mean


def test_a_hub_of_a_million_neighbours():
    graph, hub = wheel(1_000_000, directed=False, npartitions=4)
    found = bsp.clustering(graph).compute()["clustering"]
    assert found[hub] == pytest.approx(2 / 999_999)
    assert np.allclose(found.drop(hub), 2 / 3)
