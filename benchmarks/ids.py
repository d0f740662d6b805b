"""Loading one graph with each type of id, beside integers."""

from functools import partial

import bsp_dask as bsp
from benchmarks.harness import FOLDER, Table, at_most, medians, parquet

# SQL that makes an id from an integer.
EXPORTS = {
    "decimal-38": "id::DECIMAL(38, 0)",
    "decimal-18": "id::DECIMAL(18, 0)",
    "uuids": "md5(id::TEXT)::UUID",
}


def exported(name):
    """R-MAT scale 20 as DuckDB writes it with other ids, made on first use."""
    import duckdb

    path = FOLDER / f"rmat-20-{name}.parquet"
    if not path.exists():
        with duckdb.connect() as database:
            database.sql("SET enable_progress_bar = false")
            database.sql(f"CREATE MACRO converted(id) AS {EXPORTS[name]}")
            edges = database.read_parquet(parquet("rmat-20"))
            edges = edges.select("converted(src) AS src, converted(dst) AS dst")
            edges.to_parquet(str(path.with_suffix(".tmp")))
        path.with_suffix(".tmp").rename(path)
    return str(path)


def ids(repeats):
    rows = [
        ("integers", parquet("rmat-20"), {}, None),
        ("DECIMAL(38,0)", exported("decimal-38"), {}, 1.5),
        ("DECIMAL(18,0)", exported("decimal-18"), {}, 1.5),
        ("strings", parquet("rmat-20-strings"), {}, 3),
        ("UUIDs", exported("uuids"), {}, 3),
        ("typed integers", parquet("rmat-20"), {"types": ("user", "item")}, 3),
    ]
    jobs = [(partial(bsp.read_graph, path, **options), sizes) for _, path, options, _ in rows]
    medians(1, *jobs)  # compiles the kernels
    timings = medians(repeats, *jobs)
    integers = timings[0]
    table = Table("Loading ids, on threads, rmat-20", "ids", "load (s)", "ratio", "target")
    for (title, _, options, target), timing in zip(rows, timings):
        assert timing.answer["edges"] == integers.answer["edges"]
        # With types, a number that is both a source and a target is two vertices.
        assert options or timing.answer["vertices"] == integers.answer["vertices"]
        table.row(title, f"{timing.load:.2f}", *at_most(timing.load / integers.load, target))


def sizes(graph):
    return {"vertices": graph.num_vertices, "edges": graph.num_edges}
