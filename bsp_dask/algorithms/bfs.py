"""Breadth-first search: each vertex's number of hops from the nearest source, along out-edges.

Weights play no part. The predecessor is the smallest id among the neighbours one hop nearer.

The first `SHALLOW_LEVELS` levels take one superstep each, so each vertex sends only once. Most
graphs end there. After that, each partition searches as far as it can along its own edges, and
corrects its depths when a shorter path arrives. The search then takes one superstep each time a
path crosses between partitions, instead of one for each level.
"""

from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.algorithms.common.sources import Sources, among, checked_sources
from bsp_dask.graph import Graph
from bsp_dask.pregel import Batch, Call, Id, Key, Master, Min, Program, phase, require_graph, run

STEP = Min(depth="int64", via=Key)
UNREACHED = np.iinfo(np.int64).max
SHALLOW_LEVELS = 8


def bfs(
    graph: Graph, *, source: Sources, max_depth: int | None = None, **options: Any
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
    depth = result["depth"].astype("Int64").mask(result["depth"] == UNREACHED)
    return result.assign(depth=depth)[["depth", "predecessor"]]


@dataclass(frozen=True)
class Bfs(Program):
    sources: tuple[Id, ...]
    max_depth: int | None = None

    state = {"depth": UNREACHED, "predecessor": Key}

    def master(self) -> Master:
        totals = yield Call(self.start)
        while not totals.halted:
            totals = yield Call(self.visit if totals.superstep < SHALLOW_LEVELS else self.explore)

    @phase(sends=STEP)
    def start(self, v: Batch, _: dict[str, np.ndarray]) -> None:
        self._reach(v, among(v, self.sources), 0)

    @phase(sends=STEP)
    def visit(self, v: Batch, best: dict[str, np.ndarray]) -> None:
        nearer = best["depth"] < v["depth"]
        tied = (best["depth"] == v["depth"]) & (best["via"] < v["predecessor"])
        v["predecessor"] = np.where(nearer | tied, best["via"], v["predecessor"])
        self._reach(v, nearer, best["depth"])

    @phase(sends=STEP, local=True)
    def explore(self, v: Batch, best: dict[str, np.ndarray]) -> None:
        self.visit(v, best)

    def _reach(self, v: Batch, reached: np.ndarray, depth: np.ndarray | int) -> None:
        v["depth"] = np.where(reached, depth, v["depth"])
        if self.max_depth is not None:
            reached = reached & (depth < self.max_depth)
        v.send_to_neighbors(depth=depth + 1, via=v.keys, where=reached)
        v.vote_to_halt()
