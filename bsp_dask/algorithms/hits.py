"""HITS: good hubs link to good authorities (Kleinberg, 1999).

With the adjacency matrix A, the authorities are the eigenvector of the largest eigenvalue of AᵀA,
and the hubs are A times those. Weights are strengths, and must be finite and not negative.

The method is power iteration from equal authorities, three supersteps for each iteration.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.spectral.iteration import FLOAT, Steps, scale_of
from bsp_dask.algorithms.common.spectral.power import PowerIteration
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
def hits(
    graph: Graph,
    *,
    tolerance: float = 1e-9,
    iterations: int | None = None,
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Score hubs by the authorities that they link to, and the reverse, with weights as strengths.

    Parameters
    ----------
    tolerance : float
        Stop when the estimated error of all authorities is less than this.
    iterations : int, optional
        Iterate exactly this often instead.

    Returns
    -------
    dask.dataframe.DataFrame
        The columns ``hub`` and ``authority``, each of which sums to 1, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 1, 2], "dst": [2, 3, 3]}))
    >>> hits(graph).compute().round(3).to_dict("list")
    {'hub': [0.618, 0.382, 0.0], 'authority': [0.0, 0.382, 0.618]}
    """
    require_graph(graph)
    program = Hits(tolerance, iterations, graph.directed)
    graph.require_weights()
    scores = run(graph, program, **options).select("hub", "score")
    return scores.rename(columns={"score": "authority"})


@dataclass(frozen=True)
class Hits(PowerIteration):
    state = PowerIteration.state | {"hub": 0.0}
    symmetric = True  # as AᵀA is

    def iterate(self, heaviest: float) -> Master:
        yield Call(self.start)
        if heaviest:
            yield from self.converge()
        yield from self.normalize("score", 1)
        yield Call(self.ask_for_hubs)
        yield Call(self.score_hubs)
        yield from self.normalize("hub", 1)

    def send(self, v: Batch, values: np.ndarray) -> None:
        self.multiply(v, values, "in")

    def product(self) -> Steps:
        yield Call(self.relay)
        return (yield from super().product())

    @phase(sends=FLOAT)
    def relay(self, v: Batch, hub: np.ndarray) -> None:
        self.multiply(v, hub * scale_of(v.aggregates["heaviest"]))

    @phase(sends=FLOAT)
    def ask_for_hubs(self, v: Batch, _: None) -> None:
        self.send(v, v["score"])

    @phase()
    def score_hubs(self, v: Batch, hub: np.ndarray) -> None:
        v["hub"] = hub if v.aggregates["heaviest"] else v["score"]
