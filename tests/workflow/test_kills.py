"""Real processes, really killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from distributed import Client

from bsp_dask import workflow
from bsp_dask.errors import ClusterError
from bsp_dask.workflow import Command, ParquetSaver, interrupt
from bsp_dask.workflow.executor.losses import Suspects
from tests.processes import forked_cluster, forking, forkserver
from tests.workflow.support import THREAD, Calls, chain, mapping, until

LANES, SECONDS = 4, 0.25


def slow_map(folder, seconds):
    calls = Calls(folder)

    def work(n):
        calls.add(n)
        time.sleep(seconds)
        return {"out": [interrupt("last?") if n == 99 else n]}

    app = mapping(work).compile(ParquetSaver(folder))
    if not (folder / "nested").exists():
        return app
    return chain(workflow, ("outer", lambda state: app.invoke(state))).compile(ParquetSaver(folder))


def drive(folder, seconds, *address):
    with Client(*address) if address else nullcontext():
        app = slow_map(folder, seconds)
        app.invoke({"items": list(range(100))}, THREAD | {"max_concurrency": LANES})


@contextmanager
def driver(*arguments):
    process = forkserver.Process(target=drive, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def finish(folder):
    app = slow_map(folder, 0)
    assert app.invoke(None, THREAD)["out"] == list(range(99))
    return sum(count - 1 for count in Calls(folder).counts().values())


def test_a_killed_driver_repeats_only_tasks_in_flight_or_just_finished(
    scheduler, request, tmp_path
):
    calls = Calls(tmp_path)
    address = [request.getfixturevalue("client").scheduler.address] * (scheduler == "cluster")
    with driver(tmp_path, SECONDS, *address):
        until(lambda: calls.counts().total() >= 50)
    # Workers that outlive the driver must not go on with its tasks.
    time.sleep(1.5 * len(address))
    assert calls.counts().total() < 75
    assert finish(tmp_path) <= LANES + LANES / SECONDS  # in flight, and one second's worth


@pytest.mark.skipif(signal.getsignal(signal.SIGINT) == signal.SIG_IGN, reason="Ctrl-C is ignored")
def test_ctrl_c_repeats_nothing(tmp_path):
    command = [sys.executable, "-m", "tests.workflow.test_kills", tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
        until(lambda: Calls(tmp_path).counts().total() >= 6)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    assert finish(tmp_path) == 0


@pytest.mark.parametrize("place", ["plain", "nested"])
def test_an_interrupt_is_answered_by_another_process(place, tmp_path):
    (tmp_path / place).touch()
    with driver(tmp_path, 0) as process:
        process.join(60)
        assert process.exitcode == 0
    result = slow_map(tmp_path, 0).invoke(Command(resume="yes"), THREAD)
    assert result["out"] == [*range(99), "yes"]
    assert Calls(tmp_path).counts().total() == 101


@pytest.fixture(scope="module")
def mortal_workers():
    with forked_cluster() as cluster:
        yield cluster


@pytest.fixture
def _on_mortal_workers(mortal_workers):
    with forking(), Client(mortal_workers):
        yield


@pytest.mark.usefixtures("_on_mortal_workers")
@pytest.mark.parametrize("within", ["", "subgraph", "call"])
def test_a_breakpoint_holds_if_its_worker_dies_before_reporting_it(within, tmp_path):
    calls = Calls(tmp_path)
    nodes = [(name, lambda s, name=name: {"out": [calls.add(name)]}) for name in ("check", "pay")]
    called = inner = chain(workflow, *nodes).compile(interrupt_before=["pay"])
    if within:
        node = inner if within == "subgraph" else lambda state: inner.invoke({})
        called = chain(workflow, (within, node)).compile()

    def outer(state, writer):
        try:
            return called.invoke({})
        finally:
            if calls.add("outer") == 1:
                writer("heard after the inner graph's progress")
                until(lambda: calls.counts()["heard"])
                os.kill(os.getpid(), signal.SIGKILL)

    app = chain(workflow, outer).compile(workflow.InMemorySaver())
    for _ in app.stream({}, THREAD, stream_mode="custom"):
        calls.add("heard")
    assert calls.counts() == {"check": 1, "heard": 1, "outer": 2}
    assert app.invoke(None, THREAD) == {"out": [1, 1]}


@pytest.mark.usefixtures("_on_mortal_workers")
def test_a_killed_worker_repeats_only_its_unreported_tasks_and_a_killer_is_named(tmp_path):
    calls = Calls(tmp_path)

    def work(n):
        if (calls.add(n), n) == (1, 40) or n == "killer":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)
        return {"out": [n]}

    app = mapping(work).compile(workflow.InMemorySaver())
    with pytest.raises(ClusterError, match="Task 60 of node 'work' was running each time"):
        app.invoke({"items": [*range(60), "killer"]}, THREAD | {"max_concurrency": 1})
    assert app.get_state(THREAD).values["out"] == list(range(60))
    assert calls.counts()["killer"] == 2
    assert 62 < calls.counts().total() < 72  # the whole batch again would make 103


def test_tasks_that_are_lost_together_run_alone_before_one_is_blamed():
    suspects, tasks = Suspects(), [((index,), "work") for index in range(3)]
    for _ in range(2):
        assert suspects.next_round(tasks) == tasks
        suspects.started |= {(0,), (1,)}
        suspects.note_loss(tasks)
    assert suspects.next_round(tasks) == tasks[:1]
    assert suspects.next_round(tasks[1:]) == tasks[1:2]
    suspects.started.add((1,))
    with pytest.raises(ClusterError, match="Task 1 of node 'work'"):
        suspects.note_loss(tasks[1:2])


if __name__ == "__main__":
    drive(Path(sys.argv[1]), SECONDS)
