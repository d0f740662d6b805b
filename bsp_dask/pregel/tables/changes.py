"""What a barrier does beyond waiting: mail sent to ids, changed edge values, and mutations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.derive.mutation import Requests, Rules, mutate, unknown_vertex
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.partitioned import Partitioned, ascending
from bsp_dask.kernels.columns import Columns, put, take, take_all, to_table
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.kernels.ids import find
from bsp_dask.pregel.compute.inbox import Packet
from bsp_dask.pregel.model.plan import HALTED, ProgramPlan
from bsp_dask.pregel.model.types import Field
from bsp_dask.pregel.model.values import coerce, initial, to_list
from bsp_dask.pregel.state import PartitionReport, PartitionState, State, post
from bsp_dask.pregel.tables.convert import adopt, export
from bsp_dask.runtime import Parts, barrier, each, gather, persist
from bsp_dask.runtime.shipping import Shipped

_REQUESTS = {"remove_edges", "remove_vertices", "add_vertices", "add_edges"}


def apply_changes(state: State, reports: Sequence[PartitionReport]) -> State:
    unsettled = frozenset().union(*(report.unsettled for report in reports))
    if names := frozenset().union(*(report.edge_columns for report in reports)):
        state = replace(state, graph=_with_edge_values(state, names), changed_at=state.number)
    changes = bool(unsettled & _REQUESTS)
    if "ids" in unsettled and not changes:
        blocks = each("address", _address, state.blocks, state.mail)
        (blocks,), strangers = barrier(blocks, totals=blocks.view(_has_strangers))
        state, changes = replace(state, blocks=blocks, mail=post(blocks)), any(strangers)
    if changes:
        state = _mutated(state, unsettled)
    may_drop = "ids" in unsettled and state.plan.program.missing == "drop"
    return _without_lost_mail(state) if may_drop or "remove_vertices" in unsettled else state


def _without_lost_mail(state: State) -> State:
    """If every message was dropped, none is in flight to keep the run going."""
    row = state.rows[-1]
    if row.awake or not row.messages or any(gather(state.mail.view(_has_mail))):
        return state
    return replace(state, rows=(*state.rows[:-1], replace(row, messages=0)))


def _has_mail(packets: list[Packet]) -> bool:
    return any(len(packet.to) for packet in packets)


# Mail sent to ids


def _address(block: PartitionState, packets: list[Packet]) -> PartitionState:
    """The block with its own mail as its outbox, by row. Mail that creates vertices keeps ids."""
    missing = block.plan.open().program.missing
    named = [packet.to for packet in packets if not isinstance(packet.to, np.ndarray)]
    found = find(block.vertices.ids, pa.chunked_array(named, block.vertices.ids.type))
    rows_of_each = iter(np.split(found, np.cumsum([len(ids) for ids in named], dtype=np.int64)))
    addressed = []
    for packet in packets:
        if not isinstance(packet.to, np.ndarray):
            rows = next(rows_of_each)
            known = np.flatnonzero(rows >= 0)
            if len(known) < len(rows) and missing == "raise":
                raise unknown_vertex("A message", packet.to[int(rows.argmin())].as_py())
            if len(known) == len(rows) or missing == "drop":
                senders = None if packet.senders is None else packet.senders[known]
                packet = Packet(
                    rows[known].astype(np.uint32), take_all(packet.values, known), senders
                )
        addressed.append(packet)
    return replace(block, outbox={block.vertices.partition: addressed})


def _has_strangers(block: PartitionState) -> bool:
    return not all(
        isinstance(packet.to, np.ndarray) for packet in block.outbox[block.vertices.partition]
    )


# Edge values


def _with_edge_values(state: State, names: frozenset[str]) -> Partitioned:
    graph = state.graph
    assigned = state.blocks.view(attrgetter("edge_columns"))
    edges: Parts[Adjacency] = each("edge-values", Adjacency.with_columns, graph.edges, assigned)
    if not graph.layout.directed:
        edges = each("mirror", _mirror, graph.vertices, graph.edges, edges, graph.turned(edges))
    schema = pa.schema(
        f.with_nullable(state.plan.edge_columns[f.name].nullable) for f in graph.edge_schema
    )
    return graph.with_edges(persist(edges), schema, names)


def _mirror(vertices: Vertices, before: Adjacency, ours: Adjacency, theirs: Adjacency) -> Adjacency:
    """Give both ends of an undirected edge its new value. In a clash the smaller id wins."""
    smaller, columns = ascending(vertices, before), {}
    for name, column in before.columns.items():
        old, mine, other = (
            hash_column(c) for c in (column, ours.columns[name], theirs.columns[name])
        )
        taken = np.flatnonzero((other != old) & ~((mine != old) & smaller))
        columns[name] = put(ours.columns[name], taken, take(theirs.columns[name], taken))
    return ours.with_columns(columns)


# Mutations


def _mutated(state: State, kinds: frozenset[str]) -> State:
    plan, tables = state.plan, export(state)
    id_type = tables.layout.id_type
    columns = {
        name: replace(f.with_ids(id_type), nullable=True) for name, f in plan.columns.items()
    }
    defaults: Columns = {name: initial(field, 1) for name, field in columns.items()}
    rules = Rules(
        plan.program.missing,
        to_table({**defaults, HALTED: np.array([False])}),
        _Handler.of(plan, "resolve_vertex", columns),
        _Handler.of(plan, "resolve_edge", plan.edge_columns),
    )
    requests = state.blocks.view(_requests)
    graph, mail = mutate(state.graph, tables.vertices, tables.messages, requests, kinds, rules)
    graph = replace(
        graph,
        vertex_schema=_as_nullable(graph.vertex_schema, plan.columns),
        edge_schema=_as_nullable(graph.edge_schema, plan.edge_columns),
    )
    return replace(
        adopt(graph, mail, plan.program, state.rows), uses=state.uses, changed_at=state.number
    )


def _as_nullable(schema: pa.Schema, fields: dict[str, Field]) -> pa.Schema:
    """A column that could hold None still can, though its last None is gone."""
    nullable = {name for name, field in fields.items() if field.nullable}
    return pa.schema(f.with_nullable(f.nullable or f.name in nullable) for f in schema)


def _requests(block: PartitionState) -> Requests:
    """New vertices start awake."""
    added = block.requests.get("add_vertices", [])
    awake = [table.append_column(HALTED, pa.repeat(False, len(table))) for table in added]
    return block.requests | ({"add_vertices": awake} if awake else {})


@dataclass(frozen=True)
class _Handler:
    """A program's conflict handler, which sees and returns only the columns in `fields`."""

    plan: Shipped[ProgramPlan]
    name: str
    fields: dict[str, Field]

    @staticmethod
    def of(plan: ProgramPlan, name: str, fields: dict[str, Field]) -> _Handler | None:
        return _Handler(plan.ship(plan), name, fields) if hasattr(plan.program, name) else None

    def __call__(self, *arguments: Any) -> dict[str, Any]:
        *ids, candidates = arguments
        candidates = [{name: row[name] for name in self.fields} for row in candidates]
        values = getattr(self.plan.open().program, self.name)(*ids, candidates)
        if not isinstance(values, dict) or not values.keys() <= self.fields.keys():
            raise ProgramError(
                f"{self.name} must return a dict of some of {[*self.fields]}, not {values!r}."
            )
        return {
            n: to_list(coerce([v], self.fields[n], 1, f"Column {n!r}"))[0]
            for n, v in values.items()
        }
