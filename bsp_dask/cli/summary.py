"""A few lines about a result, chosen by its columns. Only what is printed reaches the driver.

Each summary is one `gather` of a task for each partition. Unlike `dask.compute`, that cannot wait
forever for a lost worker, and it takes less time than Dask's own `nlargest` and `value_counts`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from uuid import UUID

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.algorithms import path
from bsp_dask.cli.jobs import Result
from bsp_dask.cli.terminal import as_text, number, show, show_table
from bsp_dask.pregel import Id
from bsp_dask.runtime import Parts, each, exchange, gather
from bsp_dask.runtime.wording import counted

ROWS = 10
NUMBER_COLUMNS = {"pagerank", "distance", "depth", "triangles", "clustering", "core", "degree"}
GROUP_COLUMNS = {"component": "components", "community": "communities"}  # with their plurals

Frames = Parts[pd.DataFrame]


@dataclass(frozen=True)
class ResultSummary:
    headline: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    def show(self) -> None:
        show(self.headline)
        show_table(self.table)


def summarize(result: Result, targets: Sequence[Id]) -> Iterator[ResultSummary]:
    yield _overview(result.table, result.computed)
    for name, value in result.aggregates.items():
        shown = as_text(value) if isinstance(value, Decimal | UUID | bytes) else repr(value)
        yield ResultSummary(f"Aggregate {name}: {shown}")
    for target in targets:
        yield _route(result.table, target)


def _route(table: dd.DataFrame, target: Id) -> ResultSummary:
    route = path(table, target)
    if not route:
        return ResultSummary(f"No route leads to {as_text(target)}.")
    stops = pd.Index(route, dtype=table.index.dtype, name="id")
    rows = gather(each("summary", _rows_at, Parts.of_frame(table), stops))
    steps = pd.concat(rows).loc[stops].drop(columns="predecessor").reset_index()
    edges = counted(len(route) - 1, "edge")
    return ResultSummary(f"The route to {as_text(target)} has {edges}:", steps)


def _overview(table: dd.DataFrame, columns: Sequence[str]) -> ResultSummary:
    """Summarize the first column that has a known name and a fitting type, or else show rows."""
    frames = Parts.of_frame(table[[*columns]] if columns else table)
    for name in columns:
        dtype = table[name].dtype
        holds_ids = (
            dtype.kind in "iu" or isinstance(dtype, pd.StringDtype) or dtype == table.index.dtype
        )
        if name in GROUP_COLUMNS and holds_ids:
            return _groups(frames, name)
        if name == "partner" and holds_ids:
            return _matching(frames, name)
        if name in NUMBER_COLUMNS and dtype.kind in "iuf":
            return _numbers(frames, name)
    sizes, heads = zip(*gather(each("summary", _head, frames)))
    more = f" The first {ROWS}:" if sum(sizes) > ROWS else ""
    first = pd.concat(heads).head(ROWS).reset_index()
    return ResultSummary(f"{_vertices(sum(sizes))}.{more}", first)


def _numbers(frames: Frames, name: str) -> ResultSummary:
    """Only the column's finite values count."""
    sizes, counts, totals, tops = zip(*gather(each("summary", _measure, frames, name)))
    vertices, count, total = _vertices(sum(sizes)), sum(counts), sum(totals)
    if name == "pagerank":
        headline = f"Ranked {vertices}. Highest:"
    elif name == "triangles":
        headline = f"{counted(int(total // 3), 'triangle')}. In the most:"
    elif name in ("distance", "depth"):
        headline = (
            f"Reached {count:,} of {vertices}, whose {name}s sum to {number(total)}. Farthest:"
        )
    else:
        headline = f"{vertices}, with a mean {name} of {number(total / max(count, 1))}. Highest:"
    return ResultSummary(headline, _largest(pd.concat(tops), name).reset_index())


def _groups(frames: Frames, name: str) -> ResultSummary:
    """There can be as many groups as vertices, so their counts are shuffled by label."""
    shares = each("summary", _count_labels, frames, name, len(frames))
    sizes = each("summary", _group_sizes, exchange("labels", shares, len(frames)))
    counts, tops = zip(*gather(sizes))
    top = _largest(pd.concat(tops).sort_index(), "vertices").rename_axis(name).reset_index()
    return ResultSummary(f"{counted(sum(counts), name, GROUP_COLUMNS[name])}. Largest:", top)


def _matching(frames: Frames, name: str) -> ResultSummary:
    rows, counts, heads = zip(*gather(each("summary", _present, frames, name)))
    return ResultSummary(
        f"Matched {sum(counts):,} of {_vertices(sum(rows))}. The first:",
        pd.concat(heads).head(ROWS).reset_index(),
    )


def _vertices(count: int) -> str:
    return counted(count, "vertex", "vertices")


def _head(frame: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    return len(frame), frame.head(ROWS)


def _rows_at(frame: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    return frame[frame.index.isin(ids)]


def _present(frame: pd.DataFrame, name: str) -> tuple[int, int, pd.DataFrame]:
    return len(frame), *_head(frame.dropna(subset=name))


def _measure(frame: pd.DataFrame, name: str) -> tuple[int, int, float, pd.DataFrame]:
    finite = frame[np.isfinite(frame[name].to_numpy(float, na_value=np.nan))]
    return len(frame), len(finite), finite[name].sum(), _largest(finite, name)


def _largest(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Ties go to the earlier row, which has the smaller id."""
    return frame.nlargest(ROWS, name).sort_index().sort_values(name, ascending=False, kind="stable")


def _count_labels(frame: pd.DataFrame, name: str, count: int) -> dict[int, pd.Series]:
    sizes = frame[name].value_counts(sort=False)
    homes = pd.util.hash_pandas_object(sizes.index).to_numpy() % count
    return {home: sizes[homes == home] for home in range(count)}


def _group_sizes(shares: dict[int, pd.Series]) -> tuple[int, pd.DataFrame]:
    sizes = pd.concat(shares.values()).groupby(level=0).sum()
    return len(sizes), _largest(sizes.to_frame("vertices"), "vertices")
