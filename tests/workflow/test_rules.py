"""The rules of running, on LangGraph and on ours: retries, limits, joins, streams and snapshots."""

import asyncio
import enum
import operator
import time
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypedDict

import pytest

from bsp_dask import workflow
from bsp_dask.errors import Error
from tests.workflow.support import THREAD, State, chain, compare, mapping, shown, transcript


def a_join_that_a_later_input_completes(api, calls):
    graph = api.StateGraph(State).add_conditional_edges(api.START, lambda state: state["items"])
    for name in ("a", "b", "meet"):
        graph.add_node(name, lambda state, name=name: {"out": [name]})
    app = graph.add_edge(["a", "b"], "meet").compile(api.InMemorySaver())
    return [app.invoke({"items": name}, THREAD) for name in "aabb"]


def several_retry_policies(api, calls):
    def fail(state):
        raise [KeyError, OSError, KeyError, OSError, OSError][calls.add("fail") - 1]

    policy = partial(api.RetryPolicy, 0, jitter=False)
    policies = [policy(max_attempts=9, retry_on=KeyError), policy(retry_on=Exception)]
    with pytest.raises(OSError):  # noqa: PT011
        chain(api, ("fail", fail, {"retry_policy": policies})).compile().invoke({})
    return calls.counts()


def a_timeout_is_retried(api, calls):
    async def slow(state):
        await asyncio.sleep(30 * (calls.add("slow") == 1))
        return {"out": [calls.counts()["slow"]]}

    options = {"retry_policy": api.RetryPolicy(0, jitter=False), "timeout": 0.5}
    return asyncio.run(chain(api, ("slow", slow, options)).compile().ainvoke({}))


def names_from_an_enum(api, calls):
    name = enum.Enum("Name", {"A": "a", "B": "b", "C": "c", "D": "d"}, type=str)
    graph = api.StateGraph(State).add_edge(api.START, name.A)
    graph.add_node(name.A, lambda state: api.Command(goto=name.B))
    for each in (name.B, name.C, name.D):
        graph.add_node(each, lambda state, text=each.value: {"out": [text]})
    graph.add_edge([name.B, name.C], name.D)
    graph.add_conditional_edges(name.B, lambda state: api.Send(name.C, None))
    return transcript(graph.compile(api.InMemorySaver(), interrupt_before=[name.C]), {}, None)


def annotated_inputs(api, calls):
    class Private(TypedDict):
        notes: Annotated[list, operator.add]

    @dataclass
    class Reader:
        items: str
        notes: list
        tone: str = "plain"

    def write(state: Private):
        return {"notes": [sorted(state)], "tone": "warm"}

    def read(state: Reader):
        return {"out": [state.items, state.notes, state.tone]}

    def route(state: Private):
        return api.Send("echo", state)

    graph = chain(api, write, read).add_node("echo", lambda seen: {"out": [seen]})
    graph.add_conditional_edges("write", lambda state: api.Send("echo", state))
    app = graph.add_conditional_edges("read", route).compile(api.InMemorySaver())
    return app.invoke({"items": "x"}, THREAD), app.get_state(THREAD).values


def lists_of_commands(api, calls):
    def both(state):
        return [api.Command(update={"out": [1], "items": 2}), {"out": [3]}]

    graph = chain(api, both, ("send", lambda state: api.Send("last", state["out"])))
    graph.add_node("last", lambda out: {"out": [out]})
    return transcript(graph.compile(api.InMemorySaver()), {})


def the_recursion_limit(api, calls):
    graph = chain(api, ("a", lambda state: {"out": [1]}))
    graph.add_conditional_edges("a", lambda s: "a" if len(s["out"]) < s["items"] else api.END)
    outer = chain(api, ("inner", graph.compile()))

    def outcome(app, input):
        try:
            return app.invoke(input, THREAD | {"recursion_limit": 2})
        except api.GraphRecursionError:
            return app.get_state(THREAD).values, app.get_state(THREAD).next

    apps = [(g.compile(api.InMemorySaver()), n) for g in (graph, outer) for n in (1, 2, 5, 6)]
    return [(outcome(app, {"items": n}), outcome(app, None)) for app, n in apps]


def chunks_and_snapshots(api, calls):
    def ask(state):
        time.sleep(0.1)  # so that its chunks come last
        return {"out": [api.interrupt("first?"), api.interrupt("second?")]}

    graph = chain(api, ask).add_node("beside", lambda state: {"out": ["beside"]})
    app = graph.add_edge(api.START, "beside").compile(api.InMemorySaver())
    results = transcript(app, {"items": 1}, api.Command(resume="a"))
    paused = app.get_state(THREAD).config
    results += [shown(app.get_state(paused)), len(list(app.get_state_history(paused)))]
    results += transcript(app, api.Command(resume="b"), asynchronous=True)
    history = [*map(shown, app.get_state_history(THREAD))]
    app.invoke(None, paused)
    return results, history, [state.metadata["step"] for state in app.get_state_history(THREAD)]


def replays_and_edits(api, calls):
    ask = "ask", lambda state: {"out": [state["items"], api.interrupt(1), api.interrupt(2)]}
    app = chain(api, ask).compile(api.InMemorySaver())
    app.update_state(THREAD, {"items": "edited"})
    results = [app.get_state(THREAD).metadata["step"]]
    results += transcript(app, None, api.Command(resume="a"))
    (question,) = app.invoke(None, app.get_state(THREAD).config)["__interrupt__"]
    results += transcript(app, {"items": "new"}, api.Command(resume=False), api.Command(resume=0))
    return results, question.value


def cancelling(api, calls):
    async def forever(state):
        api.get_stream_writer()(calls.add("started"))
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            calls.add("ended")

    app = chain(api, forever).compile()

    async def call(state):
        return await app.ainvoke(state)

    outer = chain(api, call).compile()

    async def main():
        counts = []
        for number, graph in enumerate([app, outer], 1):
            run = asyncio.create_task(graph.ainvoke({}))
            while calls.counts()["started"] < number:
                await asyncio.sleep(0.02)
            run.cancel()
            with pytest.raises(asyncio.CancelledError):
                await run
            counts.append(calls.counts())
        async with aclosing(app.astream({}, stream_mode="custom")) as chunks:
            counts.append(await anext(chunks))
        return counts, calls.counts()

    return asyncio.run(main())


@pytest.mark.parametrize(
    "case",
    [
        a_join_that_a_later_input_completes,
        several_retry_policies,
        a_timeout_is_retried,
        names_from_an_enum,
        annotated_inputs,
        lists_of_commands,
        the_recursion_limit,
        chunks_and_snapshots,
        replays_and_edits,
        cancelling,
    ],
)
def test_results_equal_langgraphs(case, langgraph, scheduler, tmp_path):
    compare(case, langgraph, tmp_path)


def test_the_default_policy_retries_what_langgraphs_does(langgraph):
    import builtins

    import httpx
    import requests

    kinds = [kind for kind in vars(builtins).values() if isinstance(kind, type)]
    errors = [kind.__new__(kind) for kind in kinds if kind.__name__.endswith(("Error", "ration"))]
    for status in (200, 404, 429, 503):
        errors.append(httpx.HTTPStatusError("", request=None, response=httpx.Response(status)))
        errors.append(requests.HTTPError(response=requests.Response()))
        errors[-1].response.status_code = status
    errors += [requests.HTTPError(), requests.ConnectionError(), httpx.ConnectError("")]
    ours, theirs = workflow.RetryPolicy().retry_on, langgraph.RetryPolicy().retry_on
    assert [error for error in errors if ours(error) != theirs(error)] == []


def test_a_semaphore_limits_threads_and_is_refused_on_workers(langgraph, scheduler):
    semaphore, inside = asyncio.Semaphore(2), []

    async def work(n):
        async with semaphore:
            inside.append(n)
            await asyncio.sleep(0.02)
            count = len(inside)
            inside.remove(n)
        return {"out": [count]}

    app = mapping(work).compile()
    if scheduler == "threads":
        assert max(app.invoke({"items": range(6)})["out"]) == 2
        semaphore = asyncio.Semaphore(2)  # the first is bound to our loop
        theirs = langgraph.StateGraph(State).add_node(work)
        theirs.set_conditional_entry_point(lambda s: [langgraph.Send("work", n) for n in range(6)])
        assert max(asyncio.run(theirs.compile().ainvoke({}))["out"]) == 2
    else:
        with pytest.raises(Error, match=r"Semaphore.*max_concurrency"):
            app.invoke({"items": range(6)})


def test_a_task_sees_the_callers_context_variables_and_no_other_tasks():
    variable = ContextVar("variable")
    variable.set("caller")
    app = mapping(lambda n: {"out": [variable.set(n).old_value]}).compile()
    assert app.invoke({"items": range(3)}, {"max_concurrency": 1})["out"] == ["caller"] * 3


def test_a_parameter_keeps_the_value_that_the_user_gave_it():
    node = partial(lambda n, store, writer="pen": {"out": [store, writer]}, store="shelf")
    assert mapping(node).compile().invoke({"items": [1]})["out"] == ["shelf", "pen"]


class Clashing(TypedDict):
    out: Annotated[list, operator.or_]


def clash(state: Clashing):
    return state


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: mapping(print).compile(True), "checkpointer=True is not supported"),
        (lambda: mapping(print).compile(interrupt_before=["wrok"]), "'wrok', which is not a node"),
        (lambda: mapping(print, retry_policy=3), "RetryPolicy or a list"),
        (lambda: mapping(print, timeout="3"), "in seconds"),
        (lambda: mapping(print).compile().invoke(workflow.Command(goto="work")), "goto= are not"),
        (lambda: mapping(clash).compile(), "Clashing gives 'out' another reducer"),
        (lambda: workflow.Command(graph=workflow.Command.PARENT), "PARENT.* is not supported"),
        (lambda: workflow.interrupt("?", response_schema=int), "response_schema.* not supported"),
    ],
)
def test_what_is_left_out_is_refused_by_name(mistake, message):
    with pytest.raises(Error, match=message):
        mistake()
