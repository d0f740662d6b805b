"""The record of a superstep: a block for each partition, and a row of history for them all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bsp_dask.pregel.aggregates import aggregate
from bsp_dask.pregel.program import Call
from bsp_dask.pregel.state import Block, Report, State
from bsp_dask.pregel.work import Work
from bsp_dask.runtime.cluster import count_cores, count_workers
from bsp_dask.runtime.history import Row, timings


def block_of(before: Block, work: Work, active: int, seconds: float) -> Block:
    if work.needs:
        return replace(before, report=Report(needs=work.needs))
    outbox = dict(work.outbox.packets) if work.outbox else {}
    sent = [(peer, packet) for peer, packets in outbox.items() for packet in packets]
    unsettled = {*work.requests} | {
        "ids" for _, packet in sent if not isinstance(packet.to, np.ndarray)
    }
    report = Report(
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
    return Block(before.plan, vertices, work.halted, outbox, work.edge_columns, requests, report)


def row_of(before: State, call: Call, reports: Sequence[Report]) -> Row:
    return Row(
        before.number + 1,
        call.phase,
        active=sum(report.active for report in reports),
        awake=sum(report.awake for report in reports),
        messages=sum(report.messages for report in reports),
        bytes=sum(report.bytes for report in reports),
        aggregates=aggregate(before, reports),
    )


def with_arguments(state: State, arguments: str) -> State:
    """The state with the arguments of the master's call in its last row."""
    *earlier, last = state.rows
    return replace(state, rows=(*earlier, replace(last, arguments=arguments)))


def timed(state: State, seconds: float, reports: Sequence[Report]) -> State:
    """The state with the times in its last row."""
    times = timings(seconds, [report.seconds for report in reports], count_cores())
    *earlier, last = state.rows
    return replace(state, rows=(*earlier, replace(last, workers=count_workers(), **times)))
