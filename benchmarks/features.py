"""Features of vertices beside SciPy, igraph and DuckDB, each on a graph that it has loaded."""

from functools import partial

import duckdb
import igraph
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

import bsp_dask as bsp
from benchmarks import graphs
from benchmarks.harness import Table, at_most, medians

TOP, LENGTH = 10, 40


def numbered(edges):
    """Without repeats, and with ids that count from 0."""
    edges = edges.drop_duplicates()
    codes = np.unique(edges, return_inverse=True)[1].reshape(-1, 2)
    return pd.DataFrame(codes, columns=["src", "dst"])


def as_matrix(edges):
    size = edges.max().max() + 1
    return sparse.csr_array((np.ones(len(edges)), (edges["src"], edges["dst"])), (size, size))


def as_igraph(edges):
    return igraph.Graph(edges=edges.to_numpy(), directed=True)


def best_jaccard(matrix, block=1000):
    """Each row's greatest scores, from the product of a block of rows at a time."""
    sizes, transposed, best = matrix.sum(axis=1), matrix.T.tocsr(), []
    for first in range(0, len(sizes), block):
        shared = matrix[first : first + block] @ transposed
        for row in range(shared.shape[0]):
            span = slice(*shared.indptr[row : row + 2])
            others, counts = shared.indices[span], shared.data[span]
            scores = (counts / (sizes[first + row] + sizes[others] - counts))[others != first + row]
            best.append(np.partition(scores, -TOP)[-TOP:] if len(scores) > TOP else scores)
    return np.concatenate(best)


def similar(edges):
    def check(found, expected):
        assert np.array_equal(np.sort(found["similarity"]), np.sort(expected))

    ours = partial(bsp.Graph, edges), lambda graph: bsp.similarity(graph, top=TOP).compute()
    return ours, "SciPy", (partial(as_matrix, edges), best_jaccard), check


def walks(edges):
    """igraph takes as many steps in one walk, since each call of it costs a pass over the graph."""
    edges = numbered(pd.concat([edges, edges.rename(columns={"src": "dst", "dst": "src"})]))
    start = edges["src"].mode()[0]

    def theirs(graph):
        return graph.random_walk(start, graph.vcount() * LENGTH - 1)

    def check(found, expected):
        paths = np.asarray(pa.array(found["walk"]).flatten()).reshape(-1, LENGTH)
        assert paths.size == len(expected)
        assert as_matrix(edges)[paths[:, :-1].ravel(), paths[:, 1:].ravel()].all()

    ours = partial(bsp.Graph, edges), lambda g: bsp.random_walks(g, length=LENGTH).compute()
    return ours, "igraph", (partial(as_igraph, edges), theirs), check


def order(edges):
    """igraph finds an order, which is less than the levels."""
    edges = numbered(edges[edges["src"] < edges["dst"]])

    def check(found, expected):
        level = found["level"].to_numpy()
        implied = np.zeros(len(expected), int)
        np.maximum.at(implied, edges["dst"], level[edges["src"]] + 1)
        assert np.array_equal(level, implied)

    ours = partial(bsp.Graph, edges), lambda graph: bsp.topological_levels(graph).compute()
    return ours, "igraph", (partial(as_igraph, edges), igraph.Graph.topological_sorting), check


def mean(edges):
    size = edges.max().max() + 1
    vertices = pd.DataFrame({"id": np.arange(size), "x": np.random.default_rng(1).random(size)})

    def load():
        db = duckdb.connect()
        db.from_df(edges).create("edges")
        db.from_df(vertices).create("vertices")
        return db

    def theirs(db):
        return db.sql("SELECT src, avg(x) x FROM edges JOIN vertices ON id = dst GROUP BY 1").df()

    def check(found, expected):
        assert np.allclose(found["x"].dropna(), expected.sort_values("src")["x"])

    ours = partial(bsp.Graph, edges, vertices), lambda g: bsp.neighbor_aggregate(g, "x").compute()
    return ours, "DuckDB", (load, theirs), check


JOBS = {
    "`similarity`, R-MAT 15": lambda: similar(numbered(graphs.rmat(15))),
    "`random_walks`, R-MAT 16": lambda: walks(numbered(graphs.rmat(16))),
    "`topological_levels`, R-MAT 18": lambda: order(graphs.rmat(18)),
    "`neighbor_aggregate`, R-MAT 18": lambda: mean(numbered(graphs.rmat(18))),
}


def features(repeats):
    columns = (
        "job",
        "load + compute (s)",
        "peer",
        "its load + compute (s)",
        "compute ratio",
        "target",
    )
    table = Table("Features of vertices, on threads", *columns)
    for name, prepare in JOBS.items():
        ours, peer, theirs, check = prepare()
        found, expected = medians(repeats, ours, theirs)
        check(found.answer, expected.answer)
        table.row(name, found, peer, expected, *at_most(found.compute / expected.compute, 1))
