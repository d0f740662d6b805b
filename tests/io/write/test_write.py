import csv
import math
import os
import random
import resource
import signal
import sys

import dask
import dask.dataframe as dd
import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bsp_dask.errors import Error
from bsp_dask.io import check_output, read_graph, write
from bsp_dask.io.write import atomic as output
from bsp_dask.io.write import staging, workspace
from tests.io.graphs import save
from tests.processes import forkserver


def result(rows, npartitions=2):
    frame = pd.DataFrame({"rank": [float(rows)] * rows}, pd.RangeIndex(rows, name="id"))
    return dd.from_pandas(frame, npartitions=npartitions)


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    """The URL of an empty folder, and its storage options."""
    if request.param == "disk":
        return str(tmp_path), None
    url, options = request.getfixturevalue("s3")
    return f"{url}/{tmp_path.name}", options


def files(place):
    fs, root = fsspec.url_to_fs(place[0], **place[1] or {})
    fs.invalidate_cache()
    return [path.removeprefix(f"{root}/") for path in fs.find(root)]


def ranks(url, options):
    fsspec.url_to_fs(url, **options or {})[0].invalidate_cache()
    reader = pd.read_csv if ".csv" in url else pd.read_parquet
    return reader(url, storage_options=options)["rank"].tolist()


def test_parquet_is_exact_in_every_reader(tmp_path, scheduler):
    columns = {
        "id": [1, 2**64 - 1],
        "predecessor": [None, 2**53 + 1],
        "distance": [math.inf, math.nan],
        "name": ["=1+1", None],
        "path": [[], [1, 2]],
        "best": [{"n": 1}, {"n": 2}],
    }
    types = {
        "id": "uint64",
        "predecessor": "Int64",
        "path": pd.ArrowDtype(pa.list_(pa.int64())),
        "best": pd.ArrowDtype(pa.struct({"n": pa.int64()})),
    }
    frame = pd.DataFrame({k: pd.Series(v, dtype=types.get(k)) for k, v in columns.items()})
    assert write(dd.from_pandas(frame.set_index("id"), npartitions=2), tmp_path / "out").rows == 2

    out = tmp_path / "out"
    assert repr(pq.read_table(out).to_pydict()) == repr(columns)
    assert repr(duckdb.sql(f"from '{out}/*.parquet'").fetchall()) == repr([*zip(*columns.values())])
    for back in (pd.read_parquet(out), dd.read_parquet(out).compute()):
        assert back["id"].tolist() == columns["id"]
        assert back["predecessor"].tolist()[1] == 2**53 + 1
        assert back["path"].map(list).tolist() == columns["path"]


def test_csv_keeps_formulas_as_text_and_counts_them(tmp_path):
    names = ["=1+1", "+x", "-2+3", "@a", "\tb", " =c", "-5", "a=b", 'x,"y"\n']
    paths = pd.array([["=a"]] * 9, pd.ArrowDtype(pa.list_(pa.string())))
    frame = pd.DataFrame({"=n": -1.5, "path": paths}, pd.Index(names, name="id"))
    written = write(dd.from_pandas(frame, npartitions=3, sort=False), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "'=n", "path"]
    guarded = ["'" + name for name in names[:6]] + names[6:]
    assert rows == [[name, "-1.5", '["=a"]'] for name in guarded]
    assert (written.rows, written.guarded) == (9, 7)


@pytest.mark.parametrize("name", ["out", "out.parquet", "out.csv", "out.csv.gz"])
def test_overwriting_is_asked_for_and_leaves_only_the_new_rows(place, name):
    url, options = f"{place[0]}/{name}", place[1]
    write(result(9, npartitions=3), url, storage_options=options)
    with pytest.raises(Error, match="--overwrite"):
        check_output(url, storage_options=options)
    write(result(4), url, overwrite=True, storage_options=options)
    assert ranks(url, options) == [4.0] * 4
    assert files(place) == ["out/part.0.parquet" if name == "out" else name]


@pytest.mark.parametrize("name", ["out", "out.parquet", "out.csv", "out.tsv.gz"])
def test_our_own_edges_and_grouped_rows_are_overwritten(place, name):
    url, options = f"{place[0]}/{name}", place[1]
    edges = pd.DataFrame({"src": [1], "dst": [2], "rank": [1.0]})
    for frame in (edges, edges, edges.groupby("src").sum(), result(4)):
        write(frame, url, overwrite=True, storage_options=options)
        with pytest.raises(Error, match="--overwrite"):
            check_output(url, storage_options=options)
    assert files(place) == ["out/part.0.parquet" if name == "out" else name]


@pytest.mark.parametrize("format", [None, "delta"])
def test_edges_beside_a_success_file_are_overwritten(tmp_path, format, client):
    for dst in (2, 3):
        write(pd.DataFrame({"src": [1], "dst": [dst]}), tmp_path, format=format, overwrite=True)
        (tmp_path / "_SUCCESS").touch(exist_ok=dst == 3)
    assert read_graph(tmp_path).edges["dst"].compute().tolist() == [3]


def test_workers_write_to_an_object_store(s3, client):
    url, options = f"{s3[0]}/from-workers/", s3[1]
    write(result(5), url, storage_options=options)
    assert ranks(url, options) == [5.0] * 5
    with pytest.raises(Error, match="bucket"):
        check_output("s3://no-such-bucket/out", storage_options=options)


def test_a_place_that_the_workers_do_not_share_is_refused(client):
    with pytest.raises(Error, match="do not share"):
        check_output("memory://of-the-driver/out")


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_a_result_without_rows_keeps_its_columns(tmp_path, name):
    frame = result(4)
    write(frame[frame["rank"] < 0], tmp_path / name)
    assert ranks(str(tmp_path / name), None) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("edges", "other things"),
        ("edges/part.0.parquet", "no result"),
        ("alone", "no result"),
        ("edges.csv", "no result"),
        ("quoted.csv", "no result"),
        ("notes", "is a file"),
        ("notes/out", "no folder"),
        (".", "other things"),
        ("out.json", "that format"),
    ],
)
def test_nothing_but_a_result_is_overwritten(tmp_path, name, message):
    frame = pd.DataFrame({"src": [1, 2], "dst": [2, 3]})
    dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path / "edges")
    dd.from_pandas(frame, npartitions=1).to_parquet(tmp_path / "alone")
    write(frame, tmp_path / "edges.csv")
    frame.to_csv(tmp_path / "edges.csv", index=False, quoting=csv.QUOTE_NONNUMERIC, mode="a")
    frame.to_csv(tmp_path / "quoted.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    save(tmp_path, "mine", "notes")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(Error, match=message):
        write(result(2), tmp_path / name, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("source", ["out", "link", "out/*.parquet", "o*", "out/checkpoint", "."])
def test_the_output_keeps_clear_of_inputs(tmp_path, source):
    write(result(2), tmp_path / "out")
    (tmp_path / "link").symlink_to("out")
    with pytest.raises(Error, match="overlaps"):
        check_output(tmp_path / "out", overwrite=True, inputs=[tmp_path / source])
    check_output(tmp_path / "out", overwrite=True, inputs=[tmp_path / "*.csv", tmp_path / "out2"])


def test_a_result_that_became_an_input_is_kept(tmp_path):
    write(result(3), tmp_path / "vertices")
    read_graph(save(tmp_path, "0 1\n"), vertices=tmp_path / "vertices")
    with pytest.raises(Error, match="was read from"):
        write(result(2), tmp_path / "vertices", overwrite=True)


def test_a_failed_computation_changes_nothing(place):
    url, options = f"{place[0]}/out", place[1]
    write(result(3), url, storage_options=options)
    failing = result(4).map_partitions(lambda part: part["absent"], meta=result(4)._meta)
    with pytest.raises(KeyError):
        write(failing, url, overwrite=True, storage_options=options)
    assert (ranks(url, options), files(place)) == ([3.0] * 3, ["out/part.0.parquet"])


def write_until_killed(url, options, lines):
    """Write, and die by SIGKILL after so many lines of the writer's code have run."""

    def trace(frame, event, argument):
        nonlocal lines
        if frame.f_code.co_filename not in (output.__file__, staging.__file__, workspace.__file__):
            return None
        if (lines := lines - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    with dask.config.set(scheduler="sync"):
        sys.settrace(trace)
        write(result(4), url, overwrite=True, storage_options=options)


@pytest.mark.parametrize(
    ("name", "old"), [("out", [9.0] * 9), ("out", None), ("out.csv", [9.0] * 9)]
)
def test_a_killed_write_leaves_the_old_output_or_the_new(place, name, old):
    url, options = f"{place[0]}/{name}", place[1]
    if old:
        write(result(9, npartitions=3), url, storage_options=options)
    # Each try gets further than the last, and starts from what the last one left behind.
    moments, lines, kills = random.Random(name), 0, 0
    while True:
        lines += moments.randint(1, 150 if options else 50)
        process = forkserver.Process(target=write_until_killed, args=(url, options, lines))
        process.start()
        process.join()
        try:
            found = ranks(url, options)
        except FileNotFoundError:
            found = None
        if process.exitcode != -signal.SIGKILL:
            break
        assert found in (old, [4.0] * 4)
        kills += 1
    assert (process.exitcode, found, len(files(place))) == (0, [4.0] * 4, 1)
    assert kills >= 3


def test_a_full_disk_changes_nothing(tmp_path):
    write(result(3), tmp_path / "out")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(Error, match=r"Cannot write .*out"):
            write(result(500_000), tmp_path / "out", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ranks(str(tmp_path / "out"), None) == [3.0] * 3
