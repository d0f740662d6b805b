"""Leiden's refinement: growing connected parts inside each community.

Every node starts as a part of its own, which keeps that node's key. In its turn, a node that is
still alone joins the part of its community that raises modularity most. Both must be well
connected: linked to the rest of the community by at least the weight that chance would give them.

Nobody leaves a part of several nodes, and a node waits if the part that it chose may itself move in
this round. So parts are connected although many nodes move at once. As in `moves`, phases and a
`Level` share the functions that decide.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bsp_dask.algorithms.common.communities.level import Level, sums_by
from bsp_dask.algorithms.common.communities.links import Links
from bsp_dask.algorithms.common.communities.moves import (
    CLOSED,
    TURNS,
    Communities,
    Nodes,
    best_moves,
    has_turn,
    lots_of,
)
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.arrays import empty, map_slices, take

# A refinement must make this share of the mergers that would leave one node for each community.
MIN_MERGED = 0.1


class Parts(NamedTuple):
    keys: np.ndarray
    volumes: np.ndarray  # CLOSED for a part that is not well connected
    mobile: np.ndarray  # whether it is a single node that may move in this round


def refining_rounds(level: int) -> range:
    """Negative, so that their random numbers are not those of any round of moves."""
    return range(-(level + 1) * TURNS, -level * TURNS)


def open_volumes(
    volumes: np.ndarray, cuts: np.ndarray, wholes: np.ndarray, rate: float
) -> np.ndarray:
    """A part's cut is the weight of its links to the rest of its community, of volume `wholes`."""
    return np.where(cuts >= rate * volumes * (wholes - volumes), volumes, CLOSED)


def best_joins(
    turn: np.ndarray, nodes: Nodes, links: Links, their_parts: np.ndarray, parts: Parts, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes among `turn` that join a part, and those parts. The rest is as in `best_moves`."""
    choices = Communities(parts.keys, parts.volumes)
    movers, wishes, _, _ = best_moves(turn, nodes, links, their_parts, choices, rate, False)
    settled = ~parts.mobile[wishes]
    return movers[settled], wishes[settled]


def refine(level: Level) -> np.ndarray | None:
    """Each node's part, as the position of its first node, or None if too few nodes merged."""
    links, rate = _inner_links(level.links, level.labels), level.resolution / level.total
    rounds, size = refining_rounds(level.number), len(level.keys)
    parts, wholes = np.arange(size, dtype=np.uint32), take(level.volumes, level.labels)
    lots = lots_of(level.keys, level.seed, rounds[0])
    nodes, merged = Nodes(lots, parts, level.strength, np.zeros(size, bool)), 0

    def joins_in(offers: Parts, some: slice) -> tuple[np.ndarray, np.ndarray]:
        turn = some.start + np.flatnonzero(offers.mobile[some])
        return best_joins(turn, nodes, links, parts, offers, rate)

    for round in rounds:
        cuts = sums_by(parts, cut_weights(links, parts, parts))
        volumes = open_volumes(sums_by(parts, level.strength), cuts, wholes, rate)
        offers = Parts(level.keys, volumes, has_turn(lots, round) & (volumes == level.strength))
        movers, wishes = map(np.concatenate, zip(*map_slices(partial(joins_in, offers), links[0])))
        parts[movers], merged = wishes, merged + len(movers)
    possible = np.count_nonzero(level.strength) - np.count_nonzero(level.volumes)
    return parts if merged > MIN_MERGED * possible else None


def _inner_links(links: Links, labels: np.ndarray) -> Links:
    ends, weights = empty(len(links[1]), np.uint32), empty(len(links[1]), np.int64)
    offsets = _copy_inner(links, labels, ends, weights)
    return offsets, ends[: offsets[-1]], weights[: offsets[-1]]


@unchecked_kernel
def _copy_inner(
    links: Links, labels: np.ndarray, out_ends: np.ndarray, out_weights: np.ndarray
) -> np.ndarray:
    offsets, ends, weights = links
    starts, at = np.zeros(len(offsets), np.int64), 0
    for i, label in enumerate(labels):
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            out_ends[at], out_weights[at] = ends[j], weights[j]
            at += labels[ends[j]] == label
        starts[i + 1] = at
    return starts


@unchecked_kernel
def cut_weights(links: Links, parts: np.ndarray, their_parts: np.ndarray) -> np.ndarray:
    """The weight of each node's links to other parts."""
    offsets, ends, weights = links
    cuts = np.zeros(len(parts), np.int64)
    for i, part in enumerate(parts):
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            cuts[i] += weights[j] * (their_parts[ends[j]] != part)
    return cuts


@unchecked_kernel
def strongest_members(groups: np.ndarray, strength: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each node, the position of the strongest in its group. The greater key wins a tie."""
    best = np.empty(groups.max() + 1, np.uint32)
    for i, group in enumerate(groups):
        best[group] = i
    for i, group in enumerate(groups):
        if (strength[i], keys[i]) > (strength[best[group]], keys[best[group]]):
            best[group] = i
    return best[groups]
