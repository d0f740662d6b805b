"""A file that is read whole: its format, its size limit, and the errors of its reader."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.text.foreign import COMMENTS
from bsp_dask.io.text.lines import HEAD, compression, unpacked

MAX_BYTES = 100_000_000  # a reader needs over ten times as much memory
WORKBOOK, JSON_LINES = "a workbook", "JSON Lines"
BLANK = ""  # such as a compressed part without rows, which fits any format

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# How each format begins, below any comments. The first match counts.
_BEGINNINGS = [
    ("GraphML", r"(<[?!](?s:.*?))?<(\w+:)?graphml\b"),
    ("GEXF", r"(<[?!](?s:.*?))?<(\w+:)?gexf\b"),
    ("GML", r"((creator|version)\s.*\n\s*){0,2}graph\s*\["),
    ("Pajek", r"\*(vertices\s+\d|network\b)"),
    (JSON_LINES, r'\{[ \t]*".*\}[ \t]*\n\s*\{'),
    ("node-link JSON", r'\{\s*(?=")(?s:.*?)"(nodes|links|edges)"\s*:\s*\['),
    (JSON_LINES, r'\{[ \t]*"[^"]*" *: *[^{\[\s].*\}\s*\Z'),  # a single row
]


def recognise(file: File, encoding: str | None) -> str | None:
    """The name of the file's exchange format, if it has one."""
    with file.open() if compression(file) else file.open_ranges() as raw:
        head = unpacked(file, raw).read(HEAD)
    if head.startswith(_WORKBOOK_MAGIC):
        return WORKBOOK
    text = decode(head, encoding, "replace")
    if len(head) < HEAD and not text.strip():
        return BLANK
    start = COMMENTS.match(text).end()  # type: ignore[union-attr]
    found = (name for name, begins in _BEGINNINGS if re.compile(begins, re.I).match(text, start))
    return next(found, None)


def content(file: File) -> bytes:
    check_size(file, file.size or 0)
    with file.open() as raw:
        data = unpacked(file, raw).read(MAX_BYTES + 1)
    check_size(file, len(data))
    return data


def check_size(file: File, size: int) -> None:
    if size > MAX_BYTES:
        raise Error(
            f"{file} holds over {MAX_BYTES // 10**6} MB, the limit for a format that one task must "
            "read whole. Export the edges as Parquet or CSV, which have no limit."
        )


def decode(data: bytes, encoding: str | None, errors: str = "strict") -> str:
    """The text, in which every line end is a line feed."""
    text = data.decode(encoding or json.detect_encoding(data), errors)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def reading(file: File, format: str) -> Iterator[None]:
    """Name the file in a reader's errors. On bad input, the libraries raise any type."""
    try:
        yield
    except MemoryError:
        raise
    except ImportError as error:
        problem = (
            f"it needs {error.name}. Install the extra `formats`, or run: "
            "pip install networkx python-calamine"
        )
    except UnicodeError:
        problem = "its text is in another encoding. Name it with encoding= (--encoding)."
    except Error as error:
        problem = str(error)
    except Exception as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        problem = f"{cause[:200].rstrip('.')}. Mend the file, or export it again."
    else:
        return
    raise Error(f"Cannot read {file} as {format}: {problem}") from None
