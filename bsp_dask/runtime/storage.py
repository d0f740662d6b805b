"""Any fsspec URL: opening it, changing its files, and checking that the workers share it."""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import fsspec
from fsspec.implementations.ftp import FTPFileSystem
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from bsp_dask.errors import Error, SnapshotError
from bsp_dask.runtime.cluster import active_client, connected, roster
from bsp_dask.runtime.credentials import redact_url, remember_credentials, without_credentials

Location: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

LONGEST_COPY = 3600  # seconds to wait for a copy that a store makes in the background
_SAMPLE = 2**16  # bytes at each end of a file that its fingerprint covers


def shown(fs: fsspec.AbstractFileSystem, path: str) -> str:
    """A path for a message, without the password or signature that a URL may hold."""
    return path if isinstance(fs, LocalFileSystem) else redact_url(fs.unstrip_protocol(path))


@contextmanager
def reporting(action: str, kind: type[Error] = Error) -> Iterator[None]:
    """Turn a failure of the storage into an error of ours.

    Stores and codecs share no exception type. Theirs is not chained, since it may quote a secret.
    """
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        message = f"Cannot {action}: {without_credentials(cause).rstrip('.')}."
        if kind is SnapshotError:
            message += (
                " Check the address, the permissions and the free space, then run again; what was "
                "saved before is intact."
            )
        raise kind(message) from None


def locate(
    location: Location, options: StorageOptions, kind: type[Error] = Error
) -> tuple[fsspec.AbstractFileSystem, str]:
    """The filesystem of a path or URL, and the absolute path in it."""
    if not os.fspath(location):
        raise kind("The path is empty. Name a file or a folder.")
    remember_credentials(os.fspath(location), options)
    with reporting(f"open {redact_url(os.fspath(location))}", kind):
        fs, path = fsspec.url_to_fs(os.fspath(location), **(options or {}))
    fs.invalidate_cache()
    return fs, path


def real_path(path: str) -> str:
    """A local path with its links resolved, and with fsspec's `/` as separator on every system."""
    return make_path_posix(os.path.realpath(path))


def make_folder(fs: fsspec.AbstractFileSystem, folder: str) -> None:
    if not fs.async_impl:  # an object store has no folders, and would try to make a bucket
        fs.makedirs(folder, exist_ok=True)


def remove_folder(fs: fsspec.AbstractFileSystem, folder: str) -> None:
    if isinstance(fs, LocalFileSystem):
        shutil.rmtree(folder)
        return
    # One by one, since `rm` would take a name with brackets for a glob.
    fs.invalidate_cache()
    found = fs.find(folder, withdirs=not fs.async_impl, detail=True)
    for path in sorted(found, reverse=True):
        with suppress(FileNotFoundError):
            (fs.rmdir if found[path]["type"] == "directory" else fs.rm_file)(path)


def put(fs: fsspec.AbstractFileSystem, path: str, data: bytes) -> None:
    """Write a file so that it outlasts a power cut."""
    make_folder(fs, path.rpartition("/")[0])
    if not isinstance(fs, LocalFileSystem):
        fs.pipe_file(path, data)
        return
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def copy(fs: fsspec.AbstractFileSystem, source: str, destination: str) -> None:
    """Copy a file within a store, and wait for it: on Azure, `cp_file` only starts the copy."""
    expected, started = fingerprint(fs, source), time.monotonic()
    fs.cp_file(source, destination)
    while (waited := time.monotonic() - started) < LONGEST_COPY:
        with suppress(FileNotFoundError):
            if fingerprint(fs, destination) == expected:
                return
        time.sleep(min(0.01 + waited / 4, 5))
    raise Error(
        f"The store has not finished copying to {shown(fs, destination)} after {LONGEST_COPY} s, "
        "or another job has replaced that file. Write it again with overwrite=True (--overwrite)."
    )


def fingerprint(fs: fsspec.AbstractFileSystem, path: str) -> str:
    """A hash of a file's size and of both its ends, which is cheap at any size."""
    fs.invalidate_cache()
    size = fs.size(path)
    digest = hashlib.sha256(str(size).encode())
    for start in sorted({0, max(size - _SAMPLE, 0)}) if size else ():
        digest.update(fs.cat_file(path, start=start, end=min(start + _SAMPLE, size)))
    return digest.hexdigest()[:16]


def require_shared(folder: Location, options: StorageOptions = None) -> None:
    """Refuse a folder that cannot be written, or in which the workers do not see the driver's."""
    (fs, root), name = locate(folder, options, SnapshotError), redact_url(os.fspath(folder))
    if isinstance(fs, FTPFileSystem):
        raise Error(
            f"Cannot write in {name}: tasks cannot share an FTP connection. Use a disk or an "
            "object store such as s3://, and upload the files afterwards."
        )
    if isinstance(fs, LocalFileSystem) and not active_client():
        return
    probe = f"{root.rstrip('/')}/.bsp-probe-{uuid.uuid4().hex}"
    with reporting(f"write in {name}", SnapshotError):
        put(fs, probe, b"new")
        try:
            put(fs, probe, b"replaced")
            require_seen(fs, probe, name)
        finally:
            fs.rm_file(probe)


def require_seen(fs: fsspec.AbstractFileSystem, path: str, folder: str) -> None:
    """Refuse a folder if some worker cannot read this file in it."""
    if not (client := active_client()):
        return
    roster(client, max_age=0)  # waits until there is a worker to ask
    with connected(client):
        seen = client.run(_sees, fs, path, on_error="ignore")
    if blind := [worker for worker, sees in seen.items() if not sees]:
        raise Error(
            f"The driver and the workers do not share {folder}: worker {blind[0]} cannot see a "
            "file there. Use a shared mount or an object store such as s3://."
        )


def _sees(fs: fsspec.AbstractFileSystem, path: str) -> bool:
    try:
        return bool(fs.cat_file(path, 0, 1))
    except Exception:
        return False
