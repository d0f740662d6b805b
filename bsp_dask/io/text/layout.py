"""The layout of a text file, from its first lines: format, separator, header and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from bsp_dask.errors import Error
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
    names = _told_apart(names, request)
    try:
        selection = request.select(FileColumns(file, names, lambda: first[:3]))
    except Error as error:
        if not (twice := [name for name in names if names.count(name) > 1]):
            raise
        raise Error(
            f"{error}\nThe header has {twice[0]!r} more than once, so give such columns by number, "
            "as in src=0, dst=1 (--src 0 --dst 1)."
        ) from None
    if selection.kept.get("dst") == names[0]:
        form = form.transposed()
    bare = not (header or form.format) and options.header is None
    count = _possible_count(first) if bare and isinstance(request, EdgeRequest) else None
    return TextLayout(file, separator, names, header, skip, form, selection, count)


def _told_apart(names: list[str], request: Request) -> list[str]:
    """Call a column by its number if the request does so, and another has the same name."""
    if isinstance(request, EdgeRequest):
        further = [request.columns] if isinstance(request.columns, str) else request.columns
        wanted = [request.src, request.dst, request.weight, *request.type_columns, *further]
    else:
        wanted = [request.id, request.type_column]
    given = set(map(str, wanted))
    return [
        str(n) if str(n) in given and names.count(name) > 1 else name
        for n, name in enumerate(names)
    ]


def _possible_count(table: Sequence[Sequence[str]]) -> int | None:
    """The `m` of a first row `n m` or `n n m`, if no id below it is greater than `n`."""
    if len(table) < 4 or len(set(table[0][:-1])) != 1:
        return None
    ids = [cell for row in table[1:] for cell in row[:2]]
    if not all(map(INTEGER.fullmatch, [*table[0], *ids])):
        return None
    return int(table[0][-1]) if max(map(int, ids)) <= int(table[0][0]) else None
