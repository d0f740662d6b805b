"""What each verb does, on a graph small enough to work out by hand."""

import operator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest

import bsp_dask as bsp
from tests.pregel.support import assign, column, graph_of, nothing, rows, script, vertex_script

EDGES = [(10, 20, 1.0), (10, 30, 2.0), (20, 30, 3.0), (30, 30, 4.0)]
both_forms = pytest.mark.parametrize("base", [bsp.Program, bsp.VertexProgram])


def sent(function, sends, graph=None, **options):
    return rows(
        bsp.run(graph or graph_of(EDGES), script(function, sends=sends, **options)).messages
    )


def own_id(v):
    return v.ids if isinstance(v, bsp.Batch) else v.id


@both_forms
@pytest.mark.parametrize(
    ("directed", "options", "expected"),
    [
        (True, {}, {20: 10, 30: 60}),
        (True, {"direction": "in"}, {10: 50, 20: 30, 30: 30}),
        (True, {"direction": "both"}, {10: 50, 20: 40, 30: 90}),
        (True, {"plus": "weight"}, {20: 11, 30: 69}),
        (True, {"times": "weight", "direction": "in"}, {10: 80, 20: 90, 30: 120}),
        (False, {"direction": "both"}, {10: 50, 20: 40, 30: 60}),
    ],
)
def test_sending_along_edges(base, directed, options, expected):
    def send(v, _):
        v.send_to_neighbors(own_id(v), **options)

    graph = graph_of(EDGES, directed=directed)
    assert dict(sent(send, bsp.Sum("int64"), graph, base=base)) == expected


@pytest.mark.parametrize(("option", "expected"), [("plus", 6), ("times", 5)])
def test_without_weights_an_edge_weighs_one(option, expected):
    def send(v, _):
        v.send_to_neighbors(5, **{option: "weight"})

    assert sent(send, bsp.Sum("int64"), graph_of([(1, 2)])) == [(2, expected)]


def test_sending_to_keys_and_ids_where_chosen():
    def send(v, _):
        v.send(v.ids, keys=0, where=v.ids > 10)
        v.send(v.ids + 1, ids=40 - v.ids)
        edges = v.edges()
        v.send(-edges["weight"], keys=edges.keys, sender=edges.owner, where=edges.ids == 20)

    assert sent(send, bsp.Group("int64")) == [
        *[(10, 20), (10, 30), (10, 31)],
        *[(20, -1), (20, 21)],
        (30, 11),
    ]


def test_received_tells_a_zero_from_no_message():
    def note(v, total):
        v["got"], v["total"] = v.received, total

    state = {"got": False, "total": 1}
    program = script(lambda v, _: v.send(0, ids=20), note, sends=bsp.Sum("int64"), state=state)
    seen = rows(bsp.run(graph_of(EDGES), program).vertices[[*state]])
    assert seen == [(10, False, 0), (20, True, 0), (30, False, 0)]


def test_groups_give_each_vertex_its_run_of_messages():
    def note(v, groups):
        v["count"], v["total"] = groups.counts, np.bincount(groups.owner, groups["n"], len(v))

    def send(v, _):
        v.send_to_neighbors(n=v.ids, text="x")

    state = {"count": 0, "total": 0}
    program = script(send, note, sends=bsp.Group(n="int64", text="string"), state=state)
    seen = rows(bsp.run(graph_of(EDGES), program).vertices[[*state]])
    assert seen == [(10, 0, 0), (20, 1, 10), (30, 3, 60)]


@both_forms
@pytest.mark.parametrize(("kind", "expected"), [(bsp.Min, (30, 1.0, 10)), (bsp.Max, (30, 1.0, 30))])
def test_fields_are_compared_in_order(base, kind, expected):
    def send(v, _):
        v.send_to_neighbors(cost=1, via=v.keys if base is bsp.Program else v.id)

    assert sent(send, kind(cost="float64", via=bsp.Key), base=base)[-1] == expected


def test_a_field_may_be_called_as_an_option_is():
    def send(v, _):
        v.send({"sender": v.keys, "where": "here"}, ids=10, where=v.ids == 30)

    assert sent(send, bsp.Group(sender=bsp.Key, where="string")) == [(10, 30, "here")]


@pytest.mark.parametrize(
    ("reducer", "value", "expected"),
    [
        (bsp.Reducer(np.bitwise_or, 0), lambda id: id, [10 | 20 | 30]),
        (bsp.Reducer(operator.mul, 1), lambda id: id, [6000]),
        (
            bsp.Reducer(lambda a, b: sorted(a + b)[:2], [], bsp.List(bsp.Key)),
            lambda id: [id],
            [[10, 20]],
        ),
        (
            bsp.Reducer(lambda a, b: {"n": a["n"] + b["n"]}, {"n": 0}, n="int64"),
            lambda id: {"n": id},
            [60],
        ),
    ],
)
def test_a_reducer_combines_messages_and_aggregates(reducer, value, expected):
    def act(vertex, _):
        vertex.send_to_neighbors(value(vertex.id))
        vertex.aggregate(all=value(vertex.id))

    program = vertex_script(act, nothing, sends=reducer, aggregates={"all": reducer})
    first, second = bsp.steps(graph_of(EDGES), program)
    total = first.aggregates["all"]
    assert rows(first.messages)[-1] == (30, *expected)
    assert ([total] if reducer.single else [*total.values()]) == expected
    assert second.aggregates["all"] == reducer.neutral


def test_reading_degrees_edges_and_positions():
    def look(v, _):
        edges = v.edges("both")
        v["out"], v["both"], v["mass"] = v.degree(), v.degree("both"), v.degree("in", weighted=True)
        v["ends"] = pa.LargeListArray.from_arrays(edges.offsets, edges.keys)
        v["found"] = np.isin(np.arange(len(v)), v.find([20, 99]))
        assert (v.num_vertices, v.directed, v.weighted) == (3, True, True)

    state = {"out": 0, "both": 0, "mass": 0.0, "ends": bsp.List(bsp.Key), "found": False}
    assert rows(bsp.run(graph_of(EDGES), script(look, state=state)).vertices[[*state]]) == [
        (10, 2, 2, 0, [20, 30], False),
        (20, 1, 2, 1, [30, 10], True),
        (30, 1, 4, 9, [30, 10, 20, 30], False),
    ]


@pytest.mark.parametrize(
    ("direction", "expected"),
    [("out", {1: [0], 2: [0, 1, 2]}), ("both", {0: [1, 2], 1: [0, 2], 2: [0, 1, 2, 2]})],
)
def test_edges_by_neighbour(direction, expected):
    seen = {}

    def look(v, _):
        edges = v.edges(direction)
        offsets, owners = edges.by_neighbor
        seen.update(zip(edges.neighbors[0].tolist(), map(list, np.split(owners, offsets[1:-1]))))

    bsp.run(graph_of(EDGES, npartitions=1), script(look))
    assert seen == expected


def test_find_takes_a_string_for_one_id():
    program = script(assign("at", lambda v, _: v.find("ab")[0]), state={"at": 0})
    assert column(bsp.run(graph_of([("a", "ab")], npartitions=1), program), "at")["a"] == 1


def test_a_vertex_sees_its_new_edge_values_at_once_and_others_after_the_barrier():
    def double(v, _):
        edges = v.edges()
        edges["weight"] = edges["weight"] * 2
        v["fresh"] = np.bincount(edges.owner, v.edges()["weight"], len(v))
        v["out"], v["before"] = v.degree(weighted=True), v.degree("in", weighted=True)
        v.send_to_neighbors(0, plus="weight")

    def look(v, total):
        v["total"], v["after"] = total, v.degree("in", weighted=True)

    state = dict.fromkeys(["fresh", "out", "before", "total", "after"], 0.0)
    last = bsp.run(graph_of(EDGES), script(double, look, sends=bsp.Sum("float64"), state=state))
    assert rows(last.vertices[[*state]]) == [
        (10, 6, 6, 0, 0, 0),
        (20, 6, 6, 1, 2, 2),
        (30, 8, 8, 9, 18, 18),
    ]


def test_both_ends_share_an_undirected_edges_value_and_the_smaller_id_wins_a_clash():
    def sign(vertex, _):
        for edge in vertex.edges:
            if vertex.id > 1:
                edge["by"] = vertex.id
        assert [edge["by"] for edge in vertex.in_edges] == [edge["by"] for edge in vertex.edges]

    look = assign("seen", lambda vertex, _: [edge["by"] for edge in vertex.edges])
    program = vertex_script(sign, look, state={"seen": bsp.List("int64")}, edge_state={"by": 0})
    last = bsp.run(graph_of([(1, 2), (3, 2)], directed=False, npartitions=3), program)
    assert column(last, "seen") == {1: [2], 2: [2, 2], 3: [2]}


def test_parallel_edges_stay_in_the_order_of_their_values():
    def negate(vertex, _):
        for edge in vertex.edges:
            edge["weight"] *= -1

    look = assign("seen", lambda vertex, _: [edge["weight"] for edge in vertex.edges])
    program = vertex_script(negate, look, state={"seen": bsp.List("float64")})
    assert column(bsp.run(graph_of([(1, 2, 5), (1, 2, 6)]), program), "seen")[1] == [-6, -5]


def test_asking_reads_other_vertices_as_they_were_at_the_barrier(scheduler):
    def point(v, _):
        v["parent"], v["value"] = np.maximum(v.keys - 1, 0), v.ids * 10

    def jump(v, _):
        v["value"], edges = -1, v.edges("in")
        v["parent"] = v.ask(v["parent"], "parent")
        v["total"] = np.bincount(edges.owner, v.ask(edges.keys, "value"), len(v))

    asks = [bsp.Ask("parent", at="parent"), bsp.Ask("value", along="in")]
    program = script(point, jump, asks=asks, state={"parent": bsp.Key, "value": 0, "total": 0})
    last = bsp.run(graph_of([(1, 2), (2, 3), (3, 4), (1, 4)], npartitions=3), program)
    assert column(last, "parent") == {1: 1, 2: 1, 3: 1, 4: 2}
    assert column(last, "total") == {1: 0, 2: 10, 3: 20, 4: 40}


def test_asking_everywhere_gives_each_partition_a_whole_column():
    def mirror(v, _):
        v["other"] = v.ask(v.num_vertices - 1 - v.keys, "id")

    program = script(mirror, asks=bsp.Ask("id", everywhere=True), state={"other": 0})
    last = bsp.run(graph_of([(1, 2), (3, 4)], npartitions=3), program)
    assert column(last, "other") == {1: 4, 2: 3, 3: 2, 4: 1}


@both_forms
@pytest.mark.parametrize(("npartitions", "supersteps"), [(1, 1), (3, 3)])
def test_a_local_phase_needs_a_barrier_only_to_cross_partitions(base, npartitions, supersteps):
    class Depth(base):
        state = {"depth": np.inf}

        @bsp.phase(sends=bsp.Min("float64"), local=True)
        def relax(self, v, messages):
            if base is bsp.Program:
                best = np.where(v.ids == 0, 0, messages)
                v.send_to_neighbors(best + 1, where=best < v["depth"])
                v["depth"] = np.minimum(best, v["depth"])
            elif (best := min(messages, default=np.inf if v.id else 0)) < v["depth"]:
                v["depth"] = best
                v.send_to_neighbors(best + 1)
            v.vote_to_halt()

    last = bsp.run(graph_of([(i, i + 1) for i in range(29)], npartitions=npartitions), Depth())
    assert column(last, "depth") == {i: i for i in range(30)}
    assert len(last.history) == supersteps


def test_a_bare_except_does_not_hide_in_edges_that_are_yet_to_be_built():
    def count(vertex, _):
        with suppress(BaseException):
            vertex["n"] = len(vertex.in_edges)

    last = bsp.run(graph_of(EDGES), vertex_script(count, state={"n": -1}))
    assert column(last, "n") == {10: 0, 20: 1, 30: 3}


def test_a_reducer_of_no_keys_is_none():
    program = script(nothing, aggregates={"top": bsp.Reducer(np.maximum, -1, bsp.Key)})
    assert bsp.run(graph_of(EDGES), program).aggregates == {"top": None}


def test_a_phase_may_be_made_by_a_function():
    def adding(amount):
        @bsp.phase()
        def add(self, v, _):
            v["x"] = v["x"] + amount

        return add

    class Made(bsp.Program):
        state = {"x": 0}
        one, ten = adding(1), adding(10)

        def master(self):
            yield bsp.Call(self.ten)
            yield bsp.Call(self.one)

    assert column(bsp.run(graph_of([(1, 1)]), Made()), "x") == {1: 11}
