"""A skewed graph on workers that it fills. The nanny kills one that exceeds its limit."""

import numpy as np
import pytest
from distributed import Client, LocalCluster

import bsp_dask as bsp
from benchmarks import graphs
from bsp_dask.runtime import Each, barrier, each, exchange, gather


@pytest.fixture(scope="module")
def edges():
    return graphs.rmat(19)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="700MB",
        local_directory=tmp_path_factory.mktemp("workers"),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster


@pytest.fixture
def _no_worker_is_lost(cluster):
    with Client(cluster) as client:
        workers = client.nthreads()
        yield
        assert client.nthreads() == workers


def count_pairs(edges):
    ends = edges.to_numpy()
    return np.count_nonzero(np.diff(np.sort(ends.min(axis=1) << 32 | ends.max(axis=1)))) + 1


@pytest.mark.usefixtures("_no_worker_is_lost")
def test_strings_and_weights_load(edges, tmp_path):
    graphs.with_weights(graphs.with_string_ids(edges)).to_parquet(tmp_path / "edges.parquet")
    graph = bsp.read_graph(tmp_path / "edges.parquet")
    assert graph.num_edges == len(edges)
    assert graph.num_vertices == np.count_nonzero(np.bincount(edges.to_numpy().ravel()))


@pytest.mark.usefixtures("_no_worker_is_lost")
def test_an_undirected_graph_loads_and_its_triangles_are_counted(edges, tmp_path):
    edges.to_parquet(tmp_path / "edges.parquet")
    graph = bsp.read_graph(tmp_path / "edges.parquet", directed=False)
    assert graph.num_edges == count_pairs(edges)
    counts = bsp.triangles(graph)["triangles"].compute()
    for vertex in counts.sample(3, random_state=0).index.append(counts.nlargest(1).index):
        near = np.union1d(edges.dst[edges.src == vertex], edges.src[edges.dst == vertex])
        near = near[near != vertex]
        among = edges[edges.src.isin(near) & edges.dst.isin(near) & (edges.src != edges.dst)]
        assert counts[vertex] == (count_pairs(among) if len(among) else 0)


@pytest.mark.usefixtures("_no_worker_is_lost")
def test_state_and_messages_may_each_exceed_a_workers_memory():
    """Dask refuses a task whose inputs, by their `sizeof`, add up to more than the limit."""
    count, size = 64, 3_000_000  # 768 MB on each worker
    held = each("make", lambda p: {p: np.full(size, p)}, Each(range(count)))
    mail = exchange("mail", held, count)
    (held, mail), lengths = barrier(held, mail, totals=held.view(len))
    assert lengths == [1] * count
    last = each("read", lambda own, got: [got[p][-1] for p in own], held, mail)
    assert gather(last) == [[p] for p in range(count)]
