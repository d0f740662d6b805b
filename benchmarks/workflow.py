"""Workflows against their targets: `python -m benchmarks.workflow`. It needs the `test` extra.

Every answer is checked. Each time is the best of a few runs, and the ratios are of this one run.
"""

import operator
import os
import time
from typing import Annotated, TypedDict

from benchmarks.harness import local_cluster
from bsp_dask import workflow

for prefix in ("LANGSMITH", "LANGCHAIN"):
    os.environ[f"{prefix}_TRACING"] = os.environ[f"{prefix}_TRACING_V2"] = "false"

TERMS = 1_500_000


class State(TypedDict):
    count: int
    results: Annotated[list, operator.add]


def square(n):
    return {"results": [n * n]}


def grind(n):
    """Pure Python, so threads cannot share the work."""
    return {"results": [sum(k * n for k in range(TERMS))]}


ANSWERS = {square: lambda n: n**2, grind: lambda n: n * TERMS * (TERMS - 1) // 2}


def seconds(api, node, count, runs=3):
    graph = api.StateGraph(State).add_node("node", node)
    graph.add_conditional_edges(
        api.START, lambda state: [api.Send("node", n) for n in range(state["count"])]
    )
    app, times = graph.compile(), []
    quiet = {"progress": False} if api is workflow else {}
    app.invoke({"count": 2}, **quiet)
    for _ in range(runs):
        began = time.perf_counter()
        results = app.invoke({"count": count}, **quiet)["results"]
        times.append(time.perf_counter() - began)
        if results != [ANSWERS[node](n) for n in range(count)]:
            raise SystemExit(f"Wrong answer from {count:,} Sends to {node.__name__}.")
    return min(times)


def main():
    small, large = seconds(workflow, square, 10_000), seconds(workflow, square, 100_000)
    with local_cluster(1):
        one = seconds(workflow, grind, 64)
    with local_cluster(2):
        two = seconds(workflow, grind, 64)
        far_small, far_large = seconds(workflow, square, 10_000), seconds(workflow, square, 100_000)

    from langgraph import graph, types

    class LangGraph:
        StateGraph, START, Send = graph.StateGraph, graph.START, types.Send

    theirs = seconds(LangGraph, square, 10_000, runs=2)

    print("| A | B | A, s | B, s | A / B | target | met |\n|---|---|--:|--:|--:|---|---|")
    for a, b, first, second, bound, target in [
        ("LangGraph, 10,000 Sends", "ours, threads", theirs, small, "at least", 25),
        ("LangGraph, 10,000 Sends", "ours, 2 workers", theirs, far_small, "at least", 25),
        ("100,000 Sends, threads", "10,000", large, small, "at most", 15),
        ("100,000 Sends, 2 workers", "10,000", far_large, far_small, "at most", 15),
        ("64 CPU-bound Sends, 1 worker", "2 workers", one, two, "at least", 1.6),
    ]:
        ratio = first / second
        met = ratio >= target if bound == "at least" else ratio <= target
        cells = f"{first:.3f} | {second:.3f} | {ratio:.2f} | {bound} {target}"
        print(f"| {a} | {b} | {cells} | {'yes' if met else 'NO'} |")


if __name__ == "__main__":
    main()
