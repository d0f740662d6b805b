"""Describing a workflow: nodes, and the edges between them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any, Self

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.compiled import CompiledGraph
from bsp_dask.workflow.diagram import Diagram, Edge, annotated_targets, conditional_edges
from bsp_dask.workflow.node import Node, RetryPolicy
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.savers import Saver, check_saver
from bsp_dask.workflow.state import Schema
from bsp_dask.workflow.types import END, START, listed
from bsp_dask.workflow.unsupported import BUILDER, Refusing, refuse_arguments


class StateGraph(Refusing):
    """Nodes that read a state and return writes to it. `output_schema` picks the result's keys."""

    UNSUPPORTED = BUILDER

    def __init__(
        self,
        state_schema: type,
        context_schema: None = None,
        *,
        output_schema: type | None = None,
        **others: Any,
    ) -> None:
        refuse_arguments("StateGraph", {"context_schema": context_schema, **others})
        self._schema, self._output = Schema(state_schema), Schema(output_schema or state_schema)
        self._nodes: dict[str, Node | WorkflowPlan] = {}
        self._edges: list[tuple[set[str], str]] = []
        self._routers: list[tuple[str, Callable[..., Any], Mapping[Any, str] | None]] = []
        self._gotos: list[Edge] = []  # where nodes say that their Commands may lead

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        retry_policy: RetryPolicy | None = None,
        timeout: float | timedelta | None = None,
        on_error: Callable[[Any, Exception], Any] | None = None,
        destinations: Sequence[str] | dict[str, str] | None = None,
        **others: Any,
    ) -> Self:
        """Add a function or a compiled graph, under a name or under its own.

        `timeout` limits each attempt. When the last attempt fails, `on_error(input, error)` gives
        the node's result, and the run carries on. `destinations` is only drawn.
        """
        refuse_arguments("add_node", others)
        if not isinstance(node, str):
            node, action = _name_of(node), node
        if node in ("", START, END, *self._nodes) or "|" in node:
            raise ProgramError(f"A node cannot be called {node!r}. Give it a new name, without |.")
        if isinstance(action, CompiledGraph):
            if retry_policy or timeout or on_error:
                raise ProgramError(f"Set retries, timeouts and on_error on the nodes in {node!r}.")
            self._nodes[node] = action.plan
        elif callable(action):
            seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
            retry = retry_policy or RetryPolicy(max_attempts=1)
            keys = list(self._schema.reducers)
            self._nodes[node] = Node(node, action, keys, retry, seconds, on_error)
        else:
            raise ProgramError(f"Node {node!r} must be a function or the result of compile().")
        self._gotos += conditional_edges(node, destinations or annotated_targets(action))
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add functions, or pairs of a name and a function, with an edge from each to the next."""
        if not (named := [n if isinstance(n, tuple) else (_name_of(n), n) for n in nodes]):
            raise ProgramError("The sequence is empty. Give add_sequence at least one node.")
        for name, action in named:
            self.add_node(name, action)
        for (before, _), (after, _) in pairwise(named):
            self.add_edge(before, after)
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run a node after another, or once all of several have run."""
        self._edges.append((set(listed(start_key)), end_key))
        return self

    def add_conditional_edges(
        self, source: str, path: Callable[..., Any], path_map: Any = None
    ) -> Self:
        """After `source`, run what `path(state)` returns: names, keys of `path_map`, or Sends."""
        if isinstance(path_map, list | tuple):
            path_map = {name: name for name in path_map}
        self._routers.append((source, path, path_map))
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(self, path: Callable[..., Any], path_map: Any = None) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def compile(
        self, checkpointer: Saver | None = None, *, name: str = "workflow", **others: Any
    ) -> CompiledGraph:
        refuse_arguments("compile", others)
        check_saver(checkpointer)
        plan = WorkflowPlan(self._schema, self._output, {**self._nodes}, [*self._edges], {})
        sources = set()
        for starts, end in self._edges:
            sources |= starts
            plan.known(" and ".join(sorted(starts)), [end])
        for source, router, names in self._routers:
            sources.add(source)
            plan.known(source, list((names or {}).values()))
            plan.routers.setdefault(source, []).append((router, names))
        if unknown := sorted(sources - {START, *self._nodes}):
            raise ProgramError(f"An edge leaves {unknown[0]!r}, which is not a node. Add it first.")
        if START not in sources:
            raise ProgramError("The workflow has no beginning. Call add_edge(START, first_node).")
        return CompiledGraph(plan, checkpointer, name, self._diagram())

    def _diagram(self) -> Diagram:
        edges = [Edge(start, end) for starts, end in self._edges for start in sorted(starts)]
        for source, router, names in self._routers:
            if names:
                edges += [
                    Edge(source, to, None if c == to else str(c), True) for c, to in names.items()
                ]
            else:
                edges += conditional_edges(source, annotated_targets(router) or [*self._nodes, END])
        known = {*self._nodes, END}
        return Diagram.of(self._nodes, [e for e in edges + self._gotos if e.target in known])


def _name_of(action: Any) -> str:
    return getattr(action, "__name__", getattr(action, "name", ""))
