"""Helpers for vectorised programs: segments, columns of lists, distinct keys, hashes and kernels.

Edges, uncombined messages and columns of lists all have one form: a flat array of items, and
offsets that divide it into segments. Segment i is `items[offsets[i] : offsets[i + 1]]`.

The compiled loops behind these functions check nothing, so every argument is checked here.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike

from bsp_dask import scratch
from bsp_dask.errors import ProgramError
from bsp_dask.kernels import columns, hashing, ids, jit, sorting
from bsp_dask.kernels.columns import Column

__all__ = [
    "combine_hashes",
    "distinct",
    "empty",
    "group_by",
    "hash_values",
    "inline",
    "kernel",
    "map_slices",
    "offsets_of",
    "owners",
    "pack",
    "take",
    "unpack",
]

_LIMIT = 2**32  # positions are uint32
_SLICE_ITEMS = 2**20  # fewer are not worth starting a thread


def offsets_of(lengths: ArrayLike) -> np.ndarray:
    """Return the int64 offsets of segments with these lengths.

    Examples
    --------
    >>> offsets_of([2, 0, 1]).tolist()
    [0, 2, 2, 3]
    """
    return sorting.offsets_of(_below(_LIMIT, lengths, "lengths"))


def owners(offsets: ArrayLike) -> np.ndarray:
    """Return the segment that each item is in, as uint32.

    Examples
    --------
    >>> owners([0, 2, 2, 3]).tolist()
    [0, 0, 2]
    """
    return sorting.owners(_offsets(offsets))


def group_by(values: Column, groups: ArrayLike, count: int) -> tuple[np.ndarray, Column]:
    """Sort values into `count` segments, in linear time. Each segment keeps its values' order.

    Parameters
    ----------
    groups : array of int
        The segment of each value, in ``range(count)``.

    Returns
    -------
    offsets, items

    Examples
    --------
    >>> group_by([10, 20, 30], groups=[2, 0, 2], count=3)
    (array([0, 1, 1, 3]), array([20, 10, 30]))
    """
    if not (isinstance(count, Integral) and 0 <= count < _LIMIT):
        raise ProgramError(f"count must be an integer from 0 to 2**32 - 1, not {count!r}.")
    values, groups = _column(values, "values"), _below(count, groups, "groups")
    _require_length(len(values), groups, "groups")
    sort = sorting.CountingSort(groups, int(count))
    items = sort.apply(values) if _is_numeric(values) else values.take(sort.order)
    return sort.offsets.astype(np.int64), items


def pack(offsets: ArrayLike, items: Column, where: ArrayLike | None = None) -> pa.Array:
    """Make a column of lists, one for each segment, to store as state or to send.

    Parameters
    ----------
    where : array of bool, optional
        Keep only the items for which this is true.

    Examples
    --------
    >>> pack([0, 2, 3], [7, 8, 9], where=[True, False, True]).to_pylist()
    [[7], [9]]
    """
    offsets, items = _offsets(offsets), _column(items, "items")
    _require_length(offsets[-1], items, "items")
    if where is not None:
        where = _array(where, "where")
        _require_length(len(items), where, "where")
        if len(where) and where.dtype != bool:
            raise ProgramError(f"where must hold booleans, not {where.dtype}.")
        kept = columns.nonzero(where.astype(bool, copy=False))
        offsets, items = np.searchsorted(kept, offsets.astype(np.uint32)), _take(items, kept)
    return pa.LargeListArray.from_arrays(offsets, _arrow(items, "items"))


def unpack(lists: pa.Array) -> tuple[np.ndarray, Column]:
    """Split a column of lists into segments. A null list counts as empty.

    Returns
    -------
    offsets, items
        The items are a NumPy array if they are numbers without nulls, and otherwise an Arrow array.

    Examples
    --------
    >>> unpack(pa.array([[7, 8], [], [9]]))
    (array([0, 2, 2, 3]), array([7, 8, 9]))
    """
    lists = _arrow(_column(lists, "lists"), "lists")
    if not (pa.types.is_list(lists.type) or pa.types.is_large_list(lists.type)):
        raise ProgramError(f"unpack takes a column of lists, not of {lists.type}.")
    return sorting.offsets_of_lists(lists), columns.from_arrow(lists.flatten())


def distinct(keys: ArrayLike, *more: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct integers in one or more arrays: a faster `np.unique`.

    Returns
    -------
    values : numpy.ndarray
        The distinct integers, sorted.
    codes : numpy.ndarray of uint32
        The position in `values` of each input, with the arrays concatenated.

    Examples
    --------
    >>> distinct([50, 7], [7, 900])
    (array([  7,  50, 900]), array([1, 0, 0, 2], dtype=uint32))
    """
    arrays = [_integers(array, "keys") for array in (keys, *more)]
    if np.result_type(*arrays).kind == "f":
        raise ProgramError("No integer type holds both signed and uint64 keys. Cast them to one.")
    return ids.distinct(*arrays)


def take(values: Column, positions: ArrayLike) -> Column:
    """Return ``values[positions]``. With uint32 positions, such as codes, it is faster than NumPy.

    A negative position is an error, so the key -1 cannot select the last value by mistake.

    Examples
    --------
    >>> take([0.5, 1.5], [1, 1, 0])
    array([1.5, 1.5, 0.5])
    """
    values = _column(values, "values")
    return _take(values, _below(len(values), positions, "positions"))


def empty(size: int, dtype: DTypeLike) -> np.ndarray:
    """Return ``np.empty(size, dtype)``, in a scratch file if it is large and memory is short.

    Use it for a kernel's output of one value for each edge. No choice of partitions divides the
    edges of a hub, so such an array can outgrow the memory budget.

    Examples
    --------
    >>> empty(3, "int64").shape
    (3,)
    """
    if not (isinstance(size, Integral) and 0 <= size < _LIMIT):
        raise ProgramError(f"size must be an integer from 0 to 2**32 - 1, not {size!r}.")
    if np.dtype(dtype).hasobject:
        raise ProgramError("empty makes arrays of numbers. For objects, use np.empty.")
    return scratch.empty(int(size), dtype)


def hash_values(values: Column) -> np.ndarray:
    """Hash each value to a uint64 that is the same in every process and every release.

    Examples
    --------
    >>> hashes = hash_values(["a", "b", "a"])
    >>> (hashes == hashes[0]).tolist()
    [True, False, True]
    """
    return hashing.hash_column(_arrow(_column(values, "values"), "values"))


def combine_hashes(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Hash each ordered pair of hashes, or other integers. `second` may be a scalar, like a seed.

    Examples
    --------
    >>> hashes = combine_hashes([1, 2, 1], [2, 1, 2])
    >>> (hashes == hashes[0]).tolist()
    [True, False, True]
    """
    first = _as_uint64(first, "first")
    if isinstance(second, Integral):
        return hashing.chain(first, int(second))
    second = _as_uint64(second, "second")
    _require_length(len(first), second, "second")
    return hashing.chain(first, second)


def kernel(
    function: Callable[..., Any] | None = None, *, check_bounds: bool = True, cache: bool = False
) -> Callable[..., Any]:
    """Compile a loop over NumPy arrays with Numba. It runs without the GIL.

    Arrays are read-only in the kernel, unless the name of their parameter starts with ``out``.

    Parameters
    ----------
    check_bounds : bool
        Raise IndexError for an index out of range. Without the check it would corrupt memory.
    cache : bool
        Keep the machine code on disk until the function's file changes. Use it only in a module
        that is installed on the workers, and whose kernels read no globals that can change.

    Examples
    --------
    >>> @kernel
    ... def count(codes, out):
    ...     for code in codes:
    ...         out[code] += 1
    >>> counts = np.zeros(3, int)
    >>> count(np.array([2, 0, 2]), counts)
    >>> counts
    array([1, 0, 2])
    """
    decorate = partial(jit.kernel, check_bounds=check_bounds, cache=cache)
    return decorate if function is None else decorate(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function for kernels to call. It becomes part of each kernel that calls it.

    Examples
    --------
    >>> square = inline(lambda x: x * x)
    >>> kernel(lambda values: square(values[0]))(np.array([3]))
    9
    """
    return jit.inline(function)


def map_slices(
    function: Callable[[slice], Any], offsets: ArrayLike, *, threads: int | None = None
) -> list[Any]:
    """Call a function for slices of the segments, on all threads, and list its results in order.

    Use it to run a kernel in a serial phase, where the process's other threads are idle. The slices
    have about equally many items. Their number varies, so your result must not depend on it. It is
    at most the mean length of a segment, so each call can afford an array with a value per segment.

    Parameters
    ----------
    threads : int, optional
        Use at most this many.

    Examples
    --------
    >>> values = np.array([1, 2, 3])
    >>> int(sum(map_slices(lambda some: values[some].sum(), offsets=[0, 2, 2, 3])))
    6
    """
    if not (threads is None or (isinstance(threads, Integral) and threads > 0)):
        raise ProgramError(f"threads must be a positive integer, not {threads!r}.")
    offsets = _offsets(offsets)
    segments, items = len(offsets) - 1, int(offsets[-1])
    count = min(scratch.current().threads, threads or items, items // max(segments, _SLICE_ITEMS))
    if count <= 1:
        return [function(slice(0, segments))]
    starts = np.searchsorted(offsets, np.arange(count) * items // count).tolist()
    with ThreadPoolExecutor(count) as pool:
        return [*pool.map(function, map(slice, starts, [*starts[1:], segments]))]


def _array(values: Any, name: str) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ProgramError(f"{name} has masked values. Fill them, or pass an Arrow array.")
    array = np.asarray(values)
    if array.ndim != 1 or len(array) >= _LIMIT:
        raise ProgramError(
            f"{name} must be a flat array of under 2**32 values, but its shape is {array.shape}."
        )
    return array


def _column(values: Any, name: str) -> Column:
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    return columns.whole(values) if is_arrow else _array(values, name)


def _arrow(column: Column, name: str) -> pa.Array:
    try:
        return columns.to_arrow(column)
    except (pa.ArrowException, OverflowError) as error:
        raise ProgramError(f"{name} must have one type that Arrow can store: {error}.") from None


def _is_numeric(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.itemsize <= 8


def _take(values: Column, positions: np.ndarray) -> Column:
    return columns.take(values, positions) if _is_numeric(values) else values.take(positions)


def _integers(values: Any, name: str) -> np.ndarray:
    array = _array(values, name)
    if array.dtype.kind in "iu":
        return array
    if len(array):
        raise ProgramError(f"{name} must hold integers without nulls, not {array.dtype}.")
    return np.empty(0, np.uint8)  # NumPy makes floats of an empty list


def _as_uint64(values: Any, name: str) -> np.ndarray:
    array = _integers(values, name)
    return columns.bits(array) if array.dtype == np.int64 else array.astype(np.uint64, copy=False)


def _below(limit: int, values: Any, name: str) -> np.ndarray:
    array = _integers(values, name)
    negative = array.dtype.kind == "i" and array.min(initial=0) < 0
    if negative or (len(array) and int(array.max()) >= limit):
        wrong = array.min() if negative else array.max()
        raise ProgramError(f"{name} must lie in range({limit}), but one is {wrong}.")
    return array.view(np.int64) if array.dtype == np.uint64 else array  # NumPy 2.0 takes no uint64


def _offsets(values: Any) -> np.ndarray:
    offsets = _integers(values, "offsets").astype(np.int64, copy=False)
    if offsets[:1].tolist() != [0] or offsets[-1] >= _LIMIT or (offsets[1:] < offsets[:-1]).any():
        raise ProgramError(
            "offsets must start at 0, never decrease, and end below 2**32. To make them from "
            "lengths, use offsets_of."
        )
    return offsets


def _require_length(length: int, array: Column, name: str) -> None:
    if len(array) != length:
        raise ProgramError(f"{name} must have {length} values, but has {len(array)}.")
