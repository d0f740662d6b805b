"""Where an output goes, and the refusals that keep it from destroying anything."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

import fsspec
from fsspec.implementations.local import LocalFileSystem

from bsp_dask.errors import Error
from bsp_dask.io.delta.commits import last_write
from bsp_dask.io.delta.log import LOG, Log, library
from bsp_dask.io.delta.storage import address
from bsp_dask.io.files import File
from bsp_dask.io.write.ownership import FileKind, is_ours
from bsp_dask.io.write.workspace import STAGING, workspace
from bsp_dask.runtime import require_shared
from bsp_dask.runtime.credentials import redact_url
from bsp_dask.runtime.storage import (
    Location,
    StorageOptions,
    copy,
    locate,
    put,
    real_path,
    reporting,
    shown,
)

PART = "part.0.parquet"  # the one file of an output folder

Format: TypeAlias = Literal["delta"] | None  # None leaves it to the path's suffix
Inputs: TypeAlias = Iterable["Inputs"] | Location | None

# The files that this process has read graphs from. A frame does not know where it came from, so
# this is how `write` protects an input that it was not told of.
_read: set[str] = set()


@dataclass(frozen=True)
class Target:
    fs: fsspec.AbstractFileSystem
    path: str
    suffix: str  # such as ".csv.gz", or "" for a folder
    is_folder: bool  # already
    overwrite: bool
    is_delta: bool = False
    replaces: str | None = None  # the id of our write that the Delta table holds

    def __str__(self) -> str:
        return shown(self.fs, self.path)

    @property
    def file(self) -> str:
        return self.path if self.suffix else f"{self.path}/{PART}"

    @property
    def kind(self) -> FileKind:
        if self.suffix in ("", ".parquet"):
            return "parquet"
        return "words" if self.suffix.startswith(".txt") else "csv"

    @property
    def stagings(self) -> list[str]:
        """How the paths of hidden work folders begin, the one to use first."""
        parent, _, name = self.path.rpartition("/")
        beside, inside = f"{parent}/.{name}{STAGING}", f"{self.path}/{STAGING}"
        if not self.is_folder:
            return [beside] if self.suffix else [beside, inside]
        local = isinstance(self.fs, LocalFileSystem)
        return [beside, inside] if local and _can_rename(beside, inside) else [inside, beside]


def _can_rename(source: str, destination: str) -> bool:
    """Not into a mount, such as a container's volume, nor from a folder that is not ours."""
    try:
        os.rename(source, destination)  # there is no such file, but Linux looks at mounts first
    except FileNotFoundError:
        mounted = os.path.ismount(os.path.dirname(destination))
        return os.access(os.path.dirname(source), os.W_OK) and not mounted
    except OSError:
        pass
    return False


def delta_part(number: int, write: str) -> str:
    return f"part-{number:05d}-bsp-{write}.parquet"


def protect(files: Iterable[File]) -> None:
    _read.update(identity(file.fs, file.path) for file in files)


def check_output(
    path: Location,
    *,
    format: Format = None,
    overwrite: bool = False,
    inputs: Inputs = (),
    storage_options: StorageOptions = None,
) -> None:
    """Raise an Error now if `write` with the same arguments would refuse the path."""
    approved(path, overwrite, inputs, storage_options, format)


def approved(
    location: Location,
    overwrite: bool,
    inputs: Inputs,
    storage_options: StorageOptions,
    format: Format = None,
) -> Target:
    if format not in (None, "delta"):
        raise Error(
            f"format= takes only 'delta', not {format!r}. For Parquet or CSV, leave it out: the "
            "path's suffix says which."
        )
    fs, path = locate(location, storage_options)
    local = isinstance(fs, LocalFileSystem)
    path = real_path(path) if local else path.rstrip("/")
    with reporting(f"write {shown(fs, path)}"):
        is_folder = fs.isdir(path)
        suffix = "" if is_folder else _suffix(os.fspath(location))
        target = Target(fs, path, suffix, is_folder, overwrite, format == "delta")
        for source in flattened(inputs):
            _require_apart(target, source, storage_options)
        target = _replaceable(target)
        _require_writable(target)
    # Probing in a new output folder would leave it behind, and an empty one reads as no rows.
    url = path if local else os.fspath(location).rstrip("/")
    require_shared(url if target.is_folder else url.rpartition("/")[0] or "/", storage_options)
    return target


def approved_again(target: Target) -> Target:
    """The target as it is just before publishing, when another job may have written it."""
    target.fs.invalidate_cache()
    overtaken = f"Another job has written {target} meanwhile."
    try:
        now = _replaceable(replace(target, is_folder=target.fs.isdir(target.path)))
    except Error as error:
        raise Error(f"{overtaken} {error}") from None
    if now.replaces != target.replaces:
        raise Error(f"{overtaken} Write again to replace that, or write to another place.")
    return now


def flattened(inputs: Inputs) -> Iterator[Location]:
    """Each of the inputs may itself be a list of paths."""
    if isinstance(inputs, str | os.PathLike):
        yield inputs
    elif inputs is not None:
        for each in inputs:
            yield from flattened(each)


def _suffix(location: str) -> str:
    if known := re.search(r"\.(parquet|([ct]sv|txt)(\.gz)?)$", location.lower()):
        return known[0]
    if re.search(r"\.(jsonl?|xlsx?|gz|bz2|xz|zip|zst)$|^-$", location.lower()):
        raise Error(
            f"Cannot write {redact_url(location)} in that format. Name a folder, or a file that "
            "ends in .parquet, .csv, .tsv or .txt, the last three also with .gz."
        )
    return ""


def identity(fs: fsspec.AbstractFileSystem, path: str) -> str:
    """The same text for every way to name a place."""
    local = isinstance(fs, LocalFileSystem)
    return (real_path(path) if local else fs.unstrip_protocol(path)).rstrip("/")


def _require_apart(target: Target, source: Location, storage_options: StorageOptions) -> None:
    fs, path = locate(source, storage_options)
    ours, theirs = identity(target.fs, target.path), identity(fs, path)
    nested = f"{ours}/".startswith(f"{theirs}/") or theirs.startswith(f"{ours}/")
    file = identity(target.fs, target.file)
    in_reach = "**" in theirs or theirs.count("/") in (ours.count("/"), file.count("/"))
    if nested or (in_reach and (fnmatchcase(ours, theirs) or fnmatchcase(file, theirs))):
        raise Error(
            f"The output {target} overlaps {shown(fs, path)}, which this job reads. "
            "Write to another place."
        )


def _replaceable(target: Target) -> Target:
    if target.is_delta:
        return replace(target, replaces=_replaceable_write(target))
    _require_replaceable(target)
    return target


def _require_replaceable(target: Target) -> None:
    fs = target.fs
    if target.is_folder and Log(fs, target.path).exists():
        raise Error(
            f"{target} is a Delta table, so it is never overwritten with Parquet. Pass "
            "format='delta' (--format delta), or write to another place."
        )
    _require_folder_of(target, re.escape(PART))
    if fs.exists(target.file):
        _require_consent(target, target.file, is_ours(File(fs, target.file), target.kind))
    else:
        _read.discard(identity(fs, target.file))


def _replaceable_write(target: Target) -> str | None:
    """The id of the write that a Delta table holds, or None if there is no table yet."""
    library()
    log = Log(target.fs, target.path)
    if target.suffix:
        raise Error(f"A Delta table is a folder, but {target} names a file. Leave out the suffix.")
    address(log.fs, log.root)  # refuses a store that deltalake does not know
    if not log.has_commits():
        _require_folder_of(target, rf"{LOG}|part-\d+-bsp-\w+\.parquet")  # left by a killed write
        _read.discard(identity(log.fs, log.folder))
        return None
    with log.open("write") as table:
        write = last_write(table)
    _require_consent(target, log.folder, write is not None)
    return write


def _require_folder_of(target: Target, ours: str) -> None:
    """Refuse a folder with a name in it that the pattern does not match, or a file in its place."""
    if target.is_folder:
        names = (path.rstrip("/") for path in target.fs.ls(target.path, detail=False))
        names = (path.rpartition("/")[2] for path in names if path != target.path)
        harmless = rf"\..*|_SUCCESS|{ours}"
        if others := sorted(name for name in names if not re.fullmatch(harmless, name)):
            kind = "Delta table" if target.is_delta else "result"
            raise Error(
                f"{target} holds other things than a {kind}, such as {others[0]!r}, so it is "
                "never overwritten. Write to another folder, or empty this one yourself."
            )
    elif not target.suffix and target.fs.exists(target.path):
        raise Error(f"{target} is a file, but this output is a folder. Write to another place.")


def _require_consent(target: Target, existing: str, ours: bool) -> None:
    if identity(target.fs, existing) in _read:
        raise Error(f"A graph was read from {target}, so it is kept. Write to another place.")
    if not ours:
        raise Error(
            f"{target} exists and is no result of bsp-dask, so it is never overwritten. "
            "Write to another place, or remove it yourself."
        )
    if not target.overwrite:
        raise Error(f"{target} exists. Pass overwrite=True (--overwrite) to replace it.")


def _require_writable(target: Target) -> None:
    if isinstance(target.fs, LocalFileSystem):
        folder = os.path.dirname(target.file)
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise Error(f"Cannot write {target}: {folder} is no folder that you may write in.")
        return
    with workspace(target.fs, target.stagings) as space:
        put(target.fs, f"{space.folder}/probe", b"probe")
        try:
            copy(target.fs, f"{space.folder}/probe", f"{space.folder}/copy")
        except NotImplementedError:
            raise Error(
                f"Cannot write {target}: this store cannot copy a finished file into place. Write "
                "to a disk or an object store such as s3://, and upload the result afterwards."
            ) from None
