"""Threads and event loops: calling across them, and stopping what runs on them."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_loop_lock = threading.Lock()  # `cache` alone lets two threads each start a loop


class Stop(threading.Event):
    """Once it is set, no task starts. `cancel` also ends the coroutines that are running."""

    def __init__(self) -> None:
        super().__init__()
        self.cancelled = False
        self._coroutines: set[asyncio.Task[Any]] = set()
        self._children: set[Stop] = set()

    def cancel(self) -> None:
        if self.cancelled:  # a second cancellation would cut a node's `finally` short
            return
        self.cancelled = True
        self.set()
        for child in list(self._children):
            child.cancel()
        for task in list(self._coroutines):
            with suppress(RuntimeError):  # its loop is closed
                task.get_loop().call_soon_threadsafe(task.cancel)

    def has_coroutines(self) -> bool:
        return bool(self._coroutines) or any(c.has_coroutines() for c in list(self._children))

    @contextmanager
    def linked(self, child: "Stop") -> Iterator["Stop"]:
        """Within the block, cancelling this cancels `child` too."""
        self._children.add(child)
        try:
            if self.cancelled:
                child.cancel()
            yield child
        finally:
            self._children.discard(child)

    def run(self, coroutine: Coroutine[Any, Any, Any], loop: asyncio.AbstractEventLoop) -> Any:
        """Run a coroutine on another thread's loop, and wait for its result."""
        value, error = asyncio.run_coroutine_threadsafe(self._caught(coroutine), loop).result()
        if error is not None:
            raise error
        return value

    async def _caught(self, coroutine: Coroutine[Any, Any, Any]) -> tuple[Any, Any]:
        task: Any = asyncio.current_task()
        self._coroutines.add(task)
        try:
            if self.cancelled:
                coroutine.close()
                raise asyncio.CancelledError
            return await coroutine, None
        except BaseException as error:  # a SystemExit would end the loop for every other node
            return None, error
        finally:
            self._coroutines.discard(task)


def running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def shared_loop(depth: int) -> asyncio.AbstractEventLoop:
    """A loop that outlives runs, as an HTTP client that a node has bound to it may.

    An async node that calls `invoke` blocks its loop, so the inner graph takes the next `depth`.
    """
    with _loop_lock:
        return _start_loop(depth)


@cache
def _start_loop(depth: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"bsp-loop-{depth}", daemon=True).start()
    return loop


def background(function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Call on a new thread. Unlike a pool's, a thread that hangs does not keep Python alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[call], daemon=True).start()
    return future


async def awaited(work: Future[T], stop: Stop) -> T:
    """A thread's result. A cancellation goes to `stop`, and then waits for the thread to end."""
    future = asyncio.wrap_future(work)
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        stop.cancel()
        await asyncio.gather(future, return_exceptions=True)
        raise
    return future.result()
