"""Numbering and sorting values of one or two words.

Each value is a row of a two-dimensional uint64 array, with its most significant word first.
"""

import numpy as np

from bsp_dask.kernels.hashing import mix
from bsp_dask.kernels.jit import inline, kernel, prefetch
from bsp_dask.kernels.sorting import CountingSort

# Numba turns a mix of uint64 and plain integers into floats.
_ONE = np.uint64(1)
# Values are hashed this many rows ahead of their use, so that their slots can be prefetched.
_WINDOW = 32


def number(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row in which each distinct value first appears, and every row's number in that order."""
    rows, width = words.shape
    codes, firsts = np.empty(rows, np.uint32), np.empty(rows, np.int64)
    seen = np.empty((rows + 1) * width, np.uint64)
    done, known, size = 0, 0, 1 << 12
    while done < rows:
        table = np.zeros(size, np.uint32)
        done, known = _number_until_full(
            words.ravel(), (0,) * width, done, known, table, seen, firsts, codes
        )
        size *= 16 if size < rows // 32 else 2
    return firsts[:known], codes


def word_order(words: np.ndarray) -> np.ndarray:
    """The order of distinct values."""
    order, tied = order_and_ties(words[:, 0])
    tied_words = words.take(order[tied], axis=0)
    firsts = tied_words[:, 0]
    groups = np.cumsum(np.diff(firsts, prepend=firsts[:1]) != 0)
    by_last = np.argsort(tied_words[:, -1])
    by_group = CountingSort(groups[by_last], int(groups.max(initial=0)) + 1)
    order[tied] = by_group.apply(order[tied[by_last]])
    return order


def order_and_ties(first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of values by their first words, and the places in it that those leave undecided."""
    order = np.argsort(first)
    same = np.diff(first[order]) == 0
    return order, np.flatnonzero(np.append(same, False) | np.append(False, same))


@inline
def _hash(words: np.ndarray, row: int, width: int) -> np.uint64:
    state = np.uint64(0)
    for j in range(width):
        state = mix(state ^ words[np.uint64(row * width + j)])
    return state


@inline
def _differ(words: np.ndarray, row: int, others: np.ndarray, other: int, width: int) -> bool:
    difference = np.uint64(0)
    for j in range(width):
        difference |= words[np.uint64(row * width + j)] ^ others[np.uint64(other * width + j)]
    return difference != 0


@kernel
def _number_until_full(
    words: np.ndarray,
    row: tuple[int, ...],
    done: int,
    known: int,
    out_table: np.ndarray,
    out_seen: np.ndarray,
    out_firsts: np.ndarray,
    out_codes: np.ndarray,
) -> tuple[int, int]:
    """Rehash into the empty `out_table`, and number more values until it is half full.

    A slot holds a code plus one, which is the value's row in `out_seen`, or 0 if it is free.
    Only the length of `row` matters: as a tuple's, it is a constant to the compiler.
    """
    width, last, mask = len(row), len(out_codes) - 1, np.uint64(len(out_table) - 1)
    for entry in range(1, known + 1):
        slot = _hash(out_seen, entry, width) & mask
        while out_table[slot]:
            slot = (slot + _ONE) & mask
        out_table[slot] = entry
    coming = np.empty(_WINDOW, np.uint64)
    for i in range(done, done + _WINDOW):
        coming[i % _WINDOW] = _hash(words, min(i, last), width) & mask
    for i in range(done, last + 1):
        slot = coming[i % _WINDOW]
        coming[i % _WINDOW] = _hash(words, min(i + _WINDOW, last), width) & mask
        prefetch(out_table, coming[i % _WINDOW])
        prefetch(out_seen, out_table[coming[(i + _WINDOW // 2) % _WINDOW]] * width)
        while out_table[slot] and _differ(words, i, out_seen, out_table[slot], width):
            slot = (slot + _ONE) & mask
        if not out_table[slot]:
            if 2 * known > len(out_table):
                return i, known
            out_firsts[known] = i
            known += 1
            for j in range(width):
                out_seen[known * width + j] = words[i * width + j]
            out_table[slot] = known
        out_codes[np.uint64(i)] = out_table[slot] - _ONE
    return last + 1, known
