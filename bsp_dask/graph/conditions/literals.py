"""The values in a filter, and where each lies among the values of a column's type.

A value is not cast to the column's type, which might round it or overflow. It is placed between
the two nearest values of that type: `x > 2.5` on integers is `x > 2`, and `x >= 2.5` is `x >= 3`.
"""

import decimal
import math
import re
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

Place: TypeAlias = tuple[Any, Any]  # the nearest value at or below, and at or above; None if none

NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"
TRUE, FALSE = ("true", "t", "yes", "1"), ("false", "f", "no", "0")

_NANOSECONDS = {"day": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


class Digits(str):
    """An unquoted `007`, which matches a column of strings as text and any other as a number."""


def literal(value: Any) -> Any:
    """A Python value for a Comparison. A number becomes the Decimal that it is written as."""
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        return Decimal(int(value))
    if isinstance(value, Real):
        return Decimal(str(value if isinstance(value, np.floating) else float(value)))
    return value


def place(kind: pa.DataType, value: Any) -> Place:
    """Raises ArithmeticError, TypeError or ValueError if the value does not suit the type."""
    if pa.types.is_floating(kind):
        return (_rounded(kind, _number(value)),) * 2
    if pa.types.is_boolean(kind):
        return _between(_number(_truth(value)), 0, 1)
    if pa.types.is_integer(kind):
        limits = np.iinfo(kind.to_pandas_dtype())
        return _between(_number(value), limits.min, limits.max)
    if pa.types.is_decimal(kind):
        most = 10**kind.precision - 1
        below, above = _between(_number(value).scaleb(kind.scale, _EXACT), -most, most)
        return _unscaled(kind.scale, below), _unscaled(kind.scale, above)
    if pa.types.is_temporal(kind):
        unit = {pa.date32(): "day", pa.date64(): "ms"}.get(kind) or kind.unit
        limit = 2 ** (kind.bit_width - 1)
        return _between(Fraction(_nanoseconds(kind, value), _NANOSECONDS[unit]), -limit, limit - 1)
    return (_string(kind, value),) * 2


def _between(number: Decimal | Fraction, least: int, most: int) -> Place:
    if number < least:
        return None, least
    if number > most:
        return most, None
    return math.floor(number), math.ceil(number)


def _unscaled(scale: int, digits: int | None) -> Decimal | None:
    return None if digits is None else Decimal(digits).scaleb(-scale, _EXACT)


def _rounded(kind: pa.DataType, number: Decimal) -> float:
    """The float that a writer would have stored for the number, so that 0.9 equals a stored 0.9."""
    if kind == pa.float64() or number.copy_abs() > float(np.finfo(np.float32).max):
        return float(number)
    return float(np.float32(float(number)))


def _number(value: Any) -> Decimal:
    if isinstance(value, str) and not re.fullmatch(NUMBER, value.strip(), re.IGNORECASE):
        raise ValueError(value)
    return Decimal(value)


def _truth(value: Any) -> Any:
    word = value.lower() if isinstance(value, str) else None
    return word in TRUE if word in TRUE + FALSE else value


def _nanoseconds(kind: pa.DataType, value: Any) -> int:
    """Since 1970 in UTC, since midnight, or in all, as the type counts."""
    moment: pd.Timestamp | pd.Timedelta
    if pa.types.is_duration(kind) and isinstance(value, str | timedelta):
        moment = pd.Timedelta(value)
    elif pa.types.is_time(kind) and isinstance(value, str | time):
        moment = pd.Timestamp(f"1970-01-01T{value}")
    elif (pa.types.is_date(kind) or pa.types.is_timestamp(kind)) and (
        isinstance(value, date) or re.match(r"\d{4}", value)  # 01/02/2026 has two meanings
    ):
        moment = pd.Timestamp(value)
    else:
        raise TypeError(value)
    return int(moment.asm8.view("int64")) * _NANOSECONDS[moment.unit]


def _string(kind: pa.DataType, value: Any) -> str | bytes:
    if kind in (pa.string(), pa.large_string()):
        if isinstance(value, str | UUID | time):
            return str(value)
        if isinstance(value, bytes):
            return value.decode()
    elif kind == pa.uuid():
        return value if isinstance(value, bytes) else UUID(str(value)).bytes
    elif kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        if isinstance(value, str | bytes):
            return value.encode() if isinstance(value, str) else value
        if isinstance(value, UUID):
            return value.bytes
    raise TypeError(value)
