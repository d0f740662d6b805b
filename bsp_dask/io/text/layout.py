"""The layout of a text file, from its first lines: format, separator, header and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from bsp_dask.io.files import File
from bsp_dask.io.folders import with_outer_folders
from bsp_dask.io.selection import EdgeRequest, FileColumns, Request, Selection
from bsp_dask.io.source import Declared
from bsp_dask.io.text.foreign import refuse_other_formats
from bsp_dask.io.text.formats import declared
from bsp_dask.io.text.header import HEAD_ROWS, INTEGER, Head
from bsp_dask.io.text.lines import HEAD, Span, rows
from bsp_dask.io.text.options import TextOptions
from bsp_dask.io.text.separator import SEPARATORS


@dataclass(frozen=True)
class TextLayout:
    file: File
    separator: str
    names: Sequence[str]
    header: bool
    skip: int  # lines above the first edge
    declared: Declared
    selection: Selection
    possible_count: int | None = None  # of edges, if the first row may be that and no edge

    def __str__(self) -> str:
        if self.declared.names:
            return self.declared.format
        separator = SEPARATORS.get(self.separator, repr(self.separator))
        header = "with a header" if self.header else "without a header"
        return f"{self.declared.format} text separated by {separator}, {header}".lstrip()


def examine(file: File, request: Request, options: TextOptions) -> TextLayout | None:
    """The layout of a file, or None if it is blank."""
    _, head = next(Span(file, options.encoding).blocks(HEAD), (0, ""))
    lines = head.removeprefix("\ufeff").split("\n")
    if not any(map(str.strip, lines)) and len(head) < HEAD:
        return None
    form = declared(file, lines)
    if form.names:
        separator, names, header, skip = " ", list(form.names), False, form.skip
    else:
        refuse_other_formats(file, lines)
        separator, names, header, skip = Head(file, lines, request, options).detect()
    first = [row.cells for row in islice(rows(lines, separator, skip), HEAD_ROWS)]
    file = with_outer_folders(file, request, names)
    selection = request.select(FileColumns(file, names, lambda: first[:3]))
    bare = not (header or form.format) and options.header is None
    count = _possible_count(first) if bare and isinstance(request, EdgeRequest) else None
    return TextLayout(file, separator, names, header, skip, form, selection, count)


def _possible_count(table: Sequence[Sequence[str]]) -> int | None:
    """The `m` of a first row `n m` or `n n m`, if no id below it is greater than `n`."""
    if len(table) < 4 or len(set(table[0][:-1])) != 1:
        return None
    ids = [cell for row in table[1:] for cell in row[:2]]
    if not all(map(INTEGER.fullmatch, [*table[0], *ids])):
        return None
    return int(table[0][-1]) if max(map(int, ids)) <= int(table[0][0]) else None
