"""A run at a barrier, as it lies on the workers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from bsp_dask.graph.derive.mutation import Requests
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.partitioned import Extra, Partitioned
from bsp_dask.kernels.columns import Columns
from bsp_dask.pregel.compute.context import ComputeContext
from bsp_dask.pregel.compute.inbox import Packet
from bsp_dask.pregel.model.plan import ProgramPlan
from bsp_dask.runtime import Parts, Sized, cut, exchange
from bsp_dask.runtime.shipping import Shipped
from bsp_dask.runtime.watch.history import HistoryRow


@dataclass(frozen=True)
class PartitionReport:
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
class PartitionState(Sized):
    """One partition after a superstep. The plan rides along, so that it is sent only once."""

    plan: Shipped[ProgramPlan]
    vertices: Vertices
    halted: np.ndarray
    outbox: dict[int, list[Packet]] = field(default_factory=dict)
    edge_columns: Columns = field(default_factory=dict)
    requests: Requests = field(default_factory=dict)
    report: PartitionReport = PartitionReport()


@dataclass(frozen=True)
class State:
    """`graph` gives the topology and edge values. The vertices' values are in `blocks`."""

    plan: ProgramPlan
    graph: Partitioned
    blocks: Parts[PartitionState]
    mail: Parts[list[Packet]]
    rows: tuple[HistoryRow, ...]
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


def post(blocks: Parts[PartitionState]) -> Parts[list[Packet]]:
    """The packets for each partition, in the order of their senders."""
    return exchange("mail", blocks.view(attrgetter("outbox")), len(blocks)).view(_in_order)


def _in_order(by_sender: dict[int, list[Any]]) -> list[Packet]:
    return [packet for packets in by_sender.values() for packet in packets]


def block_of(
    before: PartitionState, work: ComputeContext, active: int, seconds: float
) -> PartitionState:
    if work.needs:
        return replace(before, report=PartitionReport(needs=work.needs))
    outbox = dict(work.outbox.packets) if work.outbox else {}
    sent = [(peer, packet) for peer, packets in outbox.items() for packet in packets]
    unsettled = {*work.requests} | {
        "ids" for _, packet in sent if not isinstance(packet.to, np.ndarray)
    }
    report = PartitionReport(
        active=active,
        awake=len(work.halted) - int(np.count_nonzero(work.halted)),
        messages=work.outbox.count if work.outbox else 0,
        bytes=sum(packet.nbytes for peer, packet in sent if peer != work.vertices.partition),
        seconds=seconds,
        contributions=dict(work.contributions),
        unsettled=frozenset(unsettled),
        edge_columns=frozenset(work.edge_columns),
    )
    vertices, requests = replace(before.vertices, columns=work.columns), dict(work.requests)
    return PartitionState(
        before.plan, vertices, work.halted, outbox, work.edge_columns, requests, report
    )
