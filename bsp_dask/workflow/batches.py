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
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, Event, Queue, get_client, get_worker, secede

from bsp_dask.errors import Error
from bsp_dask.runtime import Each, active_client, each, gather
from bsp_dask.runtime.cluster import connected, roster
from bsp_dask.runtime.shipping import Shipped
from bsp_dask.workflow.node import Node, Paused, background
from bsp_dask.workflow.types import TaskPath

TICK = 0.05  # seconds between deliveries of notices

# "done" with (update, goto), "paused" with a question, "failed" with an error, or a "custom" chunk.
Notice = tuple[str, TaskPath, Any]
# A node, its input and the answers to its interrupts. Plain tuples pickle several times faster.
NodeCall = tuple[TaskPath, str, Any, Sequence[Any]]


class TaskBatch(NamedTuple):
    tasks: Sequence[NodeCall]
    lanes: int


class Executor:
    """Runs tasks. After `stop` or a failure, it lets the running ones end and starts no more."""

    def __init__(self, nodes: dict[str, Node], lanes: int, stop: threading.Event) -> None:
        functions = (f for node in nodes.values() for f in (node.function, node.on_error))
        self.authors = [getattr(function, "func", function) for function in functions]
        self.nodes, self.lanes, self.stop = Shipped(nodes, *self.authors), lanes, stop

    def run(self, tasks: Sequence[NodeCall]) -> Iterator[list[Notice]]:
        """Yield notices at least once a tick. The tasks of a lost worker end without one."""
        if client := active_client():
            with connected(client):
                yield from self._on_cluster(tasks, client)
        else:
            batch = TaskBatch(tasks, self.lanes)
            yield from _run(batch, self.nodes.open(), self.stop, lambda *notice: notice)

    def _on_cluster(self, tasks: Sequence[NodeCall], client: Client) -> Iterator[list[Notice]]:
        dealt = _deal(tasks, self.lanes, list(roster(client).values()))
        batches = Each([Shipped(batch, *self.authors) for batch in dealt])
        name = f"bsp-workflow-{uuid.uuid4().hex}"
        marks = [f"{name}-{worker}" for worker in range(len(batches))]
        mailbox, go = Queue(name, client), Event(name, client)
        try:
            go.set()
            parts = each("tasks", _on_worker, batches, self.nodes, name, Each(marks))
            barrier, ended = background(gather, parts), False
            while not ended:
                ended = bool(wait([barrier], TICK).done)
                yield [cloudpickle.loads(data) for sent in mailbox.get(batch=True) for data in sent]
                if self.stop.is_set():
                    go.clear()
            barrier.result()
        finally:
            with suppress(OSError, RuntimeError):
                mailbox.close()
                for event in (name, *marks):
                    Event(event, client).clear()


def _deal(tasks: Sequence[NodeCall], lanes: int, threads: list[int]) -> list[TaskBatch]:
    """Deal lanes to the workers in proportion to their threads, and tasks to the lanes."""
    seats = [w for turn in range(max(threads)) for w, count in enumerate(threads) if turn < count]
    homes = [seats[lane % len(seats)] for lane in range(min(lanes, len(tasks)))]
    shares: list[list[NodeCall]] = [[] for _ in set(homes)]
    for index, task in enumerate(tasks):
        shares[homes[index % len(homes)]].append(task)
    return [TaskBatch(share, homes.count(worker)) for worker, share in enumerate(shares)]


def _run(
    batch: TaskBatch, nodes: dict[str, Node], stop: threading.Event, pack: Callable[..., Any]
) -> Iterator[list[Any]]:
    todo = iter(batch.tasks)
    notices: deque[Any] = deque()

    def notify(kind: str, path: TaskPath, value: Any) -> None:
        notices.append(pack(kind, path, value))

    def perform(path: TaskPath, node: str, arg: Any, answers: Sequence[Any]) -> None:
        try:
            if result := nodes[node].run(arg, answers, partial(notify, "custom", path), stop):
                notify("done", path, result)
        except Paused as paused:
            notify("paused", path, paused.args[0])

    def lane() -> None:
        while not stop.is_set() and (task := next(todo, None)):
            try:
                perform(*task)
            except BaseException as error:  # the node's, or from pickling its result
                stop.set()
                path, node, *_ = task
                error.add_note(f"Raised by task {path[-1]} of node {node!r}.")
                notify("failed", path, error)

    lanes = {background(lane) for _ in batch.tasks[: batch.lanes]}
    while lanes:
        lanes = wait(lanes, TICK).not_done
        yield [notices.popleft() for _ in range(len(notices))]


def _on_worker(batch: Shipped[TaskBatch], nodes: Shipped[Any], name: str, mark: str) -> None:
    client, worker, stop = get_client(), get_worker(), threading.Event()
    go, begun, here = Event(name, client), Event(mark, client), worker.address
    # Dask reruns a lost worker's batch from its start. Only the driver knows which tasks remain.
    if begun.is_set() or not go.is_set():
        return
    begun.set()
    secede()
    mailbox, checked = Queue(name, client), time.monotonic()
    try:
        for notices in _run(batch.open(), nodes.open(), stop, _pickled):
            if notices:
                mailbox.put(notices)
            if time.monotonic() - checked > 4 * TICK:
                checked = time.monotonic()
                if not go.is_set():
                    stop.set()
                if worker.get_current_task() not in client.processing(here)[here]:
                    # The driver has died, and cannot free what it left on the scheduler.
                    mailbox.get(batch=True)
                    go.clear()
                    begun.clear()
                    return
    finally:
        stop.set()
        mailbox.close()


def _pickled(kind: str, path: TaskPath, value: Any) -> bytes:
    if kind == "failed":
        trace = "On the worker:\n" + "".join(traceback.format_exception(value))
        try:
            value = cloudpickle.loads(cloudpickle.dumps(value))
        except Exception:
            value = Error(f"{type(value).__name__}: {value}")
        value.add_note(trace)
    return cloudpickle.dumps((kind, path, value))
