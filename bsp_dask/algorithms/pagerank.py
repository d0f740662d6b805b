"""PageRank: the share of its time that a random surfer spends at each vertex.

The surfer follows an out-edge, chosen in proportion to its weight, with probability `damping`.
Otherwise, and always from a vertex whose out-weight is zero, it jumps to a vertex drawn from
`personalization`. Weights must be finite and not negative.

The method is power iteration from the uniform ranks, a superstep for each iteration. The L1 change
shrinks by `damping` each time, so there are at most log(tolerance / 2) / log(damping) + 3
supersteps.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.algorithms.common.sources import Table, shares_of, weights_by_id
from bsp_dask.errors import Error, NotConverged
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Batch,
    Call,
    Edges,
    Id,
    Master,
    Program,
    RunOptions,
    Sum,
    checks_options,
    phase,
    require_graph,
    run,
)

TOTALS = {"change": Sum("float64"), "dangling": Sum("float64")}
# Without damping nothing bounds the iterations: a periodic graph oscillates for ever.
UNDAMPED_ITERATIONS = 1000
# Dividing a rank by an out-weight beyond these bounds could overflow or underflow.
LIGHTEST, HEAVIEST = 1e-150, 1e150
EXTREME = -1.0  # the `share` of a vertex with such an out-weight


@checks_options
def pagerank(
    graph: Graph,
    *,
    damping: float = 0.85,
    tolerance: float = 1e-9,
    iterations: int | None = None,
    personalization: Mapping[Id, float] | Table | None = None,
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Rank vertices by the links that lead to them.

    Parameters
    ----------
    damping : float
        The probability of following an edge rather than jumping.
    tolerance : float
        Stop when the ranks change by less than this in all.
    iterations : int, optional
        Iterate exactly this often instead.
    personalization : dict, Series or DataFrame, optional
        Jump to these ids, in proportion to their weights, rather than to all alike.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``pagerank``, which sums to 1, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1], "dst": [2]}))
    >>> pagerank(graph).compute()["pagerank"].round(6).to_dict()
    {1: 0.350877, 2: 0.649123}
    """
    require_graph(graph)
    if not 0 <= damping <= 1:
        raise Error(f"damping must lie between 0 and 1, not {damping}.")
    if not tolerance > 0:
        raise Error(f"tolerance must be above 0, not {tolerance}.")
    if iterations is not None:
        check_count("iterations", iterations)
    if personalization is not None:
        personalization = weights_by_id(graph, personalization, "personalization")
    graph.require_weights()
    program = PageRank(damping, tolerance, iterations, personalization)
    return run(graph, program, **options).select("pagerank")


@dataclass(frozen=True)
class PageRank(Program):
    damping: float = 0.85
    tolerance: float = 1e-9
    iterations: int | None = None
    personalization: Mapping[Id, float] | None = None

    # `share` is the part of its rank that a vertex sends for each unit of weight, or EXTREME.
    state = {"pagerank": 0.0, "share": 0.0, "jump": 0.0}

    def master(self) -> Master:
        totals = yield Call(self.start)
        target = self.tolerance if self.iterations is None else None
        for iteration in count(1) if self.iterations is None else range(self.iterations):
            jumping = 1 - self.damping + self.damping * totals.aggregates["dangling"]
            totals = yield Call(self.spread, jumping=jumping)
            change = totals.aggregates["change"]
            totals.record("change", change, target=target)
            if self.iterations is None and self._converged(change, iteration):
                return

    @phase(sends=Sum("float64"), aggregates=TOTALS)
    def start(self, v: Batch, _: np.ndarray) -> None:
        out_weight = v.degree(weighted=True)
        ordinary = (out_weight > LIGHTEST) & (out_weight < HEAVIEST)
        share = np.where(out_weight > 0, EXTREME, 0)
        v["share"] = np.divide(1, out_weight, out=share, where=ordinary)
        v["jump"] = shares_of(v, self.personalization)
        self._set_and_send(v, np.full(len(v), 1 / v.num_vertices))

    @phase(sends=Sum("float64"), aggregates=TOTALS)
    def spread(self, v: Batch, mass: np.ndarray, jumping: float) -> None:
        self._set_and_send(v, jumping * v["jump"] + self.damping * mass)

    def _set_and_send(self, v: Batch, rank: np.ndarray) -> None:
        v.aggregate(change=abs(rank - v["pagerank"]), dangling=rank * (v["share"] == 0))
        v["pagerank"] = rank
        if v["share"].min() == EXTREME:
            edges = v.edges()
            v.send(rank[edges.owner] * _probabilities(edges), keys=edges.keys)
        else:
            v.send_to_neighbors(rank * v["share"], times="weight")

    def _converged(self, change: float, iteration: int) -> bool:
        if change < self.tolerance:
            return True
        # Once theory puts the change far below the tolerance, what is left is rounding.
        hopeless = self.damping ** (iteration - 1) < self.tolerance / 1000
        oscillating = self.damping == 1 and iteration >= UNDAMPED_ITERATIONS
        if hopeless or oscillating or math.isnan(change):
            raise NotConverged(
                f"PageRank still changed by {change:.3g} after {iteration} iterations. Raise the "
                "tolerance, lower the damping, or ask for a number of iterations."
            )
        return False


def _probabilities(edges: Edges) -> np.ndarray:
    """Each edge's part of its vertex's out-weight, for weights of any magnitude."""
    heaviest = np.zeros(len(edges.offsets) - 1)
    np.maximum.at(heaviest, edges.owner, edges["weight"])
    relative = edges["weight"] / np.where(heaviest > 0, heaviest, 1)[edges.owner]
    return relative / np.maximum(np.bincount(edges.owner, relative), 1)[edges.owner]
