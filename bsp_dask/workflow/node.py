"""Calling a user's function: sync or async, with retries, a timeout, interrupts and streaming."""

import asyncio
import inspect
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from typing import Any

from bsp_dask.errors import Error, ProgramError
from bsp_dask.workflow.copying import copied
from bsp_dask.workflow.state import as_update
from bsp_dask.workflow.types import Command, Values, listed

_BUGS = (ArithmeticError, AssertionError, AttributeError, Error, ImportError, LookupError,
         NameError, RuntimeError, TypeError, ValueError)  # fmt: skip

_loop_lock = threading.Lock()  # `cache` alone lets two threads each start a loop
# The running task's stream writer and the answers to its interrupts. LangGraph's `interrupt` and
# `get_stream_writer` take no task as an argument, so they find it here.
_task: ContextVar[tuple[Callable[[Any], None], Iterator[Any]]] = ContextVar("task")
# The event loop of whoever awaits `ainvoke`. Their sessions and locks work on no other.
callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)


@dataclass(frozen=True)
class RetryPolicy:
    """`retry_on` is exception classes or a predicate. The default skips likely bugs."""

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: Any = lambda error: not isinstance(error, _BUGS)

    def pause(self, error: Exception, attempt: int) -> float | None:
        """Seconds to wait after a failed attempt, counted from 1, or None to give up."""
        rules = listed(self.retry_on)
        covered = any(isinstance(error, r) if isinstance(r, type) else r(error) for r in rules)
        if attempt >= self.max_attempts or not covered:
            return None
        seconds = self.initial_interval * self.backoff_factor ** min(attempt - 1, 100)
        return min(seconds, self.max_interval) * (random.uniform(1, 1.5) if self.jitter else 1)


class Paused(BaseException):
    """Carries a question out of a node, past its `except Exception`."""


def interrupt(value: Any) -> Any:
    """Pause with a question. `Command(resume=answer)` reruns the node, and this returns it."""
    try:
        return next(_current()[1])
    except StopIteration:
        raise Paused(value) from None


def get_stream_writer() -> Callable[[Any], None]:
    """A function that passes a value to a caller who streams in `custom` mode."""
    return _current()[0]


def _current() -> tuple[Callable[[Any], None], Iterator[Any]]:
    if not (task := _task.get(None)):
        raise ProgramError("Call interrupt() and get_stream_writer() inside a node.")
    return task


@dataclass(frozen=True)
class Node:
    name: str
    function: Callable[..., Any]
    keys: Sequence[str]
    retry: RetryPolicy
    timeout: float | None
    on_error: Callable[[Any, Exception], Any] | None

    def bind(self, config: Values) -> "Node":
        """Give the run's config to a function that asks for it."""
        with suppress(ValueError):  # some built-ins have no signature
            if "config" in list(inspect.signature(self.function).parameters)[1:]:
                given: Values = {"configurable": {}} | config
                return replace(self, function=partial(self.function, config=given))
        return self

    def run(
        self, arg: Any, answers: Sequence[Any], write: Callable[[Any], None], stop: threading.Event
    ) -> tuple[Values | None, Any] | None:
        """The node's update and goto, or None if `stop` came between two attempts."""
        for attempt in count(1):
            _task.set((write, iter(copied(answers) if answers else ())))
            try:
                result = self._attempt(copied(arg))
                break
            except Exception as error:
                pause = self.retry.pause(error, attempt)
                if pause is None:
                    if not self.on_error:
                        raise
                    result = resolve(self.on_error(copied(arg), error))
                    break
            if stop.wait(pause):
                return None
        update, goto = (result.update, result.goto) if isinstance(result, Command) else (result, ())
        return as_update(update, self.keys, f"Node {self.name!r}"), goto

    def _attempt(self, arg: Any) -> Any:
        if self.timeout is None:
            return resolve(self.function(arg))
        # A coroutine is cancelled. A thread cannot be, so it is left to end by itself.
        deadline = time.monotonic() + self.timeout
        call = background(lambda: resolve(self.function(arg), self.timeout))
        if not wait([call], self.timeout).done or time.monotonic() >= deadline:
            raise TimeoutError(f"Node {self.name!r} took longer than {self.timeout:g} s.")
        return call.result()


def resolve(result: Any, timeout: float | None = None) -> Any:
    """A function's result. If that is a coroutine, run it on the event loop and wait for it."""
    if not inspect.iscoroutine(result):
        return result

    async def outcome() -> tuple[Any, BaseException | None]:
        # A SystemExit that reached the loop would end it for every other node.
        try:
            async with asyncio.timeout(timeout):
                return await result, None
        except BaseException as error:
            return None, error

    with _loop_lock:
        loop = callers_loop.get() or _own_loop()
    value, error = asyncio.run_coroutine_threadsafe(outcome(), loop).result()
    if error:
        raise error
    return value


def refuse_to_block_nodes() -> None:
    """Async nodes share an event loop, so one that blocked on others would wait for ever."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    if _task.get(None):
        raise ProgramError("In an async node, run another workflow with `await app.ainvoke(...)`.")


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """One loop for the process: a node's HTTP client is bound to it, and may outlive the run."""
    loop = asyncio.new_event_loop()
    background(loop.run_forever)
    return loop


def background(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Call on a new thread. Unlike a pool's, a thread that hangs does not keep Python alive."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[call], daemon=True).start()
    return future
