"""Numbering and finding values: ids in Arrow arrays, keys and rows in NumPy arrays."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.kernels.columns import take, whole
from bsp_dask.kernels.jit import inline, kernel
from bsp_dask.kernels.sorting import owners

_ONE, _SIX, _LOW = np.uint64(1), np.uint64(6), np.uint64(63)


def distinct(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(..., return_inverse=True)` of integer arrays laid end to end, in linear time.

    Values that lie close together are marked in a bitmap, which fits in cache where a table of
    positions would not. A value's position is then the number of bits below its own.
    """
    dtype = np.result_type(*arrays)
    arrays = tuple(array.astype(dtype, copy=False) for array in arrays if len(array))
    size = sum(map(len, arrays))
    if not size:
        return np.empty(0, dtype), np.empty(0, np.uint32)
    low = min(array.min() for array in arrays)
    words = (int(max(array.max() for array in arrays)) - int(low)) // 64 + 1
    if words > size + 4096:
        values, codes = _by_hashing(pa.chunked_array(arrays))
        return values.to_numpy(), codes

    bitmap = np.zeros(words, np.uint64)
    for array in arrays:
        _mark(array, low, bitmap)
    below = np.zeros(words + 1, np.uint32)
    np.cumsum(np.bitwise_count(bitmap), out=below[1:])
    values, codes, at = np.empty(below[-1], dtype), np.empty(size, np.uint32), 0
    _list_bits(bitmap, low, values)
    for array in arrays:
        _rank(array, low, bitmap, below, codes[at : at + len(array)])
        at += len(array)
    return values, codes


def distinct_ids(*arrays: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """`distinct` for ids of one type, without nulls."""
    type = arrays[0].type
    chunks = [c for a in arrays for c in (a.chunks if isinstance(a, pa.ChunkedArray) else [a])]
    if not any(map(len, chunks)):
        return pa.array([], type), np.empty(0, np.uint32)
    if pa.types.is_integer(type):
        values, codes = distinct(*(chunk.to_numpy() for chunk in chunks))
        return pa.array(values), codes
    return _by_hashing(pa.chunked_array(chunks))


def find(ids: pa.Array, wanted: pa.Array) -> np.ndarray:
    """The position of each of `wanted` among distinct `ids`, or -1."""
    return whole(pc.index_in(wanted, ids).fill_null(-1)).to_numpy().astype(np.int64)


def bounds(ids: pa.Array, cuts: Sequence[Any]) -> np.ndarray:
    """Where sorted ids divide into ranges, each but the first starting at a cut."""
    inner = [bisect_left(ids, cut, key=lambda id: id.as_py()) for cut in cuts]
    return np.array([0, *inner, len(ids)])


def range_of(ids: pa.Array | pa.ChunkedArray, cuts: Sequence[Any]) -> np.ndarray:
    """The number of the range that each id falls in."""
    values, codes = distinct_ids(ids)
    return take(owners(bounds(values, cuts)), codes)


def _by_hashing(values: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    encoded = pc.dictionary_encode(values).chunks
    dictionary = encoded[-1].dictionary
    order = pc.sort_indices(dictionary).to_numpy()
    position = np.empty(len(order), np.uint32)
    position[order] = np.arange(len(order), dtype=np.uint32)
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded]).view(np.uint32)
    return dictionary.take(order), take(position, codes)


@inline
def _count_bits(word: np.uint64) -> np.uint64:
    # LLVM knows this sequence, and emits one instruction for it.
    word -= (word >> _ONE) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def _mark(values: np.ndarray, low: Any, out: np.ndarray) -> None:
    for value in values:
        bit = np.uint64(value - low)
        out[bit >> _SIX] |= _ONE << (bit & _LOW)


@kernel
def _list_bits(bitmap: np.ndarray, low: Any, out: np.ndarray) -> None:
    at = 0
    for i in range(len(bitmap)):
        word = bitmap[i]
        while word:
            rest = word & (word - _ONE)
            out[at] = np.uint64(low) + np.uint64(64 * i) + _count_bits((word ^ rest) - _ONE)
            at += 1
            word = rest


@kernel
def _rank(
    values: np.ndarray, low: Any, bitmap: np.ndarray, below: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(values)):
        bit = np.uint64(values[i] - low)
        word = bit >> _SIX
        out[i] = below[word] + _count_bits(bitmap[word] & ((_ONE << (bit & _LOW)) - _ONE))
