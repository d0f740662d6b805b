"""What surrounds each task: it waits for its memory, and spills its result if memory is short."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import pyarrow as pa

from bsp_dask import scratch
from bsp_dask.errors import Error
from bsp_dask.runtime.memory import own_space
from bsp_dask.runtime.sizes import nbytes, stored

T = TypeVar("T")

# A task is taken to need this many times the bytes of its arguments.
NEED_FACTOR = 4

_needs: dict[int, int] = {}  # of the tasks that are running in this process, by thread
_room = threading.Condition()
_space: ContextVar[scratch.Space] = ContextVar("space")


class OutOfMemory(MemoryError, Error):  # with the bases swapped, Dask could not unpickle it
    """The system refused a task the memory that it asked for."""


def run_task(function: Callable[..., T], fan_in: int | None, *arguments: Any) -> T:
    """`fan_in` is that of `Sized`, or None for a result that never leaves the task."""
    space = _space.get(None) or own_space()
    scratch.use(space)
    with _turn(arguments, space):
        try:
            result = function(*arguments)
            if space.is_short():  # Arrow keeps what this thread has freed
                pa.default_memory_pool().release_unused()
            return result if fan_in is None else stored(result, fan_in)
        except MemoryError as error:
            raise OutOfMemory(
                f"A task ran out of memory ({str(error) or 'no size given'}), with a budget of "
                f"{space.budget / 1e9:.3g} GB. Set --memory (bsp.memory) to less than the process "
                "can get, use more partitions, or raise any limit from `ulimit -v` or `ulimit -d`."
            ).with_traceback(error.__traceback__) from None


@contextmanager
def local_space() -> Iterator[scratch.Space]:
    """Look up this process's space once, for all the tasks that Dask's threads run in the block."""
    token = _space.set(space := own_space())
    try:
        yield space
    finally:
        _space.reset(token)


def release_memory() -> None:
    """Give up this thread's turn. A task that runs a job would otherwise block that job's tasks."""
    with _room:
        _needs.pop(threading.get_ident(), None)
        _room.notify_all()


def _turn(arguments: tuple[Any, ...], space: scratch.Space) -> AbstractContextManager[None]:
    """No task has to wait while all that the process holds would need only half of the room."""
    room = space.budget // 2
    holds_little = NEED_FACTOR * scratch.held_bytes() < room / 2 and not scratch.has_files()
    if space.threads == 1 or holds_little:
        return nullcontext()
    return _reserved(NEED_FACTOR * nbytes(arguments), room)


@contextmanager
def _reserved(need: int, most: int) -> Iterator[None]:
    """Large tasks take turns. A hub's task may need more than `most`, and then runs alone."""
    with _room:
        _room.wait_for(lambda: not need or sum(_needs.values()) <= max(most - need, 0))
        _needs[threading.get_ident()] = need
    try:
        yield
    finally:
        release_memory()
