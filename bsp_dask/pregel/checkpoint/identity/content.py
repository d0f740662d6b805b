"""A hash of what a value holds, which is the same in every process.

A value is taken apart as pickle would do it, with three differences. Sets and dicts are sorted.
Arrays and tables count by their values, whatever their layout in memory. The user's functions and
classes count by their code, where pickle would name them. Nothing is ever unpickled.
"""

import copyreg
import hashlib
import logging
import marshal
import sys
from collections import ChainMap, OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping, MappingView
from enum import Enum
from functools import cached_property
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, NoneType
from typing import Any
from weakref import WeakKeyDictionary

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client, Future
from pandas.api.extensions import ExtensionArray

from bsp_dask.errors import ClusterError
from bsp_dask.graph import Graph
from bsp_dask.graph.fingerprint import fingerprint
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.pregel.checkpoint.identity.bytecode import behavior, globals_used
from bsp_dask.pregel.model.program import Program, is_built_in
from bsp_dask.runtime import LOSSES, recovering
from bsp_dask.runtime.shipping import is_library

_SCALARS = {NoneType, bool, int, float, complex, str, bytes}
_MARSHAL = 2  # later versions of the format record which objects are shared
# These count by type alone: their state changes as a process runs, and affects no result.
_IGNORED_STATE = (logging.Logger, Client, WeakKeyDictionary)
# Each process seeds NumPy's global generator afresh, and each of SciPy's distributions holds it.
_GLOBAL_GENERATOR = np.random.random.__self__  # type: ignore[attr-defined]
_DEFINITIONS = (type, FunctionType, CodeType, ModuleType)
_METHODS = (FunctionType, classmethod, staticmethod, property)


class Incomparable(Exception):
    """A value holds something, such as a lock or an open file, whose content cannot be read."""


def digest(value: Any, program: Program | None = None, *, strict: bool = True) -> str:
    """Hash a value. Unless `strict`, a part that is incomparable counts by its type.

    A reference to `program` is not followed. The packages that define it count as the user's code
    even if they are installed.
    """
    try:
        return _Hasher(program, strict).hash(value).hex()[:32]
    except RecursionError:
        raise Incomparable("it is nested too deeply") from None


def attributes(value: Any) -> dict[str, Any]:
    """An object's slots and `__dict__`, without cached properties."""
    state: Any = object.__getstate__(value)
    held, slots = state if isinstance(state, tuple) else (state, {})
    return _uncached(value, held or {}) | slots


class _Hasher:
    def __init__(self, program: Program | None, strict: bool) -> None:
        self.program, self.strict = program, strict
        authors = (kind for kind in type(program).__mro__ if issubclass(kind, Program))
        self.packages = {_package(kind.__module__) for kind in authors} - {"bsp_dask"}
        self.packages.add("__main__")
        # By id, the hashes so far. Each keeps its value alive, so that no id is used twice.
        self.cache: ChainMap[int, tuple[bytes, Any]] = ChainMap()
        # By id, the values being hashed, each with its depth and the number of sets around it.
        self.in_progress: dict[int, tuple[int, int]] = {}

    def hash(self, value: Any) -> bytes:
        if type(value) in _SCALARS:
            return hashlib.sha256(marshal.dumps(value, _MARSHAL)).digest()
        if id(value) in self.in_progress:
            return self._cycle(value)
        if known := self.cache.get(id(value)):
            return known[0]
        self.in_progress[id(value)] = len(self.in_progress), len(self.cache.maps)
        try:
            hashed = self._combined(value)
        except Incomparable:
            if self.strict or isinstance(value, _DEFINITIONS):
                raise
            hashed = self.hash(type(value))
        finally:
            del self.in_progress[id(value)]
        self.cache[id(value)] = hashed, value
        return hashed

    def _cycle(self, value: Any) -> bytes:
        """A reference back to an enclosing value counts by how many levels it goes up."""
        depth, sets = self.in_progress[id(value)]
        if sets < len(self.cache.maps) and not isinstance(value, _DEFINITIONS):
            raise Incomparable("it refers to itself through a set or a dict's key")
        return self.hash(f"cycle of {len(self.in_progress) - depth}")

    def _combined(self, value: Any) -> bytes:
        try:
            kind, *parts = self._parts(value)
        except (Incomparable, RecursionError, MemoryError, ClusterError, *LOSSES):
            raise
        except Exception as error:  # its text may quote a credential
            raise Incomparable(f"its {type(value).__name__} cannot be read as data") from error
        return hashlib.sha256(b"".join(map(self.hash, [kind, *parts]))).digest()

    def _parts(self, value: Any) -> Iterable[Any]:
        """What kind of value it is, and then all that it holds."""
        kind = type(value)
        if kind in (list, tuple):
            return kind.__name__, *_items(value)
        if kind in (dict, MappingProxyType):
            return "dict", *self._entries(value)
        if kind in (set, frozenset):
            return "set", sorted(map(self._key, value))
        if value is self.program:
            return ("the program",)
        if isinstance(value, _IGNORED_STATE) or value is _GLOBAL_GENERATOR:
            return "service", kind
        return self._code(value) or _data(value) or self._object(value)

    def _entries(self, mapping: Mapping[Any, Any]) -> list[Any]:
        pairs = sorted(zip(map(self._key, mapping), mapping.values()), key=lambda pair: pair[0])
        return [[key for key, _ in pairs], [value for _, value in pairs]]

    def _key(self, member: Any) -> bytes:
        """Hash a set's member or a dict's key in a cache of its own, so order cannot matter."""
        if type(member) in _SCALARS:
            return marshal.dumps(member, _MARSHAL)
        self.cache = self.cache.new_child()
        try:
            return self.hash(member)
        finally:
            self.cache = self.cache.parents

    def _is_own(self, module: str) -> bool:
        return _package(module) in self.packages or not is_library(module)

    def _code(self, value: Any) -> Iterable[Any] | None:
        """The parts of a class, a function, a method or a module."""
        match value:
            case type() if self._is_own(value.__module__):
                return "class", value.__name__, type(value), value.__bases__, _body(value)
            case type():
                return "class", _name(value.__module__, value.__qualname__)
            case FunctionType():
                return "function", *self._function(value)
            case CodeType():
                return "code", *behavior(value)
            case ModuleType() if self._is_own(value.__name__):
                return "module", {k: v for k, v in vars(value).items() if not _is_dunder(k)}
            case ModuleType():
                return "module", value.__name__
            case MethodType() if value.__self__ is self.program:
                return "method", value.__name__
            case MethodType():
                return "method", value.__self__, value.__func__
            case classmethod() | staticmethod():
                return type(value), value.__func__
            case property():
                return type(value), value.fget, value.fset, value.fdel
            case cached_property():
                return type(value), value.func
            case _ if _package(type(value).__module__) == "numba" and hasattr(value, "__wrapped__"):
                return "compiled", value.__wrapped__, getattr(value, "targetoptions", None)
        return None

    def _function(self, function: FunctionType) -> Iterator[Any]:
        module = function.__globals__.get("__name__", "__main__")
        if self._is_own(module):
            yield from (function.__code__, globals_used(function, self._is_own))
        else:
            yield _name(module, function.__code__.co_qualname)  # not one that `wraps` copied
            # Ours and the standard library's count by name: their behavior outlasts their code.
            if _package(module) not in ("bsp_dask", *sys.stdlib_module_names):
                yield function.__code__
            if "<" not in function.__code__.co_qualname:  # neither a closure nor a lambda
                return
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # not assigned yet
                yield None

    def _object(self, value: Any) -> Iterable[Any]:
        """The parts of any other object, mostly by the pickle protocol."""
        kind = type(value)
        if isinstance(value, Enum):
            return kind, value.name, value.value
        if isinstance(value, set | frozenset):
            return kind, attributes(value), frozenset(value)
        if isinstance(value, MappingView):
            return kind, [*value]  # type: ignore[misc]
        if is_built_in(kind):
            return kind, _declared(value)
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # a global, such as a C function or one under `lru_cache`
            wrapped = getattr(value, "__wrapped__", None)
            return "global", wrapped or (getattr(value, "__module__", None), reduced)
        make, arguments, state, items, entries = (*reduced, None, None, None)[:5]
        if type(state) is dict:
            state = _uncached(value, state) or None
        ordered = list if isinstance(value, OrderedDict) else dict
        return kind, make, arguments, state, [*(items or ())], ordered(entries or ())


def _items(items: Collection[Any]) -> Iterable[Any]:
    """The parts of a sequence. One of scalars is hashed in one piece, for speed."""
    kinds = {*map(type, items)}
    if kinds <= _SCALARS:
        return None, marshal.dumps([*items], _MARSHAL)
    if len(kinds) == 1 and issubclass(*kinds, np.number):  # type: ignore[call-arg]
        return None, np.array(items)
    return len(items), *items


def _data(value: Any) -> Iterable[Any] | None:
    """The parts of an array, a table, or anything that Dask holds."""
    sparse = sys.modules.get("scipy.sparse")
    match value:
        case np.ma.MaskedArray():
            return "masked", np.ma.getmaskarray(value), value.compressed()
        case np.ndarray() | np.generic():
            extra = getattr(value, "__dict__", None)
            return type(value), str(value.dtype), value.shape, extra, _elements(np.asarray(value))
        case pd.DataFrame():
            return "frame", value.columns, value.index, *(c.array for _, c in value.items())
        case pd.Series():
            return "series", value.name, value.index, value.array
        case pd.Index():
            levels = map(value.get_level_values, range(value.nlevels))
            return "index", [*value.names], *(level.array for level in levels)
        case pd.Categorical():
            return "categorical", value.categories, value.codes, value.ordered
        case pd.arrays.NumpyExtensionArray() | pd.arrays.SparseArray():
            return "column", str(value.dtype), np.asarray(value)
        case ExtensionArray():
            return "column", str(value.dtype), pa.array(value)
        case pa.Table() | pa.RecordBatch():
            return "table", value.column_names, *value.columns
        case pa.DataType():
            return "type", str(value)
        case pa.Array() | pa.ChunkedArray():
            plain = value.type.value_type if pa.types.is_dictionary(value.type) else value.type
            return "arrow", value.type, hash_column(value.cast(plain))
        case Graph():
            return "graph", recovering(lambda: fingerprint(value._partitioned))
        case Future():
            return "future", value.result()
        case _ if sparse and sparse.issparse(value):
            entries = value.tocoo(copy=True)
            entries.sum_duplicates()
            places = np.array(entries.coords, np.int64)
            return type(value), value.shape, places, entries.data
        case _ if dask.is_dask_collection(value):
            return "dask", recovering(dask.delayed(digest)(value).compute)
    return None


def _elements(array: np.ndarray) -> Any:
    if array.dtype.names:  # there may be padding between the fields
        return [array[name] for name in array.dtype.names]
    if array.dtype.kind in "OT":
        return array.ravel().tolist()
    return hashlib.sha256(np.ascontiguousarray(array).ravel().view(np.uint8).data).digest()


def _body(kind: type) -> dict[str, Any]:
    """A class's methods and attributes, without the records that Python keeps in it."""
    if issubclass(kind, Enum):
        methods = {k: v for k, v in vars(kind).items() if isinstance(v, _METHODS)}
        return methods | {name: member.value for name, member in kind.__members__.items()}
    return {
        name: member
        for name, member in vars(kind).items()
        if name not in ("_abc_impl", "__annotate_func__")
        and (not _is_dunder(name) or callable(member) or isinstance(member, _METHODS))
    }


def _declared(value: Any) -> dict[str, Any]:
    """The attributes of one of our objects, such as `Min(a=, b=)`. Its dicts keep their order.

    Options that are unset are left out, so that a release can add one without changing any hash.
    Finished folders hold these hashes, so the names of the classes and attributes must not change.
    """
    return {
        name: [*held.items()] if isinstance(held, dict) else held
        for name, held in attributes(value).items()
        if not (isinstance(held, NoneType | bool | tuple | dict) and not held)
    }


def _uncached(value: Any, state: Mapping[Any, Any]) -> dict[Any, Any]:
    def is_cached(name: Any) -> bool:
        return isinstance(getattr(type(value), str(name), None), cached_property)

    return {name: held for name, held in state.items() if not is_cached(name)}


def _name(module: str, name: str) -> str:
    """Our own definitions are named without their module, so that they can move."""
    return f"bsp_dask.{name}" if _package(module) == "bsp_dask" else f"{module}.{name}"


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
