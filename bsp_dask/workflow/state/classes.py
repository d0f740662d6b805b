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

_FIELDS_SET, _PRIVATE = "__pydantic_fields_set__", "__pydantic_private__"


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
    if isinstance(value, Flag):
        state = value.value
    elif isinstance(value, Enum):
        if (state := value.name) not in kind.__members__:
            raise TypeError(f"{value!r} is not a member that {kind.__name__} declares")
    elif isinstance(value, tuple):
        state = dict(zip(kind._fields, value))
    else:
        parts: Any = object.__getstate__(value)  # its `__dict__`, or that and its slots
        state = {}
        for part in parts if isinstance(parts, tuple) else [parts]:
            state |= {k: v for k, v in (part or {}).items() if not _is_derived(kind, k)}
        if is_model(kind):
            state = {name: item for name, item in state.items() if name not in _excluded(kind)}
            # Sorted, so that equal models give equal bytes.
            state[_FIELDS_SET] = sorted(value.model_fields_set - _excluded(kind))
    module, name = kind.__module__, kind.__qualname__
    is_global = getattr(sys.modules.get(module), name, None) is kind
    return [family(kind), module, name, state, is_global]


class Classes:
    """Finds a class by its stored name: among those that `roots` lead to, or else any loaded one.

    A function may define one name many times, and the workflow's own class is meant. But a class
    that was a global of its module is whichever has that name now, since nodes see that one.
    """

    def __init__(self, roots: Iterable[Any] = ()) -> None:
        self._roots = roots
        self._found: dict[tuple[str, str, bool], type] = {}

    def rebuild(self, stored_as: str, module: str, name: str, state: Any, is_global: bool) -> Any:
        if (key := (module, name, is_global)) not in self._found:
            self._found[key] = self._find(*key)
        kind: Any = self._found[key]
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

    def _find(self, module: str, name: str, is_global: bool) -> type:
        namesakes = [kind for kind in self._declared if kind.__qualname__ == name]
        # A file's classes are in `__main__` when it is run, and in its module when it is imported.
        found = (
            (is_global and _named(module, name))
            or [kind for kind in namesakes if kind.__module__ == module]
            or _named(module, name)
            or _defined_last(module, name)
            or [kind for kind in namesakes if "__main__" in (module, kind.__module__)]
        )
        if len(found) > 1:
            raise SnapshotError(
                f"The checkpoint holds an instance of {module}.{name}, and the workflow has "
                "several classes of that name. Define the class once, or give each a name of its "
                "own."
            )
        if not found:
            raise SnapshotError(
                f"The checkpoint holds an instance of {module}.{name}, and this program has not "
                "loaded that class. Import or define it first, or name it in the state's "
                "annotations."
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


def _named(module: str, name: str) -> list[type]:
    """The class that has the name now. No `__getattr__` is called."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = inspect.getattr_static(found, part, None)
    return [found] if _has_name(found, module, name) else []


def _defined_last(module: str, name: str) -> list[type]:
    todo, seen = [object], set()
    while todo:
        if _has_name(kind := todo.pop(), module, name):
            return [kind]
        todo += [child for child in type.__subclasses__(kind) if id(child) not in seen]
        seen.add(id(kind))
    return []


def _has_name(kind: Any, module: str, name: str) -> bool:
    return _is_class(kind) and kind.__qualname__ == name and kind.__module__ == module


def _is_class(value: Any) -> bool:
    return issubclass(type(value), type)  # `isinstance` would wake a lazy proxy


@lru_cache(maxsize=256)
def _members(kind: Any) -> dict[str, Any]:
    return {name: item for base in reversed(kind.__mro__) for name, item in vars(base).items()}


@lru_cache(maxsize=256)
def _excluded(model: Any) -> set[str]:
    """The fields with `exclude=True`, which may be secrets. They come back as their defaults."""
    names = {name for name, field in model.model_fields.items() if field.exclude}
    if required := sorted(name for name in names if model.model_fields[name].is_required()):
        raise TypeError(f"{model.__name__}.{required[0]} has exclude=True, so it needs a default")
    return names


def _is_derived(kind: type, name: str) -> bool:
    return name == "__orig_class__" or type(_members(kind).get(name)) is cached_property


def _instance(kind: Any, state: dict[str, Any]) -> Any:
    """A field or private attribute that the class has gained takes its default."""
    instance, model = object.__new__(kind), is_model(kind)
    fields = kind.model_fields if model else getattr(kind, "__pydantic_fields__", {})
    for name in fields.keys() - state.keys():
        if fields[name].is_required():
            raise KeyError(name)
        state[name] = fields[name].get_default(call_default_factory=True)
    if model:
        state[_FIELDS_SET] = set(state[_FIELDS_SET])
        for name in kind.__private_attributes__.keys() - (state[_PRIVATE] or {}).keys():
            state[_PRIVATE] = _private_default(kind, name) | (state[_PRIVATE] or {})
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


def _private_default(model: Any, name: str) -> dict[str, Any]:
    attribute = model.__private_attributes__[name]
    if attribute.default_factory:
        return {name: attribute.default_factory()}
    unset = attribute.default is sys.modules["pydantic_core"].PydanticUndefined
    return {} if unset else {name: attribute.get_default()}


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
