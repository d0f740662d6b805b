import operator
import time
from collections import Counter
from typing import Annotated, Any, TypedDict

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
