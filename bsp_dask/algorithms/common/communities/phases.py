"""A level in supersteps: the phases that move nodes, and contract groups of them."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bsp_dask.algorithms.common.communities.level import LINK_BYTES, NODE_BYTES
from bsp_dask.algorithms.common.communities.links import (
    Links,
    absorb_loops,
    add_up,
    links_of,
    loop_ends,
    rounded_up,
    unpack_links,
)
from bsp_dask.algorithms.common.communities.moves import (
    ALONE,
    Communities,
    Nodes,
    best_moves,
    chances,
    has_turn,
    is_retried,
    lots_of,
)
from bsp_dask.algorithms.common.communities.schedule import Search, contracting_round, steps_of
from bsp_dask.algorithms.common.programs import empty_lists, unchecked_kernel
from bsp_dask.arrays import distinct, group_by, pack, unpack
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Group,
    Groups,
    Key,
    List,
    Max,
    Min,
    Program,
    Sum,
    Totals,
    phase,
)

COUNT = Sum("int64")
# The weight between communities, and the sum of their squared volumes. They only report modularity.
CUT, SQUARES = {"cut": COUNT}, {"squares": Sum("float64")}
APART = {"apart": Sum("float64")}  # the part of that sum from nodes without links


def fits(sizes: Totals) -> bool:
    """Whether one task can take over the awake nodes. `small` knows nothing of their links."""
    needed = NODE_BYTES * sizes.awake + LINK_BYTES * sizes.aggregates["links"]
    return sizes.small and needed <= sizes.aggregates["memory"]


@dataclass(frozen=True)
class LevelPhases(Program):
    """One vertex of each node stores its links. Vertices without links halt while nodes move."""

    resolution: float = 1.0
    seed: int = 0

    search: ClassVar[Search]
    state = {
        "community": Key,  # the node that this vertex is a part of
        # Of the node that it stores. The first link is a loop that weighs 0.
        "neighbors": List(Key),
        "weights": List("int64"),
        "strength": 0,  # the weight of its links, and twice that of the edges inside it
        "label": Key,  # its community after this round's moves, which a retry may undo
        "kept": Key,  # its community before them
        "wish": Key,  # the community that it chose in this round
        "odds": 0.0,  # of moving there again in a retry
        "choices": List(Key),  # in its turn, the communities that it links to, its own first
        "pulls": List("int64"),  # the weight of its links to each
        "volume": 0,  # the total strength of the community whose label is this vertex's key
        "component": Key,  # names the group of nodes that it is to be contracted with
    }

    @phase(asks=Ask("label", at="community"), sends=COUNT, aggregates={"total": COUNT})
    def start(self, v: Batch, _: Any, scale: int) -> None:
        """Make a node of each vertex, in the community that it has so far."""
        labels, v["community"] = v.ask(v["community"], "label"), v.keys
        edges = v.edges("both")
        weights = rounded_up(v, edges, scale)
        v["strength"] = absorb_loops(edges.offsets, edges.keys, v.keys, loop_ends(v), weights)
        v.aggregate(total=v["strength"])
        self._become_nodes(v, (edges.offsets, edges.keys, weights))
        v["kept"] = labels
        self._move(v, labels)

    def _become_nodes(self, v: Batch, links: Links) -> None:
        offsets, neighbors, weights = add_up(links, v.keys)
        weights[offsets[:-1]] = 0
        v["neighbors"], v["weights"] = pack(offsets, neighbors), pack(offsets, weights)
        v["choices"] = v["pulls"] = empty_lists(v)
        v["label"], v["kept"], v["volume"] = v.keys, v.keys, v["strength"]
        v.vote_to_halt(where=np.diff(offsets) == 1)

    # Moving

    def move_nodes(self, level: int, total: int) -> Generator[Call, Totals, bool]:
        """Carry out the schedule. Returns whether modularity rose."""
        steps, answer = steps_of(level, total, float(self.resolution), self.search), None
        while True:
            try:
                name, arguments = steps.send(answer)
            except StopIteration as stop:
                return bool(stop.value)
            answer = (yield Call(getattr(self, name), total=total, **arguments)).aggregates

    @phase(
        asks=Ask("label", "kept", at="neighbors"), aggregates={"joined": COUNT, "expected": COUNT}
    )
    def survey(self, v: Batch, change: np.ndarray, total: int, round: int) -> None:
        """Weigh the last moves, and sum the links of the nodes whose turn is next, by community."""
        links = unpack_links(v["neighbors"], v["weights"])
        offsets, keys, weights = links_of(links, v["label"] != v["kept"])
        keys, ends = distinct(keys)
        theirs = v.ask(keys, "kept"), v.ask(keys, "label")
        joined = _joined((offsets, ends, weights), v["kept"], v["label"], *theirs)
        v["volume"] = v["volume"] + change
        v.aggregate(joined=joined, expected=chances(v["volume"], total))

        links = links_of(links, has_turn(lots_of(v.keys, self.seed, round), round))
        offsets, choices, pulls = add_up(links, v["label"], partial(v.ask, name="label"))
        v["choices"], v["pulls"] = pack(offsets, choices), pack(offsets, pulls)

    @phase(
        asks=Ask("volume", at="choices"),
        sends=COUNT,
        aggregates={"movers": COUNT, "best": Max(gain=float, key=int)},
    )
    def choose(self, v: Batch, _: None, total: int, round: int, spread: bool) -> None:
        offsets, choices, pulls = unpack_links(v["choices"], v["pulls"])
        keys, labels = distinct(choices)
        lots = lots_of(v.keys, self.seed, round)
        may_leave = (v["volume"] == 0) & has_turn(lots, round) & self.search.leaving
        movers, wishes, gains, odds = best_moves(
            np.flatnonzero((np.diff(offsets) > 1) | may_leave),
            Nodes(lots, labels[offsets[:-1]], v["strength"], may_leave),
            (offsets, labels, pulls),
            np.arange(len(keys), dtype=np.uint32),
            Communities(keys, v.ask(keys, "volume")),
            float(self.resolution) / total,
            spread,
        )
        v.aggregate(movers=gains > 0, best={"gain": gains, "key": v.keys[movers]})
        wish = v["label"].copy()
        wish[movers] = np.where(wishes == ALONE, v.keys[movers], keys.take(wishes, mode="clip"))
        v["kept"], v["wish"], v["odds"] = v["label"], wish, np.bincount(movers, odds, len(v))
        self._move(v, wish)

    @phase(sends=COUNT)
    def retry(self, v: Batch, _: None, total: int, round: int, share: float, leader: int) -> None:
        moving = is_retried(lots_of(v.keys, self.seed, round), v["odds"], share)
        self._move(v, np.where(moving | (v.keys == leader), v["wish"], v["kept"]))

    def _move(self, v: Batch, labels: np.ndarray) -> None:
        """Take these labels, and send each community the change in its volume."""
        moving = labels != v["label"]
        v.send(-v["strength"], keys=v["label"], where=moving)
        v.send(v["strength"], keys=labels, where=moving)
        v["label"] = labels

    # Contracting

    def contract_components(self, level: int) -> Generator[Call, Totals, Totals]:
        """Make a node of each `component`. Returns the next level's totals, for `fits`."""
        yield Call(self.draw_lots, round=contracting_round(level))
        yield Call(self.elect)
        yield Call(self.follow)
        yield Call(self.contract)
        return (yield Call(self.merge))

    @phase(sends=Min(lot="int64", key=Key))
    def draw_lots(self, v: Batch, _: np.ndarray, round: int) -> None:
        """Pick a random vertex to store each new node, to spread links across partitions."""
        lots = lots_of(v.keys, self.seed, round).view(np.int64)
        v.send(lot=lots, key=v.keys, keys=v["component"], where=v["strength"] > 0)

    @phase()
    def elect(self, v: Batch, winner: dict[str, np.ndarray]) -> None:
        v["label"] = np.where(v.received, winner["key"], v.keys)

    @phase(asks=Ask("label", at="component"))
    def follow(self, v: Batch, _: None) -> None:
        v["label"] = v.ask(v["component"], "label")

    @phase(
        asks=[Ask("label", at="community"), Ask("label", at="neighbors")],
        sends=Group(keys=List(Key), weights=List("int64"), strength="int64"),
    )
    def contract(self, v: Batch, _: None) -> None:
        """Send the links of each component to its vertex, added up within this partition first."""
        v["community"] = v.ask(v["community"], "label")
        nodes = np.flatnonzero(v["strength"])
        labels, codes = distinct(v["label"][nodes])
        groups, nodes = group_by(nodes, codes, len(labels))
        lists = v["neighbors"].take(nodes), v["weights"].take(nodes)
        links = unpack_links(*lists, groups)
        offsets, keys, weights = add_up(links, labels, partial(v.ask, name="label"))
        message = {"keys": pack(offsets, keys), "weights": pack(offsets, weights)}
        message["strength"] = _sums(v["strength"][nodes], groups)
        v.send(message, keys=labels, sender=nodes[groups[:-1]])

    @phase(sends=COUNT, aggregates={"links": COUNT, "memory": Min("int64")} | CUT | SQUARES | APART)
    def merge(self, v: Batch, parts: Groups) -> None:
        v["strength"] = _sums(parts["strength"], parts.offsets)
        self._become_nodes(v, unpack_links(parts["keys"], parts["weights"], parts.offsets))
        offsets, weights = unpack(v["weights"])
        links, squares = np.diff(offsets), np.square(v["volume"], dtype=float)
        v.aggregate(links=links, memory=v.memory)
        v.aggregate(cut=[weights.sum()], squares=squares, apart=squares * (links == 1))

    def modularity(self, total: int, terms: Mapping[str, Any]) -> float:
        """From the aggregates `CUT` and `SQUARES`."""
        return 1 - terms["cut"] / total - float(self.resolution) * terms["squares"] / total**2


def _sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The exact sum of each segment, which may be empty."""
    return np.diff(np.append(0, np.cumsum(values))[offsets])


@unchecked_kernel
def _joined(
    links: Links, old: np.ndarray, new: np.ndarray, their_old: np.ndarray, their_new: np.ndarray
) -> np.ndarray:
    """The weight that each mover adds to the inside of communities, at both ends of its links."""
    offsets, ends, weights = links
    joined = np.zeros(len(old), np.int64)
    for i in range(len(old)):
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            was, now = their_old[ends[j]], their_new[ends[j]]
            change = np.int64(now == new[i]) - np.int64(was == old[i])
            joined[i] += weights[j] * change * (2 if was == now else 1)  # each mover counts one end
    return joined
