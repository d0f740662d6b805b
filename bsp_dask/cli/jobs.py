"""What `run` can run: an algorithm of the library, or a user's program."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_type_hints

import dask.dataframe as dd

from bsp_dask import algorithms
from bsp_dask.cli.parameters import sections_of
from bsp_dask.graph import Graph
from bsp_dask.pregel import Program, run

Keywords = Mapping[str, Any]


@dataclass(frozen=True)
class Result:
    table: dd.DataFrame
    computed: list[str]  # the columns that did not come with the input
    aggregates: Keywords = field(default_factory=dict)


@dataclass(frozen=True)
class Algorithm:
    definition: Callable[..., dd.DataFrame]
    skipped = 1  # how many leading parameters get no flag: here, the graph

    @property
    def gives_routes(self) -> bool:
        return "predecessor" in sections_of(self.definition).get("Returns", "")

    def compute(self, graph: Graph, arguments: Keywords, options: Keywords) -> Result:
        table = self.definition(graph, **arguments, **options)
        return Result(table, [*table.columns])


@dataclass(frozen=True)
class UsersProgram:
    definition: type[Program]
    skipped = 0
    gives_routes = False

    def compute(self, graph: Graph, arguments: Keywords, options: Keywords) -> Result:
        program = self.definition(**arguments)
        last = run(graph, program, **options)
        return Result(last.vertices.drop(columns="halted"), [*program.state], last.aggregates)


Runnable = Algorithm | UsersProgram


def library() -> dict[str, Algorithm]:
    """The functions that take a graph and return a frame, by their names on the command line."""
    members = {name: getattr(algorithms, name) for name in sorted(algorithms.__all__)}
    return {name.replace("_", "-"): Algorithm(f) for name, f in members.items() if _is_algorithm(f)}


def _is_algorithm(member: Any) -> bool:
    if not inspect.isfunction(member):
        return False
    hints, first = get_type_hints(member), next(iter(inspect.signature(member).parameters), "")
    return hints.get(first) is Graph and hints.get("return") is dd.DataFrame
