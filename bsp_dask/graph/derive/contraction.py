"""Merging the vertices that share a label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.build.columns import check_ids
from bsp_dask.graph.derive.repartition import relabelled_edges, repartition
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.merging import How
from bsp_dask.graph.notes import EdgeNotes
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.kernels.columns import to_arrow
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.kernels.sorting import CountingSort, runs
from bsp_dask.runtime import each, exchange


def contract(graph: Partitioned, by: str, duplicates: How) -> Partitioned:
    if by not in graph.vertex_schema.names:
        listed = ", ".join(map(repr, graph.vertex_schema.names)) or "none"
        raise Error(
            f"The vertices have no column {by!r}; theirs are {listed}. Add it with with_columns."
        )
    labels = each("labels", _labels, graph.vertices, by)
    edges = each("merge-edges", _merge_edges, relabelled_edges(graph, labels), duplicates)
    count = graph.layout.npartitions
    sizes = exchange("sizes", each("count", _count_labels, labels, count), count, bulk=True)
    groups, notes = each("count", _add_sizes, sizes, labels), EdgeNotes(graph.notes.float32_weights)
    return repartition(graph, edges, groups, duplicates=duplicates, notes=notes)


def _labels(vertices: Vertices, by: str) -> pa.Array:
    labels = to_arrow(vertices.columns[by])
    if labels.null_count:
        id = vertices.ids[pc.index(labels.is_null(), True).as_py()].as_py()
        raise Error(f"Vertex {id!r} has no {by!r}. Give every vertex one, or filter those out.")
    check_ids(pa.chunked_array([labels]), by, pa.table({by: labels}))
    return labels


def _merge_edges(edges: pa.Table, duplicates: How) -> pa.Table:
    """Merging before the shuffle keeps a large group from bringing all its edges to one place."""
    if "weight" not in edges.column_names:
        edges = edges.append_column("weight", pa.repeat(1.0, edges.num_rows))
    frame = edges.select(["src", "dst", "weight"]).to_pandas()
    merged = frame.groupby(["src", "dst"], sort=False, as_index=False).agg(duplicates, skipna=False)
    return pa.Table.from_pandas(merged, edges.select(["src", "dst", "weight"]).schema)


def _count_labels(labels: pa.Array, count: int) -> dict[int, pa.Table]:
    sizes = pa.table(pc.value_counts(labels).flatten(), names=["id", "size"])
    sort = CountingSort(hash_column(sizes["id"]) % np.uint64(count), count)
    return {home: sizes.take(sort.order[start:stop]) for home, start, stop in runs(sort.offsets)}


def _add_sizes(sizes: dict[int, pa.Table], labels: pa.Array) -> pa.Table:
    empty = pa.schema({"id": labels.type, "size": pa.int64()}).empty_table()
    totals = pa.concat_tables([empty, *sizes.values()]).group_by("id").aggregate([("size", "sum")])
    return pa.table({"id": totals["id"], "size": totals["size_sum"]})
