"""Shortest paths: each vertex's distance from the nearest source, and the step before it.

Weights must be finite and not negative. Without any, every edge weighs 1.

Among the last edges of its shortest paths, a vertex takes the one that starts nearest to the
sources, then the smallest id. A flat edge, such as one of weight zero, adds nothing to the
distance. If all the candidates are flat, the vertex takes the path that ends in the fewest, so no
cycle forms. In this order a better path has a better extension, even where rounding makes the
distances tie. So an outdated offer never wins, and the result does not depend on the partitions.

The search starts as Bellman-Ford, one hop in each superstep. A graph whose paths have few hops ends
there, and one more message along each edge gives the predecessors.

If the paths are long, or some end in flat edges, it goes on with Dijkstra's method, in each
partition on its own edges. That takes one superstep each time a shortest path crosses between
partitions. As soon as the vertices that may still change are few enough, one task finishes.
"""

from dataclasses import dataclass
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common import heap
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.algorithms.common.search import Paths, search, until_settled
from bsp_dask.algorithms.common.sources import Sources, among, checked_sources
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Batch,
    Call,
    Id,
    Key,
    Master,
    Min,
    Program,
    RunOptions,
    Sum,
    checks_options,
    phase,
    require_graph,
    run,
)

# `start` is the distance at which a path's last edge starts, and `flat` counts its last flat edges.
PATH = Min(distance="float64", start="float64", flat="int64", predecessor=Key)
NO_PATH = {"distance": np.inf, "start": np.inf, "flat": 2**31, "predecessor": -1}
TOTALS = {"nearest": Min("float64"), "overflows": Sum("int64", sticky=True)}

# Bellman-Ford gets `FEW_HOPS` supersteps, or `MOST_HOPS` once one of them has sent `MANY` messages.
FEW_HOPS, MOST_HOPS, MANY = 3, 32, 100


@checks_options
def shortest_paths(graph: Graph, *, source: Sources, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Find the lightest path from a source to every vertex.

    Parameters
    ----------
    source : id, list of ids, Series of ids, or DataFrame with an ``id``
        Where paths start. With several, each vertex gets its distance from the nearest.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns ``distance``, which is infinite where no path leads, and ``predecessor``, which
        is null there and at the sources, indexed by ``id``. `path` turns it into a route.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 1], "dst": [2, 3, 3], "weight": [1, 1, 5]}))
    >>> shortest_paths(graph, source=1).compute()["distance"].to_dict()
    {1: 0.0, 2: 1.0, 3: 2.0}
    """
    require_graph(graph)
    program = ShortestPaths(checked_sources(graph, source))
    graph.require_weights()
    return run(graph, program, **options).select("distance", "predecessor")


@dataclass(frozen=True)
class ShortestPaths(Program):
    sources: tuple[Id, ...]

    state = NO_PATH | {"predecessor": Key}
    revision = 2

    def master(self) -> Master:
        totals, hops = (yield Call(self.start)), FEW_HOPS
        while totals.messages and totals.superstep < hops:
            totals = yield Call(self.relax)
            hops = MOST_HOPS if totals.messages >= MANY else hops
        if not totals.messages:
            yield Call(self.offer, wake=True)
            if not (yield Call(self.choose)).aggregates["undecided"]:
                return
        totals = yield Call(self.go_deep, wake=True)
        totals = yield from until_settled(totals, self.explore, self.finish)
        if totals.aggregates["overflows"]:
            yield Call(self.refuse, wake=True)

    @phase(sends=Min("float64"))
    def start(self, v: Batch, _: np.ndarray) -> None:
        self.relax(v, np.where(among(v, self.sources), 0.0, np.inf))

    @phase(sends=Min("float64"))
    def relax(self, v: Batch, distance: np.ndarray) -> None:
        shorter = distance < v["distance"]
        v["distance"] = np.minimum(distance, v["distance"])
        v.send_to_neighbors(distance, plus="weight", where=shorter)
        v.vote_to_halt()

    @phase(sends=Min(distance="float64", start="float64", predecessor=Key))
    def offer(self, v: Batch, _: np.ndarray) -> None:
        own = v["distance"]
        path = {"distance": own, "start": own, "predecessor": v.keys}
        v.send_to_neighbors(path, plus="weight", where=own < np.inf)
        v.vote_to_halt()

    @phase(aggregates={"undecided": Sum("int64")})
    def choose(self, v: Batch, best: Paths) -> None:
        rises = (best["start"] < v["distance"]) & (v["distance"] < np.inf)
        v["predecessor"] = np.where(rises, best["predecessor"], -1)
        v.aggregate(undecided=~(rises | among(v, self.sources)))
        v.vote_to_halt()

    @phase(sends=PATH, aggregates=TOTALS)
    def go_deep(self, v: Batch, _: Any) -> None:
        """Start again at the sources. The distances so far stay, and rule out longer paths."""
        sources = v.keys[among(v, self.sources)]
        v.send(distance=0.0, start=-np.inf, flat=0, predecessor=-1, keys=sources)
        v.aggregate(nearest=0.0)

    @phase(sends=PATH, aggregates=TOTALS)
    def explore(self, v: Batch, offers: Paths) -> None:
        search(v, offers, NO_PATH, _dijkstra, v.edges()["weight"] if v.weighted else None)
        v.aggregate(overflows=_has_overflowed(v))

    @phase(sends=PATH, aggregates=TOTALS, serial=True)
    def finish(self, v: Batch, offers: Paths) -> None:
        self.explore(v, offers)
        v.vote_to_halt()

    @phase()
    def refuse(self, v: Batch, _: Paths) -> None:
        for id in v.ids[_has_overflowed(v)][:1].tolist():
            raise Error(
                f"The distance to {id!r} is too large for a float. Divide the weights by a "
                "constant."
            )


def _has_overflowed(v: Batch) -> np.ndarray:
    return np.isinf(v["distance"]) & (v["predecessor"] >= 0)


@unchecked_kernel
def _dijkstra(
    offsets: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray | None,
    offered: np.ndarray,
    distances: np.ndarray,
    starts: np.ndarray,
    flats: np.ndarray,
    senders: np.ndarray,
    out_distance: np.ndarray,
    out_start: np.ndarray,
    out_flat: np.ndarray,
    out_predecessor: np.ndarray,
) -> None:
    """Vertices leave the heap by distance and then by `flat`, so each sends at most once."""
    room = len(offered) + len(ends)
    nearest, waiting, size = np.empty(room), np.empty(room, np.int64), 0

    def offer(to: int, distance: float, start: float, flat: int, sender: int, size: int) -> int:
        tied = distance == out_distance[to]
        if not tied or (start, flat, sender) < (out_start[to], out_flat[to], out_predecessor[to]):
            if (not tied or flat < out_flat[to]) and to < len(keys):
                size = heap.push(nearest, waiting, size, distance, flat << 32 | to)
            out_distance[to], out_start[to] = distance, start
            out_flat[to], out_predecessor[to] = flat, sender
        return size

    for i, to in enumerate(offered):
        if distances[i] <= out_distance[to]:
            size = offer(to, distances[i], starts[i], flats[i], senders[i], size)
    while size:
        start, entry, size = heap.pop(nearest, waiting, size)
        flat, at = entry >> 32, np.uint32(entry & 0xFFFFFFFF)
        if start == out_distance[at] and flat == out_flat[at]:
            for edge in range(offsets[at], offsets[at + 1]):
                to, distance = places[ends[edge]], start + (1 if weights is None else weights[edge])
                if distance <= out_distance[to]:
                    size = offer(
                        to, distance, start, (flat + 1) * (distance == start), keys[at], size
                    )
