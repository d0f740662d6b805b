import os
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs

from bsp_dask.errors import Error
from bsp_dask.io import parquet, read_graph
from bsp_dask.io.files import find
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
    pieces = parquet.ParquetSource(find(tmp_path), EdgeRequest()).pieces(cores=4)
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
