"""The arrays in tasks' results: how large they are, and spilling them when memory is short."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from dask.sizeof import sizeof

from bsp_dask import scratch
from bsp_dask.errors import Error

T = TypeVar("T")

_ARRAYS = np.ndarray, pa.Array, pa.ChunkedArray, pa.Table
_OTHER_INPUTS = 4  # a task also takes a few values of other kinds, such as its edges


class Sized:
    """Base of the dataclasses that hold a partition's arrays. Dask would count each as 56 bytes."""

    fan_in = 1  # the most values like this one that a single task takes


class Travelling(Sized):
    """One that moves between workers as a whole. It is spilled on arrival if memory is short."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Dask hangs if unpickling raises. The next task to spill will report the full disk.
        with suppress(Error):
            vars(self).update(vars(within_budget(self)))


@dataclass(frozen=True)
class Spilled(Travelling):
    """A task's plain array, table or dict of them. Dask's own rules would count it as in memory."""

    value: Any


def stored(result: Any, fan_in: int) -> Any:
    """A task's result, as Dask is to hold it. Slices of a spilled argument are in a file too."""
    kept = within_budget(result)
    if isinstance(kept, Sized):
        return one_of(fan_in, kept)
    return one_of(fan_in, Spilled(kept)) if any(map(scratch.is_mapped, _arrays(kept))) else kept


def one_of(fan_in: int, value: T) -> T:
    """Mark a `Sized` result as one of this many that a later task may take together."""
    vars(value)["fan_in"] = fan_in  # the dataclasses are frozen
    return value


def within_budget(value: T) -> T:
    """The value, with its arrays in scratch files if this process is short of memory."""
    if not scratch.current().is_short():
        return value
    # Each field has its own file, since some outlive the others.
    return _mapped(value, _spilled) if isinstance(value, Sized) else _spilled(value)


def nbytes(value: Any) -> int:
    """The bytes of the arrays in a value, wherever they lie."""
    return sum(array.nbytes for array in _arrays(value))


@sizeof.register(Sized)
def _size(value: Any) -> int:
    """Dask's own rule for containers samples ten items, which misses a large one among small ones.

    A worker asks twice. The answer in its event loop decides what Dask spills, so it leaves out
    what lies in scratch files already. The one in the task's thread says what the value costs to
    move, and counts those files. But the scheduler refuses a task whose inputs add up to more than
    a worker's memory, so the files of all such values together count for a third of it at most.
    """
    arrays = _arrays(value)
    in_files = sum(array.nbytes for array in arrays if scratch.is_mapped(array))
    in_memory = 64 + sum(array.nbytes for array in arrays) - in_files
    if _in_event_loop():
        return in_memory
    share = scratch.current().budget // (3 * (value.fan_in + _OTHER_INPUTS))
    return in_memory + min(in_files, share)


def _spilled(value: Any) -> Any:
    arrays = [*filter(_can_spill, _arrays(value))]
    moved = dict(zip(map(id, arrays), scratch.spill(arrays)))

    def substitute(item: Any) -> Any:
        return moved[id(item)] if id(item) in moved else _mapped(item, substitute)

    return substitute(value) if arrays else value


def _can_spill(array: Any) -> bool:
    return not isinstance(array, np.ndarray) or (
        array.flags.c_contiguous and not array.dtype.hasobject
    )


def _arrays(value: Any) -> list[Any]:
    """Every task calls this, so it avoids recursion, and tests for the commonest types first."""
    arrays: list[Any] = []
    items = [value]
    for item in items:
        kind = type(item)
        if kind is dict:
            items += item.values()
        elif kind is list or kind is tuple:
            items += item
        elif issubclass(kind, _ARRAYS):
            arrays.append(item)
        elif issubclass(kind, Sized):
            items += vars(item).values()
    return arrays


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A container with each of its items changed. Anything else stays as it is."""
    if isinstance(value, Sized):
        changed = object.__new__(type(value))
        vars(changed).update(_mapped(vars(value), change))
        return changed
    if type(value) is dict:
        return {key: change(item) for key, item in value.items()}
    return type(value)(map(change, value)) if type(value) in (list, tuple) else value


def _in_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
