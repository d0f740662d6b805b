"""Arrays of decimal128 without nulls as integers, in the order of their values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from bsp_dask.kernels.jit import kernel


def as_int64(chunks: Sequence[pa.Array]) -> np.ndarray | None:
    """The chunks laid end to end, or None if a value needs more than 64 bits."""
    values, at = np.empty(sum(map(len, chunks)), np.int64), 0
    for chunk in chunks:
        if not _narrow(_halves(chunk), values[at : at + len(chunk)]):
            return None
        at += len(chunk)
    return values


def from_int64(values: np.ndarray, type: pa.DataType) -> pa.Array:
    halves = np.column_stack([values, values >> 63])
    return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(halves)])


def decimal_words(chunks: Sequence[pa.Array]) -> np.ndarray:
    """Two words for each value, which order as it does."""
    words = np.concatenate([_halves(chunk).reshape(-1, 2)[:, ::-1] for chunk in chunks])
    words[:, 0] ^= np.iinfo(np.int64).min
    return words.view(np.uint64)


def _halves(decimals: pa.Array) -> np.ndarray:
    """The low and then the high half of each value, in two's complement."""
    return np.frombuffer(decimals.buffers()[1], np.int64, 2 * len(decimals), 16 * decimals.offset)


@kernel
def _narrow(halves: np.ndarray, out: np.ndarray) -> bool:
    lost = 0
    for i in range(len(out)):
        out[i] = halves[2 * i]
        lost |= halves[2 * i + 1] ^ (halves[2 * i] >> 63)
    return lost == 0
