"""A run at one barrier, as users see it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.graph.derive.vertex_columns import attach, route, rows_of
from bsp_dask.graph.frames import to_frame
from bsp_dask.graph.inputs import Frame, vertex_tables_of
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.graph.repeatable import RepeatableTables
from bsp_dask.kernels.columns import from_table, put, take, to_table
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.pregel.model.plan import HALTED
from bsp_dask.pregel.model.types import Field
from bsp_dask.pregel.model.values import coerce
from bsp_dask.pregel.tables.convert import Tables
from bsp_dask.pregel.tables.emitted_rows import emitted_frame
from bsp_dask.runtime import Durable, each, gather, recovering
from bsp_dask.runtime.watch.costs import Costs, fit
from bsp_dask.runtime.watch.history import HistoryRow, history_frame


@dataclass(frozen=True, eq=False, repr=False)
class Superstep:
    """The immutable state at the barrier after superstep `number`."""

    _program: str
    _rows: tuple[HistoryRow, ...]
    _tables: Callable[[], Tables]
    _topology: Callable[[], Partitioned]
    # Those two borrow from these, so a frame or a graph can keep them. The last has the topology.
    _held: tuple[Durable[Any], ...]
    _saved_as: str | None = None  # the snapshot that holds exactly this
    _saved: bool = False  # whether it can be had from a snapshot, without computing a superstep
    _narrowed: Callable[[Collection[str]], Tables] | None = None  # `_tables`, with fewer columns

    @property
    def number(self) -> int:
        """The number of this superstep, from 0."""
        return len(self._rows) - 1

    @property
    def aggregates(self) -> dict[str, Any]:
        """The aggregators' values at this barrier, by name."""
        return copy.deepcopy(self._rows[-1].aggregates) if self._rows else {}

    @property
    def history(self) -> pd.DataFrame:
        """A row for each superstep so far: counts, times in seconds, and aggregates."""
        return history_frame(self._rows)

    def costs(self) -> Costs:
        """Where the time went: compute, skew, traffic and barriers, beside the measured time."""
        return fit(self._rows)

    @property
    def vertices(self) -> dd.DataFrame:
        """The vertices' columns and `halted`, indexed by `id`."""
        schema = self._tables().vertex_schema
        return to_frame(self._tables, attrgetter("vertices"), schema, saved=self._saved)

    def select(self, *columns: str) -> dd.DataFrame:
        """`vertices[[*columns]]`, without the cost of turning the other columns' keys into ids."""
        get = partial(self._narrowed, columns) if self._narrowed else self._tables
        schema = get().vertex_schema
        return to_frame(get, attrgetter("vertices"), schema, saved=self._saved)[[*columns]]

    @property
    def messages(self) -> dd.DataFrame:
        """What the next superstep receives, indexed by destination and partitioned like `vertices`.

        The columns are the message's fields, or `message` if it has none.
        """
        schema = self._tables().message_schema
        return to_frame(self._tables, attrgetter("messages"), schema, saved=self._saved)

    @property
    def emitted(self) -> dd.DataFrame:
        """All rows emitted up to this superstep, in no particular order, with ids for keys."""
        get_tables = self._tables  # the frame must not refer to `self`
        return emitted_frame(lambda: get_tables().emitted, self._saved)

    @cached_property
    def graph(self) -> Graph:
        """The graph as it is now, with the program's columns, to run another program on."""
        # The recipe must not refer to `self`: it would keep this superstep's data in memory.
        get_tables, get_topology = self._tables, self._topology

        def recipe(_: int | None) -> Partitioned:
            tables = get_tables()
            schema = pa.schema([*tables.vertex_schema][1:-1])
            return attach(get_topology(), tables.vertices, schema)

        return Graph._of(recipe, saved=self._saved)

    def with_vertices(self, edited: Frame) -> Superstep:
        """A fork in which some rows and columns have other values. Rows that change wake up.

        `edited` has ids in its index or column `id`. Other rows and columns keep their values.
        """
        edits, get_tables = RepeatableTables(vertex_tables_of(edited)), self._tables

        def recipe() -> Tables:
            tables = get_tables()
            routed = route(edits(), tables.layout)
            vertices = each("edit", _edit, tables.vertices, routed, tables.vertex_schema)
            return replace(tables, vertices=vertices).persisted()

        fork = Durable(recipe)
        awake = sum(recovering(lambda: gather(fork.get().vertices.view(_count_awake))))
        rows = (*self._rows[:-1], *(replace(row, awake=awake) for row in self._rows[-1:]))
        held = (fork, *self._held[-1:])
        return Superstep(
            self._program, rows, fork.borrow(), self._topology, held, _saved=self._saved
        )

    def __repr__(self) -> str:
        if not self._rows:
            return f"<Start of {self._program}>"
        row = self._rows[-1]
        aggregates = f", {row.aggregates}" if row.aggregates else ""
        return (
            f"<Superstep {row.superstep} of {self._program} ({row.phase}): {row.active:,} active, "
            f"{row.awake:,} awake, {row.messages:,} messages{aggregates}>"
        )


def _edit(table: pa.Table, edits: dict[int, pa.Table], schema: pa.Schema) -> pa.Table:
    if not edits:
        return table
    edited = pa.concat_tables(edits.values(), promote_options="permissive")
    rows = rows_of(table["id"].combine_chunks(), edited)
    columns, changed = from_table(table), np.zeros(len(rows), bool)
    for name in edited.drop_columns("id").column_names:
        if name not in schema.names:
            raise Error(
                f"The vertices have no column {name!r}; theirs are {schema.names[1:]}. Drop it."
            )
        values = coerce(edited[name], Field.of_column(schema.field(name)), None, f"Column {name!r}")
        changed |= name != HALTED and hash_column(values) != hash_column(take(columns[name], rows))
        columns[name] = put(columns[name], rows, values)
    columns[HALTED] = put(columns[HALTED], rows[changed], np.zeros(changed.sum(), bool))
    return to_table(columns)


def _count_awake(table: pa.Table) -> int:
    return len(table) - int(table[HALTED].to_numpy().sum())
