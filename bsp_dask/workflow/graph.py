"""Describing a workflow: nodes, and the edges between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from numbers import Real
from typing import Any, Literal, Self

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.checkpoint.savers import Saver, check_saver
from bsp_dask.workflow.compiled import CompiledGraph
from bsp_dask.workflow.diagram import Diagram, Edge, annotated_targets, conditional_edges
from bsp_dask.workflow.nodes.action import Action, input_class, name_of
from bsp_dask.workflow.nodes.interop import is_runnable
from bsp_dask.workflow.nodes.node import Node
from bsp_dask.workflow.nodes.retry import RetryPolicy, as_policies
from bsp_dask.workflow.plan import Router, WorkflowPlan
from bsp_dask.workflow.state.schema import Schema
from bsp_dask.workflow.types import END, START, listed, plain
from bsp_dask.workflow.unsupported import BUILDER, Refusing, refuse_arguments


class StateGraph(Refusing):
    """Nodes that read a state and return writes to it. `output_schema` picks the result's keys."""

    UNSUPPORTED = BUILDER

    def __init__(
        self,
        state_schema: type,
        context_schema: type | None = None,
        *,
        output_schema: type | None = None,
        **others: Any,
    ) -> None:
        refuse_arguments("StateGraph", others)
        self._context_schema = context_schema
        self._schema, self._output = Schema(state_schema), Schema(output_schema or state_schema)
        self._inputs = {START: self._schema}
        self._nodes: dict[str, Node | WorkflowPlan] = {}
        self._edges: list[tuple[set[str], str]] = []
        self._routers: list[tuple[str, Callable[..., Any], Mapping[Any, str] | None]] = []
        self._gotos: list[Edge] = []  # where nodes say that their Commands may lead

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        timeout: float | timedelta | None = None,
        on_error: Callable[[Any, Exception], Any] | None = None,
        destinations: Sequence[str] | dict[str, str] | None = None,
        **others: Any,
    ) -> Self:
        """Add a function, a Runnable or a compiled graph, under a name or under its own.

        `timeout` limits each attempt. When the last attempt fails, `on_error(input, error)` gives
        the node's result, and the run carries on. `destinations` is only drawn.
        """
        refuse_arguments("add_node", others)
        if not isinstance(node, str):
            node, action = name_of(node), node
        if (node := plain(node)) in ("", START, END, *self._nodes) or "|" in node:
            raise ProgramError(f"A node cannot be called {node!r}. Give it a new name, without |.")
        if isinstance(action, CompiledGraph):
            if retry_policy or timeout or on_error:
                raise ProgramError(f"Set retries, timeouts and on_error on the nodes in {node!r}.")
            self._nodes[node] = action.plan
        elif callable(action) or is_runnable(action):
            seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
            if not isinstance(seconds, Real | None):
                raise ProgramError(f"timeout={timeout!r} is not supported. Give it in seconds.")
            retries = as_policies(retry_policy)
            self._nodes[node] = Node(node, Action(action), retries, seconds, on_error)
        else:
            raise ProgramError(f"Node {node!r} must be a function or the result of compile().")
        self._inputs[node] = _input_of(action) or self._schema
        self._gotos += conditional_edges(node, destinations or annotated_targets(action))
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add functions, or pairs of a name and a function, with an edge from each to the next."""
        if not (named := [n if isinstance(n, tuple) else (name_of(n), n) for n in nodes]):
            raise ProgramError("The sequence is empty. Give add_sequence at least one node.")
        for name, action in named:
            self.add_node(name, action)
        for (before, _), (after, _) in pairwise(named):
            self.add_edge(before, after)
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run a node after another, or once all of several have run."""
        self._edges.append((set(map(plain, listed(start_key))), plain(end_key)))
        return self

    def add_conditional_edges(
        self, source: str, path: Callable[..., Any], path_map: Any = None
    ) -> Self:
        """After `source`, run what `path(state)` returns: names, keys of `path_map`, or Sends."""
        if isinstance(path_map, list | tuple):
            path_map = {name: name for name in path_map}
        names = {choice: plain(name) for choice, name in (path_map or {}).items()}
        self._routers.append((plain(source), path, names or None))
        return self

    def set_entry_point(self, key: str) -> Self:
        """The same as `add_edge(START, key)`."""
        return self.add_edge(START, key)

    def set_conditional_entry_point(self, path: Callable[..., Any], path_map: Any = None) -> Self:
        """The same as `add_conditional_edges(START, path, path_map)`."""
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        """The same as `add_edge(key, END)`."""
        return self.add_edge(key, END)

    def compile(
        self,
        checkpointer: Saver | Literal[False] | None = None,
        *,
        interrupt_before: Sequence[str] | None = None,
        interrupt_after: Sequence[str] | None = None,
        name: str = "workflow",
        **others: Any,
    ) -> CompiledGraph:
        """Check the graph. A run stops before or after the nodes named, or all for "*".

        With `checkpointer=False`, a graph that a node calls saves nothing, and starts again.
        """
        refuse_arguments("compile", others)
        if checkpointer is True:
            raise ProgramError(
                "checkpointer=True is not supported. For a subgraph that remembers earlier calls, "
                "give it a saver, and invoke it in a node with a thread_id of its own."
            )
        check_saver(None if checkpointer is False else checkpointer)
        plan = self._plan().with_breakpoints(interrupt_before, interrupt_after)
        return CompiledGraph(plan, checkpointer, name, self._diagram(), self._context_schema)

    def _plan(self) -> WorkflowPlan:
        routers: dict[str, list[Router]] = {}
        for source, router, names in self._routers:
            routers.setdefault(source, []).append(Router(Action(router), names, _input_of(router)))
        annotated = [router.input for each in routers.values() for router in each if router.input]
        schema = self._schema.including([self._output, *self._inputs.values(), *annotated])
        nodes = {
            name: replace(node, keys=[*schema.channels]) if isinstance(node, Node) else node
            for name, node in self._nodes.items()
        }
        plan = WorkflowPlan(schema, self._output, {**self._inputs}, nodes, [*self._edges], routers)
        sources = set(routers)
        for starts, end in self._edges:
            sources |= starts
            plan.known(" and ".join(sorted(starts)), [end])
        for source, _, names in self._routers:
            plan.known(source, list((names or {}).values()))
        if unknown := sorted(sources - {START, *self._nodes}):
            raise ProgramError(f"An edge leaves {unknown[0]!r}, which is not a node. Add it first.")
        if START not in sources:
            raise ProgramError("The workflow has no beginning. Call add_edge(START, first_node).")
        return plan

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


def _input_of(function: Any) -> Schema | None:
    kind = input_class(function)
    return Schema(kind) if kind else None
