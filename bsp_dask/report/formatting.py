"""Formatting numbers, sizes and times, and turning aggregates and metrics into series."""

import math
import re
import reprlib
from numbers import Real
from typing import Any

import pandas as pd

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 100


def number(value: float) -> str:
    """Three digits: 0.00123, 999, 12.3k, 4.56M."""
    rounded = float(f"{value:.3g}")
    for unit, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if scale <= abs(rounded) < 1000 * scale:
            return f"{rounded / scale:.3g}{unit}"
    return f"{rounded:.3g}"


def size(count: float) -> str:
    """A number of bytes: 999 B, 12.3 kB."""
    return re.sub(r"([kMGT]?)$", r" \1B", number(count), count=1)


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return "{} h {} min".format(*divmod(round(seconds / 60), 60))
    if seconds >= 120:
        return "{} min {} s".format(*divmod(round(seconds), 60))
    return f"{seconds * 1e3:.3g} ms" if 0 < seconds < 0.9995 else f"{seconds:.3g} s"


def brief(value: Any) -> str:
    """An aggregate on one line. An integer may be an id, so it keeps every digit."""
    return f"{value:.6g}" if isinstance(value, float) else _BRIEF.repr(value)


def series_of(column: pd.Series) -> dict[str, pd.Series]:
    """A column of dicts as a series for each name, with NaN for what no chart can show."""
    logged = column.tolist()
    return {
        name: pd.Series([height(values.get(name)) for values in logged], column.index, float)
        for name in dict.fromkeys(name for values in logged for name in values)
    }


def wants_log(values: pd.Series) -> bool:
    """Whether the values span so many powers of ten that a linear scale would hide most."""
    return bool(0 < values.min() < values.max() / 1000)


def height(value: Any) -> float:
    """The value as a float, or NaN if no chart can show it."""
    # The identity of a Min or a Max is infinite, or the end of its integer type.
    limit = 1e300 if isinstance(value, float) else 2**63
    return float(value) if isinstance(value, Real) and abs(float(value)) < limit else math.nan
