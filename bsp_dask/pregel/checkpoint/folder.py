"""A run's checkpoint folder: whether it may be used, when to save, and what to go on from."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

from bsp_dask.errors import ClusterError, Error, SnapshotError
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.pregel.checkpoint.identity.job import Job
from bsp_dask.pregel.checkpoint.snapshot import (
    KIND,
    TOPOLOGY,
    Snapshot,
    list_snapshots,
    write_snapshot,
)
from bsp_dask.pregel.checkpoint.starting_point import StartingPoint
from bsp_dask.pregel.options import Options
from bsp_dask.pregel.state import State
from bsp_dask.pregel.tables.convert import restore
from bsp_dask.runtime import LOSSES, count_cores, log, recovering, require_shared
from bsp_dask.runtime.store import Damaged, Store
from bsp_dask.runtime.watch.progress import Event, Status

# The share of a run's time that snapshots may take, with a margin under a tenth.
BUDGET = 0.08
# A cautious guess at the cost of a snapshot with its topology, before there is one to measure.
FIRST_SECONDS, SECONDS_PER_ROW = 0.1, 2e-7


def require_usable(options: Options) -> None:
    """Refuse a folder for what can be known without a graph."""
    if options.checkpoint is None:
        return
    store = Store(options.checkpoint, options.storage_options)
    if not options.resume and store.entries(KIND):
        raise SnapshotError(
            f"{store.url} already holds snapshots. Continue from the newest with "
            "resume=True (--resume), or choose an empty folder."
        )
    require_shared(options.checkpoint, options.storage_options)


class Checkpoint:
    def __init__(self, origin: StartingPoint, options: Options, status: Status) -> None:
        assert options.checkpoint is not None
        self.origin, self.options, self.status = origin, options, status
        self.store = Store(options.checkpoint, options.storage_options)
        found = list_snapshots(self.store)
        continuing = bool(found) and found[-1].manifest.entry == origin.saved_as
        require_usable(replace(options, resume=options.resume or continuing))
        opening = time.monotonic()
        data = found[-1].job.data if continuing else recovering(origin.fingerprint)
        self.job = Job(origin.program, data)
        self._check(found)

        # Only a run that passed the checks takes over. Until then the last owner could still save.
        self.store.claim()
        self.kept = list_snapshots(self.store, report=False)
        self._check(self.kept)
        self.old_result = self._take_old_result()
        self._prune()
        self.base: Snapshot | None = None  # the newest snapshot whose topology is known to be whole
        self.started, self.spent, self.last_cost = time.monotonic(), 0.0, 0.0
        # Opening, like a snapshot, passes over all edges and visits the store.
        self.least_guess = max(FIRST_SECONDS, self.started - opening)

    def latest(self) -> State:
        """The state in the newest whole snapshot, or else at the origin."""
        self.store.check_claim()
        self.base = None
        while self.kept:
            try:
                return self._restore(self.kept[-1])
            except Damaged as damage:
                log.warning(
                    "The snapshot of superstep %d is damaged: %s. Using %s.",
                    self.kept.pop().number,
                    damage,
                    f"superstep {self.kept[-1].number}" if self.kept else "the start",
                )
        return self.origin.state(self.origin.topology())

    def pace(self, state: State) -> State:
        """Save if a snapshot is due. Gives the state to go on with."""
        if not self._is_due(state):
            return state
        started = time.monotonic()
        self.save(state)
        # After a loss, Dask would otherwise repeat the supersteps that the snapshot is to spare.
        state = state.without_past()
        self.last_cost = time.monotonic() - started
        self.spent += self.last_cost
        return state

    def save(self, state: State, finished: bool = False) -> None:
        """Save, unless this superstep is saved already, and delete what is no longer kept."""
        if state.number < 0 or self._is_saved(state, finished):
            return
        started = time.monotonic()
        same = self.base if self._has_topology(state) else None
        edges = same.manifest.files["edges"] if same else None
        try:
            manifest = write_snapshot(self.store, state, self.job.record(finished), edges)
        except SnapshotError:
            with suppress(Error):
                self._prune()  # on a full disk, the next try needs the room
            raise
        self.base = Snapshot(self.store, manifest)
        older = [snapshot for snapshot in self.kept if snapshot.number < state.number]
        self.kept = [*older, self.base][-self.options.keep :]
        self._prune()
        text = f"saved superstep {state.number} in {time.monotonic() - started:.2f} s"
        self.status.note(Event(state.number, "snapshot", text))

    def rescue(self, state: State, finished: bool) -> None:
        """`save` for a run that is stopped or has failed. It must not hide the reason."""
        try:
            self.save(state, finished)
        except Exception as error:
            log.warning("Could not save superstep %d: %s", state.number, error)

    def advise(self) -> None:
        if self.kept:
            log.warning(
                "Superstep %d is saved in %s. To continue, run again with resume=True (--resume).",
                self.kept[-1].number,
                self.store.url,
            )

    def _is_saved(self, state: State, finished: bool) -> bool:
        """A mended master may return where the saved one had not. The folder must then say so."""
        if not (self.base and self.base.number == state.number):
            return False
        return self.base.job.finished or self.base.job.is_legacy or not finished

    def _is_due(self, state: State) -> bool:
        if self.options.checkpoint_every:
            return state.number % self.options.checkpoint_every == 0
        cost = self.last_cost
        if not self._has_topology(state) or not cost:
            rows = state.graph.num_edges + state.graph.layout.num_vertices
            cost = max(cost, self.least_guess + SECONDS_PER_ROW * rows / count_cores())
        return self.spent + cost <= BUDGET * (time.monotonic() - self.started + cost)

    def _prune(self) -> None:
        self.store.retain((snapshot.manifest for snapshot in self.kept), KIND, TOPOLOGY)

    def _has_topology(self, state: State) -> bool:
        return self.base is not None and self.base.changed_at == state.changed_at

    def _restore(self, snapshot: Snapshot) -> State:
        tables = snapshot.tables()
        given = self._input_for(snapshot)
        graph = given or snapshot.topology(self.origin.npartitions)
        state = restore(graph, tables, self.origin.program, snapshot.rows)
        try:
            if given:
                snapshot.verify("edges")
            self.base = snapshot
        except Damaged as damage:
            log.warning("The saved edges are damaged: %s. Using the input's.", damage)
        self.status.note(Event(state.number, "resume", f"resuming after superstep {state.number}"))
        return replace(state, changed_at=snapshot.changed_at)

    def _input_for(self, snapshot: Snapshot) -> Partitioned | None:
        """The caller holds the input graph anyway, so it is used if it has the snapshot's edges."""
        if snapshot.changed_at is not None or self.origin.step:
            return None
        try:
            return self.origin.topology()
        except (ClusterError, *LOSSES):
            raise
        except Exception as error:
            log.warning("Using the saved edges, since the input will not do: %s", error)
            return None

    def _check(self, snapshots: list[Snapshot]) -> None:
        for snapshot in snapshots:
            self.job.require_same(snapshot.job, self.store.url)
        if snapshots and snapshots[-1].job.has_other_code(self.origin.program):
            raise SnapshotError(
                f"{self.store.url} holds a finished run, and the program's code has changed since: "
                "a method, a class attribute, a function or global that it uses, or Python's "
                "version. Use another folder, or delete this one. bsp.snapshots(folder)[-1] opens "
                "the old result."
            )

    def _take_old_result(self) -> Snapshot | None:
        """Of another revision's snapshots only a whole result is of use. The others are dropped."""
        if not (self.kept and self.kept[-1].job.is_outdated(self.origin.program)):
            return None
        newest, name = self.kept[-1], type(self.origin.program).__name__
        if newest.job.finished:
            with suppress(Damaged):
                newest.verify("vertices", "messages")
                log.warning(
                    "%s holds the result of another revision of %s. To compute it with the present "
                    "method, use another folder.",
                    self.store.url,
                    name,
                )
                return newest
        log.warning(
            "The method of %s has changed since %s was written, so the job starts again.",
            name,
            self.store.url,
        )
        self.kept = []
        return None
