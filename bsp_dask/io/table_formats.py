"""Folders in which only a log tells the live files apart.

Delta, Iceberg and Hudi tables are recognised, so that they can be refused. The log of a Spark
stream is a plain list of files, and is followed.
"""

import json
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
    paths = {path for path in files if not re.search(_TEXT, path)}
    if isinstance(fs, LocalFileSystem):
        paths = {resolve(path) for path in paths for resolve in (os.path.abspath, os.path.realpath)}
    for log in _logs(fs, _FORMATS, paths, listed, listing):
        folder, name = posixpath.split(log)
        return Table(folder, *_FORMATS[name])
    return None


def uncommitted(
    fs: fsspec.AbstractFileSystem,
    files: Collection[str],
    listed: str | None,
    listing: Collection[str],
) -> set[str]:
    """The files that a Spark stream is still writing, or that its failed batches left behind."""
    found: set[str] = set()
    for log in _logs(fs, ["_spark_metadata"], files, listed, listing):
        folder, names = posixpath.dirname(log), _committed_names(fs, log)
        below = (path for path in files if folder in _parents(path))
        found.update(path for path in below if posixpath.basename(path) not in names)
    return found


def _committed_names(fs: fsspec.AbstractFileSystem, log: str) -> set[str]:
    """Spark gives each file a unique name, which still holds after the folder is moved."""
    batches = sorted(
        (int(match[1]), path)
        for path in fs.ls(log, detail=False)
        if (match := re.fullmatch(r"(\d+)(\.compact)?", posixpath.basename(path)))
    )
    # A compacted batch includes all earlier ones. Each has a version, then a line for each file.
    start = max((n for n, path in batches if path.endswith(".compact")), default=0)
    texts = (fs.cat_file(path) for n, path in batches if n >= start)
    lines = (line for text in texts for line in text.splitlines()[1:])
    return {posixpath.basename(json.loads(line)["path"]) for line in lines}


def _logs(
    fs: fsspec.AbstractFileSystem,
    names: Collection[str],
    files: Iterable[str],
    listed: str | None,
    listing: Collection[str],
) -> Iterator[str]:
    """The logs of these names in the folders above the files."""
    if "http" in fs.protocol:  # a web server has no folders, and may answer to any name
        return
    seen = {folder for path in listing for folder in (path, *_parents(path))}
    for folder in sorted({folder for path in files for folder in _parents(path)}):
        is_listed = listed is not None and f"{folder}/".startswith(f"{listed.rstrip('/')}/")
        for log in (posixpath.join(folder, name) for name in names):
            if (log in seen or not is_listed) and _is_log(fs, log):
                yield log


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
