"""Distances: a table of the shortest paths' lengths from each of some sources to some targets.

Each source has a search of its own, which ends at `max_distance`. If the graph fits in one task, it
also ends at the last target. If there are far fewer targets, the searches go backwards from those.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask import arrays
from bsp_dask.algorithms.common.many_sources.lists import as_matrix
from bsp_dask.algorithms.common.many_sources.program import ROWS, ManySources
from bsp_dask.algorithms.common.many_sources.rounds import spread
from bsp_dask.algorithms.common.many_sources.searches import Adjacency, search
from bsp_dask.algorithms.common.sources import Sources, checked_sources
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Batch,
    Call,
    Master,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

Rows = dict[str, np.ndarray]

REVERSAL_SEARCHES = 100  # reversing the edges takes no longer than this many searches


@checks_options
def distances(
    graph: Graph,
    *,
    sources: Sources,
    targets: Sources | None = None,
    max_distance: float | None = None,
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Find the distance from each source to each target.

    Weights are lengths, and must be finite and not negative. Without any, every edge has length 1.

    Parameters
    ----------
    sources : id, list of ids, Series of ids, or DataFrame with an ``id``
        Where paths start.
    targets : id, list of ids, Series of ids, or DataFrame with an ``id``, optional
        Where paths end. By default every vertex is a target.
    max_distance : float, optional
        Leave out the pairs that are further apart than this.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns ``source``, ``target`` and ``distance``, with a row for each pair that a path
        joins, in no particular order. A vertex is at distance 0 from itself.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 1], "dst": [2, 3, 3], "weight": [1, 1, 5]}))
    >>> table = distances(graph, sources=[1, 2], targets=3).compute()
    >>> table.sort_values("source").to_dict("list")
    {'source': [1, 2], 'target': [3, 3], 'distance': [2.0, 1.0]}
    """
    require_graph(graph)
    limit = np.inf if max_distance is None else max_distance
    if not (isinstance(limit, Real) and limit >= 0):
        raise Error(f"max_distance must be a number of 0 or more, not {max_distance!r}.")
    starts = graph.keys(checked_sources(graph, sources))
    ends = None if targets is None else graph.keys(checked_sources(graph, targets, "target"))
    graph.require_weights()
    names = {"source": "source", "target": "target"}
    if ends is not None and len(starts) > len(ends) + REVERSAL_SEARCHES:
        graph, starts, ends = graph.reverse() if graph.directed else graph, ends, starts
        names = {"source": "target", "target": "source"}
    last = run(graph, Distances(starts, ends, float(limit)), **options)
    rows = last.emitted.astype(dict.fromkeys(names, last.vertices.index.dtype))
    return rows.rename(columns=names)[[*ROWS]]


@dataclass(frozen=True)
class Distances(ManySources):
    sources: np.ndarray  # keys
    targets: np.ndarray | None
    max_distance: float

    @property
    def limit(self) -> float:
        return self.max_distance

    def count(self, vertices: int) -> int:
        return len(self.sources)

    def keys(self, vertices: int, start: int, stop: int) -> np.ndarray:
        return self.sources[spread(len(self.sources), start, stop)]

    def most_rows(self, vertices: int) -> int:
        return vertices if self.targets is None else len(self.targets)

    def search(self, graph: Adjacency, sources: np.ndarray) -> tuple[list[Rows], int]:
        is_target, tables, steps = self._is_target(np.arange(graph.size)), [], 0
        for found in search(graph, sources, self.limit, is_target):
            columns = found.sources[arrays.owners(found.offsets)], found.vertices, found.distances
            wanted = is_target[found.vertices]
            tables.append({name: column[wanted] for name, column in zip(ROWS, columns)})
            steps += found.steps
        return tables, steps

    def keep(self, v: Batch, results: list[list[Rows]]) -> None:
        for tables in filter(None, results):
            v.emit(**{name: np.concatenate([rows[name] for rows in tables]) for name in ROWS})
            v.aggregate(rows=[len(rows["source"]) for rows in tables])

    def keep_round(self, start: int, stop: int) -> Master:
        yield Call(self.emit_rows, start=start, stop=stop)

    @phase(emits=ROWS)
    def emit_rows(self, v: Batch, _: Any, start: int, stop: int) -> None:
        distance, sources = as_matrix(v, "distance"), self.keys(v.num_vertices, start, stop)
        at, source = np.nonzero((distance < np.inf) & self._is_target(v.keys)[:, None])
        v.emit(source=sources[source], target=v.keys[at], distance=distance[at, source])

    def _is_target(self, keys: np.ndarray) -> np.ndarray:
        return np.full(len(keys), True) if self.targets is None else np.isin(keys, self.targets)
