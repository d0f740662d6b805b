"""States, reducers and messages on LangGraph and on ours. Only the imports, `api`, differ."""

import enum
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
)
from langgraph import channels, graph, managed, types
from langgraph.checkpoint import memory
from langgraph.graph import message
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from bsp_dask import workflow
from bsp_dask.errors import Error
from tests.workflow.support import THREAD

LANGGRAPH = SimpleNamespace(
    **vars(memory) | vars(message) | vars(channels) | vars(types) | vars(graph)
)


def chain(api, state, *nodes, **options):
    graph = api.StateGraph(state, **options).add_sequence(
        [(f"n{i}", n) for i, n in enumerate(nodes)]
    )
    return graph.add_edge(api.START, "n0")


def side_by_side(api, state, *updates):
    graph = api.StateGraph(state)
    for i, update in enumerate(updates):
        graph.add_node(f"n{i}", lambda _, update=update: update).add_edge(api.START, f"n{i}")
    return graph.compile()


def dataclass_state(api):
    @dataclass
    class State:
        name: str
        size: int = 5
        note: str | None = None
        log: Annotated[list, operator.add] = field(default_factory=lambda: ["never used"])

    def whole(state):
        state.size += 1
        return state

    graph = chain(api, State, lambda s: {"log": [s.size, s.note]}, whole)
    graph.add_node("sent", lambda arg: {"log": [arg]})
    graph.add_conditional_edges("n1", lambda s: api.Send("sent", {"size": s.size}))
    app = graph.compile()
    with pytest.raises(TypeError, match="name"):
        app.invoke({"size": 1})
    return app.invoke(State("b", log=["in"])), list(app.stream({"name": "a"}))


def pydantic_state(api):
    class State(BaseModel):
        size: int
        unset: str | None = None
        cleared: str | None = None
        label: str = Field("default", alias="Label")
        log: Annotated[list, operator.add] = []

        @field_validator("size")
        @classmethod
        def doubled(cls, size):
            return 2 * size

    def look(state):
        return {"log": [state.size, state.label, sorted(state.model_fields_set)], "cleared": "x"}

    def replace(state):
        return api.Command(update=State(size=1, cleared=None))

    app = chain(api, State, look, replace, look).compile()
    with pytest.raises(ValidationError, match="size"):
        app.invoke({"size": "many"})
    unchecked = chain(api, State, lambda s: {"size": "many"}).compile().invoke({"size": 1})
    return unchecked, list(app.stream({"size": "3"})), app.invoke(State(size=3, Label="given"))


def classes_around_a_subgraph(api):
    class Outer(BaseModel):
        model_config = ConfigDict(populate_by_name=True)
        shared: int = Field(7, alias="Shared")
        private: str = "outer"

    @dataclass
    class Inner:
        shared: int = 0
        own: int = 1

    class Output(BaseModel):
        shared: int

    inner = chain(api, Inner, lambda s: {"shared": s.shared + s.own}).compile()
    app = chain(api, Outer, inner, output_schema=Output).compile()
    return app.invoke({}), app.invoke({"shared": 1, "private": "mine"})


def an_output_with_keys_of_its_own(api):
    class State(TypedDict):
        log: Annotated[list, operator.add]
        private: int

    @dataclass
    class Output:
        log: list
        total: Annotated[int, operator.add]
        unwritten: str = "a default"

    def work(state):
        return {"log": sorted(state), "total": 2}

    return chain(api, State, work, work, output_schema=Output).compile().invoke({"private": 1})


def how_keys_start(api):
    @dataclass
    class Tally:
        count: int = 0

    def pair(old, new):
        return [repr(old), new]

    kinds = [list[int], Sequence[int], Mapping, Iterable, frozenset, bool, Decimal, Counter, Tally]
    kinds += [int | None, Any, NotRequired[list]]
    hints = {f"k{i}": Annotated[kind, pair] for i, kind in enumerate(kinds)}
    hints |= {"optional": Annotated[list, pair] | None, "outer": NotRequired[Annotated[str, pair]]}
    state = TypedDict("State", hints | {"plain": int})
    apps = [side_by_side(api, state, dict.fromkeys(keys)) for keys in ([], hints)]
    return [repr(app.invoke({"plain": 0})) for app in apps]


def channels_by_name(api):
    class State(TypedDict):
        bare: Annotated[int, api.LastValue]
        made: Annotated[int, api.LastValue(int), "a note"]
        total: Annotated[Any, api.BinaryOperatorAggregate(int, operator.sub)]
        theirs: Annotated[list, channels.BinaryOperatorAggregate(list, operator.add)]
        last: Annotated[list, channels.LastValue(list), operator.add]

    first = {"bare": 1, "made": 2, "total": 3, "theirs": [1], "last": [1]}
    return side_by_side(api, State, first, {"total": 4, "theirs": [2]}).invoke({"last": [0]})


def overwrites(api):
    class State(TypedDict):
        log: Annotated[list, operator.add]

    forms = [api.Overwrite([0]), types.Overwrite([1]), {"__overwrite__": [2]}]
    forms.append({"type": "__overwrite__", "value": [3]})
    with pytest.raises(api.InvalidUpdateError if api is workflow else Exception, match="Overwrite"):
        side_by_side(api, State, *({"log": form} for form in forms)).invoke({})
    apps = [side_by_side(api, State, {"log": ["a"]}, {"log": f}, {"log": ["b"]}) for f in forms]
    return [app.invoke({"log": ["in"]}) for app in apps]


def a_conversation(api):
    def answer(state):
        call = {"name": "add", "args": {"a": 1}, "id": "call"}
        return {"messages": [AIMessageChunk("a chunk"), AIMessage("", tool_calls=[call])]}

    def tool(state):
        first = state["messages"][0]
        result = ToolMessage(api.interrupt("run it?"), tool_call_id="call", artifact={"rows": [1]})
        return {"messages": [result, RemoveMessage(first.id), ("ai", "edited"), "bye"]}

    app = chain(api, api.MessagesState, answer, tool).compile(api.InMemorySaver())
    mine = HumanMessage("passed twice")
    app.invoke({"messages": [{"role": "system", "content": "be brief"}, mine]}, THREAD)
    results = [app.invoke(api.Command(resume="2"), THREAD), app.invoke({"messages": mine}, THREAD)]
    app.update_state(THREAD, {"messages": [RemoveMessage(api.REMOVE_ALL_MESSAGES), "anew"]})
    results.append(app.get_state(THREAD).values)
    return [[(type(m), m.model_dump(exclude={"id"})) for m in r["messages"]] for r in results]


def formatted_messages(api):
    class State(TypedDict):
        messages: Annotated[list, api.add_messages(format="langchain-openai")]

    source = {"type": "base64", "media_type": "image/png", "data": "AA=="}
    image = HumanMessage([{"type": "image", "source": source}])
    result = side_by_side(api, State, {"messages": image}).invoke({"messages": "look"})
    return [message.content for message in result["messages"]]


class Step(str, enum.Enum):  # noqa: UP042, as its `str()` is not its value
    PLAN = "plan"
    CHECK = "check"
    ASK = "ask"


class Text(str):
    pass


@dataclass(frozen=True)
class Line:
    step: Step
    text: str


class Draft(BaseModel):
    lines: list[Line]
    due: datetime


def objects_in_a_checkpoint(api):
    class State(BaseModel):
        draft: Draft | None = None
        text: Any = None

    def plan(state):
        draft = Draft(lines=[Line(Step.PLAN, "x")], due="2026-01-02T03:00+02:00")
        return {"draft": draft, "text": Text("plain")}

    def ask(state):
        return {"text": [type(state.text).__name__, api.interrupt(state.draft.lines[0]).step]}

    graph = api.StateGraph(State).add_node(Step.PLAN, plan).add_node(Step.ASK, ask)
    graph.add_node(Step.CHECK, lambda state: None).add_edge([Step.PLAN, Step.CHECK], Step.ASK)
    graph.add_edge(api.START, Step.PLAN).add_conditional_edges(Step.PLAN, lambda s: Step.CHECK)
    with api.MemorySaver() as saver:
        app = graph.compile(saver)
        app.invoke({}, THREAD)
        state = app.get_state(THREAD)
        result = app.invoke(api.Command(resume=Line(Step.CHECK, "y")), THREAD)
        assert result["draft"].lines[0].step is Step.PLAN
        assert result["text"][1] is Step.CHECK
        saver.delete_thread("t")
    return state.next, state.interrupts[0].value, result, app.get_state(THREAD).values


@pytest.mark.parametrize(
    "case",
    [
        dataclass_state,
        pydantic_state,
        classes_around_a_subgraph,
        an_output_with_keys_of_its_own,
        how_keys_start,
        channels_by_name,
        overwrites,
        a_conversation,
        formatted_messages,
        objects_in_a_checkpoint,
    ],
)
def test_results_equal_langgraphs(case, scheduler):
    assert case(workflow) == case(LANGGRAPH)


IDS = st.sampled_from(["a", "b", "c"])
MESSAGES = st.builds(lambda text, id: AIMessage(text, id=id), st.text("xy", max_size=2), IDS) | (
    IDS | st.just(workflow.REMOVE_ALL_MESSAGES)
).map(RemoveMessage)


@given(st.lists(st.lists(MESSAGES, max_size=3), min_size=1, max_size=4))
def test_messages_are_replaced_and_removed_as_in_langgraph(writes):
    def run(api):
        app = side_by_side(api, api.MessagesState, *({"messages": write} for write in writes))
        try:
            return app.invoke({"messages": [HumanMessage("", id="a"), HumanMessage("", id="b")]})
        except (ValueError, workflow.InvalidUpdateError):
            return "no such id"

    assert run(workflow) == run(LANGGRAPH)


@pytest.mark.parametrize(
    "reducer",
    [workflow.add_messages, graph.add_messages, lambda old, new: workflow.add_messages(old, new)],
)
def test_a_message_has_one_id_for_its_router_get_state_and_the_result(reducer):
    routed = []
    builder = workflow.StateGraph(TypedDict("State", {"messages": Annotated[list, reducer]}))
    builder.add_node("ask", lambda _: {"messages": workflow.interrupt("?")})
    builder.add_node("say", lambda _: {"messages": ["same", "same"]})
    builder.add_conditional_edges(workflow.START, lambda _: ["ask", "say"])
    builder.add_conditional_edges("say", lambda state: routed.extend(state["messages"]) or [])
    app = builder.compile(workflow.InMemorySaver())
    paused = app.invoke({}, THREAD)["messages"]
    app.update_state(THREAD, None)
    assert app.get_state(THREAD).values["messages"] == paused
    result = app.invoke(workflow.Command(resume="same"), THREAD)["messages"]
    assert result[1:] == paused == routed
    assert len({message.id for message in result}) == 3


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        (Annotated[int, channels.EphemeralValue], "channel EphemeralValue of 'key'"),
        (Annotated[int, channels.UntrackedValue(int), "a note"], "channel UntrackedValue"),
        (Annotated[list, channels.Topic(int)], "channel Topic"),
        (Annotated[int, type("LastValue", (channels.LastValue,), {})], "channel LastValue"),
        (Annotated[int, workflow.BinaryOperatorAggregate], r"Aggregate\(type, reducer\)"),
        (managed.RemainingSteps, "'key' is a managed value"),
        (NotRequired[managed.IsLastStep | None], "IsLastStep"),
        (Annotated[list, operator.add, "a note"], "Move it to the end"),
        (Annotated[list, lambda new: new], "two arguments"),
    ],
)
def test_other_annotations_are_refused(hint, text):
    with pytest.raises(Error, match=text):
        side_by_side(workflow, TypedDict("State", {"key": hint}), None)
