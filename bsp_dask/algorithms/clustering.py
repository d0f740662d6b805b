"""The local clustering coefficient: how many of the possible edges join a vertex's neighbours.

A vertex has k distinct neighbours, along edges of either direction. Its coefficient is the number
of ordered pairs of them that an edge joins, over k(k - 1), or 0 if k < 2. An undirected edge joins
both ways. Weights, loops and repeats are ignored. This is LCC in LDBC Graphalytics.

Each such pair closes a triangle, so the method and the supersteps are those of `triangles`, with
one superstep more.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.triangles import Triangles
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


@checks_options
def clustering(graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Measure how close each vertex's neighbours are to a clique.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``clustering``, from 0 to 1, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 3], "dst": [2, 3, 1, 4]}), directed=False)
    >>> clustering(graph).compute()["clustering"].round(3).to_dict()
    {1: 1.0, 2: 1.0, 3: 0.333, 4: 0.0}
    """
    require_graph(graph)
    graph = graph.sized_for(bytes_per_neighbor=16)
    return run(graph, Clustering(), **options).select("clustering")


@dataclass(frozen=True)
class Clustering(Triangles):
    each_way: bool = True

    state = Triangles.state | {"clustering": 0.0}

    def master(self) -> Master:
        yield from super().master()
        yield Call(self.divide)

    @phase()
    def divide(self, v: Batch, _: None) -> None:
        k = v["neighbors"].astype(np.float64)
        v["clustering"] = v["triangles"] / np.maximum(k * (k - 1), 1)
