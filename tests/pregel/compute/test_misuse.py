"""A misused API says what is wrong, and in which program, phase and superstep."""

import traceback

import numpy as np
import pyarrow as pa
import pytest

import bsp_dask as bsp
from tests.pregel.support import assign, graph_of, nothing, rows, script, vertex_script

SUM = bsp.Sum("int64")
DECLARED = {
    "sends": bsp.Group("int64"),
    "state": {"x": 0, "key": bsp.Key},
    "aggregates": {"total": SUM, "all": bsp.Reducer(np.add, [], bsp.List("int64"))},
}


@pytest.fixture(scope="module")
def graph():
    return graph_of([(10, 20, 1.0), (20, 10, 2.0)], {"id": [10, 20], "given": [1, 2]}, 1)


def put(holder, name, value):
    holder[name] = value


def send_then_reweigh(vertex):
    vertex.send_to_neighbors(1, times="weight")
    vertex.edges[0]["weight"] = 5


VECTORISED = [
    (lambda v: v["y"], "no column 'y'"),
    (lambda v: put(v, "y", 1), "no column 'y'"),
    (lambda v: setattr(v, "x", 1), "v.x cannot be set"),
    (lambda v: put(v, "x", [1, 2, 3]), "3 values where 2"),
    (lambda v: put(v, "x", 0.5), "0.5 would not survive"),
    (lambda v: put(v, "x", None), "cannot hold None"),
    (lambda v: put(v, "key", v.ids), "the key 10, which is no vertex"),
    (lambda v: put(v["x"], 0, 1), "read-only"),
    (lambda v: np.add.at(v["given"], [0], 1), "read-only"),
    (lambda v: np.add(v["x"], 1, out=v["x"]), "read-only"),
    (lambda v: v.edges()["weight"].sort(), "read-only"),
    (lambda v: put(v.aggregates, "total", 1), "read-only"),
    (lambda v: v.aggregates["all"].append(1), "read-only"),
    (lambda v: put(v.edges("in"), "weight", 1), "only its out-edges"),
    (lambda v: put(v.edges(), "y", 1), "Declare it in `edge_state`"),
    (lambda v: v.degree("up"), "not 'up'"),
    (lambda v: v.degree(weighted="given"), "True or False"),
    (lambda v: v.vote_to_halt([0, 1]), "booleans"),
    (lambda v: v.send(1), "either keys= or ids="),
    (lambda v: v.send(1, keys=v.ids), "they are not ids"),
    (lambda v: v.send(1, keys=-1), "the key -1"),
    (lambda v: v.send(1, keys=v.keys > 0), "bool values"),
    (lambda v: v.send(1, ids=v.ids / 1), "float64 values"),
    (lambda v: v.send(1, ids=[10, None]), "None where an id"),
    (lambda v: v.send(1, ids="10"), "holds int64"),
    (lambda v: v.send(1, ids=99), "names 99, which is no vertex"),
    (lambda v: v.send(1, keys=[0]), "Pass sender="),
    (lambda v: v.send(1, keys=[0], sender=[-1]), "positions in the batch"),
    (lambda v: v.send_to_neighbors(n=1), "no fields"),
    (lambda v: v.send_to_neighbors(1, wher=True), "also the fields"),
    (lambda v: v.send_to_neighbors(1, plus="weight", times="weight"), "not both"),
    (lambda v: v.send_to_neighbors(2**63 - 2, plus="weight"), "2 overflow int64"),
    (lambda v: v.send_to_neighbors(-(2**62) - 1, times="weight"), "overflow int64"),
    (lambda v: v.aggregate(other=v.ids), "not declared"),
    (lambda v: v.aggregate(total=1), "got one value"),
    (lambda v: v.ask(v.keys, "x"), "does not declare"),
    (lambda v: v.add_vertices([1], y=1), "no column 'y'"),
    (lambda v: v.add_edges([10], [10, 20]), "2 values where 1"),
]
PER_VERTEX = [
    (lambda vertex: vertex["y"], "At vertex 10: There is no column 'y'"),
    (lambda vertex: put(vertex, "x", 0.5), "0.5 would not survive"),
    (lambda vertex: put(vertex, "key", 2.0**60), "too large to be an exact integer"),
    (lambda vertex: put(vertex.in_edges[0], "weight", 1), "only its out-edges"),
    (lambda vertex: vertex.aggregates["all"].append(1), "read-only"),
    (lambda vertex: vertex.send(10.0, 1), "float values"),
    (lambda vertex: vertex.send(10, "one"), "the str 'one'"),
    (lambda vertex: vertex.remove_vertex(None), "None where an id"),
    (lambda vertex: vertex.aggregate(other=1), "not declared"),
    (send_then_reweigh, "after sending"),
]


@pytest.mark.parametrize(
    ("base", "misuse", "message"),
    [(bsp.Program, *case) for case in VECTORISED]
    + [(bsp.VertexProgram, *case) for case in PER_VERTEX],
)
def test_a_misused_verb_names_program_phase_and_superstep(graph, base, misuse, message):
    program = script(nothing, lambda v, _: misuse(v), base=base, **DECLARED)
    with pytest.raises(bsp.ProgramError, match=f"^Script.act, superstep 1: .*{message}"):
        bsp.run(graph, program)


def test_an_integer_infinity_cannot_wrap_round_on_a_graph_without_weights():
    def send(v, _):
        v.send_to_neighbors(np.where(v.ids == 2, 255, 254), plus="weight")

    program = script(send, sends=bsp.Min("uint8"))
    assert rows(bsp.run(graph_of([(1, 2)], npartitions=1), program).messages) == [(2, 255)]
    with pytest.raises(bsp.ProgramError, match="255 and the edge value 1 overflow uint8"):
        bsp.run(graph_of([(2, 1)]), program)


@pytest.mark.parametrize("base", [bsp.Program, bsp.VertexProgram])
@pytest.mark.parametrize("argument", [[0], {0: 0}, np.zeros(1)])
def test_the_masters_arguments_are_read_only(graph, base, argument):
    class Greedy(base):
        def master(self):
            yield bsp.Call(self.act, shared={"inner": argument})

        @bsp.phase()
        def act(self, v, _, shared):
            shared["inner"][0] = 1

    with pytest.raises(bsp.ProgramError, match=r"Greedy\.act, superstep 0: .*read-only"):
        bsp.run(graph, Greedy())
    assert argument[0] == 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda v: v.send(1, ids=10),
        lambda v: v.random(),
        lambda v: v.remove_vertices([10]),
        lambda v: put(v.edges(), "weight", 1),
    ],
)
def test_a_local_phase_does_nothing_that_depends_on_how_often_it_runs(graph, misuse):
    class Local(bsp.Program):
        @bsp.phase(sends=bsp.Min("int64"), local=True)
        def act(self, v, _):
            misuse(v)

    with pytest.raises(bsp.ProgramError, match=r"Local\.act, superstep 0: A local phase cannot"):
        bsp.run(graph, Local())


def calling(call):
    return {"master": lambda self: (yield call(self))}


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"state": ["x"]}, "are dicts"),
        ({"state": {"x": []}}, "bsp.List"),
        ({"state": {"halted": False}}, "is taken"),
        ({"edge_state": {"via": bsp.Key}}, "cannot hold keys"),
        ({"edge_state": {"weight": "heavy"}}, "holds numbers"),
        ({"missing": "ignore"}, "`missing` is one of"),
        ({"asks": bsp.Ask("y", along="out")}, "which is no column"),
        ({"asks": bsp.Ask("given", at="given")}, "a column of keys"),
        ({"master": bsp.Program.master, "more": bsp.phase()(lambda *_: None)}, "2 phases"),
        ({"master": lambda self: None}, "must be a generator"),
        (calling(lambda self: self.act), "must yield bsp.Call"),
        (calling(lambda self: bsp.Call(self.master)), "marked with @bsp.phase"),
        (calling(lambda self: bsp.Call(script().act)), "another program"),
        (calling(lambda self: bsp.Call(self.act, size=1)), "unexpected keyword argument 'size'"),
        ({}, "declares no messages"),
    ],
)
def test_a_wrong_declaration_names_the_program(graph, declared, message):
    with pytest.raises(bsp.ProgramError, match=f"^Script.*{message}"):
        bsp.run(graph, script(lambda v, _: v.send_to_neighbors(1), **declared))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: bsp.phase(sends="int64"), "sends= takes"),
        (lambda: bsp.phase(sends=bsp.Sum("int64", sticky=True)), "Only an aggregator"),
        (lambda: bsp.phase(aggregates=[SUM]), "aggregates= takes"),
        (lambda: bsp.phase(asks="parent"), "asks= takes"),
        (lambda: bsp.phase(sends=SUM, local=True), "Min or Max"),
        (lambda: bsp.phase()(lambda self, v, messages: (yield)), "must not yield"),
        (lambda: bsp.phase(aggregates={"data": bsp.Min(pa.binary())}), "An aggregator holds"),
        (lambda: bsp.Max(score="float64", sticky="bool"), "True or False"),
        (lambda: bsp.Sum("string"), "adds numbers"),
        (lambda: bsp.Min(bsp.List("int64")), "no order"),
        (lambda: bsp.Group("number"), "not a type"),
        (lambda: bsp.Ask("parent"), "either at="),
    ],
)
def test_a_wrong_phase_is_refused_where_it_is_written(declare, message):
    with pytest.raises(bsp.ProgramError, match=message):
        declare()


def test_a_handler_must_return_columns(graph):
    program = script(lambda v, _: v.add_vertices([10]), resolve_vertex=lambda *_: {"given": 0.5})
    with pytest.raises(bsp.ProgramError, match=r"Script\.act, superstep 0: Column 'given'"):
        bsp.run(graph, program)


class Refusal(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")


def test_an_exception_keeps_its_type_and_traceback_and_gains_the_superstep(scheduler):
    def explode(vertex, _):
        if vertex.id == 2:
            raise Refusal(7, "no")

    with pytest.raises(Refusal, match="7: no") as caught:
        bsp.run(graph_of([(1, 2)]), vertex_script(nothing, explode))
    assert caught.value.__notes__ == ["at vertex 2", "in Script.act, superstep 1"]
    assert traceback.extract_tb(caught.tb)[-1].name == "explode"
    with pytest.raises(bsp.ProgramError, match=r"^Script\.act, superstep 0: There is no column"):
        bsp.run(graph_of([(1, 2)]), script(assign("y", lambda *_: 1)))


def test_a_users_column_called_halted_is_not_overwritten():
    graph = graph_of([(1, 2, 1.0)], {"id": [1, 2], "halted": [True, False]}, 1)
    last = bsp.run(graph, vertex_script(nothing))
    assert last.vertices.compute()["halted_"].tolist() == [True, False]


def test_a_misspelt_option_is_named(graph):
    with pytest.raises(bsp.Error, match="has no parameter 'dampng'"):
        bsp.pagerank(graph, dampng=0.5)
