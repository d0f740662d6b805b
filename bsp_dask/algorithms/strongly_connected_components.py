"""Strong components: the largest sets in which every vertex has a path to every other.

The method is forward-backward search, from all vertices at once. Vertices have a pseudo-random
order. Each learns its first ancestor and its first descendant in that order, itself included.
Where the two are one vertex, that is a pivot, and its component is complete. The members of any
component agree on both, so the rest of the graph falls into pieces by the pair, and the next round
ignores the edges between pieces. Like quicksort, this takes O(log n) rounds on a chain.

A search takes at most a superstep for each hop of the longest shortest path in a piece. Shortcuts
make that about log n on chains and rings, in any order of ids: a vertex takes its ancestor's
ancestor, passes its ancestor on to its descendant, and likewise the other way. It also shares both
with its pivot, the first vertex known to be in its component. Pivots are found best at the start
of a search, so one that drags on, as in a long row of linked cycles, starts again from the pivots,
with twice the patience.
"""

from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.connected_components import connected_components
from bsp_dask.graph import Graph
from bsp_dask.kernels.hashing import chain, hash_column
from bsp_dask.kernels.jit import kernel
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Edges,
    Key,
    Master,
    Min,
    Program,
    Reducer,
    Sum,
    phase,
    run,
)

NOBODY = 2**64 - 1  # the last rank
NEWS = Reducer(
    np.minimum, {"ancestor": NOBODY, "descendant": NOBODY}, ancestor="uint64", descendant="uint64"
)
PATIENCE = 16
COMPLETE = -1
SCRAMBLE = 0x9E3779B97F4A7C15
UNSCRAMBLE = pow(SCRAMBLE, -1, 2**64)


def strongly_connected_components(graph: Graph, **options: Any) -> dd.DataFrame:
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
    if not graph.directed:
        return connected_components(graph, **options)
    result = run(graph, StrongComponents(), **options).vertices
    return result[["component"]].astype(result.index.dtype)


@dataclass(frozen=True)
class StrongComponents(Program):
    state = {"component": Key, "pivot": Key, "ancestor": Key, "descendant": Key, "piece": 0}

    def master(self) -> Master:
        totals, patience = (yield Call(self.start)), PATIENCE
        while totals.awake:
            for _ in range(patience):
                if not (yield Call(self.search)).aggregates["changed"]:
                    totals = yield Call(self.split)
                    break
            else:
                yield Call(self.restart)
                patience *= 2
        yield Call(self.report, wake=True)
        yield Call(self.choose_name)
        yield Call(self.take_name)

    @phase()
    def start(self, v: Batch, _: None) -> None:
        v["pivot"] = v["ancestor"] = v["descendant"] = v.keys

    @phase(
        sends=NEWS,
        asks=[
            Ask("ancestor", "descendant", "piece", along="both"),
            Ask("ancestor", "descendant", "pivot", at="pivot"),
            Ask("ancestor", at="ancestor"),
            Ask("descendant", at="descendant"),
        ],
        aggregates={"changed": Sum("int64")},
    )
    def search(self, v: Batch, news: dict[str, np.ndarray]) -> None:
        up = self._first(v, "ancestor", v.edges("in"), news["ancestor"])
        down = self._first(v, "descendant", v.edges("out"), news["descendant"])
        ancestor, descendant = _key(up), _key(down)
        changed = (ancestor != v["ancestor"]) | (descendant != v["descendant"])
        v.aggregate(changed=changed)
        v.send(ancestor=up, descendant=down, keys=v["pivot"], where=changed)
        v.send(ancestor=up, descendant=NOBODY, keys=v["descendant"], where=changed)
        v.send(ancestor=NOBODY, descendant=down, keys=v["ancestor"], where=changed)
        v["ancestor"], v["descendant"] = ancestor, descendant
        v["pivot"] = np.where(up == down, ancestor, v.ask(v["pivot"], "pivot"))

    def _first(self, v: Batch, name: str, edges: Edges, news: np.ndarray) -> np.ndarray:
        """The rank of the first ancestor, or descendant, that each vertex can learn of."""
        jumped = np.minimum(_rank(v.ask(v[name], name)), _rank(v.ask(v["pivot"], name)))
        first = np.minimum(jumped, news)
        neighbors, ends = edges.neighbors
        theirs = v.ask(neighbors, "piece"), _rank(v.ask(neighbors, name))
        _lower_within_pieces(edges.offsets, ends, *theirs, v["piece"], first)
        return first

    @phase()
    def restart(self, v: Batch, _: Any) -> None:
        v["ancestor"] = v["descendant"] = v["pivot"]

    @phase()
    def split(self, v: Batch, _: Any) -> None:
        complete = v["ancestor"] == v["descendant"]
        # Should two pieces get one hash, the edges between them only stay for another round.
        pair = chain(hash_column(v["ancestor"]), hash_column(v["descendant"]))
        v["piece"] = np.where(complete, COMPLETE, (pair >> 1).astype(np.int64))
        v["ancestor"] = v["descendant"] = v["pivot"]
        v.vote_to_halt(complete)

    @phase(sends=Min(Key))
    def report(self, v: Batch, _: np.ndarray) -> None:
        v.send(v.keys, keys=v["pivot"])

    @phase()
    def choose_name(self, v: Batch, least: np.ndarray) -> None:
        v["component"] = np.minimum(least, v.keys)

    @phase(asks=Ask("component", at="pivot"))
    def take_name(self, v: Batch, _: None) -> None:
        v["component"] = v.ask(v["pivot"], "component")


def _rank(keys: np.ndarray) -> np.ndarray:
    """Where vertices stand in the pseudo-random order. `_key` is the inverse."""
    return _permute(keys.view(np.uint64), SCRAMBLE)


def _key(ranks: np.ndarray) -> np.ndarray:
    return _permute(ranks, UNSCRAMBLE).view(np.int64)


def _permute(values: np.ndarray, odd: int) -> np.ndarray:
    values = values * np.uint64(odd)
    return (values ^ (values >> 32)) * np.uint64(odd)


@kernel
def _lower_within_pieces(
    offsets: np.ndarray,
    ends: np.ndarray,
    their_pieces: np.ndarray,
    their_ranks: np.ndarray,
    pieces: np.ndarray,
    out: np.ndarray,
) -> None:
    """Lower each vertex's rank to the least among its neighbours in its own piece."""
    for i in range(len(pieces)):
        least = out[i]
        for end in ends[offsets[i] : offsets[i + 1]]:
            if their_ranks[end] < least and their_pieces[end] == pieces[i]:
                least = their_ranks[end]
        out[i] = least
