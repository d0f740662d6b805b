"""The rounds of one level, as calls that a program's phases or a `Level` can carry out.

Simultaneous moves can lower modularity even if each alone would raise it. So a sweep over the nodes
has several rounds, with a random part of the nodes in each. A round that does not raise modularity
is retried with fewer of its moves, down to the single best one. Modularity therefore never falls.

A round usually fails because nodes with the same neighbours crowd into one community, as in a
complete bipartite graph. So for the rest of that level, nodes spread over all that offer a gain.
"""

from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from bsp_dask.algorithms.common.communities.links import UNIT
from bsp_dask.algorithms.common.communities.moves import TURNS

MAX_SWEEPS = 16


class Search(NamedTuple):
    """How far an algorithm searches."""

    # The number of each pass's first level. Levels of one number draw the same random numbers.
    first_levels: tuple[int, ...]
    # A level ends with a sweep that adds at most this share of the level's gain, plus `min_gain`.
    min_share: float
    min_gain: float
    leaving: bool  # whether a node may leave for an empty community


class Step(NamedTuple):
    """A call of `survey`, `choose` or `retry`. Its answer is a dict of aggregates.

    A survey gives the two terms of modularity: `joined` is the weight that the latest round added
    to the inside of communities, and `expected` is what chance would put there, plus any constant.
    """

    name: str
    arguments: dict[str, Any]


Steps = Generator[Step, Any, bool]


def first_round(level: int) -> int:
    """Rounds are numbered across levels, so that each sweep has its own random numbers."""
    return level * (MAX_SWEEPS + 1) * TURNS


def contracting_round(level: int) -> int:
    """A round of this level whose random numbers no sweep uses."""
    return first_round(level + 1) - 1


def steps_of(level: int, total: int, resolution: float, search: Search) -> Steps:
    """Move nodes until little is gained. Returns whether modularity rose."""

    start, spread, gained = first_round(level), False, Fraction(0)
    before = yield Step("survey", {"round": start})

    def gain(after: dict[str, int]) -> Fraction:
        """A round's gain times UNIT, exactly: a float would lose small ones beside a heavy edge."""
        expected = after["expected"] - before["expected"]
        return Fraction(after["joined"] * UNIT, total) - Fraction(resolution) * expected

    for sweep in range(start, start + MAX_SWEEPS * TURNS, TURNS):
        earlier = gained
        for round in range(sweep, sweep + TURNS):
            moves = yield Step("choose", {"round": round, "spread": spread})
            after = yield Step("survey", {"round": round + 1})
            for share, leader in _retries(moves):
                if gain(after) > 0:
                    break
                yield Step("retry", {"round": round, "share": share, "leader": leader})
                after, spread = (yield Step("survey", {"round": round + 1})), True
            gained, before = gained + gain(after), after
        if gained - earlier <= search.min_share * gained + search.min_gain * UNIT:
            break
    return gained > 0


def _retries(moves: dict[str, Any]) -> Iterator[tuple[float, int]]:
    """Ever smaller shares of the movers, each with the key of one that moves in any case."""
    share = 1.0
    while share * moves["movers"] > 1:
        yield share, moves["best"]["key"]
        share /= 4
    if moves["movers"]:
        yield 0.0, moves["best"]["key"]
        yield 0.0, -1  # even the best move is lost in rounding
