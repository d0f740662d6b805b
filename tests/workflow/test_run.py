import asyncio
import os
import threading
import time
from itertools import accumulate

import dask.array as da
import pandas as pd
import pytest

import bsp_dask as bsp
from bsp_dask.errors import Error
from bsp_dask.workflow import NodeTimeoutError, RetryPolicy, get_stream_writer, interrupt
from tests.workflow.support import Calls, Out, mapping, until

QUICK = RetryPolicy(initial_interval=0.01)


def peak(spans):
    events = sorted(event for began, ended in spans for event in ((began, 1), (ended, -1)))
    return max(accumulate(change for _, change in events))


@pytest.mark.parametrize("kind", ["sync", "async", "subgraph"])
def test_waiting_overlaps_up_to_max_concurrency_and_no_further(kind, scheduler, tmp_path):
    calls = Calls(tmp_path)

    def wait(n):
        began = time.time()
        calls.add(n)
        until(lambda: calls.counts().total() >= 9)
        time.sleep(0.02)
        return {"out": [(began, time.time())]}

    async def await_(n):
        began = time.time()
        calls.add(n)
        while calls.counts().total() < 9:
            await asyncio.sleep(0.02)
        return {"out": [(began, time.time())]}

    app, items = mapping(await_ if kind == "async" else wait).compile(), range(24)
    if kind == "subgraph":
        inner = mapping(wait, Out).compile()
        app, items = mapping(inner).compile(), [{"items": range(6)}] * 4
    spans = app.invoke({"items": items}, {"max_concurrency": 9})["out"]
    assert (len(spans), peak(spans)) == (24, 9)


def test_small_sends_make_few_dask_tasks_and_leave_nothing_behind(client):
    def held(dask_scheduler):
        extensions = dask_scheduler.extensions
        return {*extensions["queues"].queues, *extensions["events"]._events}

    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before, earlier = client.run_on_scheduler(held), executed()
    app = mapping(lambda n: {"out": [(n, os.getpid())]}).compile()
    numbers, processes = zip(*app.invoke({"items": range(2000)})["out"])
    assert numbers == tuple(range(2000))
    assert len(set(processes) - {os.getpid()}) == 2
    assert executed() - earlier < 10  # two batches, and the barrier's own few
    until(lambda: client.run_on_scheduler(held) <= before, seconds=10)


def test_retries_back_off_and_get_a_fresh_input(scheduler, tmp_path):
    calls = Calls(tmp_path)

    def flaky(item):
        item.append(1)
        if calls.add("attempt") < 3:
            raise ConnectionError
        return {"out": item}

    policy = RetryPolicy(initial_interval=0.1, jitter=False)
    began = time.monotonic()
    assert mapping(flaky, retry_policy=policy).compile().invoke({"items": [[]]})["out"] == [1]
    assert time.monotonic() - began >= 0.1 + 0.2


def test_pauses_grow_to_their_cap():
    policy = RetryPolicy(1, 3, max_interval=10, max_attempts=5, jitter=False)
    assert [policy.pause(n) for n in range(1, 6)] == [1, 3, 9, 10, None]


@pytest.mark.parametrize(
    ("error", "policy", "attempts"),
    [
        (ConnectionError, QUICK, 3),
        (KeyError, QUICK, 1),
        (ConnectionError, None, 1),
        (KeyError, RetryPolicy(0.01, retry_on=(OSError, KeyError)), 3),
        (OSError, RetryPolicy(0.01, retry_on=lambda error: False), 1),
    ],
)
def test_what_is_retried(error, policy, attempts, tmp_path):
    calls = Calls(tmp_path)

    def fail(n):
        raise error(calls.add(n))

    with pytest.raises(error):
        mapping(fail, retry_policy=policy).compile().invoke({"items": [0]})
    assert calls.counts() == {"0": attempts}


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_failures_and_timeouts_can_be_collected(kind, scheduler):
    def sync(n):
        time.sleep(5 * (n == 2))
        return {"out": [6 // n]}

    async def async_(n):
        await asyncio.sleep(5 * (n == 2))
        return {"out": [6 // n]}

    def collect(n, error):
        return {"out": [(n, type(error), "longer than 0.5 s" in str(error))]}

    graph = mapping(sync if kind == "sync" else async_, timeout=0.5, on_error=collect)
    graph.add_node("after", lambda state: {"out": ["after"]}).add_edge("work", "after")
    out = graph.compile().invoke({"items": range(4)})["out"]
    assert out == [(0, ZeroDivisionError, False), 6, (2, NodeTimeoutError, True), 2, "after"]


@pytest.mark.parametrize("error", [LookupError, SystemExit, asyncio.CancelledError])
def test_an_async_nodes_error_reaches_the_caller_and_spoils_no_later_run(error, scheduler):
    async def work(n):
        if n:
            raise error("mine")
        return {"out": [n]}

    app = mapping(work).compile()
    with pytest.raises(error, match=r"(?s)mine.*task 1 of node 'work'"):
        app.invoke({"items": [0, 1]})
    assert app.invoke({"items": [0]})["out"] == [0]


def test_a_failure_stops_the_other_tasks_from_starting(scheduler, tmp_path):
    calls = Calls(tmp_path)
    app = mapping(lambda n: 1 / n and calls.add(n) and time.sleep(0.1)).compile()
    with pytest.raises(ZeroDivisionError):
        app.invoke({"items": range(200)}, {"max_concurrency": 2})
    assert calls.counts().total() < 50


def test_what_cannot_travel_is_an_error(client):
    class Awkward(Exception):
        def __init__(self, *, status):
            super().__init__(f"status {status}")

    def refuse(n):
        raise Awkward(status=429)

    with pytest.raises(Error, match=r"(?s)Awkward: status 429.*in refuse"):
        mapping(refuse).compile().invoke({"items": [0]})
    with pytest.raises(TypeError, match=r"(?s)lock.*node 'work'"):
        mapping(lambda n: {"out": [threading.Lock()]}).compile().invoke({"items": [0]})
    lock = threading.Lock()
    with pytest.raises(Error, match="cannot be sent to the workers"):
        mapping(lambda n: lock.locked() or None).compile().invoke({"items": [0]})


def test_chunks_arrive_while_tasks_still_run(scheduler, tmp_path):
    def work(name):
        if name == "slow":
            get_stream_writer()("token")
            until((tmp_path / "custom").exists)
            until((tmp_path / "updates").exists)
        return {"out": [name]}

    app, chunks = mapping(work).compile(), []
    for mode, chunk in app.stream({"items": ["slow", "quick"]}, stream_mode=["updates", "custom"]):
        (tmp_path / mode).touch()
        chunks.append(chunk)
    assert chunks.pop() == {"work": {"out": ["slow"]}}
    assert sorted(chunks, key=str) == ["token", {"work": {"out": ["quick"]}}]


def test_ainvoke_runs_nodes_on_the_callers_loop_and_can_be_cancelled():
    started = []

    async def work(n):
        started.append(asyncio.get_running_loop())
        await asyncio.sleep(0.02)

    async def main():
        app = mapping(work).compile()
        run = asyncio.create_task(app.ainvoke({"items": range(500)}, {"max_concurrency": 1}))
        while not started:
            await asyncio.sleep(0.01)
        run.cancel()
        await asyncio.sleep(0.4)
        count = len(started)
        await asyncio.sleep(0.2)
        assert started == [asyncio.get_running_loop()] * count

    asyncio.run(main())


def test_async_nodes_keep_one_loop_between_runs():
    async def work(n):
        return {"out": [id(asyncio.get_running_loop())]}

    app = mapping(work).compile()
    assert len({loop for _ in range(2) for loop in app.invoke({"items": range(8)})["out"]}) == 1


def test_a_node_may_run_another_workflow(scheduler):
    async def double(n):
        return {"out": [2 * n]}

    inner = mapping(double).compile()

    async def awaits(items):
        return {"out": (await inner.ainvoke({"items": items}))["out"]}

    async def blocks(items):
        return {"out": inner.invoke({"items": items})["out"]}

    for node in (awaits, blocks):
        assert mapping(node).compile().invoke({"items": [[1, 2], [3]]})["out"] == [2, 4, 6]


def test_nodes_may_compute_with_dask_while_they_fill_every_worker(scheduler):
    app = mapping(lambda n: {"out": [int(da.arange(n, chunks=2).sum().compute())]}).compile()
    assert app.invoke({"items": [4, 5, 6]})["out"] == [6, 10, 15]


def test_nodes_may_run_graph_algorithms_while_they_fill_every_worker(scheduler):
    def rank(first):
        graph = bsp.Graph(pd.DataFrame({"src": [first], "dst": [first + 1]}))
        return {"out": bsp.pagerank(graph).compute()["pagerank"].tolist()}

    out = mapping(rank).compile().invoke({"items": [1, 3, 5]})["out"]
    assert out == pytest.approx([20 / 57, 37 / 57] * 3)


def test_a_run_reports_its_supersteps(capsys):
    statuses = []
    app = mapping(lambda n: None).compile(name="tidy")
    app.invoke({"items": range(7)}, progress=True, report=statuses.append)
    assert [(row.phase, row.active) for row in statuses[-1].rows] == [("work", 7)]
    assert "tidy: finished after 1 superstep" in capsys.readouterr().err
    mapping(interrupt).compile().invoke({"items": [1]}, report=statuses.append)
    assert statuses[-1].state == "stopped"
