"""Recognising Delta, Iceberg and Hudi tables, in which only a log tells the live files apart."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import fsspec
from fsspec.implementations.local import LocalFileSystem

# By the folder that holds the log: the format, and a reader that honours the log.
_FORMATS = {
    "_delta_log": ("a Delta", "the deltalake package or Spark"),
    ".hoodie": ("a Hudi", "the hudi package or Spark"),
    "metadata": ("an Iceberg", "pyiceberg or Spark"),
}
_ICEBERG_VERSION = r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?"
_TEXT = r"(?i)\.(csv|tsv|txt)(\.\w+)?$"  # no such table keeps its rows as text


@dataclass(frozen=True)
class Table:
    folder: str
    format: str
    reader: str


def enclosing_table(
    fs: fsspec.AbstractFileSystem,
    files: Iterable[str],
    listed: str | None,
    listing: Collection[str],
) -> Table | None:
    """A table that one of the files lies in. `listing` has every path below `listed`."""
    if "http" in fs.protocol:  # a web server has no folders, and may answer to any name
        return None
    paths = {path for path in files if not re.search(_TEXT, path)}
    if isinstance(fs, LocalFileSystem):
        paths = {resolve(path) for path in paths for resolve in (os.path.abspath, os.path.realpath)}
    seen = {folder for path in listing for folder in (path, *_parents(path))}
    for folder in sorted({folder for path in paths for folder in _parents(path)}):
        is_listed = listed is not None and f"{folder}/".startswith(f"{listed.rstrip('/')}/")
        for name, (format, reader) in _FORMATS.items():
            log = posixpath.join(folder, name)
            if (log in seen or not is_listed) and _is_log(fs, log):
                return Table(folder, format, reader)
    return None


def _parents(path: str) -> Iterator[str]:
    while (parent := posixpath.dirname(path)) not in (path, ""):
        yield (path := parent)


def _is_log(fs: fsspec.AbstractFileSystem, path: str) -> bool:
    with suppress(OSError):  # a user may have no access to the folders above the data
        if not fs.exists(path):
            return False
        return not path.endswith("/metadata") or any(
            re.fullmatch(_ICEBERG_VERSION, posixpath.basename(name))
            for name in fs.ls(path, detail=False)
        )
    return False
