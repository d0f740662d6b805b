"""Where threads are kept: in a folder, or in this process's memory."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bsp_dask.errors import ProgramError
from bsp_dask.runtime.store import MemoryStore, Store


class Saver(ABC):
    """A checkpointer: one store for each `thread_id`."""

    @abstractmethod
    def open(self, thread_id: Any) -> Store: ...


@dataclass(frozen=True)
class ParquetSaver(Saver):
    """Keeps checkpoints in a folder or at an fsspec URL. Only the driver needs to reach it."""

    url: str | os.PathLike[str]
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)

    def open(self, thread_id: Any) -> Store:
        readable = re.sub(r"[^A-Za-z0-9]+", "_", str(thread_id))[:40]
        digest = hashlib.sha256(ascii(str(thread_id)).encode()).hexdigest()[:16]
        return Store(f"{os.fspath(self.url)}/{readable}-{digest}", self.storage_options)


class InMemorySaver(Saver):
    """Keeps the files that a `ParquetSaver` would write, for as long as this object lives."""

    def __init__(self) -> None:
        self._threads: dict[str, dict[str, bytes]] = {}

    def open(self, thread_id: Any) -> Store:
        files = self._threads.setdefault(str(thread_id), {})
        return MemoryStore(f"thread {str(thread_id)!r} of the InMemorySaver", files)


MemorySaver = InMemorySaver


def check_saver(checkpointer: Any) -> None:
    if not isinstance(checkpointer, Saver | None):
        kind = type(checkpointer)
        raise ProgramError(
            f"A {kind.__module__}.{kind.__name__} is not supported as the checkpointer. Give "
            "ParquetSaver(folder) or InMemorySaver(), imported from bsp_dask.workflow."
        )
