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
from bsp_dask.io.direction import DIRECTION
from bsp_dask.io.files import File, batches
from bsp_dask.io.selection import Request, require_alike
from bsp_dask.io.text import values
from bsp_dask.io.text.counts import RowCounts, check_counts
from bsp_dask.io.text.fields import LineBlock, QuoteError, TextAfterQuote
from bsp_dask.io.text.filtering import TextColumn, passing
from bsp_dask.io.text.layout import HEAD, TextLayout, TextOptions, examine
from bsp_dask.io.text.lines import BLOCK, LineError, Span
from bsp_dask.runtime import Each, each, gather

T = TypeVar("T")

MAX_ID = 10_000  # characters
MOST_BYTES = 48_000_000
FEWEST_BYTES = 8_000_000  # a span takes at least half of this, which is more than any head
_ID_TYPES = ("int64", "uint64", "string")
_OTHER_TYPES = ("int64", "float64", "string")
_COMMENT = "is a comment, and those may stand only at the top. Move it there."
# What is no id where all others are integers.
_STRAYS = [
    (values.MISSING, "which stands for a missing id. Fill it in, or remove the line."),
    (r"[#%] ?\d+|[#%] .+", "among integer ids. If the line is a comment, move it to the top."),
    (r"#[A-Z/0]+[!?]|-?inf", "which is the result of a failed formula. Fill in the id."),
    (
        r"-?[1-9]\d{0,2}([,.'\pZ]\d{3})+|-?\d([.,]\d+)?e\+\d+|-?\d{16,}\.0|[\x{ff10}-\x{ff19}]+",
        "a formatted or rounded number among integer ids. Export the ids again as plain digits.",
    ),
    (r"(grand )?totals?:?|sum:?", "among integer ids. If the line is no edge, remove it."),
]


@dataclass(frozen=True)
class Guess:
    types: Mapping[str, str] = field(default_factory=dict)  # of "ids" and others; else int64
    example: str = ""  # an id that is no integer
    split: bool = True  # no quoted field lies across the border of two spans
    quotes: bool = True  # a quote at the start of a field opens it
    directed: bool = True  # no row says that it is undirected


class WrongGuess(Error):
    @property
    def better(self) -> Guess:
        return self.args[0]


class TextSource:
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
        self.form, self.selection, self.declared = str(first), first.selection, first.declared

    def pieces(self, cores: int, guess: Guess) -> list[Callable[[], pa.Table]]:
        target = self._target(cores)
        readers = [pair for one in self._layouts for pair in self._readers(one, target, guess)]
        next(readers[0][0].tables(HEAD // 10))  # most wrong guesses show at once
        return [partial(_read, batch) for batch in batches(readers, target)]

    def check_counts(self, cores: int, guess: Guess, loaded: int | None) -> None:
        """Count the rows of files that declare how many, unless just so many edges were loaded."""
        declared = [one.declared.num_rows for one in self._layouts]
        if None not in declared and sum(filter(None, declared)) == loaded:
            return
        for layout in self._layouts:
            if layout.declared.num_rows is not None or layout.possible_count is not None:
                readers = [one for one, _ in self._readers(layout, self._target(cores), guess)]
                spans = gather(each("count-rows", _Reader.count, Each(readers)))
                check_counts(layout, RowCounts(*map(sum, zip(*spans))))

    def _target(self, cores: int) -> float:
        """The bytes that one task should read."""
        total = sum(layout.file.size or 0 for layout in self._layouts)
        return min(max(total / cores, FEWEST_BYTES), MOST_BYTES)

    def _readers(
        self, layout: TextLayout, target: float, guess: Guess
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


def _read(readers: Sequence["_Reader"]) -> pa.Table:
    tables = (table for reader in readers for table in reader.tables(BLOCK))
    return pa.concat_tables(tables, promote_options="default")  # some may declare no direction


@dataclass(frozen=True)
class _Reader:
    layout: TextLayout
    request: Request
    decimal: str | None
    guess: Guess
    span: Span

    def tables(self, size: int) -> Iterator[pa.Table]:
        return self._map(self._table, size)

    def count(self) -> RowCounts:
        return RowCounts(*map(sum, zip(*self._map(self._count, BLOCK))))

    def _count(self, block: LineBlock) -> RowCounts:
        ends = [self._text(block, name) for name in self._id_names]
        up, down = (pc.sum(order(*ends), min_count=0).as_py() for order in (pc.less, pc.greater))
        return RowCounts(up, down, len(block.table) - up - down)

    def _map(self, function: Callable[[LineBlock], T], size: int) -> Iterator[T]:
        blocks = self.span.blocks(size, skip=0 if self.span.start else self.layout.skip)
        # Even a span without lines gives a table, for its types.
        for before, text in chain([next(blocks, (0, ""))], blocks):
            with self.span.locating(before):
                try:
                    yield function(LineBlock(text, self.layout, self.guess.quotes))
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

    def _table(self, block: LineBlock) -> pa.Table:
        kept = self.layout.selection.kept
        self._check_tags(block)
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

    @property
    def _id_names(self) -> list[str]:
        return [self.layout.selection.kept[role] for role in self.request.ids]

    def _text(self, block: LineBlock, name: str) -> pa.ChunkedArray:
        """A column as text, with null for an empty field."""
        if name not in self.layout.names:
            value = pa.scalar(self.layout.file.partition[name], pa.string())
            return pa.chunked_array([pa.repeat(value, len(block.table))])
        text = block.table[self.layout.names.index(name)]
        empty = pc.equal(text, "")
        return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text

    def _check_tags(self, block: LineBlock) -> None:
        tag = self.layout.declared.tag
        if tag and (row := values.first(pc.not_equal(block.table[0], tag))) is not None:
            raise block.error(
                row,
                f"begins with {block.table[0][row].as_py()[:40]!r}, but the problem line declares "
                f"edges that begin with {tag!r}. Save the edges as a plain table.",
            )

    def _check_ids(self, block: LineBlock) -> None:
        """Where ids are strings, nearly any line reads as an edge. Refuse those that are none."""
        if self.guess.types.get("ids") != "string":
            return
        names = self._id_names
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
        if self.layout.separator == " ":
            row = values.first(pc.is_in(block.table[0], pa.array(["#", "%"])))
            if row is not None:
                raise block.error(row, _COMMENT)
        if self.layout.header and len(names) > 1 and not any(map(str.isdecimal, names)):
            # Files that were joined keep their headers, and maybe their byte order marks.
            marked = pa.array([mark + name for name in names for mark in ("", "\ufeff", "#")])
            named = pc.and_(*(pc.is_in(ids, marked) for ids in ends))
            if (row := values.first(pc.and_(named, pc.not_equal(*ends)))) is not None:
                raise block.error(
                    row,
                    "repeats the header. If files were joined, read them from a folder instead. "
                    "If the line is an edge, give the columns other names.",
                )

    def _typed(self, block: LineBlock, ours: str, name: str) -> pa.ChunkedArray:
        if ours in self.request.ids:
            return self._guessed(block, name, "ids", _ID_TYPES)
        if ours == DIRECTION:
            return self._text(block, name)
        if ours == "weight" and self._weighted:
            return self._numbers(block, name)
        return self._guessed(block, name, f"{self.request.ids[0]}: {ours}", _OTHER_TYPES)

    def _numbers(self, block: LineBlock, name: str) -> pa.ChunkedArray:
        try:
            return values.floats(self._text(block, name), self.decimal, self.layout.separator)
        except values.Unfit as unfit:
            raise self._error(block, name, unfit) from None

    def _guessed(
        self, block: LineBlock, name: str, key: str, kinds: Sequence[str]
    ) -> pa.ChunkedArray:
        text, kind = self._text(block, name), self.guess.types.get(key, kinds[0])
        if kind != "string" and name in self.layout.selection.merged:
            text = values.without_missing(text)  # as strings, 9 would be greater than 10
        try:
            if kind == "float64":
                return values.measures(text, self.decimal, self.layout.separator)
            convert = values.ids if key == "ids" else values.integers
            return text if kind == "string" else convert(text, pa.type_for_alias(kind))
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

    def _misfit(self, block: LineBlock, name: str, row: int) -> str:
        """An id that is no integer, unless it is rather a fault in the file."""
        text = self._text(block, name)
        value = text[row].as_py() or ""
        columns = [self._text(block, each) for each in self._id_names]
        ids = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
        for pattern, problem in _STRAYS:
            if (at := values.stray(ids, pattern)) is not None:
                column, at = divmod(at, len(text))
                raise self._error(block, self._id_names[column], values.Unfit(at, problem))
        if self.layout.declared.num_vertices is not None:
            problem = "where the format has a vertex's number. Mend the line."
            raise self._error(block, name, values.Unfit(row, problem))
        return value

    def _error(self, block: LineBlock, name: str, unfit: values.Unfit) -> LineError:
        value = self._text(block, name)[unfit.row].as_py()
        return block.error(unfit.row, f"has {value[:40]!r} in column {name!r}, {unfit.problem}")

    def _passing(self, block: LineBlock) -> pa.ChunkedArray | None:
        """The rows that pass the filter, or None without one."""
        tested = self.layout.selection.tested
        if not tested:
            return None
        columns = {key: self._column(block, name) for key, name in tested.items()}
        return passing(self.request.filter, columns)

    def _column(self, block: LineBlock, name: str) -> TextColumn:
        is_end = name in self._id_names
        ids = partial(self._guessed, block, name, "ids", _ID_TYPES) if is_end else None
        return TextColumn(self._text(block, name), ids, partial(self._numbers, block, name))
