"""`read_graph`: find the files, open them as sources, and load their pieces as a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.build.chunks import Abort
from bsp_dask.graph.graph import Graph
from bsp_dask.graph.inputs import Frame
from bsp_dask.graph.load import from_pieces
from bsp_dask.graph.merging import Duplicates
from bsp_dask.io.direction import check_direction
from bsp_dask.io.filters import parse
from bsp_dask.io.formats import open_source
from bsp_dask.io.guess import Guess, table_or_abort
from bsp_dask.io.locations import open_location
from bsp_dask.io.parquet.source import MOST_ROWS
from bsp_dask.io.selection import EdgeRequest, VertexRequest
from bsp_dask.io.source import Declared, Piece, Source
from bsp_dask.io.text.counts import check_listed
from bsp_dask.io.text.options import TextOptions
from bsp_dask.runtime import count_cores, recovering
from bsp_dask.runtime.storage import Location, StorageOptions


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
    merged = [n for n in duplicates if n != "weight"] if isinstance(duplicates, Mapping) else []
    request = EdgeRequest(src, dst, weight, columns or (), parse(filters), merged, directed is None)
    options = TextOptions.checked(header, separator, decimal, encoding)
    edges = open_location(path, request, options, storage_options)
    declared = edges.declared
    if directed is None:
        directed = declared.directed
    if directed is False and weight is not False:
        duplicates = _keeping_repeats(declared, duplicates)

    frame = vertices if isinstance(vertices, Frame) else None
    listed: Source | None = None
    if vertices is not None and frame is None:
        listed = _open_vertices(vertices, VertexRequest(), options, storage_options)
    elif vertices is None and edges.vertices:
        listed = edges.vertices
    elif vertices is None and declared.vertices:
        listed = open_source([declared.vertices], VertexRequest(), TextOptions(header=False))
    elif vertices is None and declared.num_vertices:
        listed = _NumberedVertices(declared.num_vertices)

    graph = _load(edges, listed, frame, directed, duplicates, npartitions)
    if vertices is None:
        check_listed(declared, graph.num_vertices)
    return graph


def _open_vertices(
    location: Location, request: VertexRequest, options: TextOptions, storage: StorageOptions
) -> Source:
    """The header and separator given for the edges hold here only where the file leaves a doubt."""
    try:
        return open_location(
            location, request, replace(options, header=None, separator=None), storage
        )
    except Error:
        return open_location(location, request, options, storage)


def _load(
    edges: Source,
    listed: Source | None,
    frame: Frame | None,
    directed: bool | None,
    duplicates: Duplicates | None,
    npartitions: int | None,
) -> Graph:
    """Load the edges, with the vertices of a source or a frame, until the guess holds."""
    cores, mirrored = recovering(count_cores), directed and edges.declared.mirrored
    strings = edges.has_string_ids or (listed.has_string_ids if listed else _has_string_ids(frame))
    guess = Guess({"ids": "string"} if strings else {})
    while True:
        guess = _fit_to_samples(guess, edges, listed)
        pieces: list[Piece] = [
            partial(check_direction, p, guess) for p in edges.pieces(cores, guess)
        ]
        if mirrored:
            pieces = [partial(_both_ways, piece) for piece in pieces]
        loaded = from_pieces(
            [partial(table_or_abort, piece) for piece in pieces],
            [partial(table_or_abort, p) for p in listed.pieces(cores, guess)] if listed else frame,
            directed=directed is not False and guess.directed,
            duplicates=duplicates,
            npartitions=npartitions,
            names=edges.selection.kept,
            description=_describe(edges, guess),
        )
        if isinstance(loaded, Graph):
            recovering(
                partial(edges.check_counts, cores, guess, None if mirrored else loaded.num_edges)
            )
            return loaded
        guess = loaded.reason


def _fit_to_samples(guess: Guess, edges: Source, listed: Source | None) -> Guess:
    samples: list[Piece] = [
        partial(check_direction, piece, guess) for piece in edges.samples(guess)
    ]
    for sample in samples + (listed.samples(guess) if listed else []):
        if isinstance(result := table_or_abort(sample), Abort):
            return _fit_to_samples(result.reason, edges, listed)
    return guess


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


def _has_string_ids(frame: Frame | None) -> bool:
    if frame is None:
        return False
    ids = frame["id"] if "id" in frame.columns else frame.index
    kind = ids.dtype.categories.dtype if ids.dtype == "category" else ids.dtype
    return pd.api.types.is_string_dtype(kind)


class _NumberedVertices(Source):
    """The vertices 1 to n that a format declares."""

    def __init__(self, count: int) -> None:
        self._ids = range(1, count + 1)

    def pieces(self, cores: int, guess: Guess) -> list[Piece]:
        return [partial(self._read, start) for start in self._ids[::MOST_ROWS]]

    def _read(self, start: int) -> pa.Table:
        return pa.table({"id": np.arange(start, min(start + MOST_ROWS, self._ids.stop))})


def _both_ways(piece: Piece) -> pa.Table:
    edges = piece()
    back = edges.filter(pc.field("src") != pc.field("dst"))
    back = back.rename_columns({"src": "dst", "dst": "src"}).select(edges.column_names)
    return pa.concat_tables([edges, back])


def _describe(edges: Source, guess: Guess) -> str:
    sentences = [f"Read as {edges.format}: {edges.selection}."]
    if guess.example:
        sentences.append(f"Ids are strings, such as {guess.example!r}.")
    if not guess.directed:
        sentences.append("Each row says that it is undirected.")
    if not guess.quotes:
        sentences.append("Quotes are part of the text.")
    return " ".join(sentences)
