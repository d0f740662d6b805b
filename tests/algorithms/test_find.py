"""`find`, against joins in DuckDB."""

import sys
import uuid
from collections import Counter
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask.algorithms.common.patterns import search
from tests.algorithms.patterns import in_order, little_memory
from tests.algorithms.support import assert_resumes, cases, counted, graph_of, random_case, real

TRIANGLE = "(a)-[]->(b); (b)-[]->(c); (c)-[]->(a)"
DUCKDB = duckdb.connect(config={"threads": 1})


def rows(frame, columns=None):
    frame = frame.compute()
    return Counter(frame[columns or frame.columns].itertuples(index=False, name=None))


def tables_of(case):
    """The vertices have a number `x`, which may be null."""
    edges = case.graph.edges.compute()
    x = pd.array([None if i % 5 == 4 else i % 3 for i in range(len(case.ids))], "Int8")
    vertices = pd.DataFrame({"id": pd.array(case.ids, case.dtype), "x": x})
    return vertices, edges


def joined(vertices, edges, directed, terms, where):
    """The columns and rows of a join. A term is (negated, left, edge, arrow, right) or a name."""
    turned = "SELECT dst AS l, src AS r, * FROM edges"
    either = f"SELECT src AS l, dst AS r, * FROM edges UNION ALL {turned}"
    views = {"->": "SELECT src AS l, dst AS r, * FROM edges", "<-": turned, "-": either}
    if not directed:
        both = f"SELECT l, r, * EXCLUDE (l, r, src, dst) FROM ({views['->']} UNION {turned})"
        views = dict.fromkeys(["->", "-"], f"SELECT l AS src, r AS dst, * FROM ({both})")
        views["<-"] = f"SELECT r AS src, l AS dst, * FROM ({both})"
    sources, tests, columns = {}, ["true"], set()
    for at, term in enumerate(terms):
        negated, left, edge, arrow, right = term if len(term) > 1 else (0, term, "", None, "")
        for name in filter(None, (left, right)):
            sources[name] = "vertices"
            columns |= {f"{name}.id", f"{name}.x"}
        alias = edge or f"t{at}"
        ends = [f"{alias}.{side} = {x}.id" for side, x in (("l", left), ("r", right)) if x]
        if negated:
            tests.append(f"NOT EXISTS (FROM ({views[arrow]}) {alias} WHERE {' AND '.join(ends)})")
        elif arrow:
            sources[alias] = f"({views[arrow]})"
            tests += ends
            columns |= {f"{edge}.{name}" for name in edges.columns if edge}
    tests.append(" OR ".join(f"({' AND '.join(each)})" for each in where) or "true")
    columns, tables = sorted(columns), ", ".join(f"{t} {name}" for name, t in sources.items())
    DUCKDB.register("vertices", vertices).register("edges", edges)
    sql = f"SELECT {', '.join(columns)} FROM {tables} WHERE ({') AND ('.join(tests)})"
    found = DUCKDB.execute(sql).fetchall()
    return columns, Counter(tuple(pd.NA if x is None else x for x in row) for row in found)


def text_of(term):
    if len(term) == 1:
        return f"({term})"
    negated, left, edge, arrow, right = term
    return f"{'!' * negated}({left}){'<' * (arrow == '<-')}-[{edge}]{arrow.strip('<')}({right})"


@st.composite
def queries(draw, weighted):
    terms, ends = [], st.sampled_from([*"abcab", ""])
    for at in range(draw(st.integers(1, 4))):
        kind = draw(st.sampled_from(["named", "anonymous", "named", "negated", "vertex"]))
        left, right, arrow = draw(ends), draw(ends), draw(st.sampled_from(["->", "<-", "-"]))
        if kind != "named" and not right:
            left = left or "a"
        edge = f"e{at}" * (kind == "named")
        terms.append(
            left or "d" if kind == "vertex" else (kind == "negated", left, edge, arrow, right)
        )
    vertices = sorted({x for t in terms for x in (t[1::3] if len(t) > 1 else t) if x})
    edges = [term[2] for term in terms if len(term) > 1 and term[2]]
    ids = [f"{x}.id" for x in vertices] + [f"{e}.{end}" for e in edges for end in ("src", "dst")]
    numbers = [f"{x}.x" for x in vertices] + [f"{e}.weight" for e in edges if weighted]
    pairs = st.tuples(*[st.sampled_from(ids)] * 2)
    if numbers:
        pairs |= st.tuples(st.sampled_from(numbers), st.sampled_from([*numbers, "0.2", "1"]))
    condition = st.builds(str.join, st.sampled_from(["!=", "<=", ">", "=="]), pairs)
    return terms, draw(st.lists(st.lists(condition, min_size=1, max_size=2), max_size=2))


@settings(max_examples=50)
@given(st.data(), cases(max_vertices=5), st.booleans())
def test_matches_are_those_of_a_join(data, case, in_blocks):
    terms, where = data.draw(queries(case.weighted))
    vertices, edges = tables_of(case)
    columns, expected = joined(vertices, edges, case.directed, terms, where)
    graph = bsp.Graph(edges, vertices, directed=case.directed, npartitions=min(case.npartitions, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules[bsp.find.__module__], "FEW", 0.5)
        if in_blocks:
            patch.setattr(search, "BROADCAST_BYTES", 0)
            patch.setattr(search, "BLOCK", 3 + expected.total() // 10)
        found = bsp.find(graph, "; ".join(map(text_of, terms)), where=where)
    assert sorted(found.columns) == columns
    assert rows(found, columns) == expected


def test_triangles_of_a_real_graph(shared):
    graph = real(shared, "wiki-Vote", npartitions=2)
    DUCKDB.register("votes", graph.edges.compute())
    expected = DUCKDB.execute(
        "SELECT x.src, y.src, z.src FROM votes x, votes y, votes z "
        "WHERE x.dst = y.src AND y.dst = z.src AND z.dst = x.src AND x.src < y.src ORDER BY ALL"
    ).df()
    found = bsp.find(graph, TRIANGLE, where="a.id < b.id").compute()
    assert np.array_equal(found.sort_values([*found.columns]), expected)


@pytest.mark.parametrize(
    ("pattern", "columns", "expected"),
    [
        ("(b)<-[e]-(a)", "a.id e.src e.dst b.id", ["1122", "1122", "2211", "2233"]),
        ("(a)<-[e]->(b);", "a.id e1.src e1.dst b.id e2.src e2.dst", ["112221", "221112"] * 2),
        ("(a)-[*2]->(b)", "a.id _ab1.id b.id", ["121", "123", "212"] * 2),
        ("()-[*2]->(b); (b)-[*2]->()", "_b1.id b.id __b1.id", ["212"] * 8 + ["121"] * 4),
        (" ( a ) - [ ] -> ( b ) ;\n ! (b)-[]->()", "a.id b.id", ["23"]),
        ("!(a)-[]-(b); (a)-[]->()", "a.id b.id", ["11", "13", "22"] * 2),
    ],
)
def test_the_columns_are_those_of_graphframes(pattern, columns, expected):
    found = bsp.find(graph_of((1, 2), (1, 2), (2, 1), (2, 3)), pattern)
    assert [*found.columns] == columns.split()
    assert rows(found) == Counter(tuple(map(int, row)) for row in expected)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("", "", "Expected a vertex"),
        ("(a)-[e", "*1..3]->(b)", "variable length"),
        ("(a)-[", "*]->(b)", "variable length"),
        ("(a)-[", "*2]-(b)", "one direction"),
        ("(a)-", ">(b)", r"Expected '\['"),
        ("(a)-[]->(b)", "-[]->(c)", "Expected ';'"),
        ("(a)-[]->(b);\n(b)-[e", ":knows]->(c)", "Conditions go in where="),
        ("(__import__", "('os'))", r"Expected '\)'"),
        ("(a); ", "()", "needs a name"),
        ("", "()-[]->()", "needs a name"),
        ("", "!(a)", "Only an edge"),
        ("!(a)-[", "e]->(b)", "takes no name"),
        ("", "!(a)<-[]->(b)", "each direction"),
        ("(a)-[", "a]->(b)", "'a' is taken"),
        ("(a)-[e]->(b); (b)-[", "e]->(c)", "'e' is taken"),
        ("(a)-[e]->(b); (b)-[]->", "(e)", "'e' is taken"),
        ("(a)-[*59]->(b); ", "(c)", "at most 60"),
    ],
)
def test_a_mistake_is_pointed_at(small, before, after, message):
    with pytest.raises(bsp.Error, match=message) as caught:
        bsp.find(small, before + after)
    line = before.split("\n")[-1]
    assert str(caught.value).split("\n")[1:] == [f"    {line}{after}", f"    {' ' * len(line)}^"]


@pytest.fixture(scope="module")
def small():
    vertices = pd.DataFrame({"id": [1, 2, 3], "home page": ["b.id", "a.com", "a.com"]})
    edges = pd.DataFrame({"src": [1, 2, 3], "dst": [2, 3, 1], "weight": np.float32([0.9, 1, 0.5])})
    return bsp.Graph(edges, vertices)


@pytest.mark.parametrize(
    ("where", "sources"),
    [
        ("a.home page == 'b.id'", [1]),
        (("a.home page", "==", "a.com"), [2, 3]),
        (("a.id", "in", pd.Series([1, 3])), [1, 3]),
        ("`a.home page` == `b.home page`", [2]),
        (["e.weight >= 0.9", "b.home page in ('a.com', x)"], [1, 2]),
    ],
)
def test_text_is_quoted_and_a_column_is_not(small, where, sources):
    assert sorted(bsp.find(small, "(a)-[e]->(b)", where=where)["a.id"].compute()) == sources


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("a.home page == x.com", "'x.com', which is no column.*in quotes"),
        ("e.amount > 1", "are e.src, e.dst, e.weight.*columns="),
        ("a.id in (b.id, 1)", "takes only values"),
        ("a.home page in (`b.id`)", "takes only values"),
        (("a.home page", "!=", "b.id"), "could be a column or text"),
        ('"a.home page" != "b.id"', "could be a column or text"),
        ("a.id < `b.home page`", "cannot compare 'a.id', of type int64, with 'b.home page'"),
        ("a.id == one", "cannot compare 'a.id'"),
        ("a.id < b.id and a.id > 0", "Cannot understand"),
    ],
)
def test_a_wrong_condition_is_refused(small, where, message):
    with pytest.raises(bsp.Error, match=message):
        bsp.find(small, "(a)-[e]->(b)", where=where)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (pa.array([2**63, 0, 1], pa.uint64()), pa.array([2**63 - 1, -1, 1])),
        (pa.array([Decimal("1.5"), Decimal(2), None]), pa.array([1, 2, 3], pa.int8())),
        (pa.array([0.5, 2, 3], pa.float32()), pa.array([Decimal("0.25"), Decimal(2), None])),
        (pa.array([date(1970, 1, 2)] * 3), pa.array([0, 86_400, 86_401], pa.timestamp("s", "UTC"))),
        (pa.array([1, 2, 3], pa.duration("s")), pa.array([999, 2000, 3001], pa.duration("ms"))),
    ],
)
def test_columns_of_two_types_compare_as_in_sql(left, right):
    table = pa.table({"l": left, "r": right})  # noqa: F841
    DUCKDB.execute("SET TimeZone = 'UTC'")
    for operator in ("==", "!=", ">"):
        (condition,) = bsp.io.Filter.on_joined(f"a.l {operator} b.r", ()).conditions
        expected = DUCKDB.execute(f'SELECT l {operator} r FROM "table"').fetchall()
        assert condition.passing(left, right).tolist() == [bool(x) for (x,) in expected]


def test_columns_keep_their_types_through_a_snapshot_and_a_file(client, tmp_path):
    columns = {
        "count": pa.array([2**62 + 1, None]),
        "small": pa.array([1, 2], pa.uint8()),
        "flag": [None, True],
        "text": ["é", None],
        "at": pa.array([datetime(2026, 1, 1, tzinfo=UTC), None], pa.timestamp("ms", "Asia/Tokyo")),
        "day": [date(2026, 1, 2), None],
        "takes": [None, timedelta(1)],
        "price": [Decimal("1.50"), None],
        "tags": [["x", None], None],
        "point": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "record": [None, {"n": 1}],
        "nothing": pa.nulls(2),
        "halted": [True, False],
    }
    ids = pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes], pa.uuid())
    edges = pa.table({"src": ids, "dst": ids.take([1, 0]), **columns})
    graph = bsp.Graph(edges, pa.table({"id": ids, **columns}), npartitions=2)
    listed = graph.edges.compute().reset_index(drop=True)
    parts = {"a.": graph.vertices.compute().reset_index(), "e.": listed}
    expected = pd.concat([frame.add_prefix(name) for name, frame in parts.items()], axis=1)

    with pytest.raises(bsp.NotConverged):
        bsp.find(graph, "(a)-[e]->()", checkpoint=tmp_path / "run", max_supersteps=2)
    found = bsp.find(graph, "(a)-[e]->()", checkpoint=tmp_path / "run", resume=True)
    pd.testing.assert_frame_equal(found.compute().sort_values("a.id", ignore_index=True), expected)
    empty = bsp.find(graph, "(a)-[e]->()", where="a.small > 2")
    pd.testing.assert_frame_equal(empty.compute(), expected[:0])
    bsp.write(found, tmp_path / "found.parquet")
    assert pq.read_table(tmp_path / "found.parquet").column_names == [*expected.columns]


def test_it_resumes_from_the_middle_on_other_partitions():
    graph, other = (random_case(20, 70, npartitions=count).graph for count in (3, 2))
    pattern = "(a)-[e]->(b); (b)-[f]-(c); !(c)-[]->(a); (d)"
    where = ["e.weight < f.weight", "d.id < A2"]
    with little_memory(40_000):
        assert_resumes(in_order(bsp.find), graph, onto=other, pattern=pattern, where=where)


def test_snapshots_of_other_conditions_are_refused(small, tmp_path):
    bsp.find(small, "(a)", where="a.id > 1", checkpoint=tmp_path)
    with pytest.raises(bsp.SnapshotError, match="where"):
        bsp.find(small, "(a)", where="a.id > 2", checkpoint=tmp_path, resume=True)


def test_the_paths_through_a_hub_come_in_blocks():
    star = graph_of(*((i, 0) for i in range(1, 41)), *((0, i) for i in range(41, 81)))
    with little_memory(100_000):
        found, supersteps = counted(
            bsp.find, star, pattern="(a)-[]->(); (b)-[]->(a); (a)-[]->(c)", where="c.id < 44"
        )
    assert rows(found) == {(0, b, c): 40 for b in range(1, 41) for c in (41, 42, 43)}
    assert supersteps >= 2 + 4800 * 3 * 8 / 25_000  # the rows' bytes, over a quarter of the memory


@pytest.mark.parametrize("limited", [nullcontext(), little_memory(10_000_000)])
def test_a_triangle_is_closed_without_listing_the_paths_through_a_hub(limited):
    leaves = np.arange(1, 20_001)
    edges = pd.DataFrame({"src": [*leaves, *0 * leaves, 1], "dst": [*0 * leaves, *leaves, 2]})
    with limited:
        found = bsp.find(bsp.Graph(edges, npartitions=2), TRIANGLE, max_supersteps=12)
    assert rows(found) == dict.fromkeys([(0, 1, 2), (1, 2, 0), (2, 0, 1)], 1)


def test_one_start_computes_only_its_neighborhood_and_resumes():
    edges = pd.DataFrame({"src": range(500), "dst": range(1, 501)})
    graph, other = (bsp.Graph(edges, npartitions=count) for count in (3, 2))
    seen, query = [], {"pattern": "(a)-[]->(b); (b)-[]->(c); (d)-[]->(c)", "where": "a.id == 7"}
    assert rows(bsp.find(graph, **query, report=seen.append)) == {(7, 8, 9, 8): 1}
    assert max(row.active for row in seen[-1].rows[2:]) == 4  # the vertices 6 to 9
    assert_resumes(in_order(bsp.find), graph, stops=[2, 6], onto=other, **query)


def test_terms_that_only_an_equality_relates_are_joined_by_hashing():
    ids = np.arange(100_000)
    vertices = pd.DataFrame({"id": ids, "x": np.where(ids % 2, ids - 1.0, np.nan)})
    graph = bsp.Graph(pd.DataFrame({"src": [0], "dst": [1]}), vertices, npartitions=2)
    found = bsp.find(graph, "(a); (b)", where="a.x == b.id", max_supersteps=4).compute()
    assert sorted(found["a.id"]) == [*ids[1::2]]
    assert (found["b.id"] == found["a.id"] - 1).all()


def test_a_result_that_keeps_growing_is_warned_of(monkeypatch, caplog):
    monkeypatch.setattr(search, "MANY_ROWS", 100)
    star = graph_of(*((0, i) for i in range(1, 1001)))
    with little_memory(100_000), pytest.raises(bsp.NotConverged):
        bsp.find(star, "(a)-[]->(b); (a)-[]->(c); (a)-[]->(d)", max_supersteps=4)
    assert "rows and is not finished" in caplog.text


def test_the_search_starts_at_the_most_selective_vertex():
    seen, graph = [], random_case().graph
    bsp.find(graph, "(a)-[]->(b); (b)-[]->(c); (c)-[]->(d)", where="d.id == z0", report=seen.append)
    assert "order=['d', 'c', 'b', 'a']" in seen[-1].rows[-1].arguments
