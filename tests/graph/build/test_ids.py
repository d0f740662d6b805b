from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bsp_dask as bsp
from bsp_dask.graph.build.chunks import number_ids
from bsp_dask.graph.build.shuffle import build
from bsp_dask.runtime import Each, each, gather

WIDEST = 10**38 - 1
LOW, HIGH = UUID(int=255), UUID(int=2**127)


def decimals(values, precision=38, scale=0, type=pa.decimal128):
    return pa.array([Decimal(value) for value in values], type(precision, scale))


def uuids(*values):
    return pa.array([value.bytes for value in values], pa.uuid())


def encoded(indices, dictionary, type="int32"):
    return pa.DictionaryArray.from_arrays(pa.array(indices, type), dictionary)


def built(*pieces, vertices=None):
    """The type of the ids, the ids in the graph's order, and the sorted edges."""
    edges = each("read", pa.table, Each([{"src": src, "dst": dst} for src, dst in pieces]))
    listed = None if vertices is None else each("read", pa.table, Each([{"id": vertices}]))
    graph = build(edges, listed, directed=True, npartitions=2)
    ids = pa.concat_tables(gather(graph.vertex_tables()))["id"]
    assert ids.type == graph.layout.id_type
    return ids.type, ids.to_pylist(), pairs(pa.concat_tables(gather(graph.edge_tables())))


def pairs(table):
    return sorted(zip(table["src"].to_pylist(), table["dst"].to_pylist()))


@pytest.mark.parametrize(
    ("id", "type"),
    [
        ("(n - 20)::DECIMAL(4, 0)", pa.decimal128(4, 0)),
        ("(n - 20)::DECIMAL(18, 0)", pa.decimal128(18, 0)),
        ("(n - 20)::DECIMAL(38, 10)", pa.decimal128(28, 0)),
        (f"((n - 20) || '{'9' * 36}')::DECIMAL(38, 0)", pa.decimal128(38, 0)),
        ("md5(n::TEXT)::UUID", pa.uuid()),
        ("unhex(md5(n::TEXT)[: 2 * (n % 16)])", pa.large_binary()),
        ("(n - 20)::FLOAT", pa.int64()),
    ],
)
def test_ids_that_duckdb_wrote_keep_their_values_and_order(id, type, tmp_path):
    path = tmp_path / "edges.parquet"
    with duckdb.connect() as database:
        database.sql(f"CREATE MACRO id(n) AS {id}")
        database.sql("SELECT id(i % 31) src, id(i * i % 41) dst FROM range(99) t(i)").to_parquet(
            str(path)
        )
    table = pq.read_table(path)
    expected = pairs(table)
    pieces = [part.columns for part in (table[:50], table[:0], table[50:])]
    assert built(*pieces) == (type, sorted({id for edge in expected for id in edge}), expected)


MIXED = [
    (decimals([5], 9), pa.array([-7]), pa.decimal128(9, 0), 5, -7),
    (decimals([-5], 9), pa.array([2**64 - 1], "uint64"), pa.decimal128(20, 0), -5, 2**64 - 1),
    (decimals([5], 9), decimals([-WIDEST]), pa.decimal128(38, 0), 5, -WIDEST),
    (decimals([5], 9, 2, pa.decimal32), pa.array([6.0]), pa.decimal128(7, 0), 5, 6),
    (decimals([WIDEST], 76, 9, pa.decimal256), pa.array([1]), pa.decimal128(38, 0), WIDEST, 1),
    (pa.array([2**62 + 1]), pa.array([2.0**53 - 1]), pa.int64(), 2**62 + 1, 2**53 - 1),
    (pa.array([-0.0]), pa.array([1.0 - 2**24], "float32"), pa.int64(), 0, 1 - 2**24),
    (uuids(HIGH), pa.array([LOW.bytes], pa.binary(16)), pa.uuid(), HIGH, LOW),
    (pa.array([HIGH.bytes]), uuids(LOW), pa.uuid(), HIGH, LOW),
    (
        pa.array([b"\xff\0"], pa.binary(2)),
        pa.array([b"\xff"]),
        pa.large_binary(),
        b"\xff\0",
        b"\xff",
    ),
    (encoded([1], pa.array([0.5, 3.0])), encoded([0], decimals([4])), pa.decimal128(38, 0), 3, 4),
    (encoded([1], uuids(LOW, HIGH)), uuids(LOW), pa.uuid(), HIGH, LOW),
]


@pytest.mark.parametrize(("one", "other", "type", "a", "b"), MIXED)
def test_mixed_columns_and_pieces_get_one_type(one, other, type, a, b):
    assert built((one, other)) == (type, sorted([a, b]), [(a, b)])
    assert built((one, one), (other, other)) == (type, sorted([a, b]), sorted([(a, a), (b, b)]))


def test_the_vertex_table_shares_the_type_of_the_edges():
    found = built((pa.array([1]), pa.array([2.0])), vertices=decimals([2, WIDEST, 1]))
    assert found == (pa.decimal128(38, 0), [1, 2, WIDEST], [(1, 2)])
    listed = pa.array([HIGH.bytes, LOW.bytes], pa.binary(16))
    assert built((uuids(HIGH), uuids(HIGH)), vertices=listed)[:2] == (pa.uuid(), [LOW, HIGH])


@pytest.mark.parametrize("type", [pa.uuid(), pa.decimal128(12, 0), pa.large_binary()])
def test_a_graph_without_edges_keeps_the_type(type):
    assert built((pa.array([], type), pa.array([], type))) == (type, [], [])


@pytest.mark.parametrize(
    ("dst", "message"),
    [
        (pa.array([2.0**53]), r"'dst' holds double.*2\*\*53.*9007199254740992.*source"),
        (pa.array([-(2.0**24)], "float32"), r"'dst' holds float.*2\*\*24"),
        (pa.array([2048.0], "float32").cast("float16"), r"2\*\*11"),
        (pa.array([float("inf")]), "'dst' holds double.*inf"),
        (pa.array([float("nan")]), "'dst' has a null id"),
        (decimals(["1.50"], 9, 2, pa.decimal32), "such as 1.50.*fraction"),
        (decimals(["0.5"], 38, 38), "fraction"),
        (decimals([10**38], 76, 0, pa.decimal256), "more than 38 digits"),
        (uuids(LOW), f"'src' holds integers, such as 1, and 'dst' holds UUIDs, such as {LOW}"),
        (pa.array([b"1"]), "'dst' holds binary"),
        (pa.array([True]), "'dst' holds bool.*whole numbers, strings, UUIDs or binary"),
        (pa.array([None], pa.uuid()), "'dst' has a null id"),
        (encoded([None], pa.array([1])), "'dst' has a null id"),
        (encoded([1], pa.array([1, None])), r"'dst' has a null id, as in the edge \(1, None\)"),
    ],
)
def test_what_cannot_be_an_id_is_refused(dst, message):
    with pytest.raises(bsp.Error, match=message):
        built((pa.array([1]), dst))


@pytest.mark.parametrize("other", [[str(LOW)] * 2, [LOW.bytes, b"short"]])
def test_uuids_mix_only_with_ids_of_16_bytes(other):
    with pytest.raises(bsp.Error, match=r"holds UUIDs.*one type"):
        built((uuids(LOW), uuids(HIGH)), (pa.array(other), pa.array(other)))


@pytest.mark.parametrize("text", [pa.string(), pa.string_view()])
@pytest.mark.parametrize("index", ["int8", "uint32"])
def test_dictionaries_give_only_the_entries_in_use(text, index):
    shared, own = pa.array(["c", "unused", "a", "c"], text), pa.array([None, "b", "a"], text)
    src = [encoded([0, 2], shared, index), encoded([3], shared, index), encoded([1], own, index)]
    dst = [encoded([], own, index), encoded([1, 2, 2, 0, 3], shared, index)[1:]]
    table = pa.table({"src": pa.chunked_array(src), "dst": pa.chunked_array(dst)})
    chunk = number_ids(table, ("src", "dst"), {}, True)
    assert chunk.ids.equals(pa.array(["a", "b", "c"], pa.large_string()))
    assert [end.tolist() for end in chunk.ends] == [[2, 0, 2, 1], [0, 0, 2, 2]]
