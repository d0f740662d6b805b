import re
import threading
from pathlib import Path

import pytest
from dask.utils import key_split
from distributed import get_task_stream

import bsp_dask as bsp
from bsp_dask.runtime.watch.history import HistoryRow
from bsp_dask.runtime.watch.progress import Event, Paced, watching
from tests.report.support import Count, star, wait_until

ROWS = [HistoryRow(number, "walk", 1200, messages=1) for number in range(50)]


def watch(progress, title="Job"):
    with watching(title, progress) as status:
        for count in range(1, 51):
            status.update(rows=ROWS[:count])
        status.note(Event(3, "snapshot", "saved"))
        status.note(Event(4, "recovery", "lost"))
        print("the program's own")


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")


def test_a_log_gets_nothing_unless_it_asks(capsys):
    watch(None)
    assert capsys.readouterr().err == ""


def test_a_log_gets_a_few_plain_lines(capsys):
    watch(True)
    assert re.sub(r", [\d.]+ s", "", capsys.readouterr().err).splitlines() == [
        "Job: superstep 0 (walk), 1,200 active, 1 message",
        "Job: saved",
        "Job: lost",
        "Job: finished after 50 supersteps",
    ]


def test_a_terminal_gets_a_live_line_and_its_cursor_back(capsys, terminal):
    watch(None)
    out, err = capsys.readouterr()
    assert out == "the program's own\n"
    assert "Job: lost" in err
    assert "saved" not in err
    assert re.search(r"Job: finished after 50 supersteps, [\d.]+ s\n\x1b\[\?25h$", err)


def test_a_terminal_is_left_alone_on_request_and_while_iterating(capsys, terminal):
    watch(False)
    assert len([*bsp.steps(star(), Count())]) == 3
    assert capsys.readouterr().err == ""


def test_a_name_cannot_steer_the_terminal(capsys, terminal):
    watch(None, "[red]\x1b]0;x\x07")
    assert r"[red]\x1b]0;x\x07: finished" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cause", "state", "error"),
    [(ValueError("bad"), "failed", "ValueError: bad"), (KeyboardInterrupt(), "stopped", "")],
)
def test_watchers_hear_how_a_run_ended(cause, state, error):
    heard = []
    with (
        pytest.raises(type(cause)),
        watching("Job", False, lambda status: heard.append((status.state, status.error))),
    ):
        raise cause
    assert heard == [("running", ""), (state, error)]


def test_a_slow_paced_watcher_does_not_hold_up_the_run_and_ends_last():
    shown, entered, release = [], threading.Event(), threading.Event()

    def show(status):
        if shown:
            entered.set()
            release.wait(60)
        shown.append((status.state, len(status.rows)))

    paced = Paced(show, 0.001)
    with watching("Job", False, paced) as status:
        wait_until(entered.is_set)
        status.update(rows=ROWS)
        assert shown == [("running", 0)]
        release.set()
    assert shown[-1] == ("finished", 50)
    assert not paced.thread.is_alive()


def test_tasks_have_readable_names_on_the_dashboard(client):
    graph = star()
    with get_task_stream(client) as stream:
        bsp.run(graph, Count(40))
    names = {key_split(task["key"]) for task in stream.data}
    assert {"bsp-compute", "bsp-totals", "bsp-cut"} <= names
    assert all(re.fullmatch("bsp(-[a-z]+)+", name) for name in names), names


def test_the_dashboard_takes_no_name_of_a_task_for_a_hash():
    source = "".join(path.read_text("utf-8") for path in Path(bsp.__file__).parent.rglob("*.py"))
    names = {f"bsp-{name}" for name in re.findall(r'\b(?:each|exchange)\(\s*"([^"]+)"', source)}
    assert "bsp-compute" in names
    assert {key_split((name, 0, 1)) for name in names} == names
