"""`cycles`, against `nx.simple_cycles`."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask.algorithms.cycles import Cycles
from tests.algorithms.patterns import in_order, little_memory
from tests.algorithms.support import (
    assert_resumes,
    cases,
    counted,
    graph_of,
    random_case,
    real,
    relabelled,
)


def listed(result):
    return sorted(result.compute()["cycle"])


def simple_cycles(twin, max_length):
    def from_least(cycle):
        at = cycle.index(min(cycle))
        forth = cycle[at:] + cycle[:at]
        return forth if twin.is_directed() else min(forth, forth[:1] + forth[:0:-1])

    return sorted(map(from_least, nx.simple_cycles(twin, max_length)))


@given(cases(max_vertices=8, weighted=False), st.sampled_from([4, 3, 2, 1, 5, 10**12]))
def test_cycles_are_those_of_networkx(case, max_length):
    expected = simple_cycles(case.twin, max_length)
    assert listed(bsp.cycles(case.graph, max_length=max_length)) == expected


@pytest.mark.parametrize("directed", [True, False])
def test_partitions_find_the_same_in_blocks_and_resume(directed):
    case, other = (random_case(12, 30, directed, npartitions=count) for count in (2, 1))
    with little_memory(4000):
        assert listed(bsp.cycles(case.graph, max_length=4)) == simple_cycles(case.twin, 4)
        _, supersteps = counted(bsp.cycles, case.graph, max_length=4)
        stops = [supersteps - 2]
        assert_resumes(
            in_order(bsp.cycles), case.graph, stops=stops, onto=other.graph, max_length=4
        )


def test_one_task_resumes_in_the_middle_of_a_path(monkeypatch):
    monkeypatch.setitem(Cycles.master.__globals__, "MOST_ITEMS", 100)
    case, other = (random_case(12, 50, npartitions=count) for count in (2, 3))
    assert listed(bsp.cycles(case.graph, max_length=6)) == simple_cycles(case.twin, 6)
    assert_resumes(in_order(bsp.cycles), case.graph, stops=[4], onto=other.graph, max_length=6)


def test_cycles_of_a_real_graph(shared):
    graph = real(shared, "gnutella")
    twin = nx.DiGraph(graph.edges[["src", "dst"]].compute().to_numpy().tolist())
    triangles = [
        [a, b, c] for a, b in twin.edges if a < b for c in twin[b] if a < c and a in twin[c]
    ]
    assert listed(bsp.cycles(graph, max_length=3)) == sorted(triangles)


@pytest.mark.parametrize("directed", [True, False])
def test_a_long_ring_takes_few_supersteps(directed):
    ids = np.arange(30_000)
    ring = bsp.Graph(pd.DataFrame({"src": ids, "dst": np.roll(ids, -1)}), directed=directed)
    assert listed(bsp.cycles(ring, max_length=30_000, max_supersteps=4)) == [ids.tolist()]
    assert listed(bsp.cycles(ring, max_length=29_999, max_supersteps=4)) == []


@pytest.mark.parametrize("back", [[], [(199, 0)]])
def test_paths_that_cannot_return_are_not_followed(back):
    """There are about 2**190 paths, and none that skips at most 5 vertices has only 39 edges."""
    graph = graph_of(*((i, j) for i in range(200) for j in range(i + 1, min(i + 6, 200))), *back)
    assert listed(bsp.cycles(graph, max_length=40, max_supersteps=4)) == []


def test_paths_that_block_their_own_return_are_not_followed():
    triangles = [(i, i + 1, i + 2) for i in range(0, 400, 2)]
    case = relabelled(nx.Graph(pair for a, b, c in triangles for pair in [(a, b), (b, c), (a, c)]))
    found = listed(bsp.cycles(case.graph, max_length=1000, max_supersteps=2))
    assert found == sorted(map(sorted, nx.find_cliques(case.twin)))


@pytest.mark.parametrize("max_length", [0, 2.5, None])
def test_a_wrong_length_is_refused(max_length):
    with pytest.raises(bsp.Error, match="max_length must be an integer of 1 or more"):
        bsp.cycles(graph_of((1, 2)), max_length=max_length)
