"""Graph files and JSON Lines as pieces, one for each file.

A first task reads a file to learn its columns. Each piece reads it again, so that no table passes
through the driver.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.build.columns import find_weight
from bsp_dask.graph.conditions.compare import EXACT_FLOATS, Comparison, is_text, passed
from bsp_dask.io.files import File
from bsp_dask.io.folders import folder_types, with_outer_folders
from bsp_dask.io.guess import ID_TYPES, Guess, WrongGuess
from bsp_dask.io.interchange.contents import ENDS, Contents
from bsp_dask.io.interchange.document import BLANK, JSON_LINES, WORKBOOK, content, reading
from bsp_dask.io.interchange.gml import gml
from bsp_dask.io.interchange.json_formats import json_lines, node_link
from bsp_dask.io.interchange.pajek import pajek
from bsp_dask.io.interchange.workbook import open_workbooks
from bsp_dask.io.interchange.xml_graphs import gexf, graphml
from bsp_dask.io.selection import EdgeRequest, FileColumns, Request, Selection, require_alike
from bsp_dask.io.source import Declared, Piece, Source
from bsp_dask.io.text import values
from bsp_dask.io.text.options import TextOptions
from bsp_dask.runtime import Each, each, gather

_READERS: dict[str, Callable[[bytes, str | None], Contents]] = {
    "GraphML": graphml,
    "GEXF": gexf,
    "GML": gml,
    "Pajek": pajek,
    "node-link JSON": node_link,
    JSON_LINES: json_lines,
}


def open_interchange(
    files: Sequence[File], formats: Sequence[str | None], request: Request, options: TextOptions
) -> Source:
    """`formats` has the format of each file, of which at least one is an exchange format."""
    file, format = next((file, format) for file, format in zip(files, formats) if format)
    files = [file for file, format in zip(files, formats) if format != BLANK]
    is_table = format in (JSON_LINES, WORKBOOK)
    if set(formats) - {format, BLANK} or (len(files) > 1 and not is_table):
        raise Error(
            f"{file} is {format}, and makes no single table with the other files. Read it by "
            "itself, or pick files with a glob."
        )
    if format == WORKBOOK:
        return open_workbooks(files, request, options)
    if not is_table and not isinstance(request, EdgeRequest):
        raise Error(f"{file} is a graph in {format}, but vertices= (--vertices) takes a table.")
    types = folder_types(files)
    found = gather(each("read-head", _examine, Each(files), format, request, options, types))
    source = _DocumentSource([rows for rows, _, _ in found])
    _, vertices, source.declared = found[0]
    source.vertices = _DocumentSource([vertices]) if vertices else None
    return source


class _DocumentSource(Source):
    def __init__(self, readers: Sequence["_DocumentReader"]) -> None:
        require_alike([one.file for one in readers], [one.selection for one in readers])
        self._readers = readers
        self.format, self.selection = readers[0].format, readers[0].selection
        self.has_string_ids = any(one.has_string_ids for one in readers)

    def pieces(self, cores: int, guess: Guess) -> list[Piece]:
        return [partial(reader.read, guess) for reader in self._readers]


@dataclass(frozen=True)
class _DocumentReader:
    """Reads one table of one file."""

    file: File
    format: str
    options: TextOptions
    digest: bytes
    folder_types: Mapping[str, pa.DataType]
    selection: Selection
    request: Request | None  # None for the vertices of a graph
    has_string_ids: bool = False

    @property
    def roles(self) -> Sequence[str]:
        return self.request.ids if self.request else ("id",)

    def read(self, guess: Guess) -> pa.Table:
        contents, digest = _load(self.file, self.format, self.options)
        if digest != self.digest:
            raise self.file.replaced_error()
        table = self.with_folders(contents.rows if self.request else contents.vertices)
        kept, tested = self.selection.kept, self.selection.tested
        ids = {kept[role]: self._ids(table, kept[role], guess) for role in self.roles}
        columns = {ours: ids.get(name, table[name]) for ours, name in kept.items()}
        if "src" in self.roles and "weight" in kept:
            columns["weight"] = self._weights(table, kept["weight"], contents)

        def meets(condition: Comparison) -> np.ndarray:
            name = tested[condition.column]
            column = columns["weight"] if name == kept.get("weight") else ids.get(name, table[name])
            return passed(condition.test(column, untyped=name not in ids))

        found = pa.table(columns)
        if self.request and tested:
            found = found.filter(self.request.filter.combine(meets))
        for role in (*self.roles, *(["weight"] if "src" in self.roles else [])):
            if role in kept and found[role].null_count:
                raise Error(
                    f"{self.file} has no {role} in {found[role].null_count:,} of its rows: "
                    f"{kept[role]!r} is missing or null. Mend or remove those rows."
                )
        return found

    def with_folders(self, table: pa.Table) -> pa.Table:
        for key, value in self.file.partition.items():
            if key not in table.column_names:
                constant = pa.scalar(value, pa.string()).cast(self.folder_types[key])
                table = table.append_column(key, pa.repeat(constant, len(table)))
        return table

    def narrowest_ids(self, table: pa.Table) -> "_DocumentReader":
        """Learn whether the ids are strings, which saves the load a second start."""
        ids = [self._id_text(table, self.selection.kept[role]) for role in self.roles]
        return replace(self, has_string_ids=any(_fit(text)[0] == "string" for text in ids))

    def _ids(self, table: pa.Table, name: str, guess: Guess) -> pa.ChunkedArray:
        guessed = guess.types.get("ids", ID_TYPES[0])
        kind, ids = _fit(self._id_text(table, name), guessed)
        if kind != guessed:
            raise WrongGuess(replace(guess, types={**guess.types, "ids": kind}))
        return ids

    def _id_text(self, table: pa.Table, name: str) -> pa.ChunkedArray:
        column = table[name]
        if pa.types.is_floating(column.type):
            with suppress(pa.ArrowInvalid):
                if pc.all(pc.less(pc.abs(column), float(EXACT_FLOATS))).as_py():
                    column = column.cast(pa.int64())
        if pa.types.is_floating(column.type) or pa.types.is_nested(column.type):
            raise Error(
                f"{self.file} has {column.type} in {name!r}, but its ids must be integers or "
                "strings. Convert them, or choose the ends with src= and dst= (--src and --dst)."
            )
        text = column.cast(pa.string())
        return pc.if_else(pc.equal(text, ""), None, text)

    def _weights(self, table: pa.Table, name: str, contents: Contents) -> pa.ChunkedArray:
        weights = table[name]
        if is_text(weights.type):
            try:
                weights = values.floats(weights, self.options.decimal, ",")
            except values.Unfit as unfit:
                value = weights[unfit.row].as_py()[:40]
                raise Error(f"{self.file} has {value!r} in {name!r}, {unfit.problem}") from None
        is_default = name.lower() == "weight" or name == contents.weight
        if contents.vertices is not None and is_default:  # as in Pajek, Gephi and NetworkX
            return weights.cast(pa.float64(), safe=False).fill_null(1.0)
        return weights


def _fit(text: pa.ChunkedArray, least: str = ID_TYPES[0]) -> tuple[str, pa.ChunkedArray]:
    """The narrowest type from `least` on that holds these ids, and the ids in it."""
    for kind in ID_TYPES[ID_TYPES.index(least) : -1]:
        with suppress(values.Unfit):
            return kind, values.ids(text, pa.type_for_alias(kind))
    return "string", text


def _load(file: File, format: str, options: TextOptions) -> tuple[Contents, bytes]:
    data = content(file)
    with reading(file, format):
        return _READERS[format](data, options.encoding), hashlib.sha256(data).digest()


def _examine(
    file: File,
    format: str,
    request: Request,
    options: TextOptions,
    types: Mapping[str, pa.DataType],
) -> tuple[_DocumentReader, _DocumentReader | None, Declared]:
    """The readers of a file's rows and of its vertices, and what it declares."""
    contents, digest = _load(file, format, options)
    rows, vertices = contents.rows, contents.vertices
    if vertices is not None and isinstance(request, EdgeRequest):
        request = _for_graph(request, contents, file)
    file = with_outer_folders(file, request, rows.column_names)
    first = [list(row.values()) for row in rows.slice(0, 3).to_pylist()]
    selection = request.select(FileColumns(file, rows.column_names, lambda: first))
    reader = _DocumentReader(file, format, options, digest, types, selection, request)
    reader = reader.narrowest_ids(reader.with_folders(rows))
    if vertices is None:
        return reader, None, Declared()
    everything = Selection({name: name for name in vertices.column_names}, {})
    listed = replace(reader, selection=everything, request=None).narrowest_ids(vertices)
    return reader, listed, _declared(contents, weighted="weight" in selection.kept)


def _for_graph(request: EdgeRequest, contents: Contents, file: File) -> EdgeRequest:
    """The request, with the ends and the weight that the format defines as defaults."""
    if len(contents.directions) > 1 and request.direction:
        raise Error(
            f"{file} has both directed and undirected edges, and a graph has only one kind. Make "
            "all undirected with directed=False (--undirected). For a directed graph, list each "
            "undirected edge both ways in the file and mark it as directed."
        )
    src, dst = ENDS[::-1] if request.src == ENDS[1] or request.dst == ENDS[0] else ENDS
    weight, schema = request.weight, contents.rows.schema
    if (weight is None or weight is True) and contents.weight in schema.names:
        is_number = schema.field(contents.weight).type in (pa.int64(), pa.float64())
        weight = find_weight(schema.names, None) or (contents.weight if is_number else weight)
    return replace(
        request,
        src=src if request.src is None else request.src,
        dst=dst if request.dst is None else request.dst,
        weight=weight,
        direction=request.direction and not contents.directions,
    )


def _declared(contents: Contents, weighted: bool) -> Declared:
    if contents.directions != {False}:
        return Declared(directed=True if contents.directions else None)
    ends = [contents.rows[end].cast(pa.string()) for end in ENDS]
    pairs = pa.table([pc.min_element_wise(*ends), pc.max_element_wise(*ends)], ENDS)
    parallel = len(pairs.group_by(ENDS).aggregate([])) < len(pairs)
    # Parallel edges are counted. Their weights may be lengths, so the user says how those merge.
    multiple = "ratings" if weighted else "amounts"
    return Declared(directed=False, mirrored=True, multiple=multiple if parallel else "")
