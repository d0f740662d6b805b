"""Columns of lists as flat arrays and offsets, which is how kernels take them."""

import numpy as np
import pyarrow as pa

from bsp_dask.kernels.columns import Column, from_arrow, to_arrow


def pack(offsets: np.ndarray, items: Column) -> pa.Array:
    """A column whose list i is `items[offsets[i] : offsets[i + 1]]`."""
    return pa.LargeListArray.from_arrays(offsets, to_arrow(items))


def unpack(lists: pa.Array) -> tuple[np.ndarray, Column]:
    """The offsets and items that `pack` takes."""
    offsets = lists.offsets.to_numpy()
    return offsets - offsets[0], from_arrow(lists.flatten())


def empty_lists(count: int) -> pa.Array:
    """A column that fits any type of list."""
    return pack(np.zeros(count + 1, np.int64), pa.nulls(0))


def select(offsets: np.ndarray, items: Column, keep: np.ndarray) -> pa.Array:
    """Like `pack`, but with only the items where `keep` is true."""
    kept = np.flatnonzero(keep)
    return pack(np.searchsorted(kept, offsets), items.take(kept))
