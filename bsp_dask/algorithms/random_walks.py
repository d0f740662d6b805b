"""Random walks from every vertex, as DeepWalk (Perozzi et al., 2014) feeds them to word2vec.

A step follows an out-edge, chosen in proportion to its weight. Weights must be finite and not
negative. Each draw is a hash of the seed, the start, the number of the walk and the step, so it
does not matter which task takes the step.

The walks are divided into shares, each of which one task can emit. If the graph is small, one task
walks a whole share in a superstep. Otherwise a round of `length` + 1 supersteps takes several
shares. A walker is then a message without a path, so there is room for all of a round's walkers to
meet at a hub. Each step is reported to the walk's first vertex, which keeps the path.
"""

from dataclasses import dataclass
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.emitting import ids_at_once
from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.algorithms.common.programs import empty_lists
from bsp_dask.algorithms.common.walking import ENDED, choices, walk
from bsp_dask.arrays import combine_hashes, map_slices, offsets_of, pack, unpack
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Batch,
    Call,
    Group,
    Groups,
    Key,
    List,
    Master,
    Max,
    Min,
    Program,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

MOST = 1_000_000  # the greatest `length` and `walks`
WALKER_BYTES = 160  # what a walker takes at a hub, with the messages that it causes

# A walk's number is `key * walks + i`. Its first vertex is told the key that it has `reached`.
MOVE = Group(walk="int64", reached="int64")
WALKER = -1  # the `reached` of the walker itself
WALK = {"walk": List(Key)}


@checks_options
def random_walks(
    graph: Graph, *, length: int = 40, walks: int = 1, seed: int = 0, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Take random walks from every vertex, as sentences for word2vec.

    Each step follows an out-edge. Weights are strengths: an edge is chosen in proportion to its
    weight. A walk ends early at a vertex that has no out-edge with a weight above 0.

    Parameters
    ----------
    length : int
        The number of vertices in a walk, including the first.
    walks : int
        The number of walks that start at each vertex.
    seed : int
        The same seed gives the same walks, on any partitions.

    Returns
    -------
    dask.dataframe.DataFrame
        A row for each walk, in no particular order. The column ``walk`` is a list of ids.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": ["a", "b", "c"], "dst": ["b", "a", "d"]}))
    >>> sorted(random_walks(graph, length=3).compute()["walk"])
    [['a', 'b', 'a'], ['b', 'a', 'b'], ['c', 'd'], ['d']]
    """
    require_graph(graph)
    for name, count in {"length": length, "walks": walks}.items():
        check_count(name, count, least=1)
        if count > MOST:
            raise Error(f"{name} can be at most {MOST:,}, but is {count:,}.")
    check_count("seed", seed)
    graph.require_weights()
    return run(graph, RandomWalks(int(length), int(walks), int(seed)), **options).emitted


@dataclass(frozen=True)
class RandomWalks(Program):
    length: int
    walks: int
    seed: int

    state = {"paths": List("int64")}  # `length` keys for each of the vertex's walks in this round

    def master(self) -> Master:
        # The memory is read from the history, so a run that resumes with another makes these calls.
        totals = yield Call(self.measure)
        vertices, room = totals.active, totals.aggregates
        if not vertices:
            return
        per_share = max(1, room["ids"] // self.length)
        shares = -(-vertices * self.walks // per_share)
        per_round = max(1, min(vertices // room["batch"], room["walkers"] // per_share))
        first = 0
        while first < shares:
            stop = min(shares, first + (1 if totals.small else per_round))
            chosen: dict[str, Any] = {"first": first, "stop": stop, "shares": shares}
            if totals.small:
                totals = yield Call(self.walk_all, **chosen)
            else:
                totals = yield Call(self.start, **chosen)
                for step in range(2, self.length + 1):
                    if not totals.messages:
                        break
                    totals = yield Call(self.move, step=step, **chosen)
                totals = yield Call(self.publish)
            first = stop

    @phase(aggregates={"ids": Min("int64"), "walkers": Min("int64"), "batch": Max("int64")})
    def measure(self, v: Batch, _: None) -> None:
        v.aggregate(ids=ids_at_once(v), walkers=v.memory // WALKER_BYTES, batch=len(v))

    @phase(emits=WALK, serial=True)
    def walk_all(self, v: Batch, _: None, **chosen: int) -> None:
        """The batch is the whole graph, so a key is a position in it."""
        numbers = self._numbers(v, **chosen)
        paths, streams = self._new_paths(numbers), self._streams(numbers)
        edges = choices(v, np.ones(len(v), bool))
        map_slices(
            lambda some: walk(*edges, streams[some], 1, paths[some]),
            np.arange(len(paths) + 1) * self.length,
        )
        self._emit(v, paths.ravel())

    @phase(sends=MOVE)
    def start(self, v: Batch, _: None, **chosen: int) -> None:
        numbers = self._numbers(v, **chosen)
        at = numbers // self.walks - v.keys[0]
        offsets = offsets_of(np.bincount(at, minlength=len(v)) * self.length)
        v["paths"] = pack(offsets, self._new_paths(numbers).ravel())
        self._step(v, numbers, at, 1)

    @phase(sends=MOVE)
    def move(self, v: Batch, mail: Groups, step: int, **chosen: int) -> None:
        here = mail["reached"] == WALKER
        offsets, paths = unpack(v["paths"])
        rows = np.searchsorted(self._numbers(v, **chosen), mail["walk"][~here])
        paths = paths.copy()
        paths[rows * self.length + step - 1] = mail["reached"][~here]
        v["paths"] = pack(offsets, paths)
        self._step(v, mail["walk"][here], mail.owner[here], step)

    @phase(emits=WALK)
    def publish(self, v: Batch, _: Groups) -> None:
        self._emit(v, unpack(v["paths"])[1])
        v["paths"] = empty_lists(v)

    def _step(self, v: Batch, numbers: np.ndarray, at: np.ndarray, step: int) -> None:
        """Move the walkers that are at these positions of the batch."""
        if step == self.length:
            return
        hops = np.column_stack([at, np.full(len(at), ENDED)])
        edges = choices(v, np.bincount(at, minlength=len(v)) > 0)
        walk(*edges, self._streams(numbers), step, hops)
        moved = hops[:, 1] != ENDED
        numbers, reached = numbers[moved], hops[moved, 1]
        v.send(walk=numbers, reached=reached, keys=numbers // self.walks, sender=0)
        if step + 1 < self.length:
            v.send(walk=numbers, reached=WALKER, keys=reached, sender=0)

    def _numbers(self, v: Batch, first: int, stop: int, shares: int) -> np.ndarray:
        """The batch's walks in some shares, sorted. No vertex halts, so its keys are a range."""
        low, high = v.keys[0] * self.walks, (v.keys[-1] + 1) * self.walks
        numbers = np.add.outer(np.arange(low - low % shares, high, shares), np.arange(first, stop))
        return numbers[(low <= numbers) & (numbers < high)]

    def _streams(self, numbers: np.ndarray) -> np.ndarray:
        """A seed for each walk, which stays the same if `walks` is raised."""
        return combine_hashes(combine_hashes(*np.divmod(numbers, self.walks)), self.seed)

    def _new_paths(self, numbers: np.ndarray) -> np.ndarray:
        paths = np.full((len(numbers), self.length), ENDED)
        paths[:, 0] = numbers // self.walks
        return paths

    def _emit(self, v: Batch, paths: np.ndarray) -> None:
        offsets = np.arange(0, len(paths) + 1, self.length)
        some_ended = (paths[offsets[1:] - 1] == ENDED).any()
        v.emit(walk=pack(offsets, paths, where=paths != ENDED if some_ended else None))
