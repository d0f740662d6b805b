"""Objects in a node's closure or in the config that would go wrong if each worker had a copy."""

import asyncio
import threading
from typing import Any, NoReturn

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.checkpoint.savers import InMemorySaver
from bsp_dask.workflow.nodes.callbacks import is_handler
from bsp_dask.workflow.nodes.task import Task
from bsp_dask.workflow.types import from_langgraph

_SHARED = (asyncio.Barrier, asyncio.Condition, asyncio.Event, asyncio.Lock, asyncio.Queue,
           asyncio.Semaphore, threading.Semaphore)  # fmt: skip


class _AbsentSaver:
    """A graph that a node calls ignores its own saver, unless the call names a thread."""

    def open(self, thread_id: Any) -> NoReturn:
        raise ProgramError(
            "A node cannot reach the caller's InMemorySaver from a worker. Give its graph a "
            "ParquetSaver, or call it without a thread_id, as a part of the node's own thread."
        )


def reduce_for_workers(value: Any) -> Any:
    name = type(value).__name__
    if isinstance(value, _SHARED):
        raise ProgramError(
            f"A node uses a shared {name}, of which each worker would get its own copy. To limit "
            "the tasks that run at once, set 'max_concurrency' in the config."
        )
    if isinstance(value, Task):
        raise ProgramError(
            "A node holds the config or the writer of another node, which cannot be sent to a "
            "worker. Give it a parameter `config` or `writer` of its own."
        )
    if is_handler(value):
        raise ProgramError(
            f"A node holds the callback handler {name}, of which each worker would get its own "
            "copy. Pass it to the run instead, as in invoke(input, {'callbacks': [handler]})."
        )
    if from_langgraph(value, "Pregel"):
        raise ProgramError(
            "A node holds a graph of LangGraph's, which is not supported on workers. Import its "
            "StateGraph from bsp_dask.workflow, or build it inside the node."
        )
    return (_AbsentSaver, ()) if isinstance(value, InMemorySaver) else NotImplemented
