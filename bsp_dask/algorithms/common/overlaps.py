"""Scoring the vertices that share a neighbour, and keeping the best for each.

This is Gustavson's sparse matrix product, one row at a time. For each neighbour of a vertex, it
adds a term to the overlap of each *candidate* in that neighbour's list. So no pair is stored unless
it is kept. Terms are added in one order, so a score has the same bits whatever the task.

The list of a hub need not be read to its end, as in MaxScore (Turtle and Flood, 1995). Candidates
from the short lists are looked up in it. All others have at most the overlap that the hubs give,
and the candidates are numbered so that this overlap scores less and less. The hubs' lists are read
in growing blocks, until no later candidate can be kept.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np

from bsp_dask.algorithms.common.heap import pop, push
from bsp_dask.algorithms.common.neighbor_lists import greatest, order_within, ranked
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.arrays import distinct, inline, owners, take
from bsp_dask.errors import Error

Metric = Literal["jaccard", "cosine", "adamic_adar", "common_neighbors"]
METRICS = get_args(Metric)
JACCARD, COSINE, ADAMIC_ADAR, COMMON_NEIGHBORS = range(len(METRICS))
# A hub's list is this many times as long as the earlier lists together, and as `top`.
HUB_RATIO = 32
TINY = 5e-324  # no term is less, so an overlap of 0 marks a candidate that has none


class Vertices(NamedTuple):
    """A batch. Its arrays of weights, like those of `Candidates`, are empty if all are 1."""

    keys: np.ndarray
    totals: np.ndarray
    offsets: np.ndarray
    neighbors: np.ndarray  # positions among the lists of `Candidates`
    weights: np.ndarray


class Candidates(NamedTuple):
    """A sorted list of candidates for each neighbour. They are numbered by total, then by key."""

    starts: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    # For each list.
    heaviest: np.ndarray
    factors: np.ndarray
    # For each candidate.
    keys: np.ndarray
    totals: np.ndarray
    next_totals: np.ndarray  # the least total above its own


def scaled_totals(metric: int, offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each vertex's scale, its weights times 2**scale, and their total as the metric needs it."""
    owner, scales = owners(offsets), np.zeros(len(offsets) - 1, np.int64)
    if metric == COSINE:  # so that the squares neither overflow nor vanish
        scales -= np.frexp(greatest(offsets, weights))[1]
        weights = np.ldexp(weights, take(scales, owner))
    # It adds in the order that overlaps do, so equal vertices score exactly 1.
    totals = np.bincount(owner, weights**2 if metric == COSINE else weights, len(scales))
    if not totals.max() < np.finfo(float).max / 2:
        raise Error("The sum of a vertex's weights overflows. Scale the weights down.")
    return scales, weights, totals


def candidates_in(metric: int, lists: tuple[np.ndarray, ...], popularity: np.ndarray) -> Candidates:
    """Number the keys in the neighbours' lists, and sort each list by those numbers."""
    starts, listed, weights, listed_totals = lists
    keys, codes = distinct(listed)
    totals = np.zeros(len(keys))
    if metric in (JACCARD, COSINE):  # the other metrics do not depend on it
        totals[codes] = listed_totals
    by_total, ranks = ranked(totals)
    keys, totals, codes = keys[by_total], totals[by_total], take(ranks, codes)
    next_totals = np.append(totals, np.inf)[np.searchsorted(totals, totals, "right")]
    order = order_within(starts, codes, len(keys))
    heaviest = factors = np.ones(len(popularity))
    if len(weights):
        weights, heaviest = take(weights, order), greatest(starts, weights)
    if metric == ADAMIC_ADAR:  # a neighbour with one member joins no pair
        factors = 1 / np.log(np.maximum(popularity, 2))
    codes = take(codes, order)
    return Candidates(starts, codes, weights, heaviest, factors, keys, totals, next_totals)


@inline
def _term(metric: int, own: float, theirs: float, factor: float) -> float:
    return max(own * theirs if metric == COSINE else min(own, theirs) * factor, TINY)


@inline
def _score(metric: int, overlap: float, own: float, theirs: float) -> float:
    """It does not fall if the overlap grows, and does not rise if their total grows."""
    if metric == JACCARD:
        return overlap / max(own + theirs - overlap, overlap)
    return min(overlap / np.sqrt(own * theirs), 1.0) if metric == COSINE else overlap


@inline
def _first_from(codes: np.ndarray, start: int, stop: int, code: int) -> int:
    """The first place from `start` whose code is at least this, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if codes[middle] < code else (start, middle)
    return start


@unchecked_kernel
def best_matches(
    metric: int,
    top: int,
    least: float,
    most_steps: int,
    todo: np.ndarray,
    vertices: Vertices,
    candidates: Candidates,
    earlier: tuple[np.ndarray, ...],
    out_keys: np.ndarray,
    out_scores: np.ndarray,
) -> tuple[np.ndarray, np.int64]:
    """The matches of the vertices at `todo`, best first. A `top` of 0 keeps all, in any order.

    `earlier` has the offsets, keys and scores of the matches among earlier candidates. It stops
    when the outputs are full or `most_steps` are taken. Returns the offsets of the vertices that
    are done, and the steps.
    """
    keys, totals, offsets, neighbors, weights = vertices
    starts, codes, their_weights, heaviest, factors, their_keys, their_totals, next_totals = (
        candidates
    )
    earlier_offsets, earlier_keys, earlier_scores = earlier
    count = len(their_keys)
    overlaps, touched = np.zeros(count), np.empty(count + 1, np.uint32)
    # The heap holds negated keys, so its least pair is the worst match.
    heap_scores, heap_keys = np.empty(top + 1), np.empty(top + 1, np.int64)
    found = np.zeros(len(todo) + 1, np.int64)
    end = steps = np.int64(0)
    for done in range(len(todo)):
        if steps > most_steps or end + (0 if top else count) > len(out_keys):
            return found[: done + 1], steps
        at, size = todo[done], np.int64(0)
        first, last = offsets[at], offsets[at + 1]
        for j in range(earlier_offsets[at + 1] - 1, earlier_offsets[at] - 1, -1):  # worst first
            heap_scores[size], heap_keys[size], size = earlier_scores[j], -earlier_keys[j], size + 1

        hubs, listed = last, top + 1
        for j in range(first, last if top or least > 0 else first):
            length = starts[neighbors[j] + 1] - starts[neighbors[j]]
            hubs, listed = j if length > HUB_RATIO * listed else hubs, listed + length

        # The first pass reads the short lists, and each later one a block of the hubs' lists.
        since, until, width = first, hubs, top + 1
        low = high = seen = scored = np.int64(0)
        while True:
            for j in range(since, until):
                z, weight = neighbors[j], weights[j] if len(weights) else 1.0
                start, stop, factor = starts[z], starts[z + 1], factors[z]
                if since == hubs:
                    start = _first_from(codes, start, stop, low)
                    stop = _first_from(codes, start, stop, high)
                steps += stop - start
                for k in range(np.uint64(start), np.uint64(stop)):  # unsigned: no wraparound check
                    code = touched[np.uint64(seen)] = codes[k]
                    seen += overlaps[code] == 0
                    term = (
                        _term(metric, weight, their_weights[k], factor) if len(weights) else factor
                    )
                    overlaps[code] += term
            for j in range(until, last):
                z, weight = neighbors[j], weights[j] if len(weights) else 1.0
                steps += HUB_RATIO * seen
                for code in touched[:seen]:
                    place = _first_from(codes, starts[z], starts[z + 1], code)
                    if place < starts[z + 1] and codes[place] == code:
                        theirs = their_weights[place] if len(weights) else 1.0
                        overlaps[code] += _term(metric, weight, theirs, factors[z])

            worst = (heap_scores[0], heap_keys[0]) if top and size == top else (least, -(2**62))
            for code in touched[scored:seen]:
                score = _score(metric, overlaps[code], totals[at], their_totals[code])
                overlaps[code] = -np.inf  # so that no later pass touches it again
                if score < worst[0]:
                    continue
                key = their_keys[code]
                if key == keys[at] or (score, -key) < worst:
                    continue
                if not top:
                    out_keys[end], out_scores[end], end = key, score, end + 1
                    continue
                size = push(heap_scores, heap_keys, size, score, -key)
                if size > top:
                    size = pop(heap_scores, heap_keys, size)[2]
                if size == top:
                    worst = heap_scores[0], heap_keys[0]
            scored = seen

            low, ceiling = np.int64(count), 0.0
            for j in range(hubs, last):
                z, weight = neighbors[j], weights[j] if len(weights) else 1.0
                place = _first_from(codes, starts[z], starts[z + 1], high)
                if place < starts[z + 1]:
                    low = min(low, np.int64(codes[place]))
                    ceiling += _term(metric, weight, heaviest[z], factors[z])
            if low == count:
                break
            # Candidates with one total are in the order of their keys. A greater total may round
            # to the same score, with any key.
            best = _score(metric, ceiling, totals[at], their_totals[low]), -their_keys[low]
            later = _score(metric, ceiling, totals[at], next_totals[low])
            if best < worst and (later < worst[0] or next_totals[low] == np.inf):
                break
            high, width, since, until = low + width, 2 * width, hubs, last

        for code in touched[:seen]:
            overlaps[code] = 0
        end += size
        for rank in range(size):
            score, key, size = pop(heap_scores, heap_keys, size)
            out_keys[end - 1 - rank], out_scores[end - 1 - rank] = -key, score
        found[done + 1] = end
    return found, steps
