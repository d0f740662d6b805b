from collections import Counter
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsp_dask.cli.jobs import Result
from bsp_dask.cli.summary import summarize
from bsp_dask.cli.terminal import escaped
from tests.cli.support import rows


def summary_of(name, values, npartitions=2, dtype=None):
    frame = pd.DataFrame({name: values}, dtype=dtype).rename_axis("id")
    (summary,) = summarize(Result(dd.from_pandas(frame, npartitions), [name]), [])
    return summary


@settings(max_examples=12)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=60), st.integers(1, 5))
def test_the_top_rows_do_not_depend_on_partitions_and_ties_go_to_the_smaller_id(values, count):
    groups = summary_of("component", values, count)
    sizes = sorted(Counter(values).items(), key=lambda item: (-item[1], item[0]))
    assert groups.headline.startswith(f"{len(sizes)} component")
    assert [*groups.table.itertuples(index=False)] == sizes[:10]
    ranked = sorted(enumerate(values), key=lambda item: -item[1])
    assert [*summary_of("core", values, count).table.itertuples(index=False)] == ranked[:10]


@pytest.mark.parametrize(
    ("name", "values", "dtype", "headline"),
    [
        ("distance", [0, 1.5, float("inf")], None, "Reached 2 of 3 vertices, whose distances sum"),
        ("depth", [None, None, 0, 4], "Int64", "Reached 2 of 4 vertices, whose depths sum to 4."),
        ("triangles", [1, 1, 1, 0], None, "1 triangle."),
        ("clustering", [1, 0.5, 0], None, "3 vertices, with a mean clustering of 0.5."),
        ("community", ["a", "b", "a"], None, "2 communities."),
        ("partner", [1, 0, None], "Int64", "Matched 2 of 3 vertices."),
        ("distance", ["near", "far"], None, "2 vertices."),
        ("component", [1.5, None], None, "2 vertices."),
        ("unknown", range(11), None, "11 vertices. The first 10:"),
    ],
)
def test_the_headline_suits_the_column(name, values, dtype, headline):
    assert summary_of(name, values, dtype=dtype).headline.startswith(headline)


@pytest.mark.parametrize("name", ["betweenness", "closeness", "harmonic", "eigenvector", "katz"])
def test_the_highest_scores_are_listed(name):
    summary = summary_of(name, [id / 12 for id in range(12)])
    assert summary.headline == "Ranked 12 vertices. Highest:"
    assert [*summary.table["id"]] == [*range(11, 1, -1)]


def test_hubs_and_authorities_are_each_ranked():
    frame = pd.DataFrame({"hub": [0.2, 0.8, 0], "authority": [0.4, 0, 0.6]}).rename_axis("id")
    hubs, authorities = summarize(Result(dd.from_pandas(frame, 2), [*frame]), [])
    assert ([*hubs.table["id"]], [*authorities.table["id"]]) == ([1, 0, 2], [2, 0, 1])
    assert authorities.headline == "Ranked 3 vertices by authority score. Highest:"


@pytest.mark.parametrize("line", ["run pagerank", "run connected-components", "info"])
def test_a_filter_may_leave_no_edge(cli, line):
    Path("scored.csv").write_text("src,dst,score\n1,2,0\n")
    assert " 0 " in " " + cli(f"{line} scored.csv --where score>1").stdout


def test_ids_stay_text_in_the_terminal(cli, refused, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    ids = ["[bold]a[/red]", ":smile:", "\x1b]0;title\x07", "two\nlines\r", "\u202eevil", "é中"]
    pd.DataFrame({"src": ids, "dst": "hub"}).to_parquet("odd.parquet")
    printed = [row[0] for row in rows(cli("run pagerank odd.parquet").stdout)[3:]]
    expected = [r"\x1b]0;title\x07", ":smile:", "[bold]a[/red]", r"two\nlines\r", "é中"]
    assert printed == [*expected, r"\u202eevil"]
    assert r"[b]\x1b[2J" in refused("info", "[b]\x1b[2J")


@given(st.text())
def test_escaped_text_is_printable(text):
    assert escaped(text).isprintable()
    assert escaped(text) == text or not text.isprintable()
