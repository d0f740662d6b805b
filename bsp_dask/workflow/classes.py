"""A program's own enums, dataclasses, Pydantic models and named tuples in a checkpoint.

A file gives a class's name and an instance's attributes. The name only selects among the classes
that this process already has, so it imports nothing. The attributes are put into an empty instance,
so no constructor or validator runs on them.
"""

import dataclasses
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, Flag
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any, get_args, get_origin, get_type_hints

from bsp_dask.errors import SnapshotError

_FIELDS_SET = "__pydantic_fields_set__"


def is_model(kind: Any) -> bool:
    """Whether this is a Pydantic model. If Pydantic is not loaded, nothing can be."""
    pydantic = sys.modules.get("pydantic.main")
    return issubclass(kind, getattr(pydantic, "BaseModel", ()))


@lru_cache(maxsize=256)
def family(kind: Any) -> str | None:
    """How instances of a class are stored, if they can be. Files hold these words."""
    if issubclass(kind, Enum):
        return "enum"
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return "named tuple"
    if kind.__new__ is not object.__new__:
        return None  # it may hold more than its attributes
    if is_model(kind):
        return "model"
    return "dataclass" if dataclasses.is_dataclass(kind) else None


def take_apart(value: Any) -> list[Any]:
    """The arguments of `Classes.rebuild`."""
    kind: Any = type(value)
    state: Any
    if isinstance(value, Enum):
        state = value.value if isinstance(value, Flag) else value.name
    elif isinstance(value, tuple):
        state = dict(zip(kind._fields, value))
    else:
        parts: Any = object.__getstate__(value)  # its `__dict__`, or that and its slots
        state = {}
        for part in parts if isinstance(parts, tuple) else [parts]:
            state |= {k: v for k, v in (part or {}).items() if not _is_derived(kind, k)}
        if is_model(kind):
            state[_FIELDS_SET] = sorted(value.model_fields_set)  # equal models give equal bytes
    return [family(kind), kind.__module__, kind.__qualname__, state]


class Classes:
    """Finds a class by its stored name: among those that `roots` lead to, or else any loaded one.

    A notebook or a function may define one name many times, and the workflow's own class is meant.
    """

    def __init__(self, roots: Iterable[Any] = ()) -> None:
        self._roots = roots
        self._found: dict[tuple[str, str], type] = {}

    def rebuild(self, stored_as: str, module: str, name: str, state: Any) -> Any:
        if (module, name) not in self._found:
            self._found[module, name] = self._find(module, name)
        kind: Any = self._found[module, name]
        try:
            if not stored_as or family(kind) != stored_as:
                raise TypeError(f"it is no {stored_as}")
            if stored_as == "enum":
                return kind(state) if issubclass(kind, Flag) else kind.__members__[state]
            if stored_as == "named tuple":
                items = kind._field_defaults | state
                return tuple.__new__(kind, [items[name] for name in kind._fields])
            return _instance(kind, state)
        except (KeyError, TypeError, ValueError) as error:
            raise SnapshotError(
                f"The {stored_as} {module}.{name} has changed since the checkpoint was saved "
                f"({error!r}). Keep its kind and members, and give a new field a default."
            ) from None

    def _find(self, module: str, name: str) -> type:
        namesakes = [kind for kind in self._declared if kind.__qualname__ == name]
        # A file's classes are in `__main__` when it is run, and in its module when it is imported.
        found = (
            [kind for kind in namesakes if kind.__module__ == module]
            or _loaded(module, name)
            or [kind for kind in namesakes if "__main__" in (module, kind.__module__)]
        )
        if len(found) > 1:
            raise SnapshotError(
                f"The checkpoint holds a {module}.{name}, and the workflow has several classes "
                "of that name. Define the class once, or give each a name of its own."
            )
        if not found:
            raise SnapshotError(
                f"The checkpoint holds a {module}.{name}, and this program has not loaded that "
                "class. Import or define it first, or name it in the state's annotations."
            )
        return found[0]

    @cached_property
    def _declared(self) -> list[type]:
        seen: dict[int, Any] = {}
        todo = list(self._roots)
        while todo:
            if id(hint := todo.pop()) not in seen:
                seen[id(hint)] = hint
                todo += _mentioned(hint)
        return [hint for hint in seen.values() if _is_class(hint) and family(hint)]


def _mentioned(hint: Any) -> Iterator[Any]:
    """The parts of an annotation, the fields of a class, or the classes in a function's closure."""
    if inspect.isfunction(hint):
        for cell in hint.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                yield from filter(_is_class, [cell.cell_contents])
    elif not _is_class(hint):
        yield from (get_origin(hint), getattr(hint, "__value__", None), *get_args(hint))
    elif is_model(hint):
        yield from (field.annotation for field in hint.model_fields.values())
    else:
        with suppress(Exception):  # a name that only a type checker can resolve
            yield from get_type_hints(hint).values()


def _loaded(module: str, name: str) -> list[type]:
    """The class that has the name now, or else the one defined last. No `__getattr__` is called."""

    def matches(kind: Any) -> bool:
        return _is_class(kind) and kind.__qualname__ == name and kind.__module__ == module

    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = inspect.getattr_static(found, part, None)
    if matches(found):
        return [found]
    todo, seen = [object], set()
    while todo:
        if matches(kind := todo.pop()):
            return [kind]
        todo += [child for child in type.__subclasses__(kind) if id(child) not in seen]
        seen.add(id(kind))
    return []


def _is_class(value: Any) -> bool:
    return issubclass(type(value), type)  # `isinstance` would wake a lazy proxy


@lru_cache(maxsize=256)
def _members(kind: Any) -> dict[str, Any]:
    return {name: item for base in reversed(kind.__mro__) for name, item in vars(base).items()}


def _is_derived(kind: type, name: str) -> bool:
    return name == "__orig_class__" or type(_members(kind).get(name)) is cached_property


def _instance(kind: Any, state: dict[str, Any]) -> Any:
    """A field that the class has gained takes its default."""
    instance, model = object.__new__(kind), is_model(kind)
    fields = kind.model_fields if model else getattr(kind, "__pydantic_fields__", {})
    for name in fields.keys() - state.keys():
        if fields[name].is_required():
            raise KeyError(name)
        state[name] = fields[name].get_default(call_default_factory=True)
    if model:
        state[_FIELDS_SET] = set(state[_FIELDS_SET])
    else:
        state |= {
            field.name: _default(field)
            for field in dataclasses.fields(kind)
            if field.init and field.name not in state and not _is_computed(kind, field.name)
        }
    for name, value in state.items():
        if isinstance(slot := _members(kind).get(name), MemberDescriptorType):
            slot.__set__(instance, value)
        elif name in fields if model else hasattr(instance, "__dict__"):
            vars(instance)[name] = value
    return instance


def _is_computed(kind: type, name: str) -> bool:
    """Whether a field is a property or the like, which keeps its value under another name."""
    member = _members(kind).get(name)
    return hasattr(member, "__set__") and not isinstance(member, MemberDescriptorType)


def _default(field: Any) -> Any:
    missing = type(dataclasses.MISSING)  # cloudpickle makes copies of the one instance
    if not isinstance(field.default_factory, missing):
        return field.default_factory()
    if isinstance(field.default, missing):
        raise KeyError(field.name)
    return field.default
