"""The class that declares a state: its keys, what a node is given, and what it may give back."""

import inspect
from collections import defaultdict
from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import is_dataclass
from typing import Any, get_type_hints

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.state.channels import channel_of
from bsp_dask.workflow.state.classes import is_model
from bsp_dask.workflow.state.copying import copied
from bsp_dask.workflow.types import InvalidUpdateError, TaskResult, Values


class Schema:
    """A TypedDict, a dataclass or a Pydantic model. The values are always held as a dict."""

    def __init__(self, schema: type) -> None:
        hints = get_type_hints(schema, include_extras=True) if isinstance(schema, type) else {}
        if not hints:
            raise ProgramError(
                "Declare the state as a TypedDict, a dataclass or a Pydantic model with some keys, "
                f"not {schema!r}."
            )
        self.kind = schema
        self.channels = {key: channel_of(key, hint) for key, hint in hints.items()}

    def including(self, others: Iterable["Schema"]) -> "Schema":
        """With the keys of other schemas too. A plain key agrees with any earlier reducer."""
        merged = copy(self)
        merged.channels = dict(self.channels)
        for other in others:
            for key, channel in other.channels.items():
                first = merged.channels.setdefault(key, channel)
                if not _same_reducer(first, channel):
                    raise ProgramError(
                        f"{other.kind.__name__} gives {key!r} another reducer than the state does. "
                        "Annotate the key alike in both."
                    )
        return merged

    def pick(self, values: Values) -> Values:
        return {key: values[key] for key in self.channels if key in values}

    def take(self, given: Any) -> Values:
        """A subgraph's input: the keys that it declares, from a dict or an instance."""
        return self.pick(given) if isinstance(given, dict) else _attributes(given, self.channels)

    def view(self, values: Values) -> Any:
        """What a node or a router is given. The class fills in its defaults, and validates."""
        if is_dataclass(self.kind) or is_model(self.kind):
            return self.kind(**copied(self.pick(values)))  # a validator may change its arguments
        return self.pick(values)

    def fold(self, values: Values, results: Iterable[TaskResult]) -> Values:
        """New values, from each node's update in order. `values` is left as it was."""
        values = self.pick(values)
        for key in self.channels.keys() - values.keys():
            values.update((key, first) for first in self.channels[key].start())
        writers = defaultdict(list)
        for result in results:
            for key in result[1] or ():
                writers[key].append(result)
        for key in filter(self.channels.__contains__, writers):
            values[key] = self.channels[key].fold(key, values, writers[key])
        return self.pick(values)


def as_update(result: Any, keys: Collection[str], writer: str) -> Values | None:
    """A node's result or an input, as a dict of writes. `writer` is named in errors."""
    if not isinstance(result, dict | None):
        annotated = any(map(inspect.get_annotations, type(result).__mro__))
        if not (annotated and any(hasattr(result, key) for key in keys)):
            raise InvalidUpdateError(
                f"{writer} gave a value of type {type(result).__name__}. Give a dict of the keys "
                "to write, an instance of the state's class, or None."
            )
        return _attributes(result, keys)
    for key in result or ():
        if key not in keys:
            raise InvalidUpdateError(
                f"{writer} wrote {key!r}, which the state does not declare. Add it to the "
                f"TypedDict or class, or write one of {list(keys)}."
            )
    return result


def _same_reducer(first: Any, later: Any) -> bool:
    """Lambdas cannot be compared, so as in LangGraph they are taken to agree."""
    old, new = (getattr(channel, "operator", None) for channel in (first, later))
    names = [getattr(reducer, "__name__", "") for reducer in (old, new)]
    return new is None or old == new or (old is not None and "<lambda>" in names)


def _attributes(instance: Any, keys: Collection[str]) -> Values:
    """An instance writes each key that it has, except a Pydantic default of None that is unset."""
    kind = type(instance)
    update = {key: getattr(instance, key) for key in keys if hasattr(instance, key)}
    for key, field in kind.model_fields.items() if is_model(kind) else ():
        unset = field.default is None and key not in instance.model_fields_set
        if unset and update.get(key) is None:
            update.pop(key, None)
    return update
