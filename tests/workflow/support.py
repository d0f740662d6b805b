import asyncio
import operator
import time
from collections import Counter
from typing import Annotated, Any, TypedDict

from bsp_dask import workflow
from bsp_dask.workflow import START, Send, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    items: Any
    out: Annotated[list, operator.add]


class Out(TypedDict):
    out: list


def mapping(node, output=State, **options):
    """The graph that sends each of `items` to `node`."""
    graph = StateGraph(State, output_schema=output).add_node("work", node, **options)
    return graph.add_conditional_edges(START, lambda s: [Send("work", i) for i in s["items"]])


class Calls:
    """A count of calls that every process can add to."""

    def __init__(self, folder):
        self.path = folder / "calls"
        self.path.touch()

    def add(self, item):
        with open(self.path, "a") as file:
            file.write(f"{item}\n")
        return self.counts()[str(item)]

    def counts(self):
        return Counter(self.path.read_text().split())


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def chain(api, *nodes, **options):
    """Nodes in a row: functions, or tuples of a name, a function and perhaps its options."""
    graph, last = api.StateGraph(State, **options), api.START
    for node in nodes:
        name, action, *more = node if isinstance(node, tuple) else (node.__name__, node)
        graph.add_node(name, action, **dict(*more)).add_edge(last, name)
        last = name
    return graph


def shown(state):
    """A snapshot, without what is an id or a time."""
    tasks = [(task.name, task.result, [q.value for q in task.interrupts]) for task in state.tasks]
    return state.values, state.next, [q.value for q in state.interrupts], tasks


def transcript(app, *inputs, asynchronous=False):
    """The chunks that each input gives on one thread, and the state after it."""
    options = {"config": THREAD, "stream_mode": ["updates", "values"]}

    async def collect(input):
        return [chunk async for chunk in app.astream(input, **options)]

    def without_ids(chunk):
        return {k: [q.value for q in v] if k == "__interrupt__" else v for k, v in chunk.items()}

    seen = []
    for input in inputs:
        chunks = asyncio.run(collect(input)) if asynchronous else app.stream(input, **options)
        seen.append(([(mode, without_ids(c)) for mode, c in chunks], shown(app.get_state(THREAD))))
    return seen


_expected = {}  # LangGraph's results, which are the same for threads and for workers


def compare(case, langgraph, folder):
    """Run a program on both libraries. It is given the imports, and a count of calls."""
    if case not in _expected:
        (folder / "theirs").mkdir()
        _expected[case] = case(langgraph, Calls(folder / "theirs"))
    assert case(workflow, Calls(folder)) == _expected[case]
