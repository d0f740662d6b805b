"""Listing the cycles of a graph that one task holds, by depth-first search from each root.

A search enters only vertices that rank below its root. A breadth-first search backwards gives their
distances to the root, and a path that could not return in time is not followed. Those distances
ignore that a path may block its own way back. So when a search has long found nothing, it measures
them again without the path. That keeps the time between two cycles polynomial.
"""

import numpy as np

from bsp_dask import arrays
from bsp_dask.algorithms.common.programs import unchecked_kernel

REMOVED = np.iinfo(np.int64).max  # the rank of a vertex that is on no cycle
FAR = 2**30  # a distance that no path has time for
PATIENCE = 1000  # edges read in vain before the distances are measured again, at least


@unchecked_kernel
def remove_trees(offsets: np.ndarray, ends: np.ndarray, out_ranks: np.ndarray) -> None:
    """In an undirected graph, remove vertices until each has two edges. An end of -1 is none."""
    degrees = np.zeros(len(out_ranks), np.int64)
    for at in range(len(degrees)):
        for edge in range(offsets[at], offsets[at + 1]):
            degrees[at] += ends[edge] >= 0
    for first in range(len(degrees)):
        at = first
        while degrees[at] < 2 and out_ranks[at] != REMOVED:
            out_ranks[at], leaf = REMOVED, at
            for edge in range(offsets[leaf], offsets[leaf + 1]):
                if ends[edge] >= 0 and out_ranks[ends[edge]] != REMOVED:
                    at = ends[edge]
                    degrees[at] -= 1


@arrays.inline
def _measure(
    back: np.ndarray,
    sources: np.ndarray,
    ranks: np.ndarray,
    on_path: np.ndarray,
    root: int,
    hops: int,
    distances: np.ndarray,
    queue: np.ndarray,
) -> int:
    """Find the distances to the root, up to `hops`. Returns the number of edges read.

    `queue` holds its length and then the vertices reached, whose distances the next call clears.
    """
    for i in range(1, queue[0] + 1):
        distances[queue[i]] = FAR
    queue[1], distances[root] = root, 0
    done, reached, work = 0, 1, 0
    while done < reached and distances[queue[done + 1]] < hops:
        done += 1
        at = queue[done]
        work += back[at + 1] - back[at]
        for edge in range(back[at], back[at + 1]):
            to = sources[edge]
            if to >= 0 and distances[to] == FAR and ranks[to] < ranks[root] and not on_path[to]:
                reached += 1
                queue[reached], distances[to] = to, distances[at] + 1
    queue[0] = reached
    return work


@unchecked_kernel
def search(
    offsets: np.ndarray,
    targets: np.ndarray,
    back: np.ndarray,
    sources: np.ndarray,
    ranks: np.ndarray,
    longest: int,
    directed: bool,
    most_work: int,
    out_place: np.ndarray,
    out_offsets: np.ndarray,
    out_items: np.ndarray,
) -> int:
    """List cycles of two or more vertices until the output is full, and return their number.

    `targets` and `sources` are -1 for edges to leave out. `out_place` says where the search is: the
    root, the length of the path, and the next edge to try at each vertex on it.
    """
    size, count, work = len(ranks), 0, 0
    root, depth, cursors = out_place[0], out_place[1], out_place[2:]
    path, on_path = np.empty(longest, np.int64), np.zeros(size, np.bool_)
    # Row 0 ignores the path, and row 1 avoids it.
    distances, queues = np.full((2, size), FAR, np.int32), np.zeros((2, size + 1), np.int32)
    # No vertex of an undirected cycle is further away than half its length. In a directed graph,
    # the last hop would cost more to measure than it saves: it prunes only the first of a path.
    hops = max(longest - 2, 1) if directed else longest // 2
    while root < size:
        if ranks[root] == REMOVED:
            root += 1
            continue
        cost = _measure(back, sources, ranks, on_path, root, hops, distances[0], queues[0])
        if not depth:
            depth, cursors[0] = 1, offsets[root]
        for i in range(depth):
            path[i] = targets[cursors[i - 1] - 1] if i else root
            on_path[path[i]] = True
        top, work, patience = ranks[root], work + cost, PATIENCE + 8 * cost
        deadline = work + patience
        while depth:
            at, row = path[depth - 1], np.int64(work > deadline and depth > 1)
            if row:
                left = longest - depth
                work += _measure(back, sources, ranks, on_path, root, left, distances[1], queues[1])
            edge, to = cursors[depth - 1], -1
            furthest = FAR if directed and depth == 1 else longest - depth
            while edge < offsets[at + 1] and to < 0:
                to, edge = targets[edge], edge + 1
                if to < 0 or distances[row, to] > furthest or on_path[to] or ranks[to] > top:
                    to = -1
            work += 1 + edge - cursors[depth - 1]
            cursors[depth - 1] = edge
            if to < 0:
                on_path[at], depth = False, depth - 1
                continue
            path[depth] = to
            closes = distances[0, to] == 1 and (directed or depth > 1)
            if closes and (directed or path[1] < to):  # one of an undirected cycle's two directions
                start = out_offsets[count]
                for i in range(depth + 1):
                    out_items[start + i] = path[i]
                count += 1
                out_offsets[count] = start + depth + 1
            if closes or row:
                deadline = work + patience
            if depth + 1 < longest:
                on_path[to], cursors[depth], depth = True, offsets[to], depth + 1
            if out_offsets[count] + longest > len(out_items) or work > most_work:
                out_place[0], out_place[1] = root, depth
                return count
        root += 1
    out_place[0], out_place[1] = root, 0
    return count
