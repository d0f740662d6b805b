"""SciPy as its expert would use it: Arrow to read, a table to number ids, int32 CSR."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse
from scipy.sparse import csgraph


class Matrix(NamedTuple):
    ids: np.ndarray
    csr: sparse.csr_array


def read(path):
    """The ids, and the table's ends as int32 positions in them."""
    table = pq.read_table(path)
    ends = pa.chunked_array(table["src"].chunks + table["dst"].chunks)
    if pa.types.is_integer(ends.type):
        # The benchmarks' ids are small, so a table of positions beats hashing.
        ends = ends.to_numpy()
        present = np.zeros(ends.max() + 1, bool)
        present[ends] = True
        ids, codes = np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[ends]
    else:
        encoded = pc.dictionary_encode(ends).combine_chunks()
        ids, codes = pd.Index(encoded.dictionary.to_pandas()), encoded.indices.to_numpy()
    weights = table["weight"].to_numpy() if "weight" in table.column_names else None
    return ids, *np.split(codes, 2), weights


def load(path, transposed=False):
    ids, src, dst, weights = read(path)
    return matrix_of(ids, *((dst, src) if transposed else (src, dst)), weights)


def matrix_of(ids, src, dst, lengths):
    """Parallel edges add up, as they should for PageRank, unless they have lengths."""
    shape = len(ids), len(ids)
    if lengths is None:
        return Matrix(ids, sparse.csr_array((np.ones(len(src)), (src, dst)), shape=shape))
    edge = np.arange(len(src), dtype=np.int32)
    by_source = sparse.csr_array((lengths, (src, edge)), shape=(len(ids), len(src)))
    parts = by_source.data, dst[by_source.indices], by_source.indptr
    return Matrix(ids, sparse.csr_array(parts, shape=shape))


def ranks(transposed):
    """PageRank's iterates, without end."""
    size = transposed.shape[0]
    degree = np.bincount(transposed.indices, transposed.data, size)
    sinks, share = np.flatnonzero(degree == 0), 0.85 / np.maximum(degree, 1)
    rank = np.full(size, 1 / size)
    while True:
        yield rank
        rank = transposed @ (rank * share) + (0.15 + 0.85 * rank[sinks].sum()) / size


def pagerank(matrix, iterations=20):
    iterates = ranks(matrix.csr)
    for _ in range(iterations + 1):
        rank = next(iterates)
    return pd.Series(rank, matrix.ids)


def components(matrix, connection="weak"):
    return pd.Series(csgraph.connected_components(matrix.csr, connection=connection)[1], matrix.ids)


def bfs(matrix, source):
    """The depths, which pointer jumping recovers from SciPy's tree."""
    start = np.searchsorted(matrix.ids, source)
    order, parent = csgraph.breadth_first_order(matrix.csr, start)
    depth = (parent >= 0).astype(np.int64)
    parent = np.where(parent < 0, start, parent)
    while (parent != start).any():
        depth, parent = depth + depth[parent], parent[parent]
    return pd.Series(depth[order], matrix.ids[order])


def shortest_paths(matrix, source):
    start = np.searchsorted(matrix.ids, source)
    distance, _ = csgraph.dijkstra(matrix.csr, indices=start, return_predecessors=True)
    return pd.Series(distance, matrix.ids)
