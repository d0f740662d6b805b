"""Where a run starts: from a graph, or from a superstep. It can be rebuilt after any loss."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.graph.derive.resizing import divided, partitions_for_columns
from bsp_dask.graph.fingerprint import checksums, fingerprint
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.pregel.checkpoint.identity.content import digest
from bsp_dask.pregel.checkpoint.identity.describe import brief
from bsp_dask.pregel.checkpoint.identity.job import FORK_DIRECTION, FORK_HISTORY
from bsp_dask.pregel.model.plan import vector_bytes
from bsp_dask.pregel.model.program import Program
from bsp_dask.pregel.result import Superstep
from bsp_dask.pregel.state import State
from bsp_dask.pregel.tables.convert import restore, start


@dataclass(frozen=True)
class StartingPoint:
    program: Program
    topology: Callable[[], Partitioned]
    npartitions: int | None = None  # to use when the topology is read from a snapshot
    step: Superstep | None = None
    graph: Graph | None = None  # it keeps what `topology` borrows in memory

    def __post_init__(self) -> None:
        if not isinstance(self.program, Program):
            raise Error(
                f"A run needs a bsp.Program instance, such as MyProgram(), not {self.program!r}."
            )

    @staticmethod
    def of_graph(graph: Graph, program: Program) -> StartingPoint:
        require_graph(graph)
        wanted = graph._partitioned.wanted_partitions
        return StartingPoint(program, graph._durable.borrow(), wanted, graph=graph)._sized()

    @staticmethod
    def of_step(step: Superstep, program: Program) -> StartingPoint:
        if not isinstance(step, Superstep):
            raise Error(
                "resume needs a Superstep, such as bsp.snapshots(folder)[-1], "
                f"not {type(step).__name__}."
            )
        return StartingPoint(program, step._topology, step=step)._sized()

    def _sized(self) -> StartingPoint:
        """In more partitions, if those of the graph have no room for the program's vectors."""
        topology, widths = self.topology, vector_bytes(self.program)
        if not any(widths):
            return self
        given = topology()
        if (count := partitions_for_columns(given, *widths)) == given.layout.npartitions:
            return self
        graph = Graph._of(lambda _: divided(topology(), count))
        return replace(self, topology=graph._durable.borrow(), npartitions=count, graph=graph)

    def borrowed(self) -> StartingPoint:
        """The same starting point, holding no data in memory."""
        return replace(self, graph=None, step=self.step and replace(self.step, _held=()))

    def state(self) -> State:
        if self.step is None:
            return start(self.topology(), self.program)
        return restore(self.topology(), self.step._tables(), self.program, self.step._rows)

    def fingerprint(self) -> dict[str, str]:
        """The entries of the job's identity that describe its data."""
        topology = self.topology()
        if self.step is None:
            return fingerprint(topology)
        tables = self.step._tables()
        emitted = tables.emitted
        # All that the master and sticky aggregators have seen.
        seen = [(r.phase, r.aggregates, r.active, r.awake, r.messages) for r in self.step._rows]
        return {
            FORK_DIRECTION: "directed" if topology.layout.directed else "undirected",
            FORK_HISTORY: digest(seen),
            "the superstep forked from": str(self.step.number),
            "the aggregates forked from": brief(self.step.aggregates),
            **checksums(topology.edge_tables(), "edge", ["src", "dst"]),
            **checksums(tables.vertices, "vertex", ["id"]),
            **checksums(tables.messages, "message", ["id"]),
            **(checksums(emitted.tables()[0], "emitted", []) if emitted.segments else {}),
        }


def require_graph(graph: Any) -> None:
    """Refuse anything but a `Graph`, and name the call that makes one of it.

    `run` does this itself. Call it in a function that uses the graph before it runs a program.
    """
    if not isinstance(graph, Graph):
        kind = "a NetworkX graph" if _is_networkx(graph) else type(graph).__name__
        raise Error(f"The graph must be a bsp.Graph, not {kind}. {_remedy(graph)}.")


def _is_networkx(value: Any) -> bool:
    return hasattr(type(value), "is_multigraph")


def _remedy(value: Any) -> str:
    if _is_networkx(value):
        return "Convert it with bsp.Graph.from_networkx(graph)"
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str | os.PathLike):
        return "Read it with bsp.read_graph(path)"
    if isinstance(first, list | tuple):
        return "Make one with bsp.Graph(pd.DataFrame(pairs, columns=['src', 'dst']))"
    return "Make one from a table of edges with bsp.Graph(edges)"
