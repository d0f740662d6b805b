"""Parameters and calls as text that is the same in every process, to compare a retry with."""

import dataclasses
import hashlib
import inspect
import re
from collections.abc import Mapping, Set
from functools import partial
from types import ModuleType, NoneType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from bsp_dask.errors import ProgramError
from bsp_dask.pregel.program import Call, Program
from bsp_dask.runtime.store import redact

LONGEST = 200
# Owners of methods that add nothing to the method's name.
_NO_DATA = (ModuleType, NoneType, Program)


def describe_program(program: Program) -> dict[str, str]:
    """Its name and parameters, but not its code: a run may go on after a bug is fixed."""
    parameters = {
        f"the parameter {name}": brief(value) for name, value in _attributes(program).items()
    }
    return {"the program": type(program).__name__, **parameters}


def describe_call(call: Call) -> str:
    arguments = call.arguments | ({"wake": True} if call.wake else {})
    return ", ".join(f"{name}={brief(value)}" for name, value in sorted(arguments.items()))


def brief(value: Any) -> str:
    """What is too long, or is a URL's credentials, gives way to a digest of the whole."""
    try:
        text = _text(value)
    except RecursionError:
        raise ProgramError(
            f"A parameter or argument of type {type(value).__name__} refers to itself, so runs "
            "cannot be compared by it. Pass plain data."
        ) from None
    shown = redact(text) if "://" in text else text
    if shown == text and len(text) <= LONGEST:
        return text
    return f"{shown[:40]}... ({hashlib.sha256(text.encode(errors='replace')).hexdigest()[:32]})"


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic | pd.Index | ExtensionArray):
        return _text(value.tolist())
    if isinstance(value, pa.Array | pa.ChunkedArray | pa.Table | pa.RecordBatch):
        return _text(value.to_pylist())
    if isinstance(value, pd.Series | pd.DataFrame):
        return _text([value.axes, value.to_numpy(object)])
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return repr(int(value))
    if value is None or isinstance(value, int | float | str | bytes):
        return repr(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{_text(k)}: {_text(v)}" for k, v in value.items())) + "}"
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(_text, value))) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_text, value)) + "]"
    if isinstance(value, partial):
        return f"partial({_text([value.func, value.args, value.keywords])})"
    if inspect.isfunction(value):
        # What a closure was made with is a parameter too. It may be the closure itself.
        made_with = [*inspect.getclosurevars(value).nonlocals.values(), *(value.__defaults__ or ())]
        others = [item for item in made_with if item is not value]
        return value.__qualname__ + (_text(others) if others else "")
    if inspect.isroutine(value) and not isinstance(
        owner := getattr(value, "__self__", None), _NO_DATA
    ):
        return f"{_text(owner)}.{value.__name__}"
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if dataclasses.is_dataclass(value) or type(value).__repr__ is object.__repr__:
        return f"{type(value).__name__}({_text(_attributes(value))})"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _attributes(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", {})
