import datetime
import os
import signal
import uuid
from decimal import Decimal

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import bsp_dask as bsp
from bsp_dask.io.write import delta
from tests.processes import forkserver


def result(value, npartitions=3):
    frame = pd.DataFrame({"rank": [value] * 6}, pd.RangeIndex(6, name="id"))
    return dd.from_pandas(frame, npartitions)


def write(frame, path, **options):
    return bsp.write(frame, path, format="delta", **options)


def opened(url, options=None):
    theirs = options and {
        "endpoint_url": options["endpoint_url"],
        "access_key_id": options["key"],
        "secret_access_key": options["secret"],
        "region": "us-east-1",
        "allow_http": "true",
    }
    return DeltaTable(url, storage_options=theirs)


def ranks(url, options=None):
    return opened(url, options).to_pyarrow_dataset().to_table()["rank"].to_pylist()


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    if request.param == "disk":
        return str(tmp_path / "my result"), None
    bucket, options = request.getfixturevalue("s3")
    return f"{bucket}/{tmp_path.name}/out", options


def test_each_partition_is_a_file_and_each_write_one_commit(place, client):
    url, options = place
    assert write(result(1.0), url, storage_options=options).rows == 6
    assert (opened(*place).version(), len(opened(*place).file_uris())) == (0, 3)
    with pytest.raises(bsp.Error, match="overwrite=True"):
        bsp.check_output(url, format="delta", storage_options=options)
    write(result("text", 2), url, overwrite=True, storage_options=options)
    assert (opened(*place).version(), ranks(*place)) == (1, ["text"] * 6)


def test_an_overwrite_may_need_a_new_table_feature(tmp_path):
    moment = datetime.datetime(2026, 1, 1)
    for version, value in enumerate([1.0, moment, 2.0]):
        write(result(value), tmp_path, overwrite=True)
        assert (opened(tmp_path).version(), ranks(tmp_path)) == (version, [value] * 6)


def test_types_that_delta_lacks_keep_their_values(tmp_path):
    name, moment = uuid.uuid4(), pd.Timestamp("2026-01-01 12:00", tz="Europe/Paris").as_unit("ns")
    frame = pd.DataFrame(
        {
            "id": pd.arrays.ArrowExtensionArray(pa.array([name.bytes], pa.uuid())),
            "big": pd.array([2**64 - 1], "uint64"),
            "small": pd.array([255], "uint8"),
            "kind": pd.Categorical(["a"]),
            "at": [moment],
            "path": pd.arrays.ArrowExtensionArray(pa.array([[2**63]], pa.list_(pa.uint64()))),
            "nothing": [None],
        }
    )
    write(frame, tmp_path)
    (row,) = opened(tmp_path).to_pyarrow_dataset().to_table().to_pylist()
    assert [*row.values()] == [name.bytes, Decimal(2**64 - 1), 255, "a", moment, [2**63], None]


def test_a_result_without_rows_is_a_table_with_its_columns(tmp_path):
    assert write(result(1.0).query("rank > 1"), tmp_path / "out").rows == 0
    assert ranks(tmp_path / "out") == []


@pytest.mark.parametrize("value", [pd.Timedelta(1, "s"), pd.Timestamp(1)])
def test_a_failed_write_changes_nothing(tmp_path, value):
    write(result(1.0), tmp_path / "old")
    for name in ("old", "new"):
        with pytest.raises(bsp.Error, match="Column 'rank'"):
            write(result(value), tmp_path / name, overwrite=True)
    assert os.listdir(tmp_path) == ["old"]
    assert (opened(tmp_path / "old").version(), ranks(tmp_path / "old")) == (0, [1.0] * 6)


def write_until_the_commit(url, options):
    delta.commit = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
    write(result(9.0), url, overwrite=True, storage_options=options)


def test_a_killed_write_publishes_nothing_and_can_be_repeated(place):
    url, options = place

    def kill():
        process = forkserver.Process(target=write_until_the_commit, args=place)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL

    kill()
    with pytest.raises(bsp.Error, match=r"no such file|no write to it has finished"):
        bsp.read_graph(url, storage_options=options)
    write(result(1.0), url, storage_options=options)
    kill()
    assert ranks(*place) == [1.0] * 6


def test_only_our_own_result_is_overwritten(tmp_path):
    rows = pa.table({"id": [7], "rank": [7.0]})
    write_deltalake(tmp_path / "theirs", rows)
    for name in ("appended", "read", "compacted"):
        write(result(1.0), tmp_path / name)
    write_deltalake(tmp_path / "appended", rows, mode="append")
    write(pd.DataFrame({"src": [1], "dst": [2]}), tmp_path / "edges")
    bsp.read_graph(tmp_path / "edges", vertices=tmp_path / "read")
    bsp.write(result(1.0), tmp_path / "parquet")
    for name, message in {
        "theirs": "no result of bsp-dask",
        "appended": "no result of bsp-dask",
        "read": "A graph was read",
        "parquet": "other things than a Delta table",
        "out.csv": "is a folder",
    }.items():
        with pytest.raises(bsp.Error, match=message):
            write(result(2.0), tmp_path / name, overwrite=True)
    ours = tmp_path / "compacted"
    with pytest.raises(bsp.Error, match="overlaps"):
        write(result(2.0), ours, overwrite=True, inputs=[["a.csv", ours], None])
    with pytest.raises(bsp.Error, match="format='delta'"):
        bsp.write(result(2.0), ours, overwrite=True)
    opened(ours).optimize.compact()
    write(result(2.0), ours, overwrite=True)
    assert ranks(ours) == [2.0] * 6


def test_rows_that_arrive_during_the_write_are_kept(tmp_path):
    def append(frame):
        write_deltalake(tmp_path, pa.table({"id": [7], "rank": [7.0]}), mode="append")
        return frame

    write(result(1.0), tmp_path)
    frame = result(2.0, 1)
    with pytest.raises(bsp.Error, match="Another job"):
        write(frame.map_partitions(append, meta=frame), tmp_path, overwrite=True)
    assert sorted(ranks(tmp_path)) == [1.0] * 6 + [7.0]


def test_a_format_or_store_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(bsp.Error, match="only 'delta'"):
        bsp.check_output(tmp_path, format="csv")
    with pytest.raises(bsp.Error, match="cannot reach memory://"):
        bsp.check_output("memory://results/out", format="delta")
