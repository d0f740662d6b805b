"""Changing a thread from outside: answering its interrupts, and writing to its state."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.checkpoint.codec import encode
from bsp_dask.workflow.checkpoint.thread import Thread
from bsp_dask.workflow.nodes.task import Task
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.types import START, Command, Send, Stage, Values


def answer(thread: Thread, command: Command) -> None:
    given, paths = command.resume, {q.id: path for path, q in thread.questions().items()}
    if not paths:
        raise ProgramError("No interrupt is waiting for an answer. Continue with the input None.")
    # As in LangGraph, an empty dict answers nothing: it is what a filter of the ids may leave.
    by_id = isinstance(given, dict) and (
        not given or any(str(key).startswith("interrupt-") for key in given)
    )
    if (given.keys() - paths.keys()) if by_id else len(paths) > 1:
        raise ProgramError(
            f"Answer by id, as in Command(resume={{id: answer}}). Waiting now: {list(paths)[:10]}."
        )
    for id, value in (given if by_id else dict.fromkeys(paths, given)).items():
        earlier = thread.journal.get(("answers", paths[id]), ())
        thread.record("answers", paths[id], [*earlier, value])
        thread.record("paused", paths[id], None)


def update(
    plan: WorkflowPlan, thread: Thread, values: Values | None, as_node: str | None, driver: Task
) -> None:
    stage: Any = thread.stage if thread.manifest else plan.begin(None)
    waiting = thread.waiting()
    if stage.tasks and getattr(stage.tasks[0], "node", None) == START:
        stage = plan.advance(stage, [(START, stage.tasks[0].arg, ())], driver)
    if as_node is None:
        stage = plan.edit(stage, values, driver)
    elif as_node != START and (own := [i for i, name in waiting.items() if name == as_node]):
        thread.journal["done", (own[0],)] = values, ()
        if len(waiting) == 1:
            stage, thread.journal = plan.advance(stage, thread.results(stage), driver), {}
    else:
        plan.known("update_state", [] if as_node == START else [Send(as_node, None)])
        stage = plan.advance(stage, [(as_node, values, ())], driver)
    stage = replace(stage, step=max(thread.stage.step + 1, 0))
    thread.checkpoint(stage, "update", _carried(thread, stage))


def _carried(thread: Thread, stage: Stage) -> dict[Any, Any]:
    """What is known of the tasks that an edit has left in place, under their new paths."""
    places, old, carried = defaultdict(list), thread.stage.tasks, {}
    for index, target in reversed(list(enumerate(stage.tasks))):
        places[encode(target, "a Send")].append(index)
    moved = {i: free.pop() for i, t in enumerate(old) if (free := places[encode(t, "a Send")])}
    edited = encode(stage.values, "state") != encode(thread.stage.values, "state")
    for (kind, (index, *rest)), value in thread.journal.items():
        # A node or subgraph that reads the state starts again, to see the edit.
        progress = kind == "frame" or (kind == "done" and (rest or edited))
        stale = isinstance(old[index], str) and progress
        if index in moved and not stale:
            carried[kind, (moved[index], *rest)] = value
    return carried
