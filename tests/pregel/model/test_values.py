"""Values arrive as they were given, or the program is told. Nobody changes another's values."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask.pregel.model.types import Field
from bsp_dask.pregel.model.values import coerce, to_list
from tests.pregel.support import assign, column, graph_of, nothing, rows, script, vertex_script

BIG = 2**53 + 1
INTEGERS, RECORD = bsp.List("int64"), {"n": "int64", "text": "string"}
STAR = [(1, 0), (2, 0), (3, 0)]


def stored(values, type):
    return to_list(coerce(values, Field(Field.of_type(type).type, True), None, "It"))


@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([1.5], "int64"),
        ([np.nan], "bool"),
        (["1"], "int64"),
        ([BIG, 0.5], "float64"),
        ([np.int64(BIG)], "float64"),
        ([np.int64(-1)], "uint64"),
        ([np.uint64(2**63)], "int64"),
        ([2**64], "uint64"),
        (np.array([BIG], np.uint64) + np.array([0]), "uint64"),  # NumPy makes this a float
        (np.array([2**24 + 1], np.float32), "int64"),
        (np.array([300]), "uint8"),
        (np.array([1e300]), "float32"),
        (pa.array([1e300, None]), "float32"),
        (pa.array([2, None]), "bool"),
        (np.zeros((2, 2)), "float64"),
        ({1, 2}, "int64"),
        ([1], "string"),
        (pa.array([1]), "string"),
        ([[1.5]], INTEGERS),
        ([np.array([0.5])], INTEGERS),
        (pa.array([["1"]]), INTEGERS),
        (pa.array([[2]]), bsp.List("bool")),
        ([[BIG]], bsp.List("float64")),
        (["abc"], bsp.List("string")),
        ([{"b", "a"}], bsp.List("string")),
        ([{"n": 1.5, "text": ""}], RECORD),
        ([{"n": 1}], RECORD),
        ([{"n": 1, "text": "", "more": 2}], RECORD),
        (pa.array([{"n": 1}]), RECORD),
        ([5], pa.timestamp("s")),
        (np.array([5]), pa.timestamp("s")),
        ([datetime.datetime(2020, 1, 1, microsecond=5)], pa.timestamp("s")),
        (np.array(["2020-01-01T05"], "datetime64[s]"), pa.date32()),
        ([Decimal("1.005")], pa.decimal128(5, 2)),
    ],
)
def test_a_lossy_cast_is_refused(values, type):
    with pytest.raises(bsp.ProgramError, match="It holds"):
        stored(values, type)


@pytest.mark.parametrize(
    ("values", "type", "expected"),
    [
        ([BIG, 2.0, None, True], "int64", [BIG, 2, None, 1]),
        ([np.uint64(2**64 - 1), np.int64(1)], "uint64", [2**64 - 1, 1]),
        (pd.Series([BIG, None], dtype="Int64"), "int64", [BIG, None]),
        (np.ma.array([1, 2], mask=[False, True]), "int64", [1, None]),
        (pd.Series(["a", None], dtype="category"), "string", ["a", None]),
        (np.array(["a"]), "string", ["a"]),
        (np.array([]), "string", []),
        ([(BIG, 1.0), None, np.arange(2), []], INTEGERS, [[BIG, 1], None, [0, 1], []]),
        (np.eye(2), INTEGERS, [[1, 0], [0, 1]]),
        (pa.array([[0], [1, None], None])[1:], INTEGERS, [[1, None], None]),
        ([{"text": "a", "n": BIG}, None], RECORD, [{"n": BIG, "text": "a"}, None]),
    ],
)
def test_an_exact_cast_keeps_every_value(values, type, expected):
    assert stored(values, type) == expected


RANGES = {
    "bool": range(2),
    "int8": range(-(2**7), 2**7),
    "uint32": range(2**32),
    "int64": range(-(2**63), 2**63),
    "uint64": range(2**64),
}
LIMITS = [
    sign * 2**bits + step
    for bits in (0, 7, 32, 53, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]
NUMBERS = [*LIMITS, *map(float, LIMITS), 0.5, np.inf, None]


def holds(type, value):
    """The manual's rule for one value, in Python's exact arithmetic."""
    if type == "float64":
        return float(value) == value
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
        return False
    return int(value) in RANGES[type]


def check_list(values, type):
    # Even for a column of floats, the integers among the values must share a 64-bit type.
    integers = [value for value in values if isinstance(value, int)]
    share_a_type = any(all(n in RANGES[wide] for n in integers) for wide in ("int64", "uint64"))
    if share_a_type and all(value is None or holds(type, value) for value in values):
        assert stored([values], bsp.List(type)) == [values]
    else:
        with pytest.raises(bsp.ProgramError, match="It holds"):
            stored([values], bsp.List(type))


@pytest.mark.parametrize("type", [*RANGES, "float64"])
def test_a_number_at_a_limit_is_accepted_exactly_if_its_type_holds_it(type):
    for value in NUMBERS:
        check_list([value], type)


@pytest.mark.parametrize("type", [*RANGES, "float64"])
@given(data=st.data())
def test_numbers_in_lists_are_kept_exactly_or_refused(type, data):
    fitting = st.sampled_from([n for n in NUMBERS if n is None or holds(type, n)])
    anything = st.integers(-(2**65), 2**65) | st.floats(allow_nan=False) | st.none()
    check_list(data.draw(st.lists(fitting, max_size=4)), type)
    check_list(data.draw(st.lists(fitting | anything, max_size=3)), type)


def test_a_type_may_be_declared_by_its_name():
    last = bsp.run(graph_of([(1, 1)]), script(nothing, state={"n": "uint8", "text": "none yet"}))
    assert rows(last.vertices) == [(1, 0, "none yet", False)]


def test_records_may_be_assigned_by_field():
    fill = assign("record", lambda v, _: {"text": "all", "n": v.ids})
    last = bsp.run(graph_of([(1, 2)]), script(fill, state={"record": RECORD}))
    assert column(last, "record") == {id: {"n": id, "text": "all"} for id in (1, 2)}


def test_a_sum_of_narrow_integers_does_not_wrap():
    def act(v, _):
        v.send_to_neighbors(np.int8(100))
        v.aggregate(all=np.full(len(v), 100, np.int8))

    program = script(act, sends=bsp.Sum("int8"), aggregates={"all": bsp.Sum("int8")})
    last = bsp.run(graph_of(STAR), program)
    assert (rows(last.messages), last.aggregates) == ([(0, 300)], {"all": 400})


def test_large_weighed_integers_are_exact_where_they_fit():
    def send(v, _):
        v.send_to_neighbors(np.where(v.ids == 1, 2**63 - 2, 0), plus="weight")

    graph = graph_of([(1, 2, 1), (2, 3, 9)], npartitions=1)
    last = bsp.run(graph, script(send, sends=bsp.Min("int64")))
    assert rows(last.messages) == [(2, 2**63 - 1), (3, 9)]


@pytest.mark.parametrize("kind", [bsp.Min, bsp.Max])
@pytest.mark.parametrize("npartitions", [1, 4])
class TestExtremes:
    def outcome(self, kind, npartitions, value, base=bsp.Program):
        """The message at the hub, which must be the aggregate too."""

        def act(v, _):
            v.send_to_neighbors(value(v))
            v.aggregate(all=value(v))

        program = script(act, base=base, sends=kind, aggregates={"all": kind})
        last = bsp.run(graph_of(STAR, npartitions=npartitions), program)
        ((_, *message),) = rows(last.messages)
        total = last.aggregates["all"]
        totals = [total] if kind.single else total.values()
        assert message == [None if x != x else x for x in totals]
        return message

    def test_none_loses(self, kind, npartitions):
        def key(v):
            return np.where(v.ids == 2, v.keys, -1)

        def id(vertex):
            return 2 if vertex.id == 2 else None

        def text(vertex):
            return id(vertex) and "a"

        assert self.outcome(kind(bsp.Key), npartitions, key) == [2]
        assert self.outcome(kind(bsp.Key), npartitions, lambda v: -1) == [None]
        assert self.outcome(kind(bsp.Key), npartitions, id, bsp.VertexProgram) == [2]
        assert self.outcome(kind("string"), npartitions, text, bsp.VertexProgram) == ["a"]
        pair = kind(n="int64", via=bsp.Key)
        assert self.outcome(pair, npartitions, lambda v: {"n": 0, "via": key(v)}) == [0, 2]

    def test_nan_wins_alone_and_is_greatest_among_fields(self, kind, npartitions):
        def x(v):
            return np.where(v.ids == 2, np.nan, 1.0)

        assert self.outcome(kind("float64"), npartitions, x) == [None]
        assert self.outcome(kind(x="float64"), npartitions, lambda v: {"x": x(v)}) == [None]
        pair = self.outcome(
            kind(x="float64", n="int64"), npartitions, lambda v: {"x": x(v), "n": 5}
        )
        assert pair == [1.0 if kind is bsp.Min else None, 5]


def test_changing_an_array_after_handing_it_over_changes_nothing():
    def act(v, _):
        numbers, ids, edges = np.full(len(v), 5), v.ids + 10, v.edges()
        lists = pa.LargeListArray.from_arrays(np.arange(len(v) + 1), numbers)
        v["n"], v["list"], edges["n"] = numbers, lists, numbers
        v.send_to_neighbors(n=numbers, list=lists)
        v.send(n=numbers, list=lists, ids=ids)
        v.aggregate(total=numbers)
        v.add_vertices(ids, n=numbers, list=lists)
        numbers[:] = ids[:] = 0

    fields = {"n": "int64", "list": INTEGERS}
    declared = {"state": fields, "edge_state": {"n": 0}, "aggregates": {"total": bsp.Sum("int64")}}
    last = bsp.run(graph_of([(1, 1)]), script(act, sends=bsp.Group(**fields), **declared))
    assert rows(last.vertices[[*fields]]) == rows(last.messages) == [(1, 5, [5]), (11, 5, [5])]
    assert (rows(last.graph.edges), last.aggregates) == ([(1, 1, 5)], {"total": 5})


def test_changing_a_list_after_handing_it_over_changes_nothing():
    def act(vertex, _):
        inner = [1]
        vertex["lists"] = (inner,)
        vertex.send(1, (inner,))
        inner.append(2)
        vertex["lists"][0].append(3)  # its own column does change

    lists = bsp.List(INTEGERS)
    program = vertex_script(act, sends=bsp.Group(lists), state={"lists": lists})
    last = bsp.run(graph_of([(1, 1)]), program)
    assert (column(last, "lists"), rows(last.messages)) == ({1: [[1, 3]]}, [(1, [[1]])])


def test_a_copy_of_a_column_can_be_written_and_earlier_supersteps_stay():
    def lower(v, _):
        x = v["x"].copy()
        np.minimum.at(x, [0], -1)
        x -= 1
        return x

    program = script(assign("x", lower), assign("x", lower), state={"x": 0})
    assert [column(step, "x")[1] for step in [*bsp.steps(graph_of([(1, 1)]), program)]] == [-2, -3]
