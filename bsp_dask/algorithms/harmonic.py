"""Harmonic centrality: the sum of the inverse distances to a vertex from all others.

A vertex adds nothing if it has no path there, or one of length zero. A sample's sum is scaled up to
all other vertices, which gives an unbiased estimate.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.many_sources.centrality import DistanceSums
from bsp_dask.graph import Graph
from bsp_dask.pregel import Batch, RunOptions, checks_options, require_graph, run


@checks_options
def harmonic(
    graph: Graph, *, samples: int | None = None, seed: int = 0, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Score each vertex by the sum of its inverse distances from the others.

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
        The column ``harmonic``, indexed by ``id``. It is not normalised.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2], "dst": [2, 3]}))
    >>> harmonic(graph).compute()["harmonic"].to_dict()
    {1: 0.0, 2: 1.0, 3: 1.5}
    """
    require_graph(graph)
    program = Harmonic(samples, seed)
    graph.require_weights()
    return run(graph, program, **options).select("harmonic")


@dataclass(frozen=True)
class Harmonic(DistanceSums):
    name = "harmonic"
    state = DistanceSums.state | {name: 0.0}

    def term(self, distances: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            return np.where(distances > 0, 1 / distances, 0)

    def score(self, v: Batch, sources: np.ndarray) -> np.ndarray:
        others = v.num_vertices - 1
        return v["total"] * (others / sources if others else 1)
