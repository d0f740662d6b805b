"""One partition during one superstep: what Compute may read, and all that it has done so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from bsp_dask.errors import ProgramError
from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.derive.mutation import Requests
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.partitioned import Extra
from bsp_dask.kernels.columns import Column, Columns, put
from bsp_dask.pregel.compute.outbox import EdgeOperand, Outbox
from bsp_dask.pregel.model.plan import ProgramPlan
from bsp_dask.pregel.model.types import Field
from bsp_dask.pregel.model.values import coerce


class Needs(BaseException):
    """Compute wants a part of the graph that is built on first use. The superstep starts again.

    It is no `Exception`, so that a program's own `except` lets it pass.
    """


@dataclass(frozen=True)
class Instructions:
    """What the driver tells every partition."""

    superstep: int
    phase: str
    previous: str | None  # the phase whose messages are in flight
    wake: bool
    arguments: Mapping[str, Any]
    aggregates: Mapping[str, Any]
    uses: Sequence[Extra]


class ComputeContext:
    def __init__(
        self,
        plan: ProgramPlan,
        order: Instructions,
        vertices: Vertices,
        halted: np.ndarray,
        edges: Adjacency,
        reads: Sequence[Any],
    ) -> None:
        """`reads` has a value for each of `order.uses`, then keys and columns for each Ask."""
        self.plan, self.order, self.phase = plan, order, plan.phases[order.phase]
        self.vertices, self.edges = vertices, edges
        self.extras, answers = dict(zip(order.uses, reads)), reads[len(order.uses) :]
        self.answers: list[tuple[np.ndarray, Columns]] = [*zip(answers[::2], answers[1::2])]
        self.halted = np.zeros_like(halted) if order.wake else halted.copy()
        self.columns = dict(vertices.columns)
        self.edge_columns: Columns = {}
        self.outbox = Outbox(vertices, self.phase.sends) if self.phase.sends else None
        self.contributions: dict[str, list[Columns]] = defaultdict(list)
        self.requests: Requests = defaultdict(list)
        self.needs: Extra | None = None  # noted too, since a bare `except` swallows `Needs`
        self._private: set[str] = set()

    def assign(self, name: str, rows: np.ndarray | None, values: Column) -> None:
        """The old column belongs to the last superstep, so the first write here copies it."""
        column = self.columns[name]
        plain = isinstance(values, np.ndarray)
        if rows is None:
            self.columns[name] = values.copy() if plain else values
            self._private.discard(name)
        elif name in self._private and plain and isinstance(column, np.ndarray):
            column[rows] = values
        else:
            self.columns[name] = put(column, rows, values)
            self._private.add(name)

    def sides(self, direction: str) -> list[str]:
        """The sets of edges that a direction stands for."""
        if direction not in ("out", "in", "both"):
            raise ProgramError(f"A direction is 'out', 'in' or 'both', not {direction!r}.")
        return sides(direction, self.vertices.layout.directed)

    def adjacency(self, side: str) -> Adjacency:
        return self.edges if side == "out" else self.extra("in")

    def edge_column(self, side: str, name: str) -> Column:
        """Without weights, every edge weighs 1."""
        edges = self.adjacency(side)
        columns = edges.columns | (self.edge_columns if side == "out" else {})
        if name == "weight" and name not in columns:
            return np.broadcast_to(1.0, len(edges.slots))
        if name not in columns:
            self.refuse_edge_column(name)
        return columns[name]

    def refuse_edge_column(self, name: str) -> NoReturn:
        """Say why the edges have no such column."""
        self.plan.notes.refuse_left_out(name, ProgramError)
        raise undeclared(name, self.plan.edge_columns, "edge_state")

    def weighing(self, side: str, name: str, mode: int, field: Field) -> EdgeOperand:
        """An edge column in the type of the field that it weighs."""
        column, edges = self.edge_column(side, name), self.adjacency(side)
        weights = coerce(column, field, None, f"The message, with edge column {name!r} in it,")
        return EdgeOperand(
            mode, weights, edges.pull_weights if weights is edges.columns.get("weight") else None
        )

    def extra(self, name: Any) -> Any:
        if name not in self.extras:
            self.needs = name
            raise Needs(name)
        return self.extras[name]

    def refuse_if_local(self, verb: str) -> None:
        if self.phase.local:
            raise ProgramError(f"A local phase cannot {verb}: it may compute a vertex many times.")


def sides(direction: str, directed: bool) -> list[str]:
    if not directed:
        return ["out"]
    return ["out", "in"] if direction == "both" else [direction]


def undeclared(name: Any, columns: Mapping[str, Any], attribute: str = "state") -> ProgramError:
    known = ", ".join(map(repr, columns)) or "none"
    return ProgramError(
        f"There is no column {name!r}; the columns are {known}. Declare it in `{attribute}`."
    )
