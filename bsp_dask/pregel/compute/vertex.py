"""Programs written for one vertex at a time: an adapter that calls them over a batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.graph.layout import Direction, Id
from bsp_dask.kernels.columns import Column, is_vectors, take
from bsp_dask.kernels.hashing import chain, uniform
from bsp_dask.pregel.compute.along_edges import (
    EdgeColumns,
    Terms,
    as_mask,
    mask_or_field,
    masked_edges,
    send_along,
    terms_of,
)
from bsp_dask.pregel.compute.batch import Batch
from bsp_dask.pregel.compute.context import ComputeContext
from bsp_dask.pregel.compute.emitting import require_columns
from bsp_dask.pregel.compute.inbox import Inbox
from bsp_dask.pregel.model.read_only import copy_now, frozen
from bsp_dask.pregel.model.reducers import Message, value_or_fields
from bsp_dask.pregel.model.values import refuse_lookalikes, to_list


def compute_each_vertex(
    method: Callable[..., None],
    context: ComputeContext,
    rows: np.ndarray | None,
    inbox: Inbox,
    arguments: Mapping[str, Any],
) -> None:
    """Call a phase for each active vertex, and then apply all that they did in bulk."""
    buffer = _Buffer(context, rows, inbox)
    for position, (id, messages) in enumerate(zip(buffer.batch.ids.tolist(), inbox.as_lists())):
        try:
            method(Vertex(buffer, position, id), messages, **arguments)
        except ProgramError as error:
            error.args = (f"At vertex {id!r}: {error}",)
            raise
        except Exception as error:
            error.add_note(f"at vertex {id!r}")
            raise
    buffer.flush()


class Vertex:
    """One vertex. `vertex[name]` reads or assigns a column."""

    __slots__ = ("_buffer", "_draws", "_last_route", "_position", "_terms", "_turn", "id")

    def __init__(self, buffer: _Buffer, position: int, id: Id) -> None:
        self._buffer, self._position, self.id = buffer, position, id
        self._draws = self._turn = 0
        self._last_route: Any = None
        self._terms: Terms = ()  # the edge columns that it has sent with

    @property
    def superstep(self) -> int:
        """The number of this superstep, from 0."""
        return self._buffer.batch.superstep

    @property
    def num_vertices(self) -> int:
        """The number of vertices in the whole graph."""
        return self._buffer.batch.num_vertices

    @property
    def aggregates(self) -> Mapping[str, Any]:
        """The aggregators' values at the last barrier."""
        return self._buffer.batch.aggregates

    @property
    def edges(self) -> list[Edge]:
        """The out-edges, by destination."""
        return self._buffer.outgoing.leaving(self, self._position)

    @property
    def in_edges(self) -> list[Edge]:
        """The in-edges, by source."""
        return self._buffer.incoming.arriving(self, self._position)

    def degree(self, direction: Direction = "out") -> int:
        """The number of edges. A loop counts once, or twice with "both" in a directed graph."""
        return self._buffer.degrees[direction][self._position]

    def __getitem__(self, name: str) -> Any:
        return self._buffer.columns[name][self._position]

    def __setitem__(self, name: str, value: Any) -> None:
        self._buffer.columns.assign(name, self._position, value)

    def vote_to_halt(self) -> None:
        """Stay out of later supersteps until a message arrives."""
        self._buffer.halted[self._position] = True

    def send(self, id: Id, value: Any = None, /, **fields: Any) -> None:
        """Send a value, or fields, to any vertex."""
        self._post(None, id, value, fields)

    def send_to_neighbors(
        self,
        value: Any = None,
        /,
        *,
        direction: Direction = "out",
        plus: EdgeColumns = None,
        times: EdgeColumns = None,
        along: Any = None,
        **fields: Any,
    ) -> None:
        """Send along each edge. `plus` or `times` names an edge column, or one for each field.

        `along` has a boolean for each of `edges`, of `in_edges`, or of both in that order.
        """
        if fields or value is None:
            along = mask_or_field(self._buffer.kind, value, along, fields)
        if along is not None:
            along = as_mask(along, self.degree(direction), direction).copy()
        terms = () if plus is None and times is None else self._buffer.terms(plus, times)
        self._terms += terms
        self._post((direction, terms, along is not None), along, value, fields)

    def aggregate(self, /, **contributions: Any) -> None:
        """Contribute a value, or a dict of fields, to each named aggregator."""
        for name, value in contributions.items():
            self._buffer.contributions[name].append(copy_now(value))

    def emit(self, /, **columns: Any) -> None:
        """Add a row to the run's `emitted`."""
        self._buffer.emit(columns)

    def random(self) -> float:
        """A float in [0, 1) that depends only on the seed, the id, the superstep and the draw."""
        self._draws += 1
        seed = self._buffer.seeds[self._position : self._position + 1]
        return float(uniform(chain(seed, self._draws))[0])

    def add_vertex(self, id: Id, /, **columns: Any) -> None:
        """Add a vertex at the barrier."""
        self._request("add_vertices", (id,), columns)

    def remove_vertex(self, id: Id, /) -> None:
        """Remove a vertex at the barrier, with its edges and the messages sent to it."""
        self._request("remove_vertices", (id,), {})

    def add_edge(self, src: Id, dst: Id, /, **columns: Any) -> None:
        """Add an edge at the barrier."""
        self._request("add_edges", (src, dst), columns)

    def remove_edge(self, src: Id, dst: Id, /) -> None:
        """Remove all edges from `src` to `dst` at the barrier."""
        self._request("remove_edges", (src, dst), {})

    def _post(self, route: Any, to: Any, value: Any, fields: dict[str, Any]) -> None:
        # A route is a direction, its terms and whether `to` is a mask, or None if `to` is an id.
        # The messages of one turn and route are sent in one call, and the turns in order, so each
        # sender's order is kept.
        self._turn += route is not None or self._last_route is not None
        self._last_route = route
        message = copy_now(value_or_fields(value, fields) if fields else value)
        self._buffer.messages[self._turn, route].extend((self._position, to, message))

    def _request(self, verb: str, ids: tuple[Id, ...], columns: dict[str, Any]) -> None:
        self._buffer.requests[verb, *columns].append((*ids, *map(copy_now, columns.values())))


class Edge:
    """An edge from `src` to `dst`. `edge[name]` reads a column, or assigns it on an out-edge."""

    __slots__ = ("_columns", "_position", "_vertex", "dst", "src")

    def __init__(self, vertex: Vertex, columns: _Lists, position: int, src: Id, dst: Id) -> None:
        self._vertex, self._columns, self._position = vertex, columns, position
        self.src, self.dst = src, dst

    def __getitem__(self, name: str) -> Any:
        return self._columns[name][self._position]

    def __setitem__(self, name: str, value: Any) -> None:
        if not self._columns.writable:
            raise ProgramError("A vertex can change only its out-edges.")
        # Its messages are buffered, and would be sent with the new value.
        if self._vertex._terms and any(name == column for *_, column in self._vertex._terms):
            raise ProgramError(
                f"It assigns the edge column {name!r} after sending with it as plus= or times=. "
                "Assign first, or send to each edge.dst in turn."
            )
        self._columns.assign(name, self._position, value)

    def __repr__(self) -> str:
        return f"<Edge from {self.src!r} to {self.dst!r}>"


class _Lists(dict[str, list[Any]]):
    """Columns as Python lists, made on first use."""

    def __init__(self, read: Callable[[str], Column], writable: bool = False) -> None:
        self.read, self.writable = read, writable
        self._assigned: set[str] = set()
        self._nested: set[str] = set()

    def __missing__(self, name: str) -> list[Any]:
        column = self.read(name)
        values = to_list(column)
        if is_vectors(column) or (isinstance(column, pa.Array) and pa.types.is_nested(column.type)):
            self._nested.add(name)
            values = values if self.writable else frozen(values)
        self[name] = values
        return values

    def assign(self, name: str, position: int, value: Any) -> None:
        self[name][position] = copy_now(value)
        self._assigned.add(name)

    def changed(self) -> dict[str, list[Any]]:
        """A list, a vector or a record can change without an assignment."""
        return {
            name: values
            for name, values in self.items()
            if name in self._assigned or (name in self._nested and self._differs(name))
        }

    def _differs(self, name: str) -> bool:
        try:
            return self[name] != to_list(self.read(name))
        except ValueError:  # it holds a NumPy array
            return True


class _EdgeLists:
    def __init__(self, batch: Batch, direction: Direction) -> None:
        self.edges = batch.edges(direction)
        self.offsets, self.others = self.edges.offsets.tolist(), self.edges.ids.tolist()
        self.columns = _Lists(self.edges._column, writable=direction == "out")

    @cached_property
    def keys(self) -> dict[tuple[int, Id], int]:
        """The key of each neighbour, by the position of the vertex and the neighbour's id."""
        return dict(zip(zip(self.edges.owner.tolist(), self.others), self.edges.keys.tolist()))

    def leaving(self, vertex: Vertex, position: int) -> list[Edge]:
        span = range(self.offsets[position], self.offsets[position + 1])
        return [Edge(vertex, self.columns, i, vertex.id, self.others[i]) for i in span]

    def arriving(self, vertex: Vertex, position: int) -> list[Edge]:
        span = range(self.offsets[position], self.offsets[position + 1])
        return [Edge(vertex, self.columns, i, self.others[i], vertex.id) for i in span]


class _Buffer:
    """What the vertices of a batch did, kept to be applied in bulk once all have computed."""

    def __init__(self, context: ComputeContext, rows: np.ndarray | None, inbox: Inbox) -> None:
        self._context, self._rows = context, rows
        self.batch = batch = Batch(context, rows, inbox)
        self.columns = _Lists(partial(context.column, rows=rows), writable=True)
        self.degrees = _Lists(batch.degree)  # type: ignore[arg-type]
        self.halted = np.zeros(len(batch), bool)
        # Flat lists of sender, destination, value. A tuple each would slow the garbage collector.
        self.messages: dict[tuple[int, Any], list[Any]] = defaultdict(list)
        self.contributions: dict[str, list[Any]] = defaultdict(list)
        self.requests: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
        self._emitted: dict[str, list[Any]] = defaultdict(list)
        self._terms: dict[Any, Terms] = {}

    def emit(self, row: dict[str, Any]) -> None:
        require_columns(self._context, row)
        for name, value in row.items():
            self._emitted[name].append(copy_now(value))

    def terms(self, plus: EdgeColumns, times: EdgeColumns) -> Terms:
        """A cache of `terms_of`, which is too slow to call for each vertex."""
        try:
            return self._terms[plus, times]
        except KeyError:
            given: Any = plus, times
        except TypeError:  # a dict has no hash
            given = repr((plus, times))
        if given not in self._terms:
            self._terms[given] = terms_of(self.kind, plus, times)
        return self._terms[given]

    @cached_property
    def kind(self) -> Message:
        return self._context.outbox.kind

    @cached_property
    def seeds(self) -> np.ndarray:
        return self._context.random_seeds(self._rows)

    @cached_property
    def outgoing(self) -> _EdgeLists:
        return _EdgeLists(self.batch, "out")

    @cached_property
    def incoming(self) -> _EdgeLists:
        return _EdgeLists(self.batch, "in") if self.batch.directed else self.outgoing

    def flush(self) -> None:
        for name, values in self.columns.changed().items():
            self.batch[name] = values
        if "outgoing" in vars(self):
            for name, values in self.outgoing.columns.changed().items():
                self.outgoing.edges[name] = values
        self.batch.vote_to_halt(self.halted)
        for turn, route in sorted(self.messages, key=itemgetter(0)):
            posted = self.messages[turn, route]
            self._send(route, posted[0::3], posted[1::3], posted[2::3])
        for name, rows in self.contributions.items():
            combiner = self._context.aggregator(name)
            self.batch.aggregate(**{name: combiner.by_field(rows, f"Aggregator {name!r}")})
        if self._emitted:
            self.batch.emit(**self._emitted)
        for (verb, *names), requests in self.requests.items():
            lists = [*map(list, zip(*requests))]
            ends = len(lists) - len(names)
            getattr(self.batch, verb)(*lists[:ends], **dict(zip(names, lists[ends:])))

    def _send(self, route: Any, senders: list[int], to: list[Any], rows: list[Any]) -> None:
        values = self.kind.by_field(rows, "The message")
        if route is None and self._context.phase.local:
            refuse_lookalikes(to, "send")
            self.batch.send(values, keys=[*map(self._neighbor_key, senders, to)], sender=senders)
        elif route is None:
            self.batch.send(values, ids=to, sender=senders)
        else:
            (direction, terms, has_masks), at = route, np.array(senders, np.uint32)
            columns = self._context.message(values, len(at))
            at = at if self._rows is None else take(self._rows, at)
            masked = (
                masked_edges(self._context, direction, at, np.concatenate(to))
                if has_masks
                else None
            )
            send_along(self._context, direction, at, columns, terms, masked)

    def _neighbor_key(self, sender: int, id: Id) -> int:
        """A local phase delivers before the barrier, where other ids are looked up."""
        if (sender, id) in self.outgoing.keys:
            return self.outgoing.keys[sender, id]
        if (sender, id) in self.incoming.keys:
            return self.incoming.keys[sender, id]
        raise ProgramError(
            f"A local phase sends only to neighbours, and {id!r} is not one of vertex "
            f"{self.batch.ids.tolist()[sender]!r}. Send to edge.dst, or drop local=True."
        )
