"""Detecting the separator of a text table."""

import re
from collections.abc import Mapping, Sequence

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.selection import preview
from bsp_dask.io.text.lines import TextRow

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")


def detect_separator(
    file: File, lines: Sequence[str], split: Mapping[str, Sequence[TextRow]], vertices: bool
) -> str:
    """`split` has the first lines as rows, for each of `SEPARATORS`."""
    tables = {each: [row.cells for row in table] for each, table in split.items()}
    spaced = tables.pop(" ")
    numbers = all(NUMBER.fullmatch(cell) for row in spaced for cell in row)
    splitting = [each for each, table in tables.items() if _mostly_split(table)]
    if not splitting:
        # A list of vertices has one column, whose names may hold spaces.
        return "\t" if vertices and not numbers else " "
    candidates = [each for each in splitting if _even(tables[each])] or splitting
    if "\t" in candidates:
        candidates = ["\t"]
        if numbers and _even(spaced) and spaced != tables["\t"]:
            return " "
    if _even(spaced) and all(" " in row[0] for row in tables[candidates[0]]):
        candidates.append(" ")
    if len(candidates) > 1:
        names = " or by ".join(SEPARATORS[each] for each in candidates)
        raise Error(
            f"{file} may be separated by {names}. "
            "Say which with separator= (--separator). It begins:\n"
            + preview([[line] for line in lines[:3]])
        )
    return candidates[0]


def _mostly_split(table: Sequence[Sequence[str]]) -> bool:
    return bool(table) and 2 * sum(len(row) > 1 for row in table) >= len(table)


def _even(table: Sequence[Sequence[str]]) -> bool:
    return len({len(row) for row in table}) == 1
