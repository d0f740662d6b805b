"""Eigenvector and Katz centrality, iterated as NetworkX iterates them.

`bsp.eigenvector` and `bsp.katz` converge faster and bound their error, so they stop at other
values. Only the same steps give `max_iter` and `tol` the meaning that they have in NetworkX.
"""

import math
from dataclasses import dataclass

import numpy as np

from bsp_dask.errors import NotConverged
from bsp_dask.nx_backend.views import decline_unless
from bsp_dask.pregel import Batch, Call, Master, Program, Sum, phase

FLOAT = Sum("float64")


@dataclass(frozen=True)
class Eigenvector(Program):
    """x becomes x + Aᵀx, scaled to length 1."""

    max_iter: int
    tolerance: float

    state = {"score": 0.0, "next": 0.0}

    def master(self) -> Master:
        yield Call(self.start)
        for _ in range(self.max_iter):
            length = math.sqrt((yield Call(self.add)).aggregates["squares"])
            decline_unless(length < math.inf, "needs weights whose squares a float can hold")
            if (yield Call(self.scale, length=length)).aggregates["change"] < self.tolerance:
                return
        raise NotConverged(f"The scores still changed after {self.max_iter} iterations.")

    @phase(sends=FLOAT)
    def start(self, v: Batch, _: None) -> None:
        _set_and_send(v, np.full(len(v), 1 / v.num_vertices))

    @phase(aggregates={"squares": FLOAT})
    def add(self, v: Batch, product: np.ndarray) -> None:
        v["next"] = v["score"] + product
        with np.errstate(over="ignore"):
            v.aggregate(squares=v["next"] ** 2)

    @phase(sends=FLOAT, aggregates={"change": FLOAT})
    def scale(self, v: Batch, _: None, length: float) -> None:
        v.aggregate(change=abs(v["next"] / length - v["score"]))
        _set_and_send(v, v["next"] / length)


@dataclass(frozen=True)
class Katz(Program):
    """x starts at 0 and becomes alpha·Aᵀx + beta, which is a vertex column."""

    max_iter: int
    tolerance: float
    alpha: float

    state = {"score": 0.0}

    def master(self) -> Master:
        for iteration in range(self.max_iter):
            change = (yield Call(self.add, first=iteration == 0)).aggregates["change"]
            if change < self.tolerance:
                return
            if not math.isfinite(change):
                break
        raise NotConverged(f"The scores still changed after {self.max_iter} iterations.")

    @phase(sends=FLOAT, aggregates={"change": FLOAT})
    def add(self, v: Batch, product: np.ndarray, first: bool) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            score = v["beta"] if first else self.alpha * product + v["beta"]
            v.aggregate(change=abs(score - v["score"]))
        _set_and_send(v, score)


def _set_and_send(v: Batch, score: np.ndarray) -> None:
    v["score"] = score
    v.send_to_neighbors(score, times="weight")
