"""Hashing, comparing and sorting Arrow strings eight bytes at a time."""

import sys
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.kernels.hashing import buffers, mix
from bsp_dask.kernels.jit import AHEAD, inline, intrinsic, kernel, prefetch
from bsp_dask.kernels.words import order_and_ties

_EIGHT = np.uint64(8)


def string_words(chunks: Sequence[pa.Array]) -> np.ndarray | None:
    """One or two words for each string that identify it and order as it does, if so few can.

    They hold the bytes after the common prefix, padded with zeros. If lengths differ, the last
    byte holds the length, since a string may itself end in zeros.
    """
    parts = [_padded(chunk) for chunk in chunks]
    shared, shortest, longest = _measure(parts)
    size = longest - shared + (shortest < longest)
    if size > 16:
        return None
    words, at = np.empty((sum(map(len, chunks)), 1 if size <= 8 else 2), np.uint64), 0
    for chunk, part in zip(chunks, parts):
        _pack(*part, np.uint64(shared), np.uint64(shortest), words[at : at + len(chunk)])
        at += len(chunk)
    return words


def quick_hash(strings: pa.Array, seed: int) -> np.ndarray:
    """A uint64 for each string. Unlike `hash_column`, it is never saved and may change."""
    return _hash(*_padded(strings), np.uint64(seed))


def match(strings: pa.Array, codes: np.ndarray, dictionary: pa.Array) -> bool:
    """Whether `strings` equals `dictionary[codes]`."""
    return _match(*_padded(strings), codes, *_padded(dictionary))


def sort_order(strings: pa.Array) -> np.ndarray:
    """Sort by the eight bytes after the common prefix, and compare whole strings only on ties."""
    shared, _, _ = _measure([_padded(strings)])
    order, tied = order_and_ties(_words(*_padded(strings), np.uint64(shared)))
    order[tied] = order[tied][pc.sort_indices(strings.take(order[tied])).to_numpy()]
    return order


def _padded(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes, padded to the eight bytes that `_load` reads."""
    offsets, data = buffers(strings)
    return offsets, data if len(data) >= 8 else np.pad(data, (0, 8))


def _measure(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[int, int, int]:
    """The lengths of the common prefix, of the shortest string and of the longest."""
    offsets, data = parts[0]
    first = np.pad(data[offsets[0] : offsets[1]], (0, 8))
    shared, shortest, longest = zip(*(_measure_against(*part, first) for part in parts))
    return min(shared), min(shortest), max(longest)


@intrinsic
def _load(typing: Any, address: Any) -> Any:
    """The eight bytes at an address, which need not be aligned, with the first as the highest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.load(builder.inttoptr(arguments[0], arguments[0].type.as_pointer()), align=1)
        return builder.bswap(word) if sys.byteorder == "little" else word

    return numba.uint64(numba.uint64), generate


@inline
def _word(base: np.uint64, size: int, at: np.uint64, stop: np.uint64) -> np.uint64:
    """Up to eight of `size` bytes at `base`, as a number that orders as they do."""
    start = min(at, np.uint64(size) - _EIGHT)  # never read past the end
    word = _load(base + start) << (_EIGHT * (at - start) & np.uint64(63))
    spare = np.uint64(4) * (_EIGHT - min(stop - at, _EIGHT))
    return word >> spare >> spare << spare << spare  # twice, since 64 is too far to shift


@kernel
def _words(offsets: np.ndarray, data: np.ndarray, skip: np.uint64) -> np.ndarray:
    words = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(words)):
        words[i] = _word(data.ctypes.data, len(data), offsets[i] + skip, offsets[i + 1])
    return words


@kernel
def _measure_against(
    offsets: np.ndarray, data: np.ndarray, first: np.ndarray
) -> tuple[np.uint64, np.uint64, np.uint64]:
    shortest = longest = offsets[1] - offsets[0]
    for i in range(len(offsets) - 1):
        length = offsets[i + 1] - offsets[i]
        shortest, longest = min(shortest, length), max(longest, length)
    at, shared = np.uint64(0), min(shortest, np.uint64(len(first) - 8))
    while at < shared:
        expected, difference = _load(first.ctypes.data + at), np.uint64(0)
        for i in range(len(offsets) - 1):
            start = offsets[i] + at
            difference |= expected ^ _word(data.ctypes.data, len(data), start, start + _EIGHT)
        if difference:
            while not difference >> np.uint64(56):
                at, difference = at + np.uint64(1), difference << _EIGHT
            break
        at += _EIGHT
    return min(at, shared), shortest, longest


@kernel
def _pack(
    offsets: np.ndarray, data: np.ndarray, skip: np.uint64, shortest: np.uint64, out: np.ndarray
) -> None:
    for i in range(len(out)):
        at, stop = offsets[i] + skip, offsets[i + 1]
        word = _word(data.ctypes.data, len(data), at, stop)
        if out.shape[1] == 2:
            out[i, 0] = word
            word = _word(data.ctypes.data, len(data), min(at + _EIGHT, stop), stop)
        out[i, -1] = word | (stop - offsets[i] - shortest)


@kernel
def _hash(offsets: np.ndarray, data: np.ndarray, seed: np.uint64) -> np.ndarray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        at, stop = offsets[i], offsets[i + 1]
        state = mix(seed ^ (stop - at))
        while at < stop:
            state = mix(state ^ _word(data.ctypes.data, len(data), at, stop))
            at += _EIGHT
        hashes[i] = state
    return hashes


@kernel
def _match(
    offsets: np.ndarray,
    data: np.ndarray,
    codes: np.ndarray,
    known_offsets: np.ndarray,
    known: np.ndarray,
) -> bool:
    difference = np.uint64(0)
    for i in range(len(codes)):
        if i + 2 * AHEAD < len(codes):
            prefetch(known_offsets, codes[i + 2 * AHEAD])
            prefetch(known, known_offsets[codes[i + AHEAD]])
        at, stop = offsets[i], offsets[i + 1]
        other, other_stop = known_offsets[codes[i]], known_offsets[codes[i] + np.uint32(1)]
        if stop - at != other_stop - other:
            return False
        while at < stop:
            difference |= _word(data.ctypes.data, len(data), at, stop) ^ _word(
                known.ctypes.data, len(known), other, other_stop
            )
            at += _EIGHT
            other += _EIGHT
    return difference == 0
