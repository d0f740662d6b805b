import os
from datetime import datetime
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from bsp_dask.io.files import find
from bsp_dask.io.guess import Guess
from bsp_dask.io.parquet import source as parquet
from bsp_dask.io.selection import EdgeRequest
from tests.io.graphs import edges, ids, save


def store(path, row_group_size=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)
    return path


def spoil(path, group, column):
    """Overwrite one column of one row group, so that reading it would fail."""
    chunk = pq.read_metadata(path).row_group(group).column(column)
    with path.open("rb+") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)


def test_a_folder_as_spark_leaves_it(tmp_path, scheduler):
    store(tmp_path / "day=1/part-0.parquet", src=pa.array([1], "int32"), dst=pa.array([2], "int8"))
    store(tmp_path / "day=2/part-0.parquet", dst=[2**40], src=[2])
    store(tmp_path / "_temporary/0/part-9.parquet", src=[8], dst=[9])
    save(tmp_path, "", "_SUCCESS")
    save(tmp_path, "crc", "day=1/.part-0.parquet.crc")
    assert edges(read_graph(tmp_path)) == [(1, 2), (2, 2**40)]
    assert edges(read_graph(tmp_path / "day=*", filters="day>1")) == [(2, 2**40)]
    assert sorted(read_graph(tmp_path, columns=["day"]).edges.compute()["day"]) == [1, 2]


def test_an_end_may_be_a_folder_name(tmp_path):
    rows = "select * from (values ('007', 'a'), ('7', 'b'), ('x/y z', 'c')) t(src, dst)"
    duckdb.sql(f"copy ({rows}) to '{tmp_path}/e' (format parquet, partition_by src)")
    assert edges(read_graph(tmp_path / "e")) == [("007", "a"), ("7", "b"), ("x/y z", "c")]


def test_dictionary_ids_and_decimal_weights(tmp_path):
    names = pa.array(["a", "b"]).dictionary_encode()
    path = store(tmp_path / "e", Source=names, Target=["b", "c"], Weight=[Decimal("0.5")] * 2)
    assert edges(read_graph(path)) == [("a", "b", 0.5), ("b", "c", 0.5)]
    assert edges(read_graph(path, filters="Source==b")) == [("b", "c", 0.5)]


def test_the_index_that_pandas_adds_is_no_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3], "b": [2, 3, 4]}, index=[9, 3, 4]).to_parquet(tmp_path / "e")
    assert edges(read_graph(tmp_path / "e")) == [(1, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize(
    "index", [range(1, 4), range(10, -11, -10), range(2**62, 2**62 + 3)], ids=str
)
def test_a_range_index_with_a_name_is_a_column(tmp_path, index):
    frame = pd.DataFrame({"dst": [2, 3, 4], "km": [50, 60, 70]}, pd.RangeIndex(index, name="src"))
    frame.to_parquet(tmp_path / "e", row_group_size=2)
    assert "src" not in pq.read_schema(tmp_path / "e").names
    rows = list(zip(index, [2, 3, 4]))
    assert edges(read_graph(tmp_path / "e")) == sorted(rows)
    assert edges(read_graph(tmp_path / "e", filters="km>60")) == rows[2:]
    assert edges(read_graph(tmp_path / "e", filters=f"src=={index[1]}")) == rows[1:2]


@pytest.mark.parametrize("columns", [{}, {"age": [30, 40, 50]}])
def test_the_ids_of_vertices_may_be_a_range_index(tmp_path, columns):
    listed = pd.DataFrame(columns, pd.RangeIndex(1, 6, 2, name="id"))
    listed.to_parquet(tmp_path / "v")
    graph = read_graph(store(tmp_path / "e", src=[1], dst=[3]), vertices=tmp_path / "v")
    assert graph.vertices.compute().to_dict("index") == listed.to_dict("index")


def test_a_range_index_that_was_lost_on_writing_is_refused_only_if_needed(tmp_path):
    frame = pd.DataFrame({"a": [7, 8, 9], "dst": [2, 3, 4], "day": [1, 2, 1]})
    frame.rename_axis("src").to_parquet(tmp_path / "e", partition_cols=["day"])
    with pytest.raises(Error, match=r"lost the values of 'src'.*reset_index"):
        read_graph(tmp_path / "e")
    assert edges(read_graph(tmp_path / "e", src="a", columns="all")) == [(7, 2), (8, 3), (9, 4)]


def test_the_index_that_dask_adds_is_no_column(tmp_path):
    dd.from_pandas(pd.DataFrame({"a": [1, 2, 3], "b": [2, 3, 4]}), 2).to_parquet(tmp_path / "e")
    assert edges(read_graph(tmp_path / "e")) == [(1, 2), (2, 3), (3, 4)]


def test_int96_reaches_the_year_9999(tmp_path):
    until = [datetime(9999, 12, 31), datetime(2020, 1, 1)]
    table = pa.table({"src": [1, 2], "dst": [0, 0], "until": until})
    pq.write_table(table, tmp_path / "e", use_deprecated_int96_timestamps=True)
    assert edges(read_graph(tmp_path / "e", filters="until>2026-01-01")) == [(1, 0)]
    graph = read_graph(tmp_path / "e", columns="until")
    assert graph.edges.compute()["until"].tolist() == until
    assert edges(graph.filter_edges("until > '2026-01-01'")) == [(1, 0)]


@pytest.mark.parametrize("filters", [None, "score>0.5", "kind==road"])
def test_a_file_without_rows_adds_nothing_whatever_its_types(tmp_path, filters):
    names = ["src", "dst", "score", "kind"]
    store(tmp_path / "e/a.parquet", **dict.fromkeys(names, pa.nulls(0)))
    assert read_graph(tmp_path / "e/a.parquet", filters=filters, columns="all").num_edges == 0
    pd.DataFrame(dict.fromkeys(names, ())).to_parquet(tmp_path / "e/b.parquet")
    pl.DataFrame().write_parquet(tmp_path / "e/c.parquet")
    store(tmp_path / "e/d.parquet", src=["a"], dst=["b"], score=[0.9], kind=["road"])
    assert edges(read_graph(tmp_path / "e", filters=filters, columns="all")) == [("a", "b")]


def test_each_file_is_filtered_in_its_own_types(tmp_path):
    scores = [pa.array([0.9, 0.5], "float32"), [0.9, 0.5], [Decimal("0.9"), None], [1, 0]]
    for n, score in enumerate([*scores, pa.nulls(2)]):
        store(tmp_path / f"{n}.parquet", src=[n, n], dst=[0, 1], score=score)
    assert edges(read_graph(tmp_path, filters="score>=0.9")) == [(n, 0) for n in range(4)]


def test_a_folder_above_the_path_is_a_column_where_it_is_meant(tmp_path):
    table = tmp_path / "source=web/weight=none"
    path = store(table / "day=1/src=7/a.parquet", dst=[2], km=[50])
    store(table / "day=2/src=8/a.parquet", dst=[3], km=[60])
    for part in (path, path.parent, table / "day=1", table / "day=1/src=7/*.parquet"):
        assert edges(read_graph(part)) == edges(read_graph(part, filters="day==1")) == [(7, 2)]
    assert read_graph(path, columns="day").edges.compute()["day"].tolist() == [1]
    plain = read_graph(store(table / "b.parquet", a=[1], b=[2]), columns="all")
    assert plain.edges.compute().to_dict("list") == {"src": [1], "dst": [2]}


def test_a_folder_of_digits_is_a_string_id_beside_strings(tmp_path):
    store(tmp_path / "src=7/a.parquet", dst=["x"])
    assert edges(read_graph(tmp_path)) == [("7", "x")]


def test_a_file_that_is_replaced_after_its_footer_was_read_is_refused(tmp_path):
    path = store(tmp_path / "e", 2, src=range(4), dst=range(4))
    (piece,) = parquet.ParquetSource(find(path), EdgeRequest()).pieces(1, Guess())
    store(path, 2, src=range(4), dst=range(4))
    assert len(piece()) == 4
    store(path, 3, src=range(9), dst=range(9))
    with pytest.raises(Error, match="input changed"):
        piece()


@pytest.mark.parametrize(
    ("values", "filters"),
    [
        (["a", "é"], "x>b"),
        (["a", "b"], "x in (b, c)"),
        ([1, 2], "x!=1"),
        ([None, 2.0], "x<5"),
        ([False, True], "x==true"),
        ([Decimal("-0.12"), Decimal("0.13")], "x>0.125"),
        (pa.array([1, 2**63], "uint64"), "x>5"),
        (pa.array([0, 1], pa.date32()), "x>=1970-01-01T12:00"),
        (pa.array([0, 1], pa.timestamp("s", "UTC")), "x>1970-01-01"),
    ],
)
def test_statistics_of_every_type_rule_out_row_groups(tmp_path, values, filters):
    path = store(tmp_path / "e.parquet", 1, src=[1, 2], dst=[2, 3], x=values)
    spoil(path, group=0, column=0)
    assert edges(read_graph(path, filters=filters)) == [(2, 3)]


def test_only_the_needed_columns_and_row_groups_are_read(tmp_path):
    path = store(
        tmp_path / "e.parquet", 1, src=[1, 2], dst=[2, 3], score=[0.1, 0.9], note=["x", "y"]
    )
    spoil(path, group=0, column=0)
    spoil(path, group=1, column=3)
    assert edges(read_graph(path, filters="score>=0.9")) == [(2, 3)]
    with pytest.raises(Error, match="Cannot read"):
        read_graph(path)


def test_large_files_are_split_and_small_ones_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "FEWEST_ROWS", 1)
    store(tmp_path / "a.parquet", 10, src=range(60), dst=range(60))
    for n in range(10):
        store(tmp_path / f"b{n}.parquet", src=[0, 0], dst=[n, n])
    pieces = parquet.ParquetSource(find(tmp_path), EdgeRequest()).pieces(4, Guess())
    assert [len(piece()) for piece in pieces] == [20, 20, 20, 20]


def test_vertices_come_from_a_path_or_a_frame(tmp_path):
    path = store(tmp_path / "e.parquet", src=["1"], dst=["2"])
    listed = store(tmp_path / "v.parquet", ID=["1", "2", "3"], side=[0, 1, 1])
    frame = dd.read_parquet(listed).rename(columns={"ID": "id"})
    for vertices in (listed, frame, save(tmp_path, "id,side\n1,0\n2,1\n3,1\n")):
        graph = read_graph(path, vertices=vertices)
        assert graph.vertices.compute()["side"].to_dict() == {"1": 0, "2": 1, "3": 1}


def test_a_filter_may_leave_no_edge(tmp_path):
    path = store(tmp_path / "e", src=[1], dst=[2])
    graph = read_graph(path, filters="src>5", vertices=pd.DataFrame({"id": [1, 2]}))
    assert (graph.num_edges, ids(graph)) == (0, [1, 2])


def test_a_name_with_brackets_is_no_glob(tmp_path):
    store(tmp_path / "edges [old]/a [1].parquet", src=[1], dst=[2])
    assert edges(read_graph(tmp_path / "edges [old]")) == [(1, 2)]


def test_links_are_followed_to_files(tmp_path):
    (tmp_path / "e").mkdir()
    (tmp_path / "e/a").symlink_to(store(tmp_path / "real", src=[1], dst=[2]))
    assert edges(read_graph(tmp_path / "e")) == [(1, 2)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.parquet", b"", r"b\.parquet is not Parquet, or is cut short"),
        ("README", b"Edges.", "README is not Parquet"),
        ("_delta_log/0.json", b"{}", "Delta table"),
    ],
)
def test_a_folder_with_something_amiss_is_refused(tmp_path, name, content, message):
    store(tmp_path / "a.parquet", src=[1], dst=[2])
    save(tmp_path, content, name)
    with pytest.raises(Error, match=message):
        read_graph(tmp_path)


def test_a_weight_that_only_some_parts_have_is_refused(tmp_path):
    store(tmp_path / "a.parquet", src=[1], dst=[2])
    store(tmp_path / "b.parquet", src=[1], dst=[2], weight=[3])
    with pytest.raises(Error, match=r"b\.parquet has the columns"):
        read_graph(tmp_path)


def test_mistakes_are_named(tmp_path):
    path = store(tmp_path / "e", **{"from": [1, None], "to": [2, 3]})
    os.mkfifo(tmp_path / "pipe")
    for arguments, message in [
        ({"path": path}, "from"),
        ({"path": path, "weight": "km"}, r"no column 'km'.*--weight(?s:.*)0: from"),
        ({"path": tmp_path / "absent"}, "absent"),
        ({"path": tmp_path / "*.csv"}, "no such file"),
        ({"path": tmp_path / "pipe"}, "is a pipe"),
        ({"path": "nosuch://x"}, "nosuch"),
    ]:
        with pytest.raises(Error, match=message):
            read_graph(**arguments)


def test_reading_from_an_object_store(tmp_path, s3, scheduler):
    url, options = f"{s3[0]}/read-{scheduler}", s3[1]
    fs = s3fs.S3FileSystem(**options)
    fs.pipe(f"{url}/e/day=1/a", store(tmp_path / "a", src=[1], dst=[2]).read_bytes())
    fs.pipe(f"{url}/e/day=2/a", store(tmp_path / "a", src=[2], dst=[3]).read_bytes())
    fs.pipe(f"{url}/e/_SUCCESS", b"")
    fs.pipe(f"{url}/v.csv", b"id\n1\n2\n3\n4\n")
    graph = read_graph(f"{url}/e/", vertices=f"{url}/*.csv", storage_options=options)
    assert (edges(graph), ids(graph)) == ([(1, 2), (2, 3)], [1, 2, 3, 4])
    with pytest.raises(Error, match="no such file"):
        read_graph(f"{url}/absent", storage_options=options)
