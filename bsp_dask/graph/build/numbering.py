"""Replacing the ids in a piece of the input by their positions among its distinct ids."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa

from bsp_dask.graph.build.ids import as_ids, cast_ids, check_ids, common_id_type, span_of
from bsp_dask.graph.schemas import plain
from bsp_dask.kernels.columns import concat, take
from bsp_dask.kernels.ids import distinct, distinct_ids


def number_ends(
    table: pa.Table, ends: Sequence[str], names: Mapping[str, str]
) -> tuple[pa.Array, tuple[np.ndarray, ...]]:
    """The distinct and sorted ids of the columns `ends`, and each column as positions in them."""
    labels = [names.get(end, end) for end in ends]
    columns, indices = zip(*(_ids_of(table, end, label) for end, label in zip(ends, labels)))
    if len({column.type for column in columns}) > 1 or not table.num_rows:
        id_type = common_id_type(map(span_of, columns, labels))
        columns = tuple(cast_ids(column, id_type) for column in columns)
    ids, codes = distinct_ids(*columns)
    by_end = np.split(codes, np.cumsum([len(column) for column in columns[:-1]], dtype=np.int64))
    return ids, tuple(own if at is None else take(own, at) for own, at in zip(by_end, indices))


def _ids_of(table: pa.Table, end: str, name: str) -> tuple[pa.ChunkedArray, np.ndarray | None]:
    """A column's ids. If it has dictionaries, the entries in use and each row's index in them."""
    column, indices = table[end], None
    if not len(column):
        column = plain(column)
    elif pa.types.is_dictionary(column.type):
        if _may_hold_null(column):
            check_ids(plain(column), name, table)
        column, indices = _used_entries(column)
    check_ids(column, name, table)
    return as_ids(column, name), indices


def _may_hold_null(column: pa.ChunkedArray) -> bool:
    nan = pa.types.is_floating(column.type.value_type)
    return nan or any(chunk.null_count or chunk.dictionary.null_count for chunk in column.chunks)


def _used_entries(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, np.ndarray]:
    entries: list[pa.Array] = []
    indices = []
    for dictionary, chunks in groupby(column.chunks, attrgetter("dictionary")):
        used, positions = distinct(*(chunk.indices.to_numpy() for chunk in chunks))
        positions += sum(map(len, entries))
        entries.append(_without_views(dictionary).take(used))
        indices.append(positions)
    return pa.chunked_array(entries), concat(indices)


def _without_views(dictionary: pa.Array) -> pa.Array:
    """Arrow cannot take from views."""
    return (
        plain(dictionary) if dictionary.type in (pa.string_view(), pa.binary_view()) else dictionary
    )
