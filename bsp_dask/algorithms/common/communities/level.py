"""Levels in the memory of one task, which gives the result that supersteps would."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bsp_dask.algorithms.common.communities.links import Links
from bsp_dask.algorithms.common.communities.moves import (
    ALONE,
    TURNS,
    Communities,
    Moves,
    Nodes,
    best_moves,
    chance,
    has_turn,
    is_retried,
    lots_of,
)
from bsp_dask.algorithms.common.communities.schedule import Search, contracting_round, steps_of
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.algorithms.common.union_find import root_of
from bsp_dask.arrays import distinct, empty, group_by, map_slices, offsets_of

# What a level takes at most, with the next one and the columns that it was made from.
NODE_BYTES, LINK_BYTES = 320, 48


@dataclass
class Level:
    """Links end at positions in `keys`, and loops weigh 0. A label is such a position too."""

    number: int
    keys: np.ndarray
    strength: np.ndarray
    links: Links
    total: int  # the strength of all nodes, with those that are left out for lack of links
    resolution: float
    seed: int
    search: Search
    gained: int = 0  # the weight that moves have put inside communities, on earlier levels too

    def __post_init__(self) -> None:
        self.labels = np.arange(len(self.keys), dtype=np.uint32)
        self.volumes = self.strength.copy()
        self.joined = self.expected = 0

    def start_from(self, labels: np.ndarray) -> None:
        self.labels = labels.astype(np.uint32)
        self.volumes = sums_by(self.labels, self.strength)

    def move_nodes(self) -> bool:
        """Carry out the schedule. Returns whether modularity rose."""
        steps, answer = steps_of(self.number, self.total, self.resolution, self.search), None
        while True:
            try:
                name, arguments = steps.send(answer)
            except StopIteration as stop:
                return bool(stop.value)
            answer = getattr(self, name)(**arguments)

    def survey(self, round: int) -> dict[str, Any]:
        return {"joined": self.joined, "expected": self.expected}

    def choose(self, round: int, spread: bool) -> dict[str, Any]:
        if round % TURNS == 0:
            self.lots = lots_of(self.keys, self.seed, round)
        may_leave = self.volumes == 0 if self.search.leaving else np.zeros(len(self.keys), bool)

        def moves_in(some: slice) -> Moves:
            return best_moves(
                some.start + np.flatnonzero(has_turn(self.lots[some], round)),
                Nodes(self.lots, self.labels, self.strength, may_leave),
                self.links,
                self.labels,
                Communities(self.keys, self.volumes),
                self.resolution / self.total,
                spread,
            )

        self.moves = Moves(*map(np.concatenate, zip(*map_slices(moves_in, self.links[0]))))
        movers, wishes, gains, _ = self.moves
        np.copyto(wishes, movers, where=wishes == ALONE, casting="unsafe")
        self.kept, self.joined = self.labels[movers], 0
        if not len(movers):
            return {"movers": 0}
        self._move(wishes)
        return {
            "movers": len(movers),
            "best": {"key": self.keys[movers[gains == gains.max()]].max()},
        }

    def retry(self, round: int, share: float, leader: int) -> None:
        movers, wishes, _, odds = self.moves
        moving = is_retried(self.lots[movers], odds, share) | (self.keys[movers] == leader)
        self._move(np.where(moving, wishes, self.kept))

    def _move(self, labels: np.ndarray) -> None:
        joined, expected = _move(
            self.moves.movers,
            labels,
            self.strength,
            self.links,
            self.total,
            self.labels,
            self.volumes,
        )
        self.joined, self.expected = self.joined + joined, self.expected + expected
        self.gained += joined

    def quality(self) -> float:
        """Modularity, less a constant that all levels of a pass share. It reads no links."""
        expected = np.square(self.volumes / self.total).sum()
        return self.gained / self.total - self.resolution * expected

    def modularities(self, qualities: list[float]) -> list[float]:
        """Add that constant. Nodes are alone on a pass's last level, so all its links are cut."""
        constant = 1 - (self.links[2].sum() + self.gained) / self.total
        return [quality + constant for quality in qualities]

    def components(self) -> np.ndarray:
        """Number the connected components of the communities, and give each node's."""
        return distinct(_roots(self.labels, self.links))[1]

    def contract(self, parts: np.ndarray) -> "Level":
        """The next level. Each part is a node, with the key of its member of the least lot."""
        groups, members = group_by(np.arange(len(parts)), parts, int(parts.max()) + 1)
        lots = lots_of(self.keys, self.seed, contracting_round(self.number)).view(np.int64)
        elected = lots == np.minimum.reduceat(lots[members], groups[:-1])[parts]
        keys = self.keys[members[elected[members]]]
        strength = np.add.reduceat(self.strength[members], groups[:-1])
        bounds = offsets_of(np.diff(self.links[0])[members])[groups]  # of each part's links so far

        def links_in(some: slice) -> tuple[np.ndarray, ...]:
            size = bounds[some.stop] - bounds[some.start]
            ends, weights = empty(size, np.uint32), empty(size, np.int64)
            counts = _contract(some, groups, members, parts, self.links, ends, weights)
            return counts, ends[: counts.sum()], weights[: counts.sum()]

        counts, ends, weights = map(np.concatenate, zip(*map_slices(links_in, bounds)))
        links = offsets_of(counts), ends, weights
        return replace(self, number=self.number + 1, keys=keys, strength=strength, links=links)


@unchecked_kernel
def sums_by(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The exact sum of the values with each label, which is the position of a node."""
    sums = np.zeros(len(labels), np.int64)
    for i, label in enumerate(labels):
        sums[label] += values[i]
    return sums


@unchecked_kernel
def _move(
    movers: np.ndarray,
    wishes: np.ndarray,
    strength: np.ndarray,
    links: Links,
    total: int,
    out_labels: np.ndarray,
    out_volumes: np.ndarray,
) -> tuple[int, int]:
    """Move the nodes one by one, and return the changes in the two terms of modularity."""
    offsets, ends, weights = links
    joined = expected = 0
    for at, i in enumerate(movers):
        old, new = out_labels[i], wishes[at]
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            theirs = out_labels[ends[j]]
            joined += 2 * weights[j] * (np.int64(theirs == new) - np.int64(theirs == old))
        for label, more in ((old, -strength[i]), (new, strength[i])):
            volume = out_volumes[label]
            expected += chance(volume + more, total) - chance(volume, total)
            out_volumes[label] += more
        out_labels[i] = new
    return joined, expected


@unchecked_kernel
def _roots(labels: np.ndarray, links: Links) -> np.ndarray:
    """Union-find on the links inside communities.

    A node stops reading its links once it is connected to the hub of its community. Any link that
    still matters then has its other end apart from the hub, and is read from there.
    """
    offsets, ends, weights = links
    parent, degrees = np.arange(len(labels), dtype=np.uint32), np.diff(offsets)
    hubs = np.empty_like(labels)
    hubs[labels] = parent
    for i, label in enumerate(labels):
        if degrees[i] > degrees[hubs[label]]:
            hubs[label] = i
    for i, label in enumerate(labels):
        root, hub = root_of(parent, i), hubs[label]
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            if root == hub:  # a hub stays a root
                break
            if labels[ends[j]] == label and weights[j]:
                parent[root] = root_of(parent, ends[j])
                root = parent[root]
    for i in range(len(labels)):
        parent[i] = root_of(parent, i)
    return parent


@unchecked_kernel
def _contract(
    some: slice,
    groups: np.ndarray,
    members: np.ndarray,
    parts: np.ndarray,
    links: Links,
    out_ends: np.ndarray,
    out_weights: np.ndarray,
) -> np.ndarray:
    """Add up the links from some parts to others, and return how many each has."""
    offsets, ends, weights = links
    counts, sums, end = np.zeros_like(groups), np.zeros_like(groups), 0
    for part in range(some.start, some.stop):
        start = stop = end
        for i in members[groups[part] : groups[part + 1]]:
            first, count = np.uint64(offsets[i]), np.uint64(offsets[i + 1] - offsets[i])
            others = out_ends[stop:]
            for k in range(count):  # a loop of its own, as in `best_moves`
                others[k] = parts[ends[first + k]]
            for k in range(count):
                sums[others[k]] += weights[first + k]
            stop += offsets[i + 1] - offsets[i]
        sums[part] = 0
        for other in out_ends[start:stop]:
            out_ends[end], out_weights[end], sums[other] = other, sums[other], 0
            end += out_weights[end] > 0
        counts[part] = end - start
    return counts[some]
