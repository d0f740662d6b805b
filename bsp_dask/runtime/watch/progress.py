"""Showing a run while it goes: live on a terminal or in a notebook, plain lines in a log."""

import atexit
import copy
import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from bsp_dask.errors import Error
from bsp_dask.runtime.credentials import without_credentials
from bsp_dask.runtime.events import log_event
from bsp_dask.runtime.watch.history import COLUMNS, HistoryRow
from bsp_dask.runtime.watch.metrics import Metric
from bsp_dask.runtime.watch.workers import Usage
from bsp_dask.runtime.wording import counted, escaped

# The share of a core that a `Paced` watcher may take.
BUDGET = 0.02

# Not the aggregates, which are the user's data.
_LOGGED = "superstep", "phase", "active", "messages", "bytes", "seconds"

OnSuperstep = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class Event:
    superstep: int
    kind: Literal["snapshot", "resume", "recovery"]
    text: str


@dataclass
class Status:
    """All that is known of a run. Watchers are called with it after each change."""

    title: str
    watchers: Sequence[Callable[["Status"], None]] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    rows: Sequence[HistoryRow] = ()
    metrics: dict[str, Metric] = field(default_factory=dict)
    workers: dict[str, Usage] = field(default_factory=dict)  # by address
    built_in: bool = False  # whether the program is ours, whose aggregates mean little to users
    events: list[Event] = field(default_factory=list)
    state: Literal["running", "finished", "stopped", "failed"] = "running"
    error: str = ""
    started: float = field(default_factory=time.time)
    on_superstep: OnSuperstep | None = None

    def update(self, **changes: Any) -> None:
        vars(self).update(changes)
        for watcher in self.watchers:
            watcher(self)

    def note(self, event: Event) -> None:
        self.events.append(event)
        if event.kind != "recovery":  # `Recovery` logs those, outside a run too
            text = _titled(self, event.text)
            log_event(event.kind, text, program=self.title, superstep=event.superstep)
        self.update()

    def announce(self, row: HistoryRow) -> None:
        """Give a new superstep to the log and to `on_superstep`."""
        counts = {name: getattr(row, name) for name in _LOGGED}
        log_event("superstep", _titled(self, _counts(row)), program=self.title, **counts)
        if self.on_superstep is not None:
            self.on_superstep(copy.deepcopy({name: getattr(row, name) for name in COLUMNS}))


Watcher = Callable[[Status], None]


def reporter(target: Any) -> Watcher:
    """The watcher for `report=`."""
    if isinstance(target, str | os.PathLike):
        # The page lies above the runs that call this, and nothing else may have imported it.
        return import_module("bsp_dask.report.file").ReportFile(target)
    if not callable(target):
        raise Error(f"report= takes the path of a page to write, not {type(target).__name__}.")
    return target


def check_on_superstep(function: object) -> None:
    if function is not None and (kind := _unusable_kind(function)):
        raise Error(f"on_superstep= takes a plain function of one row, such as print, not {kind}.")


def _unusable_kind(function: object) -> str | None:
    if not callable(function):
        return type(function).__name__
    for code in function, type(function).__call__:  # calling these would run none of their code
        if inspect.iscoroutinefunction(code) or inspect.isasyncgenfunction(code):
            return "an async function"
        if inspect.isgeneratorfunction(code):
            return "a generator"
    return None


@contextmanager
def watching(
    title: str, progress: bool | None, report: Any = None, on_superstep: OnSuperstep | None = None
) -> Iterator[Status]:
    """The status of a run. Its watchers are also told when the run ends, fails or is stopped.

    With `progress=None`, progress is shown at a terminal or in a notebook, and not in a log.
    """
    watchers = [] if report is None else [reporter(report)]
    if progress is not False:
        console = Console(stderr=True, soft_wrap=True)
        if console.is_jupyter:
            watchers.append(Paced(_NotebookLine(), 0.25))
        elif console.is_terminal and not console.is_dumb_terminal:
            watchers.append(_TerminalLine(console))
        elif progress:
            watchers.append(_LogLines())
    status = Status(title, watchers, on_superstep=on_superstep)
    log_event("start", _titled(status, "started"), program=title)
    try:
        status.update()
        yield status
    except Exception as error:
        message = "".join(traceback.format_exception_only(error)).strip()
        status.update(state="failed", error=without_credentials(message))
        raise
    except BaseException:
        status.update(state="stopped")
        raise
    else:
        if status.state == "running":
            status.update(state="finished")
    finally:
        text = _line(status) + (f": {escaped(status.error)}" if status.error else "")
        log_event("end", text, program=title, outcome=status.state, supersteps=len(status.rows))


class Paced:
    """A watcher that shows the start, the end, and between them the latest state every so often.

    A thread does the showing, so a fast run does not wait, and a long superstep still gets updates.
    """

    def __init__(self, show: Watcher, seconds: float) -> None:
        self.show, self.seconds = show, seconds
        self.thread = threading.Thread(target=self._repeat, name="bsp-watcher", daemon=True)
        self.ended = threading.Event()

    def __call__(self, status: Status) -> None:
        self.latest = replace(status, rows=tuple(status.rows), events=[*status.events])
        if status.state != "running":
            self._end()
        elif not self.thread.ident:
            self.show(self.latest)
            self.thread.start()
            atexit.register(self._end)  # an iterator of supersteps can be left half way

    def _repeat(self) -> None:
        cost = 0.0
        while not self.ended.wait(max(self.seconds, cost / BUDGET)):
            started = time.thread_time()
            self.show(self.latest)
            cost = time.thread_time() - started

    def _end(self) -> None:
        if self.ended.is_set():
            return
        self.ended.set()
        atexit.unregister(self._end)
        # The garbage collector may close an abandoned run on any thread.
        if self.thread.is_alive() and self.thread is not threading.current_thread():
            self.thread.join()
        last = self.latest
        self.show(replace(last, state="stopped") if last.state == "running" else last)


def _line(status: Status) -> str:
    if status.state != "running":
        news = f"{status.state} after {counted(len(status.rows), 'superstep')}"
    elif status.rows:
        news = _counts(status.rows[-1])
    else:
        news = "starting"
    for metric in [*status.metrics.values()]:
        news += f", {metric}"
    return _titled(status, f"{news}, {time.time() - status.started:.1f} s")


def _counts(row: HistoryRow) -> str:
    messages = counted(row.messages, "message")
    return f"superstep {row.superstep:,} ({row.phase}), {row.active:,} active, {messages}"


def _titled(status: Status, news: str) -> str:
    return escaped(f"{status.title}: {news}")


class _LogLines:
    """The first superstep, then a line every few seconds, each event, and the end."""

    def __init__(self) -> None:
        self.due = 0.0
        self.told = 0

    def __call__(self, status: Status) -> None:
        for event in status.events[self.told :]:
            print(_titled(status, event.text), file=sys.stderr, flush=True)
        self.told = len(status.events)
        if status.state != "running" or (status.rows and time.monotonic() >= self.due):
            print(_line(status), file=sys.stderr, flush=True)
            self.due = time.monotonic() + 5


class _TerminalLine:
    """A spinner. Resumes, recoveries and the program's own output are printed above it."""

    def __init__(self, console: Console) -> None:
        self.console, self.spinner = console, Spinner("dots")
        self.live: Live | None = None
        self.told = 0

    def __call__(self, status: Status) -> None:
        if not self.live:
            self.live = Live(
                console=self.console,
                get_renderable=lambda: self._render(status),
                redirect_stdout=sys.stdout.isatty(),  # rich would send a piped one to stderr
            )
            self.live.start()
        for event in status.events[self.told :]:
            if event.kind != "snapshot":
                self.console.print(Text(_titled(status, event.text)))
        self.told = len(status.events)
        if status.state != "running":
            self.live.stop()

    def _render(self, status: Status) -> Spinner | Text:
        self.spinner.update(text=(line := Text(_line(status))))
        return self.spinner if status.state == "running" else line


class _NotebookLine:
    """One output that is rewritten in place, without needing ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self.handle, self.shown = DisplayHandle(), False

    def __call__(self, status: Status) -> None:
        news = [f" ({event.text})" for event in status.events if event.kind != "snapshot"]
        line = "".join([_line(status), *news[-1:]])
        show = self.handle.update if self.shown else self.handle.display
        show({"text/plain": line}, raw=True)
        self.shown = True
