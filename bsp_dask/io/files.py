"""Finding the files at a path, folder, glob or URL, and batching them into tasks.

`pyarrow.dataset` has no globs, skips folders such as `_key=1`, and reads `key=007` as 7.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar
from urllib.parse import unquote

import fsspec

from bsp_dask.errors import Error
from bsp_dask.io.table_formats import Listing
from bsp_dask.runtime.storage import Location, StorageOptions, locate, reporting, shown

T = TypeVar("T")

_SMALL = 2**16  # bytes of a file that is fetched whole, since a request costs more
_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # in a folder's name, as Hive and DuckDB read it


@dataclass(frozen=True)
class File:
    fs: fsspec.AbstractFileSystem
    path: str
    size: int | None = None  # a web server may not say
    partition: Mapping[str, str | None] = field(default_factory=dict)  # from folders `key=value`

    def __str__(self) -> str:
        return shown(self.fs, self.path)

    @property
    def folders(self) -> dict[str, str | None]:
        """Like `partition`, with the folders above the one that the user named."""
        return _partition(posixpath.normpath(self.path))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with reporting(f"read {self}"), self.fs.open(self.path, "rb") as stream:
            yield stream

    @contextmanager
    def open_ranges(self) -> Iterator[IO[bytes]]:
        """Like `open`, but a remote store sends only the bytes that are read, and none ahead."""
        options = {}
        if self.fs.async_impl and self.size:
            options = {"cache_type": "none" if self.size > _SMALL else "all"}
        with reporting(f"read {self}"), self.fs.open(self.path, "rb", **options) as stream:
            yield stream

    def replaced_error(self) -> Error:
        return Error(
            f"The input changed: {self} was replaced after read_graph first opened it. "
            "Restore the file, or read the graph again."
        )

    def beside(self, suffix: str) -> "File | None":
        """The file of the same name with another suffix, if there is one."""
        path = self.path.rpartition(".")[0] + suffix
        return File(self.fs, path, self.fs.size(path)) if self.fs.isfile(path) else None


def find(location: Location, storage_options: StorageOptions = None) -> list[File]:
    """The data files at a location, in order of their paths."""
    fs, path = locate(location, storage_options)
    name, listed = shown(fs, path), None
    with reporting(f"read {name}"):
        # A literal name comes first, since `edges [old].csv` is also a glob.
        if fs.isfile(path):
            root, found = path, {path: {"name": path, "type": "file", "size": fs.size(path)}}
        elif fs.isdir(path):
            root, listed, found = path, path, fs.find(path, detail=True)
        elif magic := re.search(r"[*?[]", path):
            root, found = path[: magic.start()].rpartition("/")[0], fs.glob(path, detail=True)
            for match, info in list(found.items()):
                if info["type"] == "directory":
                    found |= fs.find(match, detail=True)
        elif fs.exists(path):
            raise Error(f"{name} is a pipe or a device. Save its content as a file.")
        else:
            with suppress(FileNotFoundError):
                fs.info(path)  # raises any other reason, such as a denied access
            root, found = path, {}
        files = [
            File(fs, match, _size(fs, info), _partition(match[len(root) :]))
            for match, info in sorted(found.items())
            if _is_data(match[len(root) :]) and _is_file(fs, info)
        ]
        paths, listing = [file.path for file in files], Listing(fs, found, listed)
        listing.refuse_tables(paths, name)
        if paths != [path]:  # a file that the user names is read in any case
            skipped = set(listing.uncommitted(paths))
            files = [file for file in files if file.path not in skipped]
    if not files:
        raise Error(f"There is no such file, nor a folder with data: {name}. Check the path.")
    return files


def _is_data(relative: str) -> bool:
    """Whether a file is no marker, checksum or work file, as Spark and Hive leave them."""
    parts = relative.split("/")
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in parts)
    return not hidden and not relative.endswith(("$folder$", "/"))


def _is_file(fs: fsspec.AbstractFileSystem, info: Mapping[str, Any]) -> bool:
    if info.get("islink") and not fs.isfile(info["name"]):
        raise Error(f"{info['name']} links to a folder or to nothing. Name the files by a glob.")
    return info["type"] != "directory"


def _size(fs: fsspec.AbstractFileSystem, info: Mapping[str, Any]) -> int | None:
    return fs.size(info["name"]) if info.get("islink") else info["size"]


def _partition(relative: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in relative.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value in _NULLS else unquote(value) for key, value in pairs}


def batches(items: Iterable[tuple[T, int]], target: float) -> Iterator[list[T]]:
    """Group neighbouring (item, size) pairs, so that each group comes close to the target size."""
    batch: list[T] = []
    total = 0
    for item, size in items:
        if batch and total + size / 2 > target:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
