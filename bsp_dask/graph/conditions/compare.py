"""Comparing a column with values: the one meaning of a condition, in every kind of filter.

A result is true, false, or null for "unknown", as in SQL. A null or a NaN gives unknown, which
stays unknown under negation. docs/filters.md has the rules for each type.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import reduce
from operator import ge, gt, le, lt
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.literals import FALSE, NUMBER, TRUE, Digits, Place, place

Array: TypeAlias = Any  # pa.Array | pa.ChunkedArray

ORDERS = {"<": lt, "<=": le, ">": gt, ">=": ge}
NEGATIONS = ("!=", "not in")
EXACT_FLOATS = 2**53  # from here on, a float64 stands for several integers

_KERNELS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
_TIME = rf"\d{{4}}-\d\d-\d\d({_CLOCK}{_OFFSET}?)?"


@dataclass(frozen=True)
class Comparison:
    column: str  # for errors
    operator: str  # one of ORDERS or NEGATIONS, "==" or "in"
    values: tuple[Any, ...]  # each from `literal`
    other: str | None = None  # a second column, in place of values

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.other is None else (self.column, self.other)

    def passing(self, column: Array, other: Array | None = None) -> np.ndarray:
        """Whether each row passes, given the values of `columns`."""
        return passed(self.test(column) if other is None else self._test_pair(column, other))

    def test(self, column: Array, untyped: bool = False) -> Array:
        """True, false or null for each row.

        Text is `untyped` in a text file or a folder's name, where it may stand for any type.
        """
        column = _decoded(column)
        if column.null_count == len(column):  # writers give such a column any type
            return pa.nulls(len(column), pa.bool_())
        values = [value for value in self.values if value is not None]
        if self.operator in ORDERS and not values:
            return pa.nulls(len(column), pa.bool_())
        if is_text(column.type):
            result = self._test_text(column, values, untyped)
        else:
            result = self._test_typed(column, values)
        if len(values) < len(self.values):
            result = pc.or_kleene(result, pa.scalar(None, pa.bool_()))
        return pc.invert(result) if self.operator in NEGATIONS else result

    def may_pass(self, lows: pa.Array, highs: pa.Array) -> np.ndarray:
        """Whether a value between each pair of bounds may pass. A null bound rules out nothing."""
        if self.operator in ORDERS:
            result = self.test(lows if self.operator in ("<", "<=") else highs)
        elif self.operator in NEGATIONS:
            result = pc.or_(pc.not_equal(lows, highs), self.test(lows))
        else:
            values = [value for value in self.values if value is not None]
            members = sorted(_members(self._places(lows.type, values)))
            result = pa.array(
                low is None or high is None or _any_between(members, low, high)
                for low, high in zip(_keys(lows).to_pylist(), _keys(highs).to_pylist())
            )
        return passed(result.fill_null(True))

    def comparable(self, left: Array, right: Array) -> list[Array]:
        """The values of both `columns` in one type, with null for NaN. The lengths may differ."""
        if pa.null() in (left.type, right.type):
            return [pa.nulls(len(side), pa.int8()) for side in (left, right)]
        pair = _decoded(left), _decoded(right)
        try:
            kind = _common_type(*(side.type for side in pair))
            # Integers may round to floats, as in SQL. Any other loss is an error.
            return [_keys(side.cast(kind, safe=not pa.types.is_floating(kind))) for side in pair]
        except (TypeError, pa.ArrowException):
            raise self._incomparable(left, right) from None

    def _test_pair(self, left: Array, right: Array) -> Array:
        equality = pc.not_equal if self.operator in NEGATIONS else pc.equal
        try:
            return _KERNELS.get(self.operator, equality)(*self.comparable(left, right))
        except pa.ArrowException:  # such as two lists
            raise self._incomparable(left, right) from None

    def _incomparable(self, left: Array, right: Array) -> Error:
        return Error(
            f"The filter cannot compare {self.column!r}, of type {left.type}, with "
            f"{self.other!r}, of type {right.type}. Convert one of the columns."
        )

    def _test_typed(self, column: Array, values: Sequence[Any]) -> Array:
        places, keys = self._places(column.type, values), _keys(column)
        if self.operator not in ORDERS:
            members = _members(places)
            if len(members) == 1:
                return pc.equal(keys, pa.scalar(members[0], keys.type))
            if pa.types.is_floating(keys.type) and 0 in members:
                members += [0.0, -0.0]  # a lookup tells them apart
            return _unless_null(keys, pc.is_in(keys, pa.array(members, keys.type)))
        ((below, above),) = places
        bound = below if self.operator in ("<=", ">") else above
        if bound is None:  # the value lies beyond the type's range
            return _unless_null(keys, self.operator in ("<", ">"))
        return _KERNELS[self.operator](keys, pa.scalar(bound, keys.type))

    def _places(self, kind: pa.DataType, values: Sequence[Any]) -> list[Place]:
        places = []
        for value in values:
            try:
                places.append(place(kind, value))
            except (ArithmeticError, TypeError, ValueError):
                raise Error(
                    f"The filter cannot compare {self.column!r}, of type {kind}, with "
                    f"{_shown(value)}. Give a value of the column's type."
                ) from None
        return places

    def _test_text(self, text: Array, values: Sequence[Any], untyped: bool) -> Array:
        """Text is read as what it is compared with: a number, a time or a boolean."""
        groups = defaultdict(list)
        for value in values:
            groups[self._reader(value, untyped)].append(value)
        results = [
            self._test_read(text, group, *read(text)) if read else self._test_typed(text, group)
            for read, group in groups.items()
        ]
        return reduce(pc.or_kleene, results or [_unless_null(text, False)])

    def _reader(self, value: Any, untyped: bool) -> Callable[[Array], tuple[Array, str]] | None:
        if isinstance(value, str) and not untyped:
            return None
        word = value if isinstance(value, str) else ""
        if isinstance(value, bool) or word.lower() in ("true", "false"):
            return _read_booleans
        if isinstance(value, Decimal | Digits):
            return _read_numbers
        if isinstance(value, date) or re.fullmatch(_TIME, word):
            return _read_times
        return None

    def _test_read(self, text: Array, values: Sequence[Any], read: Array, what: str) -> Array:
        """`read` is null where the text is not `what` the values are."""
        result = self._test_typed(read, values)
        if pa.types.is_floating(read.type):
            result = self._break_ties(text, read, values, result)
        if read.null_count == text.null_count:
            return result
        words = [value for value in values if isinstance(value, str)]
        unread = text.filter(read.is_null()).drop_null()
        if words and pa.types.is_timestamp(read.type):  # `2026-01-31 12:00 UTC` sorts well as text
            unread = unread.filter(pc.invert(pc.match_substring_regex(unread, r"^\d{4}-\d\d")))
        if self.operator in ORDERS and len(unread):
            raise Error(
                f"The filter compares {self.column!r} with {_shown(values[0])}, but the column "
                f"holds {unread[0].as_py()[:40]!r}, which is not {what}. Mend such values, or "
                "list the values to keep with `in`."
            )
        return pc.if_else(read.is_valid(), result, self._test_typed(text, words))

    def _break_ties(self, text: Array, floats: Array, values: Sequence[Any], rough: Array) -> Array:
        """Large numbers that are equal as floats are compared again, digit by digit."""
        numbers = {Decimal(value) for value in values}
        large = [float(number) for number in numbers if number.copy_abs() >= EXACT_FLOATS]
        if not large:
            return rough
        tied = pc.is_in(floats, pa.array(large))
        order = ORDERS.get(self.operator)
        passing = [
            word
            for word in text.filter(tied).unique().to_pylist()
            if (order(Decimal(word), *numbers) if order else Decimal(word) in numbers)
        ]
        return pc.if_else(tied, pc.is_in(text, pa.array(passing, text.type)), rough)


def passed(result: Array) -> np.ndarray:
    """Whether each row passes, which an unknown one does not."""
    return result.fill_null(False).to_numpy(zero_copy_only=False)


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, Decimal) else repr(value)


def _unless_null(column: Array, result: Array | bool) -> Array:
    return pc.if_else(column.is_valid(), result, pa.scalar(None, pa.bool_()))


def _members(places: Sequence[Place]) -> list[Any]:
    return [below for below, above in places if below == above]


def _any_between(members: Sequence[Any], low: Any, high: Any) -> bool:
    first = bisect_left(members, low)
    return first < len(members) and members[first] <= high


# Columns


def _decoded(column: Array) -> Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.cast(views[column.type]) if column.type in views else column


def _common_type(*kinds: pa.DataType) -> pa.DataType:
    """The type in which two columns are compared. Raises TypeError if there is none."""

    def all_are(*tests: Callable[[pa.DataType], bool]) -> bool:
        return all(any(test(kind) for test in tests) for kind in kinds)

    if kinds[0] == kinds[1]:
        return kinds[0]
    if all_are(pa.types.is_integer) and pa.uint64() not in kinds:
        return pa.int64()
    if all_are(pa.types.is_integer, pa.types.is_decimal):
        return pa.decimal256(76, max(getattr(kind, "scale", 0) for kind in kinds))
    if all_are(pa.types.is_integer, pa.types.is_decimal, pa.types.is_floating):
        return pa.float64()
    if all_are(pa.types.is_date, pa.types.is_timestamp):  # without a zone, which leaves UTC
        kinds = tuple(pa.timestamp(getattr(kind, "unit", "ms")) for kind in kinds)
    elif not (all_are(pa.types.is_duration) or all_are(pa.types.is_time)):
        raise TypeError(kinds)
    return max(kinds, key=lambda kind: ("s", "ms", "us", "ns").index(kind.unit))


def _keys(column: Array) -> Array:
    """The column in a type that Arrow compares and that `place` gives, with null for NaN."""
    kind = column.type
    if pa.types.is_floating(kind):
        column = column.cast(pa.float64())
        nan = pc.is_nan(column)
        return pc.if_else(nan, None, column) if pc.any(nan).as_py() else column
    if pa.types.is_boolean(kind):
        return column.cast(pa.int8())
    if pa.types.is_temporal(kind):
        return column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if kind == pa.uuid():
        column = column.cast(kind.storage_type)
    return column.cast(pa.large_binary()) if pa.types.is_fixed_size_binary(column.type) else column


def _read_numbers(text: Array) -> tuple[Array, str]:
    text = pc.ascii_trim_whitespace(text)
    return _matching(text, f"(?i){NUMBER}|nan").cast(pa.float64()), "a number"


def _read_booleans(text: Array) -> tuple[Array, str]:
    position = pc.index_in(pc.ascii_lower(text), pa.array(TRUE + FALSE))
    return pc.less(position, len(TRUE)), "true or false"


def _read_times(text: Array) -> tuple[Array, str]:
    # Microseconds reach the year 9999, which nanoseconds do not.
    text = pc.replace_substring_regex(_matching(text, _TIME), r"(\.\d{6})\d+", r"\1")
    times = pd.to_datetime(text.to_pandas(), format="ISO8601", utc=True, errors="coerce")
    return pa.array(times.dt.as_unit("us")), "a date such as 2026-01-31"


def _matching(text: Array, pattern: str) -> Array:
    return pc.if_else(pc.match_substring_regex(text, f"^({pattern})$"), text, None)
