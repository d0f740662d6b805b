"""How a program is declared: its state, its phases and its master."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, TypeAlias, TypeVar

from bsp_dask.errors import ProgramError
from bsp_dask.graph.build.ranges import Missing
from bsp_dask.graph.layout import Direction
from bsp_dask.pregel.model.reducers import Combiner, Extreme, Message
from bsp_dask.pregel.model.types import Field, is_basic
from bsp_dask.runtime.watch.metrics import Metric

Master: TypeAlias = Generator["Call", "Totals", None]
F = TypeVar("F", bound=Callable[..., Any])


class Program:
    """Base of vectorised programs. A subclass is a frozen dataclass of its parameters.

    Attributes
    ----------
    state, edge_state : dict
        The columns that the program adds to vertices and edges, each by its initial value or its
        type. They are reset even if the graph has them. Its other columns keep their values.
    missing : {"raise", "drop", "create"}
        What happens to a message or a new edge whose vertex does not exist.
    revision : int
        Raise it when the program's method changes so that a half-done run cannot go on.
        ``resume=True`` then says so, and starts again.

    A field called ``seed`` seeds `random()`. Define ``resolve_vertex(id, candidates)`` or
    ``resolve_edge(src, dst, candidates)`` to resolve conflicts between additions and other rows.
    """

    state: ClassVar[Mapping[str, Any]] = {}
    edge_state: ClassVar[Mapping[str, Any]] = {}
    missing: ClassVar[Missing] = "raise"
    revision: ClassVar[int]  # a value here would become the default of a user's field of that name

    def master(self) -> Master:
        """Choose each superstep's phase, on the driver. It must be deterministic.

        By default the only phase repeats until all vertices have halted and nothing is in flight.
        """
        names = [*phases_of(self)]
        if len(names) != 1:
            raise ProgramError(
                f"It has {len(names)} phases and no master. Mark one method with @bsp.phase(...), "
                "or define master() to call several in turn."
            )
        while not (yield Call(getattr(self, names[0]))).halted:
            pass


class VertexProgram(Program):
    """Base of programs whose phases take one `Vertex` and the list of its messages."""


class Ask:
    """Columns of other vertices that a phase reads with `v.ask`, as they were at the last barrier.

    The vertices are those that the column `at` refers to, the neighbours `along` a direction, or
    with `everywhere` all. A partition fetches each once, however many of its vertices want it.
    """

    def __init__(
        self,
        *columns: str,
        at: str | None = None,
        along: Direction | None = None,
        everywhere: bool = False,
    ) -> None:
        one_source = [at is not None, along is not None, bool(everywhere)].count(True) == 1
        if not (columns and one_source and along in (None, "out", "in", "both")):
            raise ProgramError(
                "Ask takes the columns to read, and either at='a column of keys', or along='out', "
                "'in' or 'both', or everywhere=True."
            )
        self.columns, self.at, self.along = columns, at, along


@dataclass(frozen=True)
class Phase:
    sends: Message | None
    aggregates: Mapping[str, Combiner]
    asks: tuple[Ask, ...]
    emits: Mapping[str, Field]
    local: bool
    serial: bool = False
    compiled: bool = False


def phase(
    *,
    sends: Message | None = None,
    aggregates: Mapping[str, Combiner] | None = None,
    asks: Ask | Sequence[Ask] = (),
    emits: Mapping[str, Any] | None = None,
    local: bool = False,
    serial: bool = False,
    compiled: bool = False,
) -> Callable[[F], F]:
    """Mark a method `(self, v, messages, **arguments)` as a Compute function.

    Parameters
    ----------
    sends : Sum, Min, Max, Reducer or Group, optional
        The type of its messages and how they combine. It receives what the last superstep sent.
    aggregates : dict, optional
        The aggregators that it contributes to, by name.
    asks : Ask or a list of them, optional
        What it reads of other vertices.
    emits : dict, optional
        The columns of the rows that it emits, as types by name. `Superstep.emitted` has the rows.
    local : bool
        Deliver messages within a partition at once, and compute again, until none is left. This
        saves barriers where the result does not depend on the order of delivery.
    serial : bool
        One task computes all active vertices as one batch. Call it only if `totals.small`.
    compiled : bool
        Run a phase of a `VertexProgram` as machine code, with the same results.
    """
    if not (sends is None or isinstance(sends, Message)):
        raise ProgramError(
            f"sends= takes Sum, Min, Max, Reducer or Group of a type, not {sends!r}."
        )
    if getattr(sends, "sticky", False):
        raise ProgramError("Only an aggregator can be sticky. Keep a running value in `state`.")
    aggregates = {} if aggregates is None else aggregates
    if not isinstance(aggregates, Mapping) or not _all(aggregates.values(), Combiner):
        raise ProgramError("aggregates= takes a dict of Sum, Min, Max or Reducer of a type.")
    if not all(is_basic(f.type) for c in aggregates.values() for f in c.fields.values()):
        raise ProgramError("An aggregator holds numbers, strings, times, keys, and lists of them.")
    asked: Any = tuple(asks) if isinstance(asks, list | tuple) else (asks,)
    if not _all(asked, Ask):
        raise ProgramError("asks= takes a bsp.Ask(...), or a list of them.")
    if local and (not isinstance(sends, Extreme) or aggregates or asks):
        raise ProgramError("A local phase sends Min or Max, and neither aggregates nor asks.")
    if serial and (local or asks):
        raise ProgramError("A serial phase is not local, and has no asks.")
    emitted = _emitted_columns(emits, local)
    declared = Phase(sends, dict(aggregates), asked, emitted, local, serial, compiled)

    def mark(method: F) -> F:
        if inspect.isgeneratorfunction(method) or inspect.iscoroutinefunction(method):
            raise ProgramError(f"The phase {method.__name__} must not yield or be async.")
        if compiled:  # keep the source as it is now, since the file may be edited before the run
            linecache.getlines(method.__code__.co_filename)
        method.phase = declared  # type: ignore[attr-defined]
        return method

    return mark


def _emitted_columns(emits: Mapping[str, Any] | None, local: bool) -> dict[str, Field]:
    if emits is None:
        return {}
    if not (isinstance(emits, Mapping) and emits and _all(emits, str)) or "where" in emits:
        raise ProgramError(
            "emits= takes a dict of types by column, such as {'src': bsp.Key, 'score': 'float64'}. "
            "No column may be called 'where'."
        )
    if local:
        raise ProgramError(
            "A local phase cannot emit: it may compute a vertex many times. Emit in a later phase."
        )
    return {name: Field.of_type(type) for name, type in emits.items()}


def _all(values: Iterable[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def phases_of(program: Program | type[Program]) -> dict[str, Phase]:
    kind = program if isinstance(program, type) else type(program)
    members = inspect.getmembers(kind, inspect.isfunction)
    return {
        name: vars(m)["phase"] for name, m in members if isinstance(vars(m).get("phase"), Phase)
    }


class Call:
    """What a master yields: one superstep of a phase, with keyword arguments for it.

    `wake=True` makes every vertex active first.
    """

    def __init__(
        self, phase: Callable[..., None], /, *, wake: bool = False, **arguments: Any
    ) -> None:
        self.phase, self.wake, self.arguments = _name_of(phase), wake, arguments
        self.program: Program = phase.__self__  # type: ignore[attr-defined]
        try:
            inspect.signature(phase).bind("v", "messages", **arguments)
        except TypeError as error:
            raise ProgramError(
                f"The phase {self.phase} must take (self, v, messages) and the arguments of its "
                f"Call: {error}."
            ) from None


def _name_of(phase: Any) -> str:
    """The attribute that holds a phase, which need not be the name of its function."""
    if inspect.ismethod(phase) and isinstance(getattr(phase, "phase", None), Phase):
        kind = type(phase.__self__)
        for name in (phase.__name__, *dir(kind)):
            if getattr(kind, name, None) is phase.__func__:
                return name
    raise ProgramError(
        f"Call takes self.some_phase, a method marked with @bsp.phase(...), not {phase!r}."
    )


@dataclass(frozen=True)
class Totals:
    """What a master learns at a barrier."""

    superstep: int
    """The number of the superstep that has ended, from 0."""
    aggregates: Mapping[str, Any]
    """The aggregators' values, by name."""
    active: int
    """The number of vertices that computed."""
    awake: int
    """The number of vertices that have not voted to halt."""
    messages: int
    """The number of messages sent."""
    small: bool = False
    """Whether one task could now compute all active vertices, in a serial phase."""
    workers: int = 1
    """The number of processes that compute."""
    cores: int = 1
    """The number of their threads together."""
    recorded: list[Metric] = field(default_factory=list, repr=False, compare=False)

    @property
    def halted(self) -> bool:
        """Whether all vertices have halted and no message is in flight."""
        return not self.awake and not self.messages

    def record(
        self,
        name: str,
        value: float | Iterable[float],
        *,
        per: str = "iteration",
        target: float | None = None,
    ) -> None:
        """Add a point to a measure of the run's progress, for the report and the history.

        Parameters
        ----------
        value : float, or a list of them
            A list adds several points, as after a phase that iterates within one superstep.
        per : str
            What one point stands for. It labels the chart's axis.
        target : float, optional
            The value at which the run ends, such as a tolerance.
        """
        is_one = isinstance(value, Mapping) or getattr(value, "ndim", None) == 0
        values: list[Any] = [*value] if isinstance(value, Iterable) and not is_one else [value]
        if not (_all([name, per], str) and _all([*values, 0 if target is None else target], Real)):
            raise ProgramError(
                "record takes a name and a number or a list of numbers, as in totals.record("
                f"'error', 0.1, per='level', target=0.01), not {name!r}, {value!r:.100}, "
                f"per={per!r} and target={target!r}."
            )
        if values:
            goal = None if target is None else float(target)
            self.recorded.append(Metric(name, [*map(float, values)], per, goal))


def is_built_in(kind: type) -> bool:
    return (kind.__module__ or "").partition(".")[0] == "bsp_dask"
