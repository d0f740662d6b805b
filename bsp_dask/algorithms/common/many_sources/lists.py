"""Searches in partitions. A column of lists holds a value for each vertex and source of a round.

A vertex reads its neighbours' `news`, a list that is empty unless they have just changed.
"""

from typing import Any, Literal

import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.pregel import Batch, Edges


def as_matrix(v: Batch, column: str) -> np.ndarray:
    return np.asarray(arrays.unpack(v[column])[1]).reshape(len(v), -1)


def as_lists(matrix: np.ndarray, where: np.ndarray | None = None) -> pa.Array:
    """The rows as a column of lists. Those that `where` leaves out are empty."""
    lengths = np.full(len(matrix), matrix.shape[1])
    if where is not None:
        lengths, matrix = lengths * where, matrix[where]
    return arrays.pack(arrays.offsets_of(lengths), matrix.ravel())


def news_along(v: Batch, direction: Literal["in", "out"]) -> tuple[Any, ...]:
    """An `Adjacency` whose ends number the neighbours, then the offsets and items of their news."""
    edges = v.edges(direction)
    neighbors, ends = edges.neighbors
    return edges.offsets, ends, weights_of(v, edges), *arrays.unpack(v.ask(neighbors, "news"))


def weights_of(v: Batch, edges: Edges) -> np.ndarray:
    return edges["weight"] if v.weighted else np.empty(0)


@unchecked_kernel
def lower_distances(
    offsets: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    news_offsets: np.ndarray,
    news: np.ndarray,
    limit: float,
    out: np.ndarray,
) -> np.ndarray:
    """One hop of Bellman-Ford. Returns whether each vertex has changed."""
    changed = np.zeros(len(out), np.bool_)
    for at in range(len(out)):
        lowered = False
        for edge in range(offsets[at], offsets[at + 1]):
            first, weight = news_offsets[ends[edge]], weights[edge] if len(weights) else 1.0
            for i in range(np.uint64(news_offsets[ends[edge] + 1] - first)):
                distance = news[np.uint64(first) + i] + weight
                shorter = (distance < out[at, i]) & (distance <= limit)
                out[at, i] = distance if shorter else out[at, i]
                lowered |= shorter
        changed[at] = lowered
    return changed
