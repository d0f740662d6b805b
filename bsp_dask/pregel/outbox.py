"""Messages at their sender: combined by destination, and packed by partition."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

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
from bsp_dask.pregel.inbox import Packet
from bsp_dask.pregel.reducers import Arithmetic, Combiner, Extreme, Message


@dataclass(frozen=True)
class Weighing:
    """An edge column that is added to the first field, or multiplies it, in the field's type."""

    mode: int = kernels.PLUS
    weights: np.ndarray | None = None
    pulled: np.ndarray | None = None  # the same in the order for pulling, where that is at hand


class Outbox:
    """What one partition sends in one superstep."""

    def __init__(self, vertices: Vertices, kind: Message) -> None:
        self.vertices, self.kind = vertices, kind
        self.packets: dict[int, list[Packet]] = defaultdict(list)
        self.count = 0

    def along(
        self, edges: Adjacency, rows: np.ndarray | None, values: Columns, by: Weighing
    ) -> None:
        """Send a value of each row, or of all, along its edges."""
        offsets = edges.offsets
        degrees = None if rows is None else take(offsets[1:], rows) - take(offsets, rows)
        count = len(edges.slots) if degrees is None else int(degrees.sum())
        if not count:
            return
        self.count += count
        first, *others = values.values()
        if not isinstance(self.kind, Arithmetic) or not self.kind.has_kernel(first):
            self._one_by_one(edges, self._all(rows), values, by)
        elif others and isinstance(self.kind, Extreme):
            self._push_best(edges, self._all(rows), values, by, self.kind)
        elif count == len(edges.slots) and (by.weights is None or by.pulled is not None):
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
        self, edges: Adjacency, rows: np.ndarray | None, values: Columns, by: Weighing, op: int
    ) -> None:
        combined, weights = {}, by.pulled
        for name, column in values.items():
            if rows is not None:  # the other rows have no edges
                column, given = np.empty(len(self.vertices), column.dtype), column
                column[rows] = given
            combined[name] = out = np.empty(len(edges.routes), column.dtype)
            kernels.pull(op, edges.pull_offsets, edges.pull_rows, by.mode, weights, column, out)
            weights = None
        self._pack(edges.routes, edges.bounds, combined)

    def _push(
        self, edges: Adjacency, rows: np.ndarray, values: Columns, by: Weighing, op: int
    ) -> None:
        combined, weights = {}, by.weights
        for name, column in values.items():
            out, received = (
                np.empty(len(edges.routes), column.dtype),
                np.zeros(len(edges.routes), bool),
            )
            kernels.push(
                op, edges.offsets, edges.slots, by.mode, weights, rows, column, out, received
            )
            slots = np.flatnonzero(received)
            combined[name], weights = out[slots], None
        self._pack(edges.routes[slots], np.searchsorted(slots, edges.bounds), combined)

    def _push_best(
        self, edges: Adjacency, rows: np.ndarray, values: Columns, by: Weighing, kind: Extreme
    ) -> None:
        (name, first), *others = values.items()
        ties = kind.ranks(dict(others))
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
            by.mode,
            by.weights,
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
        self, edges: Adjacency, rows: np.ndarray, values: Columns, by: Weighing
    ) -> None:
        """A message for each edge, where no kernel can combine them."""
        starts = edges.offsets[rows].astype(np.int64)
        degrees = edges.offsets[1:][rows] - starts
        chosen = spans(starts, offsets_of(degrees))
        sender = np.repeat(np.arange(len(rows)), degrees)
        values = take_all(values, sender)
        if by.weights is not None:
            name, weigh = next(iter(values)), np.add if by.mode == kernels.PLUS else np.multiply
            values[name] = weigh(values[name], by.weights[chosen])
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
            self._pack(to, cuts, self.kind.combine(codes, values, len(to))[0])
        else:
            sort = CountingSort(codes, len(to))
            to = take(to, sort.apply(codes))
            self._pack(to, sort.offsets[cuts], sort.apply_all(values), sort.apply(senders))

    def _pack(
        self, to: Column, cuts: np.ndarray, values: Columns, senders: np.ndarray | None = None
    ) -> None:
        for peer, start, stop in runs(cuts):
            by = None if senders is None else senders[start:stop]
            self.packets[peer].append(
                Packet(section(to, start, stop), section_all(values, start, stop), by)
            )
