"""Text files as pieces: spans of lines, parsed as text and then given their types.

Some things are known only once every line is read: whether all ids are integers, say. A survey
would double the work, so the pieces go by a `Guess`. One that finds it wrong raises `WrongGuess`
with a weaker one, and the load starts over. A guess only ever weakens, so this ends.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, permutations
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.io import values
from bsp_dask.io.fields import Block, QuoteError, TextAfterQuote
from bsp_dask.io.files import File, batches
from bsp_dask.io.layout import HEAD, Layout, TextOptions, examine
from bsp_dask.io.lines import BLOCK, LineError, Span
from bsp_dask.io.selection import ENDS, Request, require_alike
from bsp_dask.io.text_filter import TextColumn, passing
from bsp_dask.runtime import Each, each, gather

T = TypeVar("T")

MAX_ID = 10_000  # characters
MOST_BYTES = 48_000_000
FEWEST_BYTES = 8_000_000  # a span takes at least half of this, which is more than any head
_ID_TYPES = ("int64", "uint64", "string")
_OTHER_TYPES = ("int64", "float64", "string")


@dataclass(frozen=True)
class Guess:
    types: Mapping[str, str] = field(default_factory=dict)  # of "ids" and others; else int64
    example: str = ""  # an id that is no integer
    split: bool = True  # no quoted field lies across the border of two spans
    quotes: bool = True  # a quote at the start of a field opens it


class WrongGuess(Error):
    @property
    def better(self) -> Guess:
        return self.args[0]


class TextSource:
    def __init__(self, files: Sequence[File], request: Request, options: TextOptions) -> None:
        layouts = gather(each("read-head", examine, Each(files), request, options))
        self._layouts: list[Layout] = [layout for layout in layouts if layout]
        if not self._layouts:
            raise Error(f"{files[0]} is empty. Check the step that wrote it.")
        first, *others = self._layouts
        require_alike([one.file for one in self._layouts], [one.selection for one in self._layouts])
        for other in others:
            if other.declared != first.declared or first.declared.num_vertices is not None:
                raise Error(f"{first.file} and {other.file} are not parts of one graph. Name one.")
        self._request, self._options = request, options
        self.form, self.selection, self.declared = str(first), first.selection, first.declared

    def pieces(self, cores: int, guess: Guess) -> list[Callable[[], pa.Table]]:
        total = sum(layout.file.size or 0 for layout in self._layouts)
        target = min(max(total / cores, FEWEST_BYTES), MOST_BYTES)
        readers = [pair for one in self._layouts for pair in self._readers(one, target, guess)]
        next(readers[0][0].tables(HEAD // 10))  # most wrong guesses show at once
        if self.declared.num_rows is not None:
            self._require_all_rows([reader for reader, _ in readers])
        return [partial(_read, batch) for batch in batches(readers, target)]

    def _readers(
        self, layout: Layout, target: float, guess: Guess
    ) -> Iterator[tuple["_Reader", int]]:
        """A reader for each span of a file, with the size of its text."""
        reader = partial(_Reader, layout, self._request, self._options.decimal, guess)
        whole, size = Span(layout.file, self._options.encoding), layout.file.size or 0
        if size <= target or not (whole.can_split and guess.split):
            yield reader(whole), size if whole.can_split else 4 * size
            return
        count = math.ceil(size / target)
        for n in range(count):
            span = replace(whole, start=size * n // count, stop=size * (n + 1) // count)
            yield reader(span), size // count

    def _require_all_rows(self, readers: Sequence["_Reader"]) -> None:
        found = sum(gather(each("count-rows", _Reader.count, Each(readers))))
        if found != self.declared.num_rows:
            raise Error(
                f"{self._layouts[0].file} declares {self.declared.num_rows:,} edges, but has "
                f"{found:,}. Fetch it again if it was cut short, or mend the count."
            )


def _read(readers: Sequence["_Reader"]) -> pa.Table:
    return pa.concat_tables(table for reader in readers for table in reader.tables(BLOCK))


@dataclass(frozen=True)
class _Reader:
    layout: Layout
    request: Request
    decimal: str | None
    guess: Guess
    span: Span

    def tables(self, size: int) -> Iterator[pa.Table]:
        return self._map(self._table, size)

    def count(self) -> int:
        return sum(self._map(lambda block: len(block.table), BLOCK))

    def _map(self, function: Callable[[Block], T], size: int) -> Iterator[T]:
        blocks = self.span.blocks(size, skip=0 if self.span.start else self.layout.skip)
        # Even a span without lines gives a table, for its types.
        for before, text in chain([next(blocks, (0, ""))], blocks):
            with self.span.locating(before):
                try:
                    yield function(Block(text, self.layout, self.guess.quotes))
                except LineError as error:
                    self._doubt_quotes(error)
                    raise

    def _doubt_quotes(self, error: LineError) -> None:
        """Raise WrongGuess if the error may come of how quotes were taken."""
        if not self.guess.quotes:
            return
        cut = isinstance(error, QuoteError) and self.span.stop is not None
        if isinstance(error, TextAfterQuote) and self.layout.separator in "\t ":
            raise WrongGuess(replace(self.guess, quotes=False))
        if cut or self.span.count_above('"') % 2:
            raise WrongGuess(replace(self.guess, split=False))

    def _table(self, block: Block) -> pa.Table:
        kept = self.layout.selection.kept
        self._check_ids(block)
        rows = self._passing(block)
        table = pa.table({ours: self._typed(block, ours, name) for ours, name in kept.items()})
        if rows is not None:
            table = table.take(rows)
        for role in (*self.request.ids, *(["weight"] if self._weighted else [])):
            if table[role].null_count:
                row = pc.index(table[role].is_null(), True).as_py()
                raise block.error(
                    row if rows is None else rows[row].as_py(),
                    f"has no {role}: column {kept[role]!r} is empty. Mend or remove the line.",
                )
        return table

    @property
    def _weighted(self) -> bool:
        return "src" in self.request.ids and "weight" in self.layout.selection.kept

    def _text(self, block: Block, name: str) -> pa.ChunkedArray:
        """A column as text, with null for an empty field."""
        if name not in self.layout.names:
            value = pa.scalar(self.layout.file.partition[name], pa.string())
            return pa.chunked_array([pa.repeat(value, len(block.table))])
        text = block.table[self.layout.names.index(name)]
        empty = pc.equal(text, "")
        return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text

    def _check_ids(self, block: Block) -> None:
        """Where ids are strings, nearly any line reads as an edge. Refuse those that are none."""
        if self.guess.types.get("ids") != "string":
            return
        names = [self.layout.selection.kept[role] for role in self.request.ids]
        ends = [self._text(block, name) for name in names]
        for ids in ends:
            if (row := values.first(pc.greater(pc.utf8_length(ids), MAX_ID))) is not None:
                raise block.error(row, f"has an id of over {MAX_ID:,} characters, the limit.")
        for end, other in permutations(range(len(ends)), 2):
            if values.through_floats(ends[end], ends[other]):
                problem = (
                    f"but column {names[other]!r} has integers, so one vertex would have two ids. "
                    "Save both columns as integers."
                )
                raise self._error(block, names[end], values.Unfit(0, problem))
        if tuple(name.lower() for name in names) in ENDS and self.layout.header:
            row = values.first(pc.and_(*map(pc.equal, ends, names)))
            if row is not None:
                raise block.error(row, "repeats the header. Remove the line.")

    def _typed(self, block: Block, ours: str, name: str) -> pa.ChunkedArray:
        if ours in self.request.ids:
            return self._guessed(block, name, "ids", _ID_TYPES)
        if ours == "weight" and self._weighted:
            return self._numbers(block, name)
        return self._guessed(block, name, f"{self.request.ids[0]}: {ours}", _OTHER_TYPES)

    def _numbers(self, block: Block, name: str) -> pa.ChunkedArray:
        try:
            return values.floats(self._text(block, name), self.decimal, self.layout.separator)
        except values.Unfit as unfit:
            raise self._error(block, name, unfit) from None

    def _guessed(self, block: Block, name: str, key: str, kinds: Sequence[str]) -> pa.ChunkedArray:
        text, kind = self._text(block, name), self.guess.types.get(key, kinds[0])
        try:
            if kind == "float64":
                return values.measures(text, self.decimal, self.layout.separator)
            return text if kind == "string" else values.integers(text, pa.type_for_alias(kind))
        except values.Ambiguous as unfit:
            raise self._error(block, name, unfit) from None
        except values.Unfit as unfit:
            weaker, example = kinds[kinds.index(kind) + 1], self.guess.example
            if key == "ids":
                value = self._misfit(block, name, unfit.row)
                if weaker == "string" or not re.fullmatch("[1-9][0-9]*", value):
                    weaker, example = "string", value[:40]
            better = replace(self.guess, types={**self.guess.types, key: weaker}, example=example)
            raise WrongGuess(better) from None

    def _misfit(self, block: Block, name: str, row: int) -> str:
        """An id that is no integer, unless it is rather a fault in the file."""
        value = self._text(block, name)[row].as_py() or ""
        if value in ("#", "%") and self.layout.separator == " ":
            raise block.error(row, "is a comment, and those may stand only at the top. Remove it.")
        if self.layout.declared.num_vertices is not None:
            problem = "where the format has a vertex's number. Mend the line."
            raise self._error(block, name, values.Unfit(row, problem))
        return value

    def _error(self, block: Block, name: str, unfit: values.Unfit) -> LineError:
        value = self._text(block, name)[unfit.row].as_py()
        return block.error(unfit.row, f"has {value[:40]!r} in column {name!r}, {unfit.problem}")

    def _passing(self, block: Block) -> pa.ChunkedArray | None:
        """The rows that pass the filter, or None without one."""
        tested = self.layout.selection.tested
        if not tested:
            return None
        columns = {key: self._column(block, name) for key, name in tested.items()}
        return passing(self.request.filter, columns)

    def _column(self, block: Block, name: str) -> TextColumn:
        is_end = name in (self.layout.selection.kept[role] for role in self.request.ids)
        ids = partial(self._guessed, block, name, "ids", _ID_TYPES) if is_end else None
        return TextColumn(self._text(block, name), ids, partial(self._numbers, block, name))
