"""Driving a program's master, and replaying a saved history through it."""

import copy
from collections.abc import Generator, Sequence

from bsp_dask.errors import ProgramError, SnapshotError
from bsp_dask.pregel.checkpoint.identity import release_0_1
from bsp_dask.pregel.checkpoint.identity.describe import describe_call
from bsp_dask.pregel.checkpoint.identity.job import Job
from bsp_dask.pregel.checkpoint.snapshot import saved_job
from bsp_dask.pregel.model.plan import error_context
from bsp_dask.pregel.model.program import Call, Program, Totals
from bsp_dask.pregel.result import Superstep
from bsp_dask.runtime.watch.history import HistoryRow
from bsp_dask.runtime.watch.metrics import Metric, extend


class MasterRunner:
    """`call` is the next superstep, or None once the master has returned.

    `metrics` has all that the master has recorded, during the replay too.
    """

    def __init__(self, program: Program, rows: Sequence[HistoryRow]) -> None:
        """A generator cannot be saved, so replay the logged totals through a new one."""
        self._program = program
        self._dask_texts: dict[str, str] = {}
        self.metrics: dict[str, Metric] = {}
        with error_context(program, "master"):
            self._master = program.master()
            if not isinstance(self._master, Generator):
                raise ProgramError("It must be a generator that yields bsp.Call(self.some_phase).")
            self.call = self._next(None)
        for row in rows:
            self._check(row)
            self.advance(row)

    def advance(self, row: HistoryRow) -> dict[str, float]:
        """Give the master a superstep's totals. Returns the latest values that it records."""
        counts = row.active, row.awake, row.messages, row.small, row.workers, row.cores
        totals = Totals(row.superstep, copy.deepcopy(row.aggregates), *counts)
        try:
            with error_context(self._program, "master", row.superstep):
                self.call = self._next(totals)
        finally:  # a run that fails to converge needs its measures most
            latest = extend(self.metrics, totals.recorded)
        return latest

    def describe_arguments(self, *, strict: bool = False) -> str:
        """The next call's arguments, as the history logs them."""
        assert self.call
        return describe_call(self.call, self._dask_texts, strict=strict)

    def _next(self, totals: Totals | None) -> Call | None:
        try:
            call = self._master.send(totals)  # type: ignore[arg-type]
        except StopIteration:
            return None
        if not isinstance(call, Call):
            raise ProgramError(f"It must yield bsp.Call(self.some_phase), not {call!r}.")
        if call.program is not self._program:
            raise ProgramError(f"It calls {call.phase} of another program. Call self.some_phase.")
        return call

    def _check(self, row: HistoryRow) -> None:
        call, logged = self.call, f"{row.phase}({row.arguments})"
        made = f"{call.phase}({self.describe_arguments()})" if call else "nothing"
        if made != logged and not (call and release_0_1.spell_call(call) == logged):
            raise SnapshotError(
                f"In superstep {row.superstep} the run called {logged}, but the master of "
                f"{type(self._program).__name__} now calls {made}. Use the same program and "
                "parameters, keep the master deterministic, or resume from an earlier superstep."
            )


def require_continuable(step: Superstep, program: Program) -> None:
    """Refuse a program that did not make this history, or that would get a stale result."""
    saved = saved_job(step)
    if saved and saved.is_outdated(program):
        if not (saved.finished and saved.has_same_parameters(Job(program, {}))):
            raise SnapshotError(
                f"This superstep was saved by another revision of {step._program}, whose "
                "method has changed. Run the program on its graph, from the start."
            )
    elif MasterRunner(program, step._rows).call:
        return
    if saved and saved.has_other_code(program):
        raise SnapshotError(
            f"This superstep ends a run of {step._program}, whose code has changed since, and "
            "the new code would compute nothing. Resume from an earlier superstep, or run the "
            "program on its graph. The old result is this superstep's `vertices`."
        )
