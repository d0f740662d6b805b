"""The order in which a match is built, and the steps that build it.

Vertices are bound one at a time, each by intersecting the lists of all its bound neighbours. That
is the generic join (Ngo, Ré and Rudra, 2013). A negated edge or a condition is tested as soon as
its parts are bound. Parallel edges multiply the matches, so an edge is bound last, unless a
condition compares it with another part.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.algorithms.common.patterns.index import IS_SOURCE, values_list
from bsp_dask.algorithms.common.patterns.matches import (
    LISTS,
    RECORD,
    ROOT,
    SIZE_BITS,
    Matches,
    log_degrees,
)
from bsp_dask.algorithms.common.patterns.query import ENDS, Query
from bsp_dask.algorithms.common.patterns.search import Need, Step
from bsp_dask.algorithms.common.patterns.syntax import Pattern, Term
from bsp_dask.io import Filter


def best_order(query: Query, counts: Mapping[str, Any]) -> list[str]:
    """The greedy order, from any first vertex, with the fewest partial matches by estimate."""
    pattern = query.pattern
    sizes = dict(zip(pattern.vertices, map(float, counts["vertices"])))
    chances = {}  # that a term joins two given candidates, if conditions are independent
    for at, term in enumerate(pattern.terms):
        passing, first, last = map(float, counts["edges"][3 * at : 3 * at + 3])
        chances[term] = first * last / max(passing * sizes[term.ends[0]] * sizes[term.ends[-1]], 1)

    def starting_at(first: str) -> tuple[float, list[str]]:
        order, matches, total = [first], sizes[first], sizes[first]
        while rest := [vertex for vertex in pattern.vertices if vertex not in order]:
            links = {vertex: links_to(pattern, vertex, order) for vertex in rest}
            growth = {x: sizes[x] * math.prod(chances[t] for t in links[x]) for x in rest}
            growth |= {x: 1 for x in rest if not links[x] and query.equality_to(x, order)}
            order.append(min(rest, key=lambda vertex: (not links[vertex], growth[vertex])))
            matches *= growth[order[-1]]
            total += matches
        return total, order

    return min(map(starting_at, pattern.vertices))[1]


def links_to(pattern: Pattern, vertex: str, bound: Sequence[str]) -> list[Term]:
    """The terms that lead to a vertex from those that are bound."""
    terms = (term for term in pattern.terms if vertex in term.ends and not term.negated)
    return [term for term in terms if term.opposite(vertex) in bound]


class Plan:
    """The steps for a query. Without `repeats`, the graph has no parallel edges."""

    def __init__(
        self, query: Query, order: Sequence[str], repeats: bool, emit: Callable[[Any], None]
    ) -> None:
        self._query, self._emit = query, emit
        self._slots, self._width = {order[0]: ROOT}, ROOT + 1
        self._steps: list[Step] = []
        edges = [
            term
            for term in query.pattern.terms
            if not term.negated
            and (repeats or query.goes_both_ways(term) or query.has_values(term))
        ]
        for count, vertex in enumerate(order):
            if count:
                self._bind_vertex(vertex, order[:count])
            for term in filter(self._is_compared, edges):
                if term.edge not in self._slots and {*term.ends} <= self._slots.keys():
                    self._bind_edge(term)
        for term in edges:
            if term.edge not in self._slots:
                self._bind_edge(term)
        self._steps.append(Step(self._emit_rows, self._needs(query.columns)))

    def step_at(self, number: int) -> Step:
        later_needs = {need for step in self._steps[number:] for need in step.needs}
        return replace(self._steps[number], later_needs=later_needs)

    def _bind_vertex(self, vertex: str, bound: Sequence[str]) -> None:
        pattern = self._query.pattern
        links = links_to(pattern, vertex, bound)
        lists = [(term.edge, self._slots[term.opposite(vertex)]) for term in links]
        if not lists:
            lists, self._width = [(vertex, self._width)], self._width + 1
            equality = self._query.equality_to(vertex, bound)
            probed = self._needs(equality[1:] if equality else ())
            self._steps.append(Step(partial(self._with_bucket, equality), probed))
        needs = [(LISTS, slot) for _, slot in lists]
        self._bind(vertex, Step(partial(Matches.join_vertex, lists=lists), needs))
        for term in pattern.terms:
            if term.negated and vertex in term.ends and term.opposite(vertex) in bound:
                near, far = self._ends(term)
                self._steps.append(Step(partial(_without, term.edge, near, far), [(LISTS, near)]))

    def _with_bucket(
        self, equality: tuple[str, str] | None, matches: Matches
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bind the vertex that `index.offer` has sent a match's candidates to."""
        block = matches.block
        keys = np.zeros(block.shape[1], np.int64)
        if equality:
            own, other = equality
            values = self._read(matches, other)
            keys = self._query.buckets(other, own, values, matches.fetched.num_vertices)
        handles = keys << SIZE_BITS | log_degrees(block[ROOT])  # a guess at the size of its lists
        return np.vstack([block, handles]).compress(keys >= 0, axis=1), block[:, :0]

    def _bind_edge(self, term: Term) -> None:
        near, far = self._ends(term)
        join = partial(Matches.join_edge, name=term.edge, near=near, far=far)
        self._bind(term.edge, Step(join, [(LISTS, near)]))

    def _bind(self, part: str, step: Step) -> None:
        """Add the step, and one for each condition that neither the index nor a step has tested."""
        conditions_on = self._query.conditions_on
        tested = zip(conditions_on(self._slots), conditions_on([part]))
        self._slots[part], self._width = self._width, self._width + 1
        self._steps.append(step)
        for clause, earlier in zip(conditions_on(self._slots), tested):
            if clause.conditions and clause not in earlier:
                read = (each.columns for each in clause.conditions if not self._are_ids(each))
                needs = self._needs(name for names in read for name in names)
                self._steps.append(Step(partial(self._test, clause), needs))

    def _is_compared(self, term: Term) -> bool:
        """Whether a condition on this edge is left after the index."""
        query = self._query
        return any(
            clause != applied and any(query.columns[n].part == term.edge for n in clause.columns)
            for clause, applied in zip(query.clauses, query.conditions_on([term.edge]))
        )

    def _ends(self, term: Term) -> tuple[int, int]:
        """The slot of the end that has the term's list, and that of the other."""
        near, far = sorted((self._slots[term.src], self._slots[term.dst]))
        return near, far

    def _needs(self, names: Iterable[str]) -> set[Need]:
        parts = {part for name in names for part in self._query.columns[name].needs}
        terms = self._query.terms
        return {
            (LISTS, self._ends(terms[part])[0]) if part in terms else (RECORD, self._slots[part])
            for part in parts
        }

    def _are_ids(self, condition: Any) -> bool:
        """Whether it compares two ids, for which the handles can stand."""
        columns = [self._query.columns[name] for name in condition.columns]
        vertices = self._query.pattern.vertices
        return [c.part in vertices and c.field.name == "id" for c in columns] == [True, True]

    def _test(self, clause: Filter, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
        def meets(condition: Any) -> np.ndarray:
            if not self._are_ids(condition):
                return condition.passing(*(self._read(matches, n) for n in condition.columns))
            slots = (self._slots[self._query.columns[name].part] for name in condition.columns)
            return condition.passing(*(pa.array(matches.block[slot]) for slot in slots))

        return matches.where(clause.combine(meets))

    def _emit_rows(self, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
        self._emit({name: self._read(matches, name) for name in self._query.columns})
        return matches.block[:, :0], matches.block[:, :0]

    def _read(self, matches: Matches, name: str) -> pa.Array:
        column, records = self._query.columns[name], matches.fetched.structs[RECORD]
        field, slot = column.field.name, self._slots[column.part]
        if (term := self._query.terms.get(column.part)) is None:
            return records.field(field).take(matches.positions(RECORD, slot))
        near, far = self._ends(term)
        if field not in ENDS:
            return matches.edge_values(values_list(term), near, slot, field)
        is_source = np.asarray(matches.edge_values(values_list(term), near, slot, IS_SOURCE))
        ends = matches.positions(RECORD, near), matches.positions(RECORD, far)
        return records.field("id").take(np.where(is_source == (field == "src"), *ends))


def _without(name: str, near: int, far: int, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    return matches.where(matches.find_edges(name, near, far)[1] == 0)
