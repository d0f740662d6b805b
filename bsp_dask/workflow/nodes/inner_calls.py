"""Telling apart the calls of graphs that one node makes, from one run of the node to the next.

Within the task's path, a call has the path `(retry, number, graph, input)`, whose last two parts
are digests.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.nodes.task import Paused, Task, digest
from bsp_dask.workflow.types import Journal, TaskPath

_lock = threading.Lock()


class InnerCalls:
    """Gives each call in a node the progress that the same call made in an earlier run."""

    def __init__(self, journal: Journal) -> None:
        earlier: dict[TaskPath, Journal] = defaultdict(dict)
        for (kind, path), value in journal.items():
            if len(path) >= 4:
                earlier[path[:4]][kind, path[4:]] = value
        self.retry = max((call[0] for call in earlier), default=0)
        self.paused: dict[TaskPath, Paused] = {}
        self._unclaimed = {call: earlier[call] for call in sorted(earlier) if call[0] == self.retry}
        self._numbers = count(len(self._unclaimed))
        # By graph: the earlier calls whose turn has not come, while calls keep their order.
        self._turns: dict[int, deque[TaskPath]] = defaultdict(deque)
        for call in self._unclaimed:
            self._turns[call[2]].append(call)
        self._taken_by_turn: set[TaskPath] = set()
        self._ends: list[threading.Event] = []
        self._closed = False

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
        """The earlier call with an equal input, or else the one whose turn it is, or a new one.

        Calls on threads come in any order. But an input may hold a time, and never be equal again.
        """
        digests = digest(graph), digest(input)
        with _lock:
            turns = self._turns[digests[0]]
            due = turns.popleft() if turns else None
            if call := next((call for call in self._unclaimed if call[2:] == digests), None):
                if call != due:
                    turns.clear()
            elif digests in self._taken_by_turn:
                raise ProgramError(
                    "This node calls a graph in another order than before it paused, so one call "
                    "has continued another's work, which is not supported. Give each item a task "
                    "of its own with Send."
                )
            elif call := due:
                self._taken_by_turn.add(call[2:])
            else:
                return (self.retry, next(self._numbers), *digests), {}
            return call, self._unclaimed.pop(call)

    @contextmanager
    def running(self, streaming: bool) -> Iterator[None]:
        """Around a call. A stream is not waited for, because its reader may have left it."""
        end = threading.Event()
        with _lock:
            if self._closed:
                raise Paused({})
            if not streaming:
                self._ends.append(end)
        try:
            yield
        finally:
            end.set()

    def first_pause(self, raised: Paused) -> Paused:
        """Let the running calls end, and start no more: what they did later would not be saved."""
        with _lock:
            self._closed = True
        for end in self._ends:
            end.wait()
        return self.paused[min(self.paused)] if raised in self.paused.values() else raised
