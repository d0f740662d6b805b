"""A compiled workflow: running it, and reading and editing its threads."""

import asyncio
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass
from threading import Event
from typing import Any, NamedTuple

from bsp_dask.errors import ProgramError, SnapshotError
from bsp_dask.runtime.cluster import release_slot
from bsp_dask.runtime.watch.progress import watching
from bsp_dask.workflow import edits
from bsp_dask.workflow.diagram import Diagram
from bsp_dask.workflow.node import background, callers_loop, refuse_to_block_nodes
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.run import Run, StreamChunk
from bsp_dask.workflow.savers import Saver
from bsp_dask.workflow.state import as_update
from bsp_dask.workflow.thread import Thread, history
from bsp_dask.workflow.types import START, Command, Interrupt, Values, listed, node_of
from bsp_dask.workflow.unsupported import COMPILED, Refusing, refuse_arguments

MODES = ("values", "updates", "custom")


class StateSnapshot(NamedTuple):
    config: Values  # pass it on to fork from here
    values: Values
    next: tuple[str, ...] = ()
    interrupts: tuple[Interrupt, ...] = ()
    parent_config: Values | None = None
    metadata: Values | None = None
    created_at: str | None = None


@dataclass(eq=False, repr=False)
class CompiledGraph(Refusing):
    """Runs on the active `distributed.Client`, else on threads.

    An input is a dict to start from, None to continue a thread, or `Command(resume=answer)`.
    """

    plan: WorkflowPlan
    checkpointer: Saver | None
    name: str
    diagram: Diagram

    UNSUPPORTED = COMPILED

    def invoke(
        self,
        input: Any,
        config: Values | None = None,
        *,
        progress: Any = None,
        report: Any = None,
        **others: Any,
    ) -> Values:
        """Run to the end or to an interrupt. `progress=` and `report=` are as for graphs."""
        refuse_arguments("invoke", others)
        return _result(self._chunks(input, config or {}, Event(), progress, report))

    async def ainvoke(
        self,
        input: Any,
        config: Values | None = None,
        *,
        progress: Any = None,
        report: Any = None,
        **others: Any,
    ) -> Values:
        """`invoke`, leaving the event loop free. Once cancelled, it starts no more tasks."""
        refuse_arguments("ainvoke", others)
        release_slot()
        stop, token = Event(), callers_loop.set(asyncio.get_running_loop())
        try:
            chunks = self._chunks(input, config or {}, stop, progress, report)
            return await asyncio.wrap_future(background(_result, chunks))
        finally:
            stop.set()
            callers_loop.reset(token)

    def stream(
        self,
        input: Any,
        config: Values | None = None,
        *,
        stream_mode: Any = "updates",
        **others: Any,
    ) -> Iterator[Any]:
        """Yield chunks as they come. For a list of modes, yield `(mode, chunk)`."""
        refuse_arguments("stream", others)
        if not (modes := set(listed(stream_mode))) <= set(MODES):
            raise ProgramError(f"stream_mode is one or several of {MODES}, not {stream_mode!r}.")
        with closing(self._chunks(input, config or {}, Event(), progress=False)) as chunks:
            for mode, chunk in chunks:
                if mode in modes:
                    yield deepcopy(chunk if isinstance(stream_mode, str) else (mode, chunk))

    def get_graph(self, config: Values | None = None, **others: Any) -> Diagram:
        """The nodes and edges, which `draw_mermaid()` draws. They do not depend on `config`."""
        refuse_arguments("get_graph", others)
        return self.diagram

    def get_state(self, config: Values, **others: Any) -> StateSnapshot:
        """The thread's newest checkpoint, or the one that `config` names."""
        refuse_arguments("get_state", others)
        return next(self.get_state_history(config), StateSnapshot(config, {}))

    def get_state_history(self, config: Values, **others: Any) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first."""
        refuse_arguments("get_state_history", others)
        return (self._snapshot(thread, config) for thread in history(*self._locate(config)))

    def update_state(
        self, config: Values, values: Any, as_node: str | None = None, **others: Any
    ) -> Values:
        """Write through the reducers into a new checkpoint, and return its config."""
        refuse_arguments("update_state", others)
        values = as_update(values, self.plan.schema.reducers, "update_state")
        edits.update(self.plan, thread := self._claim(config), values, as_node)
        return self._snapshot(thread, config).config

    def _chunks(
        self, input: Any, config: Values, stop: Event, progress: Any = None, report: Any = None
    ) -> Generator[StreamChunk, None, None]:
        refuse_to_block_nodes()
        release_slot()
        if fresh := not isinstance(input, Command | None):
            input = as_update(input, self.plan.schema.reducers, "The input")
        thread = Thread(None) if fresh and not self.checkpointer else self._claim(config)
        run = Run(self.plan, thread, config, stop)
        if fresh:
            thread.checkpoint(self.plan.begin(input, thread.stage), "input")
        elif not thread.manifest:
            raise SnapshotError(
                f"Thread {config['configurable']['thread_id']!r} has nothing to continue. Start it "
                "with a dict as the input, or check the thread_id and the folder."
            )
        else:
            tasks = [task for task in thread.stage.tasks if node_of(task) != START]
            self.plan.known("The checkpoint", tasks)
            if input:
                edits.answer(thread, input)
            elif thread.past or _replays(thread, config):
                thread.checkpoint(thread.stage, "fork")
            yield "values", thread.stage.values
        with watching(self.name, progress, report) as status:
            yield from run.supersteps(status)
        result = self.plan.output.pick(values := self._values(thread))
        if questions := tuple(thread.questions().values()):
            yield "updates", {"__interrupt__": questions}
            yield "values", values | {"__interrupt__": questions}
            result["__interrupt__"] = list(questions)
        yield "result", result

    def _locate(self, config: Values) -> tuple[Any, str | None]:
        names = config.get("configurable", {})
        if not self.checkpointer or names.get("thread_id") is None:
            raise ProgramError(
                "Saving and resuming need both compile(checkpointer=ParquetSaver(folder)) and a "
                "config such as {'configurable': {'thread_id': 'job-1'}}."
            )
        return self.checkpointer.open(names["thread_id"]), names.get("checkpoint_id")

    def _claim(self, config: Values) -> Thread:
        store, entry = self._locate(config)
        store.claim()
        return next(history(store, entry), Thread(store))

    def _values(self, thread: Thread) -> Values:
        """The state with the finished tasks' writes, or without them if they cannot be folded."""
        with suppress(Exception):
            return self.plan.schema.fold(thread.stage.values, thread.results(thread.stage))
        return thread.stage.values

    def _snapshot(self, thread: Thread, config: Values) -> StateSnapshot:
        assert thread.manifest
        content = thread.manifest.content
        own = _config_at(config, thread.manifest.entry)
        parent = _config_at(config, content["parent"])
        # If all tasks have finished but the barrier has not, the thread must not look complete.
        nodes = tuple(thread.waiting().values() or map(node_of, thread.stage.tasks))
        asked = tuple(thread.questions().values())
        facts = content["metadata"], content["created_at"]
        return StateSnapshot(own, self._values(thread), nodes, asked, parent, *facts)


def _replays(thread: Thread, config: Values) -> bool:
    """Naming a checkpoint runs its finished tasks again, unless an edit chose to keep them."""
    assert thread.manifest
    named = config["configurable"].get("checkpoint_id") is not None
    edited = thread.manifest.content["metadata"]["source"] == "update"
    return named and not edited and any(kind == "done" for kind, _ in thread.journal)


def _config_at(config: Values, entry: str | None) -> Any:
    return entry and config | {"configurable": config["configurable"] | {"checkpoint_id": entry}}


def _result(chunks: Iterator[StreamChunk]) -> Values:
    return deque(chunks, maxlen=1)[0][1]
