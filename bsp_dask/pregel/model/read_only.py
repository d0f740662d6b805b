"""Keeping a program and the engine from changing each other's values.

On threads all partitions share the master's arguments and the aggregates, and a superstep shares
its columns with the last one. A write to any of them would make results depend on partitions.
"""

import copy
from decimal import Decimal
from typing import Any, NoReturn
from uuid import UUID

import numpy as np
import pandas as pd

from bsp_dask.errors import ProgramError
from bsp_dask.kernels.jit import read_only

_IMMUTABLE = frozenset(
    {int, float, bool, str, bytes, Decimal, UUID, type(None), np.int64, np.float64}
)


def copy_now(value: Any) -> Any:
    """A deep copy, with fast paths for the values that programs usually pass."""
    if type(value) in _IMMUTABLE:
        return value
    if isinstance(value, list):
        return [*map(copy_now, value)]
    if isinstance(value, dict):
        return {name: copy_now(field) for name, field in value.items()}
    return copy.deepcopy(value)


def frozen(value: Any) -> Any:
    """The value with its lists, dicts, sets and arrays read-only, however deep."""
    kind = type(value)
    if kind is list:
        return _List(map(frozen, value))
    if kind is tuple:
        return tuple(map(frozen, value))
    if kind is dict:
        return _Dict(zip(value, map(frozen, value.values())))
    if kind is set:
        return frozenset(value)
    if kind is np.ndarray:
        return locked(value)
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.copy(deep=False)  # pandas copies on write
    return value


def locked(array: np.ndarray) -> np.ndarray:
    return read_only(array).view(Locked)


class Locked(np.ndarray):
    """A read-only array that also refuses `ufunc.at`, which ignores NumPy's read-only flag."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        if method == "at" and not inputs[0].flags.writeable:
            raise ValueError("the array is read-only")
        if self.dtype == object:  # NumPy would drop the trailing zeros of a binary id
            inputs = tuple(np.array(x, object) if isinstance(x, bytes) else x for x in inputs)
        options = {name: _plain(option) for name, option in options.items()}
        return getattr(ufunc, method)(*_plain(inputs), **options)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return np.asarray(value) if isinstance(value, Locked) else value


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise ProgramError(
        "Aggregates, the master's arguments and in-edges are read-only. Change a copy."
    )


class _List(list[Any]):
    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> Any:
        return list, ([*self],)


class _Dict(dict[Any, Any]):
    update = setdefault = pop = popitem = clear = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __reduce__(self) -> Any:
        return dict, ({**self},)
