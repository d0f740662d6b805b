"""Meeting LangChain's and LangGraph's objects. Neither library is imported unless it is loaded."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NoReturn

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.types import Values, from_langgraph

_TASK_ID = "__pregel_task_id"


def config_variable() -> ContextVar[Any] | None:
    """Where LangChain's models and tools look for the config that they were not given."""
    module = sys.modules.get("langchain_core.runnables.config")
    return getattr(module, "var_child_runnable_config", None)


def load_langchain() -> None:
    """For a node that imports its model only as it runs, which is too late to set the config."""
    with suppress(ImportError):
        import langchain_core.runnables.config  # noqa: F401


def ambient_config() -> Values:
    variable = config_variable()
    return (variable and variable.get()) or {}


def tool_call_id() -> str | None:
    return ambient_config().get("metadata", {}).get("lc_tool_call_id")


def is_loaded_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional library, without importing that."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_runnable(action: Any) -> bool:
    return is_loaded_instance(action, "langchain_core.runnables.base", "Runnable")


def is_tool_node(action: Any) -> bool:
    return from_langgraph(action, "ToolNode")


def is_langgraph_task(configurable: Mapping[str, Any]) -> bool:
    return bool(configurable.get(_TASK_ID))


class _ForeignInterrupt(BaseException):
    """Passes the `except Exception` of a ToolNode, which would hand a refusal to the model."""


class _NoScratchpad:
    """Stands where LangGraph's `interrupt` looks for its answers."""

    def interrupt_counter(self, *_: Any) -> NoReturn:
        raise _ForeignInterrupt

    get_null_resume = interrupt_counter  # which a node of an inner graph calls instead


def _no_state() -> NoReturn:
    raise ProgramError(
        "Sending a list of tool calls to a ToolNode is not supported. Lead to it with an edge, or "
        "send it {'messages': [message]}."
    )


# With a task id, even an empty one, a graph of LangGraph's raises where it would otherwise return
# half done, and the node that called it would carry on without an approval.
_HOOKS = {
    _TASK_ID: "",
    "__pregel_checkpointer": None,
    "__pregel_read_state": _no_state,
    "__pregel_scratchpad": _NoScratchpad(),
}


def hooks(runtime: Any) -> Values:
    """The keys of `configurable` that LangGraph's ToolNode, functions and graphs read."""
    return {**_HOOKS, "__pregel_runtime": runtime} if "langgraph" in sys.modules else {}


def refuse_langgraph_signal(error: BaseException) -> None:
    if isinstance(error, _ForeignInterrupt):
        raise ProgramError(
            "LangGraph's interrupt() is not supported in this workflow. Import interrupt from "
            "bsp_dask.workflow."
        ) from error
    if from_langgraph(error, "GraphBubbleUp"):
        raise ProgramError(
            f"LangGraph's {type(error).__name__} is not supported in this workflow. Import "
            "StateGraph and interrupt from bsp_dask.workflow for inner graphs too."
        ) from error


def refuse_quoted_commands(result: Any) -> None:
    """A ToolNode knows only LangGraph's Command. It would hand ours to the model as text."""
    for update in result if isinstance(result, list) else [result]:
        for messages in update.values() if isinstance(update, dict) else ():
            for message in messages:
                if str(message.content).startswith("Command(update="):
                    raise ProgramError(
                        f"The tool {message.name!r} returned bsp_dask's Command, which is not "
                        "supported in a ToolNode. In tools, use langgraph.types.Command."
                    )
