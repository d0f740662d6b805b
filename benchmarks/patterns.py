"""Triangle patterns and short cycles, beside joins in DuckDB."""

from functools import partial

import duckdb
import numpy as np

import bsp_dask as bsp
from benchmarks import graphs
from benchmarks.harness import SHARED, Table, at_most, medians

WIKI_VOTE = SHARED / "graphs" / "wiki-Vote.txt"
PATH = "(a)-[]->(b); (b)-[]->(c)"
JOIN = "SELECT x.src, y.src, y.dst FROM edges x, edges y, edges z WHERE x.dst = y.src"
RING = f"{JOIN} AND z.src = y.dst AND z.dst = x.src"


def matches(pattern, graph):
    return bsp.find(graph, pattern).compute().to_numpy()


def three_cycles(graph):
    found = bsp.cycles(graph, max_length=3).compute()["cycle"]
    return found[found.list.len() == 3].list.flatten().to_numpy().reshape(-1, 3)


JOBS = {
    "cyclic triangle": (partial(matches, f"{PATH}; (c)-[]->(a)"), RING),
    "transitive triangle": (
        partial(matches, f"{PATH}; (a)-[]->(c)"),
        f"{JOIN} AND z.src = x.src AND z.dst = y.dst",
    ),
    "`cycles` of 3": (three_cycles, f"{RING} AND x.src < y.src AND x.src < z.src"),
}


def loaded(edges):
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.from_df(edges).create("edges")
    return connection


def joined(sql, connection):
    return connection.execute(sql).df().to_numpy()


def patterns(repeats):
    columns = "graph", "query", "rows", "load + compute (s)", "DuckDB (s)", "ratio", "target"
    table = Table("Patterns, on threads; the ratio is of compute alone", *columns)
    inputs = {"R-MAT 13": graphs.rmat(13).drop_duplicates().query("src != dst")}
    if WIKI_VOTE.exists():
        inputs["wiki-Vote"] = bsp.read_graph(WIKI_VOTE).edges.compute()
    for name, edges in inputs.items():
        for query, (ours, sql) in JOBS.items():
            jobs = (partial(bsp.Graph, edges), ours), (partial(loaded, edges), partial(joined, sql))
            medians(1, jobs[0])  # compiles the kernels
            found, expected = medians(repeats, *jobs)
            rows = (each.answer[np.lexsort(each.answer.T)] for each in (found, expected))
            np.testing.assert_array_equal(*rows)
            target = 3 if name == "wiki-Vote" and "triangle" in query else None
            ratio = at_most(found.compute / expected.compute, target)
            table.row(name, query, f"{len(found.answer):,}", found, expected, *ratio)
