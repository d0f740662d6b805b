"""Eigenvector centrality: a vertex scores in proportion to the scores of those that link to it.

The scores are the left eigenvector of the adjacency matrix's largest eigenvalue (Bonacich, 1972).
Weights are strengths, and must be finite and not negative.

The method is power iteration, two supersteps for each iteration. An iteration keeps a part of the
old scores, so that those of a bipartite or periodic graph do not oscillate. In a directed graph, a
vertex scores 0 unless a cycle leads to it. Plain products come first, and remove those vertices
layer by layer.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.spectral.iteration import FLOAT, MAX_ITERATIONS, NEGLIGIBLE, Steps
from bsp_dask.algorithms.common.spectral.power import PowerIteration
from bsp_dask.errors import NotConverged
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
def eigenvector(
    graph: Graph,
    *,
    tolerance: float = 1e-9,
    iterations: int | None = None,
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Score vertices by the scores of those that link to them, with weights as strengths.

    Parameters
    ----------
    tolerance : float
        Stop when the estimated error of all scores is less than this share of their sum.
    iterations : int, optional
        Iterate exactly this often instead.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``eigenvector``, whose squares sum to 1, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2], "dst": [2, 3]}), directed=False)
    >>> eigenvector(graph).compute()["eigenvector"].round(4).to_dict()
    {1: 0.5, 2: 0.7071, 3: 0.5}
    """
    require_graph(graph)
    program = Eigenvector(tolerance, iterations, graph.directed)
    graph.require_weights()
    return run(graph, program, **options).select("score").rename(columns={"score": "eigenvector"})


@dataclass(frozen=True)
class Eigenvector(PowerIteration):
    # At a half, no eigenvalue acts as a negative one, which momentum would amplify.
    steps = 0.8, 0.5

    def iterate(self, heaviest: float) -> Master:
        yield Call(self.start)
        if heaviest:
            if self.directed and self.iterations is None:
                yield from self._trim()
            yield from self.converge()
        yield from self.normalize("score", 2)

    def product(self) -> Steps:
        totals = yield from super().product()
        if not totals["norm"]:
            raise NotConverged(
                "The graph has no cycle, except any that weigh next to nothing, so its eigenvalues "
                "are all 0. Use katz or pagerank, or read the graph as undirected."
            )
        return totals

    def _trim(self) -> Master:
        remaining = None
        for _ in range(MAX_ITERATIONS):
            norm = (yield from self.product())["norm"]
            before, remaining = remaining, (yield Call(self.trim, norm=norm)).aggregates["scored"]
            if remaining == before:
                return

    @phase(sends=FLOAT, aggregates={"scored": FLOAT})
    def trim(self, v: Batch, _: None, norm: float) -> None:
        # The floor keeps a light cycle from underflowing while a heavy chain is trimmed.
        scored = np.sign(v["product"])
        v["score"] = v["ahead"] = np.maximum(v["product"] / norm, NEGLIGIBLE * scored)
        v.aggregate(scored=scored)
        self.send(v, v["ahead"])
