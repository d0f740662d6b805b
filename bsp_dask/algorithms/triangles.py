"""Triangles: how many meet at each vertex. Direction, weights, loops and repeats are ignored.

Vertices are ranked by degree, and each lists only its neighbours of higher rank (Schank and Wagner,
2005). With m edges, no list is longer than sqrt(2m), even at a hub. A triangle has a low, a middle
and a top corner. The low one finds the top in both its own list and the middle's, and sends the
count to the other two.

A partition fetches each list once for all its vertices. To bound memory, it fetches one share of
the lists per superstep. That makes three supersteps, plus one for each `LISTED_AT_ONCE` edges, or
more if memory is short.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.programs import empty_lists, unchecked_kernel
from bsp_dask.arrays import (
    distinct,
    empty,
    pack,
    unpack,
)
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    List,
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

# Roughly the most items of other vertices' lists that a partition holds at once.
LISTED_AT_ONCE = 2**24
ITEM_BYTES = 32  # what such an item takes, with its copies


@checks_options
def triangles(graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Count the triangles at each vertex.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``triangles``, indexed by ``id``. Its sum is three times the graph's triangles.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 3], "dst": [2, 3, 1, 4]}))
    >>> triangles(graph).compute()["triangles"].to_dict()
    {1: 1, 2: 1, 3: 1, 4: 0}
    """
    require_graph(graph)
    graph = graph.sized_for(bytes_per_neighbor=16)
    return run(graph, Triangles(), **options).select("triangles")


@dataclass(frozen=True)
class Triangles(Program):
    """With `each_way`, a triangle counts twice at a corner whose opposite side runs both ways."""

    each_way: bool = False

    state = {
        "triangles": 0,
        "degree": 0,
        "neighbors": 0,  # how many distinct ones
        "higher": List(Key),
        "ways": List("uint8"),  # for each of `higher`, 2 if that edge counts both ways, else 1
        "wanted": List(Key),  # those of `higher` whose lists the next superstep fetches
    }

    def master(self) -> Master:
        # The memory is read from the history, so a run that resumes with another makes these calls.
        sizes = (yield Call(self.rank)).aggregates
        listed = sizes.get("listed", LISTED_AT_ONCE)  # older snapshots do not log it
        shares = sizes["ends"] // (2 * listed) + 1
        yield Call(self.orient, shares=shares)
        for share in range(shares):
            yield Call(self.close, share=share, shares=shares)
        yield Call(self.finish)

    @phase(aggregates={"ends": Sum("int64"), "listed": Min("int64")})
    def rank(self, v: Batch, _: None) -> None:
        v["degree"] = v.degree("both")
        v.aggregate(ends=v["degree"], listed=min(LISTED_AT_ONCE, v.memory // ITEM_BYTES))

    @phase(asks=Ask("degree", along="both"), sends=Sum("int64"))
    def orient(self, v: Batch, _: np.ndarray, shares: int) -> None:
        out = v.edges("out")
        back = v.edges("in") if v.directed else out
        keys, ways = empty(len(out) + len(back), np.int64), empty(len(out) + len(back), np.uint8)
        offsets = _neighbors(v.keys, out.offsets, out.keys, back.offsets, back.keys, keys, ways)
        keys, ways = keys[: offsets[-1]], ways[: offsets[-1]]
        v["neighbors"] = np.diff(offsets)
        higher = _outranks(v.keys, v["degree"], offsets, keys, v.ask(keys, "degree"))
        v["higher"] = pack(offsets, keys, where=higher)
        v["ways"] = pack(offsets, ways if self.each_way else np.ones_like(ways), where=higher)
        self._want(v, 0, shares)

    @phase(asks=Ask("higher", "ways", at="wanted"), sends=Sum("int64"))
    def close(self, v: Batch, found: np.ndarray, share: int, shares: int) -> None:
        offsets, higher = unpack(v["higher"])
        middles, _ = distinct(unpack(v["wanted"])[1])
        their_offsets, tops = unpack(v.ask(middles, "higher"))
        corners, codes = distinct(higher, tops)
        list_of = np.full(len(corners), -1)
        list_of[np.searchsorted(corners, middles)] = np.arange(len(middles))
        ways, their_ways = unpack(v["ways"])[1], unpack(v.ask(middles, "ways"))[1]
        higher, tops = np.split(codes, [len(higher)])
        own, others = _count_triangles(
            offsets, higher, ways, their_offsets, tops, their_ways, list_of
        )
        v["triangles"] = v["triangles"] + found + own
        v.send(others, keys=corners, where=others > 0)
        self._want(v, share + 1, shares)

    @phase()
    def finish(self, v: Batch, found: np.ndarray) -> None:
        v["triangles"] = v["triangles"] + found
        v["higher"] = v["ways"] = empty_lists(v)

    def _want(self, v: Batch, share: int, shares: int) -> None:
        offsets, higher = unpack(v["higher"])
        v["wanted"] = pack(offsets, higher, where=higher % shares == share)


@unchecked_kernel
def _neighbors(
    own: np.ndarray,
    forth: np.ndarray,
    targets: np.ndarray,
    back: np.ndarray,
    sources: np.ndarray,
    out_keys: np.ndarray,
    out_ways: np.ndarray,
) -> np.ndarray:
    """Merge sorted out- and in-edges into distinct neighbours, with 1 or 2 directions each."""
    offsets = np.zeros(len(own) + 1, np.int64)
    end, none = 0, np.iinfo(np.int64).max
    for i in range(len(own)):
        a, b, last = forth[i], back[i], -1
        while a < forth[i + 1] or b < back[i + 1]:
            target = targets[a] if a < forth[i + 1] else none
            source = sources[b] if b < back[i + 1] else none
            key = min(target, source)
            a, b = a + (target == key), b + (source == key)
            if key != last and key != own[i]:
                out_keys[end], out_ways[end] = key, 1 + (target == source)
                end, last = end + 1, key
        offsets[i + 1] = end
    return offsets


@unchecked_kernel
def _outranks(
    own: np.ndarray, degree: np.ndarray, offsets: np.ndarray, keys: np.ndarray, degrees: np.ndarray
) -> np.ndarray:
    higher = np.empty(len(keys), np.bool_)
    for i in range(len(own)):
        for j in range(offsets[i], offsets[i + 1]):
            higher[j] = (degrees[j], keys[j]) > (degree[i], own[i])
    return higher


@unchecked_kernel
def _count_triangles(
    offsets: np.ndarray,
    higher: np.ndarray,
    ways: np.ndarray,
    their_offsets: np.ndarray,
    tops: np.ndarray,
    their_ways: np.ndarray,
    list_of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The triangles of each lowest corner, and those of the other corners, by their codes."""
    own, others = np.zeros(len(offsets) - 1, np.int64), np.zeros(len(list_of), np.int64)
    marked = np.zeros(len(list_of), np.uint8)
    for low in range(len(own)):
        for j in range(offsets[low], offsets[low + 1]):
            marked[higher[j]] = ways[j]
        for j in range(offsets[low], offsets[low + 1]):
            middle = higher[j]
            if list_of[middle] < 0:
                continue
            at_low = at_middle = 0
            start, stop = their_offsets[list_of[middle]], their_offsets[list_of[middle] + 1]
            for k in range(np.uint64(start), np.uint64(stop)):  # unsigned: no wraparound check
                top = tops[k]
                closed = marked[top] > 0  # as a factor, since a branch here is unpredictable
                at_low += closed * their_ways[k]
                at_middle += marked[top]
                others[top] += closed * ways[j]
            own[low] += at_low
            others[middle] += at_middle
        for j in range(offsets[low], offsets[low + 1]):
            marked[higher[j]] = 0
    return own, others
