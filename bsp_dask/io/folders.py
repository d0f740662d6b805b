"""The columns that folders called `key=value` give."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from bsp_dask.io.ends import pairs
from bsp_dask.io.files import File
from bsp_dask.io.selection import EdgeRequest, Request


def folder_types(files: Sequence[File]) -> dict[str, pa.DataType]:
    """Like ids, a folder's value is an integer only if all of them are written as integers."""
    values = [pair for file in files for pair in {**file.folders, **file.partition}.items()]
    text = {
        key
        for key, value in values
        if value is not None and not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value)
    }
    return {key: pa.string() if key in text else pa.int64() for key, _ in values}


def with_outer_folders(file: File, request: Request, own: Sequence[str]) -> File:
    """Add the columns of the folders above the given path, where they are meant.

    Such a folder may be part of the table, as `src=7` is, or just a place, as `source=web` is.
    It counts if the request names it, or if it is the one end that the file's columns lack.
    """
    names = [*own, *file.partition]
    present, wanted = {name.strip().lower() for name in names}, request.named
    if isinstance(request, EdgeRequest) and not pairs(names):
        completed = (pair for pair in pairs([*names, *file.folders]) if {*pair} & {*names})
        wanted |= {name.lower() for pair in completed for name in pair}
    outer = {key: value for key, value in file.folders.items() if key.lower() in wanted - present}
    return replace(file, partition={**file.partition, **outer})
