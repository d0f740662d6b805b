"""The loop: supersteps until the master returns, with snapshots, and recovery from any loss."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

from bsp_dask.errors import ClusterError, Error, NotConverged, SnapshotError
from bsp_dask.graph import Graph
from bsp_dask.graph.profile import profile
from bsp_dask.pregel.checkpoint import Checkpoint
from bsp_dask.pregel.master import Conductor
from bsp_dask.pregel.options import Options
from bsp_dask.pregel.origin import Origin
from bsp_dask.pregel.program import Program
from bsp_dask.pregel.state import State
from bsp_dask.pregel.step import Superstep
from bsp_dask.pregel.superstep import superstep
from bsp_dask.pregel.tables import export
from bsp_dask.runtime import LOSSES, Durable, Recovery, log
from bsp_dask.runtime.progress import Event, Status, watching
from bsp_dask.runtime.signals import StopRequest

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
    return _Run(Origin.of_graph(graph, program), Options(**options)).finish()


def steps(graph: Graph, program: Program, **options: Any) -> Iterator[Superstep]:
    """Like `run`, but yield each superstep. To interrupt the run, stop iterating."""
    return _Run(Origin.of_graph(graph, program), Options(**options)).steps()


def resume(step: Superstep, program: Program, **options: Any) -> Superstep:
    """Like `run`, but go on from a superstep: a snapshot, a fork, or one that `steps` gave.

    The program's code may have changed, if its master makes the same calls up to that superstep.
    """
    return _Run(Origin.of_step(step, program), Options(**options)).finish()


class _Run:
    def __init__(self, origin: Origin, options: Options) -> None:
        self.origin, self.options = origin, options
        self.name = type(origin.program).__name__
        self.stop = StopRequest()

    def finish(self) -> Superstep:
        with self._listening():
            (last,) = deque(self._states(), maxlen=1)
        return self._wrap(last)

    def steps(self) -> Iterator[Superstep]:
        with closing(self._states()) as states:
            with self._listening():
                next(states)  # where the run starts is no superstep of its own
            while True:
                with self._listening():
                    state = next(states, None)
                if state is None:
                    return
                yield self._wrap(state)

    def _states(self) -> Generator[State, None, None]:
        """The state that the run starts from, then each later one, once."""
        options = self.options
        with watching(self.name, options.progress, options.report) as status:
            checkpoint = (
                None if options.checkpoint is None else Checkpoint(self.origin, options, status)
            )
            recovery, reached, forgotten = Recovery(), -2, -1
            state: State | None = None
            try:
                while True:
                    try:
                        if state is None:
                            state = self._begin(checkpoint, status)
                            master, forgotten = (
                                Conductor(self.origin.program, state.rows),
                                state.number - 1,
                            )
                        elif master.call:
                            self._check_limits(state)
                            if state.number - forgotten > REMEMBERED:
                                state, forgotten = state.without_past(forgotten), state.number
                            state = superstep(state, master.call)
                            master.advance(state.rows[-1])
                        status.update(rows=state.rows)
                        if checkpoint and (not master.call or checkpoint.due(state)):
                            checkpoint.save(state)
                    except LOSSES as loss:
                        status.note(
                            Event(reached, "recovery", f"lost data after superstep {reached}")
                        )
                        state = None
                        recovery.note_loss(loss)
                        continue
                    # Without a snapshot, a recovery repeats supersteps that the caller has seen.
                    if state.number > reached or not master.call:
                        reached = state.number
                        recovery.note_progress()
                        yield state
                    if not master.call:
                        return
            except BaseException as error:
                if checkpoint and state and not self.stop.urgent:
                    _save_on_the_way_out(checkpoint, state, error)
                raise

    def _begin(self, checkpoint: Checkpoint | None, status: Status) -> State:
        state = (checkpoint.latest() if checkpoint else None) or self.origin.state()
        if self.options.report is not None and not status.facts:
            status.update(facts=profile(state.graph))
        return state

    def _check_limits(self, state: State) -> None:
        if self.stop.signal:
            self.stop.stop()
        limit = self.options.max_supersteps
        if limit and len(state.rows) >= limit:
            raise NotConverged(
                f"{self.name} had not finished after {limit} supersteps. Raise max_supersteps "
                "(--max-supersteps), or leave it out."
            )

    def _listening(self) -> AbstractContextManager[None]:
        return nullcontext() if self.options.checkpoint is None else self.stop.listening()

    def _wrap(self, state: State) -> Superstep:
        origin, number = self.origin, state.number

        def replay() -> State:
            with closing(_Run(origin, Options(progress=False))._states()) as states:
                return next(state for state in states if state.number >= number)

        durable = Durable(replay, state)
        return Superstep(
            self.name, state.rows, lambda: export(durable.get()), lambda: durable.get().graph
        )


def _save_on_the_way_out(checkpoint: Checkpoint, state: State, cause: BaseException) -> None:
    """Keep the last barrier of a run that is stopped or has failed, if its data can be reached."""
    if isinstance(cause, ClusterError | SnapshotError):
        return
    try:
        checkpoint.save(state)
    except (Error, *LOSSES) as error:
        log.warning("Could not save superstep %d: %s", state.number, error)
    if checkpoint.kept and not isinstance(cause, GeneratorExit):
        log.warning(
            "Superstep %d is saved in %s. To continue, run again with resume=True (--resume).",
            checkpoint.kept[-1].number,
            checkpoint.store.url,
        )
