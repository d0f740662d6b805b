"""`read_graph`: from files to the pieces that a graph is loaded from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.frames import Frame
from bsp_dask.graph.graph import Graph
from bsp_dask.graph.load import from_pieces
from bsp_dask.graph.merging import Duplicates
from bsp_dask.io.declared import Declared
from bsp_dask.io.direction import DIRECTION, count_undirected, require_undirected
from bsp_dask.io.files import File, find
from bsp_dask.io.filters import parse
from bsp_dask.io.parquet.source import MOST_ROWS, ParquetSource, is_parquet
from bsp_dask.io.selection import EdgeRequest, Request, VertexRequest
from bsp_dask.io.text.counts import check_listed
from bsp_dask.io.text.layout import TextOptions
from bsp_dask.io.text.source import Guess, TextSource, WrongGuess
from bsp_dask.io.write.target import protect
from bsp_dask.runtime import count_cores, recovering
from bsp_dask.runtime.storage import Location, StorageOptions

Piece = Callable[[], pa.Table]
Source = ParquetSource | TextSource


def read_graph(
    path: Location,
    *,
    src: str | int | None = None,
    dst: str | int | None = None,
    weight: str | int | bool | None = None,
    vertices: Location | Frame | None = None,
    directed: bool | None = None,
    duplicates: Duplicates | None = None,
    columns: Sequence[str | int] | str = (),
    filters: Any = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    npartitions: int | None = None,
    storage_options: StorageOptions = None,
) -> Graph:
    """Read a graph from Parquet or text. `graph.description` says how it was read.

    Parameters
    ----------
    path
        A file, a folder, a glob or an fsspec URL.
    src, dst
        The columns of an edge's ends, by name or by number from 0. By default those called
        src/dst, source/target, from/to or the like, in any letter case, or else the only two.
    weight
        The column of weights. By default the one called weight, if any. False ignores it.
    vertices
        A path or a frame with the ids of all vertices in `id`, and any other columns.
    directed
        By default what the file declares, or else True.
    duplicates
        How to merge the weights of a repeated edge: "sum", "min" or "max". A dict such as
        `{"weight": "sum", "score": "max"}` also keeps and merges further columns.
    columns
        Further edge columns to keep, or "all".
    filters
        Keep the edges that meet a condition, or all of a list: `"score>=0.9"` or
        `("score", ">=", 0.9)`. In a list of such lists, any one will do.
    header, separator, decimal, encoding
        For text that leaves them in doubt, or is not UTF-8.
    npartitions
        By default it follows the cores and the size of the graph.
    storage_options
        Passed to fsspec.

    Raises
    ------
    Error
        If the input is broken or can be read in more than one way.
    """
    merged = _merged_columns(duplicates)
    request = EdgeRequest(src, dst, weight, columns or (), parse(filters), merged, directed is None)
    options = TextOptions.checked(header, separator, decimal, encoding)
    edges = _source(find(path, storage_options), request, options)
    declared = edges.declared
    if directed is None:
        directed = declared.directed
    if directed is False and weight is not False:
        duplicates = _keeping_repeats(declared, duplicates)
    listed: Source | Frame | None
    if vertices is None and declared.vertices:
        listed = _source([declared.vertices], VertexRequest(), TextOptions(header=False))
    elif vertices is None or isinstance(vertices, Frame):
        listed = vertices
    else:
        listed = _vertex_source(find(vertices, storage_options), options)

    strings = _has_string_ids(edges) or _has_string_ids(listed)
    guess = Guess({"ids": "string"} if strings else {})
    while True:
        try:
            pieces = [partial(_one_direction, piece, guess) for piece in _pieces(edges, guess)]
            mirrored = directed and declared.mirrored
            graph = from_pieces(
                [partial(_both_ways, piece) for piece in pieces] if mirrored else pieces,
                _vertex_pieces(listed, declared, guess),
                directed=directed is not False and guess.directed,
                duplicates=duplicates,
                npartitions=npartitions,
                names=edges.selection.kept,
                description=_describe(edges, guess),
            )
            break
        except WrongGuess as wrong:
            guess = wrong.better
    if isinstance(edges, TextSource):
        loaded = None if mirrored else graph.num_edges
        recovering(partial(edges.check_counts, count_cores(), guess, loaded))
    if vertices is None:
        check_listed(declared, graph.num_vertices)
    return graph


def _merged_columns(duplicates: Duplicates | None) -> list[str]:
    named = duplicates if isinstance(duplicates, Mapping) else {}
    return [name for name in named if name != "weight"]


def _keeping_repeats(declared: Declared, duplicates: Duplicates | None) -> Duplicates | None:
    """An undirected graph has an edge only once, so the repeats of a multigraph are summed."""
    how = duplicates.get("weight") if isinstance(duplicates, Mapping) else duplicates
    if how or not declared.multiple:
        return duplicates
    if declared.multiple == "ratings":
        raise Error(
            "The file declares that an edge may have several ratings, but an undirected graph has "
            "each edge once. Say how to merge them with duplicates='sum', 'min' or 'max' "
            "(--duplicates)."
        )
    return {**duplicates, "weight": "sum"} if isinstance(duplicates, Mapping) else "sum"


def _source(files: Sequence[File], request: Request, options: TextOptions) -> Source:
    protect(files)
    # An empty file holds no rows, unless it is meant to be Parquet: then it is broken.
    files = [f for f in files if f.size != 0 or f.path.lower().endswith(".parquet")] or files
    if is_parquet(files[0]) or any(file.path.lower().endswith(".parquet") for file in files):
        return recovering(partial(ParquetSource, files, request))
    return recovering(partial(TextSource, files, request, options))


def _vertex_source(files: Sequence[File], options: TextOptions) -> Source:
    """The header and separator given for the edges hold here only where the file leaves a doubt."""
    try:
        return _source(files, VertexRequest(), replace(options, header=None, separator=None))
    except Error:
        return _source(files, VertexRequest(), options)


def _has_string_ids(table: Source | Frame | None) -> bool:
    if isinstance(table, Frame):
        ids = table["id"] if "id" in table.columns else table.index
        kind = ids.dtype.categories.dtype if ids.dtype == "category" else ids.dtype
        return pd.api.types.is_string_dtype(kind)
    return isinstance(table, ParquetSource) and table.has_string_ids


def _pieces(source: Source, guess: Guess) -> list[Piece]:
    if isinstance(source, ParquetSource):
        return source.pieces(count_cores())
    return recovering(partial(source.pieces, count_cores(), guess))


def _vertex_pieces(listed: Source | Frame | None, declared: Declared, guess: Guess) -> Any:
    if isinstance(listed, Source):
        return _pieces(listed, guess)
    if listed is None and declared.num_vertices:
        end = declared.num_vertices + 1
        return [partial(_numbered, n, min(n + MOST_ROWS, end)) for n in range(1, end, MOST_ROWS)]
    return listed


def _numbered(start: int, stop: int) -> pa.Table:
    return pa.table({"id": np.arange(start, stop)})


def _one_direction(piece: Piece, guess: Guess) -> pa.Table:
    edges = piece()
    if not guess.directed:
        require_undirected(edges)
    elif count_undirected(edges):
        raise WrongGuess(replace(guess, directed=False))
    return edges.select([name for name in edges.column_names if name != DIRECTION])


def _both_ways(piece: Piece) -> pa.Table:
    edges = piece()
    back = edges.filter(pc.field("src") != pc.field("dst"))
    back = back.rename_columns({"src": "dst", "dst": "src"}).select(edges.column_names)
    return pa.concat_tables([edges, back])


def _describe(edges: Source, guess: Guess) -> str:
    sentences = [f"Read as {edges.form}: {edges.selection}."]
    if guess.example:
        sentences.append(f"Ids are strings, such as {guess.example!r}.")
    if not guess.directed:
        sentences.append("Each row says that it is undirected.")
    if not guess.quotes:
        sentences.append("Quotes are part of the text.")
    return " ".join(sentences)
