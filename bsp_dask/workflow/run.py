"""The loop of supersteps: plan, execute, update."""

import sys
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from bsp_dask.runtime import LOSSES, Lost, Recovery
from bsp_dask.runtime.watch.history import HistoryRow
from bsp_dask.runtime.watch.progress import Status
from bsp_dask.workflow.checkpoint.thread import SAVE_EVERY, Thread
from bsp_dask.workflow.executor.batches import ENDINGS, TICK, Executor, NodeCall
from bsp_dask.workflow.executor.losses import Suspects
from bsp_dask.workflow.nodes import callbacks
from bsp_dask.workflow.nodes.concurrency import Stop, background
from bsp_dask.workflow.nodes.node import Node
from bsp_dask.workflow.nodes.task import Settings, driver_task
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.types import (
    START,
    GraphRecursionError,
    Interrupt,
    Journal,
    Send,
    Stage,
    TaskPath,
    node_of,
)

StreamChunk = tuple[str, Any]  # a stream mode, and what it shows


class Run:
    """Runs a thread from its checkpoint until the end, an interrupt, a breakpoint, or `stop`."""

    def __init__(self, plan: WorkflowPlan, thread: Thread, settings: Settings, stop: Stop) -> None:
        self.plan, self.thread, self.settings, self.stop = plan, thread, settings, stop
        self.executor = Executor(plan.leaves(), settings, stop)
        self.driver = driver_task(settings, stop, self._note)
        self.chunks: SimpleQueue[StreamChunk | None] = SimpleQueue()
        self.paused = self._is_held((), thread.stage)
        # By the path of a subgraph, or () for the graph itself: the step at which the run found it.
        self.first_steps: dict[TaskPath, int] = {(): thread.stage.step}
        self.journals: dict[TaskPath, Journal] = {}
        self.suspects = Suspects()

    def supersteps(self, status: Status) -> Iterator[StreamChunk]:
        rows: list[HistoryRow] = []
        for node, update, _ in self.thread.results(self.thread.stage):
            yield "updates", {node: update or None, "__metadata__": {"cached": True}}
        while (stage := self.thread.stage).tasks and not self.paused:
            began, names = time.monotonic(), dict.fromkeys(map(node_of, stage.tasks))
            yield from self._relay()
            results = self.thread.results(stage)
            if len(results) < len(stage.tasks):
                self.paused = True
                break
            self.thread.checkpoint(self.plan.advance(stage, results, self.driver), "loop")
            self.first_steps = {(): self.first_steps[()]}
            self.paused = self.plan.breaks(stage, self.thread.stage)
            if START not in names:
                seconds = time.monotonic() - began
                rows.append(HistoryRow(stage.step, ", ".join(names), len(results), seconds=seconds))
                status.update(rows=rows)
                status.announce(rows[-1])
            self.chunks.put(None)
            yield from iter(self.chunks.get, None)  # the routers'
            if any(update for _, update, _ in results):
                yield "values", self.thread.stage.values
            if not self.paused:
                self._check_limit((), self.thread.stage)
        if self.paused:
            status.update(state="stopped")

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
        recovery, self.suspects = Recovery(), Suspects()
        ended: set[TaskPath] = set()
        self.journals = _by_task(self.thread.journal)
        while not self.stop.is_set():
            try:
                ready = self._ready(self.plan, self.thread.stage, (), "")
            finally:
                self.thread.save()
            if not (tasks := self.suspects.next_round([t for t in ready if t[0] not in ended])):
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
                self.suspects.note_loss([task for task in tasks if task[0] not in ended])
                recovery.note_loss(loss)
                self.journals = _by_task(self.thread.journal)

    def _ready(self, plan: WorkflowPlan, stage: Stage, at: TaskPath, prefix: str) -> list[NodeCall]:
        """The unfinished tasks of a stage. A subgraph is advanced, and adds its own tasks."""
        tasks: list[NodeCall] = []
        journal, step = self.thread.journal, stage.step + 1
        nothing: Journal = {}
        for index, target in enumerate(stage.tasks):
            path, name = (*at, index), node_of(target)
            if ("done", path) in journal:
                continue
            arg = target.arg if isinstance(target, Send) else plan.inputs[name].view(stage.values)
            if name == START:
                journal["done", path] = arg, ()
            elif isinstance(node := plan.nodes[name], Node):
                tasks.append((path, prefix + name, arg, step, self.journals.get(path, nothing)))
            else:
                tasks += self._ready_within(plan, node, arg, path, f"{prefix}{name}|")
        return tasks

    def _ready_within(
        self, parent: WorkflowPlan, plan: WorkflowPlan, arg: Any, path: TaskPath, prefix: str
    ) -> list[NodeCall]:
        stage = self.thread.journal.get(("frame", path))
        self.first_steps.setdefault(path, stage.step if stage else -2)
        stage = stage or plan.begin(plan.inputs[START].take(arg))
        while not self._is_held(path, stage):
            self._check_limit(path, stage)
            if not stage.tasks:
                update = parent.schema.pick(plan.output.pick(stage.values))
                self._note("done", path, (update, ()))
                break
            at = (*path, stage.step)
            ready, results = self._ready(plan, stage, at, prefix), self.thread.results(stage, at)
            if len(results) < len(stage.tasks):
                return ready
            before, stage = stage, plan.advance(stage, results, self.driver)
            if plan.breaks(before, stage):
                self.thread.record("held", path, stage.step)
            self.thread.record("frame", path, stage)
        return []

    def _is_held(self, path: TaskPath, stage: Stage) -> bool:
        """Whether an inner graph is at a breakpoint that the outermost run has yet to stop for.

        The record outlives a lost worker. It is never stored, so the next run passes.
        """
        return self.thread.journal.get(("held", path)) == stage.step

    def _round(self, tasks: list[NodeCall], ended: set[TaskPath]) -> None:
        """Run tasks. An error is raised only after the other running tasks have been saved."""
        errors: list[BaseException] = []
        try:
            for notices in self.executor.run(tasks, self.suspects.watching):
                for kind, path, value in notices:
                    try:
                        self._note(kind, path, value)
                    except BaseException as error:
                        errors.append(error)
                        self.stop.set()
                ended.update(path for kind, path, _ in notices if kind in ENDINGS)
                self.thread.save(SAVE_EVERY)
        except LOSSES as loss:
            errors.append(loss)
        finally:
            self.thread.save()
        if errors:
            raise errors[0]

    def _note(self, kind: str, path: TaskPath, value: Any) -> None:
        match kind:
            case "done":
                self.thread.record(kind, path, value)
                if path in self.journals:
                    self._ask(path, {})
                if len(path) == 1 and self.settings.streaming:
                    name = node_of(self.thread.stage.tasks[path[0]])
                    self.chunks.put(("updates", {name: value[0] or None}))
            case "paused":
                self._ask(path, value)
            case "failed":
                raise value
            case "custom":
                self.chunks.put((kind, value))
            case "record":
                self.thread.record(value[0], path + value[1], value[2])
            case "started":
                self.suspects.started.add(path)
            case "callback":
                event = callbacks.deliver(self.settings.config["callbacks"], value)
                Stop().run(event, self.settings.event_loop())

    def _ask(self, path: TaskPath, questions: dict[TaskPath, Any]) -> None:
        """Replace a task's open questions. One that is asked again keeps its id."""
        journal = self.journals.get(path, {})
        before = {at: asked for (kind, at), asked in journal.items() if kind == "paused" and asked}
        for at in before.keys() - questions.keys():
            self.thread.record("paused", path + at, None)
        for at, question in questions.items():
            id = before[at].id if at in before else f"interrupt-{uuid.uuid4().hex}"
            self.thread.record("paused", path + at, Interrupt(question, id))

    def _check_limit(self, path: TaskPath, stage: Stage) -> None:
        """As in LangGraph, the input takes two steps, and reaching the limit is an error itself."""
        limit = self.settings.config["recursion_limit"]
        if stage.step - self.first_steps[path] >= limit + 2:
            due = f", with {node_of(stage.tasks[0])!r} still to run" if stage.tasks else ""
            raise GraphRecursionError(
                f"The workflow reached its limit of {limit} supersteps{due}. Give its loop a way "
                "to END, or raise 'recursion_limit' in the config."
            )


def _by_task(journal: Journal) -> dict[TaskPath, Journal]:
    """The records within each task, by their paths within it. A task's path has an odd length."""
    journals: dict[TaskPath, Journal] = defaultdict(dict)
    for (kind, path), value in journal.items():
        for length in range(1, len(path) + (kind != "done"), 2):
            journals[path[:length]][kind, path[length:]] = value
    return dict(journals)
