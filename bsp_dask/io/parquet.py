"""Parquet files as pieces: runs of row groups, of which only the needed columns are read."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bsp_dask.errors import Error
from bsp_dask.io.files import File, batches
from bsp_dask.io.filters import is_text
from bsp_dask.io.formats import Declared
from bsp_dask.io.selection import Columns, Request, Rows, Selection, require_alike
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
    """What one file has to give."""

    file: File
    selection: Selection
    schema: pa.Schema  # of the kept columns, under our names
    constants: Mapping[str, pa.Scalar]  # the columns that its folders' names give
    condition: pc.Expression | None
    row_groups: Mapping[int, int]  # those that the filter cannot rule out, with their rows


class ParquetSource:
    def __init__(self, files: Sequence[File], request: Request) -> None:
        footers = each("read-footer", _read_footer, Each(files), request, _partition_types(files))
        self._footers: list[_Footer] = gather(footers)
        require_alike(files, [footer.selection for footer in self._footers])
        first = self._footers[0]
        self.form, self.selection, self.declared = "Parquet", first.selection, Declared()
        self.has_string_ids = is_text(first.schema.field(request.ids[0]).type)

    def pieces(self, cores: int) -> list[Callable[[], pa.Table]]:
        rows = sum(sum(footer.row_groups.values()) for footer in self._footers)
        target = min(max(rows / cores, FEWEST_ROWS), MOST_ROWS)
        pieces: list[Callable[[], pa.Table]] = []
        # A piece is one Arrow table, so it spans only files whose types agree.
        for _, footers in groupby(self._footers, lambda footer: footer.schema):
            groups = (((f, n), size) for f in footers for n, size in f.row_groups.items())
            pieces += [partial(_read, batch) for batch in batches(groups, target)]
        return pieces or [partial(pa.Table.from_batches, [], self._footers[0].schema)]


def _partition_types(files: Sequence[File]) -> dict[str, pa.DataType]:
    """Like ids, a folder's value is an integer only if all of them are written as integers."""
    values = [(key, value) for file in files for key, value in file.partition.items()]
    text = {key for key, value in values if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value or "0")}
    return {key: pa.string() if key in text else pa.int64() for key, _ in values}


def _read_footer(file: File, request: Request, types: Mapping[str, pa.DataType]) -> _Footer:
    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream)
        except pa.ArrowInvalid:
            raise Error(
                f"{file} is not Parquet, or is cut short. "
                "Replace it, or pick the right files with a glob."
            ) from None
        schema = parquet.schema_arrow
        own = [name for name in schema.names if not name.startswith("__index_level_")]
        selection = request.select(Columns(file, own, partial(_first_rows, parquet, own)))
        constants = {
            key: pa.scalar(value, pa.string()).cast(types[key])
            for key, value in file.partition.items()
            if key not in own
        }
        schema = pa.schema([*schema, *((key, types[key]) for key in constants)])
        groups: Sequence[int] = range(parquet.num_row_groups)
        condition = None
        if selection.tested:
            fields = {key: schema.field(name) for key, name in selection.tested.items()}
            condition = request.filter.expression(fields)
            groups = _matching(stream, schema, constants, condition)
        return _Footer(
            file,
            selection,
            pa.schema((ours, schema.field(name).type) for ours, name in selection.kept.items()),
            constants,
            condition,
            {n: parquet.metadata.row_group(n).num_rows for n in groups},
        )


def _matching(
    stream: IO[bytes],
    schema: pa.Schema,
    constants: Mapping[str, pa.Scalar],
    condition: pc.Expression,
) -> Sequence[int]:
    """The row groups in which, by the folder's name and the statistics, a row may pass."""
    known = pc.scalar(True)
    for key, value in constants.items():
        known &= pc.field(key) == value if value.is_valid else pc.field(key).is_null()
    fragment = ds.ParquetFileFormat().make_fragment(stream, partition_expression=known)
    return [group.id for group in fragment.subset(condition, schema).row_groups]


def _first_rows(parquet: pq.ParquetFile, names: Sequence[str]) -> Rows:
    batch = next(parquet.iter_batches(3, columns=names), None)
    # Arrow prints the values, since a timestamp may lie outside of Python's range.
    columns = [
        [" ".join(column[n : n + 1].to_string()[1:-1].split()) for n in range(len(column))]
        for column in (batch.columns if batch else [])
    ]
    return list(zip(*columns))


def _read(batch: Sequence[tuple[_Footer, int]]) -> pa.Table:
    by_file = groupby(batch, lambda pair: pair[0])
    return pa.concat_tables(_read_groups(f, [n for _, n in pairs]) for f, pairs in by_file)


def _read_groups(footer: _Footer, groups: Sequence[int]) -> pa.Table:
    kept = footer.selection.kept
    needed = {*kept.values(), *footer.selection.tested.values()}
    with footer.file.open() as stream:
        stored = sorted(needed - footer.constants.keys())
        table = pq.ParquetFile(stream).read_row_groups(groups, stored, use_threads=False)
        for key in needed & footer.constants.keys():
            table = table.append_column(key, pa.repeat(footer.constants[key], len(table)))
        if footer.condition is not None:
            table = table.filter(footer.condition)
    return pa.table({ours: table[name] for ours, name in kept.items()})
