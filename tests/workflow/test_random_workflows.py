"""Random workflows on LangGraph and on ours, which must pass through the same states."""

import operator
import tempfile
from pathlib import Path
from typing import Annotated, NamedTuple, TypedDict

from hypothesis import given, settings
from hypothesis import strategies as st

from bsp_dask import workflow
from tests.workflow.support import THREAD

START, END = workflow.START, workflow.END
LONGEST = 8  # no loop goes round again once the log is this long


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Design(NamedTuple):
    nodes: dict  # a kind for each name, or a kind and the design of an inner graph
    edges: list  # of a start, or the starts of a join, and an end
    routers: dict  # for a source, what it chooses from: lists of (target, is it a Send?)
    pauses: dict  # interrupt_before and interrupt_after


@st.composite
def designs(draw, depth=0, failing=None):
    """Whether an inner graph gets to its breakpoint before another task fails is a race."""
    failing = draw(st.booleans()) if failing is None else failing
    names = draw(st.permutations("abcde"))[: draw(st.integers(2 - min(depth, 1), 5 - 2 * depth))]
    anyone = st.sampled_from(names)
    kinds = st.sampled_from(["plain", "plain", "ask", "ask twice"] + ["fail"] * 2 * failing)
    kinds |= st.tuples(st.just("goto"), anyone)
    if depth < 2:
        kinds |= st.tuples(st.sampled_from(["subgraph", "invoke"]), designs(depth + 1, failing))
    edges = [(START, names[0])]
    for position, name in enumerate(names[1:], 1):
        earlier = st.sampled_from(names[:position])
        join = st.lists(earlier, min_size=1, unique=True).map(lambda starts: (*sorted(starts),))
        starts = st.lists(st.just(START) | earlier | join, min_size=1, max_size=2, unique=True)
        edges += [(start, name) for start in draw(starts)]
    choice = st.lists(st.tuples(anyone, st.booleans()), max_size=2)
    routers = draw(st.dictionaries(anyone, st.lists(choice, min_size=1, max_size=2), max_size=2))
    when = st.sampled_from(["interrupt_before", "interrupt_after"])
    pauses = draw(st.dictionaries(when, st.lists(anyone, max_size=1), max_size=1))
    pauses = {} if failing and depth else pauses
    return Design({name: draw(kinds) for name in names}, edges, routers, pauses)


def build(api, design, folder, prefix="", checkpointer=None):
    graph = api.StateGraph(Log)
    for name, kind in design.nodes.items():
        graph.add_node(name, node(api, kind, folder, prefix + name))
    for start, end in design.edges:
        graph.add_edge(start if isinstance(start, str) else list(start), end)
    for source, choices in design.routers.items():
        graph.add_conditional_edges(source, router(api, choices))
    return graph.compile(checkpointer, **design.pauses)


def router(api, choices):
    send = api.Send

    def route(state):
        log = state["log"]
        chosen = choices[len(log) % len(choices)] if len(log) < LONGEST else []
        return [send(to, {"log": log[-1:] * len(log)}) if sent else to for to, sent in chosen]

    return route


def node(api, kind, folder, name):
    kind, detail = kind if isinstance(kind, tuple) else (kind, None)
    interrupt, command = api.interrupt, api.Command
    inner = build(api, detail, folder, name) if kind in ("subgraph", "invoke") else None

    def act(state):
        entry = f"{name} saw {len(state['log'])}"
        if kind == "goto" and len(state["log"]) < LONGEST:
            return command(update={"log": [entry]}, goto=detail)
        if kind == "invoke":
            entry += f" and {inner.invoke({'log': [name] * (LONGEST - 3)})['log']}"
        if kind == "fail" and not (folder / name).exists():
            (folder / name).touch()
            raise ConnectionError(name)
        for number in range({"ask": 1, "ask twice": 2}.get(kind, 0)):
            entry += interrupt(f" question {number} of {entry}")
        return {"log": [entry]}

    return inner if kind == "subgraph" else act


def states(api, design):
    """The state at each pause, and then at each checkpoint. A failed run is resumed."""
    with tempfile.TemporaryDirectory() as folder:
        app = build(api, design, Path(folder), checkpointer=api.InMemorySaver())
        input, seen = {"log": ["input"]}, []
        # Saving in the background, LangGraph can record a join as it is a superstep later.
        options = {} if api is workflow else {"durability": "sync"}
        for _ in range(20):
            try:
                result = app.invoke(input, THREAD, **options)
            except ConnectionError:  # which other tasks have finished by then is a race
                input = None
                continue
            questions, state = result.pop("__interrupt__", []), app.get_state(THREAD)
            seen.append((result, sorted(question.value for question in questions), state.values))
            if not (state.next or questions):
                break
            answers = {question.id: question.value.upper() for question in questions}
            input = api.Command(resume=answers) if answers else None
        return seen, [(state.values, state.next) for state in app.get_state_history(THREAD)]


@settings(max_examples=50)
@given(designs())
def test_random_workflows_pass_through_langgraphs_states(langgraph, design):
    assert states(workflow, design) == states(langgraph, design)


def test_they_do_so_on_workers_too(langgraph, client):
    @settings(max_examples=8)
    @given(designs())
    def check(design):
        assert states(workflow, design) == states(langgraph, design)

    check()
