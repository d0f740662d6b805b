"""Describing a workflow: nodes, and the edges between them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.compiled import CompiledGraph
from bsp_dask.workflow.node import Node, RetryPolicy
from bsp_dask.workflow.plan import WorkflowPlan
from bsp_dask.workflow.state import Schema
from bsp_dask.workflow.thread import ParquetSaver
from bsp_dask.workflow.types import END, START, listed


class StateGraph:
    """Nodes that read a state and return writes to it. `output_schema` picks the result's keys."""

    def __init__(self, state_schema: type, *, output_schema: type | None = None) -> None:
        self._schema, self._output = Schema(state_schema), Schema(output_schema or state_schema)
        self._nodes: dict[str, Node | WorkflowPlan] = {}
        self._edges: list[tuple[set[str], str]] = []
        self._routers: list[tuple[str, Callable[..., Any], Mapping[Any, str] | None]] = []

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        retry_policy: RetryPolicy | None = None,
        timeout: float | timedelta | None = None,
        on_error: Callable[[Any, Exception], Any] | None = None,
    ) -> Self:
        """Add a function or a compiled graph, under a name or under its own.

        `timeout` limits each attempt. When the last attempt fails, `on_error(input, error)` gives
        the node's result, and the run carries on.
        """
        if not isinstance(node, str):
            node, action = getattr(node, "__name__", getattr(node, "name", "")), node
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

    def compile(
        self, checkpointer: ParquetSaver | None = None, *, name: str = "workflow"
    ) -> CompiledGraph:
        if not isinstance(checkpointer, ParquetSaver | None):
            raise ProgramError(f"Give a ParquetSaver as the checkpointer, not {checkpointer!r}.")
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
        return CompiledGraph(plan, checkpointer, name)
