"""Partitioning tables into a graph. The edges are read once and shuffled once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.adjacency import Adjacency, EdgeList, assemble, key_type
from bsp_dask.graph.build.chunks import (
    Chunk,
    choose_cuts,
    common_schema,
    may_read_twice,
    number_ids,
    summarise,
)
from bsp_dask.graph.build.columns import common_id_type
from bsp_dask.graph.layout import PartitionLayout, Vertices
from bsp_dask.graph.merging import (
    Duplicates,
    MergeRules,
    WeightConflict,
    merge_rules,
    merged_schema,
)
from bsp_dask.graph.notes import EdgeNotes
from bsp_dask.graph.partitioned import Partitioned, count_edges
from bsp_dask.kernels.columns import (
    Columns,
    concat,
    concat_all,
    from_table,
    section,
    take,
    take_all,
)
from bsp_dask.kernels.ids import bounds, distinct_ids, find
from bsp_dask.kernels.sorting import offsets_of, owners, runs, split
from bsp_dask.runtime import (
    Each,
    Parts,
    Sized,
    barrier,
    concatenate,
    count_cores,
    each,
    exchange,
    persist,
)

# Fewer, larger partitions combine more at the sender; building one takes about 30 bytes an edge.
PARTITION_EDGES = 10_000_000
# Below this, a second partition costs more than it computes.
MIN_PARTITION_EDGES = 20_000


def build(
    edges: Parts[pa.Table],
    vertices: Parts[pa.Table] | None,
    *,
    directed: bool,
    duplicates: Duplicates | None = None,
    npartitions: int | None = None,
    names: Mapping[str, str] | None = None,
    notes: EdgeNotes | None = None,
) -> Partitioned:
    """Edges have columns `src` and `dst`, vertices `id`. `names` are the user's for the columns.

    `notes` are those of the graph that the edges come from, if there is one.
    """
    _check_count(npartitions)
    names = {"src": "src", "dst": "dst", **(names or {})}
    rules = merge_rules(duplicates, names)
    rules = {} if rules is None and not directed else rules
    given = vertices is not None
    if vertices is None:
        vertices = each("read", pa.table, Each([{"id": pa.nulls(0)}]))

    # Read and sample, to choose the ranges.
    links = each("number", number_ids, edges, ("src", "dst"), names, may_read_twice())
    listed = each("number", number_ids, vertices, ("id",), names, may_read_twice())
    samples = concatenate(
        each("sample", summarise, links, names["src"]), each("sample", summarise, listed, "id")
    )
    (links, listed), summaries = barrier(links, listed, totals=samples)
    of_links, of_listed = summaries[: len(links)], summaries[len(links) :]
    id_type = common_id_type(summary.span for summary in summaries)
    edge_schema, vertex_schema = common_schema(of_links), common_schema(of_listed)
    merged = merged_schema(edge_schema, rules or {})
    size = sum(s.rows for s in of_links) * (1 if directed else 2) + sum(s.rows for s in of_listed)
    cuts = choose_cuts(summaries, id_type, npartitions or _default_count(size))
    count = len(cuts) + 1
    as_links = (links, Each([s.digest for s in of_links]), id_type, edge_schema)
    as_listed = (listed, Each([s.digest for s in of_listed]), id_type, vertex_schema)

    # Each range gathers its ids, and so learns their rows.
    mentions = exchange("ids", each("mention", _mention, cuts, *as_links), count, bulk=True)
    entries = exchange("ids", each("enter", _enter, cuts, *as_listed), count, bulk=True)
    ranges = each("range", _gather_range, mentions, entries, given, id_type, vertex_schema)
    (ranges,), spans = barrier(ranges, totals=each("count", _Range.span, ranges))
    divisions = (spans[0][1], *cuts, spans[-1][2]) if spans[0][0] else ()
    layout = PartitionLayout(
        offsets_of(np.array([n for n, _, _ in spans])), divisions, id_type, directed
    )

    # Edges go to their source, by row and key.
    rows = exchange("rows", ranges.view(attrgetter("rows")), len(links), bulk=True)
    lists = each("split", _split, rows, layout, names, *as_links)
    members = each("vertices", _members, ranges, layout, Each(range(count)))
    arrived = exchange("edges", lists, count, bulk=True)
    adjacency = each("adjacency", _assemble, arrived, members, rules, edge_schema)
    totals = each("count", _count_and_disputes, members, adjacency)
    (members, adjacency), counted = barrier(members, adjacency, totals=totals)

    # A column is left out everywhere if merged edges disagree on it anywhere.
    sizes, disputes = zip(*counted)
    if disputed := [name for name in merged.names if any(name in found for found in disputes)]:
        adjacency = persist(each("leave-out", Adjacency.without, adjacency, disputed))
        merged = pa.schema(field for field in merged if field.name not in disputed)
    notes = notes or EdgeNotes({s.float32_weights for s in of_links if s.rows} == {True})
    notes = replace(notes, left_out=(*notes.left_out, *disputed))
    return Partitioned(
        layout, members, adjacency, vertex_schema, merged, sum(sizes), npartitions, notes
    )


def _check_count(npartitions: Any) -> None:
    if npartitions is not None and not (
        isinstance(npartitions, int | np.integer) and npartitions > 0
    ):
        raise Error(f"The number of partitions must be a positive integer, not {npartitions!r}.")


def _default_count(size: int) -> int:
    cores = count_cores()
    rounds = -(-size // (cores * PARTITION_EDGES))
    return max(1, min(cores * rounds, size // MIN_PARTITION_EDGES))


@dataclass(frozen=True)
class _Range(Sized):
    ids: pa.Array
    columns: Columns
    rows: dict[int, np.ndarray]  # of the ids that each chunk of edges mentioned; -1 if unlisted

    def span(self) -> tuple[int, Any, Any]:
        ids = self.ids
        return (len(ids), ids[0].as_py(), ids[-1].as_py()) if len(ids) else (0, None, None)


def _mention(cuts: list[Any], chunk: Chunk, *form: Any) -> dict[int, pa.Array]:
    ids = chunk.conform(*form).ids
    return {p: section(ids, start, stop) for p, start, stop in runs(bounds(ids, cuts))}


def _enter(cuts: list[Any], chunk: Chunk, *form: Any) -> dict[int, Columns]:
    chunk = chunk.conform(*form)
    (codes,) = chunk.ends
    columns = {"id": chunk.ids.take(codes), **from_table(chunk.columns)}
    return split(columns, take(owners(bounds(chunk.ids, cuts)), codes), len(cuts) + 1)


def _gather_range(
    mentions: dict[int, pa.Array],
    entries: dict[int, Columns],
    given: bool,
    id_type: pa.DataType,
    schema: pa.Schema,
) -> _Range:
    empty = pa.array([], id_type)
    if not given:
        ids, rows = distinct_ids(empty, *mentions.values())
        columns: Columns = {}
    else:
        columns = concat_all(
            [*entries.values()] or [{"id": empty, **from_table(schema.empty_table())}]
        )
        ids, codes = distinct_ids(columns.pop("id"))
        if len(ids) < len(codes):
            repeated = ids[int(np.argmax(np.bincount(codes)))].as_py()
            raise Error(f"Column 'id' of the vertices repeats {repeated!r}. Keep one row for each.")
        columns = take_all(columns, np.argsort(codes))
        rows = find(ids, concat([empty, *mentions.values()]))
    stops = np.cumsum([len(mentioned) for mentioned in mentions.values()], dtype=np.int64)
    return _Range(ids, columns, dict(zip(mentions, np.split(rows.astype(np.int32), stops))))


def _members(gathered: _Range, layout: PartitionLayout, partition: int) -> Vertices:
    return Vertices(layout, partition, gathered.ids, gathered.columns)


def _split(
    replies: dict[int, np.ndarray],
    layout: PartitionLayout,
    names: Mapping[str, str],
    chunk: Chunk,
    *form: Any,
) -> dict[int, EdgeList]:
    if not replies:
        return {}
    chunk = chunk.conform(*form)
    rows = np.concatenate([*replies.values()])
    if rows.min() < 0:
        _refuse_unlisted(chunk, rows < 0, names)
    # These tables are read at random for every edge, so the narrower they are the better.
    peers = np.array([*replies], np.min_scalar_type(layout.npartitions))
    homes = np.repeat(peers, [len(reply) for reply in replies.values()])
    keys = (layout.starts[homes] + rows).astype(key_type(layout))

    src, dst = chunk.ends
    columns = from_table(chunk.columns)
    if not layout.directed:
        back = np.flatnonzero(src != dst).astype(np.uint32)
        src, dst = concat([src, take(dst, back)]), concat([dst, take(src, back)])
        columns = concat_all([columns, take_all(columns, back)])
    by_home = split(
        {"src": src, "dst": take(keys, dst), **columns}, take(homes, src), layout.npartitions
    )
    return {
        home: EdgeList(take(rows.view(np.uint32), part.pop("src")), part.pop("dst"), part)
        for home, part in by_home.items()
    }


def _refuse_unlisted(chunk: Chunk, unlisted: np.ndarray, names: Mapping[str, str]) -> None:
    for role, codes in zip(("src", "dst"), chunk.ends):
        if len(strangers := codes[unlisted[codes]]):
            raise Error(
                f"Column {names[role]!r} has the id {chunk.ids[int(strangers[0])].as_py()!r}, "
                "which the vertices lack. Add it to them, or drop its edges."
            )


def _assemble(
    lists: dict[int, EdgeList], vertices: Vertices, rules: MergeRules | None, schema: pa.Schema
) -> Adjacency:
    nothing = np.empty(0, np.uint32)
    lists = lists or {0: EdgeList(nothing, nothing, from_table(schema.empty_table()))}
    try:
        return assemble(lists, vertices.layout, vertices.partition, rules)
    except WeightConflict as conflict:
        row, one, other = conflict.args
        raise Error(
            f"An edge at vertex {vertices.ids[int(row)].as_py()!r} is listed with the weights "
            f"{one} and {other}. Say how to merge them with duplicates='sum', 'min' or 'max' "
            "(--duplicates), as 'weight' if it is a dict, or ignore them with weight=False "
            "(--unweighted)."
        ) from None


def _count_and_disputes(vertices: Vertices, edges: Adjacency) -> tuple[int, frozenset[str]]:
    return count_edges(vertices, edges), edges.disputed
