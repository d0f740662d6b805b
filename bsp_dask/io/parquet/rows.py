"""Reading runs of row groups: only the needed columns, and only the rows that pass."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from bsp_dask.graph.conditions.compare import Comparison, passed
from bsp_dask.graph.schemas import plain
from bsp_dask.io.parquet import pandas_index
from bsp_dask.io.parquet.footer import Footer, open_parquet


def read_rows(batch: Sequence[tuple[Footer, int]]) -> pa.Table:
    by_file = groupby(batch, lambda pair: pair[0])
    tables = (_read_groups(footer, [n for _, n in pairs]) for footer, pairs in by_file)
    # Text is wider in the files from which rows were deleted.
    return pa.concat_tables(tables, promote_options="permissive")


def _read_groups(footer: Footer, groups: Sequence[int]) -> pa.Table:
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
    live = footer.deletions.live(rows) if footer.deletions else None
    if live is not None:  # first, since a deleted value must not make a condition fail
        table, count = _filtered(table, live), int(live.sum())
    if not tested:
        return table

    def meets(condition: Comparison) -> np.ndarray:
        if tested[condition.column] in footer.constants:
            return footer.constant_meets(condition).repeat(count)
        column = columns[tested[condition.column]]
        return passed(condition.test(column if live is None else column.filter(live)))

    return _filtered(table, footer.filter.combine(meets))


def _filtered(table: pa.Table, mask: np.ndarray) -> pa.Table:
    """Arrow cannot filter string views."""
    return pa.table([plain(column) for column in table.columns], table.column_names).filter(mask)


def _read_stored(
    footer: Footer, groups: Sequence[int], names: list[str]
) -> dict[str, pa.ChunkedArray]:
    file = footer.file
    with file.open_ranges() as stream:
        # With `pre_buffer`, neighbouring columns take one request.
        parquet, digest = open_parquet(stream, file, pre_buffer=file.fs.async_impl)
        if digest != footer.digest:
            raise file.replaced_error()
        if not names:
            return {}
        stored = [footer.stored_name(name) for name in names]
        table = parquet.read_row_groups(groups, stored, use_threads=False)
        columns = {name: table[column] for name, column in zip(names, stored)}
        for name in footer.mapped.keys() & names:
            columns[name] = footer.mapped[name].convert(columns[name])
    return columns
