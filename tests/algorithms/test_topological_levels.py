import re
from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import given, settings

import bsp_dask as bsp
from tests.algorithms.finishing import NEVER, SWITCHES, small_from
from tests.algorithms.support import (
    assert_resumes,
    cases,
    chain,
    counted,
    graph_of,
    random_case,
    real,
    values,
)


def acyclic(case):
    place = case.ids.index
    return replace(case, edges=[edge for edge in case.edges if place(edge[0]) < place(edge[1])])


def generations(twin):
    return {id: level for level, ids in enumerate(nx.topological_generations(twin)) for id in ids}


@settings(max_examples=15)
@given(cases(directed=True).map(acyclic), SWITCHES)
def test_levels_are_the_generations_of_networkx(case, switch):
    with small_from(switch):
        assert values(bsp.topological_levels(case.graph), "level") == generations(case.twin)


@settings(max_examples=10)
@given(cases(directed=True, min_vertices=4).filter(lambda case: [*nx.simple_cycles(case.twin, 4)]))
def test_the_cycle_that_is_named_is_in_the_graph(case):
    with pytest.raises(bsp.Error, match="cycle") as raised:
        bsp.topological_levels(case.graph)
    by_text = {repr(id): id for id in case.ids}
    *cycle, end = map(
        by_text.get, re.search(r": (.*)\. Remove", str(raised.value))[1].split(" -> ")
    )
    assert nx.is_path(case.twin, [*cycle, end])
    assert cycle[0] == end
    assert len({*cycle}) == len(cycle)


@pytest.mark.parametrize(
    ("length", "named"),
    [
        (1, "a loop, which is a cycle: 5 -> 5"),
        (9, "9 vertices: 5 -> 6 -> 7 -> 8 -> 9 -> 10 -> 11 -> 12 -> 13 -> 5"),
        (1024, "1,024 vertices: 5 -> 6 -> 7 -> 8 -> 9 -> 10 -> 11 -> 12 -> ... -> 1028 -> 5"),
    ],
)
def test_a_cycle_is_named_without_the_paths_into_and_out_of_it(length, named):
    ring = [(5 + i, 5 + (i + 1) % length) for i in range(length)]
    with pytest.raises(bsp.Error, match=re.escape(named)):
        bsp.topological_levels(graph_of((0, 5), (5, 2), (2, 1), *ring, npartitions=2))


@pytest.mark.parametrize(("order", "switch", "most"), [("shuffled", 0, 3), ("ascending", NEVER, 6)])
def test_a_chain_does_not_cost_a_superstep_a_hop(order, switch, most):
    graph, ids = chain(5000, order, npartitions=4)
    with small_from(switch):
        result, supersteps = counted(bsp.topological_levels, graph)
    assert values(result, "level") == {id: level for level, id in enumerate(ids)}
    assert supersteps <= most


def test_an_undirected_graph_is_refused():
    with pytest.raises(bsp.Error, match="needs a directed graph"):
        bsp.topological_levels(graph_of((1, 2), directed=False))


def test_it_resumes_on_other_partitions():
    case = acyclic(random_case())
    with small_from(NEVER):
        onto = replace(case, npartitions=2).graph
        assert_resumes(bsp.topological_levels, case.graph, onto=onto, stops=[3])


def test_routes_from_each_airport_to_later_ones(shared):
    graph = real(shared, "routes", npartitions=2).filter_edges("src < dst")
    twin = nx.DiGraph(graph.edges.compute()[["src", "dst"]].to_numpy().tolist())
    found = values(bsp.topological_levels(graph), "level")
    assert found == dict.fromkeys(found, 0) | generations(twin)
