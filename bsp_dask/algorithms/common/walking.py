"""Random steps along the out-edges of a batch, each chosen in proportion to its weight."""

import numpy as np

from bsp_dask.algorithms.common.programs import unchecked_kernel
from bsp_dask.arrays import empty, inline
from bsp_dask.pregel import Batch

ENDED = -1  # the rest of a path after a dead end
TOGETHER = 256  # walkers that step in turn, so that their cache misses overlap


def choices(v: Batch, occupied: np.ndarray) -> tuple[np.ndarray, ...]:
    """The out-edges for `walk`, with running sums of the weights at the `occupied` vertices."""
    edges = v.edges()
    sums = empty(len(edges) if v.weighted else 0, np.float64)
    if v.weighted:
        _running_sums(edges.offsets, edges["weight"], occupied, sums)
    return edges.offsets, *edges.neighbors, sums


@unchecked_kernel
def _running_sums(
    offsets: np.ndarray, weights: np.ndarray, occupied: np.ndarray, out: np.ndarray
) -> None:
    """Relative to each vertex's heaviest edge, so that no sum overflows or underflows."""
    for at in range(len(occupied)):
        if occupied[at]:
            heaviest = total = 0.0
            for edge in range(offsets[at], offsets[at + 1]):
                heaviest = max(heaviest, weights[edge])
            for edge in range(offsets[at], offsets[at + 1]):
                total += weights[edge] / heaviest if heaviest else 0.0
                out[edge] = total


@inline
def _uniform(stream: np.uint64, step: int) -> float:
    """A float in [0, 1): that output of the generator SplitMix64."""
    x = stream + np.uint64(step) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@unchecked_kernel
def walk(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
    streams: np.ndarray,
    first_step: int,
    out_paths: np.ndarray,
) -> None:
    """Fill each row from its first column, which is a position in the batch, with keys."""
    edges = np.empty(TOGETHER, np.int64)
    for block in range(0, len(streams), TOGETHER):
        paths = out_paths[block : block + TOGETHER]
        for column in range(1, paths.shape[1]):
            for i in range(len(paths)):
                at, edges[i] = paths[i, column - 1], ENDED
                if at == ENDED or offsets[at] == offsets[at + 1]:
                    continue
                edge, count = offsets[at], offsets[at + 1] - offsets[at]
                draw = _uniform(streams[block + i], first_step + column - 1)
                if not len(sums):
                    edges[i] = edge + int(draw * count)
                elif sums[edge + count - 1]:
                    draw *= sums[edge + count - 1]
                    while count > 1:  # to the first sum above the draw
                        half = count >> 1
                        edge, count = edge + half * (sums[edge + half - 1] <= draw), count - half
                    edges[i] = edge
            for i in range(len(paths)):
                if edges[i] != ENDED:
                    paths[i, column] = neighbors[ends[edges[i]]]
