"""Values spelled out as text. Folders hold these texts, so none may ever change.

Release 0.1 spelled every value, if need be by its name or `repr`, which can be the same for two
values. Now only short, plain data is spelled, and the rest serves to read that release's folders.
"""

import dataclasses
import datetime
import hashlib
import inspect
import re
from collections.abc import Callable, Mapping, Set
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from pathlib import PurePath
from types import ModuleType, NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from bsp_dask.errors import ProgramError
from bsp_dask.pregel.model.program import Call, Program
from bsp_dask.runtime.storage import redact

LONGEST = 200
# Owners of methods that add nothing to the method's name.
_NO_DATA = (ModuleType, NoneType, Program)
# Types whose `repr` says all about a value.
_TELLING = (
    *(complex, range, slice, bytearray, Decimal, Fraction, Enum, PurePath, UUID, np.dtype),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, pa.DataType),
    *(type(pd.NA), pd.Period, pd.Interval),
)


def spell_call(call: Call, text: Callable[[str, Any], str] = lambda _, value: brief(value)) -> str:
    arguments = call.arguments | ({"wake": True} if call.wake else {})
    return ", ".join(f"{name}={text(name, arguments[name])}" for name in sorted(arguments))


def is_spelled_in_full(value: Any) -> bool:
    """Whether another value would be spelled differently."""
    doubts: list[Any] = []
    _text(value, doubts)
    return not doubts


def brief(value: Any) -> str:
    """A long value, or one with a URL's credentials, is cut to its start and a hash."""
    try:
        text = _text(value, [])
    except RecursionError:
        raise ProgramError(
            f"A parameter or argument of type {type(value).__name__} refers to itself, so runs "
            "cannot be compared by it. Pass plain data."
        ) from None
    shown = redact(text) if "://" in text else text
    if shown == text and len(text) <= LONGEST:
        return text
    return f"{shown[:40]}... ({hashlib.sha256(text.encode(errors='replace')).hexdigest()[:32]})"


def _text(value: Any, doubts: list[Any]) -> str:
    """The parts that go by a name or a `repr` are added to `doubts`."""
    text = partial(_text, doubts=doubts)
    if isinstance(value, np.ndarray | np.generic | pd.Index | ExtensionArray):
        return text(value.tolist())
    if isinstance(value, pa.Array | pa.ChunkedArray | pa.Table | pa.RecordBatch):
        return text(value.to_pylist())
    if isinstance(value, pd.Series | pd.DataFrame):
        return text([value.axes, value.to_numpy(object)])
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return repr(int(value))
    if value is None or isinstance(value, int | float | str | bytes):
        return repr(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{text(k)}: {text(v)}" for k, v in value.items())) + "}"
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(text, value))) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(text, value)) + "]"
    if isinstance(value, partial):
        return f"partial({text([value.func, value.args, value.keywords])})"
    if inspect.isfunction(value):
        doubts.append(value)
        # What a closure was made with is a parameter too. It may be the closure itself.
        made_with = [*inspect.getclosurevars(value).nonlocals.values(), *(value.__defaults__ or ())]
        others = [item for item in made_with if item is not value]
        return value.__qualname__ + (text(others) if others else "")
    if inspect.isroutine(value) and not isinstance(
        owner := getattr(value, "__self__", None), _NO_DATA
    ):
        return f"{text(owner)}.{value.__name__}"
    if hasattr(value, "__qualname__"):
        doubts += [] if getattr(value, "__module__", None) in ("builtins", "numpy") else [value]
        return value.__qualname__
    if dataclasses.is_dataclass(value) or type(value).__repr__ is object.__repr__:
        doubts += [] if dataclasses.is_dataclass(value) or fields_of(value) else [value]
        return f"{type(value).__name__}({text(fields_of(value))})"
    doubts += [] if isinstance(value, _TELLING) else [value]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def fields_of(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", {})
