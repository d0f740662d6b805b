"""Parquet files as pieces: runs of row groups, of which only the needed columns are read."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bsp_dask.errors import Error
from bsp_dask.graph.build.columns import plain
from bsp_dask.graph.conditions.compare import Comparison, is_text, passed
from bsp_dask.io.files import File, batches
from bsp_dask.io.filters import Filter
from bsp_dask.io.folders import folder_types, with_outer_folders
from bsp_dask.io.guess import Guess
from bsp_dask.io.parquet import pandas_index
from bsp_dask.io.parquet.statistics import may_pass
from bsp_dask.io.selection import FileColumns, Request, Rows, Selection, require_alike
from bsp_dask.io.source import Piece, Source
from bsp_dask.runtime import Each, each, gather

MOST_ROWS = 3_000_000
FEWEST_ROWS = 100_000


def is_parquet(file: File) -> bool:
    if file.path.lower().endswith(".parquet"):
        return True
    with file.open() as stream:
        return re.match(rb"PAR1[\x00-\x08\x15-\x1f]", stream.read(5)) is not None


@dataclass(frozen=True)
class _Footer:
    """One file's metadata, and what to read from it."""

    file: File
    digest: bytes  # of the footer's bytes
    num_rows: int
    selection: Selection
    filter: Filter
    schema: pa.Schema  # of the kept columns, under our names
    constants: Mapping[str, pa.Array]  # the one value of each column that a folder's name gives
    ranges: Mapping[str, range]  # the column that pandas' metadata gives
    row_groups: Mapping[int, range]  # those that the filter cannot rule out, with their rows


class ParquetSource(Source):
    format = "Parquet"

    def __init__(self, files: Sequence[File], request: Request) -> None:
        types = folder_types(files)
        found = gather(each("read-footer", _read_footer, Each(files), request, types))
        # The columns of a file without rows are used only if no file has rows.
        footers = [footer for footer in found if isinstance(footer, _Footer)]
        self._footers = [footer for footer in footers if footer.num_rows] or footers[:1]
        if not footers:
            raise next(error for error in found if isinstance(error, Error))
        require_alike([f.file for f in self._footers], [f.selection for f in self._footers])
        first = self._footers[0]
        self.selection = first.selection
        self.has_string_ids = is_text(first.schema.field(request.ids[0]).type)

    def pieces(self, cores: int, guess: Guess) -> list[Piece]:
        rows = sum(len(rows) for footer in self._footers for rows in footer.row_groups.values())
        target = min(max(rows / cores, FEWEST_ROWS), MOST_ROWS)
        pieces: list[Piece] = []
        # A piece is one Arrow table, so it spans only files whose types agree.
        for _, footers in groupby(self._footers, lambda footer: footer.schema):
            groups = (((f, n), len(rows)) for f in footers for n, rows in f.row_groups.items())
            pieces += [partial(_read, batch) for batch in batches(groups, target)]
        return pieces or [partial(pa.Table.from_batches, [], self._footers[0].schema)]


def _open(stream: IO[bytes], file: File) -> tuple[pq.ParquetFile, bytes]:
    """The file, and a digest of its footer."""
    try:
        # In nanoseconds, the default for INT96, a date such as 9999-12-31 overflows silently.
        parquet = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
    except pa.ArrowInvalid:
        raise Error(
            f"{file} is not Parquet, or is cut short. "
            "Replace it, or pick the right files with a glob."
        ) from None
    stream.seek(-parquet.metadata.serialized_size - 8, 2)
    return parquet, hashlib.sha256(stream.read()).digest()


def _read_footer(file: File, request: Request, types: Mapping[str, pa.DataType]) -> _Footer | Error:
    """A file without rows may lack the columns. Then the result is the error that says so."""
    with file.open() as stream:
        parquet, digest = _open(stream, file)
        schema, metadata = parquet.schema_arrow, parquet.metadata
        stored = [name for name in schema.names if not pandas_index.is_unnamed(name)]
        ranges = pandas_index.ranges(schema, taken=[*stored, *file.partition])
        sizes = [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
        if not schema.names:  # a frame that is only an index is written as no rows
            sizes = [len(values) for values in ranges.values()]
        own = [*stored, *ranges]
        file = with_outer_folders(file, request, own)
        try:
            first_rows = partial(_first_rows, parquet, stored, ranges)
            selection = request.select(FileColumns(file, own, first_rows))
        except Error as error:
            if sum(sizes):
                raise
            return error
    selection = pandas_index.without_lost(selection, ranges, sum(sizes), file, request)
    kinds = {**types, **dict.fromkeys(ranges, pa.int64())}
    kinds |= {field.name: field.type for field in schema}
    ends = [selection.kept[role] for role in request.ids]
    if any(is_text(kinds[name]) for name in ends):
        kinds |= {name: pa.string() for name in ends if name not in own}
    footer = _Footer(
        file,
        digest,
        sum(sizes),
        selection,
        request.filter,
        pa.schema((ours, kinds[name]) for ours, name in selection.kept.items()),
        {
            key: pa.array([value], pa.string()).cast(kinds[key])
            for key, value in file.partition.items()
            if key not in own
        },
        ranges,
        {
            n: range(stop - size, stop)
            for n, (size, stop) in enumerate(zip(sizes, accumulate(sizes)))
            if size
        },
    )
    return _pruned(footer, parquet) if selection.tested and footer.row_groups else footer


def _pruned(footer: _Footer, parquet: pq.ParquetFile) -> _Footer:
    """Without the row groups in which, by the folders' names and the statistics, no row passes."""
    groups = footer.row_groups

    def may_meet(condition: Comparison) -> np.ndarray:
        name = footer.selection.tested[condition.column]
        if name in footer.constants:
            return _folder_meets(footer, condition).repeat(len(groups))
        if name in footer.ranges:
            parts = [footer.ranges[name][rows.start : rows.stop] for rows in groups.values()]
            lows, highs = zip(*(sorted([part[0], part[-1]]) for part in parts))
            return condition.may_pass(pa.array(lows), pa.array(highs))
        return may_pass(condition, parquet, name, list(groups))

    kept = footer.filter.combine(may_meet)
    return replace(footer, row_groups={n: groups[n] for n, keep in zip(groups, kept) if keep})


def _folder_meets(footer: _Footer, condition: Comparison) -> np.ndarray:
    name = footer.selection.tested[condition.column]
    is_end = name in (footer.selection.kept.get(role) for role in ("src", "dst"))
    return passed(condition.test(footer.constants[name], untyped=not is_end))


def _first_rows(parquet: pq.ParquetFile, names: Sequence[str], ranges: Mapping[str, range]) -> Rows:
    batch = next(parquet.iter_batches(3, columns=names), None) if parquet.num_row_groups else None
    # Arrow prints the values, since a timestamp may lie outside of Python's range.
    columns = [
        [" ".join(column[n : n + 1].to_string()[1:-1].split()) for n in range(len(column))]
        for column in (batch.columns if batch else [])
    ]
    return list(zip(*columns, *(values[:3] for values in ranges.values())))


def _read(batch: Sequence[tuple[_Footer, int]]) -> pa.Table:
    by_file = groupby(batch, lambda pair: pair[0])
    return pa.concat_tables(_read_groups(f, [n for _, n in pairs]) for f, pairs in by_file)


def _read_groups(footer: _Footer, groups: Sequence[int]) -> pa.Table:
    kept, tested = footer.selection.kept, footer.selection.tested
    needed = {*kept.values(), *tested.values()}
    rows = [footer.row_groups[n] for n in groups]
    count = sum(map(len, rows))
    columns = _read_stored(footer, groups, sorted(needed - {*footer.constants, *footer.ranges}))
    for name in needed & footer.ranges.keys():
        columns[name] = pandas_index.values(footer.ranges[name], rows)
    for name in footer.constants.keys() & kept.values():
        columns[name] = pa.repeat(footer.constants[name][0], count)
    table = pa.table({ours: columns[name] for ours, name in kept.items()})
    if not tested:
        return table

    def meets(condition: Comparison) -> np.ndarray:
        if tested[condition.column] in footer.constants:
            return _folder_meets(footer, condition).repeat(count)
        return passed(condition.test(columns[tested[condition.column]]))

    # Arrow cannot filter string views.
    decoded = pa.table([plain(column) for column in table.columns], table.column_names)
    return decoded.filter(footer.filter.combine(meets))


def _read_stored(
    footer: _Footer, groups: Sequence[int], names: list[str]
) -> dict[str, pa.ChunkedArray]:
    with footer.file.open() as stream:
        parquet, digest = _open(stream, footer.file)
        if digest != footer.digest:
            raise Error(
                f"The input changed: {footer.file} was replaced after read_graph first opened it. "
                "Restore the file, or read the graph again."
            )
        if not names:
            return {}
        table = parquet.read_row_groups(groups, names, use_threads=False)
    return {name: table[name] for name in names}
