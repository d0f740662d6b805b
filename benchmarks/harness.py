"""Timing, clusters, files and tables, shared by the benchmarks."""

import gc
import logging
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import dask
from distributed import Client, LocalCluster

from benchmarks import graphs

FOLDER = Path(__file__).parents[1] / "out" / "benchmarks"
SHARED = Path(__file__).parents[2] / "shared" / "data"  # real graphs, which may be absent
SLOW = 20  # seconds

GRAPHS = {
    "rmat-20": lambda: graphs.rmat(20),
    "rmat-20-weighted": lambda: graphs.with_weights(graphs.rmat(20)),
    "rmat-20-strings": lambda: graphs.with_string_ids(graphs.rmat(20)),
    "rmat-18": lambda: graphs.rmat(18),
    "uniform-20": lambda: graphs.uniform(20),
    "grid-500": lambda: graphs.grid(500),
    "grid-500-weighted": lambda: graphs.with_weights(graphs.grid(500)),
    "user-to-item-20": lambda: graphs.user_to_item(20),
    "rmat-8": lambda: graphs.rmat(8),
}


def parquet(name):
    """The graph's file, made on first use."""
    path = FOLDER / f"{name}.parquet"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        GRAPHS[name]().to_parquet(path.with_suffix(".tmp"), index=False)
        path.with_suffix(".tmp").rename(path)
    return str(path)


class Timing(NamedTuple):
    load: float
    compute: float
    answer: object

    @property
    def total(self):
        return self.load + self.compute

    def __str__(self):
        return f"{self.load:.2f} + {self.compute:.2f}"


def timed(function, *arguments, collect=True):
    if collect:
        gc.collect()
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def job(load, compute):
    """Parquet to result, once."""
    loading, loaded = timed(load)
    return Timing(loading, *timed(compute, loaded))


def medians(repeats, *jobs):
    """Each job's medians. The jobs take turns, so that a slow minute harms them alike."""
    runs = zip(*([job(*steps) for steps in jobs] for _ in range(repeats)))
    return [
        Timing(
            median(t.load for t in timings), median(t.compute for t in timings), timings[-1].answer
        )
        for timings in runs
    ]


def in_turns(repeats, *calls):
    """Each call's median seconds and first answer. One that takes over SLOW seconds runs once."""
    seconds, answers = zip(*(timed(call) for call in calls))
    times = [[first] for first in seconds]
    for _ in range(repeats - 1):
        for call, so_far in zip(calls, times):
            if so_far[0] < SLOW:
                so_far.append(timed(call)[0])
    return [*map(median, times)], answers


@contextmanager
def local_cluster(workers=2, **options):
    """The active client of worker processes with one thread each."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        # LocalCluster gives up for good on a worker that is absent 15 s after any of its deaths.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"}),
        LocalCluster(n_workers=workers, threads_per_worker=1, **local, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


class Table:
    """A Markdown table, printed as its rows come."""

    def __init__(self, title, *columns):
        print(f"\n### {title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def at_most(ratio, target):
    """The cells for a ratio and its target."""
    return (
        f"{ratio:.2f}",
        "" if target is None else f"≤ {target}{'' if ratio <= target else ', **missed**'}",
    )


def at_least(ratio, target):
    return f"{ratio:.1f}", f"≥ {target}{'' if ratio >= target else ', **missed**'}"
