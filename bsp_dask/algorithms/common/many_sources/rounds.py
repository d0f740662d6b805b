"""Dividing the sources among rounds and tasks, by estimates of their time and memory."""

from math import ceil, gcd
from typing import NamedTuple

import numpy as np

from bsp_dask.algorithms.common.many_sources.searches import Adjacency
from bsp_dask.pregel import Totals

# CPU time for a step, which is one search's visit to a vertex or an edge. It is about half of this
# on a graph with hubs, and twice this on a large random one, whose steps miss the cache.
STEP_SECONDS, WEIGHTED_STEP_SECONDS, PARTITIONED_STEP_SECONDS = 12e-9, 50e-9, 50e-9
# What a thread's searches take for each vertex, and an emitted row with its copies.
SEARCH_BYTES, ROW_BYTES = 128, 128
# In partitions: the most sources of a round, and what each takes for a vertex or a neighbour.
MOST_WIDTH, LIST_BYTES = 64, 96
MOST_SOURCES = 2**24  # of any round


class Cost(NamedTuple):
    """What one source takes: CPU time, and memory for its rows."""

    seconds: float
    bytes: float

    def sources_within(self, seconds: float, memory: int) -> int:
        count = min(seconds / max(self.seconds, STEP_SECONDS), memory / max(self.bytes, 1))
        return max(1, int(min(count, MOST_SOURCES)))


class Resources(NamedTuple):
    """Read again for each round, since a run may resume on another cluster."""

    workers: int
    cores: int
    partitions: int
    memory: int  # of one task

    @classmethod
    def of(cls, totals: Totals) -> "Resources":
        found = totals.aggregates
        return cls(totals.workers, totals.cores, found["partitions"], found["memory"])


class Size(NamedTuple):
    vertices: int
    edges: int
    weighted: bool

    @property
    def items(self) -> int:
        return self.vertices + self.edges

    @property
    def step_seconds(self) -> float:
        return WEIGHTED_STEP_SECONDS if self.weighted else STEP_SECONDS

    def partitioned_seconds(self, resources: Resources) -> float:
        """For one source, whose lists pass over the whole graph whatever it reaches."""
        return self.items * PARTITIONED_STEP_SECONDS / min(resources.cores, resources.partitions)

    def cost(self, sources: int, steps: int, rows: int) -> Cost:
        return Cost(steps * self.step_seconds / sources, rows * ROW_BYTES / sources)

    def parallelism(self, resources: Resources) -> tuple[int, int]:
        """The threads for each partition's copy of the graph, or 0 for none, and the cores used."""
        workers, cores, partitions, memory = resources
        copy = 16 * self.vertices + (12 if self.weighted else 4) * self.edges
        # A task holds its copy twice: in pieces, and joined.
        needed = copy * (1 + ceil(partitions / cores)) + SEARCH_BYTES * self.vertices
        used = min(workers, partitions) if needed <= memory else 1
        return ceil(cores / partitions) if used > 1 else 0, max(1, cores * used // workers)


def width(lists: int, memory: int) -> int:
    """The sources of a round in partitions, if a task holds so many lists."""
    return min(MOST_WIDTH, max(1, memory // (lists * LIST_BYTES)))


def spread(count: int, start: int, stop: int) -> np.ndarray:
    """A slice of a permutation of `range(count)`. Each slice is spread evenly over the range."""
    stride = round(count * 0.618034)
    while gcd(stride, count) > 1:
        stride += 1
    return (start * stride % count + np.arange(stop - start) * stride) % count


def assign(graph: Adjacency, sources: int) -> np.ndarray:
    """For each source, the key of a vertex whose partition searches from it.

    Partitions have about equally many vertices and ends of edges, so the keys are spaced by those.
    """
    load = 1 + np.diff(graph.offsets)
    np.add.at(load, graph.ends, 1)
    load = np.cumsum(load)
    return np.searchsorted(load, (np.arange(sources) + 0.5) / sources * load[-1])
