"""Running a sequence of steps on partial matches, within the memory budget.

A match stays in the partition of its first vertex, which fetches the lists of the others with an
`Ask`. So a cycle is closed by intersecting two lists, and no message is sent for each path.

The search is depth-first, by blocks. A match goes through the steps until one needs a vertex that
has not been fetched, and then waits. A superstep ends when the waiting matches, or the emitted
rows, have filled their room. The next one fetches for the matches that are furthest on. So no step
but the first has more than that room waiting for it, however many partial matches there are in all.

Between supersteps, the first vertex of a partition holds its waiting matches.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.algorithms.common.patterns.matches import (
    LISTS,
    WANTED,
    Fetched,
    Matches,
    keys_of,
    log_degrees,
)
from bsp_dask.pregel import Ask, Batch, Call, Key, List, Master, Sum

WAITING = "search.waiting"  # a list for each step: its number, the block's slots, then the block
STATE = {WAITING: List(List("int64")), **dict.fromkeys(WANTED.values(), List(Key))}
AGGREGATES = {"waiting": Sum("int64"), "rows": Sum("int64")}

BLOCK = 2**16  # matches; more would not stay in the cache
MOST_ROOM = 2**26  # bytes
MOST_BLOCKS = 2**12  # in a superstep, so that a search that finds little still has snapshots
BROADCAST_BYTES = 2**25  # each partition fetches all of a graph that is smaller
MANY_ROWS = 10**8

log = logging.getLogger("bsp_dask")

Need: TypeAlias = tuple[str, int]  # `LISTS` or `RECORD`, of the vertex in a slot
Block: TypeAlias = tuple[int, np.ndarray]  # with the number of its next step


@dataclass(frozen=True)
class Step:
    """`apply` gives the matches for the next step, and those that it has not finished."""

    apply: Callable[[Matches], tuple[np.ndarray, np.ndarray]]
    needs: Collection[Need] = ()
    later_needs: Collection[Need] = ()  # fetching these too saves supersteps


@dataclass(frozen=True)
class Sizes:
    """Estimates in bytes, but for the number of `steps` at which matches may wait."""

    steps: int
    match: int  # with its row of the result
    edge: int  # in all lists together
    graph: int  # all lists and records


def until_done(first: Call, later: Call, remedy: str) -> Master:
    """Run a search. Its result may be too large for any disk, so warn as it grows tenfold."""
    rows, many = 0, MANY_ROWS
    totals = yield first
    while totals.aggregates["waiting"]:
        rows += totals.aggregates["rows"]
        if rows >= many:
            log.warning(
                f"The search has found {rows:,} rows and is not finished. They are all kept, in "
                f"memory and then in scratch files. For fewer, {remedy}."
            )
            many *= 10
        totals = yield later


def asks(*sources: str) -> list[Ask]:
    return [Ask(source, at=WANTED[source]) for source in sources]


def on_first_vertex(v: Batch, items: Any) -> pa.Array:
    """A column of lists, in which the batch's first vertex has all the items."""
    return arrays.pack(np.append(0, np.full(len(v), len(items))), items)


class Search:
    """One partition's part in one superstep. `sources` are what the phase `asks` for."""

    def __init__(self, v: Batch, sources: Sequence[str], sizes: Sizes) -> None:
        self._v, self._sources, self._sizes = v, sources, sizes
        # The bytes that this superstep may still leave waiting, and emit.
        self._room = min(MOST_ROOM, v.memory // (4 * sizes.steps) + 1)
        self._output = min(MOST_ROOM, v.memory // 4 + 1)
        self._limit = min(BLOCK, self._room // sizes.match + 1)

    def start(self, step_at: Callable[[int], Step], roots: np.ndarray) -> None:
        """Begin a match at each of these handles."""
        self._wait(step_at, [(0, np.stack([np.zeros_like(roots), roots]))])

    def advance(self, step_at: Callable[[int], Step]) -> None:
        fetched, stack, waiting = Fetched(self._v, self._sources), self._stack(), []
        blocks = MOST_BLOCKS
        while stack and min(self._room, self._output, blocks) > 0:
            number, block = stack.pop()
            step, matches = step_at(number), Matches(block, fetched, self._limit)
            ready = np.ones(block.shape[1], bool)
            for need in step.needs:
                ready &= matches.positions(*need) >= 0
            if not ready.all():
                waiting.append((number, block.compress(~ready, axis=1)))
                self._room -= waiting[-1][1].nbytes
                matches = matches.with_block(block.compress(ready, axis=1))
            if ready.any():
                made, rest = step.apply(matches)
                stack += [each for each in [(number, rest), (number + 1, made)] if each[1].size]
                blocks -= 1
        self._wait(step_at, [*waiting, *reversed(stack)])

    def emit(self, columns: dict[str, pa.Array]) -> None:
        self._v.emit(**columns)
        self._v.aggregate(rows=[max(map(len, columns.values()))])
        self._output -= sum(column.nbytes for column in columns.values())

    def _stack(self) -> list[Block]:
        """The waiting matches in blocks, with those that were fetched for at the top."""
        stack = []
        for packed in self._v[WAITING].flatten():
            values = packed.values.to_numpy()
            block = values[2:].reshape(values[1], -1)
            starts = reversed(range(0, block.shape[1], self._limit))
            stack += [(int(values[0]), block[:, at : at + self._limit]) for at in starts]
        return sorted(stack, key=lambda each: each[0])

    def _wait(self, step_at: Callable[[int], Step], blocks: list[Block]) -> None:
        v, by_step = self._v, defaultdict(list)
        for number, block in blocks:
            if block.size:
                by_step[number].append(block)
        merged = {number: np.hstack(each) for number, each in by_step.items()}
        packed = [np.append((number, len(block)), block) for number, block in merged.items()]
        flat = np.concatenate([np.empty(0, np.int64), *packed])
        v[WAITING] = on_first_vertex(v, arrays.pack(arrays.offsets_of([*map(len, packed)]), flat))
        v.aggregate(waiting=[sum(block.shape[1] for block in merged.values())])
        wanted = self._wanted(step_at(max(merged)), merged[max(merged)]) if merged else {}
        for source in self._sources:
            v[WANTED[source]] = on_first_vertex(v, wanted.get(source, np.empty(0, np.int64)))

    def _wanted(self, step: Step, block: np.ndarray) -> dict[str, np.ndarray]:
        """The keys to fetch for as many of the first matches as memory allows, and at least one."""
        memory = self._v.memory // 4
        if self._sizes.graph <= min(BROADCAST_BYTES, memory):
            return dict.fromkeys(self._sources, np.arange(self._v.num_vertices))
        needs = [need for need in {*step.needs, *step.later_needs} if need[1] < len(block)]
        slots = {source: [slot for s, slot in needs if s == source] for source in self._sources}
        block = block[:, : memory // self._sizes.match + 1]
        if slots[LISTS]:
            # A list counts for the first match that needs it.
            handles, firsts = np.unique(block[slots[LISTS]].T, return_index=True)
            degrees = 2.0 ** log_degrees(handles)
            totals = np.bincount(firsts // len(slots[LISTS]), degrees, block.shape[1]).cumsum()
            block = block[:, : np.searchsorted(totals, totals[0] + memory / self._sizes.edge)]
        return {s: arrays.distinct(keys_of(block[slots[s]]).ravel())[0] for s in self._sources}
