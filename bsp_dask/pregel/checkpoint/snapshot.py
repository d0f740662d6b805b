"""Writing a snapshot, and opening those of a folder. docs/snapshots.md has the format."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import SnapshotError
from bsp_dask.graph.build.shuffle import build
from bsp_dask.graph.layout import PartitionLayout
from bsp_dask.graph.notes import EdgeNotes
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.graph.repair import repair
from bsp_dask.kernels.sorting import offsets_of
from bsp_dask.pregel.checkpoint.identity.job import PROGRAM, JobRecord
from bsp_dask.pregel.checkpoint.identity.release_0_1 import LegacyRecord
from bsp_dask.pregel.checkpoint.json_values import decode, decode_all, encode, encode_all
from bsp_dask.pregel.checkpoint.segments import (
    EMITTED,
    describe_segments,
    read_segments,
    write_segments,
)
from bsp_dask.pregel.result import Superstep
from bsp_dask.pregel.state import State
from bsp_dask.pregel.tables.convert import Tables, export
from bsp_dask.runtime import Durable, Each, Parts, active_client, each, gather, log, recovering
from bsp_dask.runtime.store import Damaged, Manifest, SavedFile, Store
from bsp_dask.runtime.watch.history import HistoryRow

KIND, TOPOLOGY = "superstep", "topology"


def write_snapshot(
    store: Store, state: State, job: JobRecord, edges: list[SavedFile] | None, base: Manifest | None
) -> Manifest:
    """Write the tables and commit them.

    `edges` are the topology's files, if already saved. `base` is this run's last snapshot.
    """
    entry, tables, graph = store.new_entry(KIND, state.number), export(state), state.graph
    writes = {
        "vertices": (entry, tables.vertices, tables.vertex_schema),
        "messages": (entry, tables.messages, tables.message_schema),
    }
    if edges is None:
        topology = store.new_entry(TOPOLOGY, state.number)
        writes["edges"] = topology, graph.edge_tables(), graph.edge_table_schema()
    # One table at a time, so that each file is written by the worker that holds its partition.
    partitions = Each(range(graph.layout.npartitions))
    files = {
        name: gather(each("snapshot", _write, store, name, partitions, *what))
        for name, what in writes.items()
    }
    content = {
        "superstep": state.number,
        "written": time.time(),
        **vars(job),
        "directed": graph.layout.directed,
        "edge_notes": vars(graph.notes),
        "divisions": encode([*graph.layout.divisions]),
        "sizes": np.diff(graph.layout.starts).tolist(),
        "changed_at": state.changed_at,
        "history": [vars(row) | _converted(vars(row), encode_all) for row in state.rows],
    }
    version = 1
    if tables.emitted.schema:  # a release that knows only format 1 would drop the rows
        files[EMITTED] = write_segments(store, entry, tables.emitted, base)
        content[EMITTED], version = describe_segments(tables.emitted), 2
    manifest = Manifest(entry, {"edges": edges or [], **files}, content, version)
    store.commit(manifest)
    return manifest


def _converted(row: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """The fields of a history's row that JSON may not hold as they are. 0.1 wrote no metrics."""
    return {name: convert(row.get(name, {})) for name in ("aggregates", "metrics")}


def _write(
    store: Store, name: str, part: int, entry: str, table: pa.Table, schema: pa.Schema
) -> SavedFile:
    store.check_claim()  # a worker that joined later may not share the folder
    return store.write(entry, name, part, table.select(schema.names).cast(schema))


@dataclass(frozen=True, eq=False, repr=False)
class SavedStep(Superstep):
    """A superstep from a folder, which knows the job that computed it."""

    _job: JobRecord | None = None


def saved_job(step: Superstep | None) -> JobRecord | None:
    return step._job if isinstance(step, SavedStep) else None


@dataclass(frozen=True)
class Snapshot:
    store: Store
    manifest: Manifest

    @property
    def number(self) -> int:
        return self.manifest.content["superstep"]

    @cached_property
    def job(self) -> JobRecord:
        content = self.manifest.content
        return (JobRecord if "revisions" in content else LegacyRecord).of(content)

    @property
    def changed_at(self) -> int | None:
        return self.manifest.content["changed_at"]

    @cached_property
    def rows(self) -> tuple[HistoryRow, ...]:
        logged = self.manifest.content["history"]
        return tuple(HistoryRow(**row | _converted(row, decode_all)) for row in logged)

    def verify(self, *names: str) -> None:
        """Raise `Damaged` unless these tables are whole."""
        files = [file for name in names for file in self.manifest.files.get(name, ())]
        recovering(lambda: gather(each("verify", self.store.verify, Each(files))))

    def tables(self) -> Tables:
        content = self.manifest.content
        vertex_schema, message_schema = self._schemas["vertices"], self._schemas["messages"]
        starts = offsets_of(np.array(content["sizes"]))
        divisions = tuple(decode(content["divisions"]))
        layout = PartitionLayout(starts, divisions, vertex_schema[0].type, content["directed"])
        vertices, messages = self._read("vertices"), self._read("messages")
        emitted = read_segments(
            self.store, self.manifest, self._schemas.get(EMITTED, pa.schema([]))
        )
        return Tables(layout, vertices, messages, vertex_schema, message_schema, emitted)

    def topology(self, npartitions: int | None = None) -> Partitioned:
        ids = self.tables().vertices.view(methodcaller("select", ["id"]))
        content, edges = self.manifest.content, self._read("edges")
        notes = EdgeNotes(**content.get("edge_notes", {}))
        return build(edges, ids, directed=content["directed"], npartitions=npartitions, notes=notes)

    def step(self) -> Superstep:
        """A superstep that reads the files each time that one of its tables is used."""
        return self._step(self.tables, None)

    def step_in_memory(self, state: State | None) -> Superstep:
        """A superstep whose tables are persisted. It reads the files again only after a loss."""
        # A frame over the state itself would die with any worker. Dask can repeat a read.
        held = export(state) if state and not active_client() else None
        tables = Durable(lambda: self.tables().persisted(), held)
        tables.get()
        return self._step(tables.borrow(), state.graph if state else None, tables)

    def _step(
        self, tables: Callable[[], Tables], graph: Partitioned | None, *held: Durable[Any]
    ) -> Superstep:
        topology = Durable(self.topology, graph, repair)
        return SavedStep(
            self.job.identity[PROGRAM],
            self.rows,
            tables,
            topology.borrow(),
            (*held, topology),
            _saved_as=self.manifest.entry,
            _saved=True,
            _job=self.job,
        )

    @cached_property
    def _schemas(self) -> dict[str, pa.Schema]:
        self.store.require_visible(self.manifest)
        names = [name for name in self.manifest.files if name != "edges"]
        firsts = Each([self.manifest.files[name][0] for name in names])
        schemas = recovering(
            lambda: gather(each("schema", self.store.read, firsts).view(attrgetter("schema")))
        )
        return dict(zip(names, schemas))

    def _read(self, name: str) -> Parts[pa.Table]:
        return each("read", self.store.read, Each(self.manifest.files[name]))


def list_snapshots(store: Store, report: bool = True) -> list[Snapshot]:
    """The snapshots with valid manifests, oldest first. With `report`, the others are logged."""
    found = []
    for entry in store.entries(KIND):
        try:
            found.append(Snapshot(store, store.manifest(entry)))
        except Damaged as damage:
            if report:
                log.warning("Passing over a half-written or damaged snapshot: %s.", damage)
    return sorted(
        found, key=lambda snapshot: (snapshot.number, snapshot.manifest.content["written"])
    )


class Snapshots(Mapping[int, Superstep]):
    """The supersteps that a folder keeps, by number. `[-1]` is the newest."""

    def __init__(self, store: Store) -> None:
        self._url = store.url
        self._kept = {snapshot.number: snapshot for snapshot in list_snapshots(store)}

    def __iter__(self) -> Iterator[int]:
        return iter(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, number: int) -> Superstep:
        numbers = [*self._kept]
        if isinstance(number, int) and -len(numbers) <= number < 0:
            number = numbers[number]
        if number not in self._kept:
            raise NotKept(f"{self._url} has no snapshot of superstep {number!r}, only {numbers}.")
        return self._kept[number].step()

    def __repr__(self) -> str:
        return f"<Snapshots in {self._url}: supersteps {[*self._kept]}>"


class NotKept(SnapshotError, KeyError):
    __str__ = SnapshotError.__str__  # KeyError's would put the message in quotes


def snapshots(
    folder: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> Snapshots:
    """The supersteps that a checkpoint folder keeps, by number. They need no input or program."""
    return Snapshots(existing_folder(folder, storage_options))


def existing_folder(url: str | os.PathLike[str], options: Mapping[str, Any] | None) -> Store:
    store = Store(url, options)
    if not store.exists():
        raise SnapshotError(f"There is no checkpoint folder {store.url}. Check the path.")
    return store
