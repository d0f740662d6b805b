import math
import re
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask.graph.profile import profile
from bsp_dask.report.formatting import duration, number, size
from bsp_dask.report.page import render
from bsp_dask.runtime.watch.history import HistoryRow, timings
from bsp_dask.runtime.watch.progress import Event, Status
from tests.report.support import Count, Page, star

FACTS = {"vertices": 6, "edges": 8, "directed": True, "degrees": [4, 1, 0, 1]}
FACTS |= {"partition_vertices": [3, 3], "partition_edges": [6, 2]}


def row(superstep, phase="phase", **fields):
    """Two cores compute for 3 s and 1 s; then 1 MB takes 0.5 s, and the barrier 0.25 s."""
    times = timings(3.75, [3.0, 1.0], 2)
    return HistoryRow(superstep, phase, 6, bytes=3 * 10**6, h=10**6, workers=2, **times, **fields)


def html(rows, title="Job", **fields):
    return render(Status(title, facts=FACTS, rows=rows, **fields), idle=0.25, reload=2)


def test_the_costs_and_the_skew_are_those_worked_out_by_hand():
    page = Page(html([row(0), row(1)]))
    parts = ["compute", "skew", "traffic", "barrier", "modelled", "measured"]
    assert [*map(page.after, parts)] == ["4 s", "2 s", "1 s", "500 ms", "7.5 s", "7.5 s"]
    assert page.after("w + h·g + L") == "g = 500 ms per MB, L = 250 ms"
    assert page.after("Traffic") == "6 MB in all"
    assert page.after("Busiest worker, h") == "at most 1 MB"
    assert page.after("Edges by partition") == "max/mean 1.50"
    assert page.after("Slowest/mean compute") == "median 1.50"


def test_rows_without_h_leave_a_gap():
    older = replace(row(0), h=None)
    assert Page(html([older, row(1)])).after("Busiest worker, h") == "at most 1 MB"
    assert "Busiest worker, h" not in Page(html([older])).texts


def test_the_profile_counts_degrees_by_their_binary_digits():
    facts = profile(star()._partitioned)
    assert facts["degrees"] == [4, 1, 0, 1]
    assert (sum(facts["partition_vertices"]), sum(facts["partition_edges"])) == (6, 6)


def test_a_graph_without_edges_has_a_page(tmp_path):
    edges = pd.DataFrame({"src": [], "dst": []}, dtype="int64")
    bsp.run(bsp.Graph(edges, pd.DataFrame({"id": [1, 2]})), Count(), report=tmp_path / "run.html")
    page = Page(tmp_path / "run.html")
    assert (page.state, page.after("Directed edges")) == ("finished", "0")


def test_users_text_adds_no_markup_and_the_page_asks_for_nothing():
    def page(text):
        rows = [row(0, text, aggregates={text: 1, "other": text, "list": [{text: text}]})]
        return Page(html(rows, text, error=text, events=[Event(0, "recovery", text)]))

    text = '"><script src="x">{{ 1 }}</title>&amp;'
    marked, plain = page(text), page("plain")
    assert [(tag, *attrs) for tag, attrs in marked.tags] == [(t, *a) for t, a in plain.tags]
    assert marked.texts.count(text) == 4
    assert not re.search(r"<script|src=|href=|url\(|@import", html([row(0)]))


def test_an_aggregate_that_may_be_an_id_keeps_every_digit():
    page = Page(html([row(0, aggregates={"best": 2**53 + 1, "top": 2**64 - 2})]))
    assert page.after("Aggregate best") == "last 9007199254740993"
    assert "18446744073709551614" in page.texts


SCALARS = st.floats() | st.integers(-(2**63), 2**64) | st.booleans() | st.none() | st.text()
VALUES = SCALARS | st.lists(SCALARS) | st.dictionaries(st.text(), SCALARS)


@given(st.lists(st.tuples(st.floats(), VALUES), min_size=1, max_size=8))
def test_any_aggregates_are_drawn_inside_their_charts(pairs):
    rows = [row(n, aggregates={"float": a, "any": b}) for n, (a, b) in enumerate(pairs)]
    page = Page(html(rows))
    assert {"Aggregate float", "Aggregate any"} <= {*page.texts}
    places = [float(x) for path in page.paths for x in re.split("[MLVhz ]", path) if x]
    assert all(0 <= place <= 100 for place in places)


def test_a_long_run_has_a_small_page_that_keeps_its_spikes_and_its_recovery():
    rows = [
        row(n, messages=800 if n == 7777 else 0, aggregates={"x": math.inf}) for n in range(10**4)
    ]
    events = [Event(5, "recovery", "lost"), *(Event(n, "snapshot", "saved") for n in range(10**4))]
    text = html(rows, events=events)
    assert len(text) < 100_000
    assert "L77.78 0.0" in Page(text).paths[1]
    assert "lost" in Page(text).texts


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [
        (number, 999.7, "1k"),
        (number, -12_345, "-12.3k"),
        (number, 1e-9, "1e-09"),
        (size, 0, "0 B"),
        (size, 2_500_000, "2.5 MB"),
        (duration, 0.9999, "1 s"),
        (duration, 0.0123, "12.3 ms"),
        (duration, 179.9, "3 min 0 s"),
        (duration, 7500, "2 h 5 min"),
    ],
)
def test_figures_are_short(format, value, text):
    assert format(value) == text


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("low", "high", "label"),
    [
        (1e-9, 1.0, "1e-05"),
        (1e-200, 9e299, "1e+200"),
        (1e-320, 1e299, "1e-400"),
        (1e-320, 1e299, "1e+400"),
    ],
)
def test_values_far_apart_get_a_log_scale(low, high, label):
    page = Page(html([row(0, aggregates={"x": low}), row(1, aggregates={"x": high})]))
    assert {"log scale", label} <= {*page.texts}
