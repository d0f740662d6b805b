"""One version of a table: its columns, and the live files in which a row may pass the filter."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.compare import Comparison, passed
from bsp_dask.io.delta.log import Log, library
from bsp_dask.io.delta.storage import schemes
from bsp_dask.io.files import File
from bsp_dask.io.parquet.deletions import Deletions
from bsp_dask.io.parquet.footer import Mapped, printed
from bsp_dask.io.selection import FileColumns, Request, Rows, Selection
from bsp_dask.runtime.credentials import redact_url

if TYPE_CHECKING:
    from deltalake import DeltaTable


@dataclass(frozen=True)
class DataFile:
    file: File
    partition: Mapping[str, pa.Array]  # the one value of each partition column that is needed
    deletions: Deletions | None


@dataclass(frozen=True)
class TableVersion:
    version: int
    selection: Selection
    columns: Mapping[str, Mapped]  # those that are kept or tested
    files: list[DataFile]


def read_snapshot(log: Log, version: int | None, request: Request) -> TableVersion:
    with log.open("read" if version is None else f"read version {version} of", version) as table:
        log.require_readable(table)
        columns = _columns(table)
        first_rows = cache(partial(_first_rows, table))
        selection = request.select(FileColumns(File(log.fs, log.root), [*columns], first_rows))
        needed = {*selection.kept.values(), *selection.tested.values()}
        actions = pa.table(table.get_add_actions())
        if selection.tested and len(actions):

            def may_meet(condition: Comparison) -> np.ndarray:
                name = selection.tested[condition.column]
                return _may_meet(condition, actions, name, columns[name])

            actions = actions.filter(request.filter.combine(may_meet))
        partition = {
            name: _member(actions, "partition", name, columns[name].type)
            for name in needed.intersection(table.metadata().partition_columns)
        }
        deletions = _deletions(log, table)
        paths = (_path(log, uri) for uri in actions["path"].to_pylist())
        files = [
            DataFile(
                File(log.fs, path, size),
                {name: values.take([n]) for name, values in partition.items()},
                deletions.get(path),
            )
            for n, (path, size) in enumerate(zip(paths, actions["size_bytes"].to_pylist()))
        ]
        files.sort(key=lambda each: each.file.path)
        return TableVersion(table.version(), selection, {n: columns[n] for n in needed}, files)


def _columns(table: "DeltaTable") -> dict[str, Mapped]:
    """With column mapping, files use names of their own, so a renamed column needs no rewrite."""

    def physical(node: dict[str, Any]) -> dict[str, Any]:
        metadata = node.get("metadata")
        name = metadata.get("delta.columnMapping.physicalName") if metadata else None
        return {**node, "name": name} if name and is_mapped else node

    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode") == "name"
    renamed = json.dumps(json.loads(table.schema().to_json(), object_hook=physical))
    stored = pa.schema(library().Schema.from_json(renamed).to_arrow())
    logical = pa.schema(table.schema().to_arrow())
    return {ours.name: Mapped(theirs, ours.type) for ours, theirs in zip(logical, stored)}


def _first_rows(table: "DeltaTable") -> Rows:
    query = library().QueryBuilder().register("input", table)
    rows = pa.table(query.execute("select * from input limit 3").read_all())
    return printed([column.combine_chunks() for column in rows.columns])


def _may_meet(condition: Comparison, actions: pa.Table, name: str, column: Mapped) -> np.ndarray:
    """For each file, False only if the log shows that no row meets the condition.

    The log's bounds of text, floats and decimals may be cut or rounded. The files' own are used.
    """
    kind = column.type
    if name in _members(actions, "partition"):
        return passed(condition.test(_member(actions, "partition", name, kind)))
    lows, highs = (_member(actions, end, column.stored.name, kind) for end in ("min", "max"))
    is_exact = pa.types.is_integer(kind) or pa.types.is_temporal(kind)
    if not is_exact or lows.null_count == len(lows):
        return np.ones(len(actions), bool)
    if pa.types.is_timestamp(kind):  # cut to milliseconds
        margin = timedelta(milliseconds=1)
        lows, highs = pc.subtract(lows, margin), pc.add(highs, margin)
    return condition.may_pass(lows, highs)


def _members(actions: pa.Table, group: str) -> list[str]:
    return actions[group].type.names if group in actions.column_names else []


def _member(actions: pa.Table, group: str, name: str, kind: pa.DataType) -> pa.Array:
    """A column's partition value or bound for each file, or nulls if the log has none."""
    if name not in _members(actions, group) or pa.types.is_nested(kind):
        return pa.nulls(len(actions), kind)
    return pc.struct_field(actions[group], [name]).combine_chunks().cast(kind)


def _deletions(log: Log, table: "DeltaTable") -> dict[str, Deletions]:
    """deltalake builds the masks of all files at once, so each is compressed as it arrives."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    found = {
        _path(log, uri.as_py()): Deletions.of(~kept.values.to_numpy(zero_copy_only=False))
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for uri, kept in zip(batch["filepath"], batch["selection_vector"])
    }
    if found.keys() - {_path(log, uri) for uri in table.get_add_actions()["path"].to_pylist()}:
        raise Error(f"Cannot match the deletionVectors of {log} to its files. Run OPTIMIZE on it.")
    return found


def _path(log: Log, uri: str) -> str:
    """The log names a file by a URI, which is absolute in a shallow clone."""
    scheme = urlsplit(uri).scheme
    if not scheme:
        return unquote(uri) if uri.startswith("/") else f"{log.root}/{unquote(uri)}"
    if scheme not in schemes(log.fs):
        raise Error(
            f"Cannot read {log}: it is a shallow clone of files in another store, such as "
            f"{redact_url(uri)}. Make a deep clone."
        )
    return log.fs._strip_protocol(unquote(uri))
