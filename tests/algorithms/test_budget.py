"""Algorithms and derived graphs when memory is short."""

from functools import partial

import dask
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bsp_dask as bsp
from bsp_dask import scratch
from bsp_dask.graph import blocks, hubs
from tests.algorithms.support import counted, random_case, values


class Prune(bsp.Program):
    def master(self):
        yield bsp.Call(self.prune)

    @bsp.phase()
    def prune(self, v, _):
        edges = v.edges()
        heavy = edges["weight"] > 0.25
        v.remove_edges(v.ids[edges.owner[heavy]], edges.ids[heavy])
        v.remove_vertices(v.ids[v.keys % 7 == 0])


def by_degree(graph):
    return bsp.degrees(graph)[["degree"]].rename(columns={"degree": "community"})


def in_partitions(algorithm, graph):
    with dask.config.set({"bsp.serial": False}):
        return algorithm(graph)


JOBS = {
    "bfs": partial(bsp.bfs, source="z0"),
    "shortest_paths": partial(bsp.shortest_paths, source="z0"),
    "pagerank": partial(bsp.pagerank, iterations=2),
    "semi_clustering": partial(bsp.semi_clustering, iterations=2),
    "betweenness in partitions": lambda g: in_partitions(
        partial(bsp.betweenness, samples=3), g.filter_edges("weight > 0")
    ),
    "distances": partial(bsp.distances, sources=["z0", "a3"]),
    "degrees": bsp.degrees,
    "connected_components": bsp.connected_components,
    "strongly_connected_components": bsp.strongly_connected_components,
    "core_number": bsp.core_number,
    "components in partitions": partial(in_partitions, bsp.connected_components),
    "strong components in partitions": partial(in_partitions, bsp.strongly_connected_components),
    "cores in partitions": partial(in_partitions, bsp.core_number),
    "spanning_forest": bsp.spanning_forest,
    "bridges in partitions": partial(in_partitions, bsp.bridges),
    "cluster_metrics": lambda g: bsp.cluster_metrics(g, by_degree(g)),
    "threshold_clusters": partial(bsp.threshold_clusters, thresholds=[0.2, 0.3]),
    "best links in partitions": lambda g: in_partitions(
        partial(bsp.best_link_clusters, unique="community"), g.with_columns(by_degree(g))
    ),
    "topological_levels": lambda g: bsp.topological_levels(g.filter_edges("src < dst")),
    "similarity": bsp.similarity,
    "walks in partitions": partial(in_partitions, partial(bsp.random_walks, length=3)),
    "neighbor_aggregate": lambda g: bsp.neighbor_aggregate(
        g.with_columns(by_degree(g)), "community"
    ),
    "find": partial(bsp.find, pattern="(a)-[e]-(b); (b)-[]->(c); !(a)-[]->(c)"),
    "cycles in partitions": partial(in_partitions, partial(bsp.cycles, max_length=3)),
    "triangles": bsp.triangles,
    "clustering": bsp.clustering,
    "label_propagation": bsp.label_propagation,
    "louvain": bsp.louvain,
    "leiden": bsp.leiden,
    "hits in partitions": partial(in_partitions, partial(bsp.hits, iterations=2)),
    "eigenvector": bsp.eigenvector,
    "katz": bsp.katz,
    "modularity": lambda g: pd.Series([bsp.modularity(g, by_degree(g))]).round(12),
    "bipartite_matching": lambda g: bsp.bipartite_matching(
        g.filter_edges(lambda edges: (edges["src"] < "b") & (edges["dst"] > "b"))
    ),
    "describe": lambda g: g.to_undirected().describe().drop("memory_bytes"),
    "simple": lambda g: g.reverse().simple().edges,
    "filter_vertices": lambda g: g.filter_vertices("id > 'a'").edges,
    "contract": lambda g: g.with_columns(by_degree(g)).contract("community").edges.round(9),
    "mutation": lambda g: bsp.run(g, Prune()).graph.edges,
}


@pytest.fixture
def spill_everything(monkeypatch, tmp_path):
    """Call it to put every array in a scratch file, and to cut tables into blocks of 7 rows."""

    def spill():
        monkeypatch.setattr(scratch.arrays, "LEAST_BYTES", 1)
        monkeypatch.setattr(scratch.Space, "is_short", lambda self, more=0: True)
        monkeypatch.setattr(blocks, "ROW_BYTES", scratch.current().task_bytes // 7)

    with dask.config.set({"temporary-directory": str(tmp_path)}):
        yield spill


@pytest.fixture
def little_memory(monkeypatch):
    """One task has 100 kB."""
    monkeypatch.setattr(hubs, "RESIDENT_BYTES", 10**9 - 10**5)
    with dask.config.set({"bsp.memory": "1GB"}):
        yield


@pytest.mark.parametrize("name", JOBS)
def test_spilling_changes_no_result(name, spill_everything):
    def result():
        graph = random_case(vertices=24, edges=70, npartitions=2).graph
        return pd.DataFrame(dask.compute(JOBS[name](graph))[0])

    expected = result()
    spill_everything()
    pd.testing.assert_frame_equal(result(), expected, check_exact=True)


def test_a_run_resumes_with_everything_spilled(spill_everything, tmp_path):
    case = random_case(edges=400, npartitions=2)
    with pytest.raises(bsp.NotConverged):
        bsp.triangles(case.graph, checkpoint=tmp_path / "run", max_supersteps=2)
    spill_everything()
    result = bsp.triangles(case.graph, checkpoint=tmp_path / "run", resume=True)
    assert values(result, "triangles") == nx.triangles(case.simple)


def test_triangles_take_shares_by_the_budget_and_resume_under_another(monkeypatch, tmp_path):
    case = random_case(edges=450)
    with monkeypatch.context() as patch:
        patch.setattr(scratch.Space, "task_bytes", 3200)  # for 100 items
        with pytest.raises(bsp.NotConverged):
            bsp.triangles(case.graph, checkpoint=tmp_path, max_supersteps=4)
    result, supersteps = counted(bsp.triangles, case.graph, checkpoint=tmp_path, resume=True)
    assert supersteps == 3 + 5
    assert values(result, "triangles") == nx.triangles(case.simple)


@pytest.mark.parametrize(
    "job", [bsp.louvain, bsp.semi_clustering, bsp.label_propagation, bsp.Graph.to_undirected]
)
def test_a_hub_that_cannot_fit_is_named_with_the_memory_that_it_needs(job, little_memory):
    star = bsp.Graph(pd.DataFrame({"src": 77, "dst": np.arange(100, 5100)}))
    with pytest.raises(bsp.Error, match=r"Vertex 77 has 5,000 edges.* about 1\.1 GB"):
        job(star)


def test_a_repeated_edge_is_one_neighbour(little_memory):
    edges = pd.DataFrame({"src": [0] * 5000 + [2] * 500, "dst": [1] * 5000 + [*range(3, 503)]})
    graph = bsp.Graph(edges, npartitions=3)
    assert graph.sized_for(bytes_per_neighbor=80) is graph


def test_a_demanding_program_gets_smaller_partitions_unless_the_user_chose_them(little_memory):
    ring = pd.DataFrame({"src": np.arange(1000), "dst": (np.arange(1000) + 1) % 1000})
    graph, chosen = bsp.Graph(ring), bsp.Graph(ring, npartitions=1)
    assert graph.sized_for(bytes_per_neighbor=8) is graph
    assert chosen.sized_for(bytes_per_neighbor=100) is chosen
    divided = graph.sized_for(bytes_per_neighbor=100)
    assert divided.npartitions == 6  # 300 kB, and 50 kB for each of two tasks
    assert divided.edges.compute().to_numpy().tolist() == ring.to_numpy().tolist()


@pytest.mark.parametrize("options", [{"bytes_per_neighbor": -1}, {"direction": "up"}])
def test_sized_for_checks_its_arguments(options):
    with pytest.raises(bsp.Error, match=f"{next(iter(options))} must be"):
        random_case().graph.sized_for(**{"bytes_per_neighbor": 8} | options)
