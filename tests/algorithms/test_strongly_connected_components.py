import math
from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import given, settings

import bsp_dask as bsp
from tests.algorithms.support import (
    assert_resumes,
    cases,
    chain,
    counted,
    graph_of,
    random_case,
    real,
    relabelled,
    smallest_of,
    values,
)

strong = bsp.strongly_connected_components


def expected(case):
    return smallest_of(nx.strongly_connected_components(case.twin))


@settings(max_examples=20)
@given(cases(directed=True))
def test_agrees_with_networkx(case):
    result = strong(case.graph)
    assert values(result, "component") == expected(case)
    assert result["component"].dtype == case.dtype


def test_agrees_with_networkx_on_a_cluster(client):
    case = random_case(vertices=20, edges=36)
    assert values(strong(case.graph), "component") == expected(case)


def test_an_undirected_graph_has_its_connected_components():
    graph = graph_of((2, 1), (3, 4), directed=False)
    assert values(strong(graph), "component") == {1: 1, 2: 1, 3: 3, 4: 3}


def test_resumes_on_other_partitions():
    case = random_case(edges=90)
    assert_resumes(strong, case.graph, onto=replace(case, npartitions=2).graph)


@pytest.mark.parametrize(
    ("name", "count", "largest"),
    [
        ("gnutella", 48_438, None),
        ("wiki-Vote", None, 1_300),
        ("bitcoin", 1_144, None),
        ("routes", 44, None),
    ],
)
def test_published_figures(shared, name, count, largest):
    sizes = strong(real(shared, name)).compute()["component"].value_counts()
    assert count in (None, len(sizes))
    assert largest in (None, sizes.max())


def test_a_chain_of_100000_does_not_take_a_superstep_per_vertex():
    result, supersteps = counted(strong, chain(100_000, npartitions=2)[0])
    frame = result.compute()
    assert (frame["component"] == frame.index).all()
    assert supersteps <= 2 * math.log2(100_000) ** 2


def triangles_in_a_row(size, stride):
    """With a stride of 2 they share vertices. With 3 an edge leads from each to the next."""
    shape = nx.path_graph(size, nx.DiGraph)
    shape.add_edges_from((i + 2, i) for i in range(0, size - 2, stride))
    return shape


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        (nx.path_graph(1000, nx.DiGraph), "descending"),
        (triangles_in_a_row(1002, 3), "shuffled"),
        (triangles_in_a_row(2001, 2), "ascending"),
        (nx.cycle_graph(2000, nx.DiGraph), "inward"),
        (nx.path_graph(2000).to_directed(), "zigzag"),
    ],
)
def test_chains_of_cycles_do_not_take_a_superstep_per_vertex(shape, order):
    case = relabelled(shape, order, npartitions=2)
    result, supersteps = counted(strong, case.graph)
    assert values(result, "component") == expected(case)
    assert supersteps <= 2 * math.log2(len(shape)) ** 2
