"""Distances, closeness, harmonic and betweenness centrality."""

from contextlib import contextmanager
from unittest.mock import patch

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask.algorithms.common.many_sources import program
from tests.algorithms.support import (
    cases,
    values,
)

LENGTHS = st.sampled_from([0.1, 0.2, 0.3, 1.0, 2.0, 3.0])
CENTRALITIES = {
    "closeness": lambda twin: nx.closeness_centrality(twin, distance="weight"),
    "harmonic": lambda twin: nx.harmonic_centrality(twin, distance="weight"),
    "betweenness": lambda twin: nx.betweenness_centrality(twin, weight="weight"),
}


def scores(name, graph, **parameters):
    return values(getattr(bsp, name)(graph, **parameters), name)


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=0, nan_ok=True)


def table(result):
    frame = result.compute()
    assert frame.dtypes.to_dict() == result.dtypes.to_dict()
    assert not frame.duplicated(["source", "target"]).any()
    return frame.set_index(["source", "target"])["distance"].to_dict()


def lengths(twin, sources, targets=None, cutoff=None):
    return {
        (source, target): distance
        for source in sources
        for target, distance in nx.single_source_dijkstra_path_length(twin, source, cutoff).items()
        if targets is None or target in targets
    }


@contextmanager
def short_rounds(growth=2):
    """The first round has one source."""
    with patch.multiple(program, FIRST_SECONDS=0, GROWTH=growth):
        yield


@pytest.mark.parametrize("name", CENTRALITIES)
@settings(max_examples=15)
@given(data=st.data())
def test_centralities_agree_with_networkx(name, serial, data):
    case = data.draw(cases(weights=LENGTHS) if name == "betweenness" else cases())
    assert scores(name, case.graph) == close(CENTRALITIES[name](case.twin))


@settings(max_examples=15)
@given(case=cases(min_vertices=1), data=st.data())
def test_distances_agree_with_networkx(serial, case, data):
    some = st.lists(st.sampled_from(case.ids), min_size=1, max_size=6)
    sources, targets = data.draw(some), data.draw(st.none() | some)
    limit = data.draw(st.sampled_from([None, 0, 0.3, 2]))
    result = bsp.distances(case.graph, sources=sources, targets=targets, max_distance=limit)
    assert table(result) == lengths(case.twin, sources, targets, limit)
