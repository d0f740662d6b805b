"""Where threads are kept: in a folder, or in this process's memory."""

import asyncio
import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from bsp_dask.errors import ProgramError
from bsp_dask.runtime.store import MemoryStore, Store
from bsp_dask.workflow.checkpoint.thread import ENTRIES, keep_latest
from bsp_dask.workflow.unsupported import Refusing, remedies


class Saver(Refusing, ABC):
    """A checkpointer: one store for each `thread_id`."""

    UNSUPPORTED = remedies({
        "aget aget_delta_channel_history aget_transcript aget_tuple alist blobs get "
        "get_delta_channel_history get_transcript get_tuple list storage writes":
            "Call get_state() or get_state_history() on the compiled graph.",
        "aput aput_writes get_next_version put put_writes":
            "Call update_state() on the compiled graph.",
        "acopy_thread copy_thread": "Pass the values of get_state() to a new thread.",
        "adelete_for_runs delete_for_runs": "Use prune() or delete_thread().",
        "config_specs serde with_allowlist": "Leave it out: only loaded classes are rebuilt.",
        "from_conn_string setup": "ParquetSaver(folder) is ready to use.",
    })  # fmt: skip

    @abstractmethod
    def open(self, thread_id: Any) -> Store: ...

    def prune(self, thread_ids: Sequence[Any], *, strategy: str = "keep_latest") -> None:
        """Delete these threads' checkpoints: all but the newest, or with "delete" all of them.

        Like a run, this takes each thread over. If it is cut short, call it again.
        """
        if isinstance(thread_ids, str | bytes) or not isinstance(thread_ids, Iterable):
            raise ProgramError(f"prune takes a list of thread ids, as in prune([{thread_ids!r}]).")
        if strategy not in ("keep_latest", "delete"):
            raise ProgramError(f"strategy is 'keep_latest' or 'delete', not {strategy!r}.")
        for store in map(self.open, thread_ids):
            if not store.exists():
                continue
            store.claim()
            if strategy == "keep_latest":
                keep_latest(store)
            else:
                store.retain([], *ENTRIES)
                store.release()

    def delete_thread(self, thread_id: Any) -> None:
        """Delete everything that is saved of a thread."""
        self.prune([thread_id], strategy="delete")

    async def aprune(self, thread_ids: Sequence[Any], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def adelete_thread(self, thread_id: Any) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)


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

    def __init__(self, **others: Any) -> None:
        if any(value is not None for value in others.values()):
            raise ProgramError(f"The arguments {list(others)} are not supported. Leave them out.")
        self._threads: dict[str, dict[str, bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """There is nothing to close."""

    def open(self, thread_id: Any) -> Store:
        files = self._threads.setdefault(str(thread_id), {})
        return MemoryStore(f"thread {str(thread_id)!r} of the InMemorySaver", files)


MemorySaver = InMemorySaver


def check_saver(checkpointer: Any) -> None:
    if not isinstance(checkpointer, Saver | None):
        kind = type(checkpointer)
        raise ProgramError(
            f"{kind.__module__}.{kind.__name__} is not supported as the checkpointer. Give "
            "ParquetSaver(folder) or InMemorySaver(), imported from bsp_dask.workflow."
        )
