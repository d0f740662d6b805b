"""The minimum or maximum spanning forest: a tree for each connected component.

Direction is ignored. Weights may be negative or infinite, but not missing. Of two edges with equal
weights the one with the smaller ids is preferred, so the forest is unique.

The method is Borůvka's, in `common/forest.py`. It takes O(log² n) supersteps for any shape.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.forest import Forest
from bsp_dask.algorithms.common.results import edges_of
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import Call, Master, RunOptions, checks_options, require_graph, run


@checks_options
def spanning_forest(
    graph: Graph, *, maximum: bool = False, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Find the lightest set of edges that connects each component, ignoring direction.

    Parameters
    ----------
    maximum : bool
        Find the heaviest such set, as suits weights that are match scores.

    Returns
    -------
    dask.dataframe.DataFrame
        A row for each edge of the forest: ``src``, which is the smaller id, ``dst`` and ``weight``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3], "dst": [2, 3, 1], "weight": [5, 9, 7]}))
    >>> spanning_forest(graph).compute()
       src  dst  weight
    0    1    2     5.0
    1    1    3     7.0
    """
    require_graph(graph)
    if not isinstance(maximum, bool | np.bool_):
        raise Error(f"maximum must be True or False, not {maximum!r}.")
    graph = graph.sized_for(bytes_per_neighbor=160, direction="out")
    return edges_of(run(graph, SpanningForest(bool(maximum)), **options), graph)


@dataclass(frozen=True)
class SpanningForest(Forest):
    maximum: bool = False

    def master(self) -> Master:
        yield from self.grow((yield Call(self.collect)))
        yield from self.publish()
