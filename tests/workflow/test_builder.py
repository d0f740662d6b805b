"""Building and drawing a workflow, and the parts of LangGraph's API that are refused."""

import asyncio
import copy
import inspect
import pickle
import re
from typing import Literal

import pytest
from langgraph import graph as theirs
from langgraph.types import Command as TheirCommand

import bsp_dask as bsp
from bsp_dask import workflow as ours
from bsp_dask.workflow.call import Call
from tests.workflow.support import THREAD, State


def first(state):
    return {"out": ["first"]}


def second(state):
    return {"out": ["second"]}


def in_sequence(api):
    graph = api.StateGraph(State).add_sequence([first, ("again", first), second])
    return graph.set_entry_point("first").set_finish_point("second")


def chosen_at_the_start(api):
    graph = api.StateGraph(State).add_node(first).add_node(second)
    return graph.set_conditional_entry_point(lambda s: s["items"], {1: "first", 2: "second"})


@pytest.mark.parametrize("build", [in_sequence, chosen_at_the_start])
def test_the_short_ways_to_build_equal_langgraphs(build, scheduler):
    expected = build(theirs).compile().invoke({"items": 2})
    assert expected["out"][-1] == "second"
    assert build(ours).compile().invoke({"items": 2}) == expected


def test_an_empty_sequence_is_refused():
    with pytest.raises(bsp.ProgramError, match="at least one node"):
        ours.StateGraph(State).add_sequence([])


def every_kind_of_edge(api, command):
    def route(state) -> Literal["second", "__end__"]: ...

    def jump(state) -> command[Literal["first"]]: ...

    graph = api.StateGraph(State).add_node(first).add_node(second).add_node(jump)
    graph.add_node("pick", first, destinations={"last": "done"}).add_node("last", first)
    graph.set_entry_point("first").add_conditional_edges("first", route)
    graph.add_conditional_edges("second", lambda _: "yes", {"yes": "jump", "pick": "pick"})
    return graph.add_edge(["second", "jump"], "last").compile().get_graph()


def test_a_diagram_has_langgraphs_nodes_and_edges():
    expected = every_kind_of_edge(theirs, TheirCommand)
    diagram = every_kind_of_edge(ours, ours.Command)
    assert diagram.nodes == [*expected.nodes]
    assert set(diagram.edges) == set(expected.edges)


def test_names_stay_text_in_a_drawing():
    graph = ours.StateGraph(State).add_node("end", first).add_node('<b>"é"\n', first)
    graph.set_entry_point("end").add_conditional_edges("end", first, {"a|b": '<b>"é"\n'})
    assert graph.compile().get_graph().draw_mermaid().split("\n    ") == [
        "graph TD",
        'n0___start__("#95;#95;start#95;#95;")',
        'n1_end("end")',
        'n2__b_____("#60;b#62;#34;é#34;#10;")',
        'n3___end__("#95;#95;end#95;#95;")',
        "n0___start__ --> n1_end",
        'n1_end -.->|"a#124;b"| n2__b_____',
        "n2__b_____ --> n3___end__\n",
    ]


def test_a_router_that_names_no_targets_is_drawn_to_every_node():
    graph = ours.StateGraph(State).add_node(first).add_node(second)
    edges = graph.set_conditional_entry_point(first).compile().get_graph().edges
    assert [edge.target for edge in edges if edge.conditional] == ["first", "second", ours.END]


def parts(api):
    app = (graph := in_sequence(api)).compile()
    return {"builder": graph, "compiled": app, "diagram": app.get_graph()}


@pytest.mark.parametrize("part", ["builder", "compiled", "diagram"])
def test_each_attribute_of_langgraphs_exists_or_is_refused_with_a_remedy(part):
    own = parts(ours)[part]
    absent = [n for n in dir(parts(theirs)[part]) if n[0] != "_" and not hasattr(own, n)]
    assert absent
    for name in absent:
        with pytest.raises(bsp.ProgramError, match=rf"\.{name} is not supported\. \w"):
            getattr(own, name)
        with pytest.raises(bsp.ProgramError, match="not supported"):
            setattr(own, name, 1)


@pytest.mark.parametrize("part", ["builder", "compiled", "diagram"])
def test_each_argument_of_langgraphs_exists_or_is_refused_with_a_remedy(part):
    own, refused = parts(ours)[part], 0
    for name, method in inspect.getmembers(type(parts(theirs)[part]), inspect.isfunction):
        if not hasattr(own, name) or (name[0] == "_" and (name, part) != ("__init__", "builder")):
            continue
        declared = inspect.signature(call := getattr(own, name)).parameters
        options = inspect.signature(Call).parameters if "options" in declared else {}
        needed = [
            THREAD for p in declared.values() if p.default is p.empty and p.kind != p.VAR_KEYWORD
        ]
        known = {*declared, *options, "self", "kwargs"}
        for argument in inspect.signature(method).parameters.keys() - known:
            with pytest.raises(bsp.ProgramError, match=f"{argument} of .* not supported") as error:
                finish(call(*needed, **{argument: 1}))
            assert not re.search("spelling", str(error.value))
            refused += 1
    assert refused


def finish(result):
    if inspect.isasyncgen(result):
        result = anext(result)
    if inspect.isawaitable(result):
        return asyncio.run(asyncio.wait_for(result, None))
    return list(result)


def test_an_argument_that_only_switches_a_feature_off_is_accepted():
    app = in_sequence(ours).compile(debug=False, store=None)
    assert app.invoke({}, context=None)["out"] == ["first", "first", "second"]
    with pytest.raises(bsp.ProgramError, match=r"progres of invoke.* spelling"):
        app.invoke({}, progres=False)


def test_a_workflow_is_pickled_and_copied_whole():
    app = in_sequence(ours).compile()
    assert not hasattr(app, "no_such_thing")
    for twin in (pickle.loads(pickle.dumps(app)), copy.deepcopy(app)):
        assert twin.invoke({})["out"] == ["first", "first", "second"]
