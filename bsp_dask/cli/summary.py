"""A few lines about a result, chosen by its columns. Only what is printed reaches the driver."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.algorithms import path
from bsp_dask.cli.jobs import Result
from bsp_dask.cli.terminal import number, show, show_table
from bsp_dask.pregel import Id
from bsp_dask.runtime import Parts, each, exchange, gather
from bsp_dask.runtime.wording import counted

ROWS = 10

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
        yield ResultSummary(f"Aggregate {name}: {value!r}")
    for target in targets:
        yield _route(result.table, target)


def _route(table: dd.DataFrame, target: Id) -> ResultSummary:
    route = path(table, target)
    if not route:
        return ResultSummary(f"No route leads to {target}.")
    stops = pd.Index(route, dtype=table.index.dtype, name="id")
    rows = gather(each("summary", _rows_at, Parts.of_frame(table), stops))
    steps = pd.concat(rows).loc[stops].drop(columns="predecessor").reset_index()
    return ResultSummary(f"The route to {target} has {counted(len(route) - 1, 'edge')}:", steps)


def _overview(table: dd.DataFrame, columns: Sequence[str]) -> ResultSummary:
    """By the first of `columns` that has a known name, and the type that goes with it."""
    frames = Parts.of_frame(table[[*columns]] if columns else table)
    for name in columns:
        dtype = table[name].dtype
        if name in _OF_IDS and (dtype.kind in "iu" or isinstance(dtype, pd.StringDtype)):
            return _OF_IDS[name](frames, name)
        if name in _OF_NUMBERS and dtype.kind in "iuf":
            return _OF_NUMBERS[name](frames, name)
    sizes, heads = zip(*gather(each("summary", _head, frames)))
    more = f" The first {ROWS}:" if sum(sizes) > ROWS else ""
    return ResultSummary(
        f"{_vertices(sum(sizes))}.{more}", pd.concat(heads).head(ROWS).reset_index()
    )


@dataclass(frozen=True)
class _Numbers:
    """Of a column's finite values."""

    rows: int
    count: int
    total: float
    top: pd.DataFrame

    @staticmethod
    def of(frames: Frames, name: str) -> "_Numbers":
        rows, counts, totals, tops = zip(*gather(each("summary", _measure, frames, name)))
        top = _largest(pd.concat(tops), name).reset_index()
        return _Numbers(sum(rows), sum(counts), sum(totals), top)


def _highest(frames: Frames, name: str) -> ResultSummary:
    found = _Numbers.of(frames, name)
    mean = number(found.total / max(found.count, 1))
    return ResultSummary(
        f"{_vertices(found.rows)}, with a mean {name} of {mean}. Highest:", found.top
    )


def _ranks(frames: Frames, name: str) -> ResultSummary:
    found = _Numbers.of(frames, name)
    return ResultSummary(f"Ranked {_vertices(found.rows)}. Highest:", found.top)


def _triangles(frames: Frames, name: str) -> ResultSummary:
    found = _Numbers.of(frames, name)
    return ResultSummary(f"{counted(int(found.total // 3), 'triangle')}. In the most:", found.top)


def _reach(frames: Frames, name: str) -> ResultSummary:
    found = _Numbers.of(frames, name)
    return ResultSummary(
        f"Reached {found.count:,} of {_vertices(found.rows)}, whose {name}s sum to "
        f"{number(found.total)}. Farthest:",
        found.top,
    )


def _groups(frames: Frames, name: str, plural: str) -> ResultSummary:
    """There can be as many groups as vertices, so each is counted in one partition."""
    shares = each("summary", _count_labels, frames, name, len(frames))
    sizes = each("summary", _group_sizes, exchange("labels", shares, len(frames)))
    counts, tops = zip(*gather(sizes))
    top = _largest(pd.concat(tops).sort_index(), "vertices").rename_axis(name).reset_index()
    return ResultSummary(f"{counted(sum(counts), name, plural)}. Largest:", top)


def _matching(frames: Frames, name: str) -> ResultSummary:
    rows, counts, heads = zip(*gather(each("summary", _present, frames, name)))
    return ResultSummary(
        f"Matched {sum(counts):,} of {_vertices(sum(rows))}. The first:",
        pd.concat(heads).head(ROWS).reset_index(),
    )


_OF_NUMBERS: dict[str, Callable[[Frames, str], ResultSummary]] = {
    "pagerank": _ranks,
    "distance": _reach,
    "depth": _reach,
    "triangles": _triangles,
    "clustering": _highest,
    "core": _highest,
    "degree": _highest,
}
_OF_IDS: dict[str, Callable[[Frames, str], ResultSummary]] = {
    "component": partial(_groups, plural="components"),
    "community": partial(_groups, plural="communities"),
    "partner": _matching,
}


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
    """Among equals the earlier row wins, which has the smaller id."""
    return frame.nlargest(ROWS, name).sort_index().sort_values(name, ascending=False, kind="stable")


def _count_labels(frame: pd.DataFrame, name: str, count: int) -> dict[int, pd.Series]:
    sizes = frame[name].value_counts(sort=False)
    homes = pd.util.hash_pandas_object(sizes.index).to_numpy() % count
    return {home: sizes[homes == home] for home in range(count)}


def _group_sizes(shares: dict[int, pd.Series]) -> tuple[int, pd.DataFrame]:
    sizes = pd.concat(shares.values()).groupby(level=0).sum()
    return len(sizes), _largest(sizes.to_frame("vertices"), "vertices")
