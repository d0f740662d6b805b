"""What `get_state` tells of a checkpoint."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.thread import Thread
from bsp_dask.workflow.types import Interrupt, Stage, Values, listed, node_of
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
    """If `live`, with the writes of the tasks that have finished since the checkpoint."""
    assert thread.manifest
    entry, content, stage = thread.manifest.entry, thread.manifest.content, thread.stage
    names, asked = _as_listed(plan, stage), questions_by_task(thread)
    waiting = thread.waiting() if live else {}
    tasks = tuple(
        TaskSnapshot(f"{entry}-{index}", name, asked.get(index, ()), _result(thread, index))
        for index, name in names.items()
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


def questions_by_task(thread: Thread) -> dict[int, tuple[Interrupt, ...]]:
    asked = defaultdict(list)
    for path, question in thread.questions().items():
        asked[path[0]].append(question)
    return {index: tuple(questions) for index, questions in asked.items()}


def config_at(config: Values, entry: str | None) -> Any:
    names = {"checkpoint_ns": "", "checkpoint_id": entry}
    return entry and config | {"configurable": config.get("configurable", {}) | names}


def _as_listed(plan: WorkflowPlan, stage: Stage) -> dict[int, str]:
    """Each task's node by its index. LangGraph lists Sends, and then nodes as they were added."""
    added = {name: rank for rank, name in enumerate(plan.nodes)}
    ranks = [added.get(task, -1) if isinstance(task, str) else -1 for task in stage.tasks]
    return {i: node_of(stage.tasks[i]) for i in sorted(range(len(ranks)), key=ranks.__getitem__)}


def _result(thread: Thread, index: int) -> Values | None:
    if not (done := thread.journal.get(("done", (index,)))):
        return None
    writes = defaultdict(list)
    for update in listed(done[0] or {}):
        for key, value in update.items():
            writes[key].append(value)
    return {key: each[0] if len(each) == 1 else {"$writes": each} for key, each in writes.items()}
