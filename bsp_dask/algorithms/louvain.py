"""Louvain: communities of high modularity (Blondel, Guillaume, Lambiotte and Lefebvre, 2008).

Direction is ignored, and the weights of repeated edges add up. Weights must be finite and not
negative. A community is connected by edges of positive weight, and named after its smallest id.

A node is a set of vertices, at first a single one, and a link adds up the edges between two nodes.
On each level the nodes start alone, and move to the neighbouring community that raises modularity
most. A move can disconnect a community, so the communities are then split into their connected
components, which can only raise modularity. Each component is contracted to one node of the next
level. A pass ends on a level where no move raises modularity. A second pass starts from the single
vertices again, in the communities found, so that a vertex can leave a node that it joined early.

A round of moves takes two supersteps, and a level has at most 64 rounds. Splitting takes O(log n).
Each level has fewer nodes than the last; real graphs need about five. Once a level fits in one
task, that task computes the rest of the pass in a single superstep, with the same result.
"""

import math
from dataclasses import dataclass
from itertools import count
from numbers import Integral
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.communities.level import Level
from bsp_dask.algorithms.common.communities.links import (
    Links,
    absorb_loops,
    headroom,
    loop_ends,
    rounded_up,
    unpack_links,
)
from bsp_dask.algorithms.common.communities.phases import COUNT, LevelPhases, fits
from bsp_dask.algorithms.common.communities.schedule import Search
from bsp_dask.algorithms.common.parameters import check_factor
from bsp_dask.algorithms.common.programs import POINTS, empty_lists
from bsp_dask.algorithms.common.results import labels_of
from bsp_dask.algorithms.connected_components import ConnectedComponents
from bsp_dask.arrays import distinct, group_by, owners, pack, take, unpack
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    Master,
    Max,
    Min,
    RunOptions,
    Totals,
    checks_options,
    phase,
    require_graph,
    run,
)

LEVELS = {"modularities": POINTS}


@checks_options
def louvain(
    graph: Graph, *, resolution: float = 1.0, seed: int = 0, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Find connected communities with more weight inside them than chance would put there.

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
    >>> louvain(graph).compute()["community"].to_dict()
    {1: 1, 2: 1, 3: 1, 4: 4, 5: 4, 6: 4}
    """
    return Louvain(resolution, seed).communities(graph, **options)


@dataclass(frozen=True)
class Louvain(LevelPhases, ConnectedComponents):
    revision = 4
    state = ConnectedComponents.state | LevelPhases.state
    search = Search(first_levels=(0, 0), min_share=0.2, min_gain=0.0, leaving=False)

    def communities(self, graph: Graph, **options: Unpack[RunOptions]) -> dd.DataFrame:
        """Check the input, and run."""
        require_graph(graph)
        check_factor("resolution", self.resolution)
        if not isinstance(self.seed, Integral):
            raise Error(f"The seed must be an integer, not {self.seed!r}.")
        graph.require_weights()
        graph = graph.sized_for(bytes_per_neighbor=80)
        return labels_of(run(graph, self, **options), "community")

    def master(self) -> Master:
        # Scale by the heaviest weight so that the sum cannot overflow, then refine by that sum.
        sizes = yield Call(self.measure)
        scale = headroom(sizes.aggregates["ends"]) - math.frexp(sizes.aggregates["heaviest"])[1]
        totals = yield Call(self.weigh, scale=scale)
        weight = totals.aggregates["total"]
        if weight and totals.small:  # a resumed run measures only the latest `small` again
            solved = yield Call(self.solve, scale=scale + headroom(weight))
            solved.record("modularity", solved.aggregates["modularities"], per="level")
        elif weight:
            for first in self.search.first_levels:
                start = yield Call(self.start, wake=True, scale=scale + headroom(weight))
                yield from self._pass(first, start.aggregates["total"])
        yield Call(self.enrol, wake=True)
        yield Call(self.record)
        yield Call(self.name)

    def _pass(self, first: int, total: int) -> Master:
        for level in count(first):
            if not (yield from self.move_nodes(level, total)):
                return
            yield from self._split()
            sizes = yield from self.contract_components(level)
            sizes.record("modularity", self.modularity(total, sizes.aggregates), per="level")
            if not sizes.awake:  # no links are left
                return
            if fits(sizes):
                yield from self._finish(Call(self.finish, level=level + 1, total=total), sizes)
                return

    def _finish(self, call: Call, sizes: Totals) -> Master:
        """The task lacks the nodes without links, so their term of modularity is added here."""
        apart = float(self.resolution) * sizes.aggregates["apart"] / call.arguments["total"] ** 2
        totals = yield call
        modularities = np.array(totals.aggregates["modularities"]) - apart
        totals.record("modularity", modularities, per="level")

    @phase(aggregates={"heaviest": Max("float64"), "ends": COUNT})
    def measure(self, v: Batch, _: None) -> None:
        v["community"] = v["label"] = v.keys
        v.aggregate(heaviest=v.edges()["weight"], ends=v.degree("both"))

    @phase(aggregates={"total": COUNT})
    def weigh(self, v: Batch, _: None, scale: int) -> None:
        v.aggregate(total=rounded_up(v, v.edges(), scale))

    # Splitting communities into components

    def _split(self) -> Master:
        yield Call(self.unite, wake=True)
        while (totals := (yield Call(self.hook))).messages or totals.aggregates["moved"]:
            pass

    @phase(asks=Ask("label", at="neighbors"), sends=Min(Key))
    def unite(self, v: Batch, _: np.ndarray) -> None:
        """Start the search for components, on the links that lie inside a community."""
        offsets, neighbors = unpack(v["neighbors"])
        inside = v.ask(neighbors, "label") == take(v["label"], owners(offsets))
        offsets, neighbors = unpack(pack(offsets, neighbors, where=inside))
        keys, codes = distinct(neighbors)
        self._unite(v, keys, *group_by(owners(offsets), codes, len(keys)))

    # Finishing in one task

    @phase(serial=True, aggregates=LEVELS)
    def solve(self, v: Batch, _: Any, scale: int) -> None:
        """All passes, from the edges."""
        edges = v.edges("both")
        ends, weights = edges.positions.view(np.uint32), rounded_up(v, edges, scale)
        strength = absorb_loops(edges.offsets, ends, np.arange(len(v)), loop_ends(v), weights)
        links, total = (edges.offsets, ends, weights), int(strength.sum())
        modularities: list[float] = []
        for first in self.search.first_levels:
            level = self._level(first, v, strength, links, total)
            level.start_from(v["label"])  # the batch is the whole graph, so keys are positions
            v["label"] = self._final_labels(level, modularities)
        v.aggregate(modularities=[modularities])

    @phase(serial=True, aggregates=LEVELS)
    def finish(self, v: Batch, _: None, level: int, total: int) -> None:
        """The rest of a pass, from the links of the nodes, which alone are awake."""
        modularities: list[float] = []
        v["label"] = self._final_labels(self._stored_level(v, level, total), modularities)
        v.aggregate(modularities=[modularities])

    def _stored_level(self, v: Batch, number: int, total: int) -> Level:
        offsets, neighbors, weights = unpack_links(v["neighbors"], v["weights"])
        links = offsets, distinct(v.keys, neighbors)[1][len(v) :], weights
        return self._level(number, v, v["strength"], links, total)

    def _level(
        self, number: int, v: Batch, strength: np.ndarray, links: Links, total: int
    ) -> Level:
        resolution = float(self.resolution)
        return Level(number, v.keys, strength, links, total, resolution, self.seed, self.search)

    def _final_labels(self, level: Level, modularities: list[float]) -> np.ndarray:
        """The rest of a pass, noting each level's modularity. Returns each node's community."""
        nodes, qualities = np.arange(len(level.keys), dtype=np.uint32), []
        while level.move_nodes():
            parts = level.components()
            level, nodes = level.contract(parts), take(parts, nodes)
            qualities.append(level.quality())
        modularities += level.modularities(qualities)
        return take(level.keys[level.labels], nodes)

    # Naming each community after its smallest member

    @phase(asks=Ask("label", at="community"), sends=Min(Key))
    def enrol(self, v: Batch, _: Any) -> None:
        v["neighbors"] = v["weights"] = v["choices"] = v["pulls"] = empty_lists(v)
        v["community"] = v.ask(v["community"], "label")
        v.send(v.keys, keys=v["community"])

    @phase()
    def record(self, v: Batch, smallest: np.ndarray) -> None:
        v["label"] = np.where(v.received, smallest, v.keys)

    @phase(asks=Ask("label", at="community"))
    def name(self, v: Batch, _: None) -> None:
        v["community"] = v.ask(v["community"], "label")
