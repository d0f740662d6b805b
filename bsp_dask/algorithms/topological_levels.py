"""Topological levels: the number of edges on the longest path that ends at each vertex.

The graph must be directed and have no cycle. Weights play no part.

The method is Kahn's: a vertex is finished when all edges into it come from finished vertices. Each
partition finishes all that it can along its own edges, so a path costs a superstep each time it
crosses between partitions. As soon as few enough vertices remain, one task finishes them.

If some can never finish, each of those points to its least unfinished predecessor. The pointers
lead into a cycle, which pointer doubling finds in log2(n) + 4 supersteps.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.programs import WAKE_UP, unchecked_kernel
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Group,
    Groups,
    Key,
    Master,
    Max,
    Min,
    Program,
    RunOptions,
    Sum,
    Totals,
    checks_options,
    phase,
    require_graph,
    run,
)

# How many edges into the receiver now come from finished vertices, and the level that they imply.
RELEASE = Group(edges="int64", level="int64")
FINISHED = -1
SHOWN = 8  # an error names this many vertices of a cycle, and its last
STOPS = {f"stop_{place}": Min(Key) for place in range(SHOWN)}


@checks_options
def topological_levels(graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Number the levels of a directed acyclic graph, so that every edge leads to a higher one.

    A vertex without in-edges has level 0. Any other is one level above its highest predecessor.
    Weights are ignored. If the graph has a cycle, the error names one.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``level``, indexed by ``id``. Sorting by it gives a topological order.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": ["a", "b", "a"], "dst": ["b", "c", "c"]}))
    >>> topological_levels(graph).compute()["level"].to_dict()
    {'a': 0, 'b': 1, 'c': 2}
    """
    require_graph(graph)
    if not graph.directed:
        raise Error(
            "topological_levels needs a directed graph. Load it with directed=True (--directed), "
            "or use bfs for the hops from a vertex."
        )
    return run(graph, TopologicalLevels(), **options).select("level")


@dataclass(frozen=True)
class TopologicalLevels(Program):
    state = {
        "level": 0,
        "waiting": 0,  # for how many in-edges, or FINISHED
        # The search for a cycle: where the pointers lead, the least key on the way, and how far
        # back that is.
        "ancestor": Key,
        "least": 0,
        "hops": 0,
    }

    def master(self) -> Master:
        yield Call(self.announce)
        totals = yield Call(self.count)
        while totals.awake:
            totals = yield (Call(self.finish) if totals.small else Call(self.release, wake=True))
            if totals.awake and not totals.messages:
                cycle = yield from self._find_cycle(totals.awake)
                raise Error(
                    f"The graph has {cycle}. Remove one of its edges, or merge each cycle into one "
                    "vertex with strongly_connected_components, contract and simple."
                )

    @phase(sends=Sum("int64"))
    def announce(self, v: Batch, _: None) -> None:
        # Messages count the in-edges without building the reversed edges.
        v.send_to_neighbors(1)

    @phase(sends=RELEASE)
    def count(self, v: Batch, arrived: np.ndarray) -> None:
        v["waiting"] = arrived

    @phase(sends=RELEASE)
    def release(self, v: Batch, released: Groups) -> None:
        edges, size = v.edges(), len(v)
        neighbors, ends = edges.neighbors
        # Neighbours outside the batch get the places after it, and count down from 0.
        places = v.positions(neighbors)
        outside = np.flatnonzero(places < 0)
        places[outside] = np.arange(size, size + len(outside))
        waiting, level = (np.pad(v[name], (0, len(outside))) for name in ("waiting", "level"))
        np.subtract.at(waiting, released.owner, released["edges"])
        np.maximum.at(level, released.owner, released["level"])

        _kahn(edges.offsets, ends, places.view(np.uint32), waiting, level)

        v["waiting"], v["level"] = waiting[:size], level[:size]
        sent = {"edges": -waiting[size:], "level": level[size:]}
        v.send(sent, keys=neighbors[outside], sender=0, where=sent["edges"] > 0)
        v.vote_to_halt(v["waiting"] == FINISHED)

    @phase(sends=RELEASE, serial=True)
    def finish(self, v: Batch, released: Groups) -> None:
        self.release(v, released)

    def _find_cycle(self, unfinished: int) -> Generator[Call, Totals, str]:
        """Only the unfinished vertices are awake, and their edges lead to no others."""
        yield Call(self.offer)
        yield Call(self.point)
        for doubling in range(unfinished.bit_length()):
            yield Call(self.double, stride=2**doubling)
        start = (yield Call(self.land)).aggregates["start"]
        found = (yield Call(self.list_cycle, start=start)).aggregates
        length = found["last"]["hops"] + 1
        stops = [repr(found[name]) for name in STOPS][: length - 1]
        stops += ["..."] * (length > SHOWN + 1) + [repr(found["last"]["key"])]
        kind = f"a cycle of {length:,} vertices" if length > 1 else "a loop, which is a cycle"
        return f"{kind}: {' -> '.join([*stops, stops[0]])}"

    @phase(sends=Min(Key))
    def offer(self, v: Batch, _: Groups) -> None:
        v.send_to_neighbors(v.keys)

    @phase()
    def point(self, v: Batch, predecessor: np.ndarray) -> None:
        v["ancestor"], v["least"] = predecessor, v.keys

    @phase(asks=Ask("ancestor", "least", "hops", at="ancestor"))
    def double(self, v: Batch, _: None, stride: int) -> None:
        ancestor, least, hops = (v.ask(v["ancestor"], n) for n in ("ancestor", "least", "hops"))
        v["hops"] = np.where(least < v["least"], stride + hops, v["hops"])
        v["ancestor"], v["least"] = ancestor, np.minimum(least, v["least"])

    @phase(sends=WAKE_UP, aggregates={"start": Min("int64")})
    def land(self, v: Batch, _: None) -> None:
        """The ancestors are now exactly the vertices on the pointers' cycles."""
        v.send(True, keys=v["ancestor"])
        v.aggregate(start=v["ancestor"])
        v.vote_to_halt()

    @phase(aggregates=STOPS | {"last": Max(hops="int64", key=Key)})
    def list_cycle(self, v: Batch, _: np.ndarray, start: int) -> None:
        keys, hops = (column[v["least"] == start] for column in (v.keys, v["hops"]))
        v.aggregate(**{name: keys[hops == place] for place, name in enumerate(STOPS)})
        v.aggregate(last={"hops": hops, "key": keys})


@unchecked_kernel
def _kahn(
    offsets: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    out_waiting: np.ndarray,
    out_level: np.ndarray,
) -> None:
    """Finish each vertex that waits for no edge, and then those that this releases."""
    ready, tail = np.empty(len(offsets), np.uint32), 0
    for at in range(len(offsets) - 1):
        ready[tail] = at
        tail += out_waiting[at] == 0
    head = 0
    while head < tail:
        at, head = ready[head], head + 1
        out_waiting[at], above = FINISHED, out_level[at] + 1
        for end in ends[offsets[at] : offsets[at + 1]]:
            to = places[end]
            out_level[to] = max(out_level[to], above)
            out_waiting[to] -= 1
            ready[tail] = to
            tail += out_waiting[to] == 0
