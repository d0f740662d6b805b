"""Detecting the header of a text table. If it is ambiguous, an error names the option to pass."""

import re
from collections.abc import Sequence
from itertools import dropwhile, islice

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.selection import EdgeRequest, Request, VertexRequest, preview
from bsp_dask.io.text.foreign import refuse_matrix
from bsp_dask.io.text.lines import HEAD, TextRow, rows
from bsp_dask.io.text.options import TextOptions
from bsp_dask.io.text.separator import NUMBER, SEPARATORS, detect_separator
from bsp_dask.io.text.values import MISSING

HEAD_ROWS = 200  # rows from which a file's layout is detected
_TITLE_ROWS = 30
INTEGER = re.compile(r"-?[0-9]{1,30}")
_NO_NAME = re.compile(rf"(?i){MISSING}|[+-]?inf(inity)?")
_RULE = re.compile(r"[-+:| \t,;]*---[-+:| \t,;]*")  # below a header, from Markdown or a SQL shell
_TAGGED_EDGE = re.compile(r"\s*[#%][^\s#%,;|:]+[\s,;|]+\d+([\s,;|]|$)")  # `#python,17`
_COMMENT = re.compile(r"\s*($|[#%]([\s#%]|$)|sep=.$)")


class Head:
    """The first lines of a plain table, split by each candidate separator."""

    def __init__(
        self, file: File, lines: Sequence[str], request: Request, options: TextOptions
    ) -> None:
        self.file, self.lines, self.request, self.options = file, lines, request, options
        self.top = _count_comments(lines)
        candidates = [options.separator] if options.separator else list(SEPARATORS)
        self.rows = {
            each: list(islice(rows(lines, each, self.top), HEAD_ROWS)) for each in candidates
        }

    def detect(self) -> tuple[str, list[str], bool, int]:
        """The separator, the columns' names, whether a header gave them, and lines to skip."""
        separator, at = self._header_by_names() or self._header_by_numbers()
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
        filled = max(map(_width, body), default=0)
        if header:
            width = max(_width(header), min(len(header), filled))
        else:
            width = 2 if filled <= 2 < len(body[0]) else len(body[0])
        given = header if header and not _is_numbered(header) else [""] * width
        names = [name or str(n) for n, name in enumerate(given[:width])]
        return separator, names, bool(header), self.top if at is None else table[at].stop

    def _header_by_names(self) -> tuple[str, int] | None:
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
        width = _width(header.cells)
        alike = [row for row in above if _width(row.cells) == width and all(row.cells[:width])]
        alike = [row for row in alike if not row.cells[0].startswith(("#", "%"))]
        numbers = any(all(map(NUMBER.fullmatch, row.cells[:width])) for row in alike)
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
            raise self._ambiguous(
                f"line {header.start + 1} may be the header, below titles,", table[-3:]
            )

    def _header_by_numbers(self) -> tuple[str, int | None]:
        separator = self.options.separator or detect_separator(
            self.file, self.lines[self.top :], self.rows, isinstance(self.request, VertexRequest)
        )
        table = self.rows[separator]
        if isinstance(self.request, EdgeRequest) and not self._commented_header(separator):
            whole = len(table) < HEAD_ROWS and sum(map(len, self.lines)) + len(self.lines) < HEAD
            refuse_matrix(self.file, [row.cells for row in table], whole)
        if not table or self.options.header is False:
            return separator, None
        wide = (n for n, row in enumerate(table) if sum(map(bool, row.cells)) > 1)
        at = next(wide, 0)
        verdict = self.options.header or _looks_like_header([row.cells for row in table[at:]])
        if verdict is False and self.request.hints_at_header(table[at].cells[:2]):
            verdict = None
        if verdict is None and not self._commented_header(separator):
            raise self._ambiguous(f"line {table[at].start + 1} may be a header", table[at:])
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

    def _ambiguous(self, what: str, table: Sequence[TextRow]) -> Error:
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
    integers = all(INTEGER.fullmatch(cell) for row in rest for cell in row if cell)
    if _is_numbered(first) and not (integers and first[0]):
        return None
    for_header = against = False
    for n, cell in enumerate(first):
        below = [bool(NUMBER.fullmatch(row[n])) for row in rest if n < len(row) and row[n]]
        if NUMBER.fullmatch(cell):
            against |= any(below) or not below
        elif cell and below and not _NO_NAME.fullmatch(cell):
            for_header |= all(below)
    return None if for_header == against else for_header


def _is_numbered(row: Sequence[str]) -> bool:
    """pandas numbers the columns that have no name, and leaves the name of an index empty."""
    named = list(dropwhile(lambda cell: not cell, row[: _width(row)]))
    return named == list(map(str, range(len(named))))


def _is_sentence(table: Sequence[TextRow]) -> bool:
    """Whether the first row is a title such as `Flights from Bern to Rome`, split at spaces."""
    first, *rest = table
    return bool(rest) and all(len(row.cells) < len(first.cells) > 2 for row in rest)


def _second_header(body: Sequence[Sequence[str]]) -> bool:
    """Whether the row below the header looks like units, or like more names."""
    numbers = [[bool(NUMBER.fullmatch(cell)) for cell in row if cell] for row in body]
    return len(body) > 2 and len(body[0]) > 1 and not any(numbers[0]) and all(map(all, numbers[1:]))


def _unmarked(cells: Sequence[str]) -> list[str]:
    return [cells[0].lstrip("#%"), *cells[1:]]


def _width(cells: Sequence[str]) -> int:
    """The width of a row without its empty cells at the end."""
    return max((n + 1 for n, cell in enumerate(cells) if cell), default=0)
