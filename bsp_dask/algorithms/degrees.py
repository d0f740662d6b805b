"""Degrees: how many edges end and start at each vertex, in two supersteps.

Parallel edges each count, and weights do not. A loop has two ends, so it adds 2 to `degree`.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.programs import is_loop
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Batch,
    Call,
    Master,
    Program,
    RunOptions,
    Sum,
    checks_options,
    phase,
    run,
)


@checks_options
def degrees(graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Count the edges at each vertex.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns ``in_degree``, ``out_degree`` and their sum ``degree``, indexed by ``id``. In an
        undirected graph all three are the degree.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 1], "dst": [2, 3]}))
    >>> degrees(graph).compute().loc[1].to_dict()
    {'in_degree': 0, 'out_degree': 2, 'degree': 2}
    """
    return run(graph, Degrees(), **options).select(*Degrees.state)


@dataclass(frozen=True)
class Degrees(Program):
    state = {"in_degree": 0, "out_degree": 0, "degree": 0}

    def master(self) -> Master:
        yield Call(self.announce)
        yield Call(self.count)

    @phase(sends=Sum("int64"))
    def announce(self, v: Batch, _: np.ndarray) -> None:
        # Messages count the in-edges without building the reversed edges.
        v.send_to_neighbors(1)

    @phase()
    def count(self, v: Batch, arrived: np.ndarray) -> None:
        if v.directed:
            v["in_degree"], v["out_degree"] = arrived, v.degree()
            v["degree"] = v["in_degree"] + v["out_degree"]
        else:
            edges = v.edges()
            loops = np.bincount(edges.owner[is_loop(v, edges)], minlength=len(v))
            v["in_degree"] = v["out_degree"] = v["degree"] = arrived + loops
