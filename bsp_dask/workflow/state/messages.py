"""A list of LangChain messages as a key of the state. LangChain is imported on first use."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import count
from typing import Annotated, Any, TypedDict

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.types import InvalidUpdateError

REMOVE_ALL_MESSAGES = "__remove_all__"

# A write is folded for its router, at the barrier and by `get_state`, and its messages must get the
# same ids each time. A user's reducer may call `add_messages`, so they cannot be an argument.
_ids: ContextVar[Iterator[uuid.UUID] | None] = ContextVar("ids", default=None)


def add_messages(left: Any = None, right: Any = None, *, format: str | None = None) -> Any:
    """A reducer that appends messages, and replaces or removes those whose id is already there.

    Strings, `(role, text)` pairs, dicts and chunks become messages, and each gets an id.
    `add_messages(format="langchain-openai")` is a reducer that also converts their content.
    """
    if format not in (None, "langchain-openai"):
        raise ProgramError(f"format is None or 'langchain-openai', not {format!r}.")
    if left is None and right is None:
        return _add_in_openai_format if format else add_messages
    merged = merge(left, [right])
    if not format:
        return merged
    library = _langchain()
    return library.convert_to_messages(library.convert_to_openai_messages(merged))


_add_in_openai_format = partial(add_messages, format="langchain-openai")


class MessagesState(TypedDict):
    messages: Annotated[list[Any], add_messages]


def merge(old: Any, writes: Iterable[Any]) -> list[Any]:
    """`add_messages` for many writes, in linear time."""
    removal = _langchain().RemoveMessage
    merged, places = _messages(old), None
    for write in writes:
        new, removed = _messages(write), set()
        clears = [
            n for n, m in enumerate(new) if isinstance(m, removal) and m.id == REMOVE_ALL_MESSAGES
        ]
        if clears:
            merged, places = new[clears[-1] + 1 :], None
            continue
        places = places or {message.id: n for n, message in enumerate(merged)}
        for message in new:
            if isinstance(message, removal):
                if message.id not in places:
                    raise InvalidUpdateError(
                        f"No message has the id {message.id!r}, so it cannot be removed. Take the "
                        "id from a message in the state."
                    )
                removed.add(message.id)
            elif message.id in places:
                removed.discard(message.id)
                merged[places[message.id]] = message
            else:
                places[message.id] = len(merged)
                merged.append(message)
        if removed:
            merged, places = [message for message in merged if message.id not in removed], None
    return merged


def identify(inputs: Iterable[Any]) -> None:
    """Set the ids of the caller's own messages, so that passing one again does not repeat it."""
    for value in inputs:
        _messages(value)


def adopt(reducer: Any) -> Any:
    """The reducer, or ours in place of LangGraph's `add_messages`, whose ids are random."""
    function, options = reducer, {}
    if isinstance(reducer, partial) and not reducer.args:
        function, options = reducer.func, reducer.keywords
    home, name = (getattr(function, key, "") for key in ("__module__", "__name__"))
    if home not in (__name__, "langgraph.graph.message") or name.lstrip("_") != "add_messages":
        return reducer
    _langchain()  # a checkpoint may hold any kind of message, and only loaded classes are rebuilt
    return add_messages(**options)


@contextmanager
def ids_from(seed: str | None) -> Iterator[None]:
    """Derive the ids of new messages from a seed. Without one they are random."""
    ids = (uuid.uuid5(uuid.NAMESPACE_OID, f"{seed} {n}") for n in count())
    token = _ids.set(ids if seed else None)
    try:
        yield
    finally:
        _ids.reset(token)


def _messages(value: Any) -> list[Any]:
    library, ids = _langchain(), _ids.get() or iter(uuid.uuid4, None)
    converted = library.convert_to_messages(value if isinstance(value, list) else [value])
    whole = [library.message_chunk_to_message(message) for message in converted]
    for message in whole:
        if message.id is None:
            message.id = str(next(ids))
    return whole


def _langchain() -> Any:
    try:
        from langchain_core.messages import utils
    except ImportError:
        raise ProgramError(
            "add_messages needs LangChain's messages: pip install langchain-core. For a list of "
            "plain values, use Annotated[list, operator.add]."
        ) from None
    return utils
