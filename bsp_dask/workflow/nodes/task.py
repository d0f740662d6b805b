"""One attempt at a node or a router, and what the user's code can reach from inside it."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from types import CoroutineType
from typing import Any, Generic, TypeVar

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.nodes import interop
from bsp_dask.workflow.nodes.concurrency import Stop, shared_loop
from bsp_dask.workflow.state.copying import copied
from bsp_dask.workflow.types import Journal, TaskPath, Values
from bsp_dask.workflow.unsupported import refuse_arguments

Context = TypeVar("Context")

# Where a node's config holds its task, for graphs that are called on threads of the node's own.
TASK_KEY = "__bsp_task"
# LangGraph's `interrupt` and `get_stream_writer` take no task as an argument, so they find it here.
current: ContextVar[Task | None] = ContextVar("task", default=None)


@dataclass(frozen=True)
class Settings:
    """What the tasks of one call of a graph have in common."""

    config: Values
    context: Any = None
    saved: bool = False  # whether a checkpointer keeps their progress
    asynchronous: bool = False  # whether the call was `ainvoke` or `astream`
    streaming: bool = False  # whether it was `stream` or `astream`
    # The loop of whoever awaits the call, if here. Their sessions and locks work on no other.
    loop: asyncio.AbstractEventLoop | None = None
    depth: int = 0  # of the shared loop that is used otherwise
    relayed: bool = False  # whether callbacks must be sent to the driver
    langchain: bool = False  # whether a worker must load LangChain, to give it the config

    def __setstate__(self, state: Values) -> None:
        vars(self).update(state)
        if self.langchain:
            interop.load_langchain()

    def event_loop(self) -> asyncio.AbstractEventLoop:
        return self.loop or shared_loop(self.depth)


@dataclass(slots=True)
class Runtime(Generic[Context]):
    """What a parameter called `runtime` receives. There is no store and no server."""

    context: Context
    stream_writer: Callable[[Any], None]
    store: None = None
    previous: None = None
    execution_info: None = None
    server_info: None = None


class Paused(BaseException):
    """Carries questions out of a node, past its `except Exception`. A breakpoint has none."""

    def __init__(self, questions: dict[TaskPath, Any]) -> None:
        super().__init__(questions)
        self.questions = questions  # by the path, within the task, at which the answer is expected


@dataclass(slots=True, eq=False)
class Task:
    settings: Settings
    stop: Stop
    send: Callable[[str, TaskPath, Any], None]  # a notice, to the driver
    path: TaskPath = ()
    node: str = ""
    step: int = 0
    # What earlier runs of the task recorded, by paths within it.
    journal: Journal | None = None
    calls: Any = None  # the `InnerCalls` of a node
    callbacks: Any = None
    runs_tools: bool = False
    _answers: dict[TaskPath, Iterator[Any]] = field(default_factory=dict)

    def again(self) -> Task:
        """The next attempt, whose interrupts take their answers from the first again."""
        return replace(self, calls=self.calls and self.calls.for_retry(), _answers={})

    def config(self) -> Values:
        run, runtime = self.settings.config, self.runtime()
        return run | {
            "callbacks": self.callbacks,
            "configurable": {**run["configurable"], **interop.hooks(runtime), TASK_KEY: self},
            "metadata": {
                **run["metadata"],
                "langgraph_node": self.node,
                "langgraph_step": self.step,
            },
        }

    def runtime(self) -> Runtime[Any]:
        return Runtime(self.settings.context, self.write)

    def notify(self, kind: str, value: Any) -> None:
        self.send(kind, self.path, value)

    def write(self, chunk: Any) -> None:
        self.notify("custom", chunk)

    def resolve(self, result: Any) -> Any:
        """A function's result. If that is a coroutine, run it on the event loop and wait for it."""
        if isinstance(result, CoroutineType):
            return self.stop.run(result, self.settings.event_loop())
        return result

    def tool_call(self) -> str | None:
        """A ToolNode's calls run at once. With answers taken in turn, one could get another's."""
        return interop.tool_call_id() if self.runs_tools else None

    def ask(self, question: Any) -> Any:
        path = (-1 - digest(call),) if (call := self.tool_call()) else ()
        answers = copied((self.journal or {}).get(("answers", path), ()))
        try:
            return next(self._answers.setdefault(path, iter(answers)))
        except StopIteration:
            raise Paused({path: question}) from None


def driver_task(settings: Settings, stop: Stop, send: Callable[..., None]) -> Task:
    """The pattern for the tasks that routers run as."""
    return Task(replace(settings, saved=False), stop, send)


def digest(value: Any) -> int:
    return zlib.crc32(ascii(value).encode())


def interrupt(value: Any, **others: Any) -> Any:
    """Pause with a question. `Command(resume=answer)` reruns the node, and this returns it."""
    refuse_arguments("interrupt", others)
    return _running("interrupt").ask(value)


def get_stream_writer() -> Callable[[Any], None]:
    """A function that passes a value to a caller who streams in `custom` mode."""
    return _running("get_stream_writer").write


def get_config() -> Values:
    """What a node's parameter `config` would receive."""
    return _running("get_config").config()


def get_runtime(context_schema: type | None = None) -> Runtime[Any]:
    """What a node's parameter `runtime` would receive. The schema is only for the reader."""
    return _running("get_runtime").runtime()


def _running(function: str) -> Task:
    if not (task := current.get()):
        raise ProgramError(f"Call {function}() inside a node of a bsp_dask workflow.")
    return task
