"""The program that searches from many sources, a round of them at a time.

If the graph fits in one task, that task's threads share the sources of a round. In a long run on a
cluster, each partition gets a copy of the graph and takes a share instead. The work that a round
took sets the size of the next, so there is a barrier about every ten seconds.

Otherwise each vertex holds a list of its distances from the round's sources, as many as the memory
allows. Bellman-Ford lowers them, one hop in each superstep. The limit for one task rises as
supersteps go by. If the graph comes under it, the round starts again there.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsp_dask import arrays
from bsp_dask.algorithms.common.many_sources.lists import (
    as_lists,
    as_matrix,
    lower_distances,
    news_along,
    weights_of,
)
from bsp_dask.algorithms.common.many_sources.rounds import (
    ROW_BYTES,
    SEARCH_BYTES,
    Cost,
    Resources,
    Size,
    assign,
    width,
)
from bsp_dask.algorithms.common.many_sources.searches import Adjacency
from bsp_dask.algorithms.common.programs import empty_lists
from bsp_dask.errors import Error
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    List,
    Master,
    Min,
    Program,
    Sum,
    Totals,
    phase,
)

# The CPU time of the first round at most, and of later rounds for each core.
FIRST_SECONDS, ROUND_SECONDS = 4.0, 10.0
# A round has at most this many times the sources of the one before, which may have been lucky.
GROWTH = 16

# A measure either adds to the vertices' sums or emits rows.
SUMS = Sum(total="float64", reached="float64")
ROWS = {"source": Key, "target": Key, "distance": "float64"}
SIZE = {"edges": Sum("int64"), "weighted": Sum("int64")}
WORK = {"steps": Sum("int64"), "rows": Sum("int64")}
RESOURCES = {"partitions": Sum("int64"), "memory": Min("int64")}
CHANGED = {"changed": Sum("int64")}


@dataclass(frozen=True)
class ManySources(Program):
    """A measure says which the sources are, and what to keep of their searches."""

    state = {"distance": List("float64"), "news": List("float64"), "ends": List("uint32")}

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

    def warn_if_long(self, vertices: int, seconds: float) -> bool:
        """Given the latest estimate of one source's time. Returns whether it has warned."""
        return False

    def most_rows(self, vertices: int) -> int:
        """How many rows one source may emit."""
        return 0

    def group(self, weighted: bool) -> int:
        """How many sources share a search."""
        return 1

    @property
    def limit(self) -> float:
        """Longer paths are not followed."""
        return np.inf

    def master(self) -> Master:
        totals = yield Call(self.start)
        size = Size(totals.active, totals.aggregates["edges"], bool(totals.aggregates["weighted"]))
        sources, start, has_warned = self.count(size.vertices), 0, False
        # Until a round has been measured, each source is taken to reach everything.
        cost = Cost(size.items * size.step_seconds, self.most_rows(size.vertices) * ROW_BYTES)
        count = cost.sources_within(FIRST_SECONDS, totals.aggregates["memory"])
        while start < sources:
            resources = Resources.of(totals)
            if totals.small:
                threads, cores = size.parallelism(resources)
                count = min(count, cost.sources_within(ROUND_SECONDS * cores, resources.memory))
                stop = min(sources, start + count + -count % self.group(size.weighted))
                is_long = start and (sources - start) * cost.seconds > FIRST_SECONDS
                work = yield from self._round_in_memory(start, stop, threads if is_long else 0)
                cost, count = size.cost(stop - start, work["steps"], work["rows"]), GROWTH * count
                has_warned = has_warned or self.warn_if_long(size.vertices, cost.seconds / cores)
            else:
                seconds = size.partitioned_seconds(resources)
                has_warned = has_warned or self.warn_if_long(size.vertices, seconds)
                stop = yield from self._round_in_partitions(start, sources)
            start, totals = stop, (yield Call(self.end_round))
            totals.record("sources done", start, per="round", target=sources)

    def _round_in_memory(self, start: int, stop: int, threads: int) -> Generator[Call, Totals, Any]:
        """In one task, or with `threads` on a copy in each partition. Returns the `WORK` done."""
        if not threads:
            return (yield Call(self.search_serially, start=start, stop=stop)).aggregates
        yield Call(self.list_edges)
        return (yield Call(self.search_copies, start=start, stop=stop, threads=threads)).aggregates

    def _round_in_partitions(self, start: int, sources: int) -> Generator[Call, Totals, int]:
        """Returns how many sources are done by its end."""
        stop = min(sources, start + (yield Call(self.choose_width)).aggregates["width"])
        yield Call(self.leave_sources, start=start, stop=stop)
        while (totals := (yield Call(self.relax))).aggregates["changed"]:
            if totals.small:
                return start
        yield from self.keep_round(start, stop)
        return stop

    @phase(aggregates=SIZE | RESOURCES)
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
                f"An edge of {id!r} has the weight {weights.max()}, so distances may be too "
                "large for a float. Drop such edges, or divide the weights by a constant."
            )

    @phase(sends=SUMS, emits=ROWS, aggregates=WORK, serial=True)
    def search_serially(self, v: Batch, _: Any, start: int, stop: int) -> None:
        edges = v.edges()
        graph = Adjacency(edges.offsets, edges.positions.view(np.uint32), weights_of(v, edges))
        threads = 1 if SEARCH_BYTES * len(v) > v.memory else None
        self._search_on_threads(v, graph, self.keys(len(v), start, stop), threads)

    @phase()
    def list_edges(self, v: Batch, _: Any) -> None:
        edges = v.edges()
        neighbors, ends = edges.neighbors
        v["ends"] = arrays.pack(edges.offsets, arrays.take(neighbors.astype(np.uint32), ends))
        if v.weighted:
            v["news"] = arrays.pack(edges.offsets, edges["weight"])

    @phase(sends=SUMS, emits=ROWS, aggregates=WORK, asks=Ask("ends", "news", everywhere=True))
    def search_copies(self, v: Batch, _: Any, start: int, stop: int, threads: int) -> None:
        offsets, ends = arrays.unpack(v.ask(np.arange(v.num_vertices), "ends"))
        weights = arrays.unpack(v.ask(np.arange(v.num_vertices), "news"))[1]
        graph = Adjacency(offsets, np.asarray(ends), np.asarray(weights))
        sources = self.keys(graph.size, start, stop)
        own = v.positions(assign(graph, len(sources))) >= 0
        if own.any():
            self._search_on_threads(v, graph, sources[own], threads)

    def _search_on_threads(
        self, v: Batch, graph: Adjacency, sources: np.ndarray, threads: int | None
    ) -> None:
        group = self.group(v.weighted)
        groups = -(-len(sources) // group)
        found = arrays.map_slices(
            lambda some: self.search(graph, sources[some.start * group : some.stop * group]),
            np.arange(groups + 1) * min(graph.size + len(graph.ends), 2**31 // groups),
            threads=threads,
        )
        self.keep(v, [result for result, _ in found])
        v.aggregate(steps=[steps for _, steps in found])

    @phase(aggregates={"width": Min("int64")})
    def choose_width(self, v: Batch, _: Any) -> None:
        lists = len(v) + max(len(v.edges(side).neighbors[0]) for side in ("in", "out"))
        v.aggregate(width=width(lists, v.memory))

    @phase()
    def leave_sources(self, v: Batch, _: Any, start: int, stop: int) -> None:
        is_source = v.keys[:, None] == self.keys(v.num_vertices, start, stop)
        distance = np.where(is_source, 0.0, np.inf)
        v["distance"], v["news"] = as_lists(distance), as_lists(distance, is_source.any(axis=1))

    @phase(asks=Ask("news", along="in"), aggregates=CHANGED)
    def relax(self, v: Batch, _: Any) -> None:
        distance = as_matrix(v, "distance").copy()
        changed = lower_distances(*news_along(v, "in"), self.limit, distance)
        v["distance"], v["news"] = as_lists(distance), as_lists(distance, changed)
        v.aggregate(changed=changed)

    @phase(aggregates=RESOURCES)
    def end_round(self, v: Batch, _: Any) -> None:
        v["distance"] = v["news"] = v["ends"] = empty_lists(v)
        v.aggregate(partitions=[1], memory=v.memory)
