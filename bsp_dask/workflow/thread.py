"""Where a run stands: the stage at the last barrier, and a journal of what has happened since.

A task's writes wait in the journal until the next checkpoint folds them all, which is why none can
be applied twice. In a store, a checkpoint is an entry `state-<number>` with the tables `values` and
`journal`, and entries `writes-<number>` continue that journal.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from bsp_dask.errors import SnapshotError
from bsp_dask.runtime import log
from bsp_dask.runtime.store import Damaged, Manifest, Store
from bsp_dask.workflow.codec import decode, encode
from bsp_dask.workflow.types import Interrupt, Stage, TaskPath, TaskResult, node_of

SAVE_EVERY = 0.5  # seconds

# The kinds of record in a journal, as stored, and how errors describe them. A "frame" is a `Stage`.
KINDS = {
    "done": "a node's update",
    "paused": "an interrupt's value",
    "answers": "the answer",
    "frame": "the input of a task",
}
EncodedRows = list[tuple[str, bytes]]


class Thread:
    """The runs of one `thread_id`. Without a store, it is held in memory only."""

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self.stage = Stage({}, -2, [])
        self.journal: dict[tuple[str, TaskPath], Any] = {}
        self.manifest: Manifest | None = None
        self.past = False  # whether the thread has a newer checkpoint
        self._number = self._parts = 0
        self._unsaved: EncodedRows = []
        self._saved_at = time.monotonic()

    def results(self, stage: Stage, at: TaskPath = ()) -> list[TaskResult]:
        """The results of a stage's finished tasks, in task order."""
        found = ((t, self.journal.get(("done", (*at, i)))) for i, t in enumerate(stage.tasks))
        return [(node_of(task), done[0], done[1]) for task, done in found if done]

    def waiting(self) -> dict[int, str]:
        """The nodes of the unfinished tasks, by index."""
        tasks = enumerate(self.stage.tasks)
        return {i: node_of(task) for i, task in tasks if ("done", (i,)) not in self.journal}

    def questions(self) -> dict[TaskPath, Interrupt]:
        asked = {p: v for (kind, p), v in self.journal.items() if kind == "paused" and v}
        over = {path for kind, path in self.journal if kind == "done"}
        return {path: asked[path] for path in sorted(asked) if not {path, path[:1]} & over}

    def record(self, kind: str, path: TaskPath, value: Any) -> None:
        if self.store:
            self._unsaved.append(_row(kind, path, value))
        self.journal[kind, path] = value

    def save(self, every: float = 0) -> None:
        """Save what has been recorded, unless the last save was within `every` seconds."""
        due = time.monotonic() - self._saved_at >= every
        if self.store and self.manifest and self._unsaved and due:
            entry = self.store.new_entry("writes", _number(self.manifest.entry))
            _write(self.store, entry, {"part": self._parts}, journal=self._unsaved)
            self._unsaved, self._saved_at, self._parts = [], time.monotonic(), self._parts + 1

    def checkpoint(self, stage: Stage, source: str, journal: Any = ()) -> None:
        """Advance to a stage and save it. `journal` is what is already known of its tasks."""
        if store := self.store:
            values = [(key, encode(v, f"state[{key!r}]")) for key, v in stage.values.items()]
            known = {("frame", ()): replace(stage, values={}), **dict(journal)}
            rows = [_row(kind, path, value) for (kind, path), value in known.items()]
            self._number = (self._number or max([0, *map(_number, store.entries("state"))])) + 1
            content = {
                "metadata": {"source": source, "step": stage.step},
                "created_at": datetime.now(UTC).isoformat(),
                "parent": self.manifest and self.manifest.entry,
            }
            entry = store.new_entry("state", self._number)
            self.manifest = _write(store, entry, content, values=values, journal=rows)
        self.stage, self.journal, self._unsaved = stage, dict(journal), []


def history(store: Store, since: str | None) -> Iterator[Thread]:
    """The thread at each checkpoint, newest first. `since` names the one to begin with."""
    states, writes = store.entries("state"), store.entries("writes")
    if since and since not in states:
        raise SnapshotError(f"{store.url} has no checkpoint {since!r}. See get_state_history.")
    for entry in reversed(states[: states.index(since) + 1] if since else states):
        thread = Thread(store)
        thread.past = bool(since) and entry != states[-1]
        try:
            thread.manifest = store.manifest(entry)
            values, rows = (_read(store, thread.manifest, t) for t in ("values", "journal"))
        except Damaged as error:
            if entry == since:
                raise
            log.warning("Skipping a checkpoint: %s.", error)
            continue
        thread.stage = replace(rows[0][1], values=dict(values))
        # A past checkpoint is a place to start again from, so its tasks count as not run.
        if not thread.past:
            parts = _parts(store, [name for name in writes if _number(name) == _number(entry)])
            for key, value in rows[1:] + [row for part in sorted(parts) for row in parts[part]]:
                kind, *path = key.split()
                thread.journal[kind, tuple(map(int, path))] = value
            thread._parts = max(parts, default=0) + 1
        yield thread
        since = since or entry


def _parts(store: Store, entries: list[str]) -> dict[int, list[tuple[str, Any]]]:
    parts = {}
    for entry in entries:
        try:
            manifest = store.manifest(entry)
            parts[manifest.content["part"]] = _read(store, manifest, "journal")
        except Damaged as error:
            log.warning("Some tasks will run again: %s.", error)
    return parts


def _row(kind: str, path: TaskPath, value: Any) -> tuple[str, bytes]:
    return " ".join([kind, *map(str, path)]), encode(value, KINDS[kind])


def _write(store: Store, entry: str, content: dict[str, Any], **tables: EncodedRows) -> Manifest:
    schema, files = pa.schema({"key": pa.string(), "value": pa.large_binary()}), {}
    for name, rows in tables.items():
        table = pa.table([[key for key, _ in rows], [value for _, value in rows]], schema=schema)
        files[name] = [store.write(entry, name, 0, table)]
    store.commit(manifest := Manifest(entry, files, content))
    return manifest


def _read(store: Store, manifest: Manifest, name: str) -> list[tuple[str, Any]]:
    rows = store.read(manifest.files[name][0]).to_pylist()
    return [(row["key"], decode(row["value"])) for row in rows]


def _number(entry: str) -> int:
    return int(entry.split("-")[1])
