"""From one barrier to the next: fold the writes, follow the edges."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.copying import copied
from bsp_dask.workflow.node import Node, resolve
from bsp_dask.workflow.state import Schema
from bsp_dask.workflow.types import END, START, Send, Stage, TaskResult, Values, listed, node_of

Successor = str | Send
Router = tuple[Callable[[Any], Any], Mapping[Any, str] | None]


@dataclass(frozen=True)
class WorkflowPlan:
    """A graph that has been checked. A node that is itself a `WorkflowPlan` is a subgraph."""

    schema: Schema
    output: Schema
    nodes: dict[str, Node | WorkflowPlan]
    edges: list[tuple[set[str], str]]  # each fires once all of its starts have run
    routers: dict[str, list[Router]]

    def begin(self, input: Values | None, after: Stage | None = None) -> Stage:
        """The stage whose one task writes the input."""
        values, step = (after.values, after.step + 1) if after else ({}, -1)
        return Stage(self.schema.fold(values, []), step, [Send(START, input)])

    def advance(self, stage: Stage, results: Sequence[TaskResult]) -> Stage:
        values = self.schema.fold(stage.values, results)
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
                routed = self._route(node, self.schema.fold(seen, own))
                targets += routed
        last = (results[0][0], len(routed)) if alone else None
        return Stage(values, stage.step + 1, targets, joins, last)

    def edit(self, stage: Stage, update: Values | None) -> Stage:
        """Write to the state, and let the routers that led to the stage choose again."""
        values = self.schema.fold(stage.values, [("update_state", update, ())])
        edited = replace(stage, values=values, step=stage.step + 1)
        if not stage.last:
            return edited
        node, count = stage.last
        routed = self._route(node, copied(values))
        fixed = stage.targets[: len(stage.targets) - count]
        return replace(edited, targets=fixed + routed, last=(node, len(routed)))

    def known(self, source: str, targets: list[Any]) -> list[Successor]:
        """The targets, after checking that each is a node or END."""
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

    def _route(self, node: str, values: Values) -> list[Successor]:
        targets = []
        for router, names in self.routers.get(node, ()):
            for choice in listed(resolve(router(self.schema.view(values)))):
                if names is None or isinstance(choice, Send):
                    targets.append(choice)
                elif choice in names:
                    targets.append(names[choice])
                else:
                    raise ProgramError(
                        f"The router after {node!r} chose {choice!r}. Add that to its path_map, "
                        f"or choose one of {list(names)}."
                    )
        return self.known(node, targets)
