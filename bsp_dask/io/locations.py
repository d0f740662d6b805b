"""From what the user names as the input to the source that reads it."""

import os
from collections.abc import Sequence
from typing import Any

from bsp_dask.errors import Error
from bsp_dask.io.files import File, find
from bsp_dask.io.formats import open_source
from bsp_dask.io.selection import Request
from bsp_dask.io.source import Source
from bsp_dask.io.text.options import TextOptions
from bsp_dask.io.write.target import identity
from bsp_dask.runtime.storage import Location, StorageOptions


def open_location(
    location: Location | Sequence[Location],
    request: Request,
    options: TextOptions,
    storage_options: StorageOptions,
    version: int | None = None,
) -> Source:
    """The one table that a path, or a list of paths, holds."""
    if version is not None:
        raise Error("version= (--version) is for a Delta table. Leave it out for other input.")
    return open_source(_find_all(_as_list(location), storage_options), request, options)


def _as_list(location: Location | Sequence[Location]) -> Sequence[Location]:
    locations: Sequence[Any] = location if isinstance(location, list | tuple) else [location]
    if not locations:
        raise Error("The list of paths is empty. Name at least one file or folder.")
    for each in locations:
        if not isinstance(each, str | os.PathLike):
            raise Error(
                f"read_graph takes a path or a list of paths, not {type(each).__name__!r}. "
                "Pass a table that is in memory to bsp.Graph."
            )
    return locations


def _find_all(locations: Sequence[Location], storage_options: StorageOptions) -> list[File]:
    """A file that several of the locations hold is read once."""
    files: list[File] = []
    seen: set[str] = set()
    for location in locations:
        found = [(identity(file.fs, file.path), file) for file in find(location, storage_options)]
        files += [file for name, file in found if name not in seen]
        seen.update(name for name, _ in found)
    return files
