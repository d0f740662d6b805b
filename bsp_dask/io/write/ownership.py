"""Telling a file that we wrote from anyone else's.

Parquet has a mark in its metadata. Text has no room for one. A CSV or TSV table of vertices is
known by its header, which begins with the quoted id. Any other text gets a receipt: an empty hidden
file beside it, whose name has a fingerprint of the content.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from bsp_dask.io.files import File
from bsp_dask.io.text.lines import Span
from bsp_dask.runtime.storage import fingerprint, put

MARK = b"bsp_dask"  # in the metadata of the Parquet files that we write

FileKind: TypeAlias = Literal["parquet", "csv", "words"]  # "csv" includes TSV


def is_ours(file: File, kind: FileKind) -> bool:
    if not file.fs.isfile(file.path):
        return False
    if file.fs.size(file.path) == 0:
        return True
    if kind != "parquet":
        return file.fs.exists(_receipt(file, file.path)) or (
            kind == "csv" and _starts_with_id(file)
        )
    with file.open() as stream:
        try:
            return MARK in (pq.read_schema(stream).metadata or {})
        except pa.ArrowInvalid:
            return False


@contextmanager
def replacing_text(file: File, new: str, columns: list[str]) -> Iterator[None]:
    """While the file at `new` takes this one's place, both have their receipts."""
    old = _receipt(file, file.path) if file.fs.exists(file.path) else None
    receipt = None if columns[:1] == ["id"] else _receipt(file, new)
    if receipt:
        put(file.fs, receipt, b"")
    yield
    if old and old != receipt:
        with suppress(FileNotFoundError):
            file.fs.rm_file(old)


def _starts_with_id(file: File) -> bool:
    _, head = next(Span(file, "latin-1").blocks(1), (0, ""))
    return bool(re.match(r'"id"[,\t\n]', head))


def _receipt(file: File, content: str) -> str:
    folder, _, name = file.path.rpartition("/")
    return f"{folder}/.{name}.bsp-{fingerprint(file.fs, content)}"
