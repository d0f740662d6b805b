"""The loop: supersteps until the master returns, with snapshots, and recovery from any loss."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

from bsp_dask.errors import ClusterError, NotConverged, SnapshotError
from bsp_dask.graph import Graph
from bsp_dask.graph.profile import profile
from bsp_dask.pregel.checkpoint.folder import Checkpoint
from bsp_dask.pregel.checkpoint.identity.describe import describe_call
from bsp_dask.pregel.checkpoint.starting_point import StartingPoint
from bsp_dask.pregel.master import MasterRunner, require_continuable
from bsp_dask.pregel.model.program import Program
from bsp_dask.pregel.options import Options
from bsp_dask.pregel.result import Superstep
from bsp_dask.pregel.state import State
from bsp_dask.pregel.superstep import superstep
from bsp_dask.pregel.tables.convert import export
from bsp_dask.pregel.totals import with_arguments
from bsp_dask.runtime import LOSSES, Durable, Lost, Recovery
from bsp_dask.runtime.signals import StopRequest
from bsp_dask.runtime.store import Damaged
from bsp_dask.runtime.watch.progress import Event, Status, watching

# The scheduler remembers the tasks of at most this many supersteps.
REMEMBERED = 32


def run(graph: Graph, program: Program, **options: Any) -> Superstep:
    """Run a program from superstep 0 to its end, and return the last superstep.

    Parameters
    ----------
    checkpoint : path or URL, optional
        A folder for snapshots. The last state is always saved.
    checkpoint_every : int, optional
        Supersteps between snapshots. By default they take under a tenth of the run's time.
    keep : int
        How many snapshots stay; two by default.
    resume : bool
        Go on from the folder's newest snapshot, if it has one.
    storage_options : dict, optional
        For the folder's fsspec filesystem.
    max_supersteps : int, optional
        Raise `NotConverged` rather than run more than these.
    progress : bool, optional
        By default progress shows on a terminal and in a notebook. True also writes it to a log.
    report : path, optional
        A page to write about the run, refreshed as it goes.
    """
    return _Run(StartingPoint.of_graph(graph, program), Options.of(options)).finish()


def steps(graph: Graph, program: Program, **options: Any) -> Iterator[Superstep]:
    """Like `run`, but yield each superstep. To interrupt the run, stop iterating.

    The terminal is the caller's between supersteps, so progress shows only if it is asked for.
    """
    options.setdefault("progress", False)
    return _Run(StartingPoint.of_graph(graph, program), Options.of(options)).steps()


def resume(step: Superstep, program: Program, **options: Any) -> Superstep:
    """Like `run`, but go on from a superstep: a snapshot, a fork, or one that `steps` gave.

    The program's code may have changed, if its master makes the same calls up to that superstep.
    A finished run's last snapshot is refused to other code that has no superstep left to compute.
    """
    origin, checked = StartingPoint.of_step(step, program), Options.of(options)
    require_continuable(step, program)
    return step if origin.is_final else _Run(origin, checked).finish()


class _Run:
    def __init__(self, origin: StartingPoint, options: Options) -> None:
        self.origin, self.options = origin, options
        self.name = type(origin.program).__name__
        self.stop = StopRequest()
        self.checkpoint: Checkpoint | None = None
        self.state: State | None = None  # at the last barrier; None while starting or recovering
        self.finished = False  # whether the master returned at that barrier

    def _supersteps(self, status: Status) -> Iterator[int]:
        """Go from the newest snapshot, or the origin, to the end. Yield at every barrier."""
        if self.checkpoint and self.checkpoint.old_result:
            status.update(rows=self.checkpoint.old_result.rows)
            return
        self.state, self.finished = self._begin(status), False
        master = MasterRunner(self.origin.program, self.state.rows)
        while master.call:
            self._check_may_go_on(self.state)
            arguments = describe_call(master.call, strict=self.checkpoint is not None)
            self.state = with_arguments(superstep(self.state, master.call), arguments)
            master.advance(self.state.rows[-1])
            self.finished = master.call is None
            status.update(rows=self.state.rows)
            if self.checkpoint and master.call:
                self.state = self.checkpoint.pace(self.state)
            if len(self.state.rows) % REMEMBERED == 0:
                self.state = self.state.without_past()
            yield self.state.number
        if self.checkpoint:
            self.checkpoint.save(self.state, finished=True)

    def _barriers(self) -> Generator[int, None, None]:
        """`_supersteps`, and again after each loss. A superstep that is repeated is not yielded."""
        recovery, reached = Recovery(), -1
        with self._attended() as status:
            while True:
                try:
                    for number in self._supersteps(status):
                        if number > reached:
                            reached = number
                            recovery.note_progress()
                            yield number
                    return
                except (*LOSSES, Damaged) as loss:
                    # Dask repeats a lost read, though its snapshot may have been pruned since.
                    if isinstance(loss, Damaged) and self.state is None:
                        raise
                    self.state = None
                    self.stop.check()
                    status.note(Event(reached, "recovery", f"lost data after superstep {reached}"))
                    recovery.note_loss(loss)

    def finish(self) -> Superstep:
        with self._listening():
            for _ in self._barriers():
                pass
        if self.checkpoint and (saved := self.checkpoint.old_result or self.checkpoint.base):
            return saved.step_in_memory(self.state)
        return self._step(last=True)

    def steps(self) -> Iterator[Superstep]:
        with closing(self._barriers()) as barriers:
            while True:
                with self._listening():
                    if next(barriers, None) is None:
                        return
                yield self._step(last=False)

    def _begin(self, status: Status) -> State:
        origin = self.origin
        state = self.checkpoint.latest() if self.checkpoint else origin.state(origin.topology())
        if self.options.report is not None and not status.facts:
            status.update(facts=profile(state.graph))
        status.update(rows=state.rows)
        return state

    def _check_may_go_on(self, state: State) -> None:
        self.stop.check()
        if not state.alive:
            raise Lost("a worker left with some of the last superstep")
        limit = self.options.max_supersteps
        if limit and len(state.rows) >= limit:
            raise NotConverged(
                f"{self.name} had not finished after {limit} supersteps. Raise max_supersteps "
                "(--max-supersteps), or leave it out."
            )

    @contextmanager
    def _attended(self) -> Iterator[Status]:
        """Show the run and open its folder. If it is stopped or fails, save its last barrier."""
        with watching(self.name, self.options.progress, self.options.report) as status:
            if self.options.checkpoint is not None:
                self.checkpoint = Checkpoint(self.origin, self.options, status)
            try:
                yield status
                self.stop.check()
            except BaseException as cause:
                if self.checkpoint and not isinstance(cause, SnapshotError):
                    state = self._savable()
                    if state and not (self.stop.urgent or isinstance(cause, ClusterError)):
                        self.checkpoint.rescue(state, self.finished)
                    if self.stop.signal or not isinstance(cause, GeneratorExit):
                        self.checkpoint.advise()
                raise

    def _listening(self) -> AbstractContextManager[None]:
        if self.options.checkpoint is None:
            return nullcontext()
        return self.stop.listening(worth_waiting=lambda: self._savable() is not None)

    def _savable(self) -> State | None:
        return self.state if self.state and self.state.alive else None

    def _step(self, last: bool) -> Superstep:
        """The last barrier for the caller, who may ask for its tables after they were lost."""
        assert self.state
        origin, rows = self.origin, self.state.rows

        def replay() -> State:
            again = _Run(origin, Options(progress=False))
            for number in again._barriers():
                if not last and number == len(rows) - 1:
                    break
            assert again.state
            return again.state

        durable = Durable(replay, self.state)
        return Superstep(
            self.name, rows, lambda: export(durable.get()), lambda: durable.get().graph
        )
