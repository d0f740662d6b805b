"""The first pass over the input: each piece numbers its own ids, and is described to the driver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.build.columns import as_weights, check_ids, common_id_type, plain
from bsp_dask.graph.repeatable import PieceChanged
from bsp_dask.graph.schemas import observed, unify
from bsp_dask.kernels.hashing import chain, checksum, checksum_pairs, hash_column
from bsp_dask.kernels.ids import distinct_ids
from bsp_dask.runtime import Sized, active_client

# A vertex costs a superstep about as much as this many ends of edges.
VERTEX_COST = 8
SAMPLES = 2048


@dataclass(frozen=True)
class Chunk(Sized):
    """A piece of the edges or of the vertices, with positions in `ids` in place of ids."""

    ids: pa.Array  # distinct and sorted
    ends: tuple[np.ndarray, ...]  # src and dst, or id alone
    columns: pa.Table
    float32_weights: bool  # before they became float64
    digest: tuple[int, ...] = ()

    def conform(self, digest: tuple[int, ...], id_type: pa.DataType, schema: pa.Schema) -> Chunk:
        """The chunk in the types of the whole graph, if it is still the one that was described."""
        if digest != self.digest:
            raise PieceChanged
        try:
            columns = pa.table({f.name: _cast(self.columns, f, len(self.ends[0])) for f in schema})
        except pa.ArrowInvalid as error:
            raise Error(f"A column differs in type between parts of the input: {error}.") from None
        return replace(self, ids=self.ids.cast(id_type), columns=columns)


@dataclass(frozen=True)
class ChunkSummary:
    """What the driver needs to know of a chunk."""

    rows: int
    span: tuple[str, pa.DataType, Any, Any]
    schema: pa.Schema  # a field is nullable if it has a null
    sample: pa.Array
    costs: np.ndarray  # the work that each sampled id stands for
    float32_weights: bool
    digest: tuple[int, ...]


def number_ids(
    table: pa.Table, ends: Sequence[str], names: Mapping[str, str], check: bool
) -> Chunk:
    table = pa.table({name: plain(table[name]) for name in table.column_names})
    for end in ends:
        check_ids(table[end], names.get(end, end), table)
    types = {table[end].type for end in ends}
    if len(types) == 1 and table.num_rows:
        (id_type,) = types
    else:
        id_type = common_id_type(_span(names.get(end, end), table[end]) for end in ends)
    arrays = [table[end].cast(id_type) if table.num_rows else pa.array([], id_type) for end in ends]
    ids, codes = distinct_ids(*arrays)

    columns = {name: table[name] for name in table.column_names if name not in ends}
    float32_weights = False
    if "weight" in columns and len(ends) == 2:
        float32_weights = columns["weight"].type == pa.float32()
        weights = as_weights(columns.pop("weight"), names.get("weight", "weight"))
        columns = {"weight": weights, **columns}
    chunk = Chunk(ids, tuple(np.split(codes, len(ends))), pa.table(columns), float32_weights)
    return replace(chunk, digest=_digest(chunk)) if check else chunk


def may_read_twice() -> bool:
    """A cluster reads a lost piece again, and a lazy input need not give the same rows twice."""
    return active_client() is not None


def summarise(chunk: Chunk, name: str) -> ChunkSummary:
    rows = len(chunk.ends[0])
    picks, costs = [_spread(len(chunk.ids))], [VERTEX_COST * len(chunk.ids)]
    if len(chunk.ends) == 2:
        picks += [end[_spread(rows)] for end in chunk.ends]
        costs += [rows, rows]
    return ChunkSummary(
        rows,
        _span(name, chunk.ids),
        observed(chunk.columns),
        chunk.ids.take(np.concatenate(picks)),
        np.concatenate([np.full(len(p), cost / max(1, len(p))) for p, cost in zip(picks, costs)]),
        chunk.float32_weights,
        chunk.digest,
    )


def common_schema(summaries: Sequence[ChunkSummary]) -> pa.Schema:
    """One schema for all pieces. An empty piece, whose types may be arbitrary, has no say."""
    schemas = [summary.schema for summary in summaries if summary.rows] or [summaries[0].schema]
    if len({"weight" in schema.names for schema in schemas}) > 1:
        raise Error("Only some parts of the input have weights. Add them, or use weight=False.")
    return unify(schemas)


def choose_cuts(summaries: Sequence[ChunkSummary], id_type: pa.DataType, count: int) -> list[Any]:
    """Ids that cut the graph into `count` ranges of equal work, or fewer if it has too few ids."""
    ids, codes = distinct_ids(*(summary.sample.cast(id_type) for summary in summaries))
    count = min(count, len(ids))
    if count < 2:
        return []
    work = np.cumsum(np.bincount(codes, np.concatenate([summary.costs for summary in summaries])))
    steps = np.arange(1, count)
    at = np.searchsorted(work, work[-1] * steps / count) + 1
    # A hub may span several shares. Move the cuts apart, so that no partition is empty.
    at = np.minimum(np.maximum.accumulate(at - steps), len(ids) - count) + steps
    return ids.take(at).to_pylist()


def _spread(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, SAMPLES)).round().astype(np.int64)


def _span(name: str, ids: pa.Array) -> tuple[str, pa.DataType, Any, Any]:
    if not len(ids):
        return name, ids.type, None, None
    extremes = pc.min_max(ids)
    return name, ids.type, extremes["min"].as_py(), extremes["max"].as_py()


def _cast(table: pa.Table, field: pa.Field, rows: int) -> pa.Array:
    present = rows and field.name in table.column_names
    return table[field.name].cast(field.type) if present else pa.nulls(rows, field.type)


def _digest(chunk: Chunk) -> tuple[int, ...]:
    src, dst = chunk.ends[0], chunk.ends[-1]
    digest = [checksum(hash_column(chunk.ids)), checksum_pairs(src, dst)]
    for column in chunk.columns.columns:
        pairs = src.astype(np.uint64) << np.uint64(32) | dst
        digest.append(checksum(chain(pairs, hash_column(column))))
    return tuple(digest)
