"""Where a run starts: from a graph, or from a superstep. It can be returned to after any loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from bsp_dask.errors import Error, SnapshotError
from bsp_dask.graph import Graph
from bsp_dask.graph.fingerprint import checksums, fingerprint
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.pregel.content import digest
from bsp_dask.pregel.identity import FORK_DIRECTION, FORK_HISTORY, Job, Record
from bsp_dask.pregel.master import Conductor
from bsp_dask.pregel.program import Program
from bsp_dask.pregel.snapshot import SavedStep
from bsp_dask.pregel.spelling import brief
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
        origin._require_continuable(step)
        return origin

    @property
    def is_final(self) -> bool:
        """Whether it is the result of another revision, which no master can go on from."""
        return self._saved_job is not None and self._saved_job.is_outdated(self.program)

    @property
    def saved_as(self) -> str | None:
        return self.step._saved_as if self.step else None

    def state(self, topology: Partitioned) -> State:
        if self.step is None:
            return start(topology, self.program)
        return restore(topology, self.step._tables(), self.program, self.step._rows)

    def fingerprint(self) -> dict[str, str]:
        topology = self.topology()
        if self.step is None:
            return fingerprint(topology)
        tables = self.step._tables()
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
        }

    @property
    def _saved_job(self) -> Record | None:
        return self.step._job if isinstance(self.step, SavedStep) else None

    def _require_continuable(self, step: Superstep) -> None:
        """Refuse another program before any work, and one that would be given an old answer."""
        saved, program = self._saved_job, self.program
        if saved and saved.is_outdated(program):
            if not (saved.finished and Job(program, {}).has_same_parameters(saved)):
                raise SnapshotError(
                    f"This superstep was saved by another revision of {step._program}, whose "
                    "method has changed. Run the program on its graph, from the start."
                )
        elif Conductor(program, step._rows).call:
            return
        if saved and saved.has_other_code(program):
            raise SnapshotError(
                f"This superstep ends a run of {step._program}, whose code has changed since, and "
                "the new code would compute nothing. Resume from an earlier superstep, or run the "
                "program on its graph. The old result is this superstep's `vertices`."
            )
