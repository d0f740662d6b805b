import operator
import time
from collections.abc import Sequence
from threading import Lock
from typing import Annotated, NotRequired, TypedDict

import pandas as pd
import pytest

from bsp_dask.errors import Error
from bsp_dask.workflow import (
    END,
    START,
    Command,
    GraphRecursionError,
    InvalidUpdateError,
    Send,
    StateGraph,
    interrupt,
)
from tests.workflow.support import THREAD, State, mapping


def test_writes_apply_in_task_order_not_finishing_order(scheduler):
    app = mapping(lambda n: time.sleep(0.05 * (4 - n)) or {"out": [n]}).compile()
    assert app.invoke({"items": range(5)})["out"] == [0, 1, 2, 3, 4]


def test_nodes_routers_and_readers_change_only_their_own_copy(scheduler):
    def work(shared):
        shared["inner"].append("mine")
        return {"out": [len(shared["inner"])]}

    graph = mapping(work).add_node("after", lambda state: state["items"].clear())
    graph.add_conditional_edges("work", lambda state: state["items"].clear() or "after")
    items = [{"inner": []}] * 3
    for mode, chunk in graph.compile().stream({"items": items}, stream_mode=["updates", "values"]):
        if mode == "values":
            last = repr(chunk)
            chunk["out"].append("reader")
        elif "work" in chunk:
            chunk["work"].clear()
    assert last == repr({"items": [{"inner": []}] * 3, "out": [1, 1, 1]})
    assert items == [{"inner": []}] * 3


def test_the_cells_of_a_frame_are_copied_too(scheduler):
    app = mapping(lambda frame: frame["tags"][0].append(1) or {"out": frame["tags"][0]}).compile()
    assert app.invoke({"items": [pd.DataFrame({"tags": [[]]})] * 4})["out"] == [1] * 4


def test_a_built_in_can_be_a_node():
    assert mapping(dict).compile().invoke({"items": [[("out", [1])]]})["out"] == [1]


def test_reducer_keys_start_empty_and_share_nothing_between_runs():
    class Kinds(TypedDict):
        seen: NotRequired[Annotated[set, operator.or_]]
        rows: Annotated[Sequence[int], "a note", operator.add]
        best: Annotated[int | None, min]
        plain: Annotated[int, "a note"]

    graph = StateGraph(Kinds).add_node("a", lambda s: {"seen": {len(s["rows"])}, "best": 4})
    app = graph.add_edge(START, "a").compile()
    app.invoke({})["rows"].append("mine")
    assert app.invoke({}) == {"seen": {0}, "rows": [], "best": 4}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"items": 1}, r"both wrote 'items'.*Annotated\[list, operator.add\]"),
        ({"typo": 1}, "'work' wrote 'typo'.*Add it to the TypedDict"),
        ([1], "'work' gave a value of type list. Give a dict"),
    ],
)
def test_a_bad_write_names_the_fix(result, message, scheduler):
    with pytest.raises(InvalidUpdateError, match=message):
        mapping(lambda n: result).compile().invoke({"items": [1, 2]})


def test_a_failing_reducer_names_its_key():
    with pytest.raises(TypeError, match="reducer of 'out'"):
        mapping(lambda n: {"out": "text"}).compile().invoke({"items": [1]})


def test_the_recursion_limit_must_exceed_the_number_of_supersteps():
    graph = StateGraph(State).add_node("a", lambda s: {"out": [1]}).add_edge(START, "a")
    app = graph.add_conditional_edges("a", lambda s: "a" if len(s["out"]) < 5 else END).compile()
    outer = StateGraph(State).add_node("inner", app).add_edge(START, "inner").compile()
    for each in (app, outer):
        assert each.invoke({}, {"recursion_limit": 6}) == {"out": [1] * 5}
        with pytest.raises(GraphRecursionError, match=r"4 supersteps.*'a'.*recursion_limit"):
            each.invoke({}, {"recursion_limit": 4})


def routing(router, *path_map):
    return mapping(print).add_conditional_edges(START, router, *path_map).compile()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: routing(lambda s: Send("wrok", 1)).invoke({"items": []}), "'wrok'.*add_node"),
        (lambda: routing(lambda s: Send(END, 1)).invoke({"items": []}), "not a node"),
        (lambda: routing(lambda s: None).invoke({"items": []}), "leads to None"),
        (lambda: routing(lambda s: 1, {0: "work"}).invoke({"items": []}), "chose 1.*path_map"),
        (lambda: routing(print, ["wrok"]), "'wrok'.*add_node"),
        (lambda: mapping(print).add_edge("work", "wrok").compile(), "'wrok'.*add_node"),
        (lambda: mapping(print).add_edge(["work", "wrok"], END).compile(), "leaves 'wrok'"),
        (lambda: mapping(print).add_node("work", print), "cannot be called 'work'"),
        (lambda: mapping(mapping(print)), r"result of compile\(\)"),
        (lambda: mapping(mapping(print).compile(), timeout=1), "on the nodes in 'work'"),
        (lambda: mapping(print).compile("folder"), "ParquetSaver"),
        (lambda: StateGraph(State).compile(), r"add_edge\(START"),
        (lambda: StateGraph(dict), "TypedDict"),
        (lambda: mapping(print).compile().invoke({"itmes": 1}), "input wrote 'itmes'"),
        (lambda: mapping(print).compile().invoke({}, {"max_concurrency": 0}), "from 1, not 0"),
        (lambda: mapping(print).compile().invoke(Command(resume=1), THREAD), "checkpointer"),
        (lambda: list(mapping(print).compile().stream({}, stream_mode="debug")), "custom"),
        (lambda: mapping(print).compile().invoke({"items": Lock()}), "lock.*inside the node"),
        (lambda: interrupt("?"), "inside a node"),
    ],
)
def test_a_mistake_in_the_graph_or_the_call_is_named(mistake, message):
    with pytest.raises(Error, match=message):
        mistake()
