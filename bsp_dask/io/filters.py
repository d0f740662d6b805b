"""`filters=` and `--where`: parsed into comparisons, and never evaluated as code."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.compare import ORDERS, Comparison
from bsp_dask.graph.conditions.literals import NUMBER, Digits, literal

_COMPARISONS = ("=", "==", "!=", *ORDERS)
_QUOTED = r"""'[^']*'|"[^"]*\""""
_VALUE = rf"""{_QUOTED}|[^\s'"<>=!(),&|]+"""
_COLUMN = rf"""{_QUOTED}|[^'"<>=!()]*[^\s'"<>=!()]"""
_CONDITION = re.compile(
    rf"({_COLUMN})"
    rf"(?:\s*([<>=!]=|[<>=])\s*({_VALUE})"
    rf"|(?<!\snot)\s+(in|not in)\s*\(\s*((?:{_VALUE})(?:\s*,\s*(?:{_VALUE}))*)\s*\))"
)
_COLUMN_PAIR = re.compile(rf"({_COLUMN})\s*([<>=!]=|[<>=])\s*(`[^`]+`|{_VALUE})")


@dataclass(frozen=True)
class Filter:
    """A row passes if it meets all conditions of any alternative."""

    alternatives: tuple[tuple[Comparison, ...], ...] = ()

    @staticmethod
    def on_joined(filters: Any, columns: Collection[str]) -> "Filter":
        """Parse conditions on joined tables, whose `columns` have names such as `a.id`.

        A value of that form is a column too, unless it is quoted. So is any text in backticks.
        Text that equals a column's name needs single quotes, since any other form may mean either.
        """
        return parse(filters, partial(_joined_condition, columns))

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(name for each in self.conditions for name in each.columns)]

    @property
    def conditions(self) -> list[Comparison]:
        return [condition for conditions in self.alternatives for condition in conditions]

    def combine(self, meets: Callable[[Comparison], np.ndarray]) -> np.ndarray:
        """What passes the filter, given what meets each condition."""
        alternatives = (reduce(np.logical_and, map(meets, each)) for each in self.alternatives)
        return reduce(np.logical_or, alternatives)

    def clauses(self) -> list["Filter"]:
        """Filters that a row must all pass, each as small as can be."""
        if len(self.alternatives) > 1:
            return [self]
        return [Filter(((condition,),)) for condition in self.conditions]

    def within(self, columns: Collection[str]) -> "Filter":
        """What it requires of these columns alone. It has no conditions if that is nothing."""
        kept = tuple(
            tuple(each for each in conditions if {*each.columns} <= {*columns})
            for conditions in self.alternatives
        )
        return Filter(kept if all(kept) else ())


def parse(filters: Any, condition: Callable[[Any], Comparison] | None = None) -> Filter:
    """Parse a condition, a list of conditions, or pyarrow's list of such lists."""
    if not filters:
        return Filter()
    if not isinstance(filters, list | tuple) or _is_triple(filters):
        filters = [filters]
    nested = all(isinstance(each, list) and each and not _is_triple(each) for each in filters)
    alternatives = filters if nested else [filters]
    return Filter(tuple(tuple(map(condition or _condition, each)) for each in alternatives))


def _is_triple(item: Any) -> bool:
    operators = (*_COMPARISONS, "in", "not in")
    return isinstance(item, list | tuple) and len(item) == 3 and item[1] in operators


def _condition(item: Any) -> Comparison:
    if isinstance(item, str) and (match := _CONDITION.fullmatch(item.strip())):
        column, symbol, text = (group for group in match.groups() if group)
        values = [_literal(word, symbol in ORDERS) for word in re.findall(_VALUE, text)]
        return Comparison(_unquoted(column), symbol, tuple(values))
    if _is_triple(item):
        column, symbol, value = item
        several = pd.api.types.is_list_like(value)
        if several != (symbol in _COMPARISONS) and value is not None:
            values = value if several else [value]
            return Comparison(str(column), symbol, tuple(map(literal, values)))
    raise Error(
        f"Cannot understand the filter {item!r}. Give filters= (--where) one condition at a time, "
        """such as 'score>=0.9', 'city=="New York"' or 'kind in (road, rail)'."""
    )


def _joined_condition(columns: Collection[str], item: Any) -> Comparison:
    if isinstance(item, str) and (match := _COLUMN_PAIR.fullmatch(item.strip())):
        column, symbol, word = match.groups()
        if _is_column(word):
            return Comparison(_unquoted(column).strip("`"), symbol, (), other=word.strip("`"))
    try:
        condition = _condition(item)
    except Error:
        raise Error(
            f"Cannot understand the condition {item!r}. Give where= (--match-where) one at a time, "
            """such as 'e.weight>=2', 'a.id!=b.id' or 'a.city=="New York"'."""
        ) from None
    if isinstance(item, str) and condition.operator not in _COMPARISONS:
        listed = re.findall(_VALUE, item.partition("(")[2])
        if column := next(filter(_is_column, listed), None):
            raise Error(
                f"The condition {item!r} lists {column}, which looks like a column, but `in` takes "
                "only values. Put text in quotes, and compare two columns with == or !=."
            )
    for value in (each for each in condition.values if isinstance(each, str) and each in columns):
        if not (isinstance(item, str) and f"'{value}'" in item):
            raise Error(
                f"In the condition {item!r}, {value} could be a column or text. Give the condition "
                f"as a string, with `{value}` for the column or '{value}' for the text."
            )
    return replace(condition, column=condition.column.strip("`"))


def _is_column(word: str) -> bool:
    return bool(re.match(r"`|\w+\.", word)) and not re.fullmatch(NUMBER, word, re.IGNORECASE)


def _literal(word: str, ordered: bool) -> str | Decimal:
    """007 may be an id where it is matched, and is a number where it is `ordered`."""
    if not re.fullmatch(NUMBER, word, re.IGNORECASE | re.ASCII) or re.search(r"[eE].\d{9}", word):
        return _unquoted(word)
    return Digits(word) if not ordered and re.match(r"[+-]?0\d", word) else Decimal(word)


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] in "'\"" else word
