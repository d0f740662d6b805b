"""Semi-clustering: small, overlapping groups, as in the Pregel paper (Malewicz and others, 2010).

A semi-cluster of V members scores (I - f * B) / (V(V - 1) / 2), where I is the weight of the edges
inside it, B that of the edges that leave it, and f the `boundary_factor`. Direction and loops are
ignored, and repeated edges add up. Weights must be finite and not negative.

The search is greedy. Each vertex lists the best semi-clusters that it is in, starting with
itself alone. In each superstep it reads its neighbours' lists, joins every semi-cluster that has
room, and keeps the best. The paper also passes on semi-clusters that a vertex is not in. Here it
does not, so every semi-cluster is connected. A lone vertex has no pairs to score, and ranks last.

Lists only ever improve, so the search ends by itself. An iteration is one superstep, and there are
two more. Weights whose sums could overflow are scaled down first, which takes a third.
"""

import math
import sys
from dataclasses import dataclass
from itertools import count
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np
import pyarrow as pa

from bsp_dask.algorithms.common.parameters import check_count, check_factor
from bsp_dask.algorithms.common.programs import (
    WAKE_UP,
    empty_lists,
    is_loop,
    scaled_weights,
    unchecked_kernel,
)
from bsp_dask.arrays import (
    distinct,
    empty,
    hash_values,
    inline,
    offsets_of,
    owners,
    pack,
    take,
    unpack,
)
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
    Program,
    RunOptions,
    Totals,
    checks_options,
    phase,
    require_graph,
    run,
)

# Of a semi-cluster. `inner` is I, and `volume` is the members' weighted degree, 2I + B. `mark` is
# the sum of their hashes, which identifies the set in whatever order they joined.
STATS = {"score": "f8", "size": "i8", "inner": "f8", "volume": "f8", "mark": "u8"}
RECORD = np.dtype([*STATS.items()])
# A vertex's bond to a semi-cluster is the weight of its edges to the members. A member's is MEMBER.
MEMBER = -np.inf
SHRINK = 64  # no sum of weights overflows once they are divided by 2 to this power


@checks_options
def semi_clustering(
    graph: Graph,
    *,
    max_clusters: int = 4,
    max_size: int = 4,
    boundary_factor: float = 0.5,
    iterations: int | None = None,
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Find for each vertex the small groups in which it is most tightly bound.

    Parameters
    ----------
    max_clusters : int
        How many semi-clusters each vertex keeps.
    max_size : int
        How many members a semi-cluster may have.
    boundary_factor : float
        What a unit of weight that leaves a semi-cluster costs, usually between 0 and 1.
    iterations : int, optional
        Stop after this many steps of growth, rather than when no list changes.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``clusters``, indexed by ``id``: lists of sorted ``members`` and their
        ``score``, the best first.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 3], "dst": [2, 3, 1, 4]}))
    >>> semi_clustering(graph, max_size=3).compute()["clusters"][1][0]
    {'members': [1, 2, 3], 'score': 0.8333333333333334}
    """
    require_graph(graph)
    check_count("max_clusters", max_clusters, 1)
    check_count("max_size", max_size, 2)
    check_factor("boundary_factor", boundary_factor)
    if iterations is not None:
        check_count("iterations", iterations)
    graph.require_weights()
    # Longer lists and larger semi-clusters than 16 are seldom full.
    cluster_bytes = 160 + 24 * min(int(max_size), 16)
    graph = graph.sized_for(bytes_per_neighbor=min(int(max_clusters), 16) * cluster_bytes)
    program = SemiClustering(max_clusters, max_size, float(boundary_factor), iterations)
    return run(graph, program, **options).select("clusters")


@dataclass(frozen=True)
class SemiClustering(Program):
    max_clusters: int = 4
    max_size: int = 4
    boundary_factor: float = 0.5
    iterations: int | None = None

    state = {
        "clusters": List({"members": List(Key), "score": "float64"}),
        "best": List({"members": List(Key), **STATS}),
        "strength": 0.0,
    }

    def master(self) -> Master:
        scale = self._scale((yield Call(self.start)))
        # A scale of 0 is not passed, so that the calls match those in older snapshots.
        scaled: dict[str, Any] = {"scale": scale} if scale else {}
        if scale:
            yield Call(self.start, **scaled)
        for _ in count() if self.iterations is None else range(self.iterations):
            if (yield Call(self.grow, **scaled)).halted:
                break
        yield Call(self.finish, wake=True, **scaled)

    def _scale(self, start: Totals) -> int:
        """The power of 2, at most 0, that keeps every volume and its cost within a float."""
        strongest = start.aggregates.get("strongest", 0.0)  # older snapshots do not log it
        factors = strongest, min(self.max_size, start.active), 1 + self.boundary_factor
        bits = SHRINK + sum(math.log2(factor) for factor in factors) if strongest > 0 else 0
        return min(0, sys.float_info.max_exp - 2 - math.ceil(bits))

    @phase(aggregates={"strongest": Max("float64")})
    def start(self, v: Batch, _: None, scale: int = 0) -> None:
        edges = v.edges("both")
        loops = is_loop(v, edges)

        def strengths(scale: int) -> np.ndarray:
            weights = scaled_weights(edges, scale)
            weights[loops] = 0
            return np.bincount(edges.owner, weights, len(v))

        v.aggregate(strongest=strengths(-SHRINK))
        v["strength"] = strengths(scale)
        each = np.arange(len(v) + 1)
        v["best"] = pack(each, _clusters(pack(each, v.keys), _alone(v)))

    @phase(asks=Ask("best", along="both"), sends=WAKE_UP)
    def grow(self, v: Batch, _: np.ndarray, scale: int = 0) -> None:
        edges = v.edges("both")
        neighbors, ends = edges.neighbors
        # List i is that of the batch's vertex i, and the neighbours' come after those.
        lists, known = unpack(pa.concat_arrays([v["best"], v.ask(neighbors, "best")]))
        starts, members = unpack(known.field("members"))
        keys, codes = distinct(v.keys, neighbors, members)
        holders, members = np.split(codes, [len(lists) - 1])
        lengths = np.diff(lists).astype(np.uint32)
        size = int(lists[len(v)] + take(lengths[len(v) :], ends).sum())
        offers, bonds = empty(size, np.uint32), empty(size, np.float64)
        links = edges.offsets, ends, scaled_weights(edges, scale)
        offer_offsets = _offers(*links, lists, holders, starts, members, len(keys), offers, bonds)
        stats = _stats(known)
        room = stats["size"] < self.max_size
        most = min(int(self.max_clusters), len(offers))  # the kernel adds it to 64-bit offsets
        kept, picks, stats = _best_offers(
            offer_offsets, offers, bonds, stats, room, _alone(v), most, self.boundary_factor
        )

        owner, sources, joined = owners(kept), offers[picks], bonds[picks] != MEMBER
        grown = _with_member(known.field("members").take(sources), v.keys[owner], joined)
        v["best"] = pack(kept, _clusters(grown, stats))
        changed = np.bincount(owner[owners(lists)[sources] != owner], minlength=len(v)) > 0
        v.send_to_neighbors(True, direction="both", where=changed)
        v.vote_to_halt()

    @phase()
    def finish(self, v: Batch, _: np.ndarray, scale: int = 0) -> None:
        offsets, best = unpack(v["best"])
        scored = best.field("size").to_numpy() > 1
        with np.errstate(over="ignore"):
            score = np.ldexp(best.field("score").to_numpy(), -scale)
        if (overflowed := scored & ~np.isfinite(score)).any():
            id = v.ids[owners(offsets)[overflowed]].tolist()[0]
            raise Error(
                f"A semi-cluster of vertex {id!r} has a score too large for a float. Divide the "
                "weights by a constant."
            )
        found = pa.StructArray.from_arrays([best.field("members"), score], ["members", "score"])
        v["clusters"] = pack(offsets, found, where=scored)
        v["best"] = empty_lists(v)


def _alone(v: Batch) -> np.ndarray:
    stats = np.zeros(len(v), RECORD)
    stats["score"], stats["size"] = -np.inf, 1
    stats["volume"], stats["mark"] = v["strength"], hash_values(v.keys)
    return stats


def _stats(clusters: pa.Array) -> np.ndarray:
    stats = np.empty(len(clusters), RECORD)
    for name in STATS:
        stats[name] = clusters.field(name)
    return stats


def _clusters(members: pa.Array, stats: np.ndarray) -> pa.Array:
    columns = {name: pa.array(stats[name]) for name in STATS}
    return pa.StructArray.from_arrays([members, *columns.values()], ["members", *columns])


def _with_member(members: pa.Array, newcomers: np.ndarray, joined: np.ndarray) -> pa.Array:
    """The sorted lists, each with its newcomer in place if that has joined."""
    offsets, keys = unpack(members)
    owner = owners(offsets)
    before = np.bincount(owner[keys < newcomers[owner]], minlength=len(newcomers))
    keys = np.insert(keys, (offsets[:-1] + before)[joined], newcomers[joined])
    return pack(offsets + offsets_of(joined.astype(int)), keys)


@unchecked_kernel
def _offers(
    edges: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    lists: np.ndarray,
    holders: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    size: int,
    out_offers: np.ndarray,
    out_bonds: np.ndarray,
) -> np.ndarray:
    """Each vertex's offers (its own semi-clusters, then its neighbours') and its bond to each."""
    count, offer_offsets = len(edges) - 1, np.zeros_like(edges)
    weight_to, at = np.zeros(size), 0
    for i in range(count):
        for j in range(edges[i], edges[i + 1]):
            weight_to[holders[count + ends[j]]] += weights[j]
        weight_to[holders[i]] = MEMBER
        for j in range(edges[i] - 1, edges[i + 1]):
            holder = i if j < edges[i] else count + ends[j]  # its own list comes first
            for offer in range(lists[holder], lists[holder + 1]):
                out_offers[at], out_bonds[at] = offer, 0
                for k in range(starts[offer], starts[offer + 1]):
                    out_bonds[at] += weight_to[members[k]]
                at += 1
        offer_offsets[i + 1], weight_to[holders[i]] = at, 0
        for j in range(edges[i], edges[i + 1]):
            weight_to[holders[count + ends[j]]] = 0
    return offer_offsets


@unchecked_kernel
def _best_offers(
    offer_offsets: np.ndarray,
    offers: np.ndarray,
    bonds: np.ndarray,
    known: np.ndarray,
    room: np.ndarray,
    alone: np.ndarray,
    most: int,
    factor: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vertex's `most` best offers, by insertion sort, and their stats after it joins."""
    capacity = np.minimum(np.diff(offer_offsets), most).sum() + 1
    kept, picks = np.zeros_like(offer_offsets), np.empty(capacity, np.int64)
    best, trial = np.empty(capacity, known.dtype), np.empty(1, known.dtype)
    for i in range(len(alone)):
        start = end = kept[i]
        for j in range(offer_offsets[i], offer_offsets[i + 1]):
            trial[0] = known[offers[j]]
            new = trial[0]
            if bonds[j] != MEMBER:
                if not room[offers[j]]:
                    continue
                _join(new, alone[i], bonds[j], factor)
            at = end
            while at > start and (new.score, new.mark) > (best[at - 1].score, best[at - 1].mark):
                at -= 1
            if at == start + most or new.mark in best["mark"][start:end]:
                continue
            for k in range(end, at, -1):
                best[k], picks[k] = best[k - 1], picks[k - 1]
            best[at], picks[at] = new, j
            end = min(end + 1, start + most)
        kept[i + 1] = end
    return kept, picks[: kept[-1]], best[: kept[-1]]


@inline
def _join(cluster: Any, vertex: Any, bond: float, factor: float) -> None:
    cluster.size += 1
    cluster.inner += bond
    cluster.volume += vertex.volume
    cluster.mark += vertex.mark
    boundary = cluster.volume - 2 * cluster.inner
    cluster.score = (cluster.inner - factor * boundary) / (cluster.size * (cluster.size - 1) / 2)
