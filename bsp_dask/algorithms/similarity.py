"""Similarity: the pairs of vertices that share neighbours, with the best few for each vertex.

Each vertex lists its *members*, the vertices that have it as a neighbour. A partition fetches the
lists of its vertices' neighbours, once for all of them, and `common/overlaps.py` scores the pairs.
The work is at most the sum of the lists' squared lengths.

Memory is bounded in two ways. The members are divided into shares, which are fetched in turn while
each vertex keeps its best matches so far. The vertices are divided into groups, so that a group's
matches fit. There are two supersteps, and then two for each share and group. A superstep that has
worked long or found many pairs leaves its other vertices to the next.
"""

import logging
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Unpack, get_args

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.algorithms.common import overlaps
from bsp_dask.algorithms.common.emitting import ids_at_once
from bsp_dask.algorithms.common.neighbor_lists import (
    distinct_neighbors,
    order_within,
    ranked,
    replaced,
    unpacked,
    weighted_lists,
)
from bsp_dask.algorithms.common.overlaps import COSINE, METRICS, Metric
from bsp_dask.algorithms.common.parameters import OPPOSITE, Direction, check_choice, check_count
from bsp_dask.arrays import combine_hashes, distinct, empty, owners, pack, take
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    List,
    Master,
    Max,
    Min,
    Program,
    RunOptions,
    Sum,
    checks_options,
    phase,
    require_graph,
    run,
)

log = logging.getLogger("bsp_dask")

ITEM_BYTES = 96  # what an item of a fetched list takes, with its copies
STEPS_AT_ONCE = 2**31  # of the kernel in one task: some seconds
MANY_SUPERSTEPS = 500  # of those take about an hour
LISTED = "listed", "listed_weights", "listed_totals"
SLOW = (
    "similarity may take hours: {members:,} vertices share the neighbour {vertex!r}. Drop such "
    "popular neighbours with filter_vertices, or add workers."
)


@checks_options
def similarity(
    graph: Graph,
    *,
    metric: Metric = "jaccard",
    top: int | None = 10,
    min_similarity: float = 0.0,
    direction: Direction | None = None,
    type: str | None = None,
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Find the vertices whose neighbours are most like each vertex's own.

    Weights are strengths. Cosine multiplies two vertices' weights to a shared neighbour, and the
    other metrics take the smaller. With edges from users to items, it compares the users.

    Parameters
    ----------
    metric : {"jaccard", "cosine", "adamic_adar", "common_neighbors"}
        How two sets of neighbours are scored.
    top : int or None
        Keep at most this many matches for each vertex. The smaller id wins a tie. None keeps all.
    min_similarity : float
        Keep only the matches that score at least this.
    direction : {"out", "in", "both"}, optional
        The edges that lead to a vertex's neighbours: "out" by default, or "both" with `type`.
    type : str, optional
        Compare only the vertices that have this in their column ``type``, as typed ids do.

    Returns
    -------
    dask.dataframe.DataFrame
        A row for each vertex ``src`` and each of its matches ``dst``, with their ``similarity``.
        A match shares at least one neighbour.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": ["ann", "ann", "bob"], "dst": ["tea", "jam", "tea"]}))
    >>> similarity(graph).compute()
       src  dst  similarity
    0  ann  bob         0.5
    1  bob  ann         0.5
    """
    require_graph(graph)
    check_choice("metric", metric, METRICS)
    if direction is None:
        direction = "out" if type is None else "both"
    check_choice("direction", direction, get_args(Direction))
    if top is not None:
        check_count("top", top, least=1)
    if not (isinstance(min_similarity, Real) and min_similarity >= 0):
        raise Error(f"min_similarity must be a number of 0 or more, not {min_similarity!r}.")
    if type is not None and "type" not in graph.vertices.columns:
        raise Error(
            "type= needs the vertex column 'type'. Load the graph with types= (--types), or choose "
            "a side of a directed graph with direction=."
        )
    graph.require_weights()
    graph = graph.sized_for(bytes_per_neighbor=2 * ITEM_BYTES)
    top = 0 if top is None or top >= graph.num_vertices else int(top)
    program = Similarity(METRICS.index(metric), top, float(min_similarity), direction, type)
    last = run(graph, program, **options)
    return last.emitted.astype(dict.fromkeys(("src", "dst"), last.vertices.index.dtype))


@dataclass(frozen=True)
class Similarity(Program):
    metric: int  # a position in METRICS
    top: int  # or 0 for all
    min_similarity: float
    direction: Direction
    type: str | None

    # Without weights, the lists of weights are empty.
    state = {
        "neighbors": List(Key),  # those with the fewest members first
        "weights": List("float64"),
        "members": List(Key),
        "member_weights": List("float64"),
        "popularity": 0,  # the number of members
        "total": 0.0,  # of the weights, or for cosine of their squares; 0 if it is not compared
        "scale": 0,  # cosine multiplies the weights by 2**scale
        "reach": 0,  # the other members of all neighbours, added up
        # The members in the current share.
        "listed": List("int64"),
        "listed_weights": List("float64"),
        "listed_totals": List("float64"),
        # The best matches in the shares so far, and whether the current share is still to come.
        "matches": List("int64"),
        "scores": List("float64"),
        "pending": False,
    }

    def master(self) -> Master:
        # The memory is read from the history, so a run that resumes with another makes these calls.
        room = (yield Call(self.collect)).aggregates
        if self.type is not None and not room["compared"]:
            raise Error(f"No vertex has the type {self.type!r}. See the vertex column 'type'.")
        need = (yield Call(self.weigh)).aggregates
        if not need["all_reach"]:
            return
        shares, groups = room["edges"] // room["items"] + 1, need["kept"] // room["rows"] + 1
        warned = False
        for group, share in product(range(groups), range(shares)):
            yield Call(self.offer, share=share, shares=shares, group=group, groups=groups)
            left, final = need["all_reach"] // groups + 1, share == shares - 1 or not self.top
            while left:
                before, now = left, (yield Call(self.compare, final=final)).aggregates
                left = now["left"]
                slow = (before - left) * MANY_SUPERSTEPS < need["all_reach"] * shares
                if left and slow and now["steps"] > STEPS_AT_ONCE and not warned:
                    log.warning(SLOW.format_map(room["hub"]))
                    warned = True

    @phase(
        aggregates={
            "edges": Sum("int64"),
            "compared": Sum("int64"),
            "hub": Max(members="int64", vertex=Key),
            "items": Min("int64"),
            "rows": Min("int64"),
        }
    )
    def collect(self, v: Batch, _: None) -> None:
        """List each vertex's members, and its neighbours if it is compared."""
        compared = np.ones(len(v), bool)
        if self.type is not None:
            types = v.arrow("type").cast(pa.large_string())
            compared = np.asarray(pc.equal(types, str(self.type)).fill_null(False))
        offsets, keys, weights = distinct_neighbors(v, OPPOSITE[self.direction])
        v["members"], v["member_weights"] = weighted_lists(v, offsets, keys, weights)
        v["popularity"] = np.diff(offsets)
        if v.directed and self.direction != "both":
            offsets, keys, weights = distinct_neighbors(v, self.direction)
        where = None if compared.all() else take(compared, owners(offsets))
        v["neighbors"], v["weights"] = weighted_lists(v, offsets, keys, weights, where)
        v.aggregate(edges=v["popularity"], compared=compared.astype(np.int64))
        v.aggregate(hub={"members": v["popularity"], "vertex": v.keys})
        v.aggregate(items=max(1, v.memory // ITEM_BYTES), rows=_rows_at_once(v))

    @phase(
        asks=Ask("popularity", at="neighbors"),
        aggregates={"kept": Max("int64"), "all_reach": Sum("int64")},
    )
    def weigh(self, v: Batch, _: None) -> None:
        """Sort each vertex's neighbours by popularity, and add up its weights."""
        offsets, keys, weights = unpacked(v["neighbors"], v["weights"])
        neighbors, codes = distinct(keys)
        popularity = v.ask(neighbors, "popularity")
        reach = np.bincount(owners(offsets), take(popularity - 1, codes), len(v))
        v["reach"], v["total"] = reach.astype(np.int64), np.diff(offsets)
        order = order_within(offsets, take(ranked(popularity)[1], codes), len(neighbors))
        if v.weighted:
            weights = take(weights, order)
            v["scale"], weights, v["total"] = overlaps.scaled_totals(self.metric, offsets, weights)
        v["neighbors"], v["weights"] = weighted_lists(v, offsets, take(keys, order), weights)
        v.aggregate(kept=np.minimum(v["reach"], self.top).sum(), all_reach=v["reach"])

    @phase(asks=Ask("total", "scale", at="members"))
    def offer(self, v: Batch, _: None, share: int, shares: int, group: int, groups: int) -> None:
        """List the members that are in this share, and mark the vertices of this group."""
        offsets, keys, weights = unpacked(v["members"], v["member_weights"])
        members, codes = distinct(keys)
        totals = v.ask(members, "total")
        where = take((totals > 0) & (_dealt(members, shares) == share), codes)
        if v.weighted and self.metric == COSINE:
            weights = np.ldexp(weights, take(v.ask(members, "scale"), codes))
        v["listed"], v["listed_weights"] = weighted_lists(v, offsets, keys, weights, where)
        v["listed_totals"] = pack(offsets, take(totals, codes), where=where)
        v["pending"] = (v["reach"] > 0) & (_dealt(v.keys, groups) == group)

    @phase(
        asks=Ask(*LISTED, "popularity", at="neighbors"),
        aggregates={"left": Sum("int64"), "steps": Max("int64")},
        emits={"src": Key, "dst": Key, "similarity": "float64"},
    )
    def compare(self, v: Batch, _: None, final: bool) -> None:
        """Match pending vertices with this share. After the `final` one, emit their matches."""
        todo = np.flatnonzero(v["pending"])
        if not len(todo):
            return
        offsets, keys, weights = unpacked(v["neighbors"], v["weights"])
        neighbors, codes = distinct(keys)
        own = overlaps.Vertices(v.keys, v["total"], offsets, codes, weights)
        lists = unpacked(*(v.ask(neighbors, name) for name in LISTED))
        candidates = overlaps.candidates_in(self.metric, lists, v.ask(neighbors, "popularity"))
        earlier = unpacked(v["matches"], v["scores"])
        rows = np.minimum(v["reach"][todo], self.top or v.num_vertices).sum()
        if not self.top:  # the kernel starts a vertex only if there is room for all candidates
            rows = min(rows, _rows_at_once(v)) + len(candidates.keys)
        keys, scores = empty(rows, np.int64), empty(rows, np.float64)
        rules = self.metric, self.top, self.min_similarity, STEPS_AT_ONCE

        found, steps = overlaps.best_matches(*rules, todo, own, candidates, earlier, keys, scores)

        done, keys, scores = todo[: len(found) - 1], keys[: found[-1]], scores[: found[-1]]
        if final:
            v.emit(src=np.repeat(v.keys[done], np.diff(found)), dst=keys, similarity=scores)
            found, keys, scores = np.zeros_like(found), keys[:0], scores[:0]
        v["matches"] = replaced(v["matches"], done, pack(found, keys))
        v["scores"] = replaced(v["scores"], done, pack(found, scores))
        v["pending"] = v["pending"] & (v.keys > v.keys[done[-1]])
        v.aggregate(left=v["reach"][v["pending"]], steps=steps)


def _rows_at_once(v: Batch) -> int:
    return ids_at_once(v) // 2 + 1


def _dealt(keys: np.ndarray, count: int) -> np.ndarray:
    """A number below `count` for each key, even if the keys follow a pattern."""
    return combine_hashes(keys, count) % np.uint64(count)
