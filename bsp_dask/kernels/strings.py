"""Hashing, comparing and sorting Arrow strings eight bytes at a time."""

import os
import sys
from typing import Any

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.kernels.hashing import buffers, mix
from bsp_dask.kernels.jit import AHEAD, inline, intrinsic, kernel, prefetch

_EIGHT = np.uint64(8)


def quick_hash(strings: pa.Array, seed: int) -> np.ndarray:
    """A uint64 for each string. Unlike `hash_column`, it is never saved and may change."""
    return _hash(*_padded(strings), np.uint64(seed))


def match(strings: pa.Array, codes: np.ndarray, dictionary: pa.Array) -> bool:
    """Whether `strings` equals `dictionary[codes]`."""
    return _match(*_padded(strings), codes, *_padded(dictionary))


def sort_order(strings: pa.Array) -> np.ndarray:
    """Sort by the eight bytes after the common prefix, and compare whole strings only on ties."""
    extremes = pc.min_max(strings.cast(pa.large_binary())).as_py()
    shared = len(os.path.commonprefix([extremes["min"], extremes["max"]]))  # noqa: RUF071
    words = _words(*_padded(strings), np.uint64(shared))
    order = np.argsort(words)
    same = np.diff(words[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    order[tied] = order[tied][pc.sort_indices(strings.take(order[tied])).to_numpy()]
    return order


def _padded(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes, padded to the eight bytes that `_load` reads."""
    offsets, data = buffers(strings)
    return offsets, data if len(data) >= 8 else np.pad(data, (0, 8))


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
