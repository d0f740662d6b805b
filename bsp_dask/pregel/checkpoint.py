"""A run's checkpoint folder: whether it may be used, when to save, and what to go on from."""

from __future__ import annotations

import time
from dataclasses import replace

from bsp_dask.errors import SnapshotError
from bsp_dask.pregel.describe import describe_program
from bsp_dask.pregel.options import Options
from bsp_dask.pregel.origin import Origin
from bsp_dask.pregel.snapshot import Snapshot, list_snapshots, write_snapshot
from bsp_dask.pregel.state import State
from bsp_dask.pregel.tables import restore
from bsp_dask.runtime import count_cores, log, recovering, require_shared
from bsp_dask.runtime.progress import Event, Status
from bsp_dask.runtime.store import Damaged, Store

# The share of a run's time that snapshots may take, with a margin under a tenth.
BUDGET = 0.08
# A cautious guess at the cost of a snapshot with its topology, before there is one to measure.
FIRST_SECONDS, SECONDS_PER_ROW = 0.1, 2e-7


class Checkpoint:
    def __init__(self, origin: Origin, options: Options, status: Status) -> None:
        assert options.checkpoint is not None
        self.origin, self.options, self.status = origin, options, status
        self.store = Store(options.checkpoint, options.storage_options)
        found = list_snapshots(self.store)
        continuing = bool(found) and found[-1].manifest.entry == origin.saved_as
        if found and not (options.resume or continuing):
            raise SnapshotError(
                f"{self.store.url} already holds snapshots. Continue from the newest with "
                "resume=True (--resume), or choose an empty folder."
            )
        require_shared(self.store.url, options.storage_options)
        data = found[-1].identity if continuing else recovering(origin.fingerprint)
        self.identity = data | describe_program(origin.program)
        self._check(found)

        # Only a run that passed the checks takes over. Until then the last owner could still save.
        self.store.claim()
        self.kept = list_snapshots(self.store, report=False)
        self._check(self.kept)
        self.base: Snapshot | None = None  # the newest snapshot whose topology is known to be whole
        self.started, self.spent, self.last_cost = time.monotonic(), 0.0, 0.0

    def latest(self) -> State | None:
        """The state in the newest whole snapshot."""
        while self.kept:
            try:
                return self._restore(self.kept[-1])
            except Damaged as damage:
                number = self.kept.pop().number
                instead = f"superstep {self.kept[-1].number}" if self.kept else "the start"
                log.warning(
                    "The snapshot of superstep %d is damaged: %s. Using %s.",
                    number,
                    damage,
                    instead,
                )
        self.base = None
        return None

    def due(self, state: State) -> bool:
        if self.options.checkpoint_every:
            return state.number % self.options.checkpoint_every == 0
        cost = self.last_cost
        if not self._has_topology(state) or not cost:
            rows = state.graph.num_edges + state.graph.layout.num_vertices
            cost = max(cost, FIRST_SECONDS + SECONDS_PER_ROW * rows / count_cores())
        return self.spent + cost <= BUDGET * (time.monotonic() - self.started + cost)

    def save(self, state: State) -> None:
        """Save, unless this superstep is saved already, and delete what is no longer kept."""
        if state.number < 0 or (self.base and self.base.number == state.number):
            return
        started = time.monotonic()
        edges = (
            self.base.manifest.files["edges"] if self.base and self._has_topology(state) else None
        )
        self.base = Snapshot(self.store, write_snapshot(self.store, state, self.identity, edges))
        older = [snapshot for snapshot in self.kept if snapshot.number < state.number]
        self.kept = [*older, self.base][-self.options.keep :]
        self.store.retain(snapshot.manifest for snapshot in self.kept)
        self.last_cost = time.monotonic() - started
        self.spent += self.last_cost
        text = f"saved superstep {state.number} in {self.last_cost:.2f} s"
        self.status.note(Event(state.number, "snapshot", text))

    def _has_topology(self, state: State) -> bool:
        return self.base is not None and self.base.changed_at == state.changed_at

    def _restore(self, snapshot: Snapshot) -> State:
        snapshot.verify("vertices", "messages")
        self.base = snapshot
        if snapshot.changed_at is not None or self.origin.step:
            graph = snapshot.topology(self.origin.npartitions)
        else:
            graph = self.origin.topology()
            try:
                snapshot.verify("edges")
            except Damaged as damage:
                log.warning("The saved edges are damaged: %s. Using the input's.", damage)
                self.base = None
        state = restore(graph, snapshot.tables(), self.origin.program, snapshot.rows)
        self.status.note(Event(state.number, "resume", f"resuming after superstep {state.number}"))
        return replace(state, changed_at=snapshot.changed_at)

    def _check(self, snapshots: list[Snapshot]) -> None:
        for saved in (snapshot.identity for snapshot in snapshots):
            names = sorted(saved.keys() | self.identity.keys(), key=_most_telling)
            for name in (name for name in names if saved.get(name) != self.identity.get(name)):
                raise SnapshotError(
                    f"The snapshots in {self.store.url} are of another job: {name} is "
                    f"{saved.get(name, 'absent')} there and {self.identity.get(name, 'absent')} "
                    "here. Use the same input, program and parameters, or another folder."
                )


def _most_telling(name: str) -> tuple[bool, bool, bool, bool, str]:
    """Name the difference that explains the others."""
    return name != "the program", "checksum" in name, name.endswith("rows"), "column" in name, name
