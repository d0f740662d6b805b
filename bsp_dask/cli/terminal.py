"""What the command prints: results on stdout, all else on stderr, and users' text only as text."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bsp_dask.runtime.wording import escaped

LONGEST_CELL = 100


def number(value: Any) -> str:
    """A quantity, to six digits at least. Never an id."""
    if isinstance(value, Integral) or 1e5 <= abs(value) < 1e15:
        return f"{round(value):,}"
    return f"{value:,.6g}"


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
    columns = [_aligned(str(name), values) for name, values in table.items()]
    head, *rows = ("  ".join(cells).rstrip() for cells in zip(*columns))
    show(head, "bold")
    _print(Console(), rows)


@contextmanager
def busy(activity: str, quiet: bool = False) -> Iterator[None]:
    """A spinner, on a terminal only, for work that has no supersteps to count."""
    with Console(stderr=True, quiet=quiet).status(Text(escaped(activity))):
        yield


def _aligned(name: str, values: pd.Series) -> Sequence[str]:
    cells = [escaped(name), *map(_cell, values.tolist())]
    width = max(map(cell_len, cells))
    pads = (" " * (width - cell_len(cell)) for cell in cells)
    right = pd.api.types.is_numeric_dtype(values)
    return [pad + cell if right else cell + pad for pad, cell in zip(pads, cells)]


def _cell(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, Integral):
        return number(value).replace(",", "")
    text = "null" if value is None or value is pd.NA else str(value)
    return escaped(text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}...")


def _print(console: Console, lines: Iterable[str], style: str = "") -> None:
    text = "\n".join(map(escaped, lines))
    text = text.encode(console.encoding, "backslashreplace").decode(console.encoding)
    console.print(Text(text, style), soft_wrap=True)
