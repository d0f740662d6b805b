"""Tables written by deltalake. What only Spark writes is added to their logs by hand."""

import datetime
import json
import struct
import sys
import uuid
import zlib
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from tests.io.graphs import edges

DAYS = [datetime.date(2026, 1, day) for day in (1, 1, 2, 3)]
MOMENTS = [datetime.datetime(2026, 1, 1, 0, 0, 0, 1500 * n, datetime.UTC) for n in range(4)]
ROWS = pa.table(
    {
        "src": [1, 2, 3, 4],
        "dst": [2, 3, 4, 5],
        "day": DAYS,
        "shop": ["007", "a b%20/=é", None, "NULL"],
        "at": MOMENTS,
        "price": [Decimal("0.10"), Decimal("0.20"), None, Decimal("0.40")],
    }
)


def selected(path, where="true"):
    """The edges according to deltalake's own SQL engine."""
    query = QueryBuilder().register("t", DeltaTable(path))
    rows = pa.table(query.execute(f"select src, dst from t where {where}").read_all())
    return sorted(zip(*rows.to_pydict().values()))


def actions(path, version):
    lines = (path / f"_delta_log/{version:020}.json").read_text().splitlines()
    return {kind: action for line in lines for kind, action in json.loads(line).items()}


def commit(path, version, **actions):
    lines = (json.dumps({kind: action}) for kind, action in actions.items())
    (path / f"_delta_log/{version:020}.json").write_text("\n".join(lines))


def protocol(*features):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {**versions, "readerFeatures": features, "writerFeatures": features}


@pytest.fixture
def table(tmp_path):
    write_deltalake(tmp_path / "my table", ROWS, partition_by=["day", "shop"])
    return tmp_path / "my table"


def test_deleted_rows_stay_deleted_but_an_old_version_has_them(table, client):
    DeltaTable(table).delete("src = 1")
    DeltaTable(table).update({"dst": "9"}, predicate="src = 2")
    graph = read_graph(table)
    assert edges(graph) == [(2, 9), (3, 4), (4, 5)]
    assert "version 2 of a Delta table" in graph.description
    assert edges(read_graph([table], version=0)) == [(1, 2), (2, 3), (3, 4), (4, 5)]


def test_a_rebuilt_graph_reads_the_version_that_was_loaded(table, request):
    graph = read_graph(table)
    write_deltalake(table, ROWS.slice(3), mode="overwrite")
    request.getfixturevalue("client")  # its workers have none of the partitions
    assert edges(graph.reverse()) == [(2, 1), (3, 2), (4, 3), (5, 4)]


@pytest.mark.parametrize("partition_by", [["day", "shop"], ["at", "price"], ["src"]])
def test_filters_agree_with_sql_and_columns_have_the_tables_types(tmp_path, partition_by):
    write_deltalake(tmp_path, ROWS, partition_by=partition_by)
    for ours, sql in {
        "day>=2026-01-02": "day >= '2026-01-02'",
        "shop!='007'": "shop != '007'",
        "at>2026-01-01T00:00:00.0042Z": "at > '2026-01-01T00:00:00.0042Z'",
        "price<=0.2": "price <= 0.2",
        "dst in (2, 5)": "dst in (2, 5)",
        "dst>9": "dst > 9",
    }.items():
        assert edges(read_graph(tmp_path, filters=ours)) == selected(tmp_path, sql), ours
    found = read_graph(tmp_path, columns="all").edges.compute().sort_values("src")
    assert pa.table(found[ROWS.column_names].reset_index(drop=True)).to_pylist() == ROWS.to_pylist()


@pytest.mark.parametrize("filters", ["day=2026-01-03", "src>3"])
def test_files_that_the_log_rules_out_are_not_opened(table, filters):
    for file in table.glob("day=2026-01-0[12]/*/*.parquet"):
        file.unlink()
    assert edges(read_graph(table, filters=filters)) == [(4, 5)]
    with pytest.raises(Error, match="VACUUM"):
        read_graph(table)


def test_a_column_that_was_added_is_null_in_older_files(tmp_path):
    write_deltalake(tmp_path / "v", pa.table({"id": [1], "info": [{"a": 1}]}))
    later = pa.table({"id": [2], "info": [{"a": 2, "b": "x"}], "age": [30]})
    write_deltalake(tmp_path / "v", later, mode="append", schema_mode="merge")
    write_deltalake(tmp_path / "e", pa.table({"src": [1], "dst": [2]}))
    later = pa.table({"src": [2], "dst": [1], "score": [5]})
    write_deltalake(tmp_path / "e", later, mode="append", schema_mode="merge")
    graph = read_graph(tmp_path / "e", vertices=tmp_path / "v", filters="score!=4")
    assert edges(graph) == [(2, 1)]
    assert pa.table(graph.vertices.compute().sort_index().reset_index()).to_pydict() == {
        "id": [1, 2],
        "info": [{"a": 1, "b": None}, {"a": 2, "b": "x"}],
        "age": [None, 30],
    }


def test_a_widened_column_is_compared_in_its_new_type(tmp_path):
    narrow = {"src": pa.int32(), "dst": pa.int32(), "x": pa.float32()}
    write_deltalake(tmp_path, pa.table({"src": [1], "dst": [2], "x": [0.1]}, pa.schema(narrow)))
    metadata = actions(tmp_path, 0)["metaData"]
    wide = metadata["schemaString"].replace("integer", "long").replace("float", "double")
    commit(
        tmp_path, 1, protocol=protocol("typeWidening"), metaData=metadata | {"schemaString": wide}
    )
    assert edges(read_graph(tmp_path, filters="x>0.1")) == [(1, 2)]  # it is 0.10000000149


def test_renamed_columns_are_found_by_their_mapping(tmp_path):
    rows = pa.table({"a": [1, 2], "dst": [2, 3], "day": DAYS[1:3], "info": [{"n": 7}, {"n": 8}]})
    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(tmp_path, rows, partition_by="day", configuration=mapping)
    metadata = actions(tmp_path, 0)["metaData"]
    renamed = metadata["schemaString"].replace('"name":"a"', '"name":"src"')
    commit(tmp_path, 1, metaData=metadata | {"schemaString": renamed})
    graph = read_graph(tmp_path, columns="info", filters=["src>1", "day>2026-01-01"])
    assert graph.edges.compute().to_dict("list") == {"src": [2], "dst": [3], "info": [{"n": 8}]}


def delete_by_vector(path, rows):
    """Mark rows of the table's one file in a roaring bitmap, as the Delta protocol specifies."""
    bitmap = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16)
    bitmap += struct.pack(f"<{len(rows)}H", *rows)
    stored = struct.pack(f">BI{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap))
    (path / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(rows)}
    add = actions(path, 0)["add"]
    remove = {"path": add["path"], "dataChange": True}
    add |= {"deletionVector": vector}
    commit(path, 1, protocol=protocol("deletionVectors"), remove=remove, add=add)


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_deletion_vectors_hold_across_row_groups_and_filters(tmp_path, s3, store):
    path, names = tmp_path / "a table", [f"v{n}" for n in range(21)]
    rows = pa.table({"src": names[:-1], "dst": names[1:], "n": range(20), "k": ["a b%"] * 20})
    write_deltalake(path, rows, partition_by="k")
    (file,) = path.glob("k=*/*.parquet")
    pq.write_table(rows.drop_columns("k"), file, row_group_size=4)
    log = path / f"_delta_log/{0:020}.json"
    size = actions(path, 0)["add"]["size"]
    log.write_text(log.read_text().replace(f'"size":{size}', f'"size":{file.stat().st_size}'))
    delete_by_vector(path, [0, 9, 10, 13])
    write_deltalake(path, rows.slice(9, 1), mode="append")
    assert len(selected(path)) == 17
    url, options = tmp_path / "link", None
    url.symlink_to(path)
    if store == "s3":
        url, options = f"{s3[0]}/delta/a table", s3[1]
        s3fs.S3FileSystem(**options).put(str(path), url, recursive=True)
    assert edges(read_graph(url, storage_options=options)) == selected(path)
    assert edges(read_graph(url, filters="n>8", storage_options=options)) == selected(path, "n > 8")


def test_a_table_without_files_is_a_graph_without_edges(tmp_path):
    DeltaTable.create(tmp_path, ROWS.schema, partition_by="day")
    assert read_graph(tmp_path, filters="day>2026-01-01").num_edges == 0


@pytest.mark.parametrize("feature", ["variantShredding-preview", "someFutureFeature"])
def test_a_feature_that_we_cannot_honour_is_refused_by_name(table, feature):
    commit(table, 1, protocol=protocol("variantType", feature))
    with pytest.raises(Error, match=feature):
        read_graph(table)


def test_mistakes_are_named(table, tmp_path, monkeypatch):
    pq.write_table(ROWS, tmp_path / "plain.parquet")
    for path, options, message in [
        (table, {"version": 7}, "Cannot read version 7 of the Delta table"),
        (table, {"version": -1}, "whole number"),
        (table, {"weight": "cost"}, r"(?s)my table has no column 'cost'.*2026-01-0"),
        (table / "day=2026-01-01", {}, "table's own folder.*filters="),
        ([table, tmp_path / "plain.parquet"], {}, "bsp.union"),
        (tmp_path / "plain.parquet", {"version": 0}, "is for a Delta table"),
    ]:
        with pytest.raises(Error, match=message):
            read_graph(path, **options)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(Error, match=r"pip install deltalake.*the extra `delta`"):
        read_graph(table)


def test_no_message_shows_a_credential(s3):
    """The log quotes the secret, as a store's answer might."""
    url, options = f"{s3[0]}/delta/broken", s3[1] | {"secret": "hunter2"}
    log = json.dumps({"protocol": {"minReaderVersion": "hunter2", "minWriterVersion": 2}})
    s3fs.S3FileSystem(**options).pipe_file(f"{url}/_delta_log/{0:020}.json", log.encode())
    with pytest.raises(Error, match="Cannot read the Delta table s3://") as caught:
        read_graph(url, storage_options=options)
    assert "hunter2" not in str(caught.value)
