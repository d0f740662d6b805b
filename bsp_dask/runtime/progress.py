"""Showing a run while it goes: live on a terminal or in a notebook, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, Literal

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from bsp_dask.errors import Error
from bsp_dask.runtime.history import Row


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
    rows: Sequence[Row] = ()
    events: list[Event] = field(default_factory=list)
    state: Literal["running", "finished", "stopped", "failed"] = "running"
    error: str = ""
    started: float = field(default_factory=time.time)

    def update(self, **changes: Any) -> None:
        vars(self).update(changes)
        for watcher in self.watchers:
            watcher(self)

    def note(self, event: Event) -> None:
        self.events.append(event)
        self.update()


Watcher = Callable[[Status], None]


@singledispatch
def reporter(target: Any) -> Watcher:
    """The watcher that `report=` stands for. `bsp_dask.report` registers the one for paths."""
    if not callable(target):
        raise Error(f"report= takes the path of a page to write, not {target!r}.")
    return target


@contextmanager
def watching(title: str, progress: bool | None, report: Any = None) -> Iterator[Status]:
    """Keep watchers informed to the end, however it comes.

    With `progress=None` a person sees progress, at a terminal or in a notebook, and a log does not.
    """
    watchers = [] if report is None else [reporter(report)]
    if progress is not False:
        console = Console(stderr=True)
        if console.is_terminal or console.is_jupyter:
            watchers.append(_LiveLine(console))
        elif progress:
            watchers.append(_LogLines())
    status = Status(title, watchers)
    try:
        yield status
    except Exception as error:
        status.update(state="failed", error=f"{type(error).__name__}: {error}")
        raise
    except BaseException:
        status.update(state="stopped")
        raise
    if status.state == "running":
        status.update(state="finished")


def _line(status: Status) -> str:
    elapsed = f"{time.time() - status.started:.1f} s"
    if status.state != "running":
        return f"{status.title}: {status.state} after {len(status.rows):,} supersteps, {elapsed}"
    if not status.rows:
        return f"{status.title}: starting"
    row = status.rows[-1]
    return (
        f"{status.title}: superstep {row.superstep:,} ({row.phase}), {row.active:,} active, "
        f"{row.messages:,} messages, {elapsed}"
    )


class _LogLines:
    """The first superstep, then a line every few seconds, each event, and the end."""

    def __init__(self) -> None:
        self.due = 0.0
        self.told = 0

    def __call__(self, status: Status) -> None:
        for event in status.events[self.told :]:
            print(f"{status.title}: {event.text}", file=sys.stderr, flush=True)
        self.told = len(status.events)
        if status.state != "running" or (status.rows and time.monotonic() >= self.due):
            print(_line(status), file=sys.stderr, flush=True)
            self.due = time.monotonic() + 5


class _LiveLine:
    def __init__(self, console: Console) -> None:
        self.spinner = Spinner("dots")
        self.live = Live(self.spinner, console=console, redirect_stdout=False)
        self.told = 0

    def __call__(self, status: Status) -> None:
        for event in status.events[self.told :]:
            if event.kind != "snapshot":
                self.live.console.print(Text(f"{status.title}: {event.text}"))
        self.told = len(status.events)
        if status.state == "running":
            self.spinner.update(text=Text(_line(status)))
            self.live.start()
        else:
            self.live.update(Text(_line(status)))
            self.live.stop()
