"""The loop of supersteps: plan, execute, update."""

import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from bsp_dask.errors import ProgramError
from bsp_dask.runtime import LOSSES, Lost, Recovery, count_cores
from bsp_dask.runtime.watch.history import HistoryRow
from bsp_dask.runtime.watch.progress import Status
from bsp_dask.workflow.batches import TICK, Executor, NodeCall
from bsp_dask.workflow.node import Node, background
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.thread import SAVE_EVERY, Thread
from bsp_dask.workflow.types import (
    START,
    GraphRecursionError,
    Interrupt,
    Send,
    Stage,
    TaskPath,
    Values,
    node_of,
)

StreamChunk = tuple[str, Any]  # a stream mode, and what it shows


class Run:
    """Runs a thread from its checkpoint until the end, an interrupt, or `stop`."""

    def __init__(
        self, plan: WorkflowPlan, thread: Thread, config: Values, stop: threading.Event
    ) -> None:
        self.plan, self.thread, self.stop = plan, thread, stop
        self.limit = _positive(config, "recursion_limit", 1000)
        lanes = _positive(config, "max_concurrency", max(32, count_cores()))
        nodes = {name: node.bind(config) for name, node in plan.leaves().items()}
        self.executor = Executor(nodes, lanes, stop)
        self.chunks: SimpleQueue[StreamChunk | None] = SimpleQueue()

    def supersteps(self, status: Status) -> Iterator[StreamChunk]:
        rows: list[HistoryRow] = []
        while (stage := self.thread.stage).tasks:
            began, names = time.monotonic(), dict.fromkeys(map(node_of, stage.tasks))
            self._check_limit(len(rows), stage)
            yield from self._relay()
            results = self.thread.results(stage)
            if len(results) < len(stage.tasks):
                status.update(state="stopped")
                return
            self.thread.checkpoint(self.plan.advance(stage, results), "loop")
            if START not in names:
                seconds = time.monotonic() - began
                rows.append(HistoryRow(stage.step, ", ".join(names), len(results), seconds=seconds))
                status.update(rows=rows)
            if any(update for _, update, _ in results):
                yield "values", self.thread.stage.values

    def _relay(self) -> Iterator[StreamChunk]:
        """Execute a superstep on another thread, so that a slow reader cannot delay saving."""
        executing = threading.Lock()

        def execute() -> None:
            with executing:
                self._execute()

        try:
            work = background(execute)
            work.add_done_callback(lambda _: self.chunks.put(None))
            while chunk := self._next_chunk():
                yield chunk
            work.result()
        except BaseException:
            # After Ctrl-C or a closed stream, the running tasks still end and are saved. A thread
            # that has not taken the lock yet will see `stop`, and start nothing.
            self.stop.set()
            if not sys.is_finalizing():
                with executing:
                    pass
            raise

    def _next_chunk(self) -> StreamChunk | None:
        """A Ctrl-C that came just before a wait, or to another thread, does not end that wait."""
        while True:
            with suppress(Empty):
                return self.chunks.get(timeout=TICK)

    def _execute(self) -> None:
        """Run a superstep in rounds: one for each step of its subgraphs, and one after a loss."""
        recovery = Recovery()
        ended: set[TaskPath] = set()
        while not self.stop.is_set():
            ready = self._ready(self.plan, self.thread.stage, (), "")
            self.thread.save()
            if not (tasks := [task for task in ready if task[0] not in ended]):
                return
            before = len(ended)
            try:
                self._round(tasks, ended)
                if len(ended) < before + len(tasks) and not self.stop.is_set():
                    raise Lost("a worker was lost with tasks unfinished")
            except LOSSES as loss:
                if self.stop.is_set():  # a node raised it
                    raise
                if len(ended) > before:
                    recovery.note_progress()
                recovery.note_loss(loss)

    def _ready(self, plan: WorkflowPlan, stage: Stage, at: TaskPath, prefix: str) -> list[NodeCall]:
        """The unfinished tasks of a stage. A subgraph is advanced, and adds its own tasks."""
        tasks: list[NodeCall] = []
        journal = self.thread.journal
        for index, target in enumerate(stage.tasks):
            path, name = (*at, index), node_of(target)
            if ("done", path) in journal:
                continue
            arg = target.arg if isinstance(target, Send) else plan.schema.view(stage.values)
            if name == START:
                journal["done", path] = arg, ()
            elif isinstance(node := plan.nodes[name], Node):
                tasks.append((path, prefix + name, arg, journal.get(("answers", path), ())))
            else:
                inner = journal.get(("frame", path)) or node.begin(node.schema.take(arg))
                while inner.tasks:
                    self._check_limit(inner.step, inner)
                    if ready := self._ready(node, inner, (*path, inner.step), f"{prefix}{name}|"):
                        tasks += ready
                        break
                    inner = node.advance(inner, self.thread.results(inner, (*path, inner.step)))
                    self.thread.record("frame", path, inner)
                else:
                    update = plan.schema.pick(node.output.pick(inner.values))
                    self._note("done", path, (update, ()))
        return tasks

    def _round(self, tasks: list[NodeCall], ended: set[TaskPath]) -> None:
        """Run tasks. An error is raised only after the other running tasks have been saved."""
        errors: list[BaseException] = []
        try:
            for notices in self.executor.run(tasks):
                for kind, path, value in notices:
                    try:
                        self._note(kind, path, value)
                    except BaseException as error:
                        errors.append(error)
                        self.stop.set()
                ended.update(path for kind, path, _ in notices if kind != "custom")
                self.thread.save(SAVE_EVERY)
        except LOSSES as loss:
            errors.append(loss)
        finally:
            self.thread.save()
        if errors:
            raise errors[0]

    def _note(self, kind: str, path: TaskPath, value: Any) -> None:
        if kind == "failed":
            raise value
        if kind == "custom":
            self.chunks.put((kind, value))
            return
        if kind == "paused":
            # A question that is asked again keeps its id.
            before = self.thread.journal.get((kind, path))
            value = Interrupt(value, before.id if before else f"interrupt-{uuid.uuid4().hex}")
        self.thread.record(kind, path, value)
        if kind == "done" and len(path) == 1:
            name = node_of(self.thread.stage.tasks[path[0]])
            self.chunks.put(("updates", {name: value[0] or None}))

    def _check_limit(self, steps: int, stage: Stage) -> None:
        if steps >= self.limit:
            raise GraphRecursionError(
                f"The workflow ran {steps} supersteps and still has {node_of(stage.tasks[0])!r} to "
                "run. Give its loop a way to END, or raise 'recursion_limit' in the config."
            )


def _positive(config: Values, name: str, default: int) -> int:
    value = default if config.get(name) is None else config[name]
    if not isinstance(value, int) or value < 1:
        raise ProgramError(f"{name} must be a whole number from 1, not {value!r}.")
    return value
