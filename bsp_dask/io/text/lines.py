"""A text file as blocks of whole lines, and lines as rows. Every line end becomes a line feed."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO, NamedTuple

import pyarrow as pa
from fsspec.compression import compr

from bsp_dask.errors import Error
from bsp_dask.io.files import File

MAX_LINE = 1_000_000  # characters
HEAD = 250_000  # characters from which a file's layout is detected
BLOCK = 4_000_000  # characters parsed at a time
_CODECS = {"gz": "gzip", "bz2": "bz2", "xz": "xz", "zip": "zip", "zst": "zstd"}


class LineError(Error):
    """A problem on a line, counted from 0 within a block. `Span.locating` adds the offset."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem


@dataclass(frozen=True)
class Span:
    """The lines of a file that begin after byte `start`, up to the one that holds byte `stop`."""

    file: File
    encoding: str | None
    start: int = 0
    stop: int | None = None

    @property
    def can_split(self) -> bool:
        return self.encoding is None and compression(self.file) is None and bool(self.file.size)

    def blocks(self, size: int, skip: int = 0) -> Iterator[tuple[int, str]]:
        """Blocks of about `size` characters, each with the number of lines before it."""
        with self._open() as stream:
            before = skip
            for _ in range(skip):
                stream.readline()
            while text := _read_block(stream, size):
                with self.locating(before):
                    _check(text, self.encoding)
                yield before, text
                before += text.count("\n")

    @contextmanager
    def locating(self, before: int) -> Iterator[None]:
        try:
            yield
        except LineError as error:
            line = self.count_above("\n") + before + error.line + 1
            raise Error(f"{self.file}, line {line} {error.problem}") from None

    def count_above(self, character: str) -> int:
        """How often a character occurs above this span. It reads all that, so it is for errors."""
        if not self.start:
            return 0
        with self.file.open() as raw:
            left = _line_start(raw, self.start)
            raw.seek(0)
            count, decoder = 0, io.IncrementalNewlineDecoder(None, translate=True)
            while chunk := raw.read(min(left, BLOCK)):
                left -= len(chunk)
                count += decoder.decode(chunk.decode("latin-1"), final=not left).count(character)
        return count

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        with self.file.open() as raw:
            if self.stop is not None:
                start, stop = _line_start(raw, self.start), _line_start(raw, self.stop)
                raw.seek(start)
                raw = io.BytesIO(raw.read(stop - start))
            # Bad bytes are kept, as surrogates, until `_check` can say on which line they are.
            encoding = self.encoding or "utf-8-sig"
            yield io.TextIOWrapper(unpacked(self.file, raw), encoding, "surrogateescape")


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


def compression(file: File) -> str | None:
    return _CODECS.get(str(file).lower().rpartition(".")[2])


def unpacked(file: File, raw: IO[bytes]) -> IO[bytes]:
    codec = compression(file)
    if codec == "zip":
        archive = zipfile.ZipFile(raw)
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise Error(f"{file} holds {len(names)} files. Unpack it, and name the one to read.")
        return archive.open(names[0])
    return pa.CompressedInputStream(raw, codec) if codec == "zstd" else compr[codec](raw, mode="rb")


def _line_start(raw: IO[bytes], offset: int) -> int:
    """Where the first line after an offset begins. Neighbouring spans agree on it."""
    if offset == 0:
        return 0
    raw.seek(offset)
    ahead = raw.read(4 * MAX_LINE + 2)
    end = re.search(rb"\r\n?|\n", ahead)
    return offset + (end.end() if end else len(ahead))


def _read_block(stream: IO[str], size: int) -> str:
    parts = [stream.read(size) + stream.readline(MAX_LINE + 1)]
    # An odd number of quotes may be a field that goes on in the next line.
    inside, room = parts[0].count('"') % 2, MAX_LINE
    while inside and room > 0 and (line := stream.readline(MAX_LINE + 1)):
        parts.append(line)
        inside ^= line.count('"') % 2
        room -= len(line)
    return "".join(parts)


def _check(text: str, encoding: str | None) -> None:
    bad = text.find("\0")
    if bad < 0 and not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            bad = error.start
    if bad >= 0:
        raise LineError(
            text.count("\n", 0, bad),
            f"is not {encoding or 'UTF-8'} text. If the file is text, name its encoding with "
            "encoding= (--encoding), such as cp1252 or utf-16.",
        )
    start = 0
    while len(text) - start > MAX_LINE:
        end = text.rfind("\n", start, start + MAX_LINE + 1)
        if end < 0:
            raise LineError(
                text.count("\n", 0, start),
                f"is longer than {MAX_LINE:,} characters, the limit. Put each edge on a line.",
            )
        start = end + 1
