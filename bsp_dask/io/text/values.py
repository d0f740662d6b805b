"""Columns of text as numbers. Each conversion is exact, or raises with the first bad row."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

# How R, databases, Python and spreadsheets write a missing value, in any letter case.
MISSING = r"na|<na>|#?n/a|nan|null|none|\\N"
_NUMBER = r"(?i)^[+-]?((\d+MARK?\d*|MARK\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(GROUP\d{3})+(MARK\d*)?$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


class Unfit(Exception):
    """The value in this row is not of the type."""

    def __init__(self, row: int, problem: str = "") -> None:
        self.row, self.problem = row, problem


class Ambiguous(Unfit):
    """The value in this row is a number, but which one depends on the decimal mark."""


def first(mask: pa.ChunkedArray) -> int | None:
    row = pc.index(mask, True).as_py()
    return None if row < 0 else row


def without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """With null in place of `NA` and the like."""
    return pc.if_else(pc.match_substring_regex(text, f"(?i)^({MISSING})$"), None, text)


def integers(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Integers that are written back as the same text, which `007` and `+7` are not."""
    with suppress(pa.ArrowInvalid):
        numbers = text.cast(kind)
        if numbers.cast(pa.string()).equals(text):
            return numbers
    odd = first(pc.invert(pc.match_substring_regex(text, r"^(0|-?[1-9]\d{0,17})$")))
    raise Unfit(odd or 0)


def ids(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Like `integers`, and also whole floats as pandas and NumPy write them, if they are exact."""
    with suppress(Unfit):
        return integers(text, kind)
    if pc.all(pc.match_substring_regex(text, r"^-?\d\.\d{18}e\+(0\d|1[0-4])$")).as_py():
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()).cast(kind)
    return integers(pc.replace_substring_regex(text, r"^(-?\d{1,15})\.0$", r"\1"), kind)


def stray(text: pa.ChunkedArray, pattern: str) -> int | None:
    """The first row that matches, if there are several others and all of them are integers."""
    matching = pc.match_substring_regex(text, f"(?i)^({pattern})$")
    others = text.filter(pc.invert(matching))
    integral = pc.all(pc.match_substring_regex(others, r"^(0|-?[1-9]\d*)(\.0)?$"), min_count=2)
    return first(matching) if integral.as_py() else None


def through_floats(text: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    """Whether one column has `7.0` throughout where the other has `7`, as pandas may save them."""
    pattern = r"^-?\d+(\.0+|(\.\d+)?[eE]\+\d+)$"
    return (
        len(text) > 1
        and re.match(pattern, text[0].as_py() or "") is not None
        and pc.all(pc.match_substring_regex(text, pattern)).as_py()
        and pc.all(pc.match_substring_regex(other, r"^-?\d+$")).as_py()
    )


def measures(text: pa.ChunkedArray, decimal: str | None, separator: str) -> pa.ChunkedArray:
    """Like `floats`, for a column that may as well hold codes, whose digits must all stay."""
    if (row := first(pc.match_substring_regex(text, r"^[+-]?(0\d|\d{16,}$)|^\+\d+$"))) is not None:
        raise Unfit(row)
    return floats(text, decimal, separator)


def floats(text: pa.ChunkedArray, decimal: str | None, separator: str) -> pa.ChunkedArray:
    # Semicolons come from places where 1.234 may be a thousand.
    if decimal == "." or (decimal is None and separator != ";"):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    if decimal is None:
        decimal = _decimal_mark(text)
    else:
        group = "[,' \u00a0\u202f]" if decimal == "." else "[.' \u00a0\u202f]"
        grouped = _matches(text, _GROUPED.replace("GROUP", group), decimal)
        text = pc.if_else(grouped, pc.replace_substring_regex(text, group, ""), text)
    if (row := first(pc.invert(_matches(text, _NUMBER, decimal)))) is not None:
        raise Unfit(
            row,
            "which is not a number. Mend it, or, if it has marks between thousands, "
            "name the decimal mark with decimal= (--decimal).",
        )
    return pc.replace_substring(text, ",", ".").cast(pa.float64())


def _decimal_mark(text: pa.ChunkedArray) -> str:
    """The mark of the first value that can be read in one way only."""
    either = pc.match_substring_regex(text, _EITHER)
    marked = pc.match_substring_regex(text, r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$")
    if (row := first(pc.and_not(marked, either))) is not None:
        return "," if "," in text[row].as_py() else "."
    if (row := first(either)) is not None:
        raise Ambiguous(
            row,
            "whose mark may be a decimal mark or stand between thousands. "
            "Name the decimal mark, '.' or ',', with decimal= (--decimal).",
        )
    return "."


def _matches(text: pa.ChunkedArray, pattern: str, mark: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, pattern.replace("MARK", f"[{mark}]"))
