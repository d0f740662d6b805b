"""Where a run stands: the stage at the last barrier, and a journal of what has happened since.

A task's writes wait in the journal until the next checkpoint folds them all, which is why none can
be applied twice. In a store, a checkpoint is an entry `state-<number>` with the tables `values` and
`journal`, and entries `writes-<number>` continue that journal. Large values are kept apart.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, count
from typing import Any

from bsp_dask.errors import SnapshotError
from bsp_dask.runtime import log
from bsp_dask.runtime.store import Damaged, Manifest, Store
from bsp_dask.workflow.checkpoint.sharing import Row, Tables
from bsp_dask.workflow.state.channels import SeededWrites, with_seed
from bsp_dask.workflow.state.classes import Classes
from bsp_dask.workflow.types import Interrupt, Stage, TaskPath, TaskResult, listed, node_of

SAVE_EVERY = 0.5  # seconds
ENTRIES = ("state", "writes", "shared")

# The kinds of record in a journal, as stored, and how errors describe them. A "frame" is a `Stage`.
KINDS = {
    "done": "a node's update",
    "paused": "an interrupt's value",
    "answers": "the answer",
    "frame": "the input of a task",
}


class Thread:
    """The runs of one `thread_id`. Without a store, it is held in memory only."""

    def __init__(self, store: Store | None) -> None:
        self.tables = store and Tables(store)
        self.stage = Stage({}, -2, [])
        self.journal: dict[tuple[str, TaskPath], Any] = {}
        self.records: list[tuple[tuple[str, TaskPath], Any]] = []  # as read from the store
        self.manifest: Manifest | None = None
        self.past = False  # whether the thread has a newer checkpoint
        self.continued = False  # whether anything was saved after the checkpoint itself
        self._number = self._parts = 0
        self._unsaved: list[Row] = []
        self._encoded: dict[str, Row] = {}  # the values of `stage`, if this object saved them
        self._seeds = count(secrets.randbits(62))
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
        value = self._seeded(kind, value)
        if self.tables and kind in KINDS:  # other kinds concern this run alone
            self._unsaved.append(_row(self.tables, kind, path, value))
        self.journal[kind, path] = value

    def save(self, every: float = 0) -> None:
        """Save what has been recorded, unless the last save was within `every` seconds."""
        due = time.monotonic() - self._saved_at >= every
        if self.tables and self.manifest and self._unsaved and due:
            entry = self.tables.store.new_entry("writes", _number(self.manifest.entry))
            self.tables.write(entry, {"part": self._parts}, journal=self._unsaved)
            self._unsaved, self._saved_at, self._parts = [], time.monotonic(), self._parts + 1

    def checkpoint(self, stage: Stage, source: str, journal: Any = ()) -> None:
        """Advance to a stage and save it. `journal` is what is already known of its tasks."""
        journal = {key: self._seeded(key[0], value) for key, value in dict(journal).items()}
        if tables := self.tables:
            store, same = tables.store, self._unchanged(stage)
            values = [same.get(k) or tables.value_row(k, v) for k, v in stage.values.items()]
            known = {("frame", ()): replace(stage, values={}), **journal}
            rows = [_row(tables, kind, path, value) for (kind, path), value in known.items()]
            self._number = (self._number or max([0, *map(_number, store.entries("state"))])) + 1
            content = {
                "metadata": {"source": source, "step": stage.step},
                "created_at": datetime.now(UTC).isoformat(),
                "parent": self.manifest and self.manifest.entry,
            }
            entry = store.new_entry("state", self._number)
            self.manifest = tables.write(entry, content, values=values, journal=rows)
            self._encoded = {row.key: row for row in values}
        self.stage, self.journal, self._unsaved = stage, journal, []

    def _unchanged(self, stage: Stage) -> dict[str, Row]:
        """The rows that need no encoding. A node may change an object and write it again."""
        updates = (listed(update or {}) for _, update, _ in self.results(self.stage))
        written = {key for writes in chain(*updates) for key in writes}
        kept = (self._encoded.keys() & stage.values.keys()) - written
        return {k: self._encoded[k] for k in kept if stage.values[k] is self.stage.values[k]}

    def _seeded(self, kind: str, value: Any) -> Any:
        return (self._with_seed(value[0]), *value[1:]) if kind == "done" else value

    def _with_seed(self, update: Any) -> Any:
        if isinstance(update, list):
            return [self._with_seed(writes) for writes in update]
        if update is None or type(update) is SeededWrites:
            return update
        return with_seed(update, next(self._seeds))


def history(store: Store, since: str | None, declared: Iterable[Any]) -> Iterator[Thread]:
    """The thread at each checkpoint, newest first. `since` names the one to begin with.

    `declared` is the workflow's schemas and functions, where a stored class is looked for first.
    """
    states, writes, classes = store.entries("state"), store.entries("writes"), Classes(declared)
    if since and since not in states:
        raise SnapshotError(f"{store.url} has no checkpoint {since!r}. See get_state_history.")
    lost, found = None, False
    for entry in reversed(states[: states.index(since) + 1] if since else states):
        thread = Thread(store)
        thread.past = bool(since or found) and entry != states[-1]
        assert thread.tables
        try:
            thread.manifest = store.manifest(entry)
            values, rows = thread.tables.read(thread.manifest, classes, "values", "journal")
        except Damaged as error:
            if entry == since:
                raise
            log.warning("Skipping a checkpoint: %s.", error)
            lost = lost or (thread.manifest and error)
            continue
        thread.stage = replace(rows[0][1], values=dict(values))
        parts = _parts(thread.tables, classes, _continuing(entry, writes))
        for key, value in rows[1:] + [row for part in sorted(parts) for row in parts[part]]:
            kind, *path = key.split()
            thread.records.append(((kind, tuple(map(int, path))), value))
        # A past checkpoint is a place to start again from, so its tasks count as not run.
        thread.journal = {} if thread.past else dict(thread.records)
        thread.continued, thread._parts = bool(parts), max(parts, default=0) + 1
        yield thread
        found = True
    if lost and not found:  # one file may hold a value that every checkpoint needs
        raise SnapshotError(
            f"No checkpoint of this thread is whole: {lost}. Restore that file, or start again "
            "after calling the saver's delete_thread()."
        )


def keep_latest(store: Store) -> None:
    """Delete all that the newest whole checkpoint and its journal do not need."""
    for entry in reversed(store.entries("state")):
        if kept := _whole(store, [entry]):
            kept += _whole(store, _continuing(entry, store.entries("writes")))
            store.retain(kept, *ENTRIES)
            return


def _whole(store: Store, entries: list[str]) -> list[Manifest]:
    whole = []
    for entry in entries:
        with suppress(Damaged):
            manifest = store.manifest(entry)
            for file in chain(*manifest.files.values()):
                store.verify(file)
            whole.append(manifest)
    return whole


def _continuing(entry: str, writes: list[str]) -> list[str]:
    return [name for name in writes if _number(name) == _number(entry)]


def _parts(tables: Tables, classes: Classes, entries: list[str]) -> dict[int, list[Any]]:
    parts = {}
    for entry in entries:
        try:
            manifest = tables.store.manifest(entry)
            (parts[manifest.content["part"]],) = tables.read(manifest, classes, "journal")
        except Damaged as error:
            log.warning("Some tasks will run again: %s.", error)
    return parts


def _row(tables: Tables, kind: str, path: TaskPath, value: Any) -> Row:
    return tables.journal_row(" ".join([kind, *map(str, path)]), value, KINDS[kind])


def _number(entry: str) -> int:
    return int(entry.split("-")[1])
