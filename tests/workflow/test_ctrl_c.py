"""Ctrl-C at chosen moments: the running tasks end and are saved, and no others start."""

import signal
import sys
import threading
import time
from itertools import count

import pytest

from bsp_dask.workflow import ParquetSaver
from bsp_dask.workflow.nodes.concurrency import background
from bsp_dask.workflow.run import Run
from tests.workflow.support import THREAD, mapping, until


@pytest.fixture
def _ctrl_c_raises():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c_raises")
def test_a_ctrl_c_that_does_not_wake_the_main_thread_stops_the_superstep(tmp_path):
    calls, seconds = [], 0.2

    def work(n):
        calls.append(n)
        time.sleep(seconds)
        if n == 0:
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        return {"out": [n]}

    app = mapping(work).compile(ParquetSaver(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        app.invoke({"items": list(range(50))}, THREAD | {"max_concurrency": 2})
    assert len(calls) < 50
    seconds = 0
    assert app.invoke(None, THREAD)["out"] == sorted(calls) == list(range(50))


def interrupting(moment):
    """A trace function that raises Ctrl-C at this line of those that relay the second superstep."""
    lines, relays = count(), []

    def on_line(frame, event, _):
        if event == "line" and next(lines) == moment:
            raise KeyboardInterrupt
        return on_line

    def on_call(frame, *_):
        if frame.f_code is Run._relay.__code__ and frame not in relays:
            relays.append(frame)
        traced = frame.f_code in (Run._relay.__code__, background.__code__)
        return on_line if traced and len(relays) == 2 else None

    return on_call


def background_threads():
    return {thread for thread in threading.enumerate() if thread.name.endswith("(run)")}


def test_a_ctrl_c_at_any_line_leaves_nothing_running_or_unsaved(tmp_path):
    calls, others = [], background_threads()

    def work(n):
        calls.append(n)
        time.sleep(0.02)
        return {"out": [n]}

    for moment in count():
        calls.clear()
        app, tracer = mapping(work).compile(ParquetSaver(tmp_path / str(moment))), sys.gettrace()
        sys.settrace(interrupting(moment))
        try:
            app.invoke({"items": [0, 1, 2]}, THREAD | {"max_concurrency": 2})
            break
        except KeyboardInterrupt:
            saved = app.get_state(THREAD).values.get("out", [])
        finally:
            sys.settrace(tracer)
        until(lambda: background_threads() <= others)
        assert saved == sorted(calls)
        assert app.invoke(None, THREAD)["out"] == sorted(calls) == [0, 1, 2]
    assert moment > 10
