"""Whole jobs, from Parquet to result, beside SciPy and GraphX."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

import bsp_dask as bsp
from benchmarks import scipy_peer
from benchmarks.harness import Table, at_least, at_most, local_cluster, medians, parquet

COLUMNS = "ours: load + compute (s)", "peer (s)"


def ours(path, algorithm, column, **parameters):
    load = partial(bsp.read_graph, path)
    return load, lambda graph: algorithm(graph, **parameters)[column].compute()


def same_values(found, expected, rtol=1e-9):
    found = found.dropna().astype(float)
    assert found.index.equals(expected.sort_index().index)
    np.testing.assert_allclose(found, expected.sort_index(), rtol=rtol)


def same_groups(found, expected):
    assert found.index.equals(expected.sort_index().index)
    assert (pd.factorize(found)[0] == pd.factorize(expected.sort_index())[0]).all()


def beside_scipy(repeats):
    table = Table("Beside SciPy, on threads", "graph", "job", *COLUMNS, "ratio", "target")

    def compare(name, title, own, peer, verify, target=None):
        medians(1, own)  # loads the kernels
        found, expected = medians(repeats, own, peer)
        verify(found.answer, expected.answer)
        ratio = at_most(found.total / expected.total, target if name == "rmat-20" else None)
        table.row(name, title, found, expected, *ratio)

    for name in ("rmat-20", "uniform-20", "grid-500", "user-to-item-20", "rmat-20-strings"):
        path = parquet(name)
        load = partial(scipy_peer.load, path)
        own = ours(path, bsp.pagerank, "pagerank", iterations=20)
        peer = partial(load, transposed=True), scipy_peer.pagerank
        compare(name, "PageRank, 20 iterations", own, peer, same_values, 0.7)
        own = ours(path, bsp.connected_components, "component")
        compare(name, "components", own, (load, scipy_peer.components), same_groups, 1)
        if name not in ("rmat-20", "grid-500"):
            continue
        source = int(pd.read_parquet(path, columns=["src"])["src"].iloc[0])
        own = ours(path, bsp.bfs, "depth", source=source)
        compare(name, "BFS", own, (load, partial(scipy_peer.bfs, source=source)), same_values, 1)
        path = parquet(f"{name}-weighted")
        own = ours(path, bsp.shortest_paths, "distance", source=source)
        peer = (
            partial(scipy_peer.load, path),
            partial(scipy_peer.shortest_paths, source=source),
        )
        compare(name, "shortest paths", own, peer, same_values, 1)


def beside_graphx(repeats):
    from benchmarks import graphx_peer

    path = parquet("rmat-20")
    table = Table("Beside GraphX, on 2 workers, rmat-20", "job", *COLUMNS, "times faster", "target")
    own = (
        ours(path, bsp.pagerank, "pagerank", iterations=20),
        ours(path, bsp.connected_components, "component"),
    )
    with local_cluster():
        medians(1, *own)
        ranks, components = medians(repeats, *own)
    spark = graphx_peer.run(path, min(repeats, 3))

    same_values(ranks.answer, scipy_peer.pagerank(scipy_peer.load(path, transposed=True)))
    # GraphX lets rank leak at sinks and rescales at the end, so only the limits are the same.
    same_values(ranks.answer, spark["pagerank"].answer / len(ranks.answer), rtol=0.05)
    same_values(components.answer, spark["components"].answer)
    for title, found, peer, target in [
        ("PageRank, 20 iterations", ranks, spark["pagerank"], 10),
        ("components", components, spark["components"], 5),
    ]:
        table.row(title, found, peer, *at_least(peer.total / found.total, target))


FIRST_CALL = """
import sys, time
from bsp_dask import pagerank, read_graph
for _ in range(2):
    started = time.perf_counter()
    pagerank(read_graph(sys.argv[1]), iterations=20).compute()
    print(time.perf_counter() - started)
"""


def first_call(repeats):
    """What the other tables leave out: a process's first job, beyond what its second takes."""
    table = Table("The first PageRank job of a process, rmat-20", "kernels", "extra time (s)")
    command = [sys.executable, "-c", FIRST_CALL, parquet("rmat-20")]
    with tempfile.TemporaryDirectory() as cache:
        for title in ("compiled, once after installing", "loaded from Numba's cache"):
            printed = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            first, second = map(float, printed.split())
            table.row(title, f"{first - second:.1f}")
