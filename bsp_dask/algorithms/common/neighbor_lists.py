"""Lists of distinct neighbours, and operations on segments that they need."""

import numpy as np
import pyarrow as pa

from bsp_dask.algorithms.common.parameters import Direction
from bsp_dask.algorithms.common.programs import empty_lists
from bsp_dask.arrays import group_by, owners, pack, take, unpack
from bsp_dask.pregel import Batch


def distinct_neighbors(v: Batch, direction: Direction) -> tuple[np.ndarray, ...]:
    """Offsets, sorted keys, and the summed weights of their edges, or none without weights.

    An edge of weight 0 makes no neighbour. Neither does a loop, unless it has a direction.
    """
    edges = v.edges(direction)
    owner, (neighbors, codes) = owners(edges.offsets), edges.neighbors
    weights = edges["weight"] if v.weighted else np.empty(0)
    if v.directed and direction == "both":
        order = order_within(edges.offsets, codes, len(neighbors))
        codes, weights = take(codes, order), take(weights, order) if v.weighted else weights
    keys, first = take(neighbors, codes), np.ones(len(codes), bool)
    first[1:] = (codes[1:] != codes[:-1]) | (owner[1:] != owner[:-1])
    kept = first.copy()
    if not v.directed or direction == "both":
        kept &= keys != take(v.keys, owner)
    if v.weighted and len(keys):
        weights = np.add.reduceat(weights, np.flatnonzero(first))
        kept[first] &= weights > 0
        weights = weights[kept[first]]
    kept = np.flatnonzero(kept)
    return np.searchsorted(kept, edges.offsets), take(keys, kept), weights


def weighted_lists(
    v: Batch,
    offsets: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    where: np.ndarray | None = None,
) -> tuple[pa.Array, pa.Array]:
    """Two columns of lists. Those of the weights are empty if the graph has none."""
    packed = pack(offsets, weights, where) if v.weighted else empty_lists(v)
    return pack(offsets, keys, where), packed


def unpacked(lists: pa.Array, *more: pa.Array) -> tuple[np.ndarray, ...]:
    """The offsets and items of a column of lists, and the items of those that go with it."""
    return *unpack(lists), *(unpack(column)[1] for column in more)


def replaced(lists: pa.Array, positions: np.ndarray, new: pa.Array) -> pa.Array:
    """A column of lists, with `new` ones at these positions."""
    rows = np.arange(len(lists))
    rows[positions] = len(lists) + np.arange(len(new))
    return pa.concat_arrays([lists, new]).take(rows)


def order_within(offsets: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """The positions that sort each segment by its codes, which are below `count`. It is stable."""
    by_code = group_by(np.arange(len(codes), dtype=np.uint32), codes, count)[1]
    return group_by(by_code, take(owners(offsets), by_code), len(offsets) - 1)[1]


def ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions that sort the values stably, and each value's place in that order."""
    order, ranks = np.argsort(values, kind="stable"), np.empty(len(values), np.uint32)
    ranks[order] = np.arange(len(values))
    return order, ranks


def greatest(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each segment's greatest value, or 0."""
    found = np.zeros(len(offsets) - 1)
    np.maximum.at(found, owners(offsets), values)
    return found
