"""The active vertices of a partition, as a vectorised program sees them."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask import scratch
from bsp_dask.errors import ProgramError
from bsp_dask.graph.layout import Direction, Id
from bsp_dask.kernels import combine
from bsp_dask.kernels.columns import Column, nonzero, take, to_arrow
from bsp_dask.kernels.hashing import chain, uniform
from bsp_dask.kernels.ids import distinct, find_sorted, locate, positions_in
from bsp_dask.pregel.compute.along_edges import (
    EdgeColumns,
    mask_or_field,
    masked_edges,
    send_along,
    terms_of,
)
from bsp_dask.pregel.compute.context import ComputeContext, undeclared
from bsp_dask.pregel.compute.edges import Edges
from bsp_dask.pregel.compute.emitting import emit
from bsp_dask.pregel.compute.inbox import Inbox
from bsp_dask.pregel.compute.requests import request
from bsp_dask.pregel.model.read_only import frozen
from bsp_dask.pregel.model.reducers import MESSAGE, Extreme, Group, value_or_fields
from bsp_dask.pregel.model.types import Field, Key
from bsp_dask.pregel.model.values import (
    as_ids,
    check_keys,
    coerce,
    copied,
    expose,
    is_scalar,
    lengths_of,
    pick,
    refuse_lookalikes,
)

_FLAGS = Field(pa.bool_(), False)
_KEYS = Field.of_type(Key)


class Batch:
    """Arrays have a value for each active vertex, in id order. A scalar is broadcast.

    `v[name]` reads a column, which is read-only, and `v[name] = values` replaces it.
    """

    def __init__(self, context: ComputeContext, rows: np.ndarray | None, inbox: Inbox) -> None:
        self._context, self._rows, self._received = context, rows, inbox.received
        self._draws = 0

    def __len__(self) -> int:
        return len(self._context.vertices if self._rows is None else self._rows)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise ProgramError(f"v.{name} cannot be set. Assign a column with v[{name!r}] = ...")
        super().__setattr__(name, value)

    # Reading

    @property
    def superstep(self) -> int:
        """The number of this superstep, from 0."""
        return self._context.instructions.superstep

    @property
    def num_vertices(self) -> int:
        """The number of vertices in the whole graph."""
        return self._context.vertices.layout.num_vertices

    @property
    def directed(self) -> bool:
        """Whether the graph is directed."""
        return self._context.vertices.layout.directed

    @property
    def weighted(self) -> bool:
        """Whether the edges have the column `weight`."""
        return "weight" in self._context.topology.out_edges.columns

    @property
    def memory(self) -> int:
        """The bytes that this task may plan to use. No result should depend on them."""
        return scratch.current().task_bytes

    @cached_property
    def aggregates(self) -> Mapping[str, Any]:
        """The aggregators' values at the last barrier, with ids for references."""
        return frozen(self._context.instructions.aggregates)

    @cached_property
    def keys(self) -> np.ndarray:
        """Each vertex's rank among all ids: a dense int64 that orders as the id does."""
        return expose(self._context.vertices.keys_at(self._rows))

    @cached_property
    def ids(self) -> np.ndarray:
        """Each vertex's id."""
        return expose(self._own(self._context.vertices.ids))

    @property
    def received(self) -> np.ndarray:
        """Whether each vertex has a message. One that has none gets the combiner's identity."""
        return expose(self._received)

    def __getitem__(self, name: str) -> Any:
        return expose(self._context.column(name, self._rows))

    def arrow(self, name: str) -> pa.Array:
        """A column or "id" in Arrow, which holds nulls and strings without Python objects."""
        if name == "id":
            return self._own(self._context.vertices.ids)
        return to_arrow(self._context.column(name, self._rows))

    def find(self, ids: Iterable[Id]) -> np.ndarray:
        """The position in the batch of each id, or -1."""
        own = self._own(self._context.vertices.ids)
        several = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
        listed = [*ids] if several and not isinstance(ids, np.ndarray | pa.Array) else ids
        return find_sorted(own, as_ids(listed, own.type, None, "find"))

    def positions(self, keys: np.ndarray) -> np.ndarray:
        """The position in the batch of each key, or -1. It is fastest if the keys are sorted."""
        return positions_in(self.keys, _as_integers(keys, None, "positions"))

    def degree(self, direction: Direction = "out", weighted: bool = False) -> np.ndarray:
        """The number of edges, or the sum of their weights.

        A loop counts once, or twice with "both" in a directed graph.
        """
        if not isinstance(weighted, bool | np.bool_):
            raise ProgramError(
                f"weighted= is True or False, not {weighted!r}. To add up another edge column, use "
                "np.bincount(edges.owner, edges[name], len(v))."
            )
        degree = np.zeros(len(self), np.float64 if weighted else np.int64)
        for side in self._context.sides(direction):
            offsets = self._context.topology.edges(side).offsets
            starts, stops = self._own(offsets[:-1]), self._own(offsets[1:])
            if weighted and self.weighted:
                degree += combine.sum_spans(
                    self._context.edge_column(side, "weight"), starts, stops
                )
            else:
                degree += stops - starts
        return degree

    def edges(self, direction: Direction = "out") -> Edges:
        """The edges of all vertices of the batch, grouped by vertex."""
        return Edges(self._context, self._rows, direction)

    def ask(self, keys: np.ndarray, name: str) -> Any:
        """A column's values at other vertices, which the phase must declare with `asks=`."""
        keys = _as_integers(keys, None, "ask")
        answers = [answer for answer in self._context.answers if name in answer.columns]
        for answer in answers:
            if _are_equal(answer.keys, keys):
                return expose(answer.columns[name])
        wanted, codes = distinct(keys)
        at = scratch.empty(len(wanted), np.uint32)
        for answer in answers:
            if locate(answer.keys, wanted, at):
                return expose(take(answer.columns[name], take(at, codes)))
        raise ProgramError(
            f"It asks for {name!r} at keys that the phase does not declare. Leave out any -1, and "
            f"declare asks=bsp.Ask({name!r}, at='a column of keys') or along='out'."
        )

    def random(self) -> np.ndarray:
        """Floats in [0, 1) that depend only on the seed, the id, the superstep and the draw."""
        self._draws += 1
        return uniform(chain(self._seeds, self._draws))

    # Acting

    def __setitem__(self, name: str, values: Any) -> None:
        columns = self._context.plan.columns
        if name not in columns:
            raise undeclared(name, columns)
        column = coerce(values, columns[name], len(self), f"Column {name!r}")
        self._context.check_references({name: column}, columns, f"Column {name!r}")
        plain = isinstance(column, np.ndarray)  # which `assign` copies
        self._context.assign(name, self._rows, column if plain else copied(column))

    def vote_to_halt(self, where: Any = None) -> None:
        """Stay out of later supersteps until a message arrives."""
        self._context.set_halted(self._rows_at(_positions(where, len(self))), True)

    def send_to_neighbors(
        self,
        value: Any = None,
        /,
        *,
        direction: Direction = "out",
        plus: EdgeColumns = None,
        times: EdgeColumns = None,
        where: Any = None,
        along: Any = None,
        **fields: Any,
    ) -> None:
        """Send each vertex's value, or its fields, along each of its edges.

        `plus` or `times` names an edge column to add to the message, or to multiply it by. A dict
        names one for each field that is to change, as in `times={"a": "weight", "b": "weight"}`.

        `where` is a boolean for each vertex, and `along` one for each of `v.edges(direction)`.
        A message goes where both are true.
        """
        context = self._context
        along = mask_or_field(context.outbox.kind, value, along, fields)
        masked = None if along is None else masked_edges(context, direction, self._rows, along)
        chosen = _positions(where, len(self))
        values = context.message(value_or_fields(value, fields), len(self), chosen)
        terms = terms_of(context.outbox.kind, plus, times)
        send_along(context, direction, self._rows_at(chosen), values, terms, masked)

    def send(
        self,
        value: Any = None,
        /,
        *,
        keys: Any = None,
        ids: Any = None,
        sender: Any = None,
        where: Any = None,
        **fields: Any,
    ) -> None:
        """Send values, or fields, to any vertices, given by `keys` or by `ids`.

        There may be any number of messages. If they are not one for each vertex of the batch, and
        are delivered as a Group, `sender` gives the position in the batch of each one's sender.
        """
        if (keys is None) == (ids is None):
            raise ProgramError("send takes its destinations as either keys= or ids=.")
        to = keys if ids is None else ids
        length = len(self) if is_scalar(to) else len(to)
        chosen = _positions(where, length)
        values = self._context.message(value_or_fields(value, fields), length, chosen)
        senders = self._senders(sender, length, chosen)
        if ids is None:
            keys = pick(_as_integers(keys, length, "keys="), chosen)
            check_keys(keys, self.num_vertices, "send", least=0)
            self._context.outbox.to_keys(keys, values, senders)
        else:
            self._context.refuse_if_local("send to ids")
            ids = as_ids(ids, self._context.vertices.ids.type, length, "send", chosen)
            self._context.outbox.to_ids(ids, values, senders)

    def aggregate(self, /, **contributions: Any) -> None:
        """Contribute arrays of any length, or dicts of them by field, to aggregators."""
        for name, value in contributions.items():
            combiner, what = self._context.aggregator(name), f"Aggregator {name!r}"
            given = value if isinstance(value, Mapping) else {MESSAGE: value}
            lengths = lengths_of(given, combiner.fields)
            if not lengths and not isinstance(combiner, Extreme):
                raise ProgramError(
                    f"{what} got one value, which could be each vertex's or their total. Give an "
                    "array, such as the values themselves or np.ones(len(v), int)."
                )
            length = lengths[0] if lengths else 1
            values = combiner.coerce(value, length, what)
            self._context.check_references(values, combiner.fields, what)
            if length:
                self._context.contributions[name].append(combiner.subtotal(values))

    def emit(self, /, *, where: Any = None, **columns: Any) -> None:
        """Add any number of rows to the run's `emitted`. Scalars alone give one for each vertex."""
        length, *_ = *lengths_of(columns | {"where": where}, self._context.phase.emits), len(self)
        emit(self._context, columns, length, _positions(where, length))

    # Mutations. These take ids, since a new vertex has no key.

    def add_vertices(self, ids: Any, /, **columns: Any) -> None:
        """Add vertices at the barrier. Here a column of references takes ids too."""
        request(self._context, "add_vertices", {"id": ids}, columns, len(self))

    def remove_vertices(self, ids: Any, /) -> None:
        """Remove vertices at the barrier, with their edges and the messages sent to them."""
        request(self._context, "remove_vertices", {"id": ids}, {}, len(self))

    def add_edges(self, src: Any, dst: Any, /, **columns: Any) -> None:
        """Add an edge from each id in `src` to that in `dst`, at the barrier."""
        request(self._context, "add_edges", {"src": src, "dst": dst}, columns, len(self))

    def remove_edges(self, src: Any, dst: Any, /) -> None:
        """Remove all edges from each id in `src` to that in `dst`, at the barrier."""
        request(self._context, "remove_edges", {"src": src, "dst": dst}, {}, len(self))

    # Helpers

    def _own(self, column: Column) -> Column:
        return pick(column, self._rows)

    def _rows_at(self, positions: np.ndarray | None) -> np.ndarray | None:
        return positions if self._rows is None else pick(self._rows, positions)

    def _senders(self, sender: Any, length: int, chosen: np.ndarray | None) -> np.ndarray | None:
        """The senders' keys if the messages form a Group, which is ordered by them."""
        if not isinstance(self._context.outbox.kind, Group):
            return None
        if sender is None and length != len(self):
            raise ProgramError(
                f"It sends {length} messages from {len(self)} vertices, and a Group is ordered by "
                "sender. Pass sender=, the position in the batch of each one's sender."
            )
        at = np.arange(length) if sender is None else _as_integers(sender, length, "sender=")
        at = pick(at, chosen)
        if len(at) and not (at.min() >= 0 and at.max() < len(self)):
            raise ProgramError(
                "sender= takes positions in the batch, such as edges.owner, and not keys or ids."
            )
        return np.asarray(self.keys)[at]

    @cached_property
    def _seeds(self) -> np.ndarray:
        return self._context.random_seeds(self._rows)


def _positions(where: Any, length: int) -> np.ndarray | None:
    """The positions that a `where=` mask selects, or None for all."""
    if where is None:
        return None
    if np.size(where) and np.asarray(where).dtype != bool:
        raise ProgramError("where= takes an array of booleans, not of positions.")
    return nonzero(coerce(where, _FLAGS, length, "where="))


def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    """A sample tells most unequal arrays apart, without a pass over them."""
    sample = slice(None, None, len(one) // 64 + 1)
    if len(one) != len(other) or not np.array_equal(one[sample], other[sample]):
        return False
    return np.array_equal(one, other)


def _as_integers(values: Any, length: int | None, what: str) -> np.ndarray:
    refuse_lookalikes(values, what)
    return coerce(values, _KEYS, length, what)
