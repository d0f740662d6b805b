"""Running tasks: one batch for each worker, which sends a notice as each task ends.

A batch runs its tasks on as many threads, called lanes, as its share of `max_concurrency`. It gives
up its slot on the worker, so that a node can itself compute on the cluster.
"""

import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, Event, Queue, get_client, get_worker, secede

from bsp_dask.runtime import Each, active_client, each, gather
from bsp_dask.runtime.cluster import connected, roster
from bsp_dask.runtime.shipping import Shipped, dump_reply
from bsp_dask.workflow.executor.closures import reduce_for_workers
from bsp_dask.workflow.nodes.action import authors
from bsp_dask.workflow.nodes.callbacks import portable, without_handlers
from bsp_dask.workflow.nodes.concurrency import Stop, background
from bsp_dask.workflow.nodes.config import max_concurrency
from bsp_dask.workflow.nodes.interop import config_variable
from bsp_dask.workflow.nodes.node import Node
from bsp_dask.workflow.nodes.task import Paused, Settings, Task
from bsp_dask.workflow.types import Journal, TaskPath

TICK = 0.05  # seconds between deliveries of notices

# A task ends "done" with (update, goto), "paused" with its questions, or "failed" with an error.
# Before that it may send "started", a "custom" chunk, a "callback", or an inner graph's "record".
Notice = tuple[str, TaskPath, Any]
ENDINGS = ("done", "paused", "failed")
# A node, its input, its superstep and its own journal. Plain tuples pickle several times faster.
NodeCall = tuple[TaskPath, str, Any, int, Journal]
Program = tuple[dict[str, Node], Settings]


class TaskBatch(NamedTuple):
    tasks: Sequence[NodeCall]
    lanes: int
    watched: bool = False  # whether a task reports its start, and waits until that has been sent


class Executor:
    """Runs tasks. After `stop` or a failure, it lets the running ones end and starts no more."""

    def __init__(self, nodes: dict[str, Node], settings: Settings, stop: Stop) -> None:
        functions = (f for node in nodes.values() for f in (node.action.function, node.on_error))
        self.authors = [author for function in functions for author in authors(function)]
        self.lanes, self.stop = max_concurrency(settings.config), stop
        program = nodes, _for_workers(settings) if active_client() else settings
        self.program = Shipped(program, *self.authors, reducer=reduce_for_workers)

    def run(self, tasks: Sequence[NodeCall], watched: bool) -> Iterator[list[Notice]]:
        """Yield notices at least once a tick. The tasks of a lost worker end without one."""
        if client := active_client():
            with connected(client):
                yield from self._on_cluster(tasks, watched, client)
            return
        notices: deque[Notice] = deque()
        batch = TaskBatch(tasks, self.lanes)
        for _ in _run(batch, self.program.open(), self.stop, lambda *told: notices.append(told)):
            yield _drained(notices)

    def _on_cluster(
        self, tasks: Sequence[NodeCall], watched: bool, client: Client
    ) -> Iterator[list[Notice]]:
        dealt = _deal(tasks, self.lanes, list(roster(client).values()))
        batches = Each([Shipped(b._replace(watched=watched), *self.authors) for b in dealt])
        name = f"bsp-workflow-{uuid.uuid4().hex}"
        marks = [f"{name}-{worker}" for worker in range(len(batches))]
        mailbox, go, events = Queue(name, client), Event(name, client), {name, *marks}
        try:
            go.set()
            parts = each("tasks", _on_worker, batches, self.program, name, Each(marks))
            barrier, ended = background(gather, parts), False
            while not ended:
                ended = bool(wait([barrier], TICK).done)
                yield [notice for sent in mailbox.get(batch=True) for notice in _unpickled(sent)]
                if self.stop.cancelled:
                    events.add(f"{name}-cancelled")
                    Event(f"{name}-cancelled", client).set()
                if self.stop.is_set():
                    go.clear()
            barrier.result()
        finally:
            with suppress(OSError, RuntimeError):
                mailbox.close()
                for event in events:
                    Event(event, client).clear()


def _for_workers(settings: Settings) -> Settings:
    manager = settings.config["callbacks"]
    config = settings.config | {"callbacks": manager and without_handlers(manager)}
    given = any(config[key] for key in ("callbacks", "configurable", "metadata", "tags"))
    langchain = given and bool(config_variable())
    return replace(settings, config=config, loop=None, relayed=True, langchain=langchain)


def _deal(tasks: Sequence[NodeCall], lanes: int, threads: list[int]) -> list[TaskBatch]:
    """Deal lanes to the workers in proportion to their threads, and tasks to the lanes."""
    seats = [w for turn in range(max(threads)) for w, count in enumerate(threads) if turn < count]
    homes = [seats[lane % len(seats)] for lane in range(min(lanes, len(tasks)))]
    shares: list[list[NodeCall]] = [[] for _ in set(homes)]
    for index, task in enumerate(tasks):
        shares[homes[index % len(homes)]].append(task)
    return [TaskBatch(share, homes.count(worker)) for worker, share in enumerate(shares)]


def _run(
    batch: TaskBatch, program: Program, stop: Stop, notify: Callable[[str, TaskPath, Any], None]
) -> Iterator[None]:
    """Yield once a tick. After a cancellation, sync nodes are left to end by themselves."""
    todo, (nodes, settings) = iter(batch.tasks), program

    def perform(path: TaskPath, name: str, arg: Any, step: int, journal: Journal) -> None:
        if batch.watched:
            notify("started", path, None)
        node = nodes[name]
        task = Task(settings, stop, notify, path, node.name, step, journal)
        try:
            if result := node.run(task, arg):
                notify("done", path, result)
        except Paused as paused:
            notify("paused", path, paused.questions)

    def lane() -> None:
        while not stop.is_set() and (task := next(todo, None)):
            try:
                perform(*task)
            except BaseException as error:
                stop.set()
                notify(*_failure(task, error))

    lanes = {background(lane) for _ in batch.tasks[: batch.lanes]}
    while lanes and (not stop.cancelled or stop.has_coroutines()):
        lanes = wait(lanes, TICK).not_done
        yield


def _on_worker(shipped: Shipped[TaskBatch], program: Shipped[Any], name: str, mark: str) -> None:
    client, worker, stop = get_client(), get_worker(), Stop()
    go, begun, here = Event(name, client), Event(mark, client), worker.address
    # Dask reruns a lost worker's batch from its start. Only the driver knows which tasks remain.
    if begun.is_set() or not go.is_set():
        return
    begun.set()
    secede()
    batch, notices, sending = shipped.open(), deque[Notice | bytes](), threading.Lock()
    mailbox, checked = Queue(name, client), time.monotonic()

    def send() -> None:
        with sending:
            if notices:
                mailbox.put(_pickled_together(_drained(notices), batch))

    def notify(kind: str, path: TaskPath, value: Any) -> None:
        # A task that is still running may change the value, so that cannot wait for the others.
        notices.append((kind, path, value) if kind == "done" else _pickled(kind, path, value))
        if kind == "started":
            send()

    try:
        for _ in _run(batch, program.open(), stop, notify):
            send()
            if time.monotonic() - checked > 4 * TICK:
                checked = time.monotonic()
                if not go.is_set():
                    stop.set()
                    if Event(f"{name}-cancelled", client).is_set():
                        stop.cancel()
                if worker.get_current_task() not in client.processing(here)[here]:
                    # The driver has died, and cannot free what it left on the scheduler.
                    mailbox.get(batch=True)
                    go.clear()
                    begun.clear()
                    return
    finally:
        stop.cancel()
        mailbox.close()


def _failure(task: NodeCall, error: BaseException) -> Notice:
    path, node, *_ = task
    error.add_note(f"Raised by task {path[-1]} of node {node!r}.")
    return "failed", path, error


def _drained(notices: deque[Any]) -> list[Any]:
    return [notices.popleft() for _ in range(len(notices))]


def _pickled(kind: str, path: TaskPath, value: Any) -> bytes:
    if kind == "failed":
        trace = "On the worker:\n" + "".join(traceback.format_exception(value))
        (value := portable(value)).add_note(trace)
    return dump_reply((kind, path, value))


def _pickled_together(notices: list[Notice | bytes], batch: TaskBatch) -> bytes:
    """One pickle is far quicker than one each. A result that spoils it fails its own task alone."""
    with suppress(Exception):
        return dump_reply(notices)
    tasks = {task[0]: task for task in batch.tasks}

    def alone(notice: Notice) -> bytes:
        try:
            return _pickled(*notice)
        except Exception as error:
            return _pickled(*_failure(tasks[notice[1]], error))

    return dump_reply([n if isinstance(n, bytes) else alone(n) for n in notices])


def _unpickled(data: bytes) -> list[Notice]:
    return [cloudpickle.loads(n) if isinstance(n, bytes) else n for n in cloudpickle.loads(data)]
