"""A user's function or Runnable, and what it is called with."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import is_dataclass
from typing import Any, get_type_hints

from bsp_dask.workflow.nodes import callbacks, interop
from bsp_dask.workflow.nodes.task import Task, current
from bsp_dask.workflow.state.classes import is_model

# The parameters that LangGraph fills in by name. A graph that was given no store passes None.
_INJECTED: dict[str, Callable[[Task], Any]] = {
    "config": Task.config,
    "previous": lambda task: None,
    "runtime": Task.runtime,
    "store": lambda task: None,
    "writer": lambda task: task.write,
}


class Action:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.runnable = interop.is_runnable(function)
        self.runs_tools = interop.is_tool_node(function)
        self.injected = [
            parameter.name
            for parameter in _parameters(function)[1:]
            if parameter.name in _INJECTED
            and (parameter.name == "config" or _has_no_value(parameter))
        ]

    def call(self, task: Task, arg: Any, name: str) -> Any:
        """Call it as `task`, in a context of its own. Callback handlers are told of `name`."""
        task.runs_tools = self.runs_tools
        if not (manager := task.settings.config["callbacks"]):
            return self._call(task, arg)
        manager = manager.copy()
        manager.add_metadata(task.config()["metadata"])
        relay = callbacks.relaying(manager, task.notify) if task.settings.relayed else nullcontext()
        with relay, callbacks.traced(manager, name, arg) as span:
            task.callbacks = span.callbacks
            span.output = self._call(task, arg)
        return span.output

    def _call(self, task: Task, arg: Any) -> Any:
        current.set(task)
        if variable := interop.config_variable():
            variable.set(task.config())
        try:
            if self.runnable:
                method = "ainvoke" if task.settings.asynchronous else "invoke"
                result = getattr(self.function, method)(arg, task.config())
            elif self.injected:
                result = self.function(arg, **{n: _INJECTED[n](task) for n in self.injected})
            else:
                result = self.function(arg)
            result = task.resolve(result)
        except BaseException as error:
            interop.refuse_langgraph_signal(error)
            raise
        if self.runs_tools:
            interop.refuse_quoted_commands(result)
        return result


def name_of(function: Any) -> str:
    if interop.is_runnable(function):
        return str(function.get_name())
    return getattr(function, "__name__", None) or getattr(function, "name", type(function).__name__)


def authors(function: Any) -> list[Any]:
    """The user's functions, which a partial, a RunnableLambda or a ToolNode may wrap."""
    if interop.is_tool_node(function):
        return [author for tool in function.tools_by_name.values() for author in authors(tool)]
    wrapped = (getattr(function, name, None) for name in ("func", "afunc", "coroutine"))
    return [*filter(callable, wrapped)] or [function]


def input_class(function: Any) -> type | None:
    """The class that the first parameter is annotated with, if it could declare a state."""
    annotated = function if inspect.isroutine(function) else type(function).__call__
    with suppress(NameError, TypeError, IndexError):  # LangGraph, too, passes over these
        kind = get_type_hints(annotated).get(_parameters(function)[0].name)
        record = isinstance(kind, type) and (
            issubclass(kind, dict) or is_dataclass(kind) or is_model(kind)
        )
        if record and get_type_hints(kind):
            return kind
    return None


def _parameters(function: Any) -> list[inspect.Parameter]:
    with suppress(ValueError, TypeError):  # some built-ins have no signature
        return list(inspect.signature(function).parameters.values())
    return []


def _has_no_value(parameter: inspect.Parameter) -> bool:
    """A default such as that of `partial(save, store=bucket)` is the user's own."""
    return parameter.default is None or parameter.default is parameter.empty
