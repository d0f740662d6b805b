"""Where a run starts: from a graph, or from a superstep. It can be returned to after any loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.graph.fingerprint import checksums, fingerprint
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.pregel.describe import brief
from bsp_dask.pregel.master import Conductor
from bsp_dask.pregel.program import Program
from bsp_dask.pregel.state import State
from bsp_dask.pregel.step import Superstep
from bsp_dask.pregel.tables import restore, start


@dataclass(frozen=True)
class Origin:
    program: Program
    topology: Callable[[], Partitioned]
    npartitions: int | None = None  # for a topology that a snapshot gives
    step: Superstep | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.program, Program):
            raise Error(
                f"A run needs a bsp.Program instance, such as MyProgram(), not {self.program!r}."
            )

    @staticmethod
    def of_graph(graph: Graph, program: Program) -> Origin:
        if not isinstance(graph, Graph):
            raise Error(
                f"A run needs a bsp.Graph, not {type(graph).__name__}. Use bsp.Graph(edges)."
            )
        return Origin(program, graph._durable.get, graph._partitioned.wanted_partitions)

    @staticmethod
    def of_step(step: Superstep, program: Program) -> Origin:
        if not isinstance(step, Superstep):
            raise Error(
                f"resume needs a Superstep, such as bsp.snapshots(folder)[-1], not {step!r}."
            )
        origin = Origin(program, step._topology, step=step)
        Conductor(program, step._rows)  # refuses another program before any work
        return origin

    @property
    def saved_as(self) -> str | None:
        return self.step._saved_as if self.step else None

    def state(self, topology: Partitioned) -> State:
        if self.step is None:
            return start(topology, self.program)
        return restore(topology, self.step._tables(), self.program, self.step._rows)

    def fingerprint(self, topology: Partitioned) -> dict[str, str]:
        if self.step is None:
            return fingerprint(topology)
        tables = self.step._tables()
        return {
            "the superstep forked from": str(self.step.number),
            "the aggregates forked from": brief(self.step.aggregates),
            **checksums(topology.edge_tables(), "edge", ["src", "dst"]),
            **checksums(tables.vertices, "vertex", ["id"]),
            **checksums(tables.messages, "message", ["id"]),
        }
