"""The values that pass between callers, nodes and checkpoints, and the errors."""

from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from bsp_dask.errors import NotConverged, ProgramError

START, END = "__start__", "__end__"

Values = dict[str, Any]
Targets = TypeVar("Targets")  # `Command[Literal["a", "b"]]` tells a diagram where a node may go
# A task's index in its superstep. In a subgraph: its parent's path, the subgraph's step, its index.
TaskPath = tuple[int, ...]
# What has happened to tasks since the last barrier, by the kind of record and the task.
Journal = dict[tuple[str, TaskPath], Any]
# A task's writes. If it writes a key several times, they are a list of dicts of one key each.
Update = Values | list[Values] | None
# Of a finished task: its node, its update, and where it says to go besides its edges.
TaskResult = tuple[str, Any, Any]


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
    graph: InitVar[str | None] = None

    PARENT: ClassVar[str] = "__parent__"

    def __post_init__(self, graph: str | None) -> None:
        if graph is not None:
            raise ProgramError(
                "Command(graph=Command.PARENT) is not supported. Write the choice to a key that "
                "the parent shares, and give the parent a router."
            )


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


def plain(name: Any) -> Any:
    """A node's name as a `str`, if it is of a subclass such as an enum."""
    return str.__str__(name) if isinstance(name, str) else name


def from_langgraph(value: Any, name: str) -> bool:
    """Whether this is an instance of LangGraph's class of that name."""
    kinds = type(value).__mro__
    return any(k.__name__ == name and k.__module__.startswith("langgraph.") for k in kinds)


def adopted(value: Any) -> Any:
    """Our Send or Command in place of LangGraph's, and plain names in place of an enum's."""
    if isinstance(value, Send):
        return value if type(value.node) is str else Send(plain(value.node), value.arg)
    if from_langgraph(value, "Send"):
        if getattr(value, "timeout", None):
            raise ProgramError("Send(timeout=) is not supported. Use add_node(..., timeout=).")
        return Send(plain(value.node), value.arg)
    if from_langgraph(value, "Command"):
        resume = ... if value.resume is None else value.resume
        return Command(update=value.update, goto=value.goto, resume=resume, graph=value.graph)
    return plain(value)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
