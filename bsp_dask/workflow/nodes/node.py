"""Running a node: its attempts, their timeout, and what its result writes."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import wait
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from bsp_dask.workflow.nodes.action import Action
from bsp_dask.workflow.nodes.concurrency import Stop, background
from bsp_dask.workflow.nodes.inner_calls import InnerCalls
from bsp_dask.workflow.nodes.retry import NodeTimeoutError, RetryPolicy, pause_after
from bsp_dask.workflow.nodes.task import Paused, Task
from bsp_dask.workflow.state.copying import copied
from bsp_dask.workflow.state.schema import as_update
from bsp_dask.workflow.types import Command, Send, Update, adopted, listed


@dataclass(frozen=True)
class Node:
    name: str
    action: Action
    retries: Sequence[RetryPolicy]
    timeout: float | None
    on_error: Callable[[Any, Exception], Any] | None
    keys: Collection[str] = ()  # that it may write

    def run(self, task: Task, arg: Any) -> tuple[Update, Any] | None:
        """The node's update and goto, or None if the run stopped between two attempts."""
        for attempt in count(1):
            try:
                result = copy_context().run(self._attempt, task, copied(arg))
                break
            except Exception as error:
                pause, task = pause_after(error, attempt, self.retries), task.again()
                if pause is None:
                    if not self.on_error:
                        raise
                    handler = Action(lambda given, error=error: self.on_error(given, error))
                    result = copy_context().run(handler.call, task, copied(arg), "on_error")
                    break
            if task.stop.wait(pause):
                return None
        if isinstance(result, dict | None):
            return as_update(result, self.keys, f"Node {self.name!r}"), ()
        return self._commanded(result)

    def _attempt(self, task: Task, arg: Any) -> Any:
        try:
            if self.timeout is None:
                return self.action.call(task, arg, self.name)
            return self._within_timeout(task, arg)
        except Paused as paused:
            raise InnerCalls.of(task).first_pause(paused) from None

    def _within_timeout(self, task: Task, arg: Any) -> Any:
        """A coroutine is cancelled. A thread cannot be, so it is left to end by itself."""
        with task.stop.linked(Stop()) as stop:
            timed = replace(task, stop=stop, calls=InnerCalls.of(task))
            call = background(self.action.call, timed, arg, self.name)
            if wait([call], self.timeout).done:
                return call.result()
            stop.cancel()
            raise NodeTimeoutError(f"Node {self.name!r} took longer than {self.timeout:g} s.")

    def _commanded(self, result: Any) -> tuple[Update, Any]:
        """The update and goto of a Command, a Send, an instance, or a list that has Commands."""
        parts = [adopted(part) for part in listed(result)]
        if not any(isinstance(part, Command) for part in parts):
            one = adopted(result)
            parts = [Command(goto=one) if isinstance(one, Send) else one]
        writes: list[tuple[str, Any]] = []
        goto: list[Any] = []
        for part in parts:
            command = part if isinstance(part, Command) else Command(update=part)
            writes += (as_update(command.update, self.keys, f"Node {self.name!r}") or {}).items()
            goto += map(adopted, listed(command.goto or ()))
        update = dict(writes)
        return update if len(update) == len(writes) else [dict([pair]) for pair in writes], goto
