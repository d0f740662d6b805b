"""A pattern and its conditions, bound to the columns of a graph."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.algorithms.common.patterns.syntax import Pattern, Term
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.io import Filter

ENDS = ("src", "dst")


@dataclass(frozen=True)
class Column:
    """A column of the result: the `field` of a vertex or an edge of the pattern."""

    part: str
    field: pa.Field
    needs: frozenset[str]  # the parts that must be bound to read it


class Query:
    def __init__(self, graph: Graph, pattern: Pattern, where: Any) -> None:
        self.pattern, self.directed = pattern, graph.directed
        self.terms = {term.edge: term for term in pattern.terms}
        self.vertex_fields = [*graph.vertex_schema]
        self.edge_fields = [
            field.with_type(pa.type_for_alias(graph.weight_dtype))
            if field.name == "weight"
            else field
            for field in graph.edge_schema
            if field.name not in ENDS
        ]
        self.columns = {
            f"{part}.{name}": column
            for part in pattern.named
            for name, column in self._columns_of(part).items()
        }
        self.where = Filter.on_joined(where, self.columns)
        self.clauses = self.where.clauses()
        for name in self.where.columns:
            self._require_column(name)
        for condition in self.where.conditions:  # refuses two types that do not compare
            condition.passing(*map(self._no_values, condition.columns))

    def goes_both_ways(self, term: Term) -> bool:
        """Whether it matches out-edges and in-edges. An undirected graph has only the first."""
        return term.undirected and self.directed

    def has_values(self, term: Term) -> bool:
        """Whether the result says more about this edge than the pattern's vertices do."""
        named = term.edge in self.pattern.named
        return named and (bool(self.edge_fields) or self.goes_both_ways(term))

    def has_conditions(self, part: str) -> bool:
        return any(clause.conditions for clause in self.conditions_on([part]))

    def conditions_on(self, parts: Collection[str]) -> list[Filter]:
        """What each clause requires of these parts, whatever the others are."""
        known = [name for name, column in self.columns.items() if column.needs <= {*parts}]
        return [clause.within(known) for clause in self.clauses]

    def passing(self, part: str, count: int, read: Callable[[str], Any]) -> np.ndarray:
        """Which of `count` vertices or edges may be this part. `read` gives a column of theirs."""
        passed = np.ones(count, bool)
        for clause in self.conditions_on([part]):
            if clause.conditions:
                passed &= clause.combine(
                    lambda each: each.passing(
                        *(read(self.columns[name].field.name) for name in each.columns)
                    )
                )
        return passed

    def equality_to(self, vertex: str, bound: Collection[str]) -> tuple[str, str] | None:
        """A column of this vertex and one of a bound vertex that must be equal, if any."""
        for condition, *others in (clause.conditions for clause in self.clauses):
            if not others and condition.other and condition.operator in ("=", "=="):
                for own, other in permutations(condition.columns):
                    if self.columns[own].part == vertex and self.columns[other].part in bound:
                        return own, other
        return None

    def buckets(self, name: str, other: str, values: pa.Array, count: int) -> np.ndarray:
        """A number below `count` for each value of a column, shared by equal values of the other.

        It is -1 for a null or a NaN, which equals nothing.
        """
        condition = next(c for c in self.where.conditions if {*c.columns} == {name, other})
        keys = condition.comparable(values, self._no_values(other))[0]
        numbers = (arrays.hash_values(keys) % np.uint64(count)).astype(np.int64)
        return np.where(keys.is_valid(), numbers, -1)

    def _no_values(self, name: str) -> pa.Array:
        return pa.nulls(0, self.columns[name].field.type)

    def _columns_of(self, part: str) -> dict[str, Column]:
        def own(fields: list[pa.Field], owner: str) -> dict[str, Column]:
            return {field.name: Column(owner, field, frozenset([owner])) for field in fields}

        if part not in self.terms:
            return own(self.vertex_fields, part)
        term, id = self.terms[part], self.vertex_fields[0]
        if self.goes_both_ways(term):  # which end is the source differs from match to match
            needs = frozenset([part, *term.ends])
            ends = {end: Column(part, id.with_name(end), needs) for end in ENDS}
        else:
            ends = {"src": own([id], term.src)["id"], "dst": own([id], term.dst)["id"]}
        return ends | own(self.edge_fields, part)

    def _require_column(self, name: str) -> None:
        if name in self.columns:
            return
        part = name.partition(".")[0]
        if known := [each for each in self.columns if each.startswith(f"{part}.")]:
            remedy = (
                f"Those of {part} are {', '.join(known)}. To read more columns of a file, use "
                "columns= (--column)."
            )
        else:
            remedy = (
                f"A column starts with a name in the pattern, as {next(iter(self.columns))} does. "
                "Put a value that is text in quotes."
            )
        raise Error(f"A condition uses {name!r}, which is no column of a match. {remedy}")
