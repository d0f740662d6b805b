"""Timestamps, dates and durations: Arrow columns that a vectorised program reads as NumPy's.

NumPy has no time zones, so its values are in UTC, and NaT is null. NumPy changes units without a
check: it truncates, and wraps round. Here either is a ValueError.
"""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

TIME_VALUES = (date, timedelta, np.datetime64, np.timedelta64)

_PYTHON_TYPES = {datetime: "M8[us]", date: "M8[D]", timedelta: "m8[us]"}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


def is_time(type: Any) -> bool:
    return isinstance(type, pa.TimestampType | pa.DurationType) or (
        isinstance(type, pa.DataType) and pa.types.is_date(type)
    )


def parse_time(declared: Any) -> pa.DataType | None:
    """The Arrow type for a time type of Python, NumPy or pandas, or for its name."""
    try:
        dtype = pd.api.types.pandas_dtype(_PYTHON_TYPES.get(declared, declared))
    except (TypeError, ValueError):
        return None
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pa.timestamp(dtype.unit, dtype.tz)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "mM":
        return None
    unit, _ = np.datetime_data(dtype)
    if dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return pa.date32()
    unit = "s" if unit in ("W", "D", "h", "m") else unit
    if unit not in ("s", "ms", "us", "ns"):
        return None
    return pa.timestamp(unit) if dtype.kind == "M" else pa.duration(unit)


def type_of_time(value: Any) -> pa.DataType | None:
    """The type that has a value's unit and zone."""
    type = parse_time(to_scalar(value).dtype)
    if type and getattr(value, "tzinfo", None):
        return pa.timestamp(type.unit, value.tzinfo)
    return type


def numpy_type(type: pa.DataType) -> np.dtype:
    if pa.types.is_date(type):
        return np.dtype("M8[D]" if type == pa.date32() else "M8[ms]")
    return np.dtype(f"{'m' if pa.types.is_duration(type) else 'M'}8[{type.unit}]")


def to_scalar(value: Any) -> Any:
    """One of `TIME_VALUES` as NumPy's."""
    if value is pd.NaT:
        return np.datetime64("NaT")
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return value.asm8
    if isinstance(value, datetime):
        epoch = _EPOCH if value.utcoffset() is None else _EPOCH.replace(tzinfo=UTC)
        return np.datetime64((value - epoch) // _MICROSECOND, "us")
    if isinstance(value, timedelta):
        return np.timedelta64(value // _MICROSECOND, "us")
    return np.datetime64(value) if isinstance(value, date) else value


def rescaled(times: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The same times in another unit."""
    if times.dtype == dtype:
        return times
    if times.dtype.kind not in "mM" or not np.can_cast(times.dtype, dtype, "same_kind"):
        raise TypeError(f"it got {times.dtype}")
    try:
        converted = times.astype(dtype)
    except OverflowError:  # before NumPy 2.5 it wraps round instead
        first, last = np.nanmin(times), np.nanmax(times)
        raise ValueError(f"{first} to {last} would not survive the cast to {dtype}") from None
    lost = (converted.astype(times.dtype) != times) & ~np.isnat(times)
    if lost.any():
        raise ValueError(f"{times[lost][0]} would not survive the cast to {dtype}")
    return converted


def cast_times(values: list[Any] | np.ndarray | pa.Array, type: pa.DataType) -> pa.Array:
    if isinstance(values, list):
        values = _python_times(values, type)
    elif isinstance(values, pa.Array):
        if not is_time(values.type):
            raise TypeError(f"it got {values.type}")
        values = values.to_numpy(zero_copy_only=False)
    return from_ticks(rescaled(values, numpy_type(type)), type)


def ticks(column: Any) -> Any:
    """NumPy's times as int64 counts of their unit, for a kernel. Anything else is left as it is."""
    is_times = isinstance(column, np.ndarray) and column.dtype.kind in "mM"
    return column.view(np.int64) if is_times else column


def from_ticks(times: np.ndarray, type: pa.DataType) -> pa.Array:
    """The column of NumPy's times in the unit of `type`, or of their `ticks`."""
    counts = pa.array(ticks(times), mask=np.isnat(times.view(numpy_type(type))))
    return (counts.cast(pa.int32()) if type == pa.date32() else counts).view(type)


def in_one_unit(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The operands of a NumPy function, with the times among them as arrays of the finest unit."""
    times = {
        i: np.asarray(to_scalar(x))
        for i, x in enumerate(operands)
        if isinstance(x, TIME_VALUES) or (isinstance(x, np.ndarray) and x.dtype.kind in "mM")
    }
    if not times:
        return operands
    unit = np.result_type(*(time.dtype for time in times.values())).str[3:]
    times = {i: rescaled(t, np.dtype(f"{t.dtype.kind}8{unit}")) for i, t in times.items()}
    return tuple(times.get(i, x) for i, x in enumerate(operands))


def _python_times(values: list[Any], type: pa.DataType) -> np.ndarray:
    """Each unit is converted on its own, since NumPy would mix them without a check."""
    zoned = getattr(type, "tz", None) is not None
    by_unit: dict[np.dtype, dict[int, Any]] = {}
    for i, value in enumerate(values):
        if value is None or value is pd.NaT or value is pd.NA:
            continue
        if not isinstance(value, TIME_VALUES):
            raise TypeError(f"it got the {value.__class__.__name__} {value!r:.60}")
        if isinstance(value, date) and zoned != (getattr(value, "tzinfo", None) is not None):
            raise ValueError(
                f"{value} has no time zone"
                if zoned
                else f"{value} has a time zone, and needs a type such as 'datetime64[us, UTC]'"
            )
        scalar = to_scalar(value)
        by_unit.setdefault(scalar.dtype, {})[i] = scalar
    times = np.full(len(values), "NaT", numpy_type(type))
    for dtype, scalars in by_unit.items():
        times[[*scalars]] = rescaled(np.array([*scalars.values()], dtype), times.dtype)
    return times
