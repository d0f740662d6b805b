"""The program that searches from many sources, a round of them at a time.

If the graph fits in one task, a round is one superstep, in which threads share its sources. The work
that a round took sets the size of the next, so a long run reaches a barrier every few seconds.

Otherwise each vertex holds a list of its distances from the round's sources, as many as the memory
allows. Bellman-Ford lowers them, one hop in each superstep. A vertex reads its neighbours' `news`,
a list that is empty unless they have just changed.
"""

from dataclasses import dataclass
from math import gcd
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.algorithms.common.many_sources.searches import NO_WEIGHTS, Adjacency
from bsp_dask.algorithms.common.programs import empty_lists, unchecked_kernel
from bsp_dask.errors import Error
from bsp_dask.pregel import Ask, Batch, Call, Key, List, Master, Min, Program, Sum, phase

# Estimates of CPU time for a step, which is one search's visit to a vertex or an edge.
STEP_SECONDS, WEIGHTED_STEP_SECONDS, PARTITIONED_STEP_SECONDS = 6e-9, 15e-9, 40e-9
# The CPU time of the first round at most, and of later rounds for each partition.
FIRST_SECONDS, ROUND_SECONDS = 2.0, 5.0
# A round has at most this many times the sources of the one before, which may have been lucky.
GROWTH, MOST_SOURCES = 16, 2**24
# What a thread's searches take for each vertex, and an emitted row with its copies.
SEARCH_BYTES, ROW_BYTES = 128, 128
# In partitions: the most sources of a round, and what each takes for a vertex or a neighbour.
MOST_WIDTH, LIST_BYTES = 64, 96

# A measure either adds to the vertices' sums or emits rows.
SUMS = Sum(total="float64", reached="float64")
ROWS = {"source": Key, "target": Key, "distance": "float64"}
WORK = {"steps": Sum("int64"), "rows": Sum("int64"), "memory": Min("int64")}
CHANGED = {"changed": Sum("int64")}


@dataclass(frozen=True)
class ManySources(Program):
    """A measure says which the sources are, and what to keep of their searches."""

    state = {"distance": List("float64"), "news": List("float64")}

    def count(self, vertices: int) -> int:
        """The number of sources."""
        raise NotImplementedError

    def keys(self, vertices: int, start: int, stop: int) -> np.ndarray:
        """The keys of some sources. The first ones must be a fair sample of all."""
        raise NotImplementedError

    def search(self, graph: Adjacency, sources: np.ndarray) -> tuple[Any, int]:
        """Search the whole graph, on one thread. Returns a result and the number of steps."""
        raise NotImplementedError

    def keep(self, v: Batch, results: list[Any]) -> None:
        """Send or emit the results of `search`."""
        raise NotImplementedError

    def keep_round(self, start: int, stop: int) -> Master:
        """The supersteps that send or emit a result from the column `distance`."""
        raise NotImplementedError

    def expect(self, vertices: int, seconds: float) -> None:
        """Learn how much CPU time the run will take, as soon as that can be estimated."""

    @property
    def limit(self) -> float:
        """Longer paths are not followed."""
        return np.inf

    def master(self) -> Master:
        totals = yield Call(self.start)
        size, vertices = totals.aggregates, totals.active
        items, sources = vertices + size["edges"], self.count(vertices)
        step = WEIGHTED_STEP_SECONDS if size["weighted"] else STEP_SECONDS
        start, count = 0, _affordable(FIRST_SECONDS / step, items, vertices, size["memory"])
        while start < sources:
            if totals.small:
                stop = min(sources, start + count)
                work = (yield Call(self.search_serially, start=start, stop=stop)).aggregates
                steps, rows = work["steps"] / (stop - start), work["rows"] / (stop - start)
                if not start:
                    self.expect(vertices, sources * steps * step)
                allowed = size["partitions"] * ROUND_SECONDS / step
                count = min(GROWTH * count, _affordable(allowed, steps, rows, work["memory"]))
            else:
                if not start:
                    self.expect(vertices, sources * items * PARTITIONED_STEP_SECONDS)
                width = (yield Call(self.choose_width)).aggregates["width"]
                stop = min(sources, start + width)
                yield Call(self.leave_sources, start=start, stop=stop)
                yield from until_unchanged(self.relax)
                yield from self.keep_round(start, stop)
            start, totals = stop, (yield Call(self.end_round))

    @phase(aggregates=WORK | dict.fromkeys(["edges", "weighted", "partitions"], Sum("int64")))
    def start(self, v: Batch, _: None) -> None:
        if v.weighted:
            self.check_weights(v)
        v.aggregate(edges=v.degree(), weighted=[int(v.weighted)], partitions=[1], memory=v.memory)

    def check_weights(self, v: Batch) -> None:
        """No sum of distances may overflow."""
        weights = v.edges()["weight"]
        if weights.max(initial=0) > np.finfo(float).max / v.num_vertices**2:
            (id,) = v.ids[[v.edges().owner[weights.argmax()]]].tolist()
            raise Error(
                f"An edge from {id!r} has the weight {weights.max()}, so distances may be too "
                "large for a float. Drop such edges, or divide the weights by a constant."
            )

    @phase(sends=SUMS, emits=ROWS, aggregates=WORK, serial=True)
    def search_serially(self, v: Batch, _: Any, start: int, stop: int) -> None:
        edges = v.edges()
        weights = edges["weight"] if v.weighted else NO_WEIGHTS
        graph = Adjacency(edges.offsets, edges.positions.view(np.uint32), weights)
        sources = self.keys(len(v), start, stop)
        if SEARCH_BYTES * len(v) > v.memory:
            found = [self.search(graph, sources)]
        else:
            work = np.arange(len(sources) + 1) * min(len(v) + len(edges), 2**31 // len(sources))
            found = arrays.map_slices(lambda some: self.search(graph, sources[some]), work)
        results, steps = zip(*found)
        self.keep(v, [*results])
        v.aggregate(steps=np.array(steps), memory=v.memory)

    @phase(aggregates={"width": Min("int64")})
    def choose_width(self, v: Batch, _: Any) -> None:
        lists = len(v) + max(len(v.edges(side).neighbors[0]) for side in ("in", "out"))
        v.aggregate(width=min(MOST_WIDTH, max(1, v.memory // (lists * LIST_BYTES))))

    @phase()
    def leave_sources(self, v: Batch, _: Any, start: int, stop: int) -> None:
        is_source = v.keys[:, None] == self.keys(v.num_vertices, start, stop)
        distance = np.where(is_source, 0.0, np.inf)
        v["distance"], v["news"] = as_lists(distance), as_lists(distance, is_source.any(axis=1))

    @phase(asks=Ask("news", along="in"), aggregates=CHANGED)
    def relax(self, v: Batch, _: Any) -> None:
        distance = as_matrix(v, "distance").copy()
        changed = _relax(*news_along(v, "in"), self.limit, distance)
        v["distance"], v["news"] = as_lists(distance), as_lists(distance, changed)
        v.aggregate(changed=changed)

    @phase()
    def end_round(self, v: Batch, _: Any) -> None:
        v["distance"] = v["news"] = empty_lists(v)


def until_unchanged(phase: Any) -> Master:
    while (yield Call(phase)).aggregates["changed"]:
        pass


def spread(count: int, start: int, stop: int) -> np.ndarray:
    """A slice of a permutation of `range(count)`. Each slice is spread evenly over the range."""
    stride = round(count * 0.618034)
    while gcd(stride, count) > 1:
        stride += 1
    return (start * stride % count + np.arange(stop - start) * stride) % count


def as_matrix(v: Batch, column: str) -> np.ndarray:
    return np.asarray(arrays.unpack(v[column])[1]).reshape(len(v), -1)


def as_lists(matrix: np.ndarray, where: np.ndarray | None = None) -> pa.Array:
    """The rows as a column of lists. Those that `where` leaves out are empty."""
    lengths = np.full(len(matrix), matrix.shape[1])
    if where is not None:
        lengths, matrix = lengths * where, matrix[where]
    return arrays.pack(arrays.offsets_of(lengths), matrix.ravel())


def news_along(v: Batch, direction: Any) -> tuple[Any, ...]:
    """An `Adjacency` whose ends number the neighbours, then the offsets and items of their news."""
    edges = v.edges(direction)
    neighbors, ends = edges.neighbors
    weights = edges["weight"] if v.weighted else NO_WEIGHTS
    return edges.offsets, ends, weights, *arrays.unpack(v.ask(neighbors, "news"))


def _affordable(allowed: float, steps: float, rows: float, memory: int) -> int:
    """How many sources, each with so many steps and rows, fit in the allowed steps and memory."""
    count = min(allowed / max(steps, 1), memory / max(rows * ROW_BYTES, 1), MOST_SOURCES)
    return max(1, int(count))


@unchecked_kernel
def _relax(
    offsets: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    news_offsets: np.ndarray,
    news: np.ndarray,
    limit: float,
    out: np.ndarray,
) -> np.ndarray:
    changed = np.zeros(len(out), np.bool_)
    for at in range(len(out)):
        lowered = False
        for edge in range(offsets[at], offsets[at + 1]):
            first, weight = news_offsets[ends[edge]], weights[edge] if len(weights) else 1.0
            for i in range(np.uint64(news_offsets[ends[edge] + 1] - first)):
                distance = news[np.uint64(first) + i] + weight
                shorter = (distance < out[at, i]) & (distance <= limit)
                out[at, i] = distance if shorter else out[at, i]
                lowered |= shorter
        changed[at] = lowered
    return changed
