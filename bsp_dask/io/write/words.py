"""Tables as lines of words, which is how word2vec tools read sentences. It has no quoting."""

from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.io.write.spreadsheet import flat, sliced
from bsp_dask.kernels.columns import whole
from bsp_dask.kernels.hashing import buffers
from bsp_dask.kernels.sorting import offsets_of_lists

_NO_WORD = r"^$|[\s\p{Z}\x0b\x1c-\x1f\x85]"  # all that Python's str.split() divides at
_LISTS = pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray
_TEXT = pa.large_string()
_NOTHING, _SPACE, _NEWLINE = (pa.scalar(text, _TEXT) for text in ("", " ", "\n"))


def write_words(tables: Iterable[pa.Table], sink: IO[bytes]) -> None:
    """A line for each row, with a space between its values and between the items of a list."""
    for table in sliced(tables):
        cells = [_cells(name, whole(table[name])) for name in table.column_names]
        lines = pc.binary_join_element_wise(*cells, _SPACE)
        offsets, text = buffers(pc.binary_join_element_wise(lines, _NOTHING, _NEWLINE))
        sink.write(text[offsets[0] : offsets[-1]].tobytes())


def _cells(name: str, column: pa.Array) -> pa.Array:
    if column.null_count or not isinstance(column, _LISTS):
        return _words(name, column)
    words = _words(name, column.flatten())
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets_of_lists(column), words), _SPACE)


def _words(name: str, values: pa.Array) -> pa.Array:
    words = whole(flat(pa.chunked_array([values]))).cast(_TEXT)
    is_wrong = words.is_null()
    if not (words.null_count or pa.types.is_integer(values.type)):
        is_wrong = pc.match_substring_regex(words, _NO_WORD)
    if (at := pc.index(is_wrong, True).as_py()) >= 0:
        raise Error(
            f"A .txt file separates values by spaces, so it cannot hold {words[at].as_py()!r:.80} "
            f"of the column {name!r}. Replace missing values and white space, or write Parquet."
        )
    return words
