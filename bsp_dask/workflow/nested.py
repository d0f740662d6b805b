"""Graphs that a node calls. Their progress is recorded in the journal of the node's own thread.

Within the task's path, a call has the path `(retry, number, graph, input)`, whose last two parts
are digests. Below that it is laid out as a subgraph is: a frame, and its tasks by step and index.
"""

import threading
from collections import defaultdict
from concurrent.futures import Future, wait
from typing import Any

from bsp_dask.workflow.copying import copied
from bsp_dask.workflow.task import Paused, Task, digest
from bsp_dask.workflow.thread import Thread
from bsp_dask.workflow.types import Journal, Stage, TaskPath

_lock = threading.Lock()


class InnerCalls:
    """Gives each call in a node the progress that the same call made in an earlier run."""

    def __init__(self, journal: Journal) -> None:
        earlier: dict[TaskPath, Journal] = defaultdict(dict)
        for (kind, path), value in journal.items():
            if len(path) >= 4:
                earlier[path[:4]][kind, path[4:]] = value
        self.retry = max((call[0] for call in earlier), default=0)
        self.unclaimed = {call: earlier[call] for call in sorted(earlier) if call[0] == self.retry}
        self.count = len(self.unclaimed)
        self.running: list[Future[Any]] = []  # of `ainvoke`
        self.paused: dict[TaskPath, Paused] = {}

    @classmethod
    def of(cls, task: Task) -> "InnerCalls":
        with _lock:
            task.calls = calls = task.calls or cls(task.journal or {})
        return calls

    def for_retry(self) -> "InnerCalls":
        """After a failure the node's graphs start again, as in LangGraph."""
        calls = InnerCalls({})
        calls.retry = self.retry + 1
        return calls

    def claim(self, graph: Any, input: Any) -> tuple[TaskPath, Journal]:
        """Calls on threads come in any order, so an equal input counts for more than the order."""
        digests = digest(graph), digest(input)
        with _lock:
            same = [call for call in self.unclaimed if call[2] == digests[0]]
            if same:
                call = next((call for call in same if call[2:] == digests), same[0])
                return call, self.unclaimed.pop(call)
            self.count += 1
            return (self.retry, self.count - 1, *digests), {}

    def first_pause(self, raised: Paused) -> Paused:
        """Let the calls that are under way end, so that the question does not depend on timing."""
        wait(self.running)
        return self.paused[min(self.paused)] if raised in self.paused.values() else raised


class InnerThread(Thread):
    """The thread of one call. Without `resumes`, it keeps only the answers to its interrupts."""

    def __init__(self, task: Task, graph: Any, input: Any, resumes: bool) -> None:
        super().__init__(None)
        self.task, self.calls, self.sends = (
            task,
            InnerCalls.of(task),
            resumes and task.settings.saved,
        )
        # A digest is of no use to a run that nothing can resume.
        self.call, self.earlier = self.calls.claim(graph, task.settings.saved and input)
        self.resumed = ("frame", ()) in self.earlier
        if self.resumed:
            self._enter(copied(self.earlier["frame", ()]))

    def record(self, kind: str, path: TaskPath, value: Any) -> None:
        super().record(kind, path, value)
        if kind != "paused":  # questions leave with `Paused`
            self._send(kind, (self.stage.step, *path), self.journal[kind, path])

    def checkpoint(self, stage: Stage, source: str, journal: Any = ()) -> None:
        self._enter(stage)
        self._send("frame", (), stage)

    def pause(self) -> Paused:
        at = (*self.call, self.stage.step)
        paused = Paused({(*at, *path): asked.value for path, asked in self.questions().items()})
        self.calls.paused[self.call] = paused
        return paused

    def _enter(self, stage: Stage) -> None:
        records = self.earlier.items()
        self.stage = stage
        self.journal = {(k, p[1:]): copied(v) for (k, p), v in records if p[:1] == (stage.step,)}

    def _send(self, kind: str, path: TaskPath, value: Any) -> None:
        if self.sends:
            self.task.notify("record", (kind, (*self.call, *path), copied(value)))
