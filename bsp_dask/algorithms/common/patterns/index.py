"""The vertices and edges that each part of a pattern may be, before any match is made.

A condition on one vertex or one edge is applied here, once. Each term then gets a sorted list of
the edges that remain, at whichever of its ends is bound first.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.algorithms.common.patterns.matches import LISTS, RECORD, handles_of
from bsp_dask.algorithms.common.patterns.query import Query
from bsp_dask.algorithms.common.patterns.syntax import Term
from bsp_dask.algorithms.common.programs import is_loop
from bsp_dask.pregel import Batch, Edges, Groups, Sum, Vector

HANDLE = "search.handle"
ROLES = "search.roles"  # a bit for each vertex of the pattern that this one may be
IS_SOURCE = "src"  # among an edge's values: whether the list's own vertex is its source


def values_list(term: Term) -> str:
    """The name of the list of a term's edge columns. That of its handles is `term.edge`."""
    return f"{term.edge} values"


def state_of(query: Query) -> dict[str, Any]:
    """Unless edges join them all, each vertex of the pattern has a list too: of its candidates."""
    pattern = query.pattern
    names = [*query.terms, *([] if pattern.terms and pattern.is_connected else pattern.vertices)]
    lists = dict.fromkeys(names, pa.large_list(pa.int64()))
    fields = {IS_SOURCE: pa.bool_()} | {field.name: field.type for field in query.edge_fields}
    for term in filter(query.has_values, pattern.terms):
        lists[values_list(term)] = pa.large_list(pa.struct(fields))
    record = pa.struct({field.name: field.type for field in query.vertex_fields})
    return {HANDLE: 0, ROLES: 0, RECORD: record, LISTS: pa.struct(lists)}


def aggregates_of(query: Query) -> dict[str, Sum]:
    """`edges` has three counts for each term: those that pass, and those at each possible end."""
    pattern = query.pattern
    return {
        "vertices": Sum(Vector("int64", len(pattern.vertices))),
        "edges": Sum(Vector("int64", max(1, 3 * len(pattern.terms)))),
        **dict.fromkeys(("repeats", "vertex_bytes", "out_edges", "edge_bytes"), Sum("int64")),
    }


def has_role(query: Query, roles: np.ndarray, vertex: str) -> np.ndarray:
    return roles & (1 << query.pattern.vertices.index(vertex)) != 0


def candidates(v: Batch, query: Query, vertex: str) -> np.ndarray:
    """Which vertices pass the conditions on this one of the pattern. It reads no edge."""
    return query.passing(vertex, len(v), partial(_column, v, query))


def assign_roles(v: Batch, query: Query) -> None:
    """Find which vertices of the pattern each vertex may be, and count for the plan."""
    names = [field.name for field in query.vertex_fields]
    record = pa.StructArray.from_arrays([_column(v, query, name) for name in names], names)
    roles = {name: candidates(v, query, name) for name in query.pattern.vertices}
    degrees = {}
    for term in query.pattern.terms:
        for end in term.ends:
            edges, passing = _edges_at(v, query, term, end)
            degrees[term, end] = _sums(edges.offsets, passing)
            if not term.negated:
                roles[end] &= degrees[term, end] > 0
            elif len(term.ends) == 1:
                roles[end] &= degrees[term, end] == 0
    v[HANDLE], v[RECORD] = handles_of(v), record
    v[ROLES] = sum(role.astype(np.int64) << bit for bit, role in enumerate(roles.values()))

    counts = []
    for term in query.pattern.terms:
        ends = term.ends[0], term.ends[-1]
        counts += [degrees[term, ends[0]].sum(), *(degrees[term, e][roles[e]].sum() for e in ends)]
    out = v.edges()
    slots, owners = out.neighbors[1], arrays.owners(out.offsets)
    v.aggregate(
        vertices=np.array([[role.sum() for role in roles.values()]]),
        edges=np.array([counts or [0]]),
        repeats=[np.count_nonzero((slots[1:] == slots[:-1]) & (owners[1:] == owners[:-1]))],
        vertex_bytes=[record.nbytes],
        out_edges=[len(out)],
        edge_bytes=[sum(out.arrow(field.name).nbytes for field in query.edge_fields)],
    )


def offer(v: Batch, query: Query, vertex: str, bound: Sequence[str]) -> None:
    """Send the candidates for a vertex that no edge leads to where a match will look for them.

    If a column must equal one of a bound vertex, that is the key that its value hashes to, as in a
    hash join. Otherwise it is the key 0.
    """
    keys = np.zeros(len(v), np.int64)
    if equality := query.equality_to(vertex, bound):
        values = _column(v, query, query.columns[equality[0]].field.name)
        keys = query.buckets(*equality, values, v.num_vertices)
    wanted = has_role(query, v[ROLES], vertex) & (keys >= 0)
    v.send(handle=v[HANDLE], vertex=query.pattern.vertices.index(vertex), keys=keys, where=wanted)


def build_lists(v: Batch, query: Query, order: Sequence[str], offers: Groups | None) -> None:
    """`offers` are the messages of `offer`, if any were needed."""
    lists: dict[str, pa.Array] = {}
    for term in query.pattern.terms:
        if len(term.ends) == 2 or not term.negated:
            lists |= _lists_of(v, query, term, min(term.ends, key=order.index))
    if offers is not None:
        for number, vertex in enumerate(query.pattern.vertices):
            chosen = offers["vertex"] == number
            lists[vertex] = arrays.pack(offers.offsets, offers["handle"], where=chosen)
    kind = v.arrow(LISTS).type
    unused = arrays.pack(np.zeros(len(v) + 1, np.int64), np.empty(0, np.int64))
    columns = [lists.get(field.name, unused) for field in kind]
    v[LISTS] = pa.StructArray.from_arrays(columns, fields=[*kind])


def _lists_of(v: Batch, query: Query, term: Term, near: str) -> dict[str, pa.Array]:
    edges, passing = _edges_at(v, query, term, near)
    neighbors, ends = edges.neighbors
    owners = arrays.owners(edges.offsets)
    passing &= arrays.take(has_role(query, v[ROLES], near), owners)
    passing &= arrays.take(has_role(query, v.ask(neighbors, ROLES), term.opposite(near)), ends)
    chosen = np.flatnonzero(passing)
    offsets = np.searchsorted(chosen, edges.offsets)
    if query.goes_both_ways(term):  # merge each vertex's out-edges and in-edges
        chosen = chosen[np.lexsort((ends[chosen], owners[chosen]))]
    lists = {term.edge: arrays.take(v.ask(neighbors, HANDLE), arrays.take(ends, chosen))}
    if query.has_values(term):
        is_out = chosen < (edges.offsets[:-1] + v.degree("out"))[owners[chosen]]
        values = {IS_SOURCE: pa.array(is_out)}
        for field in query.edge_fields:
            values[field.name] = _read(query, edges, field.name).take(chosen)
        lists[values_list(term)] = pa.StructArray.from_arrays([*values.values()], [*values])
    return {name: arrays.pack(offsets, items) for name, items in lists.items()}


def _edges_at(v: Batch, query: Query, term: Term, end: str) -> tuple[Edges, np.ndarray]:
    """The edges that a term may be, as seen from one end, and which pass its conditions."""
    edges = v.edges(term.direction_from(end))
    passing = query.passing(term.edge, len(edges), partial(_read, query, edges))
    return edges, passing & is_loop(v, edges) if term.src == term.dst else passing


def _read(query: Query, edges: Edges, name: str) -> pa.Array:
    """Weights get back the precision that they had in the input."""
    (kind,) = (field.type for field in query.edge_fields if field.name == name)
    return edges.arrow(name).cast(kind)


def _sums(offsets: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.diff(offsets if flags.all() else np.searchsorted(np.flatnonzero(flags), offsets))


def _column(v: Batch, query: Query, name: str) -> pa.Array:
    """A run keeps the name `halted` for itself, and adds underscores to such a column."""
    if name == "halted":
        while any(field.name == name for field in query.vertex_fields):
            name += "_"
    return v.arrow(name)
