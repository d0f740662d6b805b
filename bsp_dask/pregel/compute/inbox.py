"""Messages at their destination: grouped by vertex, and joined to the vertices by position."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.kernels.columns import Column, Columns, take_all
from bsp_dask.kernels.ids import distinct
from bsp_dask.kernels.jit import read_only
from bsp_dask.kernels.sorting import CountingSort, owners
from bsp_dask.pregel.model.overflow import Overflow
from bsp_dask.pregel.model.reducers import MESSAGE, Combiner, Message, joined
from bsp_dask.pregel.model.values import expose, pick
from bsp_dask.runtime import Sized

NO_ROWS = np.empty(0, np.uint32)


@dataclass(frozen=True)
class Packet(Sized):
    """Messages from one partition to another."""

    to: Column  # rows there; or, until the barrier has looked them up, ids in an Arrow array
    values: Columns
    senders: np.ndarray | None = None  # their keys, if the messages are to be delivered uncombined

    @property
    def nbytes(self) -> int:
        return sum(
            c.nbytes for c in (self.to, self.senders, *self.values.values()) if c is not None
        )


@dataclass(frozen=True)
class Groups:
    """Uncombined messages. Those of vertex i of the batch are `offsets[i]` to `offsets[i + 1]`."""

    values: Any  # an array, or a dict of arrays by field
    offsets: np.ndarray

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __getitem__(self, field: str) -> Any:
        return self.values[field]

    @property
    def counts(self) -> np.ndarray:
        """How many messages each vertex has."""
        return np.diff(self.offsets)

    @property
    def owner(self) -> np.ndarray:
        """The position in the batch of each message's vertex."""
        return owners(self.offsets).astype(np.int64)


@dataclass(frozen=True)
class Inbox:
    """The messages of the active vertices: one value each if combined, else runs by `offsets`."""

    kind: Message | None
    values: Columns
    received: np.ndarray
    offsets: np.ndarray | None = None

    def exposed(self) -> Any:
        """As a vectorised program gets them."""
        if self.kind is None:
            return None
        columns = {name: expose(column) for name, column in self.values.items()}
        values = columns[MESSAGE] if self.kind.single else columns
        return values if self.offsets is None else Groups(values, read_only(self.offsets))

    def lists(self) -> list[list[Any]]:
        """As a per-vertex program gets them."""
        rows = self.kind.to_rows(self.values) if self.kind else [None] * len(self.received)
        if self.offsets is None:
            return [[row] if got else [] for row, got in zip(rows, self.received.tolist())]
        return [rows[start:stop] for start, stop in pairwise(self.offsets.tolist())]


def join(
    packets: Sequence[Packet], halted: np.ndarray | None, size: int
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """The active rows, or None for all, and by packet the position among them of each destination.

    Without `halted`, only messages make a vertex active.
    """
    to = [packet.to for packet in packets]
    if halted is not None and not halted.any():
        return None, to
    awake = NO_ROWS if halted is None else np.flatnonzero(~halted).astype(np.uint32)
    rows, positions = distinct(awake, *to)
    return (None if len(rows) == size else rows), by_packet(positions[len(awake) :], packets)


def by_packet(positions: np.ndarray, packets: Sequence[Packet]) -> list[np.ndarray]:
    stops = accumulate((len(packet.to) for packet in packets), initial=0)
    return [positions[start:stop] for start, stop in pairwise(stops)]


def group(
    packets: Sequence[Packet],
    kind: Message | None,
    places: Sequence[np.ndarray],
    ids: pa.Array,
    rows: np.ndarray | None = None,
) -> Inbox:
    """Combine, or order by sender, the messages of the vertices at `rows` of `ids`, or of all."""
    size = len(ids if rows is None else rows)
    if kind is None:
        return Inbox(None, {}, np.zeros(size, bool))
    parts = [(at, packet.values) for at, packet in zip(places, packets)] or [
        (NO_ROWS, kind.nothing())
    ]
    if isinstance(kind, Combiner):
        try:
            return Inbox(kind, *kind.combine_all(parts, size))
        except Overflow as error:
            id = pick(ids, rows)[error.position].as_py()
            raise ProgramError(f"The messages to vertex {id!r}: {error}") from None
    positions, values = joined(parts)
    if packets and packets[0].senders is not None:
        senders, codes = distinct(*(packet.senders for packet in packets))  # type: ignore[arg-type]
        by_sender = CountingSort(codes, len(senders)).order
        positions, values = positions[by_sender], take_all(values, by_sender)
    sort = CountingSort(positions, size)
    offsets = sort.offsets.astype(np.int64)
    return Inbox(kind, sort.apply_all(values), np.diff(offsets) > 0, offsets)
