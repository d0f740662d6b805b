"""Core numbers: the largest k for which a vertex lies in a subgraph of minimum degree k.

They are those of the simple undirected graph, so direction, loops, repeats and weights are ignored.

A vertex's estimate starts at its degree, and falls to the largest k such that k neighbours have an
estimate of k or more. Each superstep repeats this within a partition until nothing changes. If none
falls below k in a superstep, the estimates up to k are final. As soon as the other vertices are few
enough, one task finishes them by peeling, so a small graph takes two supersteps.

On a chain, each estimate depends on the next, so that alone could take one superstep per vertex.
A vertex is tight if exactly k neighbours reach its estimate k. If one of two tight neighbours with
equal estimates falls, so must the other. Such vertices find a common leader by hooking and pointer
jumping, and all fall when one of them does. A chain then takes O(log n) supersteps. No graph takes
more than two supersteps beyond its number of rounds of peeling.
"""

from dataclasses import dataclass
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.programs import min_over_neighbors, unchecked_kernel
from bsp_dask.arrays import inline
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    Master,
    Min,
    Program,
    RunOptions,
    Sum,
    checks_options,
    phase,
    require_graph,
    run,
)

# A message to a leader names a smaller leader for the vertices with this estimate, or is FALL.
# Estimates only fall, so Min keeps the messages about the leader's current estimate.
TO_LEADER = Min(core="int64", leader=Key)
FALL = -1


@checks_options
def core_number(graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Find how deep in the densely linked part of the graph each vertex lies.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``core``, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 3], "dst": [2, 3, 1, 4]}))
    >>> core_number(graph).compute()["core"].to_dict()
    {1: 2, 2: 2, 3: 2, 4: 1}
    """
    require_graph(graph)
    graph = graph.to_undirected(weight=False).sized_for(bytes_per_neighbor=32)
    return run(graph, CoreNumber(), **options).select("core")


@dataclass(frozen=True)
class CoreNumber(Program):
    """For undirected graphs."""

    revision = 2
    state = {"core": 0, "tight": False, "leader": Key}

    def master(self) -> Master:
        totals, final = (yield Call(self.start)), 0  # the estimates up to `final` are final
        while not totals.small:
            # Halting only measures what remains: `lower` is faster on whole partitions.
            totals = yield Call(self.lower, wake=True, final=final)
            if not totals.aggregates["fallen"]:
                return
            final = totals.aggregates["lowest"]
        yield Call(self.finish, final=final)

    @phase(sends=TO_LEADER)
    def start(self, v: Batch, _: dict[str, np.ndarray]) -> None:
        v["core"], v["leader"] = v.degree(), v.keys

    @phase(serial=True)
    def finish(self, v: Batch, _: dict[str, np.ndarray], final: int) -> None:
        """The cores above `final` lie wholly in the batch."""
        edges = v.edges()
        v["core"] = np.minimum(v["core"], np.maximum(_peel(edges.offsets, edges.positions), final))

    @phase(
        sends=TO_LEADER,
        asks=[Ask("core", "tight", "leader", along="out"), Ask("core", "leader", at="leader")],
        aggregates={"fallen": Sum("int64"), "lowest": Min("int64")},
    )
    def lower(self, v: Batch, message: dict[str, np.ndarray], final: int) -> None:
        old, leader = v["core"], v["leader"]
        proposed = np.where(message["core"] == old, message["leader"], leader)
        falls = (proposed == FALL) | (v.ask(leader, "core") < old)

        edges = v.edges()
        neighbors, ends = edges.neighbors
        theirs = v.ask(neighbors, "core").astype(np.int32)  # more of them stay in the cache
        core, seen = old - falls, theirs.copy()
        tight = _lower_estimates(edges.offsets, ends, v.positions(neighbors), final, core, seen)
        steady = core == old
        v["core"], v["tight"] = core, tight
        v.aggregate(fallen=~steady, lowest=core[~steady])
        v.vote_to_halt(core <= final)

        next_leader = v.ask(leader, "leader")
        best = np.where(steady, np.minimum(next_leader, proposed), v.keys)
        # Hook to tight neighbours of the same estimate, unless they have just fallen.
        levels = np.where(v.ask(neighbors, "tight") & (seen == theirs), theirs, -1)
        leaders = v.ask(neighbors, "leader")
        min_over_neighbors(edges.offsets, ends, leaders, levels, np.where(tight, core, -1), best)
        v["leader"] = best
        new = np.where(steady, best, FALL)
        v.send(core=old, leader=new, keys=leader, where=(new < next_leader) & (leader != v.keys))


@inline
def _h_index(k: int, ends: np.ndarray, loop: int, seen: np.ndarray, counts: np.ndarray) -> Any:
    """The largest number, up to k, that so many neighbours reach, and how many do."""
    counts[: k + 1] = 0
    for end in ends:
        counts[min(seen[end], k)] += end != loop
    support = counts[k]
    while support < k:
        k -= 1
        support += counts[k]
    return k, support


@unchecked_kernel
def _lower_estimates(
    offsets: np.ndarray,
    ends: np.ndarray,
    positions: np.ndarray,
    final: int,
    out_core: np.ndarray,
    out_seen: np.ndarray,
) -> np.ndarray:
    """Lower the batch's estimates that are above `final` until none changes. Returns the tight.

    `ends` index the distinct neighbours, which have `positions` in the batch and the estimates
    `out_seen`. A vertex's support is how many neighbours reach its estimate. Only when that is too
    few does it enter the queue, so a hub is not read again for each neighbour that falls.
    """
    core, seen, size = out_core, out_seen, len(out_core)
    # The batch is a whole partition, so its own vertices are the ends from `first` to `last`.
    as_end, first, last = np.full(size, -1), len(positions), -1
    for end, i in enumerate(positions):
        if i >= 0:
            as_end[i], seen[end] = end, core[i]
            first, last = min(first, end), end
    support, queue, head, tail = np.full(size, -1, np.int32), np.empty(size, np.int64), 0, 0
    for i in np.flatnonzero(core > final):
        count, k, loop = 0, np.int32(core[i]), as_end[i]
        for end in ends[offsets[i] : offsets[i + 1]]:
            count += (seen[end] >= k) & (end != loop)
        support[i] = count
        if count < k:
            queue[tail], tail = i, tail + 1
    counts = np.empty(core.max() + 1, np.int32)
    while head < tail:
        i, head = queue[head % size], head + 1
        own_ends, old = ends[offsets[i] : offsets[i + 1]], core[i]
        new, support[i] = _h_index(old, own_ends, as_end[i], seen, counts)
        core[i] = new
        if as_end[i] < 0:
            continue
        seen[as_end[i]] = new
        for end in own_ends:
            if first <= end <= last and new < seen[end] <= old:
                j = positions[end]
                support[j] -= 1
                if support[j] == core[j] - 1:
                    queue[tail % size], tail = j, tail + 1
    return support == core


@unchecked_kernel
def _peel(offsets: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The core numbers of a graph, in linear time. An end of -1 is ignored.

    Level k removes the vertices that have k neighbours left, until there is none. A degree stops
    falling at k, so it ends as the core number. A vertex is scanned once for each level that it
    survives, which is no more often than it has edges.
    """
    size = len(offsets) - 1
    degree = np.empty(size, np.int32)
    for i in range(size):
        count = 0
        for other in ends[offsets[i] : offsets[i + 1]]:
            count += (other >= 0) & (other != i)
        degree[i] = count
    left, queue, k = np.arange(size, dtype=np.int32), np.empty(size, np.int32), 0
    while len(left):
        head = tail = survivors = 0
        for vertex in left:
            if degree[vertex] == k:
                queue[tail], tail = vertex, tail + 1
            elif degree[vertex] > k:
                left[survivors], survivors = vertex, survivors + 1
        while head < tail:
            i, head = queue[head], head + 1
            for other in ends[offsets[i] : offsets[i + 1]]:
                if other >= 0 and degree[other] > k:
                    degree[other] -= 1
                    if degree[other] == k:
                        queue[tail], tail = other, tail + 1
        left, k = left[:survivors], k + 1
    return degree
