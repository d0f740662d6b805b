import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from tests.io.graphs import edges, read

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
