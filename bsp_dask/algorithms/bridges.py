"""Bridges: the links whose removal would split a connected component.

A link is a pair of vertices with at least one edge between them, in either direction. So a pair
that is listed twice can still be a bridge, and its weight is the greatest of its edges' weights.

The method is exact, and is in `common/bridge_search.py`. It takes O(log² n) supersteps for any
shape.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd

from bsp_dask.algorithms.common.bridge_search import BridgeSearch
from bsp_dask.algorithms.common.results import edges_of
from bsp_dask.graph import Graph
from bsp_dask.pregel import Call, Master, RunOptions, checks_options, require_graph, run


@checks_options
def bridges(graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Find the links that alone hold two parts of a component together.

    All edges between two vertices, in either direction, count as one link. Weights are strengths,
    and a link has the greatest weight of its edges.

    Returns
    -------
    dask.dataframe.DataFrame
        A row for each bridge: ``src``, which is the smaller id, ``dst`` and ``weight``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 3, 4], "dst": [2, 3, 1, 4, 3]}))
    >>> bridges(graph).compute()
       src  dst  weight
    0    3    4     1.0
    """
    require_graph(graph)
    graph = graph.sized_for(bytes_per_neighbor=240, direction="out")
    return edges_of(run(graph, Bridges(), **options), graph)


@dataclass(frozen=True)
class Bridges(BridgeSearch):
    def master(self) -> Master:
        yield from self.search((yield Call(self.collect)))
        yield from self.publish()
