"""From one barrier to the next: fold the writes, follow the edges."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.nodes.action import Action, name_of
from bsp_dask.workflow.nodes.node import Node
from bsp_dask.workflow.nodes.task import Paused, Task
from bsp_dask.workflow.state.copying import copied
from bsp_dask.workflow.state.schema import Schema
from bsp_dask.workflow.types import (
    END,
    START,
    Send,
    Stage,
    TaskResult,
    Update,
    Values,
    adopted,
    listed,
    node_of,
)

Successor = str | Send


class Router(NamedTuple):
    action: Action
    path_map: Mapping[Any, str] | None
    input: Schema | None  # if it is annotated with one


@dataclass(frozen=True)
class WorkflowPlan:
    """A graph that has been checked. A node that is itself a `WorkflowPlan` is a subgraph."""

    schema: Schema  # of every key: the state's, the output's, and those of annotations
    output: Schema
    inputs: dict[str, Schema]  # what each node is given. START has the state that was declared.
    nodes: dict[str, Node | WorkflowPlan]
    edges: list[tuple[set[str], str]]  # each fires once all of its starts have run
    routers: dict[str, list[Router]]
    interrupt_before: Collection[str] = ()
    interrupt_after: Collection[str] = ()

    def with_breakpoints(self, before: Any, after: Any) -> WorkflowPlan:
        """Each is a list of nodes, "*" for all of them, or None to keep those that there are."""
        changes: Values = {}
        for argument, names in ("interrupt_before", before), ("interrupt_after", after):
            if names:
                chosen = [*self.nodes] if names == "*" else listed(names)
                changes[argument] = set(self.known(argument, chosen))
        return replace(self, **changes)

    def breaks(self, before: Stage, after: Stage) -> bool:
        """Whether a breakpoint lies between two stages. A run that starts at `after` is past it."""
        sides = (self.interrupt_after, before), (self.interrupt_before, after)
        return any(node_of(t) in names for names, stage in sides if names for t in stage.tasks)

    def fold(self, values: Values, results: Sequence[TaskResult]) -> Values:
        if any(type(update) is list for _, update, _ in results):
            results = [(node, part, ()) for node, update, _ in results for part in listed(update)]
        return self.schema.fold(values, results)

    def begin(self, input: Values | None, after: Stage | None = None) -> Stage:
        """The stage whose one task writes the input."""
        values, step = (after.values, after.step + 1) if after else ({}, -1)
        joins = after.joins if after else {}
        return Stage(self.fold(values, []), step, [Send(START, input)], joins)

    def advance(self, stage: Stage, results: Sequence[TaskResult], driver: Task) -> Stage:
        """`driver` is the pattern for the tasks that routers run as."""
        values = self.fold(stage.values, results)
        ran = {node for node, _, _ in results}
        targets: list[Successor] = []
        joins = {}
        for starts, end in self.edges:
            name = repr((sorted(starts), end))
            arrived = stage.joins.get(name, set()) | (starts & ran)
            if arrived == starts:
                targets.append(end)
            elif arrived:
                joins[name] = arrived

        # A router sees its own task's writes and no other's. What it changes is only a copy.
        alone = len(results) == 1
        seen = copied(values if alone else stage.values) if ran & self.routers.keys() else {}
        routed: list[Successor] = []
        for node, update, goto in results:
            if goto:
                targets += self.known(node, listed(goto))
            if node in self.routers:
                own = [] if alone else [(node, copied(update), ())]
                routed = self._route(node, self.fold(seen, own), update, stage.step + 1, driver)
                targets += routed
        last = (results[0][0], len(routed)) if alone else None
        return Stage(values, stage.step + 1, targets, joins, last)

    def edit(self, stage: Stage, update: Values | None, driver: Task) -> Stage:
        """Write to the state, and let the routers that led to the stage choose again."""
        values = self.fold(stage.values, [("update_state", update, ())])
        edited = replace(stage, values=values, step=stage.step + 1)
        if not stage.last:
            return edited
        node, count = stage.last
        routed = self._route(node, copied(values), update, edited.step, driver)
        fixed = stage.targets[: len(stage.targets) - count]
        return replace(edited, targets=fixed + routed, last=(node, len(routed)))

    def known(self, source: str, targets: list[Any]) -> list[Successor]:
        """The targets, after checking that each is a node or END."""
        targets = [*map(adopted, targets)]
        for target in targets:
            name = node_of(target)
            if not isinstance(name, str) or (name not in self.nodes and target != END):
                raise ProgramError(
                    f"{source!r} leads to {name!r}, which is not a node. Add it with add_node, or "
                    f"choose one of {list(self.nodes)}."
                )
        return targets

    def leaves(self, prefix: str = "") -> dict[str, Node]:
        """The functions here and in subgraphs, by names such as `parent|child`."""
        found: dict[str, Node] = {}
        for name, node in self.nodes.items():
            inner = f"{prefix}{name}"
            found |= node.leaves(f"{inner}|") if isinstance(node, WorkflowPlan) else {inner: node}
        return found

    def declarations(self) -> Iterator[Any]:
        """The schemas and functions here and in subgraphs, which name the program's classes."""
        for schema in (self.output, *self.inputs.values()):
            yield schema.kind
        for node in self.nodes.values():
            yield from [node.action.function] if isinstance(node, Node) else node.declarations()
        for routers in self.routers.values():
            yield from (router.action.function for router in routers)

    def _route(
        self, node: str, values: Values, update: Update, step: int, driver: Task
    ) -> list[Successor]:
        targets = []
        for router, names, schema in self.routers.get(node, ()):
            view = (schema or self.inputs[node]).view(values)
            if not schema and isinstance(view, dict) and isinstance(update, dict):
                view = copied({key: update[key] for key in update.keys() - view.keys()}) | view
            task = replace(driver, node=node, step=step)
            try:
                chosen = copy_context().run(router.call, task, view, name_of(router.function))
            except Paused:
                raise ProgramError(
                    f"The router after {node!r} met an interrupt, which is not supported. Ask in "
                    "a node, and route on what it writes."
                ) from None
            for choice in listed(chosen):
                if names is None or isinstance(adopted(choice), Send):
                    targets.append(choice)
                elif choice in names:
                    targets.append(names[choice])
                else:
                    raise ProgramError(
                        f"The router after {node!r} chose {choice!r}. Add that to its path_map, "
                        f"or choose one of {list(names)}."
                    )
        return self.known(node, targets)
