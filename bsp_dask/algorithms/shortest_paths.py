"""Shortest paths: each vertex's distance from the nearest source, and the step before it.

Weights must be finite and not negative. Without any, every edge weighs 1.

The method is Bellman-Ford. Each partition relaxes its own edges until no distance changes, so the
search takes one superstep each time a shortest path crosses between partitions.

Predecessors are chosen after the distances are final. Earlier, rounding could make an outdated
distance tie with the final one, and the result would depend on the partitioning. Among the last
edges of its shortest paths, a vertex takes the one that starts nearest to the sources, then the
smallest id. A flat edge, such as one of weight zero, adds nothing to the distance. If all the
candidates are flat, the vertex takes the path that ends in the fewest, so no cycle forms.
"""

from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np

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
    Sum,
    phase,
    require_graph,
    run,
)

Fields = dict[str, np.ndarray]
FLAT = Min(distance="float64", flat="float64", via=Key)


def shortest_paths(graph: Graph, *, source: Sources, **options: Any) -> dd.DataFrame:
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
    return run(graph, program, **options).vertices[["distance", "predecessor"]]


@dataclass(frozen=True)
class ShortestPaths(Program):
    sources: tuple[Id, ...]

    # `flat` counts the flat edges at the end of a vertex's path.
    state = {"distance": np.inf, "predecessor": Key, "flat": np.inf}

    def master(self) -> Master:
        totals = yield Call(self.start)
        while not totals.halted:
            totals = yield Call(self.relax)
        yield Call(self.offer, wake=True)
        if (yield Call(self.choose)).aggregates["undecided"]:
            totals = yield Call(self.offer_flat, wake=True)
            while not totals.halted:
                totals = yield Call(self.choose_flat)

    @phase(sends=Min("float64"))
    def start(self, v: Batch, _: np.ndarray) -> None:
        source = among(v, self.sources)
        v["distance"] = v["flat"] = np.where(source, 0, np.inf)
        v.send_to_neighbors(0.0, plus="weight", where=source)
        v.vote_to_halt()

    @phase(sends=Min("float64"), local=True)
    def relax(self, v: Batch, distance: np.ndarray) -> None:
        shorter = distance < v["distance"]
        v["distance"] = np.minimum(distance, v["distance"])
        v.send_to_neighbors(distance, plus="weight", where=shorter)
        v.vote_to_halt()

    @phase(sends=Min(distance="float64", start="float64", via=Key))
    def offer(self, v: Batch, _: np.ndarray) -> None:
        own = v["distance"]
        v.send_to_neighbors(distance=own, start=own, via=v.keys, plus="weight", where=own < np.inf)
        v.vote_to_halt()

    @phase(aggregates={"undecided": Sum("int64")})
    def choose(self, v: Batch, best: Fields) -> None:
        if (overflowed := np.isinf(v["distance"])).any():
            raise Error(
                f"The distance to {v.ids[overflowed].tolist()[0]!r} is too large for a float. "
                "Divide the weights by a constant."
            )
        rises = best["start"] < v["distance"]
        v["predecessor"] = np.where(rises, best["via"], -1)
        v["flat"] = np.where(rises, 0, v["flat"])
        v.aggregate(undecided=v["flat"] > 0)
        v.vote_to_halt()

    @phase(sends=FLAT)
    def offer_flat(self, v: Batch, _: None) -> None:
        self._extend(v, v["flat"] == 0)

    @phase(sends=FLAT, local=True)
    def choose_flat(self, v: Batch, best: Fields) -> None:
        tight = best["distance"] == v["distance"]
        fewer = tight & (best["flat"] < v["flat"])
        tied = tight & (best["flat"] == v["flat"]) & (best["via"] < v["predecessor"])
        v["predecessor"] = np.where(fewer | tied, best["via"], v["predecessor"])
        v["flat"] = np.where(fewer, best["flat"], v["flat"])
        self._extend(v, fewer)

    def _extend(self, v: Batch, where: np.ndarray) -> None:
        v.send_to_neighbors(
            distance=v["distance"], flat=v["flat"] + 1, via=v.keys, plus="weight", where=where
        )
        v.vote_to_halt()
