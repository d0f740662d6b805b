"""What the report shows. `page.html` lays it out."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import jinja2
import pandas as pd

from bsp_dask.report import charts
from bsp_dask.report.formatting import brief, duration, height, number, series_of, size
from bsp_dask.runtime.watch.costs import PARTS, fit
from bsp_dask.runtime.watch.history import history_frame
from bsp_dask.runtime.watch.metrics import Metric, spell
from bsp_dask.runtime.watch.progress import Status
from bsp_dask.runtime.watch.workers import LOCAL, Usage

MOST_WORKERS = 64


@dataclass(frozen=True)
class Card:
    title: str
    figure: str
    chart: charts.Chart | None
    changes: Sequence[tuple[int, str]] = ()  # for what no chart can show: values by superstep


def render(status: Status, idle: float, reload: int) -> str:
    """The page. `idle` is the time of an idle barrier, and `reload` that between reloads."""
    rows, facts, events, now = status.rows, status.facts, status.events, time.time()
    history = history_frame(rows)
    parts: dict[str, Any] = {
        "metrics": [*map(_metric, [*status.metrics.values()])],  # the run may add one meanwhile
        "workers": _workers(status.workers),
    }
    if facts:
        parts["graph"] = _graph(facts)
    if rows:
        parts["activity"] = _activity(history, bool(facts))
        parts["aggregates"] = _aggregates(history)
        parts["marks"] = {
            kind: charts.marks((e.superstep for e in events if e.kind == kind), history.index)
            for kind in ("snapshot", "resume", "recovery")
        }
    if rows and facts:
        costs = fit(rows, idle)
        parts["costs"], parts["sums"] = costs, costs.table.sum()
        parts["times"] = charts.bars(costs.table[PARTS], duration, costs.table["measured"])
        parts["graph"].append(_skew(history))
    return _template().render(
        parts,
        status=status,
        reload=reload,
        elapsed=now - status.started,
        updated=time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(now)),
        history=history,
        events=Counter(event.kind for event in events),
    )


def _metric(metric: Metric) -> Card:
    recorded = [*metric.values]
    values = pd.Series([*map(height, recorded)], range(1, len(recorded) + 1))
    title, figure = f"{metric.name} by {metric.per}", f"last {spell(recorded[-1])}"
    if metric.target is not None:
        figure += f", target {spell(metric.target)}"
    chart = charts.line(values, target=height(metric.target)) if values.notna().any() else None
    return Card(title, figure, chart)


def _workers(workers: Mapping[str, Usage]) -> list[tuple[str, Usage]]:
    """By address. Of a large cluster, those that have left and then the busiest."""
    ranked = sorted(workers, key=lambda at: (workers[at].present, -workers[at].seconds))
    shown = sorted(ranked[:MOST_WORKERS])
    return [("this process" if at == LOCAL else at, workers[at]) for at in shown]


def _activity(history: pd.DataFrame, of_graph: bool) -> list[Card]:
    def card(title: str, column: str, format: charts.Formatter = number) -> Card:
        values = history[column]
        return Card(title, f"{format(values.sum())} in all", charts.line(values, format))

    if not of_graph:
        return [card("Tasks", "active"), card("Time", "seconds", duration)]
    active = history["active"]
    cards = [
        Card("Active vertices", f"last {active.iloc[-1]:,}", charts.line(active)),
        card("Messages", "messages"),
        card("Traffic", "bytes", size),
    ]
    if (h := history["h"].astype(float)).any():
        cards.append(Card("Busiest worker, h", f"at most {size(h.max())}", charts.line(h, size)))
    return cards


def _aggregates(history: pd.DataFrame) -> list[Card]:
    cards = []
    for name, values in series_of(history["aggregates"]).items():
        title, recent = f"Aggregate {name}", history["aggregates"].iloc[-100:]
        if values.notna().any():
            last = brief(recent.iloc[-1].get(name))
            cards.append(Card(title, f"last {last}", charts.line(values)))
        else:
            texts = [(superstep, brief(logged.get(name))) for superstep, logged in recent.items()]
            changes = [next(same) for _, same in groupby(texts, itemgetter(1))]
            cards.append(Card(title, "latest changes", None, changes[-5:]))
    return cards


def _graph(facts: dict[str, Any]) -> list[Card]:
    def bars(counts: list[int], labels: list[str] | None = None) -> charts.Chart | None:
        return charts.bars(pd.DataFrame({"count": counts}, labels)) if counts else None

    def spread(what: str) -> Card:
        sizes = facts[f"partition_{what}"]
        ratio = max(sizes) * len(sizes) / sum(sizes) if any(sizes) else 1
        return Card(f"{what.title()} by partition", f"max/mean {ratio:.2f}", bars(sizes))

    degrees = facts["degrees"]
    starts = [number(2**digits // 2) + "+" * (digits > 1) for digits in range(len(degrees))]
    title = f"Vertices by {'out-' * facts['directed']}degree"
    histogram = Card(title, "", bars(degrees, starts))
    return [histogram, spread("vertices"), spread("edges")]


def _skew(history: pd.DataFrame) -> Card:
    ratios = (history["slowest"] / history["mean"]).fillna(1)
    return Card("Slowest/mean compute", f"median {ratios.median():.2f}", charts.line(ratios))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bsp_dask", "report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=duration, commas="{:,}".format, size=size)
    return environment.get_template("page.html")
