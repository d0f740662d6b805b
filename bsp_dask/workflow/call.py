"""One call of a compiled graph: finding its thread, running it, and saying how it ended."""

import asyncio
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from dataclasses import is_dataclass, replace
from typing import Any, Protocol

from bsp_dask.errors import ProgramError, SnapshotError
from bsp_dask.runtime.cluster import release_slot
from bsp_dask.runtime.watch.progress import OnSuperstep, check_on_superstep, watching
from bsp_dask.workflow.checkpoint import edits
from bsp_dask.workflow.checkpoint.nested import InnerThread
from bsp_dask.workflow.checkpoint.snapshot import by_task, current_values
from bsp_dask.workflow.checkpoint.thread import Thread
from bsp_dask.workflow.nodes import callbacks, interop
from bsp_dask.workflow.nodes.concurrency import Stop
from bsp_dask.workflow.nodes.config import merged, parent_task, settings_for
from bsp_dask.workflow.nodes.task import current
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.run import Run, StreamChunk
from bsp_dask.workflow.state.classes import is_model
from bsp_dask.workflow.state.schema import as_update
from bsp_dask.workflow.types import START, Command, Values, adopted, node_of
from bsp_dask.workflow.unsupported import refuse_arguments


class Compiled(Protocol):
    plan: WorkflowPlan
    checkpointer: Any
    name: str
    context_schema: type | None

    def claim(self, config: Values) -> Thread: ...


class Call:
    """It is made on the caller's thread, and touches no checkpoint until `chunks` is read."""

    def __init__(
        self,
        graph: Compiled,
        method: str,
        input: Any,
        config: Values | None,
        *,
        context: Any = None,
        interrupt_before: Any = None,
        interrupt_after: Any = None,
        progress: bool | None = None,
        report: Any = None,
        on_superstep: OnSuperstep | None = None,
        **others: Any,
    ) -> None:
        refuse_arguments(method, others)
        check_on_superstep(on_superstep)
        release_slot()
        self.graph, self.config, self.stop = graph, merged(config), Stop()
        self.plan = graph.plan.with_breakpoints(interrupt_before, interrupt_after)
        parent = parent_task(self.config)
        self.host = parent or current.get()
        self.progress, self.report = False if self.host else progress, report
        self.on_superstep = on_superstep

        self.input = adopted(input)
        self.fresh = not isinstance(self.input, Command | None)
        if self.fresh:
            self.input = as_update(input, self.plan.inputs[START].channels, "The input")
        elif parent:
            raise ProgramError(
                "A graph that a node calls is resumed with the node's own thread, so give it a "
                "dict. To keep it apart, name a thread_id of its own in a new config."
            )
        elif self.input and (self.input.resume is ... or self.input.update or self.input.goto):
            raise ProgramError(
                "As an input, Command takes resume= alone: update= and goto= are not supported. To "
                "edit, call update_state first."
            )
        resumes = graph.checkpointer is not False
        self.inner = parent and InnerThread(parent, self.plan, self.input, resumes)

        kind = graph.context_schema
        if kind and isinstance(context, dict) and (is_dataclass(kind) or is_model(kind)):
            context = kind(**context)
        saved = self.inner.sends if self.inner else bool(graph.checkpointer)
        self.settings = settings_for(self.config, context, saved, method)

    def chunks(self) -> Generator[StreamChunk, None, None]:
        """The chunks of every stream mode, and last the "result"."""
        config = self.config
        name, run_id = config.get("run_name", self.graph.name), config.get("run_id")
        with (
            self.host.stop.linked(self.stop) if self.host else nullcontext(),
            self.inner.calls.running(self.settings.streaming) if self.inner else nullcontext(),
            callbacks.traced(config["callbacks"], name, self.input, run_id) as span,
        ):
            unsaved = self.fresh and not self.graph.checkpointer
            thread = self.inner or (Thread(None) if unsaved else self.graph.claim(config))
            settings = self.settings
            settings = replace(settings, config=settings.config | {"callbacks": span.callbacks})
            run = Run(self.plan, thread, settings, self.stop)
            yield from self._begin(thread)
            with watching(self.graph.name, self.progress, self.report, self.on_superstep) as status:
                yield from run.supersteps(status)
                if self.stop.cancelled:
                    raise asyncio.CancelledError
            span.output = result = self.plan.output.pick(current_values(self.plan, thread))
            if run.paused:
                yield from self._pause(thread)
            if questions := list(thread.questions().values()):
                result = result | {"__interrupt__": questions}
        yield "result", result

    def _begin(self, thread: Thread) -> Iterator[StreamChunk]:
        if self.fresh and not (self.inner and self.inner.resumed):
            thread.checkpoint(self.plan.begin(self.input, thread.stage), "input")
            return
        if not (self.inner or thread.manifest):
            raise SnapshotError(
                f"Thread {self.config['configurable']['thread_id']!r} has nothing to continue. "
                "Start it with a dict as the input, or check the thread_id and the folder."
            )
        self.plan.known("The checkpoint", [t for t in thread.stage.tasks if node_of(t) != START])
        if isinstance(self.input, Command):
            edits.answer(thread, self.input)
        elif not self.inner and (thread.past or self._replays(thread)):
            thread.checkpoint(replace(thread.stage, step=thread.stage.step + 1), "fork")
        yield "values", thread.stage.values

    def _replays(self, thread: Thread) -> bool:
        """Naming a checkpoint starts its tasks again, unless it is an unused edit or fork."""
        assert thread.manifest
        named = self.config["configurable"].get("checkpoint_id") is not None
        source = thread.manifest.content["metadata"]["source"]
        return named and (thread.continued or source not in ("fork", "update"))

    def _pause(self, thread: Thread) -> Iterator[StreamChunk]:
        if self.inner:
            raise self.inner.pause()
        if interop.is_langgraph_task(self.config["configurable"]):
            raise ProgramError(
                "Pausing inside a node of LangGraph's is not supported: that node would carry on. "
                "Import StateGraph from bsp_dask.workflow for the outer graph too."
            )
        asked = by_task(thread.questions())
        for questions in asked.values():
            yield "updates", {"__interrupt__": questions}
            yield "values", thread.stage.values | {"__interrupt__": questions}
        if any(update for _, update, _ in thread.results(thread.stage)):
            yield "values", current_values(self.plan, thread)
        if not asked:
            yield "updates", {"__interrupt__": ()}
