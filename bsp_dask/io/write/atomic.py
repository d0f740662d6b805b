"""Writing a result so that, whenever the job is killed, there is the old output or the new one.

Replacing one file is the only atomic step that both disks and object stores have, so an output is
one file, alone or in a folder. Each partition is staged by its own task; then one task streams the
parts into a single file, which is moved into place. A Delta table's commit is such a step too.
Jobs that write to one path take turns at that step, and each checks again what it would replace.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.write.delta import write_delta
from bsp_dask.io.write.ownership import replacing_text
from bsp_dask.io.write.spreadsheet import write_csv
from bsp_dask.io.write.staging import parquet_writer, read_staged, stage
from bsp_dask.io.write.target import PART, Format, Inputs, Target, approved, approved_again
from bsp_dask.io.write.words import write_words
from bsp_dask.io.write.workspace import workspace
from bsp_dask.runtime import Each, Parts, each, gather, recovering
from bsp_dask.runtime.storage import Location, StorageOptions, copy, reporting


@dataclass(frozen=True)
class Written:
    path: str
    rows: int
    guarded: int = 0  # CSV cells that got a leading ' to keep a spreadsheet from running them


def write(
    frame: dd.DataFrame | pd.DataFrame,
    path: Location,
    *,
    format: Format = None,
    overwrite: bool = False,
    inputs: Inputs = (),
    storage_options: StorageOptions = None,
) -> Written:
    """Write a result as Parquet, CSV or Delta. A write that fails or is killed changes nothing.

    Parameters
    ----------
    frame
        A named index, such as `id`, becomes the first column.
    path
        A file that ends in `.parquet`, `.csv`, `.tsv` or `.txt` (the last three also with `.gz`),
        or else a folder for a Parquet dataset. It may be an fsspec URL. A `.txt` file has no
        header, and spaces between values and between the items of lists, as word2vec tools expect.
    format
        "delta" makes the folder a Delta table, which all workers write at once.
    overwrite
        Replace an earlier result. Nothing else is ever replaced.
    inputs
        Paths, globs or URLs that the output must keep clear of.
    storage_options
        Passed to fsspec.
    """
    target = approved(path, overwrite, inputs, storage_options, format)
    if not isinstance(frame, pd.DataFrame | dd.DataFrame | dd.Series):
        raise Error(f"write takes a Dask or pandas DataFrame, not {type(frame).__name__}.")
    return recovering(lambda: write_once(_parts_of(frame), target))


def _parts_of(frame: pd.DataFrame | dd.DataFrame | dd.Series) -> Parts[pd.DataFrame]:
    """Each try needs new tasks, since a result gives other ones once its data has been lost."""
    if isinstance(frame, pd.DataFrame):
        return each("frame", pd.DataFrame, Each([frame]))
    return Parts.of_frame(frame.to_frame() if isinstance(frame, dd.Series) else frame)


def write_once(
    parts: Parts[pd.DataFrame],
    target: Target,
    announce: Callable[[File | str], None] = lambda output: None,
) -> Written:
    """One try. Just before publishing, `announce` is told the file, or the id of a Delta write."""
    with workspace(target.fs, target.stagings) as space:
        staged = stage(parts, target, space)
        if target.is_delta:
            return Written(str(target), write_delta(staged, target, space, announce))
        whole = f"{space.whole}/unfinished"
        joined = each("join-output", _join, Each([staged.paths]), staged.schema, whole, target)
        (written,) = gather(joined)
        announce(File(target.fs, whole))
        header = staged.schema.names if target.kind == "csv" else []
        receipts = replacing_text(File(target.fs, target.file), whole, header)
        with space.turn(str(target)):
            target = approved_again(target)
            with nullcontext() if target.kind == "parquet" else receipts:
                _publish(whole, target)
        return written


def _join(paths: Sequence[str], schema: pa.Schema, whole: str, target: Target) -> Written:
    rows = guarded = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal rows
        for path in paths:
            table = read_staged(path, target)
            rows += len(table)
            if len(table):
                yield table.cast(schema)

    compression = "gzip" if target.suffix.endswith(".gz") else None
    with reporting(f"write {target}"), target.fs.open(whole, "wb", compression=compression) as sink:
        if target.kind == "csv":
            guarded = write_csv(tables(), schema, sink, "\t" if "tsv" in target.suffix else ",")
        elif target.kind == "words":
            write_words(tables(), sink)
        else:
            with parquet_writer(sink, schema) as writer:
                for table in tables():
                    writer.write_table(table)
    return Written(str(target), rows, guarded)


def _publish(whole: str, target: Target) -> None:
    if not isinstance(target.fs, LocalFileSystem):
        copy(target.fs, whole, target.file)
        return
    with open(whole, "rb+") as file:
        os.fsync(file.fileno())
    if target.suffix or target.is_folder:
        os.replace(whole, target.file)
    else:  # an empty folder would read as a result without rows, so it comes with its file
        folder = os.path.dirname(whole)
        os.rename(whole, f"{folder}/{PART}")
        os.rename(folder, target.path)
