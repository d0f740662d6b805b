"""Pieces that the programs of several algorithms use."""

import numpy as np
import pyarrow as pa

from bsp_dask import arrays
from bsp_dask.errors import Error
from bsp_dask.pregel import Batch, Edges, List, Max, Reducer

WAKE_UP = Max("bool")  # a message whose only purpose is to wake its receiver
# The points that a serial phase has for `totals.record`. It contributes them as one list.
POINTS = Reducer(max, [], List("float64"))

# The built-in kernels index only arrays that their own phase has built.
unchecked_kernel = arrays.kernel(check_bounds=False, cache=True)


def is_loop(v: Batch, edges: Edges) -> np.ndarray:
    return edges.keys == arrays.take(v.keys, arrays.owners(edges.offsets))


def is_link(v: Batch, edges: Edges) -> np.ndarray:
    """Selects each edge once, though both ends list an undirected one, and leaves out loops."""
    own = arrays.take(v.keys, arrays.owners(edges.offsets))
    return edges.keys != own if v.directed else edges.keys > own


def known_weights(v: Batch, edges: Edges) -> np.ndarray:
    """The weights, which may be negative or infinite, but not missing."""
    weights = edges["weight"]
    if np.isnan(weights.min(initial=0)):
        (id,) = v.ids[[edges.owner[weights.argmin()]]].tolist()
        raise Error(
            f"An edge from {id!r} has a missing weight. Give such edges a weight, or drop them "
            "with graph.filter_edges('weight == weight') or a --where on the weights' column."
        )
    return weights


def scaled_weights(edges: Edges, scale: int) -> np.ndarray:
    """A new array of the weights times 2**scale."""
    return np.ldexp(edges["weight"], scale, out=arrays.empty(len(edges), np.float64))


def empty_lists(v: Batch) -> pa.Array:
    """An empty list for each vertex, to free a state column of any list type."""
    return arrays.pack(np.zeros(len(v) + 1, np.int64), pa.nulls(0))


@unchecked_kernel
def min_over_neighbors(
    offsets: np.ndarray,
    ends: np.ndarray,
    their_values: np.ndarray,
    their_groups: np.ndarray,
    groups: np.ndarray,
    out: np.ndarray,
) -> None:
    """Lower `out[i]` to the least value among vertex i's neighbours in its group. -1 is no group.

    `ends` gives each edge's position in `their_values` and `their_groups`.
    """
    for i in np.flatnonzero(groups >= 0):
        least, group = out[i], groups[i]
        for end in ends[offsets[i] : offsets[i + 1]]:
            if their_groups[end] == group:
                least = min(least, their_values[end])
        out[i] = least
