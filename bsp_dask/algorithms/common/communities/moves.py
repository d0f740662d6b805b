"""One round of moves between communities: which nodes move, and where to.

The phases of a program and a `Level` in one task both use these functions. Each result depends only
on keys and on exact sums, never on the order of nodes or links, so the two agree.
"""

from typing import Any, NamedTuple

import numpy as np

from bsp_dask.algorithms.common.communities.links import UNIT, Links
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.arrays import combine_hashes, inline

TURNS = 4  # the rounds of a sweep, a power of two. Each node has its turn in one of them.
# A gain below this fraction of the node's strength may be rounding error.
NOISE = 1e-12
ALONE = 2**32 - 1  # the wish to leave for an empty community, which takes the node's own key
CLOSED = -1  # the volume of a community that no node may join
PULL, VOLUME = 0, 1  # a pull is the weight of one node's links to a community


class Nodes(NamedTuple):
    lots: np.ndarray
    labels: np.ndarray  # positions in the `Communities`
    strength: np.ndarray
    may_leave: np.ndarray  # whether it may wish to be ALONE


class Communities(NamedTuple):
    keys: np.ndarray
    volumes: np.ndarray  # the total strength of the members


class Moves(NamedTuple):
    """The nodes that gain by moving alone, as positions, and the community that each wishes for."""

    movers: np.ndarray
    wishes: np.ndarray
    gains: np.ndarray
    odds: np.ndarray  # the share of its community that could follow a mover before it gains nothing


def lots_of(keys: np.ndarray, seed: int, round: int) -> np.ndarray:
    """Distinct random uint64 that last for a sweep. `v.random()` would depend on the superstep."""
    return combine_hashes(keys, (int(seed) << 32) + round // TURNS)


def has_turn(lots: np.ndarray, round: int) -> np.ndarray:
    return lots.astype(np.uint8) & (TURNS - 1) == round % TURNS


def is_retried(lots: np.ndarray, odds: np.ndarray, share: float) -> np.ndarray:
    """Whether each mover moves again in a retry."""
    return lots * 2.0**-64 < share * odds


@inline
def chance(volume: Any, total: int) -> Any:
    """The share of all weight that chance would put inside a community, times UNIT."""
    return np.int64((volume / total) * (volume / total) * UNIT)


@unchecked_kernel
def chances(volumes: np.ndarray, total: int) -> np.ndarray:
    terms = np.empty_like(volumes)
    for i in range(len(volumes)):
        terms[i] = chance(volumes[i], total)
    return terms


@unchecked_kernel
def best_moves(
    turn: np.ndarray,
    nodes: Nodes,
    links: Links,
    their_labels: np.ndarray,
    communities: Communities,
    rate: float,
    spread: bool,
) -> Moves:
    """Choose a community for the nodes at the positions `turn`.

    A link ends at a position in `their_labels`, and a loop must weigh 0. `rate` is the resolution
    over the total strength. With `spread`, the choice is random, roughly in proportion to the gain.
    A tie goes to the larger community, which leaves fewer nodes for the next level, then to chance.
    """
    (offsets, ends, weights), (keys, volumes) = links, communities
    movers, wishes = np.empty_like(turn), np.empty(len(turn), np.uint32)
    gains, odds, found = np.empty(len(turn)), np.empty(len(turn)), 0
    # Each community's pull lies beside its volume, so that the two cost one cache miss.
    table = np.zeros((len(keys), 2), np.int64)
    table[:, VOLUME] = volumes
    linked = np.empty(_most_links(turn, offsets), np.uint32)
    for i in turn:
        # Three loops, because cache misses overlap only while no address waits for another miss.
        start, count = np.uint64(offsets[i]), np.uint64(offsets[i + 1] - offsets[i])
        for k in range(count):
            linked[k] = their_labels[ends[start + k]]
        for k in range(count):
            table[linked[k], PULL] += weights[start + k]
        own, strength = nodes.labels[i], nodes.strength[i]
        cost = rate * strength
        staying = table[own, PULL] - cost * (table[own, VOLUME] - strength)
        table[own, PULL], best = 0, (0.0, 0, np.uint64(0))
        for k in range(count):
            label = linked[k]
            pull, table[label, PULL] = table[label, PULL], 0
            gain = pull - cost * table[label, VOLUME] - staying
            is_open = (pull > 0) & (table[label, VOLUME] != CLOSED)
            if ((gain >= best[0]) | spread) & (gain > NOISE * strength) & is_open:
                draw = _draw(nodes.lots[i], keys[label])
                rank = gain / (1.0 + draw) if spread else gain, table[label, VOLUME], draw
                if rank > best:
                    best, wishes[found], gains[found] = rank, label, gain
        if -staying > (gains[found] if best[0] else NOISE * strength) and nodes.may_leave[i]:
            best, wishes[found], gains[found] = (-staying, 0, np.uint64(0)), ALONE, -staying
        if best[0]:
            movers[found], odds[found] = i, gains[found] / max(cost * volumes[own], gains[found])
            found += 1
    return Moves(movers[:found], wishes[:found], gains[:found], odds[:found])


@inline
def _most_links(nodes: np.ndarray, offsets: np.ndarray) -> int:
    most = 0
    for i in nodes:
        most = max(most, offsets[i + 1] - offsets[i])
    return most


@inline
def _draw(lot: np.uint64, key: int) -> np.uint64:
    """A random number that differs for each key, since every step here can be inverted."""
    bits = (lot ^ np.uint64(key)) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
