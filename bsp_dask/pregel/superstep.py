"""One superstep: join the messages to their vertices, group them, compute, and persist."""

import time
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.partitioned import Extra
from bsp_dask.pregel.aggregates import aggregate, latest_aggregates
from bsp_dask.pregel.asks import answers
from bsp_dask.pregel.batch import Batch
from bsp_dask.pregel.describe import describe_call
from bsp_dask.pregel.inbox import Packet, group, join
from bsp_dask.pregel.plan import blame
from bsp_dask.pregel.program import Call
from bsp_dask.pregel.reducers import Message
from bsp_dask.pregel.settle import settle
from bsp_dask.pregel.state import Block, Report, State, post
from bsp_dask.pregel.work import Needs, Order, Work
from bsp_dask.runtime import barrier, count_cores, each
from bsp_dask.runtime.history import Row, timings
from bsp_dask.runtime.shipping import Shipped

# A local phase that never falls quiet must still reach the barrier, where a run can be stopped.
MAX_LOCAL_ROUNDS = 10_000


def superstep(state: State, call: Call) -> State:
    """The state at the next barrier."""
    started, number = time.perf_counter(), state.number + 1
    order = Order(
        number, call.phase, state.last_phase, call.wake, call.arguments, latest_aggregates(state)
    )
    uses = sorted(state.uses)
    extras = [*map(state.graph.extra, uses), *answers(state, call.phase)]

    # Join, group and compute: one task for each partition.
    blocks = each(
        "compute",
        _compute,
        state.plan.ship(order),
        state.blocks,
        state.mail,
        state.graph.edges,
        uses,
        *extras,
    )
    # Persist: the barrier.
    (blocks, mail), reports = barrier(
        blocks, post(blocks), totals=blocks.view(attrgetter("report"))
    )

    if needs := {report.needs for report in reports if report.needs}:
        return superstep(replace(state, uses=state.uses | needs), call)
    with blame(state.plan.program, call.phase, number):
        row = Row(
            number,
            call.phase,
            **{
                name: sum(getattr(r, name) for r in reports)
                for name in ("active", "awake", "messages", "bytes")
            },
            aggregates=aggregate(state, reports),
            arguments=describe_call(call),
        )
        state = replace(state, blocks=blocks, mail=mail, rows=(*state.rows, row))
        state = settle(state, frozenset().union(*(report.unsettled for report in reports)))
    times = timings(time.perf_counter() - started, [r.seconds for r in reports], count_cores())
    return replace(state, rows=(*state.rows[:-1], replace(state.rows[-1], **times)))


def _compute(
    shipped: Shipped[Order],
    block: Block,
    packets: list[Packet],
    edges: Adjacency,
    uses: list[Extra],
    *extras: Any,
) -> Block:
    started = time.perf_counter()
    plan, order = block.plan.open(), shipped.open()
    work = Work(
        plan,
        order,
        block.vertices,
        block.halted,
        edges,
        dict(zip(uses, extras)),
        extras[len(uses) :],
    )
    try:
        with blame(plan.program, order.phase, order.superstep):
            active = _apply(
                work, packets, plan.sent_by(order.previous) or work.phase.sends, work.halted
            )
            if work.phase.local:
                _relax(work)
    except Needs:
        pass
    if work.needs:
        return replace(block, report=Report(needs=work.needs))
    return _finish(block, work, active, started)


def _apply(
    work: Work, packets: list[Packet], kind: Message | None, halted: np.ndarray | None
) -> int:
    """Run Compute on the vertices that are awake or have messages. Returns how many they are."""
    rows, positions = join(packets, halted, len(work.vertices))
    size = len(work.vertices if rows is None else rows)
    if size:
        inbox = group(packets, kind, positions, size)
        work.halted[slice(None) if rows is None else rows] = False
        program, order = work.plan.program, work.order
        program._compute(getattr(program, order.phase), Batch(work, rows, inbox), order.arguments)
    return size


def _relax(work: Work) -> None:
    """Deliver the partition's messages to itself at once, until there are none."""
    outbox = work.outbox
    assert outbox
    for _ in range(min(len(work.vertices), MAX_LOCAL_ROUNDS)):
        if not (packets := outbox.packets.pop(work.vertices.partition, None)):
            break
        _apply(work, packets, outbox.kind, None)
    outbox.compact()


def _finish(block: Block, work: Work, active: int, started: float) -> Block:
    outbox = dict(work.outbox.packets) if work.outbox else {}
    sent = [(peer, packet) for peer, packets in outbox.items() for packet in packets]
    unsettled = {*work.requests, *(["edge_values"] if work.edge_columns else [])}
    unsettled |= {"ids" for _, packet in sent if not isinstance(packet.to, np.ndarray)}
    report = Report(
        active=active,
        awake=len(work.halted) - int(np.count_nonzero(work.halted)),
        messages=work.outbox.count if work.outbox else 0,
        bytes=sum(packet.nbytes for peer, packet in sent if peer != work.vertices.partition),
        seconds=time.perf_counter() - started,
        contributions=dict(work.contributions),
        unsettled=frozenset(unsettled),
    )
    vertices = replace(block.vertices, columns=work.columns)
    return Block(
        block.plan, vertices, work.halted, outbox, work.edge_columns, dict(work.requests), report
    )
