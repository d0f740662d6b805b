"""One superstep: group the messages, join them to their vertices, compute, and persist."""

import time
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.pregel.aggregates import latest_aggregates
from bsp_dask.pregel.asks import answers
from bsp_dask.pregel.batch import Batch
from bsp_dask.pregel.inbox import Packet, group, join
from bsp_dask.pregel.outcome import block_of, row_of, timed
from bsp_dask.pregel.plan import blame
from bsp_dask.pregel.program import Call
from bsp_dask.pregel.reducers import Message
from bsp_dask.pregel.settle import settle
from bsp_dask.pregel.state import Block, State, post
from bsp_dask.pregel.work import Needs, Order, Work
from bsp_dask.runtime import barrier, each
from bsp_dask.runtime.shipping import Shipped

# A local phase that never falls quiet must still reach the barrier, where a run can be stopped.
MAX_LOCAL_ROUNDS = 10_000


def superstep(state: State, call: Call) -> State:
    """The state at the next barrier."""
    started, number, graph = time.perf_counter(), state.number + 1, state.graph
    uses, aggregates = sorted(state.uses), latest_aggregates(state)
    order = Order(number, call.phase, state.last_phase, call.wake, call.arguments, aggregates, uses)
    reads = [graph.edges, *map(graph.extra, uses), *answers(state, call.phase)]

    # Group, join and compute, in one task for each partition.
    blocks = each("compute", _compute, state.plan.ship(order), state.blocks, state.mail, *reads)
    # Persist. This is the barrier.
    totals = blocks.view(attrgetter("report"))
    (blocks, mail), reports = barrier(blocks, post(blocks), totals=totals)

    if needs := {report.needs for report in reports if report.needs}:
        return superstep(replace(state, uses=state.uses | needs), call)
    with blame(state.plan.program, call.phase, number):
        rows = (*state.rows, row_of(state, call, reports))
        state = settle(replace(state, blocks=blocks, mail=mail, rows=rows), reports)
    return timed(state, time.perf_counter() - started, reports)


def _compute(
    shipped: Shipped[Order], block: Block, mail: list[Packet], edges: Adjacency, *reads: Any
) -> Block:
    started, plan, order = time.perf_counter(), block.plan.open(), shipped.open()
    work = Work(plan, order, block.vertices, block.halted, edges, reads)
    kind, active = plan.sent_by(order.previous) or work.phase.sends, 0
    with suppress(Needs), blame(plan.program, order.phase, order.superstep):
        active = _apply(work, mail, kind, work.halted)
        if work.phase.local:
            _relax(work)
    return block_of(block, work, active, time.perf_counter() - started)


def _apply(work: Work, mail: list[Packet], kind: Message | None, halted: np.ndarray | None) -> int:
    """Run Compute on the vertices that are awake or have messages. Returns how many they are.

    Senders have grouped their messages already, and addressed them by row, so the join is by
    position. What is left to group is what came from different senders.
    """
    rows, positions = join(mail, halted, len(work.vertices))
    size = len(work.vertices if rows is None else rows)
    if size:
        batch = Batch(work, rows, group(mail, kind, positions, work.vertices.ids, rows))
        work.halted[slice(None) if rows is None else rows] = False
        program, order = work.plan.program, work.order
        program._compute(getattr(program, order.phase), batch, order.arguments)
    return size


def _relax(work: Work) -> None:
    """Deliver the partition's messages to itself at once, until there are none."""
    outbox = work.outbox
    assert outbox
    for _ in range(min(len(work.vertices), MAX_LOCAL_ROUNDS)):
        if not (mail := outbox.packets.pop(work.vertices.partition, None)):
            break
        _apply(work, mail, outbox.kind, None)
    outbox.compact()
