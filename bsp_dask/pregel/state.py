"""The state of a run at a barrier, as the workers hold it."""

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
from bsp_dask.pregel.emitted import Emitted
from bsp_dask.pregel.model.plan import ProgramPlan
from bsp_dask.runtime import Parts, Travelling, cut, exchange
from bsp_dask.runtime.shipping import Shipped
from bsp_dask.runtime.watch.history import HistoryRow
from bsp_dask.runtime.watch.workers import Load, Sample, sample_process


@dataclass(frozen=True)
class Extent:
    """How much work a graph or a partition holds, in items: vertices and their edges."""

    whole: int = 0
    awake: int = 0
    largest: int = 0  # of one vertex
    vertex_bytes: int = 0  # of ids and columns
    edge_bytes: int = 0  # of columns
    message_bytes: int = 0


@dataclass(frozen=True)
class PartitionReport:
    """What the driver learns of one partition."""

    active: int = 0
    awake: int = 0
    messages: int = 0
    seconds: float = 0.0
    process: Sample | None = None  # the one that ran Compute
    contributions: dict[str, list[Columns]] = field(default_factory=dict)
    sent_to_ids: bool = False
    emitted: bool = False
    requests: tuple[str, ...] = ()  # the kinds of mutation that it asks for
    edge_columns: tuple[str, ...] = ()  # the names of those that it assigned
    extent: Extent = Extent()  # measured only for programs that can finish serially
    unbuilt: Extra | None = None  # if set, Compute was stopped and the superstep must run again


@dataclass(frozen=True)
class PartitionState(Travelling):
    """One partition after a superstep. It keeps the plan, so that the plan is sent only once."""

    plan: Shipped[ProgramPlan]
    vertices: Vertices
    halted: np.ndarray
    outbox: dict[int, list[Packet]] = field(default_factory=dict)
    edge_columns: Columns = field(default_factory=dict)
    requests: Requests = field(default_factory=dict)
    report: PartitionReport = PartitionReport()
    emitted: list[Columns] = field(default_factory=list)  # in this superstep, with keys

    def after(self, context: ComputeContext, active: int, seconds: float) -> PartitionState:
        """The next state, from what Compute wrote to `context`."""
        if context.topology.unbuilt:
            return replace(self, report=PartitionReport(unbuilt=context.topology.unbuilt))
        outbox = dict(context.outbox.packets) if context.phase.sends else {}
        report = PartitionReport(
            active=active,
            awake=len(context.halted) - int(np.count_nonzero(context.halted)),
            messages=context.outbox.count if context.phase.sends else 0,
            seconds=seconds,
            process=sample_process(),
            contributions=dict(context.contributions),
            sent_to_ids=any(packet.by_id for packets in outbox.values() for packet in packets),
            emitted=bool(context.emitted),
            requests=tuple(context.requests),
            edge_columns=tuple(context.edge_columns),
        )
        vertices, requests = replace(self.vertices, columns=context.columns), dict(context.requests)
        return PartitionState(
            self.plan,
            vertices,
            context.halted,
            outbox,
            context.edge_columns,
            requests,
            report,
            context.emitted,
        )


@dataclass(frozen=True)
class State:
    """`graph` gives the topology and edge values. The vertices' values are in `partitions`."""

    plan: ProgramPlan
    graph: Partitioned
    partitions: Parts[PartitionState]
    mail: Parts[list[Packet]]
    rows: tuple[HistoryRow, ...]
    extras: frozenset[Extra] = frozenset()  # those that the program has used so far
    changed_at: int | None = None  # the last superstep that changed `graph`
    extent: Extent = Extent()
    emitted: Emitted = field(default_factory=Emitted)
    load: Load = field(default_factory=Load)  # of the last superstep

    @property
    def number(self) -> int:
        """The superstep that ended here, or -1 before the first."""
        return len(self.rows) - 1

    @property
    def last_phase(self) -> str | None:
        return self.rows[-1].phase if self.rows else None

    @property
    def alive(self) -> bool:
        return self.graph.alive and self.partitions.alive and self.emitted.alive

    def with_last_row(self, **fields: Any) -> State:
        """The state with other values in the last row of its history."""
        return replace(self, rows=(*self.rows[:-1], replace(self.rows[-1], **fields)))

    def without_past(self) -> State:
        """Let the scheduler forget the tasks that led here."""
        graph, partitions = self.graph, cut(self.partitions)
        if self.changed_at is not None:
            extras = {name: cut(parts) for name, parts in graph.extras.items() if parts.alive}
            graph = replace(
                graph, vertices=cut(graph.vertices), edges=cut(graph.edges), extras=extras
            )
        mail, emitted = shuffle_mail(graph, partitions), self.emitted.without_past()
        return replace(self, graph=graph, partitions=partitions, mail=mail, emitted=emitted)


def shuffle_mail(graph: Partitioned, partitions: Parts[PartitionState]) -> Parts[list[Packet]]:
    """The packets for each partition, in the order of their senders."""
    outboxes = partitions.view(attrgetter("outbox"))
    return exchange("mail", outboxes, len(partitions), bulk=graph.layout.large).view(_in_order)


def _in_order(by_sender: dict[int, list[Packet]]) -> list[Packet]:
    return [packet for packets in by_sender.values() for packet in packets]
