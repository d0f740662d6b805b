"""Katz centrality: the walks that end at a vertex, where each step counts `alpha` (Katz, 1953).

The scores solve x = alpha·Aᵀx + beta. Weights are strengths, and must be finite and not negative.
The method adds up the series beta + alpha·Aᵀbeta + ..., two supersteps for each term. It converges
if alpha is below 1 / λ, where λ is the largest eigenvalue of the adjacency matrix A.

Growing terms do not prove that it diverges: in a graph without cycles they can grow and then end.
The proof is a vector z of 0 or more with alpha·Aᵀz ≥ z (Collatz and Wielandt), or in an undirected
graph with alpha·zᵀAz ≥ zᵀz (Rayleigh). While convergence is slow, recent terms are tried as z.
"""

import math
import sys
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context, Decimal
from numbers import Real
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.parameters import check_factor
from bsp_dask.algorithms.common.sources import Table, shares_of, weights_by_id
from bsp_dask.algorithms.common.spectral.iteration import (
    FLOAT,
    LARGEST,
    MAX_ITERATIONS,
    NEGLIGIBLE,
    Convergence,
    Iteration,
    scale_of,
)
from bsp_dask.errors import Error, NotConverged
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Batch,
    Call,
    Id,
    Master,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

FIRST_CHECK = 8  # the first term at which divergence is checked, and then at each doubling
BOUNDING_ROUNDS = 24  # of power iteration, to suggest an alpha
BORDERLINE = 1e-12  # an alpha this near 1 / λ counts as reaching it


@checks_options
def katz(
    graph: Graph,
    *,
    alpha: float = 0.1,
    beta: float | Mapping[Id, float] | Table = 1.0,
    tolerance: float = 1e-9,
    iterations: int | None = None,
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Score vertices by the walks that end at them, with weights as strengths.

    Parameters
    ----------
    alpha : float
        What each step of a walk counts. It must be below 1 over the graph's largest eigenvalue.
    beta : float, dict, Series or DataFrame
        What a walk counts for starting at each id. Ids that are left out get 0.
    tolerance : float
        Stop when the estimated relative error of each score is less than this.
    iterations : int, optional
        Count the walks of up to this many steps instead, with any alpha.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``katz``, whose squares sum to 1, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1], "dst": [2]}))
    >>> katz(graph, alpha=1 / 3).compute()["katz"].round(6).to_dict()
    {1: 0.6, 2: 0.8}
    """
    require_graph(graph)
    check_factor("alpha", alpha)
    if isinstance(beta, Real) and not 0 < float(beta) < math.inf:
        raise Error(f"beta must be finite and above 0, but is {beta}.")
    # One beta for all ids cancels when the scores are normalised.
    by_id = None if isinstance(beta, Real) else weights_by_id(graph, beta, "beta")
    program = Katz(tolerance, iterations, graph.directed, float(alpha), by_id)
    graph.require_weights()
    return run(graph, program, **options).select("score").rename(columns={"score": "katz"})


@dataclass(frozen=True)
class Katz(Iteration):
    alpha: float = 0.1
    beta: Mapping[Id, float] | None = None

    state = Iteration.state | {"term": 0.0, "witness": 0.0}  # the witness is the vector z

    def iterate(self, heaviest: float) -> Master:
        scale, convergence = scale_of(heaviest), Convergence(self.tolerance)
        check, checked_change = FIRST_CHECK, 0.0
        yield Call(self.start)
        for iteration in self.numbered_iterations():
            norm = (yield Call(self.receive)).aggregates["norm"]
            powers = _powers(self.alpha, scale, norm)
            added = yield Call(self.add, anchor=convergence.needs_anchor, **powers)
            totals = added.aggregates
            if self.iterations is not None:
                continue
            reached = convergence.is_reached(totals["max_change"], totals["max_drift"])
            added.record("error", convergence.error(totals["max_change"]), target=self.tolerance)
            if reached:
                break
            if iteration == MAX_ITERATIONS:
                yield from self._refuse(scale, f"has not converged in {iteration:,} iterations")
            if iteration == check:
                slow = totals["max_change"] > checked_change / 4
                if slow and (yield from self._diverges(scale, rounds=check // 2)):
                    yield from self._refuse(scale, "diverges")
                check, checked_change = 2 * check, totals["max_change"]
        yield from self.normalize("score", 2)

    @phase(sends=FLOAT)
    def start(self, v: Batch, _: None) -> None:
        v["score"] = v["term"] = shares_of(v, self.beta)
        self.multiply(v, v["term"])

    @phase(sends=FLOAT, aggregates={"max_change": LARGEST, "max_drift": LARGEST})
    def add(self, v: Batch, _: None, factor: float, up: int, down: int, anchor: bool) -> None:
        v["anchor"] = np.ldexp(v["score"] if anchor else v["anchor"], -down)
        v["term"] = np.ldexp(v["product"] * factor, up - down)
        v["score"] = np.ldexp(v["score"], -down) + v["term"]
        v["witness"] = np.ldexp(v["witness"], -down) + v["term"]
        size = v["score"] + NEGLIGIBLE
        v.aggregate(max_change=v["term"] / size, max_drift=(v["score"] - v["anchor"]) / size)
        self.multiply(v, v["term"])

    # Divergence

    def _diverges(self, scale: float, rounds: int) -> Generator[Call, Any, bool]:
        """Start from the terms since the last try, and drop the vertices at which they shrink."""
        least = (1 - BORDERLINE) * scale / self.alpha
        yield Call(self.propose)
        for _ in range(rounds):
            totals = (yield Call(self.prune, least=least)).aggregates
            if not totals["kept"]:
                break
            if not totals["dropped"] or (not self.directed and totals["surplus"] >= 0):
                return True
        yield Call(self.go_on)
        return False

    def _refuse(self, scale: float, fault: str) -> Master:
        """No eigenvalue exceeds the greatest growth of a positive vector in one product."""
        growth = sys.float_info.max
        yield Call(self.start_bound)
        for _ in range(BOUNDING_ROUNDS):
            growth = (yield Call(self.bound, growth=growth)).aggregates["max_growth"]
        usable = Context(2, ROUND_DOWN).divide(Decimal("0.9") * Decimal(scale), Decimal(growth))
        raise NotConverged(
            f"Katz centrality {fault} with alpha={self.alpha:g}, which must be below 1 over the "
            f"graph's largest eigenvalue. Use alpha={float(usable):g} or less, or ask for a number "
            "of iterations to count only walks of up to that length."
        )

    @phase(sends=FLOAT)
    def propose(self, v: Batch, _: Any) -> None:
        self.multiply(v, v["witness"])

    @phase(sends=FLOAT, aggregates={"surplus": FLOAT, "kept": FLOAT, "dropped": FLOAT})
    def prune(self, v: Batch, product: np.ndarray, least: float) -> None:
        witness = v["witness"]
        surplus = product - least * witness
        kept = (surplus >= 0) & (witness > NEGLIGIBLE)
        v.aggregate(surplus=surplus * witness, kept=witness * kept, dropped=witness * ~kept)
        v["witness"] = witness * kept
        self.multiply(v, v["witness"])

    @phase(sends=FLOAT)
    def go_on(self, v: Batch, _: Any) -> None:
        v["witness"] = np.zeros(len(v))
        self.multiply(v, v["term"])

    @phase(sends=FLOAT)
    def start_bound(self, v: Batch, _: Any) -> None:
        v["witness"] = np.ones(len(v))
        self.multiply(v, v["witness"])

    @phase(sends=FLOAT, aggregates={"max_growth": LARGEST})
    def bound(self, v: Batch, product: np.ndarray, growth: float) -> None:
        v.aggregate(max_growth=product / v["witness"])
        v["witness"] = v["witness"] + product / growth
        self.multiply(v, v["witness"])


def _powers(alpha: float, scale: float, norm: float) -> dict[str, Any]:
    """alpha / scale as factor·2**up, and the halvings of all scores that keep the term below 1."""
    factor, up = math.frexp(alpha)
    up -= int(math.log2(scale))
    down = max(0, up + math.frexp(norm)[1]) if factor and norm else 0
    return {"factor": factor, "up": up, "down": down}
