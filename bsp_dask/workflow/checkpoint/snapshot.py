"""What `get_state` tells of a checkpoint."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from bsp_dask.workflow.checkpoint.thread import Thread
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.types import (
    START,
    Interrupt,
    Stage,
    TaskPath,
    Update,
    Values,
    listed,
    node_of,
)
from bsp_dask.workflow.unsupported import Refusing, remedies


@dataclass
class TaskSnapshot(Refusing):
    id: str
    name: str
    interrupts: tuple[Interrupt, ...]
    result: Values | None  # None until it has finished

    UNSUPPORTED = remedies({
        "error": "Errors are not saved. Catch the one that invoke() raises, or use on_error.",
        "path": "Use the task's place in `tasks`.",
        "state": "A subgraph's state is private. Pass what a caller needs to interrupt().",
    })  # fmt: skip


class StateSnapshot(NamedTuple):
    values: Values
    next: tuple[str, ...]
    config: Values  # pass it on to fork from here
    metadata: Values | None = None
    created_at: str | None = None
    parent_config: Values | None = None
    tasks: tuple[TaskSnapshot, ...] = ()
    interrupts: tuple[Interrupt, ...] = ()


def snapshot(plan: WorkflowPlan, thread: Thread, config: Values, live: bool) -> StateSnapshot:
    """If `live`, it has the finished tasks' writes, and only the questions that are still open."""
    assert thread.manifest
    entry, content, stage = thread.manifest.entry, thread.manifest.content, thread.stage
    names, waiting = _as_listed(plan, stage), thread.waiting() if live else {}
    records = {key: value for key, value in thread.records if value}
    if thread.past and names == {0: START}:
        records["done", (0,)] = stage.tasks[0].arg, ()  # type: ignore[union-attr]
    every = {path: value for (kind, path), value in sorted(records.items()) if kind == "paused"}
    asked = by_task(thread.questions() if live else every)
    tasks = tuple(
        TaskSnapshot(f"{entry}-{i}", name, asked.get(i, ()), _result(records.get(("done", (i,)))))
        for i, name in names.items()
    )
    return StateSnapshot(
        current_values(plan, thread) if live else stage.values,
        # If all tasks have finished but the barrier has not, the thread must not look complete.
        tuple(name for index, name in names.items() if index in (waiting or names)),
        config_at(config, entry),
        content["metadata"],
        content["created_at"],
        config_at(config, content["parent"]),
        tasks,
        tuple(question for task in tasks for question in task.interrupts),
    )


def current_values(plan: WorkflowPlan, thread: Thread) -> Values:
    """The state with the finished tasks' writes, or without them if they cannot be folded."""
    with suppress(Exception):
        return plan.fold(thread.stage.values, thread.results(thread.stage))
    return thread.stage.values


def by_task(questions: dict[TaskPath, Interrupt]) -> dict[int, tuple[Interrupt, ...]]:
    asked = defaultdict(list)
    for path, question in questions.items():
        asked[path[0]].append(question)
    return {index: tuple(each) for index, each in asked.items()}


def config_at(config: Values, entry: str | None) -> Any:
    names = {"checkpoint_ns": "", "checkpoint_id": entry}
    return entry and config | {"configurable": config.get("configurable", {}) | names}


def _as_listed(plan: WorkflowPlan, stage: Stage) -> dict[int, str]:
    """Each task's node by its index. LangGraph lists Sends, and then nodes as they were added."""
    added = {name: rank for rank, name in enumerate(plan.nodes)}
    ranks = [added.get(task, -1) if isinstance(task, str) else -1 for task in stage.tasks]
    return {i: node_of(stage.tasks[i]) for i in sorted(range(len(ranks)), key=ranks.__getitem__)}


def _result(done: tuple[Update, Any] | None) -> Values | None:
    if not done:
        return None
    writes = defaultdict(list)
    for update in listed(done[0] or {}):
        for key, value in update.items():
            writes[key].append(value)
    return {key: each[0] if len(each) == 1 else {"$writes": each} for key, each in writes.items()}
