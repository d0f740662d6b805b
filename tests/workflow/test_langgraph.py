"""The same workflows on LangGraph and on ours. Only the imports, `api`, differ."""

import asyncio
import operator
import time
from typing import Annotated, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bsp_dask import workflow

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict):
    log: Annotated[list, operator.add]
    n: int


def logging(api, *names):
    graph = api.StateGraph(Log)
    for name in names:
        graph.add_node(name, lambda state, name=name: {"log": [name]})
    return graph


def map_reduce(api, folder):
    class State(TypedDict):
        text: str
        counts: Annotated[list[int], operator.add]
        total: int

    def count(chunk):
        time.sleep(0.05 / (1 + chunk["number"]))
        return {"counts": [len(chunk["text"].split())]}

    def split(state):
        chunks = enumerate(state["text"].split("."))
        return [api.Send("count", {"number": n, "text": text}) for n, text in chunks]

    graph = api.StateGraph(State).add_node(count)
    graph.add_node("total", lambda state: {"total": sum(state["counts"])})
    graph.add_conditional_edges(api.START, split, ["count"])
    graph.add_edge("count", "total").add_edge("total", api.END)
    return graph.compile().invoke({"text": "a b c. d. e f. g h i j"})


def dict_reducer(api, folder):
    def merge(old, new):
        for word, count in new.items():
            old[word] = old.get(word, 0) + count
        return old

    class State(TypedDict):
        words: list[str]
        counts: Annotated[dict, merge]
        longest: Annotated[int, lambda a, b: max(a, b)]

    async def tally(word):
        return {"counts": {word: 1}, "longest": len(word)}

    graph = api.StateGraph(State).add_node(tally)
    graph.add_conditional_edges(api.START, lambda s: [api.Send("tally", w) for w in s["words"]])
    return asyncio.run(graph.compile().ainvoke({"words": ["to", "be", "or", "not", "to", "be"]}))


def unequal_branches(api, folder):
    results = []
    for starts in ([["short", "longer"]], ["short", "longer"]):
        graph = logging(api, "short", "long", "longer", "meet")
        graph.add_edge(api.START, "short").add_edge(api.START, "long").add_edge("long", "longer")
        for start in starts:
            graph.add_edge(start, "meet")
        results.append(graph.compile().invoke({"n": 0}))
    return results


def loop(api, folder):
    def collatz(state):
        n = state["n"]
        return {"n": 3 * n + 1 if n % 2 else n // 2, "log": [n]}

    graph = api.StateGraph(Log).add_node(collatz).add_edge(api.START, "collatz")
    graph.add_conditional_edges("collatz", lambda s: s["n"] == 1, {True: api.END, False: "collatz"})
    return list(graph.compile().stream({"n": 6}, stream_mode=["values", "updates"]))


def commands_and_config(api, folder):
    def first(state, config):
        api.get_stream_writer()("hello")
        goto = ["b", api.Send("a", None)]
        return api.Command(update={"n": config["configurable"]["n"]}, goto=goto)

    graph = logging(api, "a", "b").add_node(first).add_edge(api.START, "first")
    config = {"configurable": {"n": 7}}
    return list(graph.compile().stream({"n": 0}, config, stream_mode=["values", "custom"]))


def routers_see_their_own_task(api, folder):
    graph = logging(api, "a", "b").add_node("echo", lambda seen: {"log": [seen]})
    for name in "ab":
        graph.add_edge(api.START, name)
        graph.add_conditional_edges(name, lambda state: api.Send("echo", state["log"]))
    return graph.compile().invoke({"log": ["input"]})


def subgraph(api, folder):
    class Inner(TypedDict):
        n: int
        private: int
        log: Annotated[list, operator.add]

    class Output(TypedDict):
        log: Annotated[list, operator.add]

    inner = api.StateGraph(Inner, output_schema=Output)
    inner.add_node("square", lambda s: {"private": s["n"] ** 2})
    inner.add_node("tell", lambda s: {"log": [s["private"]]})
    inner.add_edge(api.START, "square").add_edge("square", "tell")
    graph = logging(api, "a").add_node("inner", inner.compile())
    graph.add_edge(api.START, "a").add_edge("a", "inner")
    graph.add_conditional_edges("a", lambda s: [api.Send("inner", {"n": n}) for n in range(3)])
    return graph.compile().invoke({"n": 9})


def seen(snapshot):
    questions = [question.value for question in snapshot.interrupts]
    return snapshot.values, snapshot.next, questions, snapshot.metadata["step"]


def interrupts(api, folder):
    def ask(state):
        return {"log": [api.interrupt("first?"), api.interrupt("second?")]}

    graph = logging(api, "beside", "after").add_node(ask).add_edge("ask", "after")
    graph.add_edge(api.START, "ask").add_edge(api.START, "beside")
    app = graph.compile(checkpointer=api.ParquetSaver(folder))
    results = []
    for input in ({"n": 1}, api.Command(resume="yes"), api.Command(resume={"why": "because"})):
        result = app.invoke(input, THREAD)
        results.append(([question.value for question in result.pop("__interrupt__", [])], result))
        if not results[1:]:
            results.append(seen(app.get_state(THREAD)))
    return results


def resume_after_failure(api, folder):
    folder.mkdir()

    def work(n):
        with open(folder / "calls", "a") as calls:
            calls.write(f"{n}\n")
        if n == 2 and not (folder / "mended").exists():
            time.sleep(0.3)
            raise ValueError("not yet")
        return {"log": [n]}

    graph = logging(api, "after").add_node(work).add_edge("work", "after")
    graph.add_conditional_edges(api.START, lambda s: [api.Send("work", n) for n in range(4)])
    app = graph.compile(checkpointer=api.ParquetSaver(folder))
    with pytest.raises(ValueError, match="not yet"):
        app.invoke({"n": 0}, THREAD)
    stopped = seen(app.get_state(THREAD))
    (folder / "mended").touch()
    return stopped, app.invoke(None, THREAD), sorted((folder / "calls").read_text().split())


def history_and_forks(api, folder):
    graph = logging(api, "a", "small", "large").add_edge(api.START, "a")
    graph.add_conditional_edges("a", lambda s: "large" if s["n"] > 9 else "small")
    app = graph.compile(checkpointer=api.ParquetSaver(folder))
    results = [app.invoke({"n": 1}, THREAD), app.invoke({"n": 2}, THREAD)]
    history = list(app.get_state_history(THREAD))
    results += [*map(seen, history), app.invoke(None, history[1].config)]
    fork = app.update_state(history[1].config, {"n": 10, "log": ["edit"]})
    results += [seen(app.get_state(fork)), app.invoke(None, fork)]
    app.update_state(THREAD, {"n": 3}, as_node="a")
    return [*results, seen(app.get_state(THREAD)), app.invoke(None, THREAD)]


@pytest.mark.parametrize(
    "case",
    [
        map_reduce,
        dict_reducer,
        unequal_branches,
        loop,
        commands_and_config,
        routers_see_their_own_task,
        subgraph,
        interrupts,
        resume_after_failure,
        history_and_forks,
    ],
)
def test_results_equal_langgraphs(case, langgraph, scheduler, tmp_path):
    assert case(workflow, tmp_path / "ours") == case(langgraph, tmp_path / "theirs")


@given(st.data())
def test_random_acyclic_graphs_run_in_langgraphs_order(langgraph, data):
    names = data.draw(st.permutations("abcdef"))
    edges = [("__start__", names[0])]
    for position, name in enumerate(names[1:], 1):
        earlier = st.sampled_from(names[:position])
        join = st.lists(earlier, min_size=1, unique=True).map(sorted).map(tuple)
        starts = data.draw(st.sets(st.just("__start__") | earlier | join, min_size=1, max_size=2))
        edges += [(list(s) if isinstance(s, tuple) else s, name) for s in starts]

    def run(api):
        graph = logging(api, *names)
        for edge in edges:
            graph.add_edge(*edge)
        return list(graph.compile().stream({"n": 0}, stream_mode="values"))

    assert run(workflow) == run(langgraph)
