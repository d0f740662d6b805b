"""Printing: results on stdout, all else on stderr. Users' text is escaped, and never markup."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bsp_dask.runtime.wording import escaped

LONGEST_CELL = 100


def number(value: Any) -> str:
    """Format a quantity with separators and at least six digits. Do not use it for ids."""
    if isinstance(value, Integral) or 1e5 <= abs(value) < 1e15:
        return f"{round(value):,}"
    return f"{value:,.6g}"


def as_text(value: Any) -> str:
    """A value as it is typed on the command line, where bytes are hexadecimal."""
    return value.hex() if isinstance(value, bytes) else str(value)


def say(message: str, style: str = "") -> None:
    """Print on stderr."""
    _print(Console(stderr=True), message.split("\n"), style)


def show(line: str = "", style: str = "") -> None:
    """Print a line of the result."""
    _print(Console(), [line], style)


def show_table(table: pd.DataFrame) -> None:
    """Print a small table. Rows are not wrapped, so that ids can be copied."""
    if table.empty:
        return
    grid = Table(box=None, pad_edge=False)
    for name, values in table.items():
        numeric = pd.api.types.is_numeric_dtype(values)
        grid.add_column(Text(_cell(name)), justify="right" if numeric else "left")
    for row in table.itertuples(index=False):
        grid.add_row(*(Text(_cell(value)) for value in row))
    lines = Console(width=sys.maxsize, height=1).render_lines(grid, pad=False)
    head, *rows = ("".join(segment.text for segment in line).rstrip() for line in lines)
    show(head, "bold")
    _print(Console(), rows)


@contextmanager
def busy(activity: str, quiet: bool = False) -> Iterator[None]:
    """A spinner, on a terminal only, for work that has no supersteps to count."""
    with Console(stderr=True, quiet=quiet).status(Text(escaped(activity))):
        yield


def _cell(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, Integral):
        return number(value).replace(",", "")
    text = "null" if value is None or value is pd.NA else as_text(value)
    return escaped(text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}...")


def _print(console: Console, lines: Iterable[str], style: str = "") -> None:
    text = "\n".join(map(escaped, lines))
    text = text.encode(console.encoding, "backslashreplace").decode(console.encoding)
    console.print(Text(text, style), soft_wrap=True)
