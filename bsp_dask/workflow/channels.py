"""How one key of a state starts, and how it takes a superstep's writes."""

import collections.abc as abc
import inspect
import operator
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any, NamedTuple, NotRequired, Required, get_args, get_origin

from bsp_dask.errors import ProgramError
from bsp_dask.workflow import messages
from bsp_dask.workflow.copying import copied
from bsp_dask.workflow.types import InvalidUpdateError, Values

# These copy their left side at every write, which would make a fan-in quadratic.
_IN_PLACE = [(operator.add, operator.iadd), (operator.or_, operator.ior)]
_CONCRETE: dict[Any, type] = {
    **dict.fromkeys([abc.Sequence, abc.MutableSequence], list),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
    **dict.fromkeys([abc.Mapping, abc.MutableMapping], dict),
}
_OVERWRITE = "__overwrite__"


class SeededWrites(dict[str, Any]):
    """A task's writes in the journal. `seed` fixes the ids that its new messages get."""

    def __init__(self, writes: Values, seed: str) -> None:
        super().__init__(writes)
        self.seed = seed


class Write(NamedTuple):
    node: str
    value: Any
    seed: str | None  # None for an input or an edit, which is folded once


@dataclass(frozen=True)
class Overwrite:
    """A write that replaces a key's value, without its reducer."""

    value: Any


@dataclass(frozen=True)
class LastValue:
    """A key that keeps its last value, and takes one write a superstep."""

    typ: Any = Any

    def start(self) -> list[Any]:
        return []

    def fold(self, key: str, values: Values, writes: Sequence[Write]) -> Any:
        if len(writes) > 1:
            raise InvalidUpdateError(
                f"{writes[0].node!r} and {writes[1].node!r} both wrote {key!r} in one superstep. "
                f"Write it once, or give it a reducer: `{key}: Annotated[list, operator.add]`."
            )
        return writes[0].value


@dataclass(frozen=True)
class BinaryOperatorAggregate:
    """A key that starts as `typ()`, or else as its first write, and folds with `operator`."""

    typ: Any
    operator: Callable[[Any, Any], Any]

    def start(self) -> list[Any]:
        """The first value in a list, which is empty if the type cannot be called."""
        kind = _unwrapped(self.typ)[0]
        kind = get_origin(kind) or kind
        with suppress(Exception):
            return [_CONCRETE.get(kind, kind)()]
        return []

    def fold(self, key: str, values: Values, writes: Sequence[Write]) -> Any:
        replacements = [value for write in writes for value in _replacement(write.value)]
        if len(replacements) > 1:
            raise InvalidUpdateError(f"{key!r} got two Overwrites in one superstep. Give it one.")
        if replacements:
            return copied(replacements[0])
        first, rest = (values[key], writes) if key in values else (writes[0].value, writes[1:])
        try:
            return self._reduce(first, rest)
        except Exception as error:
            error.add_note(f"Raised by the reducer of {key!r}.")
            raise

    def _reduce(self, first: Any, writes: Sequence[Write]) -> Any:
        items = [write.value for write in writes]
        if {type(first), *map(type, items)} in ({list}, {dict}, {set}):
            for plain, in_place in _IN_PLACE:
                if self.operator is plain:
                    return reduce(in_place, items, first.copy())
        # A user's reducer may change its arguments, and the same writes may be folded again.
        with closing(_seeded(writes)) as copies:
            if self.operator is messages.add_messages:
                messages.identify(write.value for write in writes if not write.seed)
                return messages.merge(first, copies)
            return reduce(self.operator, copies, copied(first))


Channel = LastValue | BinaryOperatorAggregate


def channel_of(key: str, hint: Any) -> Channel:
    """What a key's annotation asks for. The rules are LangGraph's, and so may the objects be."""
    _refuse_managed(key, hint)
    kind, notes = _unwrapped(hint)
    for note in notes:
        if _is_named(note, "LastValue"):
            return LastValue(kind)
        if _is_named(note, "BinaryOperatorAggregate") and not callable(note):
            return _aggregate(key, note.typ, note.operator)
        if _extends(note, "BaseChannel") or note is BinaryOperatorAggregate:
            raise ProgramError(
                f"The channel {_class_of(note).__name__} of {key!r} is not supported. Use a plain "
                "key, Annotated[type, reducer], or BinaryOperatorAggregate(type, reducer)."
            )
    if notes and callable(notes[-1]):
        return _aggregate(key, kind, notes[-1])
    if any(callable(note) and _takes_two(note) for note in notes):
        raise ProgramError(
            f"The reducer of {key!r} is not the last item of its Annotated[...], where LangGraph "
            "would ignore it. Move it to the end."
        )
    return LastValue(kind)


def _aggregate(key: str, kind: Any, reducer: Callable[..., Any]) -> BinaryOperatorAggregate:
    if not _takes_two(reducer):
        raise ProgramError(f"The reducer of {key!r} must take two arguments, (old, new).")
    return BinaryOperatorAggregate(kind, messages.adopt(reducer))


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        with suppress(ValueError):  # some built-ins, such as `max`, have no signature
            inspect.signature(function).bind(0, 1)
    except TypeError:
        return False
    return True


def _unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """A type, and the notes that `Annotated` adds to it."""
    notes: list[Any] = []
    while get_origin(hint) in (Annotated, Required, NotRequired):
        hint, *inner = get_args(hint)
        notes = inner + notes
    return hint, notes


def _refuse_managed(key: str, hint: Any) -> None:
    for part in get_args(hint):
        if _extends(part, "ManagedValue"):
            raise ProgramError(
                f"{key!r} is a managed value ({_class_of(part).__name__}), which is not supported. "
                "Count the steps in a key of your own, or catch GraphRecursionError."
            )
        _refuse_managed(key, part)


def _class_of(note: Any) -> type:
    note = get_origin(note) or note
    return note if isinstance(note, type) else type(note)


def _is_named(note: Any, name: str) -> bool:
    """Whether this is our class of that name or LangGraph's, or an instance of either."""
    kind = _class_of(note)
    return kind.__name__ == name and kind.__module__.startswith(("langgraph.", __name__))


def _extends(note: Any, name: str) -> bool:
    return any(_is_named(base, name) for base in _class_of(note).__mro__)


def _replacement(value: Any) -> list[Any]:
    """The value of an `Overwrite`, or of one of its two forms as JSON, in a list."""
    if type(value).__name__ == "Overwrite" and _is_named(value, "Overwrite"):
        return [value.value]
    if isinstance(value, dict):
        if len(value) == 1 and _OVERWRITE in value:
            return [value[_OVERWRITE]]
        if isinstance(tag := value.get("type"), str) and tag == _OVERWRITE and "value" in value:
            return [value["value"]]
    return []


def _seeded(writes: Sequence[Write]) -> Generator[Any, None, None]:
    """A copy of each value. Until the next is taken, new messages get that write's ids."""
    for write in writes:
        with messages.ids_from(write.seed):
            yield copied(write.value)
