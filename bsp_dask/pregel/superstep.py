"""One superstep: group the messages, join them to their vertices, compute, and persist."""

import time
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.pregel.compute.batch import Batch
from bsp_dask.pregel.compute.context import ComputeContext, Instructions, Needs
from bsp_dask.pregel.compute.inbox import Packet, group, join
from bsp_dask.pregel.compute.vertex import compute_each_vertex
from bsp_dask.pregel.model.plan import error_context
from bsp_dask.pregel.model.program import Call, VertexProgram
from bsp_dask.pregel.model.read_only import frozen
from bsp_dask.pregel.model.reducers import Message
from bsp_dask.pregel.state import PartitionState, State, block_of, post
from bsp_dask.pregel.tables.asks import answers
from bsp_dask.pregel.tables.changes import apply_changes
from bsp_dask.pregel.totals import latest_aggregates, row_of, timed
from bsp_dask.runtime import barrier, each
from bsp_dask.runtime.shipping import Shipped

# A local phase that never falls quiet must still reach the barrier, where a run can be stopped.
MAX_LOCAL_ROUNDS = 10_000


def superstep(state: State, call: Call) -> State:
    """The state at the next barrier."""
    started, number, graph = time.perf_counter(), state.number + 1, state.graph
    uses, aggregates = sorted(state.uses), latest_aggregates(state)
    order = Instructions(
        number, call.phase, state.last_phase, call.wake, call.arguments, aggregates, uses
    )
    reads = [graph.edges, *map(graph.extra, uses), *answers(state, call.phase)]

    # Group, join and compute, in one task for each partition.
    blocks = each("compute", _compute, state.plan.ship(order), state.blocks, state.mail, *reads)
    # Persist. This is the barrier.
    totals = blocks.view(attrgetter("report"))
    (blocks, mail), reports = barrier(blocks, post(blocks), totals=totals)

    if needs := {report.needs for report in reports if report.needs}:
        return superstep(replace(state, uses=state.uses | needs), call)
    with error_context(state.plan.program, call.phase, number):
        rows = (*state.rows, row_of(state, call, reports))
        state = apply_changes(replace(state, blocks=blocks, mail=mail, rows=rows), reports)
    return timed(state, time.perf_counter() - started, reports)


def _compute(
    shipped: Shipped[Instructions],
    block: PartitionState,
    mail: list[Packet],
    edges: Adjacency,
    *reads: Any,
) -> PartitionState:
    started, plan, order = time.perf_counter(), block.plan.open(), shipped.open()
    work = ComputeContext(plan, order, block.vertices, block.halted, edges, reads)
    kind, active = plan.sent_by(order.previous) or work.phase.sends, 0
    with suppress(Needs), error_context(plan.program, order.phase, order.superstep):
        active = _apply(work, mail, kind, work.halted)
        if work.phase.local:
            _relax(work)
    return block_of(block, work, active, time.perf_counter() - started)


def _apply(
    work: ComputeContext, mail: list[Packet], kind: Message | None, halted: np.ndarray | None
) -> int:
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
        method, arguments = getattr(program, order.phase), frozen(order.arguments)
        if isinstance(program, VertexProgram):
            compute_each_vertex(method, batch, arguments)
        else:
            method(batch, batch._inbox.exposed(), **arguments)
    return size


def _relax(work: ComputeContext) -> None:
    """Deliver the partition's messages to itself at once, until there are none."""
    outbox = work.outbox
    assert outbox
    for _ in range(min(len(work.vertices), MAX_LOCAL_ROUNDS)):
        if not (mail := outbox.packets.pop(work.vertices.partition, None)):
            break
        _apply(work, mail, outbox.kind, None)
    outbox.compact()
