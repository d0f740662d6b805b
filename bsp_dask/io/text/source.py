"""Text files as pieces: spans of whole lines, each read in blocks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.io.files import File, batches
from bsp_dask.io.guess import Guess, WrongGuess
from bsp_dask.io.selection import Request, require_alike
from bsp_dask.io.source import Piece, Source
from bsp_dask.io.text.convert import Converter
from bsp_dask.io.text.counts import check_counts, count_rows
from bsp_dask.io.text.fields import LineBlock, QuoteError, TextAfterQuote
from bsp_dask.io.text.layout import TextLayout, examine
from bsp_dask.io.text.lines import BLOCK, HEAD, LineError, Span
from bsp_dask.io.text.options import TextOptions
from bsp_dask.runtime import Each, each, gather

T = TypeVar("T")

MOST_BYTES = 48_000_000
FEWEST_BYTES = 8_000_000  # a span takes at least half of this, which is more than any head


class TextSource(Source):
    def __init__(self, files: Sequence[File], request: Request, options: TextOptions) -> None:
        layouts = gather(each("read-head", examine, Each(files), request, options))
        self._layouts: list[TextLayout] = [layout for layout in layouts if layout]
        if not self._layouts:
            raise Error(f"{files[0]} is empty. Check the step that wrote it.")
        first, *others = self._layouts
        require_alike([one.file for one in self._layouts], [one.selection for one in self._layouts])
        for other in others:
            if other.declared != first.declared or first.declared.num_vertices is not None:
                raise Error(
                    f"{first.file} and {other.file} do not declare themselves as parts of one "
                    "graph. Join them if they were one file, or else read each by itself."
                )
        self._request, self._options = request, options
        self.format, self.selection, self.declared = str(first), first.selection, first.declared

    def pieces(self, cores: int, guess: Guess) -> list[Piece]:
        target = self._target(cores)
        readers = [pair for one in self._layouts for pair in self._readers(one, target, guess)]
        return [partial(_read, batch) for batch in batches(readers, target)]

    def samples(self, guess: Guess) -> list[Piece]:
        first = self._layouts[0]
        whole = Span(first.file, self._options.encoding)
        reader = _TextReader(first, self._request, self._options.decimal, guess, whole)
        return [lambda: next(reader.blocks(Converter.table, HEAD // 10))]

    def check_counts(self, cores: int, guess: Guess, loaded: int | None) -> None:
        """Count the rows of files that declare a count, unless that many edges were loaded."""
        declared = [one.declared.num_rows for one in self._layouts]
        if None not in declared and sum(filter(None, declared)) == loaded:
            return
        for layout in self._layouts:
            if layout.declared.num_rows is not None or layout.possible_count is not None:
                readers = [one for one, _ in self._readers(layout, self._target(cores), guess)]
                spans = gather(each("count-rows", _TextReader.count, Each(readers)))
                check_counts(layout, *np.sum(spans, axis=0).tolist())

    def _target(self, cores: int) -> float:
        """The bytes that one task should read."""
        total = sum(layout.file.size or 0 for layout in self._layouts)
        return min(max(total / cores, FEWEST_BYTES), MOST_BYTES)

    def _readers(
        self, layout: TextLayout, target: float, guess: Guess
    ) -> Iterator[tuple["_TextReader", int]]:
        """A reader for each span of a file, with the size of its text."""
        reader = partial(_TextReader, layout, self._request, self._options.decimal, guess)
        whole, size = Span(layout.file, self._options.encoding), layout.file.size or 0
        if size <= target or not (whole.can_split and guess.split):
            yield reader(whole), size if whole.can_split else 4 * size
            return
        count = math.ceil(size / target)
        for n in range(count):
            span = replace(whole, start=size * n // count, stop=size * (n + 1) // count)
            yield reader(span), size // count


def _read(readers: Sequence["_TextReader"]) -> pa.Table:
    tables = (table for reader in readers for table in reader.blocks(Converter.table, BLOCK))
    return pa.concat_tables(tables, promote_options="default")  # some may declare no direction


@dataclass(frozen=True)
class _TextReader:
    layout: TextLayout
    request: Request
    decimal: str | None
    guess: Guess
    span: Span

    def count(self) -> np.ndarray:
        return np.sum([*self.blocks(count_rows, BLOCK)], axis=0)

    def blocks(self, function: Callable[[Converter], T], size: int) -> Iterator[T]:
        """Apply a function to each block of the span."""
        blocks = self.span.blocks(size, skip=0 if self.span.start else self.layout.skip)
        # Even a span without lines gives a table, for its types.
        for before, text in chain([next(blocks, (0, ""))], blocks):
            with self.span.locating(before):
                try:
                    block = LineBlock(text, self.layout, self.guess.quotes)
                    yield function(Converter(block, self.request, self.decimal, self.guess))
                except LineError as error:
                    self._check_quoting_guess(error)
                    raise

    def _check_quoting_guess(self, error: LineError) -> None:
        """Raise WrongGuess if the error may be caused by a wrong guess about quotes."""
        if not self.guess.quotes:
            return
        cut = isinstance(error, QuoteError) and self.span.stop is not None
        if isinstance(error, TextAfterQuote) and self.layout.separator in "\t ":
            raise WrongGuess(replace(self.guess, quotes=False))
        if cut or self.span.count_above('"') % 2:
            raise WrongGuess(replace(self.guess, split=False))
