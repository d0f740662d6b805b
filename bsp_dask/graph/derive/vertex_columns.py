"""Giving a graph's vertices other columns, or other values, from tables with an `id` column."""

from dataclasses import replace
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.build.ids import as_ids, cast_ids, check_ids
from bsp_dask.graph.id_types import python_type
from bsp_dask.graph.layout import PartitionLayout, Vertices
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.graph.schemas import observed, plain, unify
from bsp_dask.kernels.columns import from_table, whole
from bsp_dask.kernels.ids import find
from bsp_dask.kernels.uuids import empty_table, parse_uuids
from bsp_dask.runtime import Parts, barrier, each, exchange, persist


def route(tables: Parts[pa.Table], layout: PartitionLayout) -> Parts[dict[int, pa.Table]]:
    """Send each row to the partition of its id."""
    return exchange("rows", each("route", _route, tables, layout), layout.npartitions, bulk=True)


def attach(graph: Partitioned, tables: Parts[pa.Table], schema: pa.Schema) -> Partitioned:
    """The graph with these vertex columns alone. A vertex without a row gets nulls."""
    vertices = each("attach", _attach, graph.vertices, route(tables, graph.layout), schema)
    return replace(graph, vertices=persist(vertices), vertex_schema=schema)


def with_columns(graph: Partitioned, tables: Parts[pa.Table]) -> Partitioned:
    """The graph with these vertex columns too. They replace any of the same name."""
    (tables,), pieces = barrier(tables, totals=each("schema", _describe, tables))
    schema = unify([schema for rows, schema in pieces if rows] or [pieces[0][1]])
    if sum(rows for rows, _ in pieces) < graph.layout.num_vertices:
        schema = pa.schema([field.with_nullable(True) for field in schema])
    vertices = each("attach", _extend, graph.vertices, route(tables, graph.layout), schema)
    fields = {field.name: field for field in (*graph.vertex_schema, *schema)}
    return replace(graph, vertices=persist(vertices), vertex_schema=pa.schema(fields.values()))


def rows_of(ids: pa.Array, table: pa.Table) -> np.ndarray:
    """The position in `ids` of each row of a table that may name each of them once."""
    rows = find(ids, whole(table["id"]))
    if len(rows) and rows.min() < 0:
        stranger = table["id"][int(rows.argmin())].as_py()
        raise Error(f"Column 'id' has {stranger!r}, which is not in the graph. Drop that row.")
    if len(rows) and (counts := np.bincount(rows)).max() > 1:
        repeated = ids[int(counts.argmax())].as_py()
        raise Error(f"Column 'id' repeats {repeated!r}. Keep one row for each vertex.")
    return rows


def _route(table: pa.Table, layout: PartitionLayout) -> dict[int, pa.Table]:
    if not table.num_rows:
        return {}
    table = pa.table({name: plain(table[name]) for name in table.column_names})
    ids = table["id"]
    check_ids(ids, "id", table)
    try:
        ids = _convert_ids(as_ids(ids, "id"), layout.id_type)
    except pa.ArrowInvalid:
        raise Error(
            f"Column 'id' holds {ids.type}, but the graph's ids are {layout.id_type}. Convert it."
        ) from None
    return layout.route(table.set_column(table.column_names.index("id"), "id", ids), "id")


def _convert_ids(ids: pa.ChunkedArray, id_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """The same ids in another type. Raises `ArrowInvalid` if that type cannot hold them.

    Text may stand for UUIDs and decimals, since Dask turns columns of those objects into text.
    """
    kinds = python_type(ids.type), python_type(id_type)
    if kinds == (str, UUID):
        return parse_uuids(ids)
    if len({*kinds}) == 1 or {*kinds} in ({int, Decimal}, {bytes, UUID}) or kinds == (str, Decimal):
        return cast_ids(ids, id_type)
    raise pa.ArrowInvalid(f"it got {ids.type}")


def _attach(vertices: Vertices, tables: dict[int, pa.Table], schema: pa.Schema) -> Vertices:
    schema = pa.schema([("id", vertices.ids.type), *(f.with_nullable(True) for f in schema)])
    parts = [table.select(schema.names).cast(schema) for table in tables.values()]
    table = pa.concat_tables([empty_table(schema), *parts])
    sources = np.full(len(vertices), -1)
    sources[rows_of(vertices.ids, table)] = np.arange(table.num_rows)
    aligned = table.drop_columns("id").take(pa.array(sources, mask=sources < 0))
    return replace(vertices, columns=from_table(aligned))


def _describe(table: pa.Table) -> tuple[int, pa.Schema]:
    columns = {name: plain(table[name]) for name in table.column_names if name != "id"}
    return table.num_rows, observed(pa.table(columns))


def _extend(vertices: Vertices, tables: dict[int, pa.Table], schema: pa.Schema) -> Vertices:
    return replace(vertices, columns=vertices.columns | _attach(vertices, tables, schema).columns)
