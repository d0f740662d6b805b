"""Products with the adjacency matrix, and when to stop taking them.

A product is a message along each edge. A graph of few edges would spend its time at barriers, so
one task runs the same phases on it, in a single superstep.
"""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.algorithms.common.programs import POINTS, unchecked_kernel
from bsp_dask.errors import Error, NotConverged
from bsp_dask.pregel import Batch, Call, Master, Max, Program, Sum, phase

MAX_ITERATIONS = 10_000
ROUNDING = 1e-14  # a relative change below this may be rounding error
NEGLIGIBLE = 1e-100  # a score below this share of all may underflow in a product
# With more vertices and edges than this, a product takes longer than the barriers around it.
SERIAL_ITEMS = 2_000_000

FLOAT, LARGEST = Sum("float64"), Max("float64")
Steps = Generator[Call, Any, Mapping[str, Any]]


@dataclass
class Convergence:
    """Estimates the error, which is far above the latest change where convergence is slow.

    Each time that the change has fallen to a quarter, the program saves its scores as the `anchor`.
    If the drift from one anchor to the next keeps halving, all later drifts add up to less than the
    latest. On a long path it grows at first, although the change falls.
    """

    tolerance: float
    change: float = math.inf  # at the anchor
    drift: float = 0.0  # between the last two anchors
    needs_anchor: bool = False

    def is_reached(self, change: float, drift: float) -> bool:
        self.needs_anchor = change <= self.change / 4
        reached = self.needs_anchor and drift < min(self.tolerance, self.drift / 2)
        if self.needs_anchor:
            self.change, self.drift = change, drift if self.change < math.inf else 0.0
        return reached or change < ROUNDING

    def error(self, change: float) -> float:
        """For the report: the last drift, at first 1, times the fall in the change since then."""
        if min(change, self.change) < ROUNDING:
            return change
        return (self.drift or 1) * change / self.change


@dataclass(frozen=True)
class Iteration(Program):
    """A subclass has `iterate` for a master. It and its phases use only what `_WholeGraph` has."""

    tolerance: float = 1e-9
    iterations: int | None = None
    directed: bool = True

    state = {"score": 0.0, "product": 0.0, "anchor": 0.0}

    def __post_init__(self) -> None:
        if not self.tolerance > 0:
            raise Error(f"tolerance must be above 0, not {self.tolerance}.")
        if self.iterations is not None:
            check_count("iterations", self.iterations)

    def master(self) -> Master:
        totals = yield Call(self.measure)
        if totals.small and totals.aggregates["items"] <= SERIAL_ITEMS:
            totals = yield Call(self.solve)
            totals.record("error", totals.aggregates["errors"], target=self.tolerance)
            if failure := totals.aggregates["failure"]:
                raise NotConverged(failure)
        elif totals.active:
            yield from self.iterate(totals.aggregates["heaviest"])

    def iterate(self, heaviest: float) -> Master:
        raise NotImplementedError

    def numbered_iterations(self) -> range:
        return range(1, (MAX_ITERATIONS if self.iterations is None else self.iterations) + 1)

    def multiply(self, v: Batch, values: Any, direction: Literal["out", "in"] = "out") -> None:
        """The next phase receives the weighted sums of the values, times `scale_of(heaviest)`."""
        values = values * scale_of(v.aggregates["heaviest"])
        v.send_to_neighbors(values, direction=direction, times="weight")

    def normalize(self, column: str, power: int) -> Master:
        """Divide a column by its L1 or L2 norm."""
        total = (yield Call(self.add_up, column=column, power=power)).aggregates["norm"]
        yield Call(self.divide, column=column, norm=total ** (1 / power))

    @phase(aggregates={"heaviest": Max("float64", sticky=True), "items": Sum("int64")})
    def measure(self, v: Batch, _: None) -> None:
        heaviest = v.edges()["weight"].max(initial=0) if v.weighted else min(v.degree().max(), 1)
        v.aggregate(heaviest=float(heaviest), items=1 + v.degree())

    @phase(aggregates={"norm": FLOAT})
    def receive(self, v: Batch, product: np.ndarray) -> None:
        v["product"] = product
        v.aggregate(norm=abs(product))

    @phase(aggregates={"norm": FLOAT})
    def add_up(self, v: Batch, _: Any, column: str, power: int) -> None:
        v[column] = np.maximum(v[column], 0)  # momentum can carry a score of 0 just below it
        v.aggregate(norm=v[column] ** power)

    @phase()
    def divide(self, v: Batch, _: None, column: str, norm: float) -> None:
        v[column] = v[column] / norm

    @phase(serial=True, aggregates={"failure": Max("string"), "errors": POINTS})
    def solve(self, v: Batch, _: None) -> None:
        graph = _WholeGraph(v, {name: v[name] for name in self.state})
        try:
            graph.run(self, self.iterate(v.aggregates["heaviest"]))
        except NotConverged as error:  # for the master to raise: a worker would log a traceback
            v.aggregate(failure=str(error))
        v.aggregate(errors=[graph.errors])
        for name, values in graph.columns.items():
            v[name] = values


def scale_of(heaviest: float) -> float:
    """A power of two near 1 / √heaviest. Neither a value times it nor the product overflows."""
    return 2.0 ** -(math.frexp(heaviest)[1] // 2)


class _WholeGraph:
    """Stands in for the batch of each superstep, and for its totals, inside one task.

    So the method is written once. An aggregator is `LARGEST` if its name starts with "max_", and
    otherwise `FLOAT`.
    """

    def __init__(self, v: Batch, columns: dict[str, Any]) -> None:
        edges = v.edges()
        self._edges = edges.offsets, edges.positions.astype(np.uint32), edges["weight"]
        self.columns, self.aggregates = columns, dict(v.aggregates)
        self.num_vertices, self.find = len(v), v.find
        self.errors: list[float] = []
        self._sent: np.ndarray | None = None

    def run(self, program: Program, master: Master) -> None:
        totals: Any = None
        while True:
            try:
                call = master.send(totals)
            except StopIteration:
                return
            received, self._sent, totals = self._sent, None, self
            getattr(program, call.phase)(self, received, **call.arguments)

    def __len__(self) -> int:
        return self.num_vertices

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __setitem__(self, name: str, values: np.ndarray) -> None:
        self.columns[name] = values

    def aggregate(self, **contributions: np.ndarray) -> None:
        self.aggregates = self.aggregates | {
            name: float(values.max() if name.startswith("max_") else values.sum())
            for name, values in contributions.items()
        }

    def record(self, name: str, error: float, target: float) -> None:
        self.errors.append(error)

    def send_to_neighbors(self, values: np.ndarray, direction: str, times: str) -> None:
        self._sent = _product(*self._edges, values, direction == "out")


@unchecked_kernel
def _product(
    offsets: np.ndarray, ends: np.ndarray, weights: np.ndarray, values: np.ndarray, forward: bool
) -> np.ndarray:
    """Add up values times weights at the ends of out-edges, or else at their starts."""
    sums = np.zeros(len(values))
    for i in range(len(values)):
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            if forward:
                sums[ends[j]] += values[i] * weights[j]
            else:
                sums[i] += values[ends[j]] * weights[j]
    return sums
