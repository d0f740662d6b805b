"""Single supersteps: full, sparse and empty, on threads and on workers."""

from dataclasses import dataclass
from statistics import median

import numpy as np
import pandas as pd

import bsp_dask as bsp
from benchmarks import dask_peer, scipy_peer
from benchmarks.harness import Table, at_least, at_most, local_cluster, parquet, timed
from benchmarks.jobs import same_values
from bsp_dask.algorithms.pagerank import PageRank

STEPS = 40


@dataclass(frozen=True)
class Pulse(bsp.Program):
    """One vertex in `period` stays awake and sends. The others count what they get, and halt."""

    period: int
    state = {"heard": 0.0}

    def master(self):
        for _ in range(STEPS + 1):
            yield bsp.Call(self.compute)

    @bsp.phase(sends=bsp.Sum("float64"))
    def compute(self, v, heard):
        v["heard"] = v["heard"] + heard
        sending = v.keys % self.period == 0
        v.send_to_neighbors(1.0, where=sending)
        v.vote_to_halt(~sending)


@dataclass(frozen=True)
class Idle(bsp.Program):
    def master(self):
        for _ in range(STEPS + 1):
            yield bsp.Call(self.compute)

    @bsp.phase(sends=bsp.Sum("float64"))
    def compute(self, v, _):
        v.send_to_neighbors(0.0)


def ours(graph, program):
    """The median seconds from one barrier to the next, and the last superstep."""
    seconds, steps = [], bsp.steps(graph, program, progress=False)
    last = next(steps)
    for _ in range(STEPS):
        elapsed, last = timed(next, steps, collect=False)
        seconds.append(elapsed)
    return median(seconds), last


def pagerank(graph, expected=None):
    seconds, last = ours(graph, PageRank(iterations=STEPS))
    if expected is not None:
        same_values(last.vertices["pagerank"].compute(), expected)
    return seconds


def plain_loop(path, npartitions, iterations, indexed):
    edges, vertices, size = dask_peer.load(path, npartitions, indexed)
    seconds = []
    for _ in range(iterations):
        elapsed, vertices = timed(dask_peer.superstep, edges, vertices, size)
        seconds.append(elapsed)
    expected = scipy_peer.pagerank(scipy_peer.load(path, transposed=True), iterations)
    same_values(vertices["rank"].compute().sort_index(), expected)
    return median(seconds)


def sparse(graph, path):
    seconds, last = ours(graph, Pulse(1000))
    ids, src, dst, _ = scipy_peer.read(path)
    heard = np.bincount(dst[src % 1000 == 0], minlength=len(ids)) * STEPS
    same_values(last.vertices["heard"].compute(), pd.Series(heard, ids))
    return seconds


def supersteps(repeats):
    table = Table("One superstep", "superstep", "ms", "beside", "ms", "ratio", "target")

    def row(title, seconds, other, other_seconds, ratio):
        table.row(title, f"{seconds * 1e3:,.1f}", other, f"{other_seconds * 1e3:,.1f}", *ratio)

    def within(title, seconds, other, other_seconds, target):
        row(title, seconds, other, other_seconds, at_most(seconds / other_seconds, target))

    def faster(title, seconds, loop, target):
        for other, indexed in [("plain Dask", False), ("plain Dask, edges indexed", True)]:
            with local_cluster():
                theirs = plain_loop(*loop, indexed)
            ratio, verdict = at_least(theirs / seconds, target)
            row(title, seconds, other, theirs, (f"{ratio} times faster", verdict))

    path, strings, tiny = parquet("rmat-20"), parquet("rmat-20-strings"), parquet("rmat-8")
    matrix = scipy_peer.load(path, transposed=True)
    # SciPy's time can vary fivefold with where its vector lands in memory. It gets its best place.
    places = [scipy_peer.ranks(matrix.csr) for _ in range(8)]
    scipy = min(median(timed(next, place, collect=False)[0] for _ in range(7)) for place in places)
    expected = scipy_peer.pagerank(matrix, STEPS)

    graph = bsp.read_graph(path)
    full = pagerank(graph, expected)
    within("PageRank, threads", full, "SciPy", scipy, 0.6)
    within("0.1% of vertices send, threads", sparse(graph, path), "PageRank's", full, 0.2)
    within("PageRank, string ids", pagerank(bsp.read_graph(strings)), "integer ids", full, None)

    # Each loop gets a new cluster, so that none pays for what another left on the scheduler.
    with local_cluster():
        four, many = (ours(bsp.read_graph(tiny, npartitions=n), Idle())[0] for n in (4, 64))
    with local_cluster():
        remote = pagerank(bsp.read_graph(path), expected)
    within("PageRank, 2 workers", remote, "SciPy", scipy, 1.5)
    faster("PageRank, 2 workers", remote, (path, 2, 3), 30)
    faster("empty, 4 partitions, 2 workers", four, (tiny, 4, 10), 10)
    within("empty, 64 partitions", many, "4 partitions", four, 8)
