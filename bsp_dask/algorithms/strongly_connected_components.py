"""Strong components: the largest sets in which every vertex has a path to every other.

A vertex halts when its component is complete. As soon as the others are few enough, one task
finishes them by depth-first search, so a small graph takes two supersteps. Until then they are
divided into pieces that no component crosses, and edges between pieces are ignored.

1. One search forwards and one backwards from a hub find its component, which in a skewed graph has
   most of the edges. They are given up if they take many supersteps.
2. Trimming completes each vertex that has no in-edge, or no out-edge, within its piece.
3. A round searches both ways from all vertices at once, and is followed by trimming again. Vertices
   are ranked in a pseudo-random order, and each finds its lowest-ranked ancestor and descendant,
   counting itself. If they are the same vertex, that vertex names a complete component. All members
   of a component find the same pair, so the pairs are the new pieces. Like quicksort, this takes
   O(log n) rounds on a chain.

A round takes at most one superstep for each hop of the longest shortest path in a piece. Three
shortcuts reduce that to about log n on chains and rings. A vertex adopts its ancestor's ancestor,
sends its ancestor to its descendant, and exchanges it with its pivot: the lowest-ranked vertex
known to be in its component. Descendants are treated likewise. Most pivots are found early in a
round, so one that exceeds its limit of supersteps restarts from the pivots, with twice the limit.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.programs import WAKE_UP, min_over_neighbors, unchecked_kernel
from bsp_dask.algorithms.common.results import labels_of
from bsp_dask.algorithms.connected_components import connected_components
from bsp_dask.arrays import combine_hashes, hash_values, take
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Edges,
    Key,
    Master,
    Max,
    Min,
    Program,
    Reducer,
    RunOptions,
    Sum,
    Totals,
    checks_options,
    phase,
    require_graph,
    run,
)

LAST_RANK = 2**64 - 1
LOWEST_RANKS = Reducer(
    np.minimum,
    {"ancestor": LAST_RANK, "descendant": LAST_RANK},
    ancestor="uint64",
    descendant="uint64",
)
HUB_LIMIT = 32  # supersteps before a search from the hub is given up
FIRST_LIMIT = 16  # supersteps before a round restarts
REACHED = {"out": 1, "in": 2}  # the bits of `piece` that the searches from the hub set
COMPLETE = -1  # the `piece` of a vertex whose component is known
SCRAMBLE = 0x9E3779B97F4A7C15
UNSCRAMBLE = pow(SCRAMBLE, -1, 2**64)


@checks_options
def strongly_connected_components(graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Group the vertices that have paths to each other.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``component``, which is the smallest id in it, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 2], "dst": [2, 1, 3]}))
    >>> strongly_connected_components(graph).compute()["component"].to_dict()
    {1: 1, 2: 1, 3: 3}
    """
    require_graph(graph)
    if not graph.directed:
        return connected_components(graph, **options)
    graph = graph.sized_for(bytes_per_neighbor=48)
    return labels_of(run(graph, StrongComponents(), **options), "component")


@dataclass(frozen=True)
class StrongComponents(Program):
    revision = 2
    state = {"component": Key, "pivot": Key, "ancestor": Key, "descendant": Key, "piece": 0}

    def master(self) -> Master:
        if (yield Call(self.start)).small:
            yield Call(self.finish)
            return
        totals, limit = (yield from self._search_from_hub()), FIRST_LIMIT
        while (totals := (yield from self._trim(totals))).awake and not totals.small:
            totals, limit = yield from self._round(limit)
        if totals.awake:
            yield Call(self.finish)
        yield Call(self.report, wake=True)
        yield Call(self.choose_name)
        yield Call(self.take_name)

    def _search_from_hub(self) -> Generator[Call, Totals, Totals]:
        hub = (yield Call(self.choose_hub)).aggregates["hub"]["key"]
        for direction in REACHED:
            for hop in range(HUB_LIMIT):
                if (yield Call(self.reach, wake=not hop, hub=hub, direction=direction)).halted:
                    break
            else:
                return (yield Call(self.start, wake=True))
        return (yield Call(self.complete_hub, wake=True, hub=hub))

    def _trim(self, totals: Totals) -> Generator[Call, Totals, Totals]:
        """Trim while each superstep completes a tenth of the vertices, so O(log n) times."""
        while totals.awake and not totals.small:
            totals = yield Call(self.trim)
            if totals.awake > 0.9 * totals.active:
                break
        return totals

    def _round(self, limit: int) -> Generator[Call, Totals, tuple[Totals, int]]:
        """Returns the totals after the split, and the limit that was enough."""
        while True:
            for _ in range(limit):
                if not (yield Call(self.search)).aggregates["changed"]:
                    return (yield Call(self.split)), limit
            yield Call(self.restart)
            limit *= 2

    @phase()
    def start(self, v: Batch, _: Any) -> None:
        v["pivot"] = v["ancestor"] = v["descendant"] = v.keys
        v["piece"] = 0

    @phase(serial=True)
    def finish(self, v: Batch, _: None) -> None:
        edges = v.edges()
        v["component"] = v["pivot"] = take(v.keys, _least_members(edges.offsets, edges.positions))

    # The hub's component

    @phase(aggregates={"hub": Max(paths="float64", key="int64")})
    def choose_hub(self, v: Batch, _: None) -> None:
        v.aggregate(hub={"paths": v.degree("in").astype(float) * v.degree("out"), "key": v.keys})

    @phase(sends=WAKE_UP)
    def reach(self, v: Batch, _: np.ndarray, hub: int, direction: Literal["out", "in"]) -> None:
        piece = np.where(v.received | (v.keys == hub), v["piece"] | REACHED[direction], v["piece"])
        v.send_to_neighbors(True, direction=direction, where=piece != v["piece"])
        v["piece"] = piece
        v.vote_to_halt()

    @phase()
    def complete_hub(self, v: Batch, _: np.ndarray, hub: int) -> None:
        complete = v["piece"] == sum(REACHED.values())
        v["pivot"] = np.where(complete, hub, v.keys)
        _halt(v, complete)

    # Trimming, and rounds

    @phase(asks=Ask("piece", along="both"))
    def trim(self, v: Batch, _: None) -> None:
        _halt(v, ~(self._has_neighbor(v, v.edges("in")) & self._has_neighbor(v, v.edges("out"))))

    def _has_neighbor(self, v: Batch, edges: Edges) -> np.ndarray:
        """Whether each vertex has one of these edges within its piece."""
        neighbors, ends = edges.neighbors
        least, pieces = np.full(len(v), v.num_vertices), v.ask(neighbors, "piece")
        min_over_neighbors(edges.offsets, ends, neighbors, pieces, v["piece"], least)
        return least < v.num_vertices

    @phase(
        sends=LOWEST_RANKS,
        asks=[
            Ask("ancestor", "descendant", "piece", along="both"),
            Ask("ancestor", "descendant", "pivot", at="pivot"),
            Ask("ancestor", at="ancestor"),
            Ask("descendant", at="descendant"),
        ],
        aggregates={"changed": Sum("int64")},
    )
    def search(self, v: Batch, received: dict[str, np.ndarray]) -> None:
        up = self._lowest(v, "ancestor", v.edges("in"), received["ancestor"])
        down = self._lowest(v, "descendant", v.edges("out"), received["descendant"])
        ancestor, descendant = _key(up), _key(down)
        changed = (ancestor != v["ancestor"]) | (descendant != v["descendant"])
        v.aggregate(changed=changed)
        v.send(ancestor=up, descendant=down, keys=v["pivot"], where=changed)
        v.send(ancestor=up, descendant=LAST_RANK, keys=v["descendant"], where=changed)
        v.send(ancestor=LAST_RANK, descendant=down, keys=v["ancestor"], where=changed)
        v["ancestor"], v["descendant"] = ancestor, descendant
        v["pivot"] = np.where(up == down, ancestor, v.ask(v["pivot"], "pivot"))

    def _lowest(self, v: Batch, name: str, edges: Edges, received: np.ndarray) -> np.ndarray:
        """The lowest rank of an ancestor, or descendant, that each vertex can see."""
        jumped = np.minimum(_rank(v.ask(v[name], name)), _rank(v.ask(v["pivot"], name)))
        lowest = np.minimum(jumped, received)
        neighbors, ends = edges.neighbors
        ranks, pieces = _rank(v.ask(neighbors, name)), v.ask(neighbors, "piece")
        min_over_neighbors(edges.offsets, ends, ranks, pieces, v["piece"], lowest)
        return lowest

    @phase()
    def restart(self, v: Batch, _: Any) -> None:
        v["ancestor"] = v["descendant"] = v["pivot"]

    @phase()
    def split(self, v: Batch, _: Any) -> None:
        complete = v["ancestor"] == v["descendant"]
        # A hash collision is harmless: it keeps the edges between two pieces for one more round.
        pair = combine_hashes(hash_values(v["ancestor"]), hash_values(v["descendant"]))
        v["piece"] = (pair >> 1).astype(np.int64)
        v["ancestor"] = v["descendant"] = v["pivot"]
        _halt(v, complete)

    # Naming each component after its smallest member

    @phase(sends=Min(Key))
    def report(self, v: Batch, _: np.ndarray) -> None:
        v.send(v.keys, keys=v["pivot"])

    @phase()
    def choose_name(self, v: Batch, least: np.ndarray) -> None:
        v["component"] = np.minimum(least, v.keys)

    @phase(asks=Ask("component", at="pivot"))
    def take_name(self, v: Batch, _: None) -> None:
        v["component"] = v.ask(v["pivot"], "component")


def _halt(v: Batch, complete: np.ndarray) -> None:
    v["piece"] = np.where(complete, COMPLETE, v["piece"])
    v.vote_to_halt(complete)


def _rank(keys: np.ndarray) -> np.ndarray:
    """Where vertices stand in the pseudo-random order. `_key` is the inverse."""
    return _permute(keys.view(np.uint64), SCRAMBLE)


def _key(ranks: np.ndarray) -> np.ndarray:
    return _permute(ranks, UNSCRAMBLE).view(np.int64)


def _permute(values: np.ndarray, odd: int) -> np.ndarray:
    values = values * np.uint64(odd)
    return (values ^ (values >> 32)) * np.uint64(odd)


@unchecked_kernel
def _least_members(offsets: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The least vertex of each vertex's component, by Tarjan's method. An end of -1 is ignored.

    `stack` has the visited vertices whose components are open, and `low[i]` is the lowest place on
    it that vertex i is known to reach. Once its component is closed, `low[i]` is `size` plus the
    result, which is above every place. `path` replaces recursion.
    """
    size, new = len(offsets) - 1, 2**32 - 1
    low = np.full(size, new, np.uint32)
    stack, height = np.empty(size, np.int32), 0
    path, depth = np.empty((size, 3), np.uint32), 0  # a place on the stack, and the edges to go
    for root in range(size):
        i = root
        while depth or low[i] == new:
            if low[i] == new:
                stack[height], low[i] = i, height
                path[depth] = height, offsets[i], offsets[i + 1]
                height, depth = height + 1, depth + 1
            place, edge, stop = path[depth - 1, 0], np.int64(path[depth - 1, 1]), path[depth - 1, 2]
            i = stack[place]
            lowest = low[i]
            while edge < stop:
                if ends[edge] >= 0:
                    if low[ends[edge]] == new:
                        break
                    lowest = min(lowest, low[ends[edge]])
                edge += 1
            low[i] = lowest
            if edge < stop:
                path[depth - 1, 1], i = edge, ends[edge]  # the edge is read again on the way back
                continue
            depth -= 1
            if lowest == place:
                for member in stack[place:height]:
                    i = min(i, member)
                for member in stack[place:height]:
                    low[member] = size + i
                height = int(place)
    return low - np.uint32(size)
