"""How a text file is laid out, judged by its first lines. What is in doubt is asked for."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import NamedTuple

from bsp_dask.errors import Error
from bsp_dask.io.declared import Declared
from bsp_dask.io.files import File
from bsp_dask.io.folders import with_outer_folders
from bsp_dask.io.selection import Columns, EdgeRequest, Request, Selection, VertexRequest, preview
from bsp_dask.io.text.foreign import refuse_matrix, refuse_other_formats
from bsp_dask.io.text.formats import declared
from bsp_dask.io.text.lines import MAX_LINE, Span
from bsp_dask.io.text.values import MISSING

HEAD = 250_000  # characters that are looked at
_ROWS = 200  # and of those, rows
_TITLE_ROWS = 30
SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")
_INTEGER = re.compile(r"-?[0-9]{1,30}")
_NO_NAME = re.compile(rf"(?i){MISSING}|[+-]?inf(inity)?")
_RULE = re.compile(r"[-+:| \t,;]*---[-+:| \t,;]*")  # below a header, from Markdown or a SQL shell
_TAGGED_EDGE = re.compile(r"\s*[#%][^\s#%,;|:]+[\s,;|]+\d+([\s,;|]|$)")  # `#python,17`
_COMMENT = re.compile(r"\s*($|[#%]([\s#%]|$)|sep=.$)")


@dataclass(frozen=True)
class TextOptions:
    """What the user has said about the text. None leaves a thing to the file."""

    header: bool | None = None
    separator: str | None = None  # a space stands for any run of spaces and tabs
    decimal: str | None = None
    encoding: str | None = None

    @classmethod
    def checked(
        cls, header: bool | None, separator: str | None, decimal: str | None, encoding: str | None
    ) -> "TextOptions":
        if separator is not None:
            separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator, separator)
            if not re.fullmatch(r'(?!")[\x01-\x09\x0e-\x7e]', separator):
                raise Error(
                    "separator= (--separator) must be one ASCII character other than a quote, "
                    f"or 'tab' or 'space', not {separator!r}."
                )
        if decimal not in (None, ".", ","):
            raise Error(f"decimal= (--decimal) must be '.' or ',', not {decimal!r}.")
        try:
            if encoding and codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
                encoding = None
        except LookupError:
            raise Error(
                f"encoding= (--encoding) {encoding!r} is unknown. Try cp1252 or utf-16."
            ) from None
        return cls(header, separator, decimal, encoding)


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


class TextRow(NamedTuple):
    start: int  # its first line, from 0
    stop: int
    cells: list[str]


def rows(
    lines: Sequence[str], separator: str, start: int = 0, quotes: bool = True
) -> Iterator[TextRow]:
    """The rows that hold anything. This slow reader serves a file's head, and error messages."""
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE))
    rest = islice(lines, start, None)
    reader = csv.reader(
        (line.replace("\t", " ").strip(" ") for line in rest) if separator == " " else rest,
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    line = start
    for record in reader:
        if any(cells := [cell.strip() for cell in record]):
            yield TextRow(line, start + reader.line_num, cells)
        line = start + reader.line_num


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
        separator, names, header, skip = _Head(file, lines, request, options).table()
    first = [row.cells for row in islice(rows(lines, separator, skip), _ROWS)]
    file = with_outer_folders(file, request, names)
    selection = request.select(Columns(file, names, lambda: first[:3]))
    bare = not (header or form.format) and options.header is None
    count = _possible_count(first) if bare and isinstance(request, EdgeRequest) else None
    return TextLayout(file, separator, names, header, skip, form, selection, count)


class _Head:
    """The first lines of a table whose format fixes nothing."""

    def __init__(
        self, file: File, lines: Sequence[str], request: Request, options: TextOptions
    ) -> None:
        self.file, self.lines, self.request, self.options = file, lines, request, options
        self.top = _count_comments(lines)
        self.candidates = [options.separator] if options.separator else list(SEPARATORS)
        self.rows = {
            each: list(islice(rows(lines, each, self.top), _ROWS)) for each in self.candidates
        }

    def table(self) -> tuple[str, list[str], bool, int]:
        """The separator, the columns' names, whether a header gave them, and lines to skip."""
        separator, at = self._known_header() or self._any_header()
        table = self.rows[separator]
        if at is not None and at + 1 < len(table) and _RULE.fullmatch(self.lines[table[at].stop]):
            table[at] = table[at]._replace(stop=table.pop(at + 1).stop)
        header = table[at].cells if at is not None else self._commented_header(separator)
        body = [row.cells for row in (table if at is None else table[at + 1 :])]
        if not header and not body:
            raise Error(f"{self.file} has no rows, or over {HEAD:,} characters of comments.")
        if at is not None and self.options.header is None and _second_header(body):
            raise Error(
                f"{self.file}, line {table[at + 1].start + 1} has only text, above rows of only "
                "numbers. Remove it if it belongs to the header, or keep it as data with "
                "header=True (--header)."
            )
        filled = max(map(_filled, body), default=0)
        if header:
            width = max(_filled(header), min(len(header), filled))
        else:
            width = 2 if filled <= 2 < len(body[0]) else len(body[0])
        given = header if header and not _is_numbered(header) else [""] * width
        names = [name or str(n) for n, name in enumerate(given[:width])]
        return separator, names, bool(header), self.top if at is None else table[at].stop

    def _known_header(self) -> tuple[str, int] | None:
        """The separator and the row with which the ends' names appear. Titles may stand above."""
        if self.options.header is False:
            return None
        for at in range(_TITLE_ROWS):
            for separator, table in self.rows.items():
                if at < len(table) and self.request.is_header(_unmarked(table[at].cells)):
                    if separator == " " and _is_sentence(table[at:]):
                        continue
                    self._require_titles(table[: at + 1])
                    if not self.request.is_header(table[at].cells):
                        table[at].cells[:] = _unmarked(table[at].cells)
                    return separator, at
        return None

    def _require_titles(self, table: Sequence[TextRow]) -> None:
        *above, header = table
        # In a graph of words, `from,to` is an edge like those above it.
        width = _filled(header.cells)
        alike = [row for row in above if _filled(row.cells) == width and all(row.cells[:width])]
        alike = [row for row in alike if not row.cells[0].startswith(("#", "%"))]
        numbers = any(all(map(_NUMBER.fullmatch, row.cells[:width])) for row in alike)
        if not alike or not (numbers or above[-1].stop == header.start or len(above) > 10):
            return
        if len(alike) > 1 or numbers:
            raise Error(
                f"{self.file}, line {header.start + 1} looks like a header, but the lines above it "
                "look like data. If they are titles, begin them with '# '. If all lines are data, "
                "say header=False (--no-header). If the first line is the header, use the names "
                f"{' and '.join(self.request.ids)} in it."
            )
        if not self.options.header:
            raise self._doubt(
                f"line {header.start + 1} may be the header, below titles,", table[-3:]
            )

    def _any_header(self) -> tuple[str, int | None]:
        separator = self._separator()
        table = self.rows[separator]
        if isinstance(self.request, EdgeRequest) and not self._commented_header(separator):
            whole = len(table) < _ROWS and sum(map(len, self.lines)) + len(self.lines) < HEAD
            refuse_matrix(self.file, [row.cells for row in table], whole)
        if not table or self.options.header is False:
            return separator, None
        wide = (n for n, row in enumerate(table) if sum(map(bool, row.cells)) > 1)
        at = next(wide, 0)
        verdict = self.options.header or _looks_like_header([row.cells for row in table[at:]])
        if verdict is False and self.request.hints_at_header(table[at].cells[:2]):
            verdict = None
        if verdict is None and not self._commented_header(separator):
            raise self._doubt(f"line {table[at].start + 1} may be a header", table[at:])
        if verdict and self.options.header is None and self._commented_header(separator):
            verdict = False
        if at and not verdict:
            raise Error(
                f"{self.file}, line {table[0].start + 1} has one field, but an edge has two ends. "
                "If it is a title or a count, begin it with '# '. Vertices without edges belong in "
                "vertices= (--vertices)."
            )
        return separator, at if verdict else None

    def _commented_header(self, separator: str) -> list[str]:
        """The names in a last comment such as `# src dst`, as SNAP and NumPy write it."""
        comments = [line for line in self.lines[: self.top] if re.search(r"\w", line)]
        if not comments or not self.rows[separator] or self.options.header is False:
            return []
        width = len(self.rows[separator][0].cells)
        names = re.sub(r"^[#%\s]*(\w+:\s)?", "", comments[-1])  # `# Columns: src dst`
        # NumPy writes the comment as it is given, whatever separates the rows.
        for each in (separator, ",", " "):
            for row in rows([names, comments[-1]], each):
                if len(row.cells) == width and self.request.hints_at_header(row.cells):
                    return row.cells
        return []

    def _separator(self) -> str:
        if self.options.separator:
            return self.options.separator
        tables = {each: [row.cells for row in table] for each, table in self.rows.items()}
        spaced = tables.pop(" ")
        splitting = [each for each, table in tables.items() if _mostly_split(table)]
        if not splitting:
            # A list of vertices has one column, whose names may hold spaces.
            numbers = all(_NUMBER.fullmatch(cell) for row in spaced for cell in row)
            return "\t" if isinstance(self.request, VertexRequest) and not numbers else " "
        rivals = [each for each in splitting if _even(tables[each])] or splitting
        if "\t" in rivals:
            rivals = ["\t"]
            numbers = all(_NUMBER.fullmatch(cell) for row in spaced for cell in row)
            if numbers and _even(spaced) and spaced != tables["\t"]:
                return " "
        if _even(spaced) and all(" " in row[0] for row in tables[rivals[0]]):
            rivals.append(" ")
        if len(rivals) > 1:
            raise Error(
                f"{self.file} may be separated by {' or by '.join(SEPARATORS[r] for r in rivals)}. "
                "Say which with separator= (--separator). It begins:\n"
                + preview([[line] for line in self.lines[self.top : self.top + 3]])
            )
        return rivals[0]

    def _doubt(self, what: str, table: Sequence[TextRow]) -> Error:
        cells = [row.cells for row in table[:3]]
        remedy = "Say which with header=True or header=False (--header or --no-header)"
        if isinstance(self.request, VertexRequest):  # that option would change the edges too
            remedy = "Make the first line a header, in which the ids are called id"
        shown = preview([range(len(cells[0])), *cells])
        return Error(f"{self.file}, {what} or data. {remedy}.\n{shown}")


def _count_comments(lines: Sequence[str]) -> int:
    """How many lines at the top are comments. `#python` is one only above integer ids."""
    marked = next((n for n, line in enumerate(lines) if line.strip()[:1] not in "#%"), len(lines))
    if marked < len(lines) and re.match(r"\s*\d+([\s,;|]|$)", lines[marked]):
        return next((n for n in range(marked) if _TAGGED_EDGE.match(lines[n])), marked)
    return next((n for n, line in enumerate(lines) if not _COMMENT.match(line)), len(lines))


def _looks_like_header(table: Sequence[Sequence[str]]) -> bool | None:
    """Whether the first row is a header, by where the numbers are. None if they do not tell."""
    first, *rest = table
    integers = all(_INTEGER.fullmatch(cell) for row in rest for cell in row if cell)
    if _is_numbered(first) and not (integers and first[0]):
        return None
    for_header = against = False
    for n, cell in enumerate(first):
        below = [bool(_NUMBER.fullmatch(row[n])) for row in rest if n < len(row) and row[n]]
        if _NUMBER.fullmatch(cell):
            against |= any(below) or not below
        elif cell and below and not _NO_NAME.fullmatch(cell):
            for_header |= all(below)
    return None if for_header == against else for_header


def _is_numbered(row: Sequence[str]) -> bool:
    """pandas numbers the columns that have no name, and leaves the name of an index empty."""
    named = list(dropwhile(lambda cell: not cell, row[: _filled(row)]))
    return named == list(map(str, range(len(named))))


def _possible_count(table: Sequence[Sequence[str]]) -> int | None:
    """The `m` of a first row `n m` or `n n m`, if no id below it is greater than `n`."""
    if len(table) < 4 or len(set(table[0][:-1])) != 1:
        return None
    ids = [cell for row in table[1:] for cell in row[:2]]
    if not all(map(_INTEGER.fullmatch, [*table[0], *ids])):
        return None
    return int(table[0][-1]) if max(map(int, ids)) <= int(table[0][0]) else None


def _is_sentence(table: Sequence[TextRow]) -> bool:
    """Whether the first row is a title such as `Flights from Bern to Rome`, split at spaces."""
    first, *rest = table
    return bool(rest) and all(len(row.cells) < len(first.cells) > 2 for row in rest)


def _second_header(body: Sequence[Sequence[str]]) -> bool:
    """Whether the row below the header looks like units, or like more names."""
    numbers = [[bool(_NUMBER.fullmatch(cell)) for cell in row if cell] for row in body]
    return len(body) > 2 and len(body[0]) > 1 and not any(numbers[0]) and all(map(all, numbers[1:]))


def _unmarked(cells: Sequence[str]) -> list[str]:
    return [cells[0].lstrip("#%"), *cells[1:]]


def _filled(cells: Sequence[str]) -> int:
    """The width of a row without its empty cells at the end."""
    return max((n + 1 for n, cell in enumerate(cells) if cell), default=0)


def _mostly_split(table: Sequence[Sequence[str]]) -> bool:
    return bool(table) and 2 * sum(len(row) > 1 for row in table) >= len(table)


def _even(table: Sequence[Sequence[str]]) -> bool:
    return len({len(row) for row in table}) == 1
