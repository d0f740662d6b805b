"""What surrounds the loop: progress, signals, and restarting it after the cluster loses data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

from bsp_dask.errors import ClusterError, NotConverged, SnapshotError
from bsp_dask.graph.profile import profile
from bsp_dask.pregel.checkpoint.folder import Checkpoint
from bsp_dask.pregel.checkpoint.starting_point import StartingPoint
from bsp_dask.pregel.model.program import is_built_in
from bsp_dask.pregel.options import Options
from bsp_dask.pregel.result import Superstep
from bsp_dask.pregel.state import State
from bsp_dask.pregel.tables.convert import Tables, export
from bsp_dask.runtime import LOSSES, Durable, Lost, Recovery, recovering
from bsp_dask.runtime.signals import StopRequest
from bsp_dask.runtime.store import Damaged
from bsp_dask.runtime.watch.progress import Event, Status, watching

Loop = Callable[["Supervisor", Status], Iterator[int]]


class Supervisor:
    """One run of the loop in `pregel/run.py`, which keeps `state` and `finished` up to date."""

    def __init__(self, loop: Loop, start: StartingPoint, options: Options) -> None:
        self.loop, self.start, self.options = loop, start, options
        self.name = type(start.program).__name__
        self.stop = StopRequest()
        self.checkpoint: Checkpoint | None = None
        self.state: State | None = None  # at the last barrier; None while starting or recovering
        self.finished = False  # whether the master returned at that barrier
        self.announced: int | None = None  # how many rows are not news; None before the first state

    def finish(self) -> Superstep:
        with self._deferring_signals():
            for _ in self._barriers():
                pass
        if self.checkpoint and (saved := self.checkpoint.old_result or self.checkpoint.base):
            return saved.step_in_memory(self.state)
        return self._step(last=True)

    def steps(self) -> Iterator[Superstep]:
        with closing(self._barriers()) as barriers:
            while True:
                with self._deferring_signals():
                    if next(barriers, None) is None:
                        return
                yield self._step(last=False)

    def restore(self, status: Status) -> State:
        """The state in the newest snapshot, or else at the starting point."""
        state = self.checkpoint.latest() if self.checkpoint else self.start.state()
        if self.options.report is not None and not status.facts:
            status.update(facts=profile(state.graph))
        if self.announced is None:
            self.announced = len(state.rows)
        status.update(rows=state.rows)
        return state

    def check_may_continue(self, state: State) -> None:
        """Raise after a signal, after a loss, or at `max_supersteps`."""
        self.stop.check()
        if not state.alive:
            raise Lost("a worker left with some of the last superstep")
        limit = self.options.max_supersteps
        if limit and len(state.rows) >= limit:
            raise NotConverged(
                f"{self.name} had not finished after {limit} supersteps. Raise max_supersteps "
                "(--max-supersteps), or leave it out."
            )

    def _barriers(self) -> Generator[int, None, None]:
        """The number of each new superstep, after `on_superstep` has had its row."""
        with self._opened() as status:
            if self.checkpoint and self.checkpoint.old_result:
                if self.options.report is not None:
                    status.update(facts=recovering(lambda: profile(self.start.state().graph)))
                status.update(rows=self.checkpoint.old_result.rows)
                return
            # Outside `_recovering`, so that no error of the user's function is taken for a loss.
            for number in self._recovering(status):
                # There are two rows if data was lost between a snapshot and its superstep's yield.
                for row in status.rows[self.announced :]:
                    self.announced = row.superstep + 1
                    status.announce(row)
                yield number

    def _recovering(self, status: Status) -> Iterator[int]:
        """Run the loop, and again after each loss. A superstep that is repeated is not yielded."""
        recovery, reached = Recovery(), -1
        while True:
            try:
                for number in self.loop(self, status):
                    if number > reached:
                        reached = number
                        recovery.note_progress()
                        yield number
                return
            except (*LOSSES, Damaged) as loss:
                # Mid-run, `Damaged` is a loss: Dask retried a read of a snapshot since pruned.
                if isinstance(loss, Damaged) and self.state is None:
                    raise
                self.state, self.finished = None, False
                self.stop.check()
                status.note(Event(reached, "recovery", f"lost data after superstep {reached}"))
                recovery.note_loss(loss)

    @contextmanager
    def _opened(self) -> Iterator[Status]:
        """Show progress and open the folder. If the run stops or fails, save its last barrier."""
        options = self.options
        with watching(self.name, options.progress, options.report, options.on_superstep) as status:
            status.built_in = is_built_in(type(self.start.program))
            if options.checkpoint is not None:
                self.checkpoint = Checkpoint(self.start, options, status)
            try:
                yield status
                self.stop.check()
            except BaseException as cause:
                if self.checkpoint and not isinstance(cause, SnapshotError):
                    may_save = not (self.stop.urgent or isinstance(cause, ClusterError))
                    if may_save and self.state and self.state.alive:
                        self.checkpoint.try_save(self.state, self.finished)
                    if self.stop.signal or not isinstance(cause, GeneratorExit):
                        self.checkpoint.log_how_to_resume()
                raise

    def _deferring_signals(self) -> AbstractContextManager[None]:
        if self.options.checkpoint is None:
            return nullcontext()
        return self.stop.listening(worth_waiting=lambda: bool(self.state and self.state.alive))

    def _step(self, last: bool) -> Superstep:
        """The last barrier as a `Superstep`. If its data is lost later, the run is replayed."""
        assert self.state
        # `replay` must not refer to `self`, or it would keep later supersteps' data alive.
        loop, start, rows = self.loop, self.start.borrowed(), self.state.rows

        def replay() -> State:
            again = Supervisor(loop, start, Options(progress=False))
            for number in again._barriers():
                if not last and number == len(rows) - 1:
                    break
            assert again.state
            return again.state

        state = Durable(replay, self.state)
        get = state.borrow()

        def tables(names: Collection[str] | None = None) -> Tables:
            return export(get(), names)

        return Superstep(self.name, rows, tables, lambda: get().graph, (state,), _narrowed=tables)
