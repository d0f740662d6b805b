"""Closeness centrality: the inverse of the mean distance to a vertex from those that reach it.

It is multiplied by the share of the other vertices that do (Wasserman and Faust, 1994), so that a
small component does not score high. A sample estimates both factors (Eppstein and Wang, 2001).
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.many_sources.centrality import DistanceSums
from bsp_dask.graph import Graph
from bsp_dask.pregel import Batch, RunOptions, checks_options, require_graph, run


@checks_options
def closeness(
    graph: Graph, *, samples: int | None = None, seed: int = 0, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Score each vertex by its mean distance from the others.

    Weights are lengths, and must be finite and not negative. In a directed graph, paths lead to the
    vertex, as in NetworkX.

    Parameters
    ----------
    samples : int, optional
        Estimate it from this many random sources. By default every vertex is a source.
    seed : int
        Chooses the sample.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``closeness``, indexed by ``id``. It is 0 if no other vertex reaches this one.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2], "dst": [2, 3]}), directed=False)
    >>> closeness(graph).compute()["closeness"].round(2).to_dict()
    {1: 0.67, 2: 1.0, 3: 0.67}
    """
    require_graph(graph)
    program = Closeness(samples, seed)
    graph.require_weights()
    return run(graph, program, **options).select("closeness")


@dataclass(frozen=True)
class Closeness(DistanceSums):
    name = "closeness"
    state = DistanceSums.state | {name: 0.0}

    def term(self, distances: np.ndarray) -> np.ndarray:
        return distances

    def score(self, v: Batch, sources: np.ndarray) -> np.ndarray:
        inverse_mean = np.where(v["total"] > 0, v["reached"] / v["total"], 0)
        return inverse_mean * (v["reached"] / sources) if v.num_vertices > 1 else inverse_mean
