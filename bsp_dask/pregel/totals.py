"""The totals of a superstep on the driver: its aggregates, and its row of the history."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bsp_dask.errors import ProgramError
from bsp_dask.kernels.columns import concat_all
from bsp_dask.pregel.model.overflow import Overflow
from bsp_dask.pregel.model.program import Call
from bsp_dask.pregel.model.types import has_keys
from bsp_dask.pregel.model.values import are_equal
from bsp_dask.pregel.state import PartitionReport, State
from bsp_dask.pregel.tables.references import to_ids
from bsp_dask.runtime import Each, each, gather
from bsp_dask.runtime.cluster import count_cores, count_workers
from bsp_dask.runtime.homes import active_homes
from bsp_dask.runtime.traffic import Traffic
from bsp_dask.runtime.watch.history import HistoryRow, timings
from bsp_dask.runtime.watch.workers import Load


def history_row(before: State, call: Call, reports: Sequence[PartitionReport]) -> HistoryRow:
    return HistoryRow(
        before.number + 1,
        call.phase,
        active=sum(report.active for report in reports),
        awake=sum(report.awake for report in reports),
        messages=sum(report.messages for report in reports),
        aggregates=_aggregate(before, reports),
    )


def with_arguments(state: State, arguments: str) -> State:
    return state.with_last_row(arguments=arguments)


def with_costs(
    state: State, seconds: float, traffic: Traffic, reports: Sequence[PartitionReport]
) -> State:
    times = timings(seconds, [report.seconds for report in reports], count_cores())
    tasks = [(report.seconds, report.process) for report in reports if report.process]
    state = replace(state, load=Load(tasks, traffic, active_homes()))
    return state.with_last_row(bytes=traffic.bytes, h=traffic.h, workers=count_workers(), **times)


def latest_aggregates(state: State) -> dict[str, Any]:
    """The values at the barrier, as a copy that a program may change."""
    logged = state.rows[-1].aggregates if state.rows else {}
    if logged.keys() >= state.plan.aggregators.keys():
        return copy.deepcopy(logged)
    return _identities(state) | copy.deepcopy(logged)


def _aggregate(before: State, reports: Sequence[PartitionReport]) -> dict[str, Any]:
    """Combine the partitions' contributions, in the order of the partitions."""
    values = _identities(before)
    for name, combiner in before.plan.aggregators.items():
        parts = [part for report in reports for part in report.contributions.get(name, ())]
        if parts and any(has_keys(field.type) for field in combiner.fields.values()):
            keyed: Any = each("aggregate", dict, Each([combiner.subtotal(concat_all(parts))]))
            parts = gather(to_ids(before.graph, keyed, combiner.fields))
        combiner = combiner.with_ids(before.graph.layout.id_type)
        if combiner.sticky and not are_equal(last := latest_aggregates(before)[name], values[name]):
            parts.insert(0, combiner.from_rows([last], f"Aggregator {name!r}"))
        if parts:
            try:
                (values[name],) = combiner.to_rows(combiner.total(concat_all(parts)))
            except Overflow as error:
                raise ProgramError(f"Aggregator {name!r}: {error}") from None
    return values


def _identities(state: State) -> dict[str, Any]:
    id_type, aggregators = state.graph.layout.id_type, state.plan.aggregators
    return {name: c.to_rows(c.with_ids(id_type).identity())[0] for name, c in aggregators.items()}
