"""The values that pass between callers, nodes and checkpoints, and the errors."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from bsp_dask.errors import NotConverged, ProgramError

START, END = "__start__", "__end__"

Values = dict[str, Any]
Targets = TypeVar("Targets")  # `Command[Literal["a", "b"]]` tells a diagram where a node may go
# A task's index in its superstep. In a subgraph: its parent's path, the subgraph's step, its index.
TaskPath = tuple[int, ...]
# Of a finished task: its node, its update, and where it says to go besides its edges.
TaskResult = tuple[str, Values | None, Any]


class InvalidUpdateError(ProgramError):
    """A write that the state cannot take."""


class GraphRecursionError(NotConverged):
    """A workflow reached its `recursion_limit`."""


@dataclass(frozen=True)
class Send:
    """A task for the next superstep: `node`, called with `arg` in place of the state."""

    node: str
    arg: Any


@dataclass(frozen=True, kw_only=True)
class Command(Generic[Targets]):
    """From a node, an `update` and where to `goto`. From a caller, the answer to an interrupt."""

    update: Values | None = None
    goto: Any = ()
    resume: Any = ...


@dataclass(frozen=True)
class Interrupt:
    """A question that a node is waiting on."""

    value: Any
    id: str


@dataclass(frozen=True)
class Stage:
    """The state at a barrier, and the tasks of the next superstep."""

    values: Values
    step: int
    targets: list[str | Send]
    joins: dict[str, set[str]] = field(default_factory=dict)  # the finished starts of each join
    # If one task alone led here: its node, and how many of the last targets its routers chose.
    last: tuple[str, int] | None = None

    @cached_property
    def tasks(self) -> list[str | Send]:
        """In the order in which their writes apply: nodes by name, then Sends as they were sent."""
        names = {target for target in self.targets if isinstance(target, str)} - {END}
        return [*sorted(names), *(target for target in self.targets if isinstance(target, Send))]


def node_of(task: str | Send) -> str:
    return task.node if isinstance(task, Send) else task


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
