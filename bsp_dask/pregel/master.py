"""Driving a program's master, and bringing it back to where a history ends."""

import copy
from collections.abc import Generator, Sequence

from bsp_dask.errors import ProgramError, SnapshotError
from bsp_dask.pregel.describe import describe_call
from bsp_dask.pregel.plan import blame
from bsp_dask.pregel.program import Call, Program, Totals
from bsp_dask.pregel.spelling import spell_call
from bsp_dask.runtime.history import Row


class Conductor:
    """`call` is the next superstep, or None once the master has returned."""

    def __init__(self, program: Program, rows: Sequence[Row]) -> None:
        """A generator cannot be saved, so replay the logged totals through a new one."""
        self._program = program
        with blame(program, "master"):
            self._master = program.master()
            if not isinstance(self._master, Generator):
                raise ProgramError("It must be a generator that yields bsp.Call(self.some_phase).")
            self.call = self._next(None)
        for row in rows:
            self._check(row)
            self.advance(row)

    def advance(self, row: Row) -> None:
        totals = Totals(
            row.superstep, copy.deepcopy(row.aggregates), row.active, row.awake, row.messages
        )
        with blame(self._program, "master", row.superstep):
            self.call = self._next(totals)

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

    def _check(self, row: Row) -> None:
        call, logged = self.call, f"{row.phase}({row.arguments})"
        made = f"{call.phase}({describe_call(call)})" if call else "nothing"
        # Release 0.1 logged the spelling of every argument.
        if made != logged and not (call and f"{call.phase}({spell_call(call)})" == logged):
            raise SnapshotError(
                f"In superstep {row.superstep} the run called {logged}, but the master of "
                f"{type(self._program).__name__} now calls {made}. Use the same program and "
                "parameters, keep the master deterministic, or resume from an earlier superstep."
            )
