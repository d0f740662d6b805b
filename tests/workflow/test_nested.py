"""Graphs that a node calls, and breakpoints, on LangGraph and on ours."""

import asyncio
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from bsp_dask import workflow
from bsp_dask.errors import Error
from tests.workflow.support import THREAD, Calls, Out, chain, compare, mapping, transcript


def payment(api, calls, **options):
    """Each item is prepared, approved and paid."""

    def prepare(state):
        return {"out": [f"{state['items']} prepared {calls.add(state['items'])}"]}

    def approve(state):
        return {"out": [f"{state['items']}: {api.interrupt(state['items'] + '?')}"]}

    return chain(api, prepare, approve).compile(**options)


def approved(api, calls, node, answers=("yes",), **options):
    """What a graph of this node shows at each answer, and how often inner nodes ran."""
    app = chain(api, ("outer", node, options)).compile(api.InMemorySaver())
    return transcript(
        app, {"items": "a"}, *(api.Command(resume=a) for a in answers)
    ), calls.counts()


def from_a_sync_node(api, calls):
    inner = payment(api, calls)
    return approved(api, calls, lambda state: {"out": inner.invoke(state)["out"]})


def from_async_nodes(api, calls):
    inner = payment(api, calls)

    async def blocks(state):
        return {"out": inner.invoke({"items": "a"})["out"]}

    middle = chain(api, blocks).compile()

    async def awaits(state):
        return {"out": (await middle.ainvoke(state))["out"]}

    app = chain(api, awaits).compile(api.InMemorySaver())
    return transcript(app, {}, api.Command(resume="yes"), asynchronous=True)


def several_with_a_question_between(api, calls):
    inner = payment(api, calls, checkpointer=api.InMemorySaver())

    def outer(state, config):
        first = inner.invoke({"items": "a"}, config)["out"]
        between = api.interrupt("go on?")
        *_, last = inner.stream({"items": "a"}, config)
        return {"out": [*first, between, *last["out"]]}

    return approved(api, calls, outer, ["first", "on", "second"])


def several_at_once(api, calls):
    inner = payment(api, calls)

    async def later(item):
        await asyncio.sleep(0.1 * (item == "b"))
        return await inner.ainvoke({"items": item})

    async def outer(state):
        results = await asyncio.gather(later("a"), later("b"), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return {"out": [line for result in results for line in result["out"]]}

    app = chain(api, outer).compile(api.InMemorySaver())
    answers = [api.Command(resume=answer) for answer in ("yes", "no")]
    return [seen[0] for seen in transcript(app, {}, *answers, asynchronous=True)], calls.counts()


def nested_twice_in_a_subgraph(api, calls):
    inner = payment(api, calls)
    middle = chain(
        api,
        ("count", lambda state: {"out": [calls.add("middle")]}),
        ("call", lambda state: {"out": inner.invoke({"items": "a"})["out"]}),
    ).compile()
    subgraph = chain(api, ("call", lambda state: middle.invoke(state))).compile()
    return approved(api, calls, subgraph)


def with_an_input_that_changes(api, calls):
    inner = payment(api, calls)

    def outer(state):
        return {"out": inner.invoke({"items": "a", "out": [uuid.uuid4().hex]})["out"][1:]}

    return approved(api, calls, outer)


def without_checkpoints_of_its_own(api, calls):
    inner = payment(api, calls, checkpointer=False)
    return approved(api, calls, lambda state: {"out": inner.invoke(state)["out"]})


def on_a_thread_of_its_own(api, calls):
    def outer(state):
        inner = payment(api, calls, checkpointer=api.InMemorySaver())
        (question,) = inner.invoke(state, THREAD)["__interrupt__"]
        return {"out": inner.invoke(api.Command(resume=question.value), THREAD)["out"]}

    return approved(api, calls, outer, [])


def after_failures(api, calls):
    def flaky(state):
        if calls.add("flaky") < 3:
            raise ConnectionError
        return {"out": ["done"]}

    inner = chain(api, ("first", lambda state: {"out": [calls.add("first")]}), flaky).compile()
    policy = api.RetryPolicy(0, max_attempts=2, jitter=False)
    results = []
    for options in ({}, {"retry_policy": policy}):
        app = chain(api, ("outer", lambda s: inner.invoke(s), options))
        app = app.compile(api.InMemorySaver())
        for input in ({}, None)[: 1 if options else 2]:
            try:
                results.append(app.invoke(input, THREAD))
            except ConnectionError:
                results.append(calls.counts())
        calls.path.write_text("flaky\n")
    return results


def an_empty_dict_of_answers(api, calls):
    return approved(api, calls, payment(api, calls), [{}, "yes"])


def steps(calls, *names):
    return [
        (name, lambda state, name=name: {"out": [f"{name} {calls.add(name)}"]}) for name in names
    ]


def breakpoints(api, calls):
    graph = chain(api, *steps(calls, "a", "b", "c"))
    app = graph.compile(api.InMemorySaver(), interrupt_before=["a", "c"], interrupt_after=["b"])
    results = transcript(app, {}, None)
    app.update_state(THREAD, {"items": "edited"})
    results += transcript(app, None)
    everywhere = graph.compile(api.InMemorySaver(), interrupt_after="*")
    results += transcript(everywhere, {}, None, None, None)
    return results, graph.compile().invoke({}, interrupt_before=["b"])


def breakpoints_within(api, calls):
    inner = chain(api, *steps(calls, "a", "b"))
    inner = inner.compile(interrupt_before=["b"], interrupt_after=["b"])
    graph = chain(api, ("subgraph", inner), ("call", lambda state: inner.invoke({})))
    return transcript(graph.compile(api.InMemorySaver()), {}, *[None] * 4)


@pytest.mark.parametrize(
    "case",
    [
        from_a_sync_node,
        from_async_nodes,
        several_with_a_question_between,
        several_at_once,
        nested_twice_in_a_subgraph,
        with_an_input_that_changes,
        without_checkpoints_of_its_own,
        on_a_thread_of_its_own,
        after_failures,
        an_empty_dict_of_answers,
        breakpoints,
        breakpoints_within,
    ],
)
def test_results_equal_langgraphs(case, langgraph, scheduler, tmp_path):
    compare(case, langgraph, tmp_path)


def test_an_answer_reaches_its_own_call_when_threads_start_in_another_order(tmp_path):
    calls = Calls(tmp_path)
    inner = payment(workflow, calls)

    def outer(state, config):
        late = "ab"[calls.add("outer") % 2]

        def pay(item):
            time.sleep(0.1 * (item == late))
            return inner.invoke({"items": item}, config)["out"][1]

        with ThreadPoolExecutor(2) as pool:
            return {"out": list(pool.map(pay, "ab"))}

    app = chain(workflow, outer).compile(workflow.InMemorySaver())
    result = app.invoke({}, THREAD)
    for _ in "ab":
        (question,) = result["__interrupt__"]
        result = app.invoke(workflow.Command(resume=f"for {question.value}"), THREAD)
    assert result["out"] == ["a: for a?", "b: for b?"]


def test_gathered_calls_finish_their_nodes_and_ask_in_the_order_of_the_calls(tmp_path):
    calls = Calls(tmp_path)

    async def prepare(state):
        await asyncio.sleep(0.1 * (state["items"] == "a"))
        calls.add(state["items"])

    inner = chain(workflow, prepare, ("ask", lambda s: {"out": [workflow.interrupt(s["items"])]}))

    async def outer(state):
        both = await asyncio.gather(*(inner.compile().ainvoke({"items": n}) for n in "ab"))
        return {"out": [result["out"] for result in both]}

    app = chain(workflow, outer).compile(workflow.InMemorySaver())
    assert [q.value for q in app.invoke({}, THREAD)["__interrupt__"]] == ["a"]
    assert [q.value for q in app.invoke(workflow.Command(resume=1), THREAD)["__interrupt__"]] == [
        "b"
    ]
    assert app.invoke(workflow.Command(resume=2), THREAD)["out"] == [[1], [2]]
    assert calls.counts() == {"a": 1, "b": 1}


def answered(node, answers=None, **options):
    """The questions that a graph of this node asks, and its result. By default each gets a yes."""
    app = chain(workflow, ("outer", node, options)).compile(workflow.InMemorySaver())
    asked, result = [], app.invoke({}, THREAD)
    while "__interrupt__" in result:
        asked.append(result["__interrupt__"][0].value)
        result = app.invoke(workflow.Command(resume=answers.pop(0) if answers else "yes"), THREAD)
    return asked, result["out"]


def test_a_node_that_skips_its_finished_items_gives_their_approvals_to_no_other(tmp_path):
    inner, paid = payment(workflow, Calls(tmp_path)), {}

    def outer(state):
        for item in sorted({*"abcd"} - paid.keys()):
            paid[item] = inner.invoke({"items": item})["out"][1]

    assert answered(outer, [1, 2, 3, 4])[0] == ["a?", "b?", "c?", "d?"]
    assert paid == {"a": "a: 1", "b": "b: 2", "c": "c: 3", "d": "d: 4"}


def test_a_call_that_took_the_turn_of_another_is_refused(tmp_path):
    inner, orders = payment(workflow, Calls(tmp_path)), iter(["a", "ba"])
    with pytest.raises(Error, match="another order than before"):
        answered(lambda state: [inner.invoke({"items": item}) for item in next(orders)])


@pytest.mark.parametrize("delay", [0, 0.2], ids=["running", "not yet begun"])
def test_a_call_on_a_thread_does_no_work_that_a_pause_would_lose(delay, tmp_path):
    calls = Calls(tmp_path)
    inner = chain(workflow, ("pay", lambda s: time.sleep(0.2) or {"out": [calls.add("pay")]}))

    def outer(state, config):
        paying = pool.submit(lambda: time.sleep(delay) or inner.compile().invoke({}, config))
        time.sleep(0.05)
        return {"out": [workflow.interrupt("?"), *paying.result()["out"]]}

    with ThreadPoolExecutor(2) as pool:
        assert answered(outer) == (["?"], ["yes", 1])
    assert calls.counts() == {"pay": 1}


def test_a_retry_asks_for_a_nested_approval_again_and_heeds_the_new_answer(tmp_path):
    calls = Calls(tmp_path)
    inner = payment(workflow, calls)

    def outer(state):
        answer = inner.invoke({"items": "a"})["out"][1]
        if calls.add("outer") == 1:
            raise ConnectionError
        return {"out": [answer]}

    policy = workflow.RetryPolicy(0)
    assert answered(outer, ["yes", "no"], retry_policy=policy) == (["a?", "a?"], ["a: no"])


def test_a_call_that_could_not_be_resumed_is_refused(client):
    inner = mapping(workflow.interrupt, Out).compile(workflow.InMemorySaver())
    routed = mapping(print).add_conditional_edges("work", lambda s: inner.invoke(s))
    for graph, message in [
        (routed, "router after 'work' met an interrupt"),
        (mapping(lambda n, config: mapping(lambda n: config).compile().invoke({})), "of its own"),
        (mapping(lambda n: inner.invoke(None)), "resumed with the node's own thread"),
        (mapping(lambda n: inner.invoke({}, THREAD)), "InMemorySaver from a worker"),
    ]:
        with pytest.raises(Error, match=message):
            graph.compile().invoke({"items": [1]})
