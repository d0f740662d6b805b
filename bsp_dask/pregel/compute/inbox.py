"""Messages at their destination: grouped by vertex, and joined to the vertices by position."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import MessageOverflow
from bsp_dask.kernels.columns import Column, Columns, section, section_all, take_all
from bsp_dask.kernels.ids import distinct
from bsp_dask.kernels.jit import read_only
from bsp_dask.kernels.sorting import CountingSort, owners
from bsp_dask.pregel.model.overflow import Overflow
from bsp_dask.pregel.model.reducers import MESSAGE, Combiner, Message, concat_addressed
from bsp_dask.pregel.model.values import expose, pick
from bsp_dask.runtime import Sized

NO_ROWS = np.empty(0, np.uint32)


@dataclass(frozen=True)
class Packet(Sized):
    """Messages from one partition to another."""

    to: Column  # the receiver's rows, or an Arrow array of ids until the barrier looks them up
    values: Columns
    senders: np.ndarray | None = None  # their keys, if the messages are to be delivered uncombined

    @property
    def by_id(self) -> bool:
        return not isinstance(self.to, np.ndarray)

    def section(self, start: int, stop: int) -> "Packet":
        senders = None if self.senders is None else self.senders[start:stop]
        return Packet(section(self.to, start, stop), section_all(self.values, start, stop), senders)


@dataclass(frozen=True)
class Groups:
    """Uncombined messages. Those of vertex i of the batch are `offsets[i]` to `offsets[i + 1]`."""

    values: Any
    """The messages: an array, or a dict of arrays by field."""
    offsets: np.ndarray
    """Where each vertex's messages start, and then their total number."""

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

    def as_arrays(self) -> Any:
        """As a vectorised program gets them."""
        if self.kind is None:
            return None
        columns = {name: expose(column) for name, column in self.values.items()}
        values = columns[MESSAGE] if self.kind.single else columns
        return values if self.offsets is None else Groups(values, read_only(self.offsets))

    def as_lists(self) -> list[list[Any]]:
        """As a per-vertex program gets them."""
        rows = self.kind.to_rows(self.values) if self.kind else [None] * len(self.received)
        if self.offsets is None:
            return [[row] if got else [] for row, got in zip(rows, self.received.tolist())]
        return [rows[start:stop] for start, stop in pairwise(self.offsets.tolist())]


def join(
    packets: Sequence[Packet], halted: np.ndarray | None, size: int
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """Find the active rows (None for all), and each message's position among them, by packet.

    Without `halted`, only messages make a vertex active.
    """
    to = [packet.to for packet in packets]
    if halted is not None and not halted.any():
        return None, to
    awake = NO_ROWS if halted is None else np.flatnonzero(~halted).astype(np.uint32)
    rows, positions = distinct(awake, *to)
    return (None if len(rows) == size else rows), by_packet(positions[len(awake) :], packets)


def by_packet(positions: np.ndarray, packets: Sequence[Packet]) -> list[np.ndarray]:
    """Split an array with a value for each message into an array for each packet."""
    stops = accumulate((len(packet.to) for packet in packets), initial=0)
    return [positions[start:stop] for start, stop in pairwise(stops)]


def group(
    packets: Sequence[Packet],
    kind: Message | None,
    positions: Sequence[np.ndarray],
    ids: pa.Array,
    rows: np.ndarray | None = None,
) -> Inbox:
    """Combine, or order by sender, the messages of the vertices at `rows` of `ids`, or of all."""
    size = len(ids if rows is None else rows)
    if kind is None:
        return Inbox(None, {}, np.zeros(size, bool))
    parts = [(at, packet.values) for at, packet in zip(positions, packets)]
    parts = parts or [(NO_ROWS, kind.from_rows([], "No message"))]
    if isinstance(kind, Combiner):
        try:
            return Inbox(kind, *kind.combine(parts, size))
        except Overflow as error:
            id = pick(ids, rows)[error.position].as_py()
            refusal = MessageOverflow(f"The messages to vertex {id!r}: {error}")
            refusal.vertex = id
            raise refusal from None
    to, values = concat_addressed(parts)
    if packets and packets[0].senders is not None:
        senders, codes = distinct(*(packet.senders for packet in packets))  # type: ignore[arg-type]
        by_sender = CountingSort(codes, len(senders)).order
        to, values = to[by_sender], take_all(values, by_sender)
    sort = CountingSort(to, size)
    offsets = sort.offsets.astype(np.int64)
    return Inbox(kind, sort.apply_all(values), np.diff(offsets) > 0, offsets)
