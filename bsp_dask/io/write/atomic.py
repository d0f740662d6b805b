"""Writing a result so that, whenever the job is killed, there is the old output or the new one.

Replacing one file is the only atomic step that both disks and object stores have, so an output is
one file, alone or in a folder. Each partition is staged by its own task; then one task streams the
parts into a single file, which is moved into place.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.compare import is_text
from bsp_dask.graph.inputs import require_frame, to_table
from bsp_dask.graph.schemas import unify
from bsp_dask.io.write.spreadsheet import write_csv
from bsp_dask.io.write.target import MARK, PART, Target, approved
from bsp_dask.runtime import Each, Parts, each, gather, recovering
from bsp_dask.runtime.storage import Location, StorageOptions, reporting


@dataclass(frozen=True)
class Written:
    path: str
    rows: int
    guarded: int = 0  # CSV cells that got a leading ' to keep a spreadsheet from running them


def write(
    frame: dd.DataFrame | pd.DataFrame,
    path: Location,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location | None] | Location = (),
    storage_options: StorageOptions = None,
) -> Written:
    """Write a result as Parquet or CSV. A write that fails or is killed changes nothing.

    Parameters
    ----------
    frame
        A named index, such as `id`, becomes the first column.
    path
        A file that ends in `.parquet`, `.csv` or `.tsv` (the last two also with `.gz`), or else a
        folder for a Parquet dataset. It may be an fsspec URL.
    overwrite
        Replace an earlier result. Nothing else is ever replaced.
    inputs
        Paths, globs or URLs that the output must keep clear of.
    storage_options
        Passed to fsspec.
    """
    target = approved(path, overwrite, inputs, storage_options)
    if isinstance(frame, pd.DataFrame):
        parts = each("frame", pd.DataFrame, Each([frame]))
    elif isinstance(frame, dd.DataFrame | dd.Series):
        parts = Parts.of_frame(frame.to_frame() if isinstance(frame, dd.Series) else frame)
    else:
        raise Error(f"write takes a Dask or pandas DataFrame, not a {type(frame).__name__}.")
    return recovering(lambda: write_once(parts, target))


def write_once(
    parts: Parts[pd.DataFrame], target: Target, announce: Callable[[str], None] | None = None
) -> Written:
    """One try. `announce` is told the path of the whole file just before that is published."""
    _clear_staging(target)
    try:
        whole, written = _assemble(parts, target)
        if announce:
            announce(whole)
        with reporting(f"write {target}"):
            _publish(whole, target)
        return written
    finally:
        _clear_staging(target)


def _assemble(parts: Parts[pd.DataFrame], target: Target) -> tuple[str, Written]:
    staging = f"{target.stagings[0]}{uuid.uuid4().hex}"
    with reporting(f"write {target}"):
        if isinstance(target.fs, LocalFileSystem):
            os.makedirs(f"{staging}/whole")
    paths = [f"{staging}/{n}.arrow" for n in range(len(parts))]
    schemas = gather(each("stage-output", _stage, parts, Each(paths), target))
    whole = f"{staging}/whole/unfinished"
    (written,) = gather(each("join-output", _join, Each([paths]), unify(schemas), whole, target))
    return whole, written


def _stage(frame: pd.DataFrame, path: str, target: Target) -> pa.Schema:
    table = _to_arrow(frame)
    with (
        reporting(f"write {target}"),
        target.fs.open(path, "wb") as stream,
        pa.ipc.new_stream(stream, table.schema) as writer,
    ):
        writer.write_table(table)
    return table.schema


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    try:
        named = any(name is not None for name in frame.index.names)
        frame = frame.reset_index(drop=not named).rename(columns=str)
        require_frame(frame, "results")
        table = to_table(frame, {name: name for name in frame})
        # pandas needs its metadata to keep integers with nulls from becoming floats, but it cannot
        # read back what it writes there for lists and structs.
        nested = [field.name for field in table.schema if pa.types.is_nested(field.type)]
        empty = frame.iloc[:0].astype(dict.fromkeys(nested, object))
        metadata = pa.Schema.from_pandas(empty, preserve_index=False).metadata
    except (pa.ArrowException, ValueError) as error:
        raise Error(
            f"Cannot write this frame: {error}. Give each column one name and type."
        ) from None
    return table.replace_schema_metadata({**metadata, MARK: b"result"})


def _join(paths: Sequence[str], schema: pa.Schema, whole: str, target: Target) -> Written:
    rows = guarded = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal rows
        for path in paths:
            with target.fs.open(path, "rb") as stream:
                table = pa.ipc.open_stream(stream).read_all()
            rows += len(table)
            if len(table):
                yield table.cast(schema)

    target.fs.invalidate_cache()
    compression = "gzip" if target.suffix.endswith(".gz") else None
    with reporting(f"write {target}"), target.fs.open(whole, "wb", compression=compression) as sink:
        if target.suffix in ("", ".parquet"):
            text = [field.name for field in schema if is_text(field.type) and field.name != "id"]
            with pq.ParquetWriter(sink, schema, use_dictionary=text) as writer:
                for table in tables():
                    writer.write_table(table)
        else:
            guarded = write_csv(tables(), schema, sink, "\t" if "tsv" in target.suffix else ",")
    return Written(str(target), rows, guarded)


def _publish(whole: str, target: Target) -> None:
    if not isinstance(target.fs, LocalFileSystem):
        target.fs.invalidate_cache()
        target.fs.cp_file(whole, target.file)
        return
    with open(whole, "rb+") as file:
        os.fsync(file.fileno())
    if target.suffix or target.is_folder:
        os.replace(whole, target.file)
    else:  # an empty folder would read as a result without rows, so it comes with its file
        folder = os.path.dirname(whole)
        os.rename(whole, f"{folder}/{PART}")
        os.rename(folder, target.path)


def _clear_staging(target: Target) -> None:
    """Remove our work folders, and those of killed writes to the same output."""
    fs = target.fs
    fs.invalidate_cache()
    for prefix in target.stagings:
        parent = prefix.rpartition("/")[0]
        with suppress(OSError):  # what stays behind is hidden, and harms nothing
            for folder in fs.ls(parent, detail=False) if parent else []:
                if folder.startswith(prefix):
                    _remove(fs, folder)


def _remove(fs: AbstractFileSystem, folder: str) -> None:
    if isinstance(fs, LocalFileSystem):
        shutil.rmtree(folder)
    else:  # file by file, since `rm` would take a name with brackets for a glob
        for path in fs.find(folder):
            fs.rm_file(path)
