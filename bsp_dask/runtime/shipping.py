"""Sending a user's code to workers that may not have its module."""

import importlib.util
import io
import marshal
import os
import sys
import sysconfig
import threading
import uuid
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import cloudpickle

from bsp_dask.errors import ProgramError
from bsp_dask.runtime.cluster import active_client

T = TypeVar("T")
Reducer = Callable[[Any], Any]

# Both are global because cloudpickle's own state is: its registry of modules to pickle by value,
# which the lock guards, and its table of the classes that it has sent, which `_sent` gives tokens.
_registry_lock = threading.Lock()
_sent: WeakKeyDictionary[type, int] = WeakKeyDictionary()
# Unpickling imports modules, and Python can deadlock if two threads enter one package at once.
_import_lock = threading.RLock()


class Shipped(Generic[T]):
    """A value that a task unpacks itself, so that a failed import is an error and kills no worker.

    The modules of `authors`, classes or functions, travel with it unless they are installed.
    `reducer` is asked first how to pickle each object, and may raise or return `NotImplemented`.
    """

    def __init__(self, value: T, *authors: Any, reducer: Reducer | None = None) -> None:
        self._bytes = _dump(value, authors, reducer) if active_client() else None
        self._value: Any = None if self._bytes else value
        self._token = uuid.uuid4().int

    def __setstate__(self, state: dict[str, Any]) -> None:
        # This runs on the thread that unpickles a worker's tasks, which imports our modules. If
        # the user's code imported the rest on a task's thread, the two could deadlock.
        importlib.import_module("bsp_dask.api")
        vars(self).update(state)

    def open(self) -> T:
        return _load(self._token, self._bytes) if self._bytes else self._value


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, reducer: Reducer | None) -> None:
        super().__init__(stream)
        self.reducer = reducer

    def reducer_override(self, obj: Any) -> Any:
        if self.reducer and (reduced := self.reducer(obj)) is not NotImplemented:
            return reduced
        # cloudpickle drops the file's name from code, and with it the lines of a traceback.
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        match super().reducer_override(obj):
            case (make, arguments, state, None, None, fill) if isinstance(obj, type):
                return make, arguments, state, None, None, self.guarded(obj, fill)
            case reduced:
                return reduced

    def guarded(self, kind: type, fill: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_fill_class, (os.getpid(), _sent.setdefault(kind, uuid.uuid4().int)), fill)


class _ReplyPickler(_Pickler):
    def guarded(self, kind: type, fill: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_fill_unless_sent, fill)


def dump_reply(value: Any) -> bytes:
    """Pickle a value for the driver. Loading it leaves the classes that it shipped as they are."""
    _ReplyPickler(stream := io.BytesIO(), None).dump(value)
    return stream.getvalue()


def _fill_unless_sent(fill: Callable[..., Any], kind: type, state: Any) -> None:
    if kind not in _sent:
        fill(kind, state)


def _fill_class(sender: tuple[int, int], fill: Callable[..., Any], kind: type, state: Any) -> None:
    """Set a class's attributes, unless it is the user's own: a worker may share their process.

    Setting them would give its methods a copy of their globals, and hide later changes to those.
    """
    if sender != (os.getpid(), _sent.get(kind)):
        fill(kind, state)


def _dump(value: Any, authors: tuple[Any, ...], reducer: Reducer | None) -> bytes:
    names = {getattr(author, "__module__", "") for author in authors}
    modules = [sys.modules[name] for name in names if name in sys.modules]
    local = [m for m in modules if getattr(m, "__file__", None) and not is_library(m.__name__)]
    with _registry_lock:
        registered = cloudpickle.list_registry_pickle_by_value()
        ours = [module for module in local if module.__name__ not in registered]
        for module in ours:
            cloudpickle.register_pickle_by_value(module)
        try:
            stream = io.BytesIO()
            _Pickler(stream, reducer).dump(value)
            return stream.getvalue()
        except ProgramError:
            raise
        except Exception as error:
            raise ProgramError(
                f"Your code or its data cannot be sent to the workers: {error}. Keep files, locks "
                "and connections out of its parameters, its inputs and the globals that it uses."
            ) from error
        finally:
            for module in ours:
                cloudpickle.unregister_pickle_by_value(module)


def is_library(module: str) -> bool:
    """Whether a module belongs to Python, to us, or to an installed package. It imports nothing."""
    package = module.partition(".")[0]
    if package == "bsp_dask" or package in sys.builtin_module_names:
        return True
    if loaded := sys.modules.get(module) or sys.modules.get(package):
        top = sys.modules.get(package)
        file = getattr(loaded, "__file__", None) or getattr(top, "__file__", None)
        places = [file] if file else getattr(loaded, "__path__", [])
    else:
        spec = importlib.util.find_spec(package) if package else None
        places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return any(map(_is_installed, places))


@lru_cache(maxsize=1024)
def _is_installed(place: str) -> bool:
    path = Path(place)
    standard = place == "frozen" or path.is_relative_to(sysconfig.get_path("stdlib"))
    return standard or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@lru_cache(maxsize=4)
def _load(token: int, data: bytes) -> Any:
    """Cached in the process, so that a worker's tasks unpickle a value once between them.

    Equal bytes are loaded again for a new `token`, which resets the classes that they hold.
    Otherwise a class would keep the globals of whichever run had last changed them.
    """
    try:
        with _import_lock:
            return cloudpickle.loads(data)
    except ImportError as error:
        raise ProgramError(
            f"A worker cannot import {error.name!r}, which your code uses. Install it on the "
            "workers, or send its file with client.upload_file()."
        ) from error
    except AttributeError as error:
        raise ProgramError(
            f"A worker cannot load your code: {error}. Give the workers the same versions of its "
            "modules as you have here."
        ) from error
