"""Row filters: parsed into data, never evaluated, and handed to Arrow as an expression."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS = {"=": operator.eq, "==": operator.eq, "!=": operator.ne, **_ORDERS}
_NEGATIONS = ("!=", "not in")
_QUOTED = r"""'[^']*'|"[^"]*\""""
_VALUE = rf"""{_QUOTED}|[^\s'"<>=!(),&|]+"""
_CONDITION = re.compile(
    rf"""({_QUOTED}|[^'"<>=!()]*[^\s'"<>=!()])"""
    rf"(?:\s*([<>=!]=|[<>=])\s*({_VALUE})"
    rf"|(?<!\snot)\s+(in|not in)\s*\(\s*((?:{_VALUE})(?:\s*,\s*(?:{_VALUE}))*)\s*\))"
)


class _Number(str):
    """A number in a filter. It stays text until the column's type is known, to lose no digit."""


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    values: tuple[Any, ...]

    @property
    def numeric(self) -> bool:
        return all(isinstance(value, _Number) for value in self.values)

    @property
    def boolean(self) -> bool:
        return all(str(value).lower() in ("true", "false") for value in self.values)

    @property
    def needs_numbers(self) -> bool:
        """Whether text in the column would give a wrong answer: as text, 10 sorts before 9."""
        return self.numeric and self.operator in _ORDERS

    def expression(self, field: pa.Field) -> pc.Expression:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if self.needs_numbers and is_text(kind):
            raise Error(
                f"The filter on {self.column!r} compares text with a number. "
                "Quote the value to compare as text."
            )
        try:
            values = self._typed(kind)
        except (pa.ArrowException, TypeError, ValueError):
            raise Error(
                f"The filter cannot compare {self.column!r}, of type {kind}, with "
                f"{', '.join(map(repr, self.values))}. Mend filters= (--where)."
            ) from None
        column = pc.field(field.name)
        if self.operator in _COMPARISONS:
            passes = _COMPARISONS[self.operator](column, values[0])
        else:
            passes = column.isin(values) if self.operator == "in" else ~column.isin(values)
        # NaN passes nothing, like null. Parquet's statistics omit it, so it would pass by luck.
        return passes & ~column.is_null(nan_is_null=True) if self.operator in _NEGATIONS else passes

    def _typed(self, kind: pa.DataType) -> pa.Array:
        values = pa.array(self.values)
        try:
            return values.cast(kind)
        except pa.ArrowInvalid:
            if not (self.numeric and pa.types.is_integer(kind)):
                raise
            return values.cast(pa.float64())  # as in `count > 2.5`


@dataclass(frozen=True)
class Filter:
    """A row passes if it meets all conditions of any alternative."""

    alternatives: tuple[tuple[Condition, ...], ...] = ()

    @property
    def conditions(self) -> list[Condition]:
        return [condition for conditions in self.alternatives for condition in conditions]

    def expression(self, fields: Mapping[str, pa.Field]) -> pc.Expression:
        """The filter for Arrow, given the field that each condition's column stands for."""
        alternatives = (
            reduce(operator.and_, (each.expression(fields[each.column]) for each in conditions))
            for conditions in self.alternatives
        )
        return reduce(operator.or_, alternatives)


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def parse(filters: Any) -> Filter:
    """Parse a condition, a list of conditions, or pyarrow's list of such lists."""
    if not filters:
        return Filter()
    if not isinstance(filters, list | tuple) or _is_triple(filters):
        filters = [filters]
    nested = all(isinstance(each, list) and each and not _is_triple(each) for each in filters)
    return Filter(
        tuple(tuple(map(_condition, each)) for each in (filters if nested else [filters]))
    )


def _is_triple(item: Any) -> bool:
    operators = (*_COMPARISONS, "in", "not in")
    return isinstance(item, list | tuple) and len(item) == 3 and item[1] in operators


def _condition(item: Any) -> Condition:
    if isinstance(item, str) and (match := _CONDITION.fullmatch(item.strip())):
        column, symbol, text = (group for group in match.groups() if group)
        values = [_literal(word, symbol in _ORDERS) for word in re.findall(_VALUE, text)]
        return Condition(_literal(column), symbol, tuple(values))
    if _is_triple(item):
        column, symbol, value = item
        several = isinstance(value, list | tuple | set | frozenset | range)
        if several != (symbol in _COMPARISONS) and value is not None:
            values = value if several else [value]
            return Condition(str(column), symbol, tuple(map(_exact, values)))
    raise Error(
        f"Cannot understand the filter {item!r}. Give filters= (--where) one condition at a time, "
        """such as 'score>=0.9', 'city=="New York"' or 'kind in (road, rail)'."""
    )


def _literal(text: str, ordered: bool = False) -> str:
    """007 is an id where it is matched, and a number where it is `ordered`."""
    if text[0] in "'\"":
        return text[1:-1]
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text)
    return _Number(text) if is_number and (ordered or not re.match(r"[+-]?0\d", text)) else text


def _exact(value: Any) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return _Number(value) if is_number else value
