"""How one key of a state starts, and how it takes a superstep's writes."""

import collections.abc as abc
import inspect
import operator
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.state import messages
from bsp_dask.workflow.state.copying import copied
from bsp_dask.workflow.types import InvalidUpdateError, TaskResult, Values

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

    __slots__ = ("seed",)
    seed: int


def with_seed(writes: Values, seed: int) -> SeededWrites:
    seeded = SeededWrites(writes)
    seeded.seed = seed
    return seeded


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

    def fold(self, key: str, values: Values, writers: Sequence[TaskResult]) -> Any:
        if len(writers) > 1:
            raise InvalidUpdateError(
                f"{writers[0][0]!r} and {writers[1][0]!r} both wrote {key!r} in one superstep. "
                f"Write it once, or give it a reducer: `{key}: Annotated[list, operator.add]`."
            )
        return writers[0][1][key]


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

    def fold(self, key: str, values: Values, writers: Sequence[TaskResult]) -> Any:
        updates = [update for _, update, _ in writers]
        if replacements := _replacements([update[key] for update in updates]):
            if len(replacements) > 1:
                raise InvalidUpdateError(f"{key!r} got two Overwrites in one superstep. Give one.")
            return copied(replacements[0])
        first = values[key] if key in values else updates.pop(0)[key]
        try:
            return self._reduce(key, first, updates)
        except Exception as error:
            error.add_note(f"Raised by the reducer of {key!r}.")
            raise

    def _reduce(self, key: str, first: Any, updates: list[Values]) -> Any:
        items = [update[key] for update in updates]
        if {type(first), *map(type, items)} in ({list}, {dict}, {set}):
            for plain, in_place in _IN_PLACE:
                if self.operator is plain:
                    return reduce(in_place, items, first.copy())
        # A user's reducer may change its arguments, and the same writes may be folded again.
        with closing(_copies(key, updates)) as copies:
            if self.operator is messages.add_messages:
                messages.identify(u[key] for u in updates if not isinstance(u, SeededWrites))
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


def _replacements(items: list[Any]) -> list[Any]:
    """The values of the items that are an `Overwrite`, or one of its two forms as JSON."""
    found = []
    for item in items:
        if isinstance(item, dict):
            tag = item.get("type")
            if len(item) == 1 and _OVERWRITE in item:
                found.append(item[_OVERWRITE])
            elif isinstance(tag, str) and tag == _OVERWRITE and "value" in item:
                found.append(item["value"])
        elif type(item).__name__ == "Overwrite" and _is_named(item, "Overwrite"):
            found.append(item.value)
    return found


def _copies(key: str, updates: list[Values]) -> Generator[Any, None, None]:
    """A copy of each write. Until the next is taken, new messages get the ids of its seed.

    An input or an edit has no seed, and needs none: it is folded once.
    """
    for update in updates:
        seed = f"{update.seed} {key}" if isinstance(update, SeededWrites) else None
        with messages.ids_from(seed):
            yield copied(update[key])
