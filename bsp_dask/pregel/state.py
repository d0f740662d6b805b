"""A run at a barrier, as it lies on the workers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.mutation import Requests
from bsp_dask.graph.partitioned import Extra, Partitioned
from bsp_dask.kernels.columns import Columns
from bsp_dask.pregel.inbox import Packet
from bsp_dask.pregel.plan import Plan
from bsp_dask.runtime import Parts, Sized, cut, exchange
from bsp_dask.runtime.history import Row
from bsp_dask.runtime.shipping import Shipped


@dataclass(frozen=True)
class Report:
    """What the driver learns of one partition."""

    active: int = 0
    awake: int = 0
    messages: int = 0
    bytes: int = 0
    seconds: float = 0.0
    contributions: dict[str, list[Columns]] = field(default_factory=dict)
    # What the barrier has to settle: "ids" for mail, and the kinds of request.
    unsettled: frozenset[str] = frozenset()
    edge_columns: frozenset[str] = frozenset()  # that were assigned
    needs: Extra | None = None


@dataclass(frozen=True)
class Block(Sized):
    """One partition after a superstep. The plan rides along, so that it is sent only once."""

    plan: Shipped[Plan]
    vertices: Vertices
    halted: np.ndarray
    outbox: dict[int, list[Packet]] = field(default_factory=dict)
    edge_columns: Columns = field(default_factory=dict)
    requests: Requests = field(default_factory=dict)
    report: Report = Report()


@dataclass(frozen=True)
class State:
    """`graph` gives the topology and edge values. The vertices' values are in `blocks`."""

    plan: Plan
    graph: Partitioned
    blocks: Parts[Block]
    mail: Parts[list[Packet]]
    rows: tuple[Row, ...]
    uses: frozenset[Extra] = frozenset()
    changed_at: int | None = None  # the last superstep that changed `graph`

    @property
    def number(self) -> int:
        """The superstep that ended here, or -1 before the first."""
        return len(self.rows) - 1

    @property
    def last_phase(self) -> str | None:
        return self.rows[-1].phase if self.rows else None

    @property
    def alive(self) -> bool:
        return self.graph.alive and self.blocks.alive

    def without_past(self) -> State:
        """Let the scheduler forget the tasks that led here."""
        graph, blocks = self.graph, cut(self.blocks)
        if self.changed_at is not None:
            extras = {name: cut(parts) for name, parts in graph.extras.items() if parts.alive}
            graph = replace(
                graph, vertices=cut(graph.vertices), edges=cut(graph.edges), extras=extras
            )
        return replace(self, graph=graph, blocks=blocks, mail=post(blocks))


def post(blocks: Parts[Block]) -> Parts[list[Packet]]:
    """The packets for each partition, in the order of their senders."""
    return exchange("mail", blocks.view(attrgetter("outbox")), len(blocks)).view(_in_order)


def _in_order(by_sender: dict[int, list[Any]]) -> list[Packet]:
    return [packet for packets in by_sender.values() for packet in packets]
