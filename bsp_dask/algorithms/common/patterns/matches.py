"""A block of partial matches, and its joins with sorted lists of neighbours.

A block is an int64 array with a column for each match and a row, or *slot*, for each part that is
bound so far. Slot 0 is a cursor: how far the present step has got with that match. So a step can
stop in the middle of a hub's edges.

A vertex is bound by its *handle*: its key, followed by the bit length of its degree. Handles sort
as keys do, and tell how large a vertex's lists are before they are fetched.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.pregel import Batch

CURSOR, ROOT = 0, 1  # the first slots
SIZE_BITS = 6

# The vertex columns that a search fetches: a struct of lists, and a struct of the graph's columns.
LISTS, RECORD = "search.lists", "search.record"
WANTED = {LISTS: "search.wanted_lists", RECORD: "search.wanted_records"}


def handles_of(v: Batch) -> np.ndarray:
    return v.keys << SIZE_BITS | np.frexp(v.degree("both"))[1]


def keys_of(handles: np.ndarray) -> np.ndarray:
    return handles >> SIZE_BITS


def log_degrees(handles: np.ndarray) -> np.ndarray:
    return handles & (2**SIZE_BITS - 1)


class Fetched:
    """What a partition has of other vertices in one superstep, from `LISTS` and `RECORD`."""

    def __init__(self, v: Batch, sources: Sequence[str]) -> None:
        self.num_vertices = v.num_vertices
        self._keys = {s: arrays.distinct(arrays.unpack(v[WANTED[s]])[1])[0] for s in sources}
        self.structs = {source: v.ask(keys, source) for source, keys in self._keys.items()}

    def positions(self, source: str, handles: np.ndarray) -> np.ndarray:
        """Where each vertex is in `structs[source]`, or -1."""
        known, keys = self._keys[source], keys_of(handles)
        if len(known) == self.num_vertices:
            return keys
        at = np.searchsorted(known, keys)
        return np.where(known.take(at, mode="clip") == keys, at, -1) if len(known) else at - 1

    @cached_property
    def neighbors(self) -> tuple[Mapping[str, np.ndarray], np.ndarray]:
        """The offsets of each list of handles by name, and one array with the items of all."""
        lists, offsets, items = self.structs[LISTS], {}, [np.empty(0, np.int64)]
        for field in lists.type:
            if field.type.value_type == pa.int64():
                own, handles = arrays.unpack(lists.field(field.name))
                offsets[field.name] = own + sum(map(len, items))
                items.append(handles)
        return offsets, np.concatenate(items, out=arrays.empty(sum(map(len, items)), np.int64))


class Matches:
    """A block with the fetched data. A join makes at most `limit` matches at a time.

    It returns those as a block, and a block of the matches that it has not finished.
    """

    def __init__(self, block: np.ndarray, fetched: Fetched, limit: int) -> None:
        self.block, self.fetched, self.limit = block, fetched, limit
        self._positions: dict[tuple[str, int], np.ndarray] = {}

    def positions(self, source: str, slot: int) -> np.ndarray:
        if (source, slot) not in self._positions:
            self._positions[source, slot] = self.fetched.positions(source, self.block[slot])
        return self._positions[source, slot]

    def with_block(self, block: np.ndarray) -> "Matches":
        return Matches(block, self.fetched, self.limit)

    def where(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.block.compress(kept, axis=1), self.block[:, :0]

    def join_vertex(self, lists: Sequence[tuple[str, int]]) -> tuple[np.ndarray, np.ndarray]:
        """Bind each vertex that is in all these lists, given by name and by their vertex's slot."""
        starts, stops = map(np.stack, zip(*(self._spans(name, slot) for name, slot in lists)))
        parents, found = np.empty((2, self.limit), np.int64)
        items, cursors = self.fetched.neighbors[1], self.block[CURSOR]
        count, done, cursor = _intersect(items, starts, stops, cursors, parents, found)
        rest = self.block[:, done:].copy()
        rest[CURSOR, :1] = cursor
        return self._extended(parents[:count], found[:count]), rest

    def join_edge(self, name: str, near: int, far: int) -> tuple[np.ndarray, np.ndarray]:
        """Bind each edge between two vertices, by its position in the list of the `near` one."""
        firsts, counts = self.find_edges(name, near, far)
        firsts, counts = firsts + self.block[CURSOR], counts - self.block[CURSOR]
        offsets = np.minimum(np.append(0, np.cumsum(counts)), self.limit)
        parents, taken = arrays.owners(offsets), np.diff(offsets)
        positions = (firsts - offsets[:-1])[parents] + np.arange(len(parents))
        rest = self.block.compress(taken < counts, axis=1)
        rest[CURSOR] += taken[taken < counts]
        return self._extended(parents, positions), rest

    def find_edges(self, name: str, near: int, far: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the edges to the `far` vertex start in the `near` one's list, and their number."""
        return _equal_runs(self.fetched.neighbors[1], *self._spans(name, near), self.block[far])

    def edge_values(self, name: str, near: int, edge: int, field: str) -> Any:
        """A field of bound edges, from a list of structs that runs beside their list of handles."""
        lists = self.fetched.structs[LISTS].field(name)
        starts = lists.offsets.to_numpy()[self.positions(LISTS, near)]
        return lists.values.field(field).take(starts + self.block[edge])

    def _spans(self, name: str, slot: int) -> tuple[np.ndarray, np.ndarray]:
        offsets, at = self.fetched.neighbors[0][name], self.positions(LISTS, slot)
        return offsets[at], offsets[1:][at]

    def _extended(self, parents: np.ndarray, bound: np.ndarray) -> np.ndarray:
        block = np.zeros((len(self.block) + 1, len(parents)), np.int64)
        self.block[ROOT:].take(parents, axis=1, out=block[ROOT:-1], mode="clip")
        block[-1] = bound
        return block


@arrays.inline
def _seek(items: np.ndarray, low: int, stop: int, item: int) -> int:
    """The first position from `low` on whose item is not less. It is fast if that is near."""
    high, stride = low, 1
    while high < stop and items[high] < item:
        low, high, stride = high + 1, high + stride, 2 * stride
    high = min(high, stop)
    while low < high:
        middle = (low + high) >> 1
        if items[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low


@unchecked_kernel
def _intersect(
    items: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    cursors: np.ndarray,
    out_parents: np.ndarray,
    out_items: np.ndarray,
) -> tuple[int, int, int]:
    """List the distinct items that all of a match's lists have, from its cursor on.

    The lists take turns to skip to the greatest item seen (Veldhuizen's leapfrog join, 2014), so
    the shortest sets the cost. Returns the items written, the matches finished, and the next one's
    cursor.
    """
    lists, matches = starts.shape
    at, count = np.empty(lists, np.int64), 0
    for match in range(matches):
        for turn in range(lists):
            at[turn] = starts[turn, match]
        item, agreed, turn = cursors[match], 0, 0
        while True:
            position = at[turn] = _seek(items, at[turn], stops[turn, match], item)
            if position == stops[turn, match]:
                break
            agreed, item = (agreed + 1 if items[position] == item else 1), items[position]
            if agreed == lists:
                if count == len(out_items):
                    return count, match, item
                out_parents[count], out_items[count] = match, item
                count, item, agreed = count + 1, item + 1, 0
            turn = turn + 1 if turn + 1 < lists else 0
    return count, matches, 0


@unchecked_kernel
def _equal_runs(
    items: np.ndarray, starts: np.ndarray, stops: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    firsts, counts = np.empty(len(wanted), np.int64), np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        first = _seek(items, starts[i], stops[i], wanted[i])
        firsts[i] = first - starts[i]
        counts[i] = _seek(items, first, stops[i], wanted[i] + 1) - first
    return firsts, counts
