"""Simple cycles up to a length: closed paths that repeat no vertex, each listed once.

A directed cycle lies within a strong component, so those are found first, and all other edges are
dropped. Nothing is left of an acyclic graph.

Vertices are ranked by degree. A cycle is found from its vertex of highest rank, by paths that enter
only lower ones (Chiba and Nishizeki, 1985). So no path passes through a hub that outranks its root.

If what remains is small, one task searches it, and prunes by the distance back to the root.
Otherwise each partition extends its paths in blocks, as `find` does. The last hop is then an
intersection with the root's in-neighbours.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Final, Unpack

import dask.dataframe as dd
import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.algorithms.common.patterns import depth_first, search
from bsp_dask.algorithms.common.patterns.matches import (
    LISTS,
    ROOT,
    Matches,
    handles_of,
    keys_of,
    log_degrees,
)
from bsp_dask.algorithms.common.patterns.search import Search, Sizes, Step
from bsp_dask.algorithms.common.programs import is_loop, unchecked_kernel
from bsp_dask.algorithms.strongly_connected_components import SCRAMBLE, StrongComponents
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Edges,
    Key,
    List,
    Master,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

EMITS = {"cycle": List(Key)}
SIDES: Final = "out", "in"
MOST_WORK = 2**29  # edges that one task reads between two barriers
MOST_ITEMS = 2**22  # and the vertices of the cycles that it emits


@checks_options
def cycles(graph: Graph, *, max_length: int, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """List each simple cycle up to a length once.

    A loop is a cycle of length 1, and two opposite directed edges are one of length 2. Parallel
    edges count as one, and weights are ignored.

    Parameters
    ----------
    max_length : int
        The most edges in a cycle. The number of cycles may grow exponentially with it.

    Returns
    -------
    dask.dataframe.DataFrame
        A row for each cycle, in no particular order. The column ``cycle`` lists its ids, from the
        smallest. An undirected cycle goes on to the smaller of that vertex's two neighbours.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 3], "dst": [2, 3, 1, 2]}))
    >>> sorted(cycles(graph, max_length=3).compute()["cycle"])
    [[1, 2, 3], [2, 3]]
    """
    require_graph(graph)
    check_count("max_length", max_length, 1)
    graph = graph.sized_for(bytes_per_neighbor=64)
    program = Cycles(int(max_length), graph.directed, graph.num_vertices, graph.num_edges)
    return run(graph, program, **options).emitted


@dataclass(frozen=True)
class Cycles(StrongComponents):
    max_length: int
    directed: bool
    num_vertices: int
    num_edges: int

    state = StrongComponents.state | search.STATE
    state |= {"handle": 0, "place": List("int64"), LISTS: dict.fromkeys(SIDES, List("int64"))}

    def master(self) -> Master:
        if self.directed and self.max_length > 1:
            yield from super().master()
        totals = yield Call(self.narrow, wake=True)
        if not totals.awake or self.max_length < (2 if self.directed else 3):
            return
        first, later = self.search_alone, self.search_alone
        if not totals.small:
            first, later = self.build_lists, self.extend
        yield from search.until_done(Call(first), Call(later), "lower max_length (--max-length)")

    @phase(asks=Ask("component", along="out"), emits=EMITS)
    def narrow(self, v: Batch, _: Any) -> None:
        """Emit the loops, and halt the vertices that are on no other cycle."""
        edges = v.edges()
        owners = arrays.owners(edges.offsets)
        v.emit(cycle=v.keys[np.unique(owners[is_loop(v, edges)]), None])
        v["handle"] = handles_of(v)
        inner = _inner_edges(v, edges, v.ask(edges.neighbors[0], "component"))
        v.vote_to_halt(np.bincount(owners[inner], minlength=len(v)) < (1 if v.directed else 2))

    @phase(serial=True, aggregates=search.AGGREGATES, emits=EMITS)
    def search_alone(self, v: Batch, _: None) -> None:
        lists = []
        for edges in (v.edges("out"), v.edges("in")):
            components = v["component"][v.positions(edges.neighbors[0])]
            inner = _inner_edges(v, edges, components)
            lists += [edges.offsets, np.where(inner, edges.positions, np.int32(-1))]
        ranks, longest = _ranks(v["handle"]), min(self.max_length, len(v) + 1)
        if not v.directed:
            depth_first.remove_trees(*lists[:2], ranks)
        place, saved = np.zeros(2 + longest, np.int64), arrays.unpack(v["place"])[1]
        place[: len(saved)] = saved
        items = np.empty(longest + min(MOST_ITEMS, v.memory // 128), np.int64)
        offsets = np.zeros(len(items), np.int64)
        count = depth_first.search(
            *lists, ranks, longest, v.directed, MOST_WORK, place, offsets, items
        )
        v.emit(cycle=_as_cycles(offsets[: count + 1], v.keys[items[: offsets[count]]], v.directed))
        v["place"] = search.on_first_vertex(v, place[: 2 + place[1]])
        v.aggregate(waiting=[len(v) - place[0]], rows=[count])

    @phase(asks=Ask("component", "handle", along="both"), aggregates=search.AGGREGATES)
    def build_lists(self, v: Batch, _: None) -> None:
        lists = {}
        for side in SIDES:
            edges = v.edges(side)
            neighbors, ends = edges.neighbors
            inner = _inner_edges(v, edges, v.ask(neighbors, "component"))
            handles = arrays.take(v.ask(neighbors, "handle"), ends)
            lists[side] = arrays.pack(edges.offsets, handles, where=inner)
        v[LISTS] = lists
        running = self._search(v)
        running.start(partial(self._step, running), v["handle"])

    @phase(asks=search.asks(LISTS), aggregates=search.AGGREGATES, emits=EMITS)
    def extend(self, v: Batch, _: None) -> None:
        running = self._search(v)
        running.advance(partial(self._step, running))

    def _search(self, v: Batch) -> Search:
        steps = min(self.max_length, 64)  # few paths grow longer, if the search ever ends
        graph = 16 * (self.num_vertices + self.num_edges * (1 if self.directed else 2))
        return Search(v, [LISTS], Sizes(steps, 32 * steps, 16, graph))

    def _step(self, running: Search, hops: int) -> Step:
        """Extend the paths that have this many edges, and emit those that the root then closes."""
        tip, is_last = ROOT + hops, hops + 2 >= self.max_length

        def apply(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
            made, rest = matches.join_vertex([("out", tip)] + [("in", ROOT)] * is_last)
            simple = (made[ROOT:-1] != made[-1]).all(axis=0)
            made = made.compress(simple & (_ranks(made[-1]) < _ranks(made[ROOT])), axis=1)
            closed = matches.with_block(made).find_edges("in", ROOT, tip + 1)[1] > 0
            if not self.directed:  # one of a cycle's two directions
                closed &= made[ROOT + 1] < made[-1]
            paths = keys_of(made[ROOT:].T[closed])
            offsets = np.arange(len(paths) + 1) * (hops + 2)
            running.emit({"cycle": _as_cycles(offsets, paths.ravel(), self.directed)})
            return made[:, :0] if is_last else made, rest

        return Step(apply, [(LISTS, ROOT), (LISTS, tip)])


def _inner_edges(v: Batch, edges: Edges, components: np.ndarray) -> np.ndarray:
    """The edges within a component, without loops and repeats, given those of `edges.neighbors`."""
    ends, owners = edges.neighbors[1], arrays.owners(edges.offsets)
    inner = arrays.take(components, ends) == arrays.take(v["component"], owners)
    inner[1:] &= (ends[1:] != ends[:-1]) | (owners[1:] != owners[:-1])
    return inner & ~is_loop(v, edges)


def _ranks(handles: np.ndarray) -> np.ndarray:
    """Distinct numbers that grow with the degree. Scrambled ties keep a ring's paths short."""
    scrambled = keys_of(handles).view(np.uint64) * np.uint64(SCRAMBLE)
    return log_degrees(handles) << 56 | scrambled.view(np.int64) & (2**56 - 1)


def _as_cycles(offsets: np.ndarray, keys: np.ndarray, directed: bool) -> pa.Array:
    return arrays.pack(offsets, _from_least(offsets, keys, directed))


@unchecked_kernel
def _from_least(offsets: np.ndarray, keys: np.ndarray, directed: bool) -> np.ndarray:
    """Each cycle, turned to start at its least key."""
    turned = np.empty(len(keys), np.int64)
    for i in range(len(offsets) - 1):
        start, length = offsets[i], offsets[i + 1] - offsets[i]
        at = 0
        for j in range(length):
            at = j if keys[start + j] < keys[start + at] else at
        after, before = keys[start + (at + 1) % length], keys[start + (at - 1) % length]
        step = 1 if directed or after < before else length - 1
        for j in range(length):
            turned[start + j] = keys[start + at]
            at += step - (length if at + step >= length else 0)
    return turned
