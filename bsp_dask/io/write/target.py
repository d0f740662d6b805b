"""Where an output goes, and the refusals that keep it from destroying anything."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from bsp_dask.errors import Error
from bsp_dask.io.delta.commits import last_write
from bsp_dask.io.delta.log import LOG, Log, library
from bsp_dask.io.delta.storage import address
from bsp_dask.io.files import File
from bsp_dask.io.text.lines import Span
from bsp_dask.runtime import require_shared
from bsp_dask.runtime.storage import Location, StorageOptions, locate, redact, reporting, shown

PART = "part.0.parquet"  # the one file of an output folder
MARK = b"bsp_dask"  # in the metadata of the Parquet files that we write
STAGING = ".bsp-partial-"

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
    is_delta: bool = False
    replaces: str | None = None  # the id of our write that the Delta table holds

    def __str__(self) -> str:
        return shown(self.fs, self.path)

    @property
    def file(self) -> str:
        return self.path if self.suffix else f"{self.path}/{PART}"

    @property
    def stagings(self) -> list[str]:
        """How the paths of hidden work folders begin, the one to use first."""
        parent, _, name = self.path.rpartition("/")
        beside, inside = f"{parent}/.{name}{STAGING}", f"{self.path}/{STAGING}"
        if not self.is_folder:
            return [beside]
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
    path = os.path.realpath(path) if local else path.rstrip("/")
    with reporting(f"write {shown(fs, path)}"):
        is_folder = fs.isdir(path)
        suffix = "" if is_folder else _suffix(os.fspath(location))
        target = Target(fs, path, suffix, is_folder, format == "delta")
        for source in flattened(inputs):
            _require_apart(target, source, storage_options)
        if target.is_delta:
            target = replace(target, replaces=_replaceable_write(target, overwrite))
        else:
            _require_replaceable(target, overwrite)
        _require_writable(target)
    # Probing in a new output folder would leave it behind, and an empty one reads as no rows.
    url = path if local else os.fspath(location).rstrip("/")
    require_shared(url if target.is_folder else url.rpartition("/")[0] or "/", storage_options)
    return target


def flattened(inputs: Inputs) -> Iterator[Location]:
    """Each of the inputs may itself be a list of paths."""
    if isinstance(inputs, str | os.PathLike):
        yield inputs
    elif inputs is not None:
        for each in inputs:
            yield from flattened(each)


def _suffix(location: str) -> str:
    if known := re.search(r"\.(parquet|[ct]sv(\.gz)?)$", location.lower()):
        return known[0]
    if re.search(r"\.(jsonl?|txt|xlsx?|gz|bz2|xz|zip|zst)$|^-$", location.lower()):
        raise Error(
            f"Cannot write {redact(location)} in that format. Name a folder, or a file that ends "
            "in .parquet, .csv, .tsv, .csv.gz or .tsv.gz."
        )
    return ""


def identity(fs: fsspec.AbstractFileSystem, path: str) -> str:
    """The same text for every way to name a place."""
    local = isinstance(fs, LocalFileSystem)
    return (os.path.realpath(path) if local else fs.unstrip_protocol(path)).rstrip("/")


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


def _require_replaceable(target: Target, overwrite: bool) -> None:
    fs = target.fs
    if target.is_folder and Log(fs, target.path).exists():
        raise Error(
            f"{target} is a Delta table, so it is never overwritten with Parquet. Pass "
            "format='delta' (--format delta), or write to another place."
        )
    _require_folder_of(target, re.escape(PART))
    if fs.exists(target.file):
        is_ours = _is_result(File(fs, target.file), target.suffix)
        _require_consent(target, target.file, is_ours, overwrite)
    else:
        _read.discard(identity(fs, target.file))


def _replaceable_write(target: Target, overwrite: bool) -> str | None:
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
        write, names = last_write(table), [field.name for field in table.schema().fields]
    _require_consent(target, log.folder, write is not None and not _are_edges(names), overwrite)
    return write


def _require_folder_of(target: Target, ours: str) -> None:
    """Refuse a folder with a name in it that the pattern does not match, or a file in its place."""
    if target.is_folder:
        names = (path.rstrip("/") for path in target.fs.ls(target.path, detail=False))
        names = (path.rpartition("/")[2] for path in names if path != target.path)
        if others := sorted(name for name in names if not re.fullmatch(rf"\..*|{ours}", name)):
            kind = "Delta table" if target.is_delta else "result"
            raise Error(
                f"{target} holds other things than a {kind}, such as {others[0]!r}, so it is "
                "never overwritten. Write to another folder, or empty this one yourself."
            )
    elif not target.suffix and target.fs.exists(target.path):
        raise Error(f"{target} is a file, but this output is a folder. Write to another place.")


def _require_consent(target: Target, existing: str, is_ours: bool, overwrite: bool) -> None:
    if identity(target.fs, existing) in _read:
        raise Error(f"A graph was read from {target}, so it is kept. Write to another place.")
    if not is_ours:
        raise Error(
            f"{target} exists and is no result of bsp-dask, so it is never overwritten. "
            "Write to another place, or remove it yourself."
        )
    if not overwrite:
        raise Error(f"{target} exists. Pass overwrite=True (--overwrite) to replace it.")


def _is_result(file: File, suffix: str) -> bool:
    if not file.fs.isfile(file.path):
        return False
    if file.fs.size(file.path) == 0:
        return True
    if suffix not in ("", ".parquet"):
        # Text has no room for a mark, but a result's header begins with the quoted id.
        _, head = next(Span(file, "latin-1").blocks(1), (0, ""))
        return re.match(r'"id"[,\t\n]', head) is not None
    with file.open() as stream:
        try:
            schema = pq.read_schema(stream)
        except pa.ArrowInvalid:
            return False
    return MARK in (schema.metadata or {}) and not _are_edges(schema.names)


def _are_edges(columns: Iterable[str]) -> bool:
    """Edges that we wrote are likely to be some job's input."""
    return {"src", "dst"} <= set(columns)


def _require_writable(target: Target) -> None:
    if isinstance(target.fs, LocalFileSystem):
        folder = os.path.dirname(target.file)
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise Error(f"Cannot write {target}: {folder} is no folder that you may write in.")
    else:
        probe = f"{target.stagings[0]}probe"
        target.fs.pipe_file(probe, b"probe")
        target.fs.rm_file(probe)
