"""A few lines about a result, chosen by its columns. Only what is printed reaches the driver.

Each summary is one `gather` of a task for each partition. Unlike `dask.compute`, that cannot wait
forever for a lost worker, and it takes less time than Dask's own `nlargest` and `value_counts`.
"""

import re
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
SCORE_COLUMNS = {"pagerank", "betweenness", "closeness", "harmonic", "eigenvector", "katz"}
NUMBER_COLUMNS = SCORE_COLUMNS | {"distance", "depth", "triangles", "clustering", "core", "degree"}
# `hits` gives two rankings.
HITS_COLUMNS = ["hub", "authority"]
# With their plurals.
GROUP_COLUMNS = {"component": "components", "community": "communities", "entity": "entities"}

Frames = Parts[pd.DataFrame]


@dataclass(frozen=True)
class ResultSummary:
    headline: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    def show(self) -> None:
        show(self.headline)
        show_table(self.table)


def summarize(result: Result, targets: Sequence[Id]) -> Iterator[ResultSummary]:
    table, computed = result.table, result.computed
    if table.index.name != "id":
        yield _rows(table, computed)
    elif levels := [name for name in computed if re.fullmatch(r"component_-?\d.*", name)]:
        yield _levels(table, levels)
    elif computed == HITS_COLUMNS and all(table[name].dtype.kind == "f" for name in computed):
        yield from (_numbers(Parts.of_frame(table[computed]), name) for name in computed)
    else:
        yield _overview(table, computed)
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


def _rows(table: dd.DataFrame, computed: Sequence[str]) -> ResultSummary:
    """For a result whose rows are not vertices."""
    frames = Parts.of_frame(table)
    if "change" in computed:
        found = gather(each("summary", _count_changes, frames))
        counts = pd.concat(found).groupby(level=0).sum().rename("rows")
        return ResultSummary(f"{counted(int(counts.sum()), 'change')}.", counts.reset_index())
    if "size" in computed and table.index.name:
        noun, title, order = "cluster", "Largest", {"size": False, table.index.name: True}
    elif {"src", "dst", "weight"} <= {*computed}:
        noun, title, order = "edge", "Lightest", dict.fromkeys(("weight", "src", "dst"), True)
    else:
        noun, title, order = "row", "Some of them", {}
    sizes, heads = zip(*gather(each("summary", _first_by, frames, order)))
    first = _first_by(pd.concat(heads), order)[1].reset_index(drop=table.index.name is None)
    more = f" {title}:" if sum(sizes) > ROWS else ""
    return ResultSummary(f"{counted(sum(sizes), noun)}.{more}", first)


def _levels(table: dd.DataFrame, names: Sequence[str]) -> ResultSummary:
    """A line for the components at each threshold."""
    lines = []
    for name in names:
        count, top = _largest_groups(Parts.of_frame(table[[name]]), name)
        lines.append((name.removeprefix("component_"), count, max(top["vertices"], default=0)))
    columns = ["threshold", "components", "largest"]
    return ResultSummary(f"{counted(len(names), 'threshold')}:", pd.DataFrame(lines, None, columns))


def _numbers(frames: Frames, name: str) -> ResultSummary:
    """Only the column's finite values count."""
    sizes, counts, totals, tops = zip(*gather(each("summary", _measure, frames, name)))
    vertices, count, total = _vertices(sum(sizes)), sum(counts), sum(totals)
    if name in SCORE_COLUMNS:
        headline = f"Ranked {vertices}. Highest:"
    elif name in HITS_COLUMNS:
        headline = f"Ranked {vertices} by {name} score. Highest:"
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
    count, top = _largest_groups(frames, name)
    return ResultSummary(f"{counted(count, name, GROUP_COLUMNS[name])}. Largest:", top)


def _largest_groups(frames: Frames, name: str) -> tuple[int, pd.DataFrame]:
    """There can be as many groups as vertices, so their counts are shuffled by label."""
    shares = each("summary", _count_labels, frames, name, len(frames))
    sizes = each("summary", _group_sizes, exchange("labels", shares, len(frames)))
    counts, tops = zip(*gather(sizes))
    top = _largest(pd.concat(tops).sort_index(), "vertices").rename_axis(name).reset_index()
    return sum(counts), top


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


def _first_by(frame: pd.DataFrame, ascending: dict[str, bool]) -> tuple[int, pd.DataFrame]:
    """`ascending` has the columns to sort by. Only the rows that lead in the first are sorted."""
    leading = frame
    for name, up in [*ascending.items()][:1]:
        leading = (frame.nsmallest if up else frame.nlargest)(ROWS, name, keep="all")
    return len(frame), leading.sort_values([*ascending], ascending=[*ascending.values()]).head(ROWS)


def _count_changes(frame: pd.DataFrame) -> pd.Series:
    return frame["change"].value_counts()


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
