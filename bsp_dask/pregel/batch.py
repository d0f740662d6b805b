"""The active vertices of a partition, as a vectorised program sees them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.graph.layout import Id
from bsp_dask.kernels import combine
from bsp_dask.kernels.columns import Column, Columns, take, take_all, to_arrow, to_table
from bsp_dask.kernels.hashing import chain, hash_column, uniform
from bsp_dask.kernels.ids import distinct, find
from bsp_dask.kernels.jit import read_only
from bsp_dask.pregel.edges import Edges
from bsp_dask.pregel.inbox import Inbox
from bsp_dask.pregel.outbox import Outbox, Weighing
from bsp_dask.pregel.program import Direction
from bsp_dask.pregel.reducers import Extreme, Group
from bsp_dask.pregel.types import Field, Key, keys_in
from bsp_dask.pregel.values import check_keys, coerce, expose, initial, is_scalar
from bsp_dask.pregel.work import Work, undeclared

_FLAGS = Field(pa.bool_(), False)
_KEYS = Field.of_type(Key)


class Batch:
    """Arrays have a value for each active vertex, in id order. One value stands for all.

    `v[name]` reads a column, which is read-only, and `v[name] = values` replaces it.

    Attributes
    ----------
    superstep, num_vertices : int
    directed, weighted : bool
    aggregates : dict
        Their values at the last barrier.
    """

    def __init__(self, work: Work, rows: np.ndarray | None, inbox: Inbox) -> None:
        self._work, self._rows, self._inbox = work, rows, inbox
        self._draws = 0
        self.superstep = work.order.superstep
        self.aggregates = work.order.aggregates
        self.num_vertices = work.vertices.layout.num_vertices
        self.directed = work.vertices.layout.directed
        self.weighted = "weight" in work.edges.columns

    def __len__(self) -> int:
        return len(self._work.vertices if self._rows is None else self._rows)

    # Reading

    @cached_property
    def keys(self) -> np.ndarray:
        """Each vertex's rank among all ids: a dense int64 that orders as the id does."""
        rows = np.arange(len(self)) if self._rows is None else self._rows.astype(np.int64)
        return read_only(rows + self._work.vertices.start)

    @cached_property
    def ids(self) -> np.ndarray:
        return expose(self._own(self._work.vertices.ids))

    @property
    def received(self) -> np.ndarray:
        """Whether each vertex has a message. One that has none gets the combiner's identity."""
        return read_only(self._inbox.received)

    def __getitem__(self, name: str) -> Any:
        return expose(self._column(name))

    def find(self, ids: Iterable[Id]) -> np.ndarray:
        """The position in the batch of each id, or -1."""
        wanted = self._as_ids(ids if hasattr(ids, "dtype") else [*ids], None, "find")
        return find(self._own(self._work.vertices.ids), wanted)

    def degree(self, direction: Direction = "out", weighted: bool = False) -> np.ndarray:
        """The number of edges, or the sum of their weights.

        A loop counts once, or twice with "both" in a directed graph.
        """
        degree = np.zeros(len(self), np.float64 if weighted else np.int64)
        for side in self._work.sides(direction):
            offsets = self._work.adjacency(side).offsets
            starts, stops = self._own(offsets[:-1]), self._own(offsets[1:])
            if weighted and self.weighted:
                degree += combine.sum_spans(self._work.edge_column(side, "weight"), starts, stops)
            else:
                degree += stops - starts
        return degree

    def edges(self, direction: Direction = "out") -> Edges:
        return Edges(self._work, self._rows, direction)

    def ask(self, keys: np.ndarray, name: str) -> Any:
        """A column's values at other vertices, which the phase must declare with `asks=`."""
        wanted, codes = distinct(coerce(keys, _KEYS, None, "ask"))
        for declared, values in self._work.answers:
            at = np.searchsorted(declared, wanted)
            if name in values and (at < len(declared)).all() and (declared[at] == wanted).all():
                return expose(take(values[name], take(at.astype(np.uint32), codes)))
        raise ProgramError(
            f"It asks for {name!r} at keys that the phase does not declare. Leave out any -1, and "
            f"declare asks=bsp.Ask({name!r}, at='a column of keys') or along='out'."
        )

    def random(self) -> np.ndarray:
        """Floats in [0, 1) that depend only on the seed, the id, the superstep and the draw."""
        self._draws += 1
        return uniform(chain(self._streams, self._draws))

    # Acting

    def __setitem__(self, name: str, values: Any) -> None:
        columns = self._work.plan.columns
        if name not in columns:
            raise undeclared(name, columns)
        column = coerce(values, columns[name], len(self), f"Column {name!r}")
        self._check_keys({name: column}, columns, f"Column {name!r}")
        self._work.assign(name, self._rows, column)

    def vote_to_halt(self, where: Any = None) -> None:
        """Stay out of later supersteps until a message arrives."""
        rows = self._rows_at(self._where(where, len(self)))
        self._work.halted[slice(None) if rows is None else rows] = True

    def send_to_neighbors(
        self,
        value: Any = None,
        /,
        *,
        direction: Direction = "out",
        plus: str | None = None,
        times: str | None = None,
        where: Any = None,
        **fields: Any,
    ) -> None:
        """Send each vertex's value, or its fields, along each of its edges.

        `plus` or `times` names an edge column to add to the first field, or to multiply it by.
        """
        chosen = self._where(where, len(self))
        values = self._message(fields or value, len(self), chosen)
        if plus == "weight" and not (self.weighted or times):  # every edge weighs 1
            first = self._weighed_field()
            plus, values[first] = None, values[first] + 1
        for side in self._work.sides(direction):
            by = self._weighing(side, plus, times)
            self._outbox.along(self._work.adjacency(side), self._rows_at(chosen), values, by)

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
        chosen = self._where(where, length)
        values = self._message(fields or value, length, chosen)
        senders = _pick(self._senders(sender, length), chosen)
        if ids is None:
            keys = _pick(coerce(keys, _KEYS, length, "keys="), chosen)
            check_keys(keys, self.num_vertices, "send", least=0)
            self._outbox.to_keys(keys, values, senders)
        else:
            self._work.refuse_if_local("send to ids")
            self._outbox.to_ids(self._as_ids(ids, length, "ids=", chosen), values, senders)

    def aggregate(self, **contributions: Any) -> None:
        """Contribute arrays of any length, or dicts of them by field, to aggregators."""
        for name, value in contributions.items():
            combiner = self._work.phase.aggregates.get(name)
            what = f"Aggregator {name!r}"
            if combiner is None:
                raise ProgramError(f"{what} is not declared. Add it to this phase's aggregates=.")
            arrays = value.values() if isinstance(value, Mapping) else [value]
            lengths = [len(array) for array in arrays if not is_scalar(array)]
            if not lengths and not isinstance(combiner, Extreme):
                raise ProgramError(
                    f"{what} got one value, which could be each vertex's or their total. Give an "
                    "array, such as the values themselves or np.ones(len(v), int)."
                )
            length = lengths[0] if lengths else 1
            values = combiner.coerce(value, length, what)
            self._check_keys(values, combiner.fields, what)
            if length:
                self._work.contributions[name].append(combiner.total(values))

    # Asking for changes to the graph. These take ids, since a new vertex has no key.

    def add_vertices(self, ids: Any, /, **columns: Any) -> None:
        self._request("add_vertices", {"id": ids}, columns, self._work.plan.columns)

    def remove_vertices(self, ids: Any, /) -> None:
        self._request("remove_vertices", {"id": ids}, {}, {})

    def add_edges(self, src: Any, dst: Any, /, **columns: Any) -> None:
        self._request("add_edges", {"src": src, "dst": dst}, columns, self._work.plan.edge_columns)

    def remove_edges(self, src: Any, dst: Any, /) -> None:
        self._request("remove_edges", {"src": src, "dst": dst}, {}, {})

    def _request(
        self, kind: str, ends: dict[str, Any], given: dict[str, Any], fields: Mapping[str, Field]
    ) -> None:
        self._work.refuse_if_local("change the graph")
        length = next((len(end) for end in ends.values() if not is_scalar(end)), len(self))
        columns = {name: self._as_ids(end, length, kind) for name, end in ends.items()}
        for name in given.keys() - fields.keys():
            raise undeclared(name, fields, "state" if "id" in ends else "edge_state")
        for name, field in fields.items():
            field = field.with_ids(self._work.vertices.ids.type)
            if name in given:
                columns[name] = coerce(given[name], field, length, f"Column {name!r}")
            else:
                columns[name] = initial(Field(field.type, True, field.initial), length)
        if length:
            self._work.requests[kind].append(to_table(take_all(columns, np.arange(length))))

    # What the verbs share

    def _subset(self, positions: Any) -> Batch:
        return Batch(self._work, self._rows_at(np.asarray(positions, np.uint32)), self._inbox)

    def _own(self, column: Column) -> Column:
        return _pick(column, self._rows)

    def _column(self, name: str) -> Column:
        if name not in self._work.columns:
            raise undeclared(name, self._work.columns)
        return self._own(self._work.columns[name])

    def _where(self, where: Any, length: int) -> np.ndarray | None:
        if where is None:
            return None
        if np.size(where) and np.asarray(where).dtype != bool:
            raise ProgramError("where= takes an array of booleans, not of positions.")
        return np.flatnonzero(coerce(where, _FLAGS, length, "where=")).astype(np.uint32)

    def _rows_at(self, positions: np.ndarray | None) -> np.ndarray | None:
        return positions if self._rows is None else _pick(self._rows, positions)

    @property
    def _outbox(self) -> Outbox:
        if self._work.outbox is None:
            raise ProgramError("It sends, but declares no messages. Add sends= to @bsp.phase.")
        return self._work.outbox

    def _message(self, value: Any, length: int, chosen: np.ndarray | None) -> Columns:
        kind = self._outbox.kind
        if kind.single and isinstance(value, Mapping):
            raise ProgramError(f"Its message has one value, and no fields such as {[*value]}.")
        values = kind.coerce(value, length, "The message")
        values = {name: _pick(column, chosen) for name, column in values.items()}
        self._check_keys(values, kind.fields, "The message")
        return values

    def _check_keys(self, values: Columns, fields: Mapping[str, Field], what: str) -> None:
        for name, column in values.items():
            for keys in keys_in(fields[name].type, column):
                check_keys(keys, self.num_vertices, what)

    def _senders(self, sender: Any, length: int) -> np.ndarray | None:
        if not isinstance(self._outbox.kind, Group):
            return None
        if sender is None and length != len(self):
            raise ProgramError(
                f"It sends {length} messages from {len(self)} vertices, and a Group is ordered by "
                "sender. Pass sender=, the position in the batch of each one's sender."
            )
        return self.keys if sender is None else self.keys[coerce(sender, _KEYS, length, "sender=")]

    def _as_ids(
        self, ids: Any, length: int | None, what: str, chosen: np.ndarray | None = None
    ) -> pa.Array:
        field = Field(self._work.vertices.ids.type, True)
        if getattr(getattr(ids, "dtype", None), "kind", "") == "f" and np.size(ids):
            raise ProgramError(f"{what} got floats, which cannot hold every id. Give integers.")
        array = to_arrow(_pick(coerce(ids, field, length, what), chosen))
        if array.null_count:
            raise ProgramError(f"{what} got None where an id is needed.")
        return array

    def _weighing(self, side: str, plus: str | None, times: str | None) -> Weighing:
        if plus and times:
            raise ProgramError("Give plus= or times=, not both.")
        name, mode = (plus, combine.PLUS) if plus else (times, combine.TIMES)
        if name is None or (times == "weight" and not self.weighted):
            return Weighing()
        return self._work.weighing(
            side, name, mode, self._outbox.kind.fields[self._weighed_field()]
        )

    def _weighed_field(self) -> str:
        name, field = next(iter(self._outbox.kind.fields.items()))
        if field.nullable or field.type == pa.bool_():
            raise ProgramError("plus= and times= need a message whose first field is a number.")
        return name

    @cached_property
    def _streams(self) -> np.ndarray:
        self._work.refuse_if_local("draw random numbers")
        seed = getattr(self._work.plan.program, "seed", 0)
        if not isinstance(seed, int | np.integer):
            raise ProgramError(f"The seed must be an integer, not {seed!r}.")
        return chain(
            chain(hash_column(self._own(self._work.vertices.ids)), int(seed)), self.superstep
        )


def _pick(column: Column, positions: np.ndarray | None) -> Column:
    return column if positions is None or column is None else take(column, positions)
