"""Tables from pandas, Dask, Polars and DuckDB, filtered by us and by DuckDB."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from math import inf, nan

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from bsp_dask.io.files import find
from bsp_dask.io.filters import parse
from bsp_dask.io.guess import Guess
from bsp_dask.io.parquet.source import ParquetSource
from bsp_dask.io.selection import EdgeRequest
from tests.io.graphs import edges

NUMBERS = [-1000, -1, 0, 0.125, 0.13, 0.5, 0.9, 1, 2.5, 9, 10, 100, 2**53 + 1, 2**63]
DAYS = [date(1969, 12, 31), date(2026, 1, 1), date(2026, 1, 2)]
TIMES = [datetime(1969, 12, 31), datetime(2026, 1, 1), datetime(2026, 1, 1, 12, 0, 0, 500)]
WORDS = ["", "a", "B", "a b", "é", "10", "9"]
FLOATS = [-inf, -0.0, 0.0, 0.13, 0.5, 0.9, 10.0, nan]
# A type, what a column of it holds, and what that is compared with.
TYPES = [
    (pa.int8(), [-128, -1, 0, 2, 9, 127], NUMBERS),
    (pa.int64(), [0, 10, 2**53, 2**53 + 1], NUMBERS),
    (pa.uint64(), [0, 9, 2**63, 2**64 - 1], NUMBERS),
    (pa.float32(), FLOATS, NUMBERS),
    (pa.float64(), FLOATS, NUMBERS),
    (pa.decimal128(3, 2), [*map(Decimal, ["-1", "0.12", "0.13", "0.9", "9.99"])], NUMBERS),
    (pa.bool_(), [True, False], [True, False]),
    (pa.string(), WORDS, WORDS),
    (pa.date32(), DAYS, DAYS + TIMES),
    (pa.timestamp("ms"), TIMES[:2], DAYS + TIMES),
    (pa.timestamp("ns"), TIMES, DAYS + TIMES),
    (pa.timestamp("us", "UTC"), [time.replace(tzinfo=UTC) for time in TIMES], DAYS + TIMES),
]
FOLDERS = [["02", "09", "10"], [2, 9, 10]]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection.execute("set TimeZone = 'UTC'")


@dataclass
class Case:
    table: pa.Table
    writer: str
    index: str | None  # the column that pandas and Dask have as their index
    in_folders: bool
    group_size: int
    filters: list

    def write(self, path, duck):
        table, by = self.table, ["month"] if self.in_folders else None
        frame = table.to_pandas(types_mapper=pd.ArrowDtype)
        if self.index == "src" and not by:
            first, second = table["src"][:2].to_pylist()
            step = second - first
            index = pd.RangeIndex(first, first + step * len(table), step, name="src")
            frame = frame.drop(columns="src").set_axis(index)
        elif self.index:
            frame = frame.set_index(self.index)
        if self.writer == "pandas":
            frame.to_parquet(path, partition_cols=by, row_group_size=self.group_size)
        elif self.writer == "dask":
            with dask.config.set({"dataframe.convert-string": False}):
                dd.from_pandas(frame, 2, sort=False).to_parquet(path, partition_on=by)
        elif self.writer == "polars":
            pl.from_arrow(table).write_parquet(
                path, partition_by=by, row_group_size=self.group_size
            )
        else:
            options = ", partition_by month" if by else ""
            duck.from_arrow(table).query("t", f"copy t to '{path}' (format parquet{options})")

    def expected(self, duck, negated=False):
        """DuckDB's answer on the table as it was before writing, with null for NaN."""
        x = "if(isnan(x), null, x)" if pa.types.is_floating(self.table["x"].type) else "x"
        duck.register("written", self.table)
        duck.execute(
            f"create or replace table rows as select src, dst, {x} x, month::int as month "
            "from written"
        )
        where = ("not " if negated else "") + self.text(sql)
        return duck.execute(f"select src, dst from rows where {where} order by all").fetchall()

    def text(self, spell):
        def condition(column, symbol, value):
            spelled = f"({', '.join(map(spell, value))},)" if "in" in symbol else spell(value)
            return f"{column} {symbol} {spelled}"

        alternatives = (" and ".join(condition(*each) for each in all) for all in self.filters)
        return f"({' or '.join(alternatives)})"


def sql(value):
    return f"timestamp '{value}'" if isinstance(value, date) else repr(value)


def python(value):
    return repr(str(value) if isinstance(value, date) else value)


def conditions(column, values):
    value = st.sampled_from(values)
    return st.tuples(
        st.just(column), st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), value
    ) | st.tuples(
        st.just(column), st.sampled_from(["in", "not in"]), st.lists(value, min_size=1, max_size=3)
    )


@st.composite
def cases(draw):
    kind, held, compared = draw(st.sampled_from(TYPES))
    x = draw(st.lists(st.sampled_from([*held, None]), min_size=2, max_size=8))
    months = st.sampled_from(draw(st.sampled_from(FOLDERS)))
    start, step = draw(st.integers(-3, 3)), draw(st.sampled_from([1, 3, -2]))
    table = pa.table(
        {
            "src": range(start, start + step * len(x), step),
            "dst": range(len(x)),
            "x": pa.array(x, kind),
            "month": [draw(months) for _ in x],
        }
    )
    other = conditions("month", [2, 9, 9.5]) | conditions("src", [-2, 0, 1, 2.5])
    first = st.tuples(conditions("x", compared), st.lists(other, max_size=1))
    return Case(
        table,
        draw(st.sampled_from(["pandas", "dask", "polars", "duckdb"])),
        draw(st.sampled_from([None, "src", "dst"])),
        draw(st.booleans()),
        draw(st.integers(1, 3)),
        [[one, *more] for one, more in draw(st.lists(first, min_size=1, max_size=2))],
    )


@settings(max_examples=100)
@given(cases())
def test_filters_keep_the_rows_that_duckdb_keeps(tmp_path_factory, duck, case):
    path = tmp_path_factory.mktemp("written") / "edges"
    case.write(path, duck)
    source = ParquetSource(find(path), EdgeRequest(filter=parse(case.filters)))
    pieces = source.pieces(1, Guess())
    rows = [tuple(row.values()) for piece in pieces for row in piece().to_pylist()]
    assert sorted(rows) == case.expected(duck)


@settings(max_examples=25)
@given(cases())
def test_queries_keep_the_rows_that_duckdb_keeps(tmp_path_factory, duck, case):
    path = tmp_path_factory.mktemp("written") / "edges"
    case.write(path, duck)
    graph = read_graph(path, columns="all")
    assert list(graph.edges.columns.sort_values()) == ["dst", "month", "src", "x"]
    assert edges(graph.filter_edges(case.text(python))) == case.expected(duck)
    assert edges(graph.filter_edges("~" + case.text(python))) == case.expected(duck, negated=True)


BITS = [*"a1.<>=!(),'\" -", " in ", " not in ", "1e999", "inf", "007", "true", "2026-02-30"]


@settings(max_examples=200)
@given(st.sampled_from(["==", ">", ""]), st.lists(st.sampled_from(BITS), max_size=4), st.data())
def test_any_filter_on_any_type_gives_an_answer_or_an_error(duck, symbol, bits, data):
    # A value that suits the type must give DuckDB's answer, and any other word an error.
    kind, held, compared = data.draw(st.sampled_from(TYPES))
    column, value = pa.array(held, kind), data.draw(st.sampled_from(compared))
    operator = symbol or "<="
    x = "if(isnan(x), null, x)" if pa.types.is_floating(kind) else "x"
    duck.register("held", pa.table({"x": column}))
    expected = duck.execute(f"select {x} {operator} {sql(value)} from held").fetchall()
    (condition,) = parse(f"a{operator}{python(value)}").conditions
    assert condition.test(column).to_pylist() == [answer for (answer,) in expected]
    if kind != pa.string():
        with pytest.raises(Error, match="cannot compare"):
            parse(f"a{operator}word").conditions[0].test(column)

    for kind, held, _ in TYPES:
        with suppress(Error):
            (condition,) = parse("a" + symbol + "".join(bits)).conditions
            assert len(condition.test(pa.array(held, kind), untyped=True)) == len(held)
