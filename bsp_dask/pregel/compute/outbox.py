"""Messages at their sender: combined by destination, and packed by partition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.layout import Vertices
from bsp_dask.kernels import combine as kernels
from bsp_dask.kernels.columns import (
    Column,
    Columns,
    concat_all,
    section,
    section_all,
    take,
    take_all,
)
from bsp_dask.kernels.ids import bounds, distinct, distinct_ids
from bsp_dask.kernels.sorting import CountingSort, offsets_of, runs, spans
from bsp_dask.pregel.compute.inbox import Packet
from bsp_dask.pregel.model.overflow import is_integer, magnitude
from bsp_dask.pregel.model.reducers import Arithmetic, Combiner, Extreme, Message, Sum


@dataclass(frozen=True)
class EdgeOperand:
    """An edge column that is added to a field, or multiplies it, in the field's type."""

    mode: int = kernels.PLUS
    weights: np.ndarray | None = None
    pulled: np.ndarray | None = None  # the same in the order for pulling, where that is at hand

    def __call__(self, values: Any, weights: Any) -> Any:
        return values + weights if self.mode == kernels.PLUS else values * weights


# By the name of the field. The fields that it lacks go unchanged.
Weighings: TypeAlias = Mapping[str, EdgeOperand]
_UNCHANGED = EdgeOperand()


class Outbox:
    """What one partition sends in one superstep."""

    def __init__(self, vertices: Vertices, kind: Message) -> None:
        self.vertices, self.kind = vertices, kind
        self.packets: dict[int, list[Packet]] = defaultdict(list)
        self.count = 0

    def along(
        self, edges: Adjacency, rows: np.ndarray | None, values: Columns, by: Weighings
    ) -> None:
        """Send a value of each row, or of all, along its edges."""
        offsets = edges.offsets
        degrees = None if rows is None else take(offsets[1:], rows) - take(offsets, rows)
        count = len(edges.slots) if degrees is None else int(degrees.sum())
        if not count:
            return
        self.count += count
        if not isinstance(self.kind, Arithmetic) or not _has_kernel(
            self.kind, edges, count, values, by
        ):
            self._one_by_one(edges, self._all(rows), values, by)
        elif len(values) > 1 and isinstance(self.kind, Extreme):
            self._push_best(edges, self._all(rows), values, by, self.kind)
        elif count == len(edges.slots) and all(w.pulled is not None for w in by.values()):
            self._pull(edges, rows, values, by, self.kind.op)
        else:
            self._push(edges, self._all(rows), values, by, self.kind.op)

    def to_keys(self, keys: np.ndarray, values: Columns, senders: np.ndarray | None) -> None:
        self.count += len(keys)
        starts = self.vertices.layout.starts
        keys, codes = distinct(keys)
        cuts = np.searchsorted(keys, starts)
        self._gather(keys - np.repeat(starts[:-1], np.diff(cuts)), cuts, codes, values, senders)

    def to_ids(self, ids: pa.Array, values: Columns, senders: np.ndarray | None) -> None:
        self.count += len(ids)
        ids, codes = distinct_ids(ids)
        self._gather(ids, bounds(ids, self.vertices.layout.cuts), codes, values, senders)

    def compact(self) -> None:
        """Combine the many packets that a local phase leaves for each peer."""
        assert isinstance(self.kind, Combiner)
        for packets in self.packets.values():
            rows, codes = distinct(*(packet.to for packet in packets))
            values, _ = self.kind.combine(codes, concat_all([p.values for p in packets]), len(rows))
            packets[:] = [Packet(rows, values)]
        # What was delivered already is not in flight, and must not keep the run going.
        self.count = sum(len(packet.to) for (packet,) in self.packets.values())

    def _all(self, rows: np.ndarray | None) -> np.ndarray:
        return np.arange(len(self.vertices), dtype=np.uint32) if rows is None else rows

    def _pull(
        self, edges: Adjacency, rows: np.ndarray | None, values: Columns, by: Weighings, op: int
    ) -> None:
        combined = {}
        for name, column in values.items():
            if rows is not None:  # the other rows have no edges
                column, given = np.empty(len(self.vertices), column.dtype), column
                column[rows] = given
            combined[name] = out = np.empty(len(edges.routes), column.dtype)
            w = by.get(name, _UNCHANGED)
            kernels.pull(op, edges.pull_offsets, edges.pull_rows, w.mode, w.pulled, column, out)
        self._pack(edges.routes, edges.bounds, combined)

    def _push(
        self, edges: Adjacency, rows: np.ndarray, values: Columns, by: Weighings, op: int
    ) -> None:
        combined = {}
        for name, column in values.items():
            out, received = (
                np.empty(len(edges.routes), column.dtype),
                np.zeros(len(edges.routes), bool),
            )
            w = by.get(name, _UNCHANGED)
            kernels.push(
                op, edges.offsets, edges.slots, w.mode, w.weights, rows, column, out, received
            )
            slots = np.flatnonzero(received)
            combined[name] = out[slots]
        self._pack(edges.routes[slots], np.searchsorted(slots, edges.bounds), combined)

    def _push_best(
        self, edges: Adjacency, rows: np.ndarray, values: Columns, by: Weighings, kind: Extreme
    ) -> None:
        (name, first), *others = values.items()
        w, ties = by.get(name, _UNCHANGED), kind.ranks(dict(others))
        size = len(edges.routes)
        best, winner, received = (
            np.empty(size, first.dtype),
            np.empty(size, np.uint32),
            np.zeros(size, bool),
        )
        kernels.push_best(
            kind.op,
            edges.offsets,
            edges.slots,
            w.mode,
            w.weights,
            rows,
            first,
            ties,
            best,
            winner,
            received,
        )
        slots = np.flatnonzero(received)
        combined = {name: best[slots], **take_all(dict(others), winner[slots])}
        self._pack(edges.routes[slots], np.searchsorted(slots, edges.bounds), combined)

    def _one_by_one(
        self, edges: Adjacency, rows: np.ndarray, values: Columns, by: Weighings
    ) -> None:
        """A message for each edge, where no kernel can combine them."""
        starts = edges.offsets[rows].astype(np.int64)
        degrees = edges.offsets[1:][rows] - starts
        chosen = spans(starts, offsets_of(degrees))
        sender = np.repeat(np.arange(len(rows)), degrees)
        values = take_all(values, sender)
        for name, weigh in by.items():
            values[name] = weigh(values[name], take(weigh.weights, chosen))
        slots, codes = distinct(edges.slots[chosen])
        senders = rows[sender].astype(np.int64) + self.vertices.start
        self._gather(
            edges.routes[slots], np.searchsorted(slots, edges.bounds), codes, values, senders
        )

    def _gather(
        self,
        to: Column,
        cuts: np.ndarray,
        codes: np.ndarray,
        values: Columns,
        senders: np.ndarray | None,
    ) -> None:
        """Pack messages whose destinations are `to[codes]`. `cuts` divides `to` by partition."""
        to = to.astype(np.uint32) if isinstance(to, np.ndarray) else to
        if isinstance(self.kind, Combiner):
            # If the type cannot hold a partial result, the receiver combines all the messages.
            with suppress(ProgramError):
                return self._pack(to, cuts, self.kind.combine(codes, values, len(to))[0])
        sort = CountingSort(codes, len(to))
        senders = None if senders is None else sort.apply(senders)
        to = take(to, sort.apply(codes))
        return self._pack(to, sort.offsets[cuts], sort.apply_all(values), senders)

    def _pack(
        self, to: Column, cuts: np.ndarray, values: Columns, senders: np.ndarray | None = None
    ) -> None:
        for peer, start, stop in runs(cuts):
            by = None if senders is None else senders[start:stop]
            self.packets[peer].append(
                Packet(section(to, start, stop), section_all(values, start, stop), by)
            )


def _has_kernel(
    kind: Arithmetic, edges: Adjacency, count: int, values: Columns, by: Weighings
) -> bool:
    """Whether a kernel can combine these `count` messages as it walks the edges."""
    if isinstance(kind, Sum):
        return not any(
            _may_wrap(edges, count, column, by.get(name, _UNCHANGED))
            for name, column in values.items()
            if is_integer(column)
        )
    first = next(iter(values))
    return kind.has_kernel(values[first]) and by.keys() <= {first}


def _may_wrap(edges: Adjacency, count: int, column: np.ndarray, weigh: EdgeOperand) -> bool:
    """Whether the sum for some destination might not fit. The cheaper bound comes first."""
    largest, limit = magnitude(column), np.iinfo(column.dtype).max
    if weigh.weights is not None:
        largest = weigh(largest, magnitude(weigh.weights))
    return largest * count > limit and largest * int(np.diff(edges.pull_offsets).max()) > limit
