"""What `run` can run: an algorithm of the library, or a user's program."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, get_type_hints

import dask.dataframe as dd

from bsp_dask import algorithms
from bsp_dask.cli.parameters import is_table, sections_of
from bsp_dask.graph import Graph
from bsp_dask.pregel import Key, Program, run
from bsp_dask.pregel.model.program import phases_of
from bsp_dask.pregel.model.types import Field

Keywords = Mapping[str, Any]

# What algorithms call an index, or a column of their rows, that may hold ids.
_ID_INDEXES = ("id", "component", "community")
_ID_COLUMNS = ("src", "dst", "source", "target")


@dataclass(frozen=True)
class Result:
    table: dd.DataFrame
    computed: list[str]  # the columns that did not come with the input
    ids: Sequence[str] = ()  # the index and columns that say which vertices a row is about
    aggregates: Keywords = field(default_factory=dict)


@dataclass(frozen=True)
class Algorithm:
    definition: Callable[..., dd.DataFrame]
    emits = False
    # --column and --where are for reading the edges.
    flag_names = MappingProxyType({"column": "vertex-column", "where": "match-where"})

    @property
    def tables(self) -> list[str]:
        """The tables of labels that it takes in place of a graph."""
        hints = get_type_hints(self.definition)
        parameters = inspect.signature(self.definition).parameters.values()
        required = [each.name for each in parameters if each.default is each.empty]
        return [] if Graph in hints.values() else [n for n in required if is_table(hints.get(n))]

    @property
    def skipped(self) -> int:
        """How many leading parameters get no flag."""
        return len(self.tables) or 1

    @property
    def gives_routes(self) -> bool:
        return "predecessor" in sections_of(self.definition).get("Returns", "")

    def compute(self, inputs: list[Any], arguments: Keywords, options: Keywords) -> list[Result]:
        table = self.definition(*inputs, **arguments, **options)
        ids = [name for name in _ID_INDEXES if name == table.index.name]
        ids += [name for name in _ID_COLUMNS if name in table.columns]
        return [Result(table, [*table.columns], ids)]


@dataclass(frozen=True)
class UsersProgram:
    definition: type[Program]
    tables = ()
    skipped = 0
    gives_routes = False
    flag_names = MappingProxyType[str, str]({})

    @property
    def emits(self) -> Mapping[str, Field]:
        return next((each.emits for each in phases_of(self.definition).values() if each.emits), {})

    def compute(self, inputs: list[Any], arguments: Keywords, options: Keywords) -> list[Result]:
        """The vertices, and then the emitted rows if it has any."""
        program = self.definition(**arguments)
        last = run(inputs[0], program, **options)
        vertices = last.vertices.drop(columns="halted")
        results = [Result(vertices, [*program.state], ["id"], last.aggregates)]
        keys = [name for name, column in self.emits.items() if column.type is Key]
        return [*results, Result(last.emitted, [], keys)] if self.emits else results


Runnable = Algorithm | UsersProgram


def library() -> dict[str, Algorithm]:
    """The functions from a graph or labels to a frame, by their names on the command line."""
    members = {name: getattr(algorithms, name) for name in sorted(algorithms.__all__)}
    return {name.replace("_", "-"): Algorithm(f) for name, f in members.items() if _is_algorithm(f)}


def _is_algorithm(member: Any) -> bool:
    if not inspect.isfunction(member):
        return False
    hints = get_type_hints(member)
    first = hints.get(next(iter(inspect.signature(member).parameters), ""))
    return (first is Graph or is_table(first)) and hints.get("return") is dd.DataFrame
