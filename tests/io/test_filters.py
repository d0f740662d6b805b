from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bsp_dask import Graph
from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from tests.io.graphs import edges, read, save

BIG = 2**53


@pytest.fixture(params=["csv", "parquet"])
def path(request, tmp_path):
    frame = pd.DataFrame(
        {
            "src": [1, 2, 3, 4],
            "dst": [0, 0, 0, 0],
            "score": [0.5, 0.9, 10.0, None],
            "the kind": ["road", "rail", "New York", None],
            "time": [BIG, BIG + 1, 9, 10],
        }
    )
    getattr(frame, f"to_{request.param}")(tmp_path / "edges", index=False)
    return tmp_path / "edges"


@pytest.mark.parametrize(
    ("filters", "sources"),
    [
        ("score>=0.9", [2, 3]),
        (" SCORE < 2 ", [1, 2]),
        ("src>2.5", [3, 4]),
        (f"time=={BIG + 1}", [2]),
        ("the kind == 'New York'", [3]),
        ("the kind!=road", [2, 3]),
        ("the kind in (road, 'New York')", [1, 3]),
        ("the kind not in (road)", [2, 3]),
        (["score>0.6", "src!=3"], [2]),
        (("score", ">=", 0.9), [2, 3]),
        ([("src", "in", {1, 4})], [1, 4]),
        ([[("src", "=", 1)], [("score", ">", 0.6), ("time", "<", 10)]], [1, 3]),
    ],
)
def test_a_filter_keeps_the_same_rows_of_text_and_parquet(path, filters, sources):
    assert [src for src, _ in edges(read_graph(path, filters=filters))] == sources


@pytest.mark.parametrize(
    "filters",
    ["score", "score>1 and src<2", "score>abs(-1)", "score=>1", "nope>1", ("score", "~", 1), 5],
)
def test_anything_else_is_refused(path, filters):
    with pytest.raises(Error, match="--where"):
        read_graph(path, filters=filters)


def test_text_is_never_ordered_as_if_it_were_a_number(path):
    with pytest.raises(Error, match="the kind"):
        read_graph(path, filters="the kind>5")


def test_a_row_that_is_filtered_out_may_lack_an_end(tmp_path):
    assert edges(read(tmp_path, "src,dst,ok\n1,2,y\n3,,n\n", filters="ok=y")) == [(1, 2)]


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("filters", ["ok==true", ("ok", "==", True), "ok!=FALSE", "n>=09"])
def test_booleans_and_padded_numbers_filter_alike_in_text_and_parquet(tmp_path, form, filters):
    frame = pd.DataFrame({"src": [1, 2, 3], "dst": 0, "ok": [True, False, True], "n": [9, 2, 10]})
    getattr(frame, f"to_{form}")(tmp_path / "edges", index=False)
    assert read_graph(tmp_path / "edges", filters=filters).edges["src"].compute().tolist() == [1, 3]


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("filters", ["s!=1", "s not in (1)"])
def test_nan_passes_nothing_whatever_the_row_groups(tmp_path, rows, filters):
    table = pa.table({"src": [1, 2, 3], "dst": [0, 0, 0], "s": [1, float("nan"), 2]})
    pq.write_table(table, tmp_path / "edges", row_group_size=rows)
    assert read_graph(tmp_path / "edges", filters=filters).edges["src"].compute().tolist() == [3]


def sources(graph):
    return [edge[0] for edge in edges(graph)]


DAYS = [date(2026, 1, 1), date(2026, 1, 2)]
CENTS = pa.array([Decimal("0.12"), Decimal("0.13")], pa.decimal128(3, 2))


@pytest.mark.parametrize(
    ("values", "condition", "rows"),
    [
        (pa.array([0.9, 0.5], "float32"), "x >= 0.9", [0]),
        (pa.array([0.9, np.inf], "float32"), "x > 1e300", [1]),
        ([0.0, -0.0, 1.0], "x in (0.0, 5)", [0, 1]),
        ([0.0, -0.0, 1.0], "x in (0.0)", [0, 1]),
        ([1.0, np.nan, None, 2.0], "x not in (1, 3)", [3]),
        (DAYS, "x >= '2026-01-01 12:00'", [1]),
        (DAYS, "x != '2026-01-01 12:00'", [0, 1]),
        (CENTS, "x > 0.125", [1]),
        (CENTS, "x == 0.125", []),
        (CENTS, "x < 100", [0, 1]),
        ([Decimal("0.1234567890123456789"), Decimal(1)], "x == 0.1234567890123456789", [0]),
        (pa.array([-128, 127], "int8"), "x > -1000", [0, 1]),
        (pa.array([0, 2**64 - 1], "uint64"), f"x not in (-1, {2**64 - 2})", [0, 1]),
        ([BIG, BIG + 1], f"x > {BIG}.5", [1]),
        (pa.array([0, 1], pa.timestamp("ns", "UTC")), "x > '1970-01-01'", [1]),
        (pa.array([0, 1], pa.timestamp("ns")), "x < '9999-12-31'", [0, 1]),
        (pa.array([0, 1], pa.timestamp("ms", "Asia/Tokyo")), "x == '1970-01-01'", [0]),
        (pa.array([0, 1], pa.timestamp("ms")), "x == '1970-01-01T01:00+01:00'", [0]),
        ([time(9), time(13)], "x > '12:00'", [1]),
        ([timedelta(hours=1), timedelta(days=1)], "x > '90min'", [1]),
        (pa.array(["a", "b", None], pa.string_view()), "x not in ('a', 'c')", [1]),
        (pa.array(["b", "a"]).dictionary_encode(), "x > 'a'", [0]),
        (["02", "9", "10", None], "x >= 9", [1, 2]),
        (["02", "2", "two"], "x == 2", [0, 1]),
        (["02", "2", "two"], "x == '2'", [1]),
        ([str(10**30), str(10**30 + 1)], f"x == {10**30}", [0]),
        ([True, False, None], "x != True", [1]),
        ([b"a", b"b"], "x == 'b'", [1]),
        (pa.array([bytes(16), b"1" * 16], pa.uuid()), f"x == '{UUID(int=0)}'", [0]),
        (pa.nulls(2), "x != 1", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_filter_and_a_query_keep_the_same_rows(tmp_path, values, condition, rows):
    table = pa.table({"src": range(len(values)), "dst": [0] * len(values), "x": values})
    pq.write_table(table, tmp_path / "e", row_group_size=1)
    assert sources(read_graph(tmp_path / "e", filters=condition, columns="x")) == rows
    assert sources(read_graph(tmp_path / "e", columns="x").filter_edges(condition)) == rows


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("folders", "filters", "rows"),
    [
        (["02", "09", "10"], "x>=9", [1, 2]),
        (["02", "09", "10"], ("x", "in", [2, 10]), [0, 2]),
        (["2", "9", "10"], "x==02", [0]),
        (["2", "9", "__HIVE_DEFAULT_PARTITION__"], "x!=2", [1]),
        (["2", "9", "NULL"], "x!=2", [1]),
        (["0.5", "10.0", "nan"], "x!=0.5", [1]),
        (["True", "False"], "x==true", [0]),
        (DAYS, ("x", ">=", datetime(2026, 1, 1, 12, tzinfo=UTC)), [1]),
        (["2026-01-01 00%3A00%3A00", "2026-01-01 13%3A00%3A00"], "x>2026-01-01", [1]),
    ],
)
def test_a_folder_compares_as_what_it_stands_for(tmp_path, form, folders, filters, rows):
    for n, folder in enumerate(folders):
        path = save(tmp_path, "", f"x={folder}/e.{form}")
        getattr(pd.DataFrame({"src": [n], "dst": 0}), f"to_{form}")(path, index=False)
    assert sources(read_graph(tmp_path, filters=filters)) == rows


def test_times_in_text_compare_as_times(tmp_path):
    text = "src,dst,t\n0,0,2026-01-01 13:00:00\n1,0,2026-01-01T13:00+02:00\n2,0,9999-12-31\n3,0,\n"
    assert sources(read(tmp_path, text, filters="t>2026-01-01T12:00")) == [0, 2]


@pytest.mark.parametrize("day", ["NA", "5/1/2025"])
def test_text_is_never_ordered_as_if_it_were_a_date(tmp_path, day):
    with pytest.raises(Error, match=f"holds '{day}', which is not a date"):
        read(tmp_path, f"src,dst,day\n1,2,{day}\n2,3,2026-03-02\n", filters="day>2026-01-01")


def test_times_as_bigquery_exports_them_compare_with_a_date(tmp_path):
    text = "src,dst,at\n1,2,2025-01-05 10:00:00 UTC\n2,3,2026-03-02 10:00:00 UTC\n"
    assert edges(read(tmp_path, text, filters="at>=2026-01-01")) == [(2, 3)]


def test_no_error_advises_comparing_numbers_as_text(tmp_path):
    pq.write_table(pa.table({"src": [1, 2], "dst": [0, 0], "x": ["10", "n/a"]}), tmp_path / "e")
    with pytest.raises(Error, match="holds 'n/a', which is not a number") as error:
        read_graph(tmp_path / "e", filters="x>=9")
    assert "quote" not in str(error.value).lower()


@pytest.mark.parametrize(
    "weights",
    [
        pa.array([0.9, 0.7, 0.5], "float32"),
        pa.array(map(Decimal, ["0.9", "0.7", "0.5"]), pa.decimal128(10, 2)),
        pa.array(map(Decimal, ["0.9", "0.7", "0.5"]), pa.decimal128(38, 30)),
    ],
    ids=lambda weights: str(weights.type),
)
def test_a_threshold_holds_after_the_column_became_the_weight(tmp_path, weights):
    pq.write_table(pa.table({"src": [0, 1, 2], "dst": [3, 3, 3], "w": weights}), tmp_path / "e")
    loaded = read_graph(tmp_path / "e", weight="w")
    for graph in (loaded, loaded.filter_edges("weight > 0").to_undirected()):
        assert sources(graph.filter_edges("weight >= 0.9")) == [0]
        assert sources(graph.filter_edges("weight in [0.7, 0.5]")) == [1, 2]
        assert sources(graph.filter_edges(lambda edges: edges["weight"] >= 0.7)) == [0, 1]


@pytest.fixture(scope="module")
def gaps():
    columns = {"x": [1.0, 2.0, np.nan], "a name": ["a&b", "c", None], "ok": [True, False, None]}
    return Graph(pd.DataFrame({"src": [0, 1, 2], "dst": [1, 1, 0], **columns}))


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("~(x == 1)", [1]),
        ("not x > 1", [0]),
        ("~ok", [1]),
        ("x != dst", [1]),
        ("not x * 2 > 2", [0]),
        ("~x.isin([1])", [1]),
        ("~x.between(2, 3)", [0]),
        ("~`a name`.str.startswith('a')", [1]),
        ("`a name`.str.count('c') == 0", [0]),
        ("`a name` != 'a&b'", [1]),
        ("x > 1 | src == 2", [1, 2]),
        ("not (x > 1 & src < 2)", [0, 2]),
        ("x.isna() or x < 2", [0, 2]),
        ("x.fillna(5) != 1", [1, 2]),
        ("0 < x <= 1 and True", [0]),
        ("x not in [1, None]", []),
        ("src in [dst, 2]", [1, 2]),
        ("0 in [src, dst]", [0, 2]),
        ("[1, 3] == x", [0]),
        ("abs(-x) < 3 / 2 and x > -inf", [0]),
    ],
)
def test_a_query_has_the_syntax_of_pandas_and_the_nulls_of_sql(gaps, query, rows):
    assert sources(gaps.filter_edges(query)) == rows


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("x > x.mean()", "`mean` looks at other rows"),
        ("src in dst", "`in dst` looks at other rows"),
        ("x != None", "notna"),
        ("x > 'high'", "cannot compare 'x', of type double, with 'high'"),
    ],
)
def test_a_query_without_one_answer_is_refused(gaps, query, message):
    with pytest.raises(Error, match=message):
        gaps.filter_edges(query)


@pytest.mark.parametrize(
    "condition",
    ["score > 0.9", "abs(`score`) > 0.9", lambda e: e["score"] > 0.9, lambda e: e.score > 0.9],
)
def test_a_condition_on_a_column_that_merging_left_out_names_the_remedy(condition):
    graph = Graph(
        pd.DataFrame({"src": [1, 2], "dst": [2, 1], "score": [0.95, 0.2]}), directed=False
    )
    with pytest.raises(Error, match="duplicates="):
        graph.filter_edges(condition)
