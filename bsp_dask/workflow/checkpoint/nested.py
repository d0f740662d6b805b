"""A graph that a node calls. Its progress is recorded in the journal of the node's own thread.

Below the call's path it is laid out as a subgraph is: a frame, and its tasks by step and index.
"""

from typing import Any

from bsp_dask.workflow.checkpoint.thread import Thread
from bsp_dask.workflow.nodes.inner_calls import InnerCalls
from bsp_dask.workflow.nodes.task import Paused, Task
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.state.copying import copied
from bsp_dask.workflow.types import Stage, TaskPath


class InnerThread(Thread):
    """The thread of one call. Without `resumes`, it keeps only the answers to its interrupts."""

    def __init__(self, task: Task, plan: WorkflowPlan, input: Any, resumes: bool) -> None:
        super().__init__(None)
        self.task, self.plan, self.calls = task, plan, InnerCalls.of(task)
        self.sends = resumes and task.settings.saved
        graph = [*plan.nodes], task.tool_call()
        # A digest is of no use to a run that nothing can resume.
        self.call, self.earlier = self.calls.claim(graph, task.settings.saved and input)
        self.resumed = ("frame", ()) in self.earlier
        if self.resumed:
            self._enter(copied(self.earlier["frame", ()]))

    def record(self, kind: str, path: TaskPath, value: Any) -> None:
        super().record(kind, path, value)
        if kind != "paused":  # questions leave with `Paused`
            self._send(kind, (self.stage.step, *path), self.journal[kind, path])

    def checkpoint(self, stage: Stage, source: str, journal: Any = ()) -> None:
        held = self.plan.breaks(self.stage, stage)
        self._enter(stage)
        if held:  # sent first, so that no loss can leave the frame without it
            self.record("held", (), stage.step)
        self._send("frame", (), stage)

    def pause(self) -> Paused:
        at = (*self.call, self.stage.step)
        paused = Paused({(*at, *path): asked.value for path, asked in self.questions().items()})
        self.calls.paused[self.call] = paused
        return paused

    def _enter(self, stage: Stage) -> None:
        records = self.earlier.items()
        self.stage = stage
        self.journal = {(k, p[1:]): copied(v) for (k, p), v in records if p[:1] == (stage.step,)}

    def _send(self, kind: str, path: TaskPath, value: Any) -> None:
        if self.sends:
            self.task.notify("record", (kind, (*self.call, *path), copied(value)))
