"""The eigenvector of the largest eigenvalue, by power iteration from equal scores.

Each iteration moves the scores, which sum to 1, towards their normalised product with the matrix.
Where convergence is slow and the matrix is symmetric, Nesterov's momentum takes about the square
root of the iterations. It restarts when it overshoots (O'Donoghue and Candès, 2015).

Every vector is a polynomial in the matrix, applied to equal scores. So where the largest eigenvalue
is repeated, the limit is that of plain power iteration.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bsp_dask.algorithms.common.spectral.iteration import (
    FLOAT,
    LARGEST,
    MAX_ITERATIONS,
    NEGLIGIBLE,
    Convergence,
    Iteration,
    Steps,
)
from bsp_dask.errors import NotConverged
from bsp_dask.pregel import Batch, Call, Master, phase

QUICK = 32  # the iterations after which convergence counts as slow
STEADY = 1e-6  # the relative growth below which a score or an eigenvalue has settled


@dataclass(frozen=True)
class PowerIteration(Iteration):
    state = Iteration.state | {"ahead": 0.0}  # the score plus momentum, which is multiplied next
    # The share of the way to the product that an iteration goes: at first, and once it is slow.
    steps: ClassVar[tuple[float, float]] = 1.0, 1.0

    @property
    def symmetric(self) -> bool:
        return not self.directed

    def send(self, v: Batch, values: np.ndarray) -> None:
        """Start the product of the matrix with the values."""
        self.multiply(v, values)

    def product(self) -> Steps:
        """Finish that product. Returns the aggregates, with its `norm`."""
        return (yield Call(self.receive)).aggregates

    def converge(self) -> Master:
        """Iterate from the scores that were sent last."""
        convergence, streak, norm = Convergence(self.tolerance), 0, 0.0
        for iteration in self.numbered_iterations():
            before, norm = norm, (yield from self.product())["norm"]
            slow = iteration > QUICK
            step, momentum = self.steps[slow], streak / (streak + 3)
            anchor = convergence.needs_anchor
            update = Call(self.update, norm=norm, step=step, momentum=momentum, anchor=anchor)
            updated = yield update
            totals = updated.aggregates
            streak = streak + 1 if slow and self.symmetric and totals["slope"] > 0 else 0
            # A score that is too small to show in the change may yet dominate, if it grows.
            steady = max(totals["max_growth"], abs(before / norm - 1)) < STEADY
            reached = convergence.is_reached(totals["change"], totals["drift"])
            updated.record("error", convergence.error(totals["change"]), target=self.tolerance)
            if reached and steady and self.iterations is None:
                return
        if self.iterations is None:
            raise NotConverged(
                f"The scores still changed by {totals['change']:.3g} after {MAX_ITERATIONS:,} "
                "iterations, because the graph's largest eigenvalues are almost equal in size. "
                "Ask for a number of iterations, or use katz or pagerank."
            )

    @phase(sends=FLOAT)
    def start(self, v: Batch, _: None) -> None:
        v["score"] = v["ahead"] = np.full(len(v), 1 / v.num_vertices)
        self.send(v, v["ahead"])

    @phase(
        sends=FLOAT,
        aggregates={"change": FLOAT, "drift": FLOAT, "slope": FLOAT, "max_growth": LARGEST},
    )
    def update(
        self, v: Batch, _: None, norm: float, step: float, momentum: float, anchor: bool
    ) -> None:
        if anchor:
            v["anchor"] = v["score"]
        change = v["product"] / norm - v["ahead"]
        score = v["ahead"] + step * change
        move = score - v["score"]
        v.aggregate(change=abs(change), drift=abs(score - v["anchor"]), slope=change * move)
        # With symmetry, the part of the scores that will dominate never falls below its start.
        least = 1 / v.num_vertices if self.symmetric else NEGLIGIBLE
        v.aggregate(max_growth=change / (abs(v["score"]) + least))
        v["score"], v["ahead"] = score, score + momentum * move
        self.send(v, v["ahead"])
