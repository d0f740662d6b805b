"""Distances, closeness, harmonic and betweenness centrality."""

import inspect
import math
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import dask
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph

import bsp_dask as bsp
from bsp_dask import arrays, scratch
from bsp_dask.algorithms.common.many_sources import centrality, program, rounds, searches
from tests.algorithms.finishing import NEVER, phases_of, small_from
from tests.algorithms.support import (
    Case,
    assert_resumes,
    cases,
    graph_of,
    random_case,
    real,
    relabelled,
    values,
)

LENGTHS = st.sampled_from([0.1, 0.2, 0.3, 1.0, 2.0, 3.0])
FROM_ONE = partial(bsp.distances, sources=1)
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


def lengthened(case):
    return replace(case, edges=[(src, dst, weight + 0.1) for src, dst, weight in case.edges])


@pytest.mark.parametrize("name", CENTRALITIES)
@settings(max_examples=9)
@given(data=st.data())
def test_centralities_agree_with_networkx(name, serial, data):
    case = data.draw(cases(weights=LENGTHS) if name == "betweenness" else cases())
    assert scores(name, case.graph) == close(CENTRALITIES[name](case.twin))


@settings(max_examples=9)
@given(case=cases(min_vertices=1), data=st.data())
def test_distances_agree_with_networkx(serial, case, data):
    some = st.lists(st.sampled_from(case.ids), min_size=1, max_size=6)
    sources, targets = data.draw(some), data.draw(st.none() | some)
    limit = data.draw(st.sampled_from([None, 0, 0.3, 2]))
    result = bsp.distances(case.graph, sources=sources, targets=targets, max_distance=limit)
    assert table(result) == lengths(case.twin, sources, targets, limit)


def test_a_run_resumed_on_more_partitions_is_shared_among_the_workers(client, tmp_path):
    case, seen = lengthened(random_case(vertices=20, edges=50)), []
    options = {"checkpoint": tmp_path, "resume": True, "report": seen.append}
    with short_rounds(growth=6):
        with pytest.raises(bsp.NotConverged):
            bsp.betweenness(replace(case, npartitions=1).graph, max_supersteps=2, **options)
        result = scores("betweenness", case.graph, **options)
        assert table(bsp.distances(case.graph, sources=case.ids)) == lengths(case.twin, case.ids)
    assert result == close(CENTRALITIES["betweenness"](case.twin))
    assert [row.phase for row in seen[-1].rows].count("search_copies") == 2


def sampled(case, count, seed):
    return [sorted(case.ids)[key] for key in centrality.sample(len(case.ids), count, seed)]


def test_a_sample_is_scaled_as_networkx_scales_it(serial):
    case = lengthened(random_case(vertices=20, edges=50, directed=not serial))
    sources, twin = sampled(case, 5, seed=3), case.twin
    estimate = partial(scores, graph=case.graph, samples=5, seed=3)
    others = {id: len({*sources} - {id}) for id in twin}

    with patch("random.Random.sample", return_value=sources):
        expected = nx.betweenness_centrality(twin, k=5, weight="weight", seed=0)
    assert estimate("betweenness") == close(expected)
    sums = nx.harmonic_centrality(twin, distance="weight", sources=sources)
    assert estimate("harmonic") == close({id: sums[id] * 19 / others[id] for id in twin})
    found = pd.Series(lengths(twin, sources)).loc[lambda each: each > 0].groupby(level=1)
    expected = (found.size() / pd.Series(others) / found.mean()).fillna(0)
    assert estimate("closeness") == close(expected.to_dict())


def test_a_sample_is_uniform_and_follows_its_seed():
    drawn = np.array([centrality.sample(10, 7, seed) for seed in range(-500, 500)])
    assert all(len({*keys}) == 7 for keys in drawn.tolist())
    assert np.bincount(drawn.ravel()) == pytest.approx([700] * 10, abs=50)


@pytest.mark.parametrize("name", CENTRALITIES)
def test_the_smallest_and_the_largest_samples(name):
    case = relabelled(nx.cycle_graph(5), npartitions=2)
    assert None not in scores(name, case.graph, samples=2, seed=2**70).values()
    assert scores(name, case.graph, samples=6, seed=2**70) == close(CENTRALITIES[name](case.twin))


@pytest.mark.parametrize("weighted", [False, True])
def test_threads_rounds_and_full_buffers_change_nothing(weighted, monkeypatch):
    shape = nx.gnm_random_graph(130, 200, seed=1, directed=True)
    edges = [(a, b, 1.0 + (a + b) % 3)[: 2 + weighted] for a, b in shape.edges]
    case = Case([*shape], edges, npartitions=2, weighted=weighted)
    monkeypatch.setattr(arrays, "_SLICE_ITEMS", 1)
    monkeypatch.setattr(searches, "SPARE_ROWS", 0)
    with short_rounds(growth=100), dask.config.set(num_workers=3):
        for name, expected in CENTRALITIES.items():
            assert scores(name, case.graph) == close(expected(case.twin))
        result = bsp.distances(case.graph, sources=case.ids[:90], targets=[3, 4])
    assert table(result) == lengths(case.twin, case.ids[:90], [3, 4])


def test_a_search_that_ends_at_the_last_row_stays_inside_its_buffer(monkeypatch):
    """The heap still has an outdated entry for vertex 2. Python checks the bounds here."""
    monkeypatch.setattr(searches, "SPARE_ROWS", 0)
    monkeypatch.setattr(searches, "_search", inspect.unwrap(searches._search))
    graph = searches.Adjacency(np.array([0, 2, 3, 3]), np.uint32([1, 2, 2]), np.array([1.0, 5, 1]))
    found = [each.distances.tolist() for each in searches.search(graph, np.array([0, 0]))]
    assert np.concatenate(found).tolist() == [0, 1, 2] * 2


def test_few_targets_are_searched_from_instead_of_many_sources():
    graph, seen = graph_of(*((id, id + 1) for id in range(150))), []
    result = bsp.distances(graph, sources=range(150), targets=[120], report=seen.append)
    assert table(result) == {(id, 120): 120 - id for id in range(121)}
    assert [*result.columns] == ["source", "target", "distance"]
    assert sum(row.aggregates["steps"] for row in seen[-1].rows) < 2 * 150


def test_more_paths_than_a_float_can_count():
    """A chain of diamonds. A joint is on all paths across it, and each side on half of them."""
    joints = range(0, 3 * 1030, 3)
    pairs = [(0, 1), (0, 2), (1, 3), (2, 3)]
    graph = graph_of(*((at + a, at + b) for at in joints for a, b in pairs), npartitions=2)
    size = graph.num_vertices
    expected = {at: at * (size - 1 - at) for at in [*joints, size - 1]}
    expected |= {at + side: (at + 1) * (size - 3 - at) / 2 for at in joints for side in (1, 2)}
    result, phases = phases_of(bsp.betweenness, graph)
    assert (result.compute()["betweenness"] * (size - 1) * (size - 2)).to_dict() == close(expected)
    assert len(phases) == 4


def test_lengths_tie_only_if_they_are_equal_floats(serial):
    def share(first, second, direct):
        graph = graph_of((1, 2, first), (2, 3, second), (1, 3, direct), npartitions=2)
        return scores("betweenness", graph)[2]

    assert (share(0.1, 0.2, 0.3), share(1, 2, 3)) == (0, pytest.approx(0.25))


def test_betweenness_refuses_a_weight_that_is_zero_or_acts_as_zero(serial):
    with pytest.raises(bsp.Error, match="from 'b' has the weight 0"):
        bsp.betweenness(graph_of(("a", "b", 1), ("b", "c", 0)))
    with pytest.raises(bsp.Error, match="1e-20 is so small"):
        bsp.betweenness(graph_of((1, 2, 1), (2, 3, 1e-20), directed=False))
    harmless = graph_of((1, 2, 1e-20), (2, 3, 1), (3, 3, 1e-20), (3, 2, 1), npartitions=2)
    assert scores("betweenness", harmless) == close({1: 0, 2: 0.5, 3: 0})


@pytest.mark.parametrize("weight", [-1, math.nan, math.inf, 1e308])
def test_weights_that_are_no_lengths_are_refused(weight):
    graph = graph_of((1, 2, 1), (2, 3, weight))
    for algorithm in (bsp.closeness, bsp.harmonic, bsp.betweenness, FROM_ONE):
        with pytest.raises(bsp.Error, match=r"An edge (from|of) 2 has"):
            algorithm(graph)


@pytest.mark.parametrize(
    ("algorithm", "parameters", "message"),
    [
        (bsp.closeness, {"samples": 1}, "samples must be an integer of 2 or more"),
        (bsp.harmonic, {"samples": 0.5}, "samples must be"),
        (bsp.betweenness, {"seed": None}, "seed must be"),
        (FROM_ONE, {"max_distance": -1}, "max_distance must be"),
        (FROM_ONE, {"max_distance": math.nan}, "max_distance must be"),
        (FROM_ONE, {"sources": [1, 7]}, "source 7"),
        (FROM_ONE, {"targets": [1, 7]}, "target 7"),
        (FROM_ONE, {"targets": []}, "no target"),
    ],
)
def test_bad_parameters_are_named(algorithm, parameters, message):
    with pytest.raises(bsp.Error, match=message):
        algorithm(graph_of((1, 2)), **parameters)


def test_a_long_exact_run_names_the_remedy_at_its_start(serial, caplog, monkeypatch):
    def notices(graph, **parameters):
        caplog.clear()
        with short_rounds(), pytest.raises(bsp.NotConverged):
            bsp.betweenness(graph, max_supersteps=2, **parameters)
        return [each.message for each in caplog.records if each.levelname == "WARNING"]

    ring = relabelled(nx.cycle_graph(200)).graph
    assert not notices(ring)
    monkeypatch.setattr(rounds, "STEP_SECONDS", 10)
    monkeypatch.setattr(rounds, "PARTITIONED_STEP_SECONDS", 10)
    (notice,) = notices(ring)
    assert "hours" in notice
    assert "samples=" in notice
    assert not notices(ring, samples=199)


def test_the_notice_comes_once_though_the_first_source_reaches_nothing(caplog, monkeypatch):
    """Vertex 0 takes 2 steps of a second. Each of the 100 others takes 400."""
    monkeypatch.setattr(rounds, "STEP_SECONDS", 1)
    graph = graph_of((1, 0), *((id, id % 100 + 1) for id in range(1, 101)))
    with short_rounds(), dask.config.set(num_workers=1), pytest.raises(bsp.NotConverged):
        bsp.betweenness(graph, max_supersteps=8)
    (notice,) = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert "roughly 10 hours" in notice


def test_many_small_components_take_few_supersteps_and_no_notice(caplog):
    pairs = pd.DataFrame(np.arange(1_000_000).reshape(-1, 2), columns=["src", "dst"])
    result, phases = phases_of(bsp.harmonic, bsp.Graph(pairs))
    assert (result.compute()["harmonic"] == np.arange(1_000_000) % 2).all()
    assert len(phases) < 15
    assert not caplog.records


def test_rounds_follow_the_memory(serial, monkeypatch):
    case = random_case(vertices=12, edges=40, npartitions=1)
    monkeypatch.setattr(scratch.Space, "task_bytes", 4 * 24 * rounds.LIST_BYTES)
    result, phases = phases_of(partial(bsp.distances, sources=case.ids), case.graph)
    assert table(result) == lengths(case.twin, case.ids)
    assert phases.count(("end_round", 12)) == (2 if serial else 3)


def test_runs_resume_between_rounds_and_inside_them(monkeypatch):
    case = lengthened(random_case(vertices=8, edges=20))
    other = replace(case, npartitions=2).graph
    with short_rounds(growth=8):
        assert_resumes(bsp.closeness, case.graph, onto=other, samples=6)
        assert_resumes(bsp.distances, case.graph, sources=case.ids)
    monkeypatch.setattr(rounds, "MOST_WIDTH", 5)
    with small_from(NEVER):
        phases = [name for name, _ in phases_of(bsp.betweenness, case.graph)[1]]
        stops = [phases.index(name) + 1 for name in ("relax", "count_onward")]
        assert_resumes(bsp.betweenness, case.graph, stops=stops, onto=other)


def test_a_deep_search_moves_to_one_task_as_soon_as_it_may():
    case = relabelled(nx.path_graph(100))
    with small_from(5):
        result, phases = phases_of(bsp.closeness, case.graph)
    assert values(result, "closeness") == close(nx.closeness_centrality(case.twin))
    assert len(phases) == 6 + 4


def test_road_distances_agree_with_scipy(shared):
    graph = real(shared, "roads")
    edges, size = graph.edges.compute(), graph.num_vertices
    matrix = coo_array((edges["weight"], (edges["src"], edges["dst"])), (size, size))
    some = range(0, size, 2000)
    expected = csgraph.dijkstra(matrix, directed=False, indices=some)[:, some]
    found = bsp.distances(graph, sources=some, targets=some).compute()
    assert np.array_equal(found.pivot(index="source", columns="target"), expected)


def test_centralities_of_a_real_graph_agree_with_networkx(shared):
    graph = real(shared, "netscience").neighborhood(34, hops=4)
    for name, expected in CENTRALITIES.items():
        assert scores(name, graph) == close(expected(graph.to_networkx()))
    assert graph.num_vertices > 100
