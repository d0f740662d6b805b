"""Searches in a task that holds the whole graph. Each takes time only for what it reaches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bsp_dask import arrays
from bsp_dask.algorithms.common import heap
from bsp_dask.algorithms.common.programs import unchecked_kernel

# The buffers hold two searches and this many more rows, so that many small ones take one call.
SPARE_ROWS = 2**16


class Adjacency(NamedTuple):
    """Vertex i has the edges `offsets[i]` to `offsets[i + 1]`, sorted by their uint32 `ends`."""

    offsets: np.ndarray
    ends: np.ndarray
    weights: np.ndarray  # empty if every edge weighs 1

    @property
    def size(self) -> int:
        return len(self.offsets) - 1


class Reached(NamedTuple):
    """A segment of rows for each source: the vertices that it reaches, the nearest first."""

    sources: np.ndarray
    offsets: np.ndarray
    vertices: np.ndarray
    distances: np.ndarray
    steps: int  # the vertices and edges that were visited


def search(
    graph: Adjacency, sources: np.ndarray, limit: float = np.inf, targets: np.ndarray | None = None
) -> Iterator[Reached]:
    """Search from each source, up to the distance `limit` or until the mask `targets` is reached.

    Each result is overwritten by the next.
    """
    rows, entries = 2 * graph.size + SPARE_ROWS, len(graph.weights) + 1
    found = np.zeros(len(sources) + 1, np.int64), np.empty(rows, np.uint32), np.empty(rows)
    best = np.full(graph.size, np.inf)
    queue = arrays.empty(entries, np.float64), arrays.empty(entries, np.uint32)
    targets = np.ones(graph.size, bool) if targets is None else targets
    wanted = np.count_nonzero(targets)
    while len(sources):
        count, steps = _search(*graph, sources, limit, targets, wanted, best, *queue, *found)
        offsets, vertices, distances = found
        rows = offsets[count]
        yield Reached(
            sources[:count], offsets[: count + 1], vertices[:rows], distances[:rows], steps
        )
        sources = sources[count:]


@unchecked_kernel
def _search(
    offsets: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
    limit: float,
    is_target: np.ndarray,
    targets: int,
    out_best: np.ndarray,
    out_keys: np.ndarray,
    out_items: np.ndarray,
    out_offsets: np.ndarray,
    out_vertices: np.ndarray,
    out_distances: np.ndarray,
) -> tuple[int, int]:
    """Dijkstra's method, or without weights BFS, for as many sources as surely have room.

    The rows from `head` to `tail` are the queue. With weights, the heap feeds it one at a time.
    An outdated entry is written after the last row too, so a search needs one row to spare.
    """
    count = tail = steps = 0
    while count < len(sources) and tail + len(out_best) < len(out_vertices):
        head, size, missing = tail, 0, targets
        out_vertices[tail], out_best[sources[count]] = sources[count], 0.0
        tail += 1
        while head < tail and missing:
            at = out_vertices[head]
            first, stop, own = np.uint64(offsets[at]), np.uint64(offsets[at + 1]), out_best[at]
            head, missing = head + 1, missing - is_target[at]
            steps += 1 + offsets[at + 1] - offsets[at]
            if len(weights):
                for edge in range(first, stop):
                    to, distance = ends[edge], own + weights[edge]
                    if distance < out_best[to] and distance <= limit:
                        out_best[to] = distance
                        size = heap.push(out_keys, out_items, size, distance, to)
                while size and head == tail:
                    distance, to, size = heap.pop(out_keys, out_items, size)
                    out_vertices[tail] = to
                    tail += distance == out_best[to]
            elif own + 1 <= limit:
                for edge in range(first, stop):
                    to = ends[edge]
                    if out_best[to] == np.inf:
                        out_best[to], out_vertices[tail] = own + 1, to
                        tail += 1
        for row in range(out_offsets[count], tail):
            out_distances[row], out_best[out_vertices[row]] = out_best[out_vertices[row]], np.inf
        for entry in range(size):
            out_best[out_items[entry]] = np.inf
        count += 1
        out_offsets[count] = tail
    return count, steps


@unchecked_kernel
def add_hops(
    offsets: np.ndarray,
    ends: np.ndarray,
    sources: np.ndarray,
    terms: np.ndarray,
    out_total: np.ndarray,
    out_reached: np.ndarray,
) -> int:
    """For each source that reaches another vertex in h hops, add `terms[h]` and 1 to its sums.

    One BFS serves 64 distinct sources, with a bit for each (Then et al., 2014). Returns the steps.
    """
    size, steps, none = len(offsets) - 1, 0, np.uint64(0)
    seen, fresh = np.zeros(size, np.uint64), np.zeros(size, np.uint64)
    frontier, bits = np.empty(size, np.uint32), np.empty(size, np.uint64)
    following, touched = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for start in range(0, len(sources), 64):
        width = touches = min(64, len(sources) - start)
        for i in range(width):
            frontier[i] = touched[i] = sources[start + i]
            bits[i] = seen[frontier[i]] = np.uint64(1) << np.uint64(i)
        hops = 0
        while width:
            found, hops = 0, hops + 1
            for i in range(width):
                first, stop, own = offsets[frontier[i]], offsets[frontier[i] + 1], bits[i]
                steps += 1 + stop - first
                for edge in range(np.uint64(first), np.uint64(stop)):
                    to = ends[edge]
                    new = own & ~seen[to]
                    if new:
                        if not fresh[to]:
                            following[found], found = to, found + 1
                        fresh[to] |= new
            frontier, following, width = following, frontier, found
            for i in range(width):
                at = frontier[i]
                if not seen[at]:
                    touched[touches], touches = at, touches + 1
                bits[i], fresh[at] = fresh[at], none
                seen[at] |= bits[i]
                count = _count_bits(bits[i])
                out_total[at] += count * terms[hops]
                out_reached[at] += count
        for i in range(touches):
            seen[touched[i]] = none
    return steps


@arrays.inline
def _count_bits(word: np.uint64) -> int:
    """LLVM turns this loop into one instruction."""
    count = 0
    while word:
        word, count = word & (word - np.uint64(1)), count + 1
    return count
