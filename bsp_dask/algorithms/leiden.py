"""Leiden: connected communities of high modularity (Traag, Waltman and van Eck, 2019).

The input, the result, and the words node, link and level are those of `louvain`. A level has three
steps:

1. Nodes move between communities as in Louvain. They may also leave for an empty one.
2. Refinement divides each community into connected parts, grown from single nodes.
3. Each part becomes a node of the next level, and starts there in its unrefined community. So a
   part can move away as a whole, where Louvain would have merged it for good.

If refinement merges few nodes, the connected components of the communities are contracted instead,
and start alone. A pass ends when no such node moves. Each community is then one node, and so is
connected. Three passes each start from the single vertices, in the communities found so far.

Refinement takes 14 supersteps. Once a level fits in one task, that task computes the rest of the
pass in a single superstep, with the same result.
"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.communities.level import Level
from bsp_dask.algorithms.common.communities.links import add_up, links_of, unpack_links
from bsp_dask.algorithms.common.communities.moves import Nodes, has_turn, lots_of
from bsp_dask.algorithms.common.communities.phases import COUNT, CUT, SQUARES, fits
from bsp_dask.algorithms.common.communities.refinement import (
    MIN_MERGED,
    Parts,
    best_joins,
    cut_weights,
    open_volumes,
    refine,
    refining_rounds,
    strongest_members,
)
from bsp_dask.algorithms.common.communities.schedule import Search
from bsp_dask.algorithms.common.programs import empty_lists
from bsp_dask.algorithms.louvain import LEVELS, Louvain
from bsp_dask.arrays import distinct, owners, pack, take, unpack
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    List,
    Master,
    Max,
    RunOptions,
    Sum,
    Totals,
    checks_options,
    phase,
)


@checks_options
def leiden(
    graph: Graph, *, resolution: float = 1.0, seed: int = 0, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Find connected communities, usually of higher modularity than Louvain's.

    Direction is ignored, and weights are strengths.

    Parameters
    ----------
    resolution : float
        Above 1 gives more and smaller communities, below 1 fewer and larger ones.
    seed : int
        Decides which vertices move when. One seed gives one result.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``community``, the smallest id in it, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 3, 4, 5, 6], "dst": [2, 3, 1, 4, 5, 6, 4]}))
    >>> leiden(graph).compute()["community"].to_dict()
    {1: 1, 2: 1, 3: 1, 4: 4, 5: 4, 6: 4}
    """
    return Leiden(resolution, seed).communities(graph, **options)


@dataclass(frozen=True)
class Leiden(Louvain):
    search = Search(first_levels=(0, 1000, 2000), min_share=0.01, min_gain=3e-4, leaving=True)
    # A node's part is its `component`.
    state = Louvain.state | {
        "unrefined": Key,  # the node's community, which outlasts the contraction
        "whole": 0,  # that community's volume
        "inner": List(Key),  # the node's links inside it
        "inner_weights": List("int64"),
        "offer": 0,  # the volume of the part with this vertex's key, if it is well connected
        "mobile": False,  # whether that part is this node alone, and may move in this round
    }

    def _pass(self, first: int, total: int) -> Master:
        alone = False
        for level in count(first):
            if not (yield from self.move_nodes(level, total)) and alone:
                return
            merged, modularity = yield from self._refine(level, total)
            alone = not merged
            if alone:
                yield from self._split()
            sizes = yield from self.contract_components(level)
            if alone or not sizes.awake:  # each new node is a community
                modularity = self.modularity(total, sizes.aggregates)
            sizes.record("modularity", modularity, per="level")
            if not sizes.awake:  # no links are left
                return
            if fits(sizes):
                rest = Call(self.finish_pass, level=level + 1, total=total, alone=alone)
                yield from self._finish(rest, sizes)
                return
            if not alone:
                yield Call(self.nominate)
                yield Call(self.appoint)
                yield Call(self.regroup)

    def _final_labels(
        self, level: Level, modularities: list[float], alone: bool = False
    ) -> np.ndarray:
        nodes, qualities = np.arange(len(level.keys), dtype=np.uint32), []
        while level.move_nodes() or not alone:
            refined = refine(level)
            alone = refined is None
            parts = level.components() if refined is None else distinct(refined)[1]
            labels, level, nodes = level.labels, level.contract(parts), take(parts, nodes)
            if not alone:
                unrefined = np.empty_like(level.labels)
                unrefined[parts] = labels
                level.start_from(strongest_members(unrefined, level.strength, level.keys))
            qualities.append(level.quality())
        modularities += level.modularities(qualities)
        return take(level.keys, nodes)

    @phase(serial=True, aggregates=LEVELS)
    def finish_pass(self, v: Batch, _: None, level: int, total: int, alone: bool) -> None:
        nodes = self._stored_level(v, level, total)
        if not alone:
            nodes.start_from(strongest_members(distinct(v["unrefined"])[1], v["strength"], v.keys))
        modularities: list[float] = []
        v["label"] = self._final_labels(nodes, modularities, alone)
        v.aggregate(modularities=[modularities])

    # Refining

    def _refine(self, level: int, total: int) -> Generator[Call, Totals, tuple[bool, float]]:
        """Returns whether enough nodes merged, and the modularity of the unrefined communities."""
        before, merged = (yield Call(self.separate)).aggregates, 0
        rate = float(self.resolution) / total
        for round in refining_rounds(level):
            yield Call(self.gauge, round=round)
            yield Call(self.offer, round=round, rate=rate)
            merged += (yield Call(self.join, round=round, rate=rate)).aggregates["merged"]
        squares = (yield Call(self.end_refinement, wake=True)).aggregates["squares"]
        modularity = self.modularity(total, {"cut": before["cut"], "squares": squares})
        return bool(merged > MIN_MERGED * before["possible"]), modularity

    @phase(
        asks=[Ask("label", at="neighbors"), Ask("volume", at="label")],
        aggregates={"possible": COUNT} | CUT,
    )
    def separate(self, v: Batch, _: Any) -> None:
        """Make a part of each node, and keep the links inside its community."""
        offsets, neighbors, weights = unpack_links(v["neighbors"], v["weights"])
        inside = v.ask(neighbors, "label") == take(v["label"], owners(offsets))
        v["inner"] = pack(offsets, neighbors, where=inside)
        v["inner_weights"] = pack(offsets, weights, where=inside)
        v["component"], v["unrefined"], v["whole"] = v.keys, v["label"], v.ask(v["label"], "volume")
        v.aggregate(possible=v["volume"] == 0)  # the nodes, less one for each community
        v.aggregate(cut=[np.einsum("i,i", weights, ~inside)])

    @phase(asks=Ask("component", at="inner"), sends=Sum(volume="int64", cut="int64"))
    def gauge(self, v: Batch, _: None, round: int) -> None:
        """Add up each part's volume and cut, and the links of the nodes in turn by part."""
        links, parts = unpack_links(v["inner"], v["inner_weights"]), v["component"]
        keys, ends = distinct(links[1])
        cuts = cut_weights((links[0], ends, links[2]), parts, v.ask(keys, "component"))
        v.send(volume=v["strength"], cut=cuts, keys=parts)

        links = links_of(links, has_turn(lots_of(v.keys, self.seed, round), round))
        offsets, choices, pulls = add_up(links, parts, partial(v.ask, name="component"))
        v["choices"], v["pulls"] = pack(offsets, choices), pack(offsets, pulls)

    @phase()
    def offer(self, v: Batch, part: dict[str, np.ndarray], round: int, rate: float) -> None:
        v["offer"] = open_volumes(part["volume"], part["cut"], v["whole"], rate)
        in_turn = has_turn(lots_of(v.keys, self.seed, round), round)
        v["mobile"] = in_turn & (v["offer"] == v["strength"])

    @phase(asks=Ask("offer", "mobile", at="choices"), aggregates={"merged": COUNT})
    def join(self, v: Batch, _: None, round: int, rate: float) -> None:
        offsets, choices, pulls = unpack_links(v["choices"], v["pulls"])
        keys, codes = distinct(choices)
        lots = lots_of(v.keys, self.seed, round)
        movers, wishes = best_joins(
            np.flatnonzero(v["mobile"]),
            Nodes(lots, codes[offsets[:-1]], v["strength"], np.zeros(len(v), bool)),
            (offsets, codes, pulls),
            np.arange(len(keys), dtype=np.uint32),
            Parts(keys, v.ask(keys, "offer"), v.ask(keys, "mobile")),
            rate,
        )
        parts = v["component"].copy()
        parts[movers] = keys[wishes]
        v.aggregate(merged=parts != v["component"])
        v["component"] = parts

    @phase(aggregates=SQUARES)
    def end_refinement(self, v: Batch, _: None) -> None:
        v.aggregate(squares=np.square(v["volume"], dtype=float))
        v["component"] = np.where(_has_links(v), v["component"], v.keys)
        v["inner"] = v["inner_weights"] = empty_lists(v)

    # Putting the new nodes into their unrefined communities. Each is labelled by its strongest
    # node, so that any other finds an empty community under its own key.

    @phase(sends=Max(strength="int64", key=Key))
    def nominate(self, v: Batch, _: Any) -> None:
        v.send(strength=v["strength"], key=v.keys, keys=v["unrefined"])

    @phase()
    def appoint(self, v: Batch, strongest: dict[str, np.ndarray]) -> None:
        v["kept"] = np.where(v.received, strongest["key"], v.keys)
        v.vote_to_halt(~_has_links(v))

    @phase(asks=Ask("kept", at="unrefined"), sends=COUNT)
    def regroup(self, v: Batch, _: None) -> None:
        v["kept"] = v.ask(v["unrefined"], "kept")
        self._move(v, v["kept"])


def _has_links(v: Batch) -> np.ndarray:
    return np.diff(unpack(v["neighbors"])[0]) > 1  # the first is a loop
