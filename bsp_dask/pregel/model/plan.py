"""A program bound to a graph: the type of every column, message and aggregate."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, get_args

import pyarrow as pa

from bsp_dask.errors import Error, ProgramError
from bsp_dask.graph.build.ranges import Missing
from bsp_dask.graph.notes import EdgeNotes
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.kernels.columns import is_number
from bsp_dask.pregel.model.program import Phase, Program, VertexProgram, is_built_in, phases_of
from bsp_dask.pregel.model.reducers import Combiner, Message
from bsp_dask.pregel.model.types import Field, Vector, has_keys
from bsp_dask.runtime.shipping import Shipped

HALTED = "halted"


@dataclass(frozen=True)
class ProgramPlan:
    program: Program
    columns: dict[str, Field]
    edge_columns: dict[str, Field]
    phases: dict[str, Phase]
    aggregators: dict[str, Combiner]
    notes: EdgeNotes

    @staticmethod
    def of(program: Program, graph: Partitioned) -> ProgramPlan:
        with error_context(program):
            columns = _fields(graph.vertex_schema, program.state, ("id", HALTED))
            edge_columns = _fields(graph.edge_schema, program.edge_state, ("src", "dst"))
            if "weight" in edge_columns:
                edge_columns["weight"] = _as_weight(edge_columns["weight"])
            phases = phases_of(program)
            if isinstance(program, VertexProgram):  # it sees only ids, so references are ids
                id_type = graph.layout.id_type
                columns, edge_columns = _bind(columns, id_type), _bind(edge_columns, id_type)
                phases = {name: _bind_phase(phase, id_type) for name, phase in phases.items()}
            aggregators = _aggregators(phases)
            plan = ProgramPlan(program, columns, edge_columns, phases, aggregators, graph.notes)
            plan._check()
            return plan

    @property
    def emits(self) -> Mapping[str, Field]:
        """The columns of the emitted rows, which are the same for all phases that emit."""
        return next((phase.emits for phase in self.phases.values() if phase.emits), {})

    def sent_by(self, phase: str | None) -> Message | None:
        return None if phase is None else self.phases[phase].sends

    def message_fields(self, phase: str | None) -> dict[str, Field]:
        kind = self.sent_by(phase)
        return kind.fields if kind else {}

    def ship(self, value: Any) -> Shipped[Any]:
        """Serialise a value for the workers, with the program's modules."""
        parameters = getattr(self.program, "__dict__", {}).values()
        with error_context(self.program):
            return Shipped(value, *type(self.program).__mro__, *parameters)

    def _check(self) -> None:
        if self.program.missing not in get_args(Missing):
            raise ProgramError(
                f"`missing` is one of {get_args(Missing)}, not {self.program.missing!r}."
            )
        if any(has_keys(field.type) for field in self.edge_columns.values()):
            raise ProgramError(
                "An edge column cannot hold keys. Keep them in a vertex's List(Key)."
            )
        if any(phase.emits and phase.emits != self.emits for phase in self.phases.values()):
            raise ProgramError(
                "Its phases emit different columns, but all rows go into one table. Give them the "
                "same emits=."
            )
        for ask in (ask for phase in self.phases.values() for ask in phase.asks):
            if ask.at and not (ask.at in self.columns and has_keys(self.columns[ask.at].type)):
                raise ProgramError(
                    f"Ask(at={ask.at!r}) needs a column of keys in a vectorised program."
                )
            for name in set(ask.columns) - {"id", *self.columns}:
                raise ProgramError(
                    f"It asks for {name!r}, which is no column. Declare it in `state`."
                )


def vector_bytes(program: Program) -> tuple[int, int]:
    """What its vectors take for each vertex, with one message, and for each edge."""
    with error_context(program):
        vertex, edge = (_fields(pa.schema([]), s, ()) for s in (program.state, program.edge_state))
        messages = [phase.sends.fields for phase in phases_of(program).values() if phase.sends]
    return _width(vertex) + max(map(_width, messages), default=0), _width(edge)


def _width(fields: Mapping[str, Field]) -> int:
    vectors = (field.type for field in fields.values() if isinstance(field.type, Vector))
    return sum(vector.size * max(vector.item.bit_width // 8, 1) for vector in vectors)


def _bind(declared: Mapping[str, Any], id_type: pa.DataType) -> dict[str, Any]:
    return {name: value.with_ids(id_type) for name, value in declared.items()}


def _bind_phase(phase: Phase, id_type: pa.DataType) -> Phase:
    sends = phase.sends and phase.sends.with_ids(id_type)
    aggregates, emits = _bind(phase.aggregates, id_type), _bind(phase.emits, id_type)
    return replace(phase, sends=sends, aggregates=aggregates, emits=emits)


def _aggregators(phases: Mapping[str, Phase]) -> dict[str, Combiner]:
    aggregators: dict[str, Combiner] = {}
    for phase in phases.values():
        for name, combiner in phase.aggregates.items():
            if aggregators.setdefault(name, combiner) != combiner:
                raise ProgramError(f"Its phases declare {name!r} differently. Rename one.")
    return aggregators


def _as_weight(field: Field) -> Field:
    """Weights are always float64. Without a declared initial value, a new edge weighs 1."""
    if not isinstance(field.type, pa.DataType) or not is_number(field.type):
        raise ProgramError("The edge column 'weight' holds numbers. Choose another name.")
    return Field(pa.float64(), False, 1.0 if field.initial is None else field.initial)


def _fields(
    schema: pa.Schema, declared: Mapping[str, Any], reserved: tuple[str, ...]
) -> dict[str, Field]:
    if not isinstance(declared, Mapping) or not all(isinstance(name, str) for name in declared):
        raise ProgramError(
            f"`state` and `edge_state` are dicts of initial values by name, not {declared!r}."
        )
    for name in declared.keys() & reserved:
        raise ProgramError(f"The column name {name!r} is taken. Choose another.")
    given = {
        f.name: Field(f.type, f.nullable or not is_number(f.type))
        for f in schema
        if f.name not in reserved
    }
    return given | {name: Field.declared(name, value) for name, value in declared.items()}


@contextmanager
def error_context(
    program: Program, phase: str | None = None, superstep: int | None = None
) -> Iterator[None]:
    """Say where a program was when it failed. Its own exceptions keep their type and traceback."""
    where = type(program).__name__ + (f".{phase}" if phase else "")
    where += "" if superstep is None else f", superstep {superstep}"
    try:
        yield
    except ProgramError as error:
        if not str(error).startswith(where):
            error.args = (f"{where}: {error}",)
        raise
    except Exception as error:
        if isinstance(error, ValueError) and "read-only" in str(error):
            raise ProgramError(
                f'{where}: Columns and messages are read-only. Assign a new array, as in v["x"] = '
                'v["x"] + 1 or v["x"] = np.where(...).'
            ) from error
        # What a built-in refuses is in the user's data, and its phases mean nothing to them.
        if not (isinstance(error, Error) and is_built_in(type(program))):
            error.add_note(f"in {where}")
        raise
