"""Values on their way from a program into columns, and back. Nothing is cast with a loss."""

from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.kernels.columns import Column, from_arrow, is_number, whole
from bsp_dask.kernels.jit import read_only
from bsp_dask.pregel.types import NO_KEY, Field, Key, as_keys, storage


def is_scalar(value: Any) -> bool:
    return (
        isinstance(value, str | bytes)
        or not hasattr(value, "__len__")
        or getattr(value, "ndim", 1) == 0
    )


def coerce(value: Any, field: Field, length: int | None, what: str) -> Column:
    """A column of the field's type. One value stands for `length` of them."""
    if is_scalar(value):
        one = np.reshape(value, 1) if isinstance(value, np.ndarray | np.generic) else [value]
        return repeat(coerce(one, field, 1, what), 1 if length is None else length)
    if length is not None and len(value) != length:
        raise ProgramError(f"{what} got {len(value)} values where {length} were needed.")
    type = storage(field.type)
    try:
        if isinstance(value, pa.Array | pa.ChunkedArray):
            value = from_arrow(value)
        column = _numbers(value, type) if is_number(type) else _others(value, type)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise ProgramError(
            f"{what} holds {type}: {error}. Convert the values, or declare another type."
        ) from None
    if field.type is Key:
        return as_keys(column)
    if not field.nullable and not isinstance(column, np.ndarray):
        raise ProgramError(f"{what} holds {type}, and cannot hold None.")
    return column


def initial(field: Field, length: int) -> Column:
    return repeat(coerce([field.initial], field, 1, "A declared column"), length)


def repeat(one: Column, length: int) -> Column:
    if isinstance(one, np.ndarray):
        return np.full(length, one[0])
    return one.take(np.zeros(length, np.int64))


def expose(column: Column) -> Any:
    """What a vectorised program reads: Arrow for lists and records, else read-only NumPy."""
    if isinstance(column, np.ndarray):
        return read_only(column)
    if pa.types.is_nested(column.type):
        return column
    if column.null_count and pa.types.is_integer(column.type):
        return read_only(np.array(column.to_pylist(), object))  # never through a float
    return read_only(column.to_numpy(zero_copy_only=False))


def to_list(column: Column) -> list[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()


def check_keys(keys: Column, num_vertices: int, what: str, least: int = NO_KEY) -> None:
    keys = as_keys(keys)
    if len(keys) and not (least <= keys.min() and keys.max() < num_vertices):
        stranger = keys[(keys < least) | (keys >= num_vertices)][0]
        raise ProgramError(
            f"{what} got the key {stranger}, which is no vertex. Keys come from v.keys, "
            "v.edges().keys and columns declared bsp.Key; they are not ids."
        )


def _numbers(values: Any, type: pa.DataType) -> Column:
    if isinstance(values, pa.Array):
        if not is_number(values.type) and not pa.types.is_null(values.type):
            raise TypeError(f"it got {values.type}")
        return from_arrow(values.cast(type))
    dtype = np.dtype(type.to_pandas_dtype())
    # A list stays Python objects, since NumPy would turn a mix of integers into floats.
    given = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if given.ndim != 1:
        raise ValueError(f"it got an array of {given.ndim} dimensions")
    if given.dtype == dtype:
        return given
    if given.dtype.kind not in "biufO":
        raise TypeError(f"it got {given.dtype}")
    if given.dtype == object and (nulls := np.equal(given, None)).any():  # type: ignore[call-overload]
        return pa.array(_numbers(np.where(nulls, 0, given), type), mask=nulls)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = given.astype(dtype)
        lost = _lost(given, cast)
    if lost.any():
        raise ValueError(f"{given[lost][:1].tolist()[0]!r} would not survive the cast")
    return cast


def _lost(given: np.ndarray, cast: np.ndarray) -> np.ndarray:
    """A float may round to a narrower float. Anything else must come back the same."""
    if cast.dtype.kind == "f" and given.dtype.kind == "f":
        return np.isinf(cast) & np.isfinite(given)
    if cast.dtype == np.float32 and given.dtype == object:
        wide = given.astype(np.float64)
        return _lost(given, wide) | _lost(wide, cast)
    back = cast.astype(given.dtype)
    if given.dtype == object:
        return (back != given) & (given == given)
    return (back != given) | ((cast < 0) != (given < 0))


def _others(values: Any, type: pa.DataType) -> Column:
    if not isinstance(values, pa.Array):
        return whole(pa.array(values, type))
    if type == pa.large_string() and is_number(values.type):
        raise TypeError(f"it got {values.type}")
    return values.cast(type)
