"""LangChain's callbacks. Handlers stay in the caller's process, and workers send them events."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle

from bsp_dask.errors import Error, ProgramError
from bsp_dask.workflow.nodes import interop
from bsp_dask.workflow.types import Values

Event = tuple[str, list[Any], Values]  # a handler's method, and its arguments

# The property by which a handler opts out of an event, by the word after "on_".
_IGNORED_BY = {
    **{word: f"ignore_{word}" for word in ("agent", "chain", "llm", "retriever", "retry")},
    **{"chat": "ignore_chat_model", "custom": "ignore_custom_event"},
    **{"stream": "ignore_llm", "tool": "ignore_agent"},
}


def manager(inherited: Any, given: Any, config: Values) -> Any:
    """One manager for these handlers and those that LangChain adds, or None if there are none."""
    if not interop.config_variable() and not (inherited or given):
        return None
    from langchain_core.callbacks import CallbackManager

    interop.load_langchain()
    added = given if isinstance(given, list) else []
    merged = CallbackManager.configure(
        inherited if given is None or given is added else given,
        inheritable_tags=config["tags"],
        inheritable_metadata=config["metadata"],
    )
    for handler in added:
        merged.add_handler(handler)
    return merged if merged.handlers else None


@dataclass
class Span:
    callbacks: Any  # for whatever runs within it
    output: Any = None


@contextmanager
def traced(callbacks: Any, name: str, input: Any, run_id: Any = None) -> Iterator[Span]:
    """Report the block to the handlers as a chain, with the `output` that it sets."""
    if not callbacks:
        yield Span(None)
        return
    run = callbacks.on_chain_start(None, input, run_id, name=name)
    try:
        yield (span := Span(run.get_child()))
    except BaseException as error:
        run.on_chain_error(error)
        raise
    run.on_chain_end(span.output)


def without_handlers(callbacks: Any) -> Any:
    """What a worker is sent of a manager: its tags, its metadata and the id of the parent run."""
    for handler in callbacks.handlers:
        if handler.raise_error:
            raise ProgramError(
                f"{type(handler).__name__} has raise_error=True, which is not supported on "
                "workers: it hears of an event too late to stop it. Make its check in the node."
            )
    bare = callbacks.copy()
    bare.set_handlers([])
    return bare


def is_handler(value: Any) -> bool:
    return interop.is_loaded_instance(value, "langchain_core.callbacks.base", "BaseCallbackHandler")


class Relay:
    """The one handler on a worker."""

    raise_error, run_inline = False, True

    def __init__(self, notify: Callable[[str, Event], None]) -> None:
        self.notify = notify

    def __getattr__(self, name: str) -> Any:
        if name.startswith("on_"):
            return partial(self._send, name)
        return False if name.startswith("ignore_") else object.__getattribute__(self, name)

    def _send(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        named = {name: portable(value) for name, value in kwargs.items()}
        self.notify("callback", (event, [portable(value) for value in args], named))


def relaying(callbacks: Any, notify: Callable[[str, Event], None]) -> AbstractContextManager[None]:
    """Send a manager's events to the driver, whose tracer would otherwise have a twin here."""
    from langsmith import tracing_context

    callbacks.add_handler(Relay(notify))
    return tracing_context(enabled=False)


def deliver(callbacks: Any, event: Event) -> Coroutine[Any, Any, None]:
    from langchain_core.callbacks.manager import CallbackManager, ahandle_event

    name, args, kwargs = event
    ignored_by = _IGNORED_BY.get(name.split("_")[1])
    handlers = CallbackManager.configure(callbacks).handlers  # with those of a `with` block
    return ahandle_event(handlers, name, ignored_by, *args, **kwargs)


def portable(value: Any) -> Any:
    """A copy that the driver can unpickle, or else a description."""
    try:
        return cloudpickle.loads(cloudpickle.dumps(value))
    except Exception:
        is_error = isinstance(value, BaseException)
        return Error(f"{type(value).__name__}: {value}") if is_error else repr(value)
