"""A checkpoint folder: Parquet files, and JSON manifests that commit them.

A folder holds entries named `<kind>-<number>-<token>`. Each has `<table>/part-<n>.parquet` files
and may have a `manifest.json`, which is written last. No name is used twice, so nothing is ever
overwritten or renamed, and a file of any other name is never deleted.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from bsp_dask.errors import SnapshotError
from bsp_dask.runtime.credentials import redact_url
from bsp_dask.runtime.storage import (
    Location,
    StorageOptions,
    locate,
    put,
    reporting,
    require_seen,
)

FORMAT = 2  # the newest that this release reads

_OURS = re.compile(r"[a-z]+-\d{8,}-[0-9a-f]{16}/(manifest\.json|[a-z]+/part-\d{5,}\.parquet)")
_OWNER = "bsp-owner"
_reporting = partial(reporting, kind=SnapshotError)


class Damaged(SnapshotError):
    """A file is missing, or is not what was written."""


class SavedFile(TypedDict):
    path: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Manifest:
    """A committed entry: its files by table, and whatever its writer recorded."""

    entry: str
    files: dict[str, list[SavedFile]]
    content: dict[str, Any]
    format: int = 1  # the oldest that can hold it, so that as many releases as possible read it


class Store:
    """A folder at any fsspec URL. Tasks may hold one, to read and write files."""

    def __init__(self, url: Location, options: StorageOptions = None):
        self.url = redact_url(os.fspath(url))  # for messages
        self.fs, root = locate(url, options, SnapshotError)
        self.root = root.rstrip("/")
        self._token = uuid.uuid4().hex

    def exists(self) -> bool:
        self.fs.invalidate_cache()
        with _reporting(f"open {self.url}"):
            return self.fs.isdir(self.root)

    def new_entry(self, kind: str, number: int) -> str:
        return f"{kind}-{number:08d}-{uuid.uuid4().hex[:16]}"

    def write(self, entry: str, name: str, part: int, table: pa.Table) -> SavedFile:
        sink = pa.BufferOutputStream()
        text = [field.name for field in table.schema if pa.types.is_large_string(field.type)]
        pq.write_table(table, sink, use_dictionary=text)
        data = sink.getvalue().to_pybytes()
        path = f"{entry}/{name}/part-{part:05d}.parquet"
        self._put(path, data)
        return SavedFile(path=path, size=len(data), sha256=hashlib.sha256(data).hexdigest())

    def read(self, file: SavedFile) -> pa.Table:
        parquet = pq.ParquetFile(pa.BufferReader(self._verified(file)))
        # Parquet lacks some types, such as whole seconds, but pyarrow stores the original schema.
        given = base64.b64decode(parquet.metadata.metadata[b"ARROW:schema"])
        return parquet.read().cast(pa.ipc.read_schema(pa.py_buffer(given)))

    def verify(self, file: SavedFile) -> None:
        """Raise `Damaged` unless the file is whole. As a task, it sends no data to the driver."""
        self._verified(file)

    def claim(self) -> None:
        """Become the only writer. An earlier one that still runs can no longer commit or delete."""
        self._put(_OWNER, self._token.encode())

    def check_claim(self) -> None:
        """Raise unless this store, or the one that it is a copy of, is still the writer."""
        try:
            owner = self._get(_OWNER)
        except Damaged:
            raise SnapshotError(
                f"{self.url} was emptied during the run, or a new worker does not share it with "
                "the driver. Leave the folder in place, give all workers access to it, and run "
                "again."
            ) from None
        if owner != self._token.encode():
            raise SnapshotError(
                f"Another run has taken over {self.url}, so this one stops. Let that run finish, "
                "and give each job a checkpoint folder of its own."
            )

    def require_visible(self, manifest: Manifest) -> None:
        """`require_shared` for a reader, who may not be allowed to write."""
        path = f"{manifest.entry}/manifest.json"
        self._get(path)
        require_seen(self.fs, f"{self.root}/{path}", self.url)

    def commit(self, manifest: Manifest) -> None:
        self.check_claim()
        body = {"format": manifest.format, "files": manifest.files, **manifest.content}
        text = json.dumps({**body, "sha256": _digest(body)}, allow_nan=False)
        self._put(f"{manifest.entry}/manifest.json", text.encode())

    def entries(self, kind: str) -> list[str]:
        """The entries of a kind, committed or not, by rising number."""
        names = {path.partition("/")[0] for path in self._list()}
        return sorted(name for name in names if name.startswith(f"{kind}-"))

    def manifest(self, entry: str) -> Manifest:
        path = f"{entry}/manifest.json"
        try:
            body = json.loads(self._get(path))
            version = body["format"]
            if version > FORMAT:
                raise SnapshotError(
                    f"{self.url} is in snapshot format {version}, and this release reads formats "
                    f"up to {FORMAT}. Upgrade bsp-dask, or use another folder."
                )
            whole = body.pop("sha256") == _digest(body)
        except (ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            raise Damaged(f"{path} in {self.url} is cut short or changed")
        del body["format"]
        return Manifest(entry, body.pop("files"), body, version)

    def retain(self, manifests: Iterable[Manifest], *kinds: str) -> None:
        """Delete the files, in entries of these kinds, that none of these manifests needs."""
        needed = set()
        for manifest in manifests:
            needed.add(f"{manifest.entry}/manifest.json")
            needed.update(file["path"] for files in manifest.files.values() for file in files)
        # Listing before the check means that no file of a later claimant is on the list.
        stale = [p for p in self._list() if p not in needed and p.partition("-")[0] in kinds]
        self.check_claim()
        # Manifests go first, the oldest first, so a kill never makes an older entry the newest.
        self._delete(sorted(stale, key=lambda path: (not path.endswith(".json"), path)))

    def release(self) -> None:
        """Give up the claim, and remove the local folders that hold no file."""
        self._delete([_OWNER])
        if isinstance(self.fs, LocalFileSystem):
            for folder, _, _ in os.walk(self.root, topdown=False):  # a kill leaves empty ones
                with suppress(OSError):
                    os.rmdir(folder)

    def _delete(self, paths: list[str]) -> None:
        for path in paths:
            with _reporting(f"delete {path} in {self.url}"), suppress(FileNotFoundError):
                self.fs.rm_file(f"{self.root}/{path}")
        if isinstance(self.fs, LocalFileSystem):
            folders = {path.rsplit("/", depth)[0] for path in paths for depth in (1, 2)}
            for folder in sorted(folders, reverse=True):
                with suppress(OSError):
                    self.fs.rmdir(f"{self.root}/{folder}")

    def _list(self) -> list[str]:
        self.fs.invalidate_cache()
        with _reporting(f"list {self.url}"):
            paths = (path.removeprefix(f"{self.root}/") for path in self.fs.find(self.root, 3))
            return [path for path in paths if _OURS.fullmatch(path)]

    def _verified(self, file: SavedFile) -> bytes:
        if not _OURS.fullmatch(file["path"]):
            raise Damaged(f"a manifest in {self.url} names {file['path']!r}, which is not ours")
        data = self._get(file["path"])
        if len(data) != file["size"] or hashlib.sha256(data).hexdigest() != file["sha256"]:
            raise Damaged(f"{file['path']} in {self.url} is cut short or changed")
        return data

    def _get(self, path: str) -> bytes:
        with _reporting(f"read {path} in {self.url}"):
            try:
                return self.fs.cat_file(f"{self.root}/{path}")
            except FileNotFoundError:
                raise Damaged(f"{path} in {self.url} is missing") from None

    def _put(self, path: str, data: bytes) -> None:
        with _reporting(f"write {path} in {self.url}"):
            put(self.fs, f"{self.root}/{path}", data)


class MemoryStore(Store):
    """The same files in a dict, by path. `name` stands for the URL in messages."""

    def __init__(self, name: str, files: dict[str, bytes]):
        self.url, self._files, self._token = name, files, uuid.uuid4().hex

    def exists(self) -> bool:
        return bool(self._files)

    def release(self) -> None:
        self._delete([_OWNER])

    def _delete(self, paths: list[str]) -> None:
        for path in paths:
            self._files.pop(path, None)

    def _list(self) -> list[str]:
        return [path for path in list(self._files) if path != _OWNER]

    def _get(self, path: str) -> bytes:
        try:
            return self._files[path]
        except KeyError:
            raise Damaged(f"{path} in {self.url} is missing") from None

    def _put(self, path: str, data: bytes) -> None:
        self._files[path] = data


def _digest(body: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
