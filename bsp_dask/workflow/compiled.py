"""A compiled workflow: running it, and reading and editing its threads."""

from collections import deque
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import closing
from contextvars import copy_context
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.call import Call
from bsp_dask.workflow.checkpoint import edits
from bsp_dask.workflow.checkpoint.savers import Saver
from bsp_dask.workflow.checkpoint.snapshot import StateSnapshot, config_at, snapshot
from bsp_dask.workflow.checkpoint.thread import Thread, history
from bsp_dask.workflow.diagram import Diagram
from bsp_dask.workflow.nodes.concurrency import Stop, awaited, background
from bsp_dask.workflow.nodes.config import configurable, merged, settings_for
from bsp_dask.workflow.nodes.task import TASK_KEY, driver_task
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.state.schema import as_update
from bsp_dask.workflow.types import Values, listed, plain
from bsp_dask.workflow.unsupported import COMPILED, Refusing, refuse_arguments

MODES = ("values", "updates", "custom")


@dataclass(eq=False, repr=False)
class CompiledGraph(Refusing):
    """Runs on the active `distributed.Client`, else on threads.

    An input is a dict to start from, None to continue a thread, or `Command(resume=answer)`.
    The options of a call are `context`, `interrupt_before` and `interrupt_after`, and `progress`,
    `report` and `on_superstep` as for graph algorithms.
    """

    plan: WorkflowPlan
    checkpointer: Saver | Literal[False] | None
    name: str
    diagram: Diagram
    context_schema: type | None = None

    UNSUPPORTED = COMPILED

    def invoke(self, input: Any, config: Values | None = None, **options: Any) -> Values:
        """Run to the end, an interrupt or a breakpoint."""
        return _result(Call(self, "invoke", input, config, **options))

    async def ainvoke(self, input: Any, config: Values | None = None, **options: Any) -> Values:
        """`invoke`, leaving the event loop free. Cancelling it cancels the async nodes."""
        call = Call(self, "ainvoke", input, config, **options)
        return await awaited(background(_result, call), call.stop)

    def stream(
        self, input: Any, config: Values | None = None, *, stream_mode: Any = None, **options: Any
    ) -> Iterator[Any]:
        """Yield chunks as they come. For a list of modes, yield `(mode, chunk)`."""
        options.setdefault("progress", False)
        call = Call(self, "stream", input, config, **options)
        yield from _stream(call, stream_mode or _default_mode(config))

    async def astream(
        self, input: Any, config: Values | None = None, *, stream_mode: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        """`stream`, leaving the event loop free. Closing it cancels the async nodes."""
        options.setdefault("progress", False)
        call = Call(self, "astream", input, config, **options)
        chunks = _stream(call, stream_mode or _default_mode(config))
        context, end = copy_context(), object()
        try:
            while True:
                chunk = await awaited(background(context.run, next, chunks, end), call.stop)
                if chunk is end:
                    return
                yield chunk
        except GeneratorExit:
            call.stop.cancel()
            raise
        finally:
            await awaited(background(context.run, chunks.close), call.stop)

    def get_graph(self, config: Values | None = None, **others: Any) -> Diagram:
        """The nodes and edges, which `draw_mermaid()` draws. They do not depend on `config`."""
        refuse_arguments("get_graph", others)
        return self.diagram

    def get_state(self, config: Values, **others: Any) -> StateSnapshot:
        """The thread's newest checkpoint, or the one that `config` names."""
        refuse_arguments("get_state", others)
        store, entry = self._locate(config)
        thread = next(history(store, entry, self.plan.declarations()), None)
        if not thread:
            return StateSnapshot({}, (), config)
        return snapshot(self.plan, thread, config, live=entry is None)

    def get_state_history(self, config: Values, **others: Any) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first, or only the one that `config` names."""
        refuse_arguments("get_state_history", others)
        store, entry = self._locate(config)
        threads = islice(history(store, entry, self.plan.declarations()), 1 if entry else None)
        return (snapshot(self.plan, thread, config, live=False) for thread in threads)

    def update_state(
        self, config: Values, values: Any, as_node: str | None = None, **others: Any
    ) -> Values:
        """Write through the reducers into a new checkpoint, and return its config."""
        refuse_arguments("update_state", others)
        values = as_update(values, self.plan.schema.channels, "update_state")
        driver = driver_task(settings_for(merged(config)), Stop(), lambda *notice: None)
        edits.update(self.plan, thread := self.claim(config), values, plain(as_node), driver)
        assert thread.manifest
        return dict(config_at(config, thread.manifest.entry))

    def claim(self, config: Values) -> Thread:
        """The thread that `config` names, which any earlier run can then no longer write to."""
        store, entry = self._locate(config)
        store.claim()
        return next(history(store, entry, self.plan.declarations()), Thread(store))

    def _locate(self, config: Values) -> tuple[Any, str | None]:
        names = configurable(config)
        if not self.checkpointer or names.get("thread_id") is None:
            raise ProgramError(
                "Saving and resuming need both compile(checkpointer=ParquetSaver(folder)) and a "
                "config such as {'configurable': {'thread_id': 'job-1'}}."
            )
        if names.get("checkpoint_ns"):
            raise ProgramError("checkpoint_ns is not supported. Use another thread_id instead.")
        return self.checkpointer.open(names["thread_id"]), names.get("checkpoint_id")


def _result(call: Call) -> Values:
    return deque(call.chunks(), maxlen=1)[0][1]


def _default_mode(config: Values | None) -> str:
    """LangGraph streams the values of a graph that is handed its node's config."""
    return "values" if TASK_KEY in configurable(config or {}) else "updates"


def _stream(call: Call, stream_mode: Any) -> Generator[Any, None, None]:
    if not (modes := set(listed(stream_mode))) <= set(MODES):
        raise ProgramError(
            f"stream_mode={stream_mode!r} is not supported. Give one or a list of {MODES}."
        )
    with closing(call.chunks()) as chunks:
        for mode, chunk in chunks:
            if mode in modes:
                yield deepcopy((mode, chunk) if isinstance(stream_mode, list) else chunk)
