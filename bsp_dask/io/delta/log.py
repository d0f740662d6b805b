"""Opening a table's log, and refusing a table that we would read wrongly."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

from fsspec import AbstractFileSystem

from bsp_dask.errors import Error
from bsp_dask.io.delta.storage import address
from bsp_dask.runtime.credentials import redact
from bsp_dask.runtime.storage import reporting, shown

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG = "_delta_log"

_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


def library() -> ModuleType:
    try:
        import deltalake
    except ImportError:
        raise Error(
            "A Delta table needs the deltalake package, on the driver and on every worker. "
            "Install it (pip install deltalake), or the extra `delta`."
        ) from None
    return deltalake


@dataclass(frozen=True)
class Log:
    fs: AbstractFileSystem
    root: str  # the table's folder

    def __str__(self) -> str:
        return f"the Delta table {shown(self.fs, self.root)}"

    @property
    def folder(self) -> str:
        return f"{self.root}/{LOG}"

    def exists(self) -> bool:
        """A web server has no folders, and may answer to any name."""
        return "http" not in self.fs.protocol and self.fs.isdir(self.folder)

    def has_commits(self) -> bool:
        self.fs.invalidate_cache()
        names = self.fs.ls(self.folder, detail=False) if self.exists() else []
        return any(re.search(r"/\d{20}\.[^/#]+$", name) for name in names)

    @contextmanager
    def access(self, verb: str) -> Iterator[tuple[str, dict[str, str]]]:
        """The address and options for deltalake, whose errors become ours, without the secrets."""
        with reporting(f"{verb} {self}"):
            url, options = address(self.fs, self.root)
        try:
            yield url, options
        except (Error, MemoryError):
            raise
        except Exception as error:
            cause = re.split(r"\n\s*0: ", str(error))[0]  # what follows is Rust's backtrace
            for key, value in options.items():
                if re.search("key|secret|token|credential|connection", key):
                    cause = cause.replace(value, "...")
            raise Error(f"Cannot {verb} {self}: {redact(cause).strip().rstrip('.')}.") from None

    @contextmanager
    def open(self, verb: str, version: int | None = None) -> Iterator["DeltaTable"]:
        with self.access(verb) as (url, options):
            yield library().DeltaTable(url, version=version, storage_options=options)

    def require_readable(self, table: "DeltaTable") -> None:
        features = sorted(set(table.protocol().reader_features or ()) - _READER_FEATURES)
        if table.metadata().configuration.get("delta.columnMapping.mode") == "id":
            features.append("columnMapping in mode 'id'")
        if features:
            raise Error(
                f"Cannot read {self}: it uses the table feature {features[0]}, which bsp-dask does "
                "not support. Copy its rows to a new table with the engine that wrote it."
            )
