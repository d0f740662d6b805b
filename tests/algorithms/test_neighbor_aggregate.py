from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.support import assert_resumes, cases, real, values

SQL = {
    "mean": "sum(x * weight) / nullif(sum(weight) FILTER (x IS NOT NULL), 0)",
    "sum": "coalesce(sum(x * weight), 0)",
    "min": "min(x)",
    "max": "max(x)",
    "count": "count(x)",
}


def joined(graph, how, direction):
    vertices, edges = graph.vertices.compute().reset_index(), graph.edges.compute()
    out = edges if graph.weighted else edges.assign(weight=1)
    back = out.rename(columns={"src": "dst", "dst": "src"})
    sides = {"out": [out], "in": [back], "both": [out, back]}[direction]
    pairs = pd.concat(sides if graph.directed else [out, back[back["src"] != back["dst"]]])
    with duckdb.connect() as db:
        db.register("vertices", vertices), db.register("pairs", pairs)
        query = f"""SELECT own.id, {SQL[how]} FROM (SELECT id FROM vertices) own
            LEFT JOIN pairs ON own.id = src LEFT JOIN vertices ON vertices.id = dst GROUP BY 1"""
        return dict(db.sql(query).fetchall())


@settings(max_examples=20)
@given(
    cases(min_vertices=1),
    st.sampled_from([*SQL]),
    st.sampled_from(["out", "in", "both"]),
    st.sampled_from(["Int64", "float64"]),
    st.lists(st.none() | st.integers(-9, 9), min_size=16, max_size=16),
)
def test_it_agrees_with_a_join_in_sql(case, how, direction, dtype, numbers):
    column = {"id": pd.array(case.ids, case.dtype), "x": pd.array(numbers[: len(case.ids)], dtype)}
    graph = case.graph.with_columns(pd.DataFrame(column))
    found = values(bsp.neighbor_aggregate(graph, "x", how=how, direction=direction), "x")
    assert found == pytest.approx(joined(graph, how, direction))


def fan(column, **edges):
    """Vertex 0 has the neighbours 1, 2 and 3, and only the first two have a value."""
    column = pa.array(column) if isinstance(column, list) else column
    vertices = pa.table({"id": [1, 2, 3, 0], "x": column.take([0, 1, None, None])})
    return bsp.Graph(
        pa.table({"src": [0, 0, 0], "dst": [1, 2, 3]} | edges), vertices, npartitions=2
    )


PARIS = [pd.Timestamp(2026, 1, day, tz="Europe/Paris") for day in (1, 2, 3)]


@pytest.mark.parametrize(
    ("column", "how", "expected", "alone"),
    [
        ([2**62 + 1, 2], "sum", 2**62 + 3, 0),
        ([2**62 + 1, 2], "max", 2**62 + 1, None),
        ([True, False], "mean", 0.5, None),
        ([True, True], "sum", 2, 0),
        ([True, False], "min", False, None),
        ([float("nan"), 2.0], "max", 2.0, None),
        ([Decimal("0.5"), Decimal(2)], "mean", 1.25, None),
        (["b", "a"], "min", "a", None),
        (pa.array(["b", "a"]).dictionary_encode(), "max", "b", None),
        ([{"a": 1}, {"a": 2}], "count", 2, 0),
        (PARIS[::2], "max", PARIS[2], None),
        (PARIS[::2], "mean", PARIS[1], None),
        ([date(2026, 1, 1), date(2026, 1, 2)], "mean", datetime(2026, 1, 1, 12), None),
        ([timedelta(1), timedelta(2)], "sum", timedelta(3), timedelta(0)),
        ([[1, 8], [3, 2]], "mean", [2, 5], None),
        (pa.array([[1, 8], [3, 2]], pa.list_(pa.float32(), 2)), "sum", [4, 10], [0, 0]),
        ([[1.0, 8.0], [3.0, 2.0]], "min", [1, 2], None),
    ],
)
def test_each_type_of_column(column, how, expected, alone):
    result = bsp.neighbor_aggregate(fan(column), "x", how=how)
    frame = result.compute()
    assert frame.dtypes.to_dict() == result.dtypes.to_dict()
    assert pa.array(frame["x"]).to_pylist() == [expected, alone, alone, alone]


def test_weights_multiply_vectors_and_a_weight_of_zero_hides_infinity():
    for column, weights, mean in [
        ([[1, 8], [5, 0]], [3, 1, 9], [2, 6]),
        ([np.inf, 4], [0, 2, 1], 4),
    ]:
        assert bsp.neighbor_aggregate(fan(column, weight=weights), "x").compute()["x"][0] == mean


@pytest.mark.parametrize(
    ("column", "arguments", "message"),
    [
        ([1, 2], {"column": "y"}, r"the vertices have \['x'\]"),
        ([1, 2], {"how": "median"}, "'mean', 'sum'"),
        ([1, 2], {"direction": "up"}, "'out', 'in'"),
        (["a", "b"], {}, "mean of 'x' is not defined"),
        (PARIS, {"how": "sum"}, "sum of 'x' is not defined"),
        ([[1], [1, 2]], {}, r"sizes include \[1, 2\]"),
        ([[1, 2], [1, None]], {}, "vertex 2 has a missing element"),
        ([2**62, 2**62], {"how": "sum"}, "^The sum of 'x' .* vertex 0 overflows its 64 bits. Conv"),
    ],
)
def test_what_has_no_aggregate_is_refused(column, arguments, message):
    with pytest.raises(bsp.Error, match=message):
        bsp.neighbor_aggregate(fan(column), **{"column": "x"} | arguments)


@pytest.mark.parametrize("weight", [5e-324, 1e308])
def test_weights_that_would_make_the_mean_zero_are_refused(weight):
    with pytest.raises(bsp.Error, match="weights of vertex 0 add up to"):
        bsp.neighbor_aggregate(fan([0.4, 0.4], weight=[weight] * 3), "x")


def test_it_resumes_on_workers(client):
    assert_resumes(bsp.neighbor_aggregate, fan([[1, 8], [3, 2]]), column="x")


def test_the_mean_degree_of_each_airport_s_destinations(shared):
    graph = real(shared, "routes", npartitions=2)
    graph = graph.with_columns(bsp.degrees(graph)["degree"].rename("x"))
    found = values(bsp.neighbor_aggregate(graph, "x"), "x")
    assert found == pytest.approx(joined(graph, "mean", "out"))
