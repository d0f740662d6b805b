import random
from itertools import combinations

import dask
import igraph
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask.algorithms.common.communities.level import Level
from bsp_dask.algorithms.common.communities.refinement import refine
from bsp_dask.algorithms.leiden import Leiden
from tests.algorithms.communities import assert_connected, expected_modularity
from tests.algorithms.finishing import small_from
from tests.algorithms.support import (
    EXTREME_WEIGHTS,
    Case,
    assert_resumes,
    cases,
    graph_of,
    real,
    relabelled,
    smallest_of,
    values,
)


def communities_of(graph, **parameters):
    return values(bsp.leiden(graph, **parameters), "community")


def groups_of(labels):
    return {*map(frozenset, nx.utils.groups(dict(labels)).values())}


def level_of(twin, labels, seed=0):
    matrix = nx.to_scipy_sparse_array(twin, range(len(twin)), dtype=np.int64)
    links = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data
    strength, keys = matrix.sum(axis=1), np.arange(len(twin))
    level = Level(0, keys, strength, links, int(strength.sum()), 1.0, seed, Leiden.search)
    level.start_from(np.array(labels))
    return level


@settings(max_examples=10)
@given(cases(), st.sampled_from([0.0, 0.5, 1.0, 3.0]), st.integers(-1, 3))
def test_communities_are_connected_and_no_merger_pays(case, resolution, seed):
    labels = communities_of(case.graph, resolution=resolution, seed=seed)
    assert_connected(case.edges, labels)
    reached = expected_modularity(case, labels, resolution)
    for one, other in combinations({*labels.values()}, 2):
        merged = {id: one if label == other else label for id, label in labels.items()}
        assert expected_modularity(case, merged, resolution) <= reached + 1e-9


@settings(max_examples=4)
@given(cases(weighted=True, weights=EXTREME_WEIGHTS, min_vertices=6))
def test_communities_are_connected_under_extreme_weights(case):
    assert_connected(case.edges, communities_of(case.graph))


@pytest.mark.parametrize("seed", range(5))
def test_refinement_leaves_alone_a_node_that_is_not_well_connected(seed):
    twin = nx.disjoint_union(nx.complete_graph(6), nx.complete_graph(6))
    twin.add_edges_from([(12, 0), *((12, id) for id in range(6, 12))])
    parts = refine(level_of(twin, [0] * 6 + [6] * 6 + [0], seed))
    assert np.count_nonzero(parts == parts[12]) == 1
    assert len({*parts}) < 10


def test_a_node_leaves_for_an_empty_community():
    twin = nx.Graph([(0, 1, {"weight": 5}), (2, 3, {"weight": 5}), (1, 2)])
    level = level_of(twin, [0] * 4)
    level.resolution = 2.0
    assert level.move_nodes()
    assert groups_of(enumerate(level.labels)) == {frozenset([0, 1]), frozenset([2, 3])}


def test_supersteps_contract_connected_parts_keep_communities_and_agree_with_one_task():
    pairs = [*nx.gnm_random_graph(20, 36, seed=2).edges, (0, 0), (20, 21)]
    case = Case([*range(23)], [(a, b, (a + b) % 4) for a, b in pairs], True, 2, weighted=True)
    seen = {}
    with dask.config.set({"bsp.serial": False}):
        for step in bsp.steps(case.graph, Leiden(1.5)):
            if "regroup" not in seen:
                seen.setdefault(step.history["phase"].iloc[-1], step)
    assert values(step.vertices, "community") == communities_of(case.graph, resolution=1.5)

    before, after = (seen[phase].vertices.compute() for phase in ("separate", "regroup"))
    nodes = groups_of(after["community"])
    assert groups_of(after["community"].map(after["label"])) == groups_of(before["label"])
    assert before["label"].nunique() < len(nodes) < len(case.ids)
    assert_connected(case.edges, smallest_of(nodes))


def test_one_task_takes_over_on_the_first_level_that_fits():
    graph = relabelled(nx.gnm_random_graph(600, 900, seed=3), npartitions=1).graph
    with small_from(5):
        last = bsp.run(graph, Leiden())
    assert {"join", "finish_pass"} <= {*last.history["phase"]}
    assert values(last.vertices, "community") == communities_of(graph)


def test_resumes_within_a_refinement_on_other_partitions():
    graph, onto = (graph_of((1, 2), (2, 3), (3, 1), (3, 4), npartitions=n) for n in (1, 2))
    with small_from(5):
        phases = bsp.run(graph, Leiden()).history["phase"].tolist()
        assert_resumes(
            bsp.leiden, graph, stops=[len(phases) - phases[::-1].index("gauge")], onto=onto
        )


def test_a_resumed_run_does_not_use_one_task_that_no_longer_fits(tmp_path):
    graph, seen = graph_of((1, 2)), []
    with pytest.raises(bsp.NotConverged):
        bsp.leiden(graph, checkpoint=tmp_path, max_supersteps=2)
    with dask.config.set({"bsp.serial": False}), pytest.raises(bsp.NotConverged):
        bsp.leiden(graph, checkpoint=tmp_path, resume=True, max_supersteps=3, report=seen.append)
    assert seen[-1].rows[-1].phase == "start"


def test_one_result_on_any_number_of_threads_and_another_for_another_seed(monkeypatch):
    monkeypatch.setattr(bsp.arrays, "_SLICE_ITEMS", 1)
    graph = graph_of(*nx.barabasi_albert_graph(400, 4, seed=3).edges)
    with dask.config.set(num_workers=1):
        expected = communities_of(graph)
        assert communities_of(graph, seed=1) != expected
    with dask.config.set(num_workers=3):
        assert communities_of(graph) == expected


def test_finds_a_ring_of_cliques():
    graph = graph_of(*nx.ring_of_cliques(12, 6).edges, npartitions=2)
    assert communities_of(graph) == {id: id - id % 6 for id in range(72)}


def test_is_as_good_as_igraph_and_better_than_louvain(shared):
    graph = real(shared, "bitcoin", directed=False)
    ids, edges = graph.vertices.index.compute(), graph.edges.compute()
    twin = igraph.Graph(len(ids), [*zip(*(ids.get_indexer(edges[end]) for end in ("src", "dst")))])

    def mean_score(algorithm):
        found = (algorithm(graph, seed=seed).compute()["community"] for seed in range(3))
        return np.mean([twin.modularity(labels.factorize()[0]) for labels in found])

    random.seed(0)  # igraph draws from it
    theirs = np.mean([twin.community_leiden("modularity").modularity for _ in range(3)])
    assert mean_score(bsp.leiden) > max(theirs - 0.005, mean_score(bsp.louvain) + 0.005)
