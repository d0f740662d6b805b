"""Workbooks. Calamine reads a sheet, which then follows the rules for text, as CSV."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.guess import Guess
from bsp_dask.io.interchange.document import WORKBOOK, check_size, content, reading
from bsp_dask.io.selection import EdgeRequest, Request, VertexRequest
from bsp_dask.io.source import Piece, Source
from bsp_dask.io.text.options import TextOptions
from bsp_dask.io.text.source import TextSource
from bsp_dask.runtime import Each, each, gather

MAX_CELLS = 20_000_000  # with the empty ones, which take no room in the file
# The only sheets that one workbook may have together, by what they list.
_ROLES = {"edges": "edges", "links": "edges", "vertices": "vertices", "nodes": "vertices"}
_EXACT_DIGITS = 15  # a spreadsheet rounds longer numbers


def open_workbooks(files: Sequence[File], request: Request, options: TextOptions) -> Source:
    books = gather(each("read-head", _sheets, Each(files), options.decimal or "."))
    role = "edges" if isinstance(request, EdgeRequest) else "vertices"
    options = replace(options, separator=",", encoding=None)
    source = _SheetSource([book.get(role) or book["only"] for book in books], request, options)
    source.format = WORKBOOK
    if role == "edges" and (listed := [book["vertices"] for book in books if "vertices" in book]):
        source.vertices = _SheetSource(listed, VertexRequest(), replace(options, header=None))
    return source


class _SheetSource(TextSource):
    def samples(self, guess: Guess) -> list[Piece]:
        return []  # the driver would have to read a whole sheet


@dataclass(frozen=True, kw_only=True)
class _Sheet(File):
    """A sheet that opens as CSV, with a line for each row."""

    book: File
    name: str
    decimal: str

    def __str__(self) -> str:
        return f"{self.book}, sheet {self.name!r}"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        text = io.StringIO()
        with _open(self.book) as book:
            sheet = _sheet(book, self.name)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            left = sheet.start[1]
        csv.writer(text).writerows(map(self._text, row[left:]) for row in rows)
        yield io.BytesIO(text.getvalue().encode())

    def _text(self, cell: Any) -> str:
        if not isinstance(cell, float):
            return str(getattr(cell, "value", cell))  # an error such as #N/A has a value
        if cell.is_integer() and abs(cell) < 10**_EXACT_DIGITS:
            return str(int(cell))
        return str(cell).replace(".", self.decimal)


def _sheets(file: File, decimal: str) -> dict[str, _Sheet]:
    """The sheets that hold anything: the "only" one, or those of "edges" and of "vertices"."""
    with _open(file) as book:
        names = [name for name in book.sheet_names if _sheet(book, name).start]
        roles = ["only"] if len(names) == 1 else [_ROLES.get(n.strip().lower(), "") for n in names]
        if sorted(roles) not in (["only"], ["edges", "vertices"]):
            raise Error(
                f"it has data in {len(names)} sheets, {names}. It needs one, or two called edges "
                "and vertices. Save the table as a workbook of its own."
            )
    sheet = partial(_Sheet, file.fs, file.path, None, file.partition, book=file, decimal=decimal)
    return {role: sheet(name=name) for role, name in zip(roles, names)}


def _sheet(book: Any, name: str) -> Any:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows, columns = (n + 1 for n in sheet.end or (0, 0))
    if rows * columns > MAX_CELLS:
        raise Error(
            f"sheet {name!r} spans {rows:,} rows and {columns:,} columns, over the limit of "
            f"{MAX_CELLS:,} cells. Clear any stray cells, or export it as CSV."
        )
    return sheet


@contextmanager
def _open(file: File) -> Iterator[Any]:
    data = io.BytesIO(content(file))
    if zipfile.is_zipfile(data):
        with reading(file, WORKBOOK):
            parts = zipfile.ZipFile(data).infolist()
        check_size(file, sum(part.file_size for part in parts))
    data.seek(0)
    with reading(file, WORKBOOK):
        from python_calamine import CalamineWorkbook

        with CalamineWorkbook.from_filelike(data) as book:
            yield book
