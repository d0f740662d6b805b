"""Adding and removing vertices and edges."""

import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import bsp_dask as bsp
from tests.pregel.support import column, computed, graph_of, nothing, rows, script, vertex_script

PATH = [(1, 2, 1.0), (2, 3, 2.0)]
SUM = bsp.Sum("int64")


def once(function):
    """Vertex 1 acts, and all halt."""

    def act(vertex, _):
        if vertex.id == 1:
            function(vertex)
        vertex.vote_to_halt()

    return act


def test_removals_come_before_additions_whatever_the_order_of_asking():
    def change(vertex):
        vertex.add_edge(1, 2, weight=7)
        vertex.add_edge(2, 4)
        vertex.add_vertex(4)
        vertex.add_vertex(2, age=5)
        vertex.send(2, 1)
        vertex.send(4, 1)
        vertex.remove_vertex(2)
        vertex.remove_edge(1, 2)
        assert (vertex.num_vertices, len(vertex.edges)) == (3, 1)  # nothing has happened yet

    graph = graph_of(PATH)
    last = bsp.run(graph, vertex_script(once(change), sends=SUM, state={"age": 9}))
    assert rows(last.vertices) == [(1, 9, True), (2, 5, False), (3, 9, True), (4, 9, False)]
    assert rows(last.graph.edges) == [(1, 2, 7), (2, 4, 1)]
    assert rows(last.messages) == [(4, 1)]
    assert rows(graph.edges) == PATH


@pytest.mark.parametrize(
    ("directed", "expected"),
    [
        (True, [(1, 2, 1), (2, 1, 5), (2, 3, 2), (3, 3, 6), (3, 3, 7)]),
        (False, [(1, 2, 1), (3, 3, 6)]),
    ],
)
def test_without_a_handler_the_old_row_stays_or_else_the_least(directed, expected):
    def change(vertex):
        for id, age in [(2, 0), (4, 8), (4, 3)]:
            vertex.add_vertex(id, age=age)
        for src, dst, weight in [(2, 1, 5), (3, 3, 7), (3, 3, 6)]:
            vertex.add_edge(src, dst, weight=weight)
        vertex.remove_edge(3, 2)
        vertex.remove_vertex(99)

    last = bsp.run(graph_of(PATH, directed=directed), vertex_script(once(change), state={"age": 9}))
    assert column(last, "age") == {1: 9, 2: 9, 3: 9, 4: 3}
    assert rows(last.graph.edges) == expected


def test_handlers_settle_conflicts(scheduler):
    def change(vertex, _):
        vertex.add_vertex(2, age=4 - vertex.id)
        vertex.add_edge(1, 2, weight=10)

    def resolve_vertex(self, id, candidates):
        return {"age": int(f"{id}" + "".join(str(row["age"]) for row in candidates))}

    def resolve_edge(self, src, dst, candidates):
        return {"weight": sum(row["weight"] for row in candidates)}

    handlers = {"resolve_vertex": resolve_vertex, "resolve_edge": resolve_edge}
    last = bsp.run(graph_of(PATH), vertex_script(change, state={"age": 9}, **handlers))
    assert column(last, "age") == {1: 9, 2: 29123, 3: 9}
    assert rows(last.graph.edges) == [(1, 2, 31), (2, 3, 2)]


@pytest.mark.parametrize(
    ("act", "what", "edges", "messages"),
    [
        (lambda vertex: vertex.send(0, 5), "A message", 2, 1),
        (lambda vertex: vertex.add_edge(1, 0), "A new edge", 3, 0),
    ],
)
def test_an_unknown_vertex_raises_or_is_dropped_or_created(act, what, edges, messages):
    def run(missing):
        program = vertex_script(once(act), sends=SUM, state={"age": 9}, missing=missing)
        last = bsp.run(graph_of(PATH), program)
        return rows(last.vertices)[0], last.graph.num_edges, len(last.messages)

    with pytest.raises(bsp.ProgramError, match=f"Script.act, superstep 0: {what} names 0,"):
        run("raise")
    assert run("drop") == ((1, 9, True), 2, 0)
    assert run("create") == ((0, 9, False), edges, messages)


@pytest.mark.parametrize("removing", [False, True])
def test_dropped_mail_does_not_prolong_the_run(removing):
    class Lost(bsp.VertexProgram):
        missing = "drop"

        @bsp.phase(sends=SUM, aggregates={"count": SUM})
        def compute(self, vertex, _):
            vertex.send(3 if removing else 9, 1)
            if removing:
                vertex.remove_vertex(3)
            vertex.aggregate(count=1)
            vertex.vote_to_halt()

    last = bsp.run(graph_of(PATH), Lost())
    assert (last.number, last.aggregates) == (0, {"count": 3})


def test_a_key_of_a_removed_vertex_becomes_none():
    def act(v, _):
        v["next"] = (v.keys + 1) % 3
        v.remove_vertices([2])

    last = bsp.run(graph_of(PATH), script(act, state={"next": bsp.Key}))
    assert column(last, "next") == {1: None, 3: 1}


@pytest.mark.parametrize("ids", [[1, 2], ["a", "b"], [1, 2**64 - 1]])
def test_removing_every_vertex_leaves_an_empty_graph_of_the_same_types(ids):
    def leave(v, _):
        v["me"] = v.keys
        v.send_to_neighbors(v.keys)
        v.remove_vertices(v.ids)

    graph = graph_of([(ids[0], ids[1], 1.0), (ids[1], ids[0], 1.0)])
    state = {"me": bsp.Key, "path": bsp.List(bsp.Key)}
    last = bsp.run(graph, script(leave, nothing, sends=bsp.Min(bsp.Key), state=state))
    assert (last.graph.num_vertices, last.graph.num_edges, rows(last.messages)) == (0, 0, [])
    assert last.history["active"].tolist() == [2, 0]
    assert computed(last.vertices).index.dtype == computed(graph.vertices).index.dtype
    assert computed(last.graph.edges).dtypes.equals(computed(graph.edges).dtypes)


def unusual_columns():
    times = pd.to_datetime(["2020-01-01 00:00:00.000000001", None, "1999-12-31 23:59:59.5"])
    decimals = pa.array([Decimal("1.10"), None, Decimal("-3.25")])
    return {
        "time": times,
        "zoned": times.tz_localize("Europe/Zurich"),
        "span": times - times[0],
        "day": pd.arrays.ArrowExtensionArray(pa.array([datetime.date(2020, 2, 29), None, None])),
        "kind": pd.Categorical(["x", None, "y"]),
        "price": pd.arrays.ArrowExtensionArray(decimals),
        "count": pd.array([2**53 + 1, None, -1], "Int64"),
        "flag": pd.array([True, None, False], "boolean"),
        "raw": [b"\xff", None, b""],
        "tags": [["a"], None, []],
        "record": [{"n": 2**53 + 1}, None, {"n": None}],
        "void": [None] * 3,
    }


@pytest.mark.parametrize("base", [bsp.Program, bsp.VertexProgram])
@pytest.mark.parametrize("handled", [False, True])
def test_unusual_columns_survive_a_copy_and_a_mutation(base, handled):
    columns = unusual_columns()
    edges = pd.DataFrame({"src": [1, 2, 3], "dst": [2, 3, 4], **columns})
    vertices = pd.DataFrame({"id": [1, 2, 3], **columns})
    graph = bsp.Graph(edges[:2], vertices, directed=False, npartitions=3)

    def act(v, _):
        for holder in [v, v.edges()] if base is bsp.Program else [v, *v.edges]:
            for name in columns:
                holder[name] = holder[name]
        for id in (1, 4):
            (v.add_vertices if base is bsp.Program else v.add_vertex)(id)
            (v.add_edges if base is bsp.Program else v.add_edge)(id, 2)

    first = {name: lambda self, *ids: ids[-1][0] for name in ("resolve_vertex", "resolve_edge")}
    after = bsp.run(graph, script(act, nothing, base=base, **first if handled else {})).graph
    for old, new in [(graph.vertices, after.vertices), (graph.edges, after.edges)]:
        old, new = (computed(frame)[[*columns]].reset_index(drop=True) for frame in (old, new))
        pd.testing.assert_frame_equal(new[:-1], old)
        assert new.iloc[-1].isna().all()
    assert rows(after.vertices[["count", "price", "time"]])[0] == (
        *(1, 2**53 + 1, Decimal("1.10")),
        columns["time"][0],
    )


def test_a_column_of_a_pandas_extension_type_rides_along():
    graph = graph_of([(1, 2)], {"id": [1, 2], "range": pd.interval_range(5, 7)})
    last = bsp.run(graph, script(lambda v, _: v.add_vertices([1, 3])))
    assert column(last, "range") == {
        1: {"left": 5, "right": 6},
        2: {"left": 6, "right": 7},
        3: None,
    }


def test_a_column_stays_nullable_when_its_last_null_is_removed():
    graph = graph_of([(1, 2)], {"id": [1, 2], "count": pd.array([5, None], "Int64")})
    program = script(lambda v, _: v.remove_vertices([2]), lambda v, _: v.__setitem__("count", None))
    assert column(bsp.run(graph, program), "count") == {1: None}
