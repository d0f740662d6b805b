"""Breadth-first search: each vertex's number of hops from the nearest source, along out-edges.

Weights play no part. The predecessor is the smallest id among the neighbours one hop nearer.

The first `SHALLOW_LEVELS` levels take one superstep each, so each vertex sends only once. Most
graphs end there. The engine pulls a large level's messages, and stops at each vertex's first one.

After that, each partition searches as far as it can along its own edges, and corrects its depths
when a shorter path arrives. That takes one superstep each time a path crosses between partitions.
As soon as the vertices whose depth may still change are few enough, one task finishes the search.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.algorithms.common.search import Paths, search, until_settled
from bsp_dask.algorithms.common.sources import Sources, among, checked_sources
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
    checks_options,
    phase,
    require_graph,
    run,
)

PATH = Min(depth="int64", predecessor=Key)
NEAREST = {"nearest": Min("int64")}
UNREACHED = np.iinfo(np.int64).max
SHALLOW_LEVELS = 8


@checks_options
def bfs(
    graph: Graph, *, source: Sources, max_depth: int | None = None, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Count the hops from a source to every vertex.

    Parameters
    ----------
    source : id, list of ids, Series of ids, or DataFrame with an ``id``
        Where the search starts. With several, each vertex gets its depth from the nearest.
    max_depth : int, optional
        Leave the vertices beyond this many hops unreached.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns ``depth``, which is null where the search did not reach, and ``predecessor``,
        which is null there and at the sources, indexed by ``id``. `path` turns it into a route.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 4], "dst": [2, 3, 3]}))
    >>> bfs(graph, source=1).compute()["depth"].to_dict()
    {1: 0, 2: 1, 3: 2, 4: None}
    """
    require_graph(graph)
    if max_depth is not None:
        check_count("max_depth", max_depth)
    result = run(graph, Bfs(checked_sources(graph, source), max_depth), **options).vertices
    return result.map_partitions(_with_nulls, enforce_metadata=False)


def _with_nulls(part: pd.DataFrame) -> pd.DataFrame:
    values = part["depth"].to_numpy(copy=True)  # pandas' own view is read-only
    depth = pd.arrays.IntegerArray(values, values == UNREACHED)
    return pd.DataFrame({"depth": depth, "predecessor": part["predecessor"]}, copy=False)


@dataclass(frozen=True)
class Bfs(Program):
    sources: tuple[Id, ...]
    max_depth: int | None = None

    state = {"depth": UNREACHED, "predecessor": Key}
    revision = 2

    def master(self) -> Master:
        totals = yield Call(self.start)
        while totals.messages and totals.superstep < SHALLOW_LEVELS:
            totals = yield Call(self.visit)
        if totals.messages:
            totals = yield Call(self.go_deep, wake=True)
            yield from until_settled(totals, self.explore, self.finish)

    @phase(sends=Min(Key))
    def start(self, v: Batch, _: np.ndarray) -> None:
        self._reach(v, among(v, self.sources))

    @phase(sends=Min(Key))
    def visit(self, v: Batch, sender: np.ndarray) -> None:
        new = v["depth"] == UNREACHED
        v["predecessor"] = np.where(new, sender, v["predecessor"])
        self._reach(v, new)

    def _reach(self, v: Batch, new: np.ndarray) -> None:
        v["depth"] = np.where(new, v.superstep, v["depth"])
        if v.superstep != self.max_depth:
            v.send_to_neighbors(v.keys, where=new)
        v.vote_to_halt()

    @phase(sends=PATH, aggregates=NEAREST)
    def go_deep(self, v: Batch, sender: np.ndarray) -> None:
        """Each vertex of the next level offers itself its path."""
        unreached = v["depth"] == UNREACHED
        v.send(depth=v.superstep, predecessor=sender, keys=v.keys, where=unreached & v.received)
        v.aggregate(nearest=v.superstep)
        v.vote_to_halt(~unreached)

    @phase(sends=PATH, aggregates=NEAREST)
    def explore(self, v: Batch, offers: Paths) -> None:
        limit = UNREACHED if self.max_depth is None else min(self.max_depth, UNREACHED)
        search(v, offers, {"depth": UNREACHED, "predecessor": -1}, _breadth_first, int(limit))

    @phase(sends=PATH, aggregates=NEAREST, serial=True)
    def finish(self, v: Batch, offers: Paths) -> None:
        self.explore(v, offers)
        v.vote_to_halt()


@unchecked_kernel
def _breadth_first(
    offsets: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    keys: np.ndarray,
    limit: int,
    offered: np.ndarray,
    depths: np.ndarray,
    senders: np.ndarray,
    out_depth: np.ndarray,
    out_predecessor: np.ndarray,
) -> None:
    """Level by level. Each offer joins the queue when the search has come to its depth."""
    queue, head, tail = np.empty(len(keys), np.int32), 0, 0

    def offer(to: int, depth: int, sender: int, tail: int) -> int:
        if depth < out_depth[to] and depth < limit and to < len(keys):
            queue[tail], tail = to, tail + 1
        if (depth, sender) < (out_depth[to], out_predecessor[to]):
            out_depth[to], out_predecessor[to] = depth, sender
        return tail

    order, taken = np.argsort(depths), 0
    while head < tail or taken < len(order):
        depth = out_depth[queue[head]] if head < tail else depths[order[taken]]
        while taken < len(order) and depths[order[taken]] == depth:
            tail = offer(offered[order[taken]], depth, senders[order[taken]], tail)
            taken += 1
        level, head = queue[head:tail], tail
        for at in level:
            for end in ends[offsets[at] : offsets[at + 1]]:
                tail = offer(places[end], depth + 1, keys[at], tail)
