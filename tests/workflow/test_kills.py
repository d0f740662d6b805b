"""Real processes, really killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from bsp_dask import workflow
from bsp_dask.errors import ClusterError
from bsp_dask.workflow import Command, ParquetSaver, interrupt
from bsp_dask.workflow.losses import Suspects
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


@contextmanager
def driver(folder, seconds, *address):
    command = [sys.executable, "-m", "tests.workflow.test_kills", folder, str(seconds), *address]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
        try:
            yield process
        finally:
            process.kill()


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
    with driver(tmp_path, SECONDS) as process:
        until(lambda: Calls(tmp_path).counts().total() >= 6)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    assert finish(tmp_path) == 0


@pytest.mark.parametrize("place", ["plain", "nested"])
def test_an_interrupt_is_answered_by_another_process(place, tmp_path):
    (tmp_path / place).touch()
    with driver(tmp_path, 0) as process:
        assert process.wait(60) == 0
    result = slow_map(tmp_path, 0).invoke(Command(resume="yes"), THREAD)
    assert result["out"] == [*range(99), "yes"]
    assert Calls(tmp_path).counts().total() == 101


def test_a_killed_worker_repeats_only_its_unreported_tasks_and_a_killer_is_named(tmp_path):
    calls = Calls(tmp_path)

    def work(n):
        if (calls.add(n), n) == (1, 40) or n == "killer":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)
        return {"out": [n]}

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    app = mapping(work).compile(workflow.InMemorySaver())
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster),
        pytest.raises(ClusterError, match="Task 60 of node 'work' was running each time"),
    ):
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
    client = sys.argv[3:] and Client(sys.argv[3])
    app = slow_map(Path(sys.argv[1]), float(sys.argv[2]))
    app.invoke({"items": list(range(100))}, THREAD | {"max_concurrency": LANES})
