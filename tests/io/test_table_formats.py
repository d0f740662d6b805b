"""Tables whose folders hold deleted rows, made by their own libraries."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from bsp_dask.io.files import find
from tests.io.graphs import edges, save

ROWS = pa.table({"src": [1, 2, 3], "dst": [2, 3, 4], "day": ["a", "a", "b"]})


def delta(folder):
    write_deltalake(folder / "table", ROWS, partition_by="day")
    DeltaTable(folder / "table").delete("src = 1")


def iceberg(folder):
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=folder.as_uri())
    catalog.create_namespace("graphs")
    table = catalog.create_table("graphs.table", ROWS.schema, (folder / "table").as_uri())
    table.append(ROWS)
    table.delete("src = 1")


def hudi(folder):
    """Only its layout, since Hudi has no writer outside of the JVM."""
    save(folder, "hoodie.table.name=table", "table/.hoodie/hoodie.properties")
    pq.write_table(ROWS, save(folder, "", "table/2026/a_0-1-1_20260101.parquet"))


@pytest.fixture(scope="module", params=[delta, iceberg, hudi])
def lake(request, tmp_path_factory):
    """A folder that holds the table, and what the refusal says."""
    folder = tmp_path_factory.mktemp("lake")
    request.param(folder)
    return folder, f"(?i)table is an? {request.param.__name__} table"


def ways_in(folder):
    file = next(folder.glob("table/[!_]*/*.parquet")).relative_to(folder)
    ways = ["", "table/*", "table/*/*.parquet", "**/*.parquet", file.parent, file]
    return ways if (folder / "table/_delta_log").exists() else ["table", *ways]


def test_no_path_leads_to_the_deleted_rows(lake):
    folder, message = lake
    for way in ways_in(folder):
        with pytest.raises(Error, match=message):
            read_graph(folder / way)


def test_no_link_leads_to_them(lake, tmp_path):
    folder, message = lake
    file = folder / ways_in(folder)[-1]
    (tmp_path / "part").symlink_to(file.parent)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/edges").symlink_to(file)
    for way in ("part", "part/*.parquet", "links", "links/edges"):
        with pytest.raises(Error, match=message):
            read_graph(tmp_path / way)


def test_nor_does_an_object_store(lake, s3):
    folder, message = lake
    url = f"{s3[0]}/{folder.name}"
    s3fs.S3FileSystem(**s3[1]).put(str(folder), url, recursive=True)
    for way in ways_in(folder):
        with pytest.raises(Error, match=message):
            read_graph(f"{url}/{way}", storage_options=s3[1])


def test_data_near_a_table_or_a_folder_called_metadata_is_read(lake, tmp_path):
    save(tmp_path, "{}", "metadata/edges.metadata.json")
    pq.write_table(ROWS, save(tmp_path, "", "data/edges.parquet"))
    for path in (tmp_path / "data", lake[0] / "table/../.." / tmp_path.name / "data"):
        assert edges(read_graph(path)) == [(1, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize("way", ["", "/*/*.parquet", "/**/*.parquet"])
def test_looking_for_a_log_takes_no_request_for_each_folder(s3, monkeypatch, way):
    url, fs = f"{s3[0]}/many-folders", s3fs.S3FileSystem(**s3[1])
    fs.pipe({f"{url}/day={n}/a.parquet": b"PAR1" for n in range(30)})
    requests, call = [], s3fs.S3FileSystem._call_s3

    def counted(self, method, *args, **options):
        requests.append(options.get("Key") or options.get("Prefix") or "")
        return call(self, method, *args, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    assert len(find(url + way, s3[1])) == 30
    assert 0 < sum("_delta_log" in key for key in requests) <= 4


@pytest.mark.parametrize("way", ["", "out", "out/day=a", "out/*/*.csv"])
def test_only_the_committed_files_of_a_spark_stream_are_read(tmp_path, way):
    """Only its layout, since Spark needs the JVM. The batch of part 3 failed."""
    for n in (1, 2, 3):
        save(tmp_path, f"src,dst\n{n},9\n", f"out/day=a/part-{n}.csv")
    for batch, n in {"8": 1, "9.compact": 1, "10": 2, ".11.tmp": 3}.items():
        entry = {"path": f"hdfs://old/out/day=a/part-{n}.csv", "isDir": False, "action": "add"}
        save(tmp_path, f"v1\n{json.dumps(entry)}", f"out/_spark_metadata/{batch}")
    assert edges(read_graph(tmp_path / way)) == [(1, 9), (2, 9)]
    assert edges(read_graph(tmp_path / "out/day=a/part-3.csv")) == [(3, 9)]
