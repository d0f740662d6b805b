"""Refusing what users pass in place of a graph."""

import os
from typing import Any

from bsp_dask.errors import Error
from bsp_dask.graph import Graph


def require_graph(graph: Any) -> None:
    """Refuse anything but a `Graph`, and name the call that makes one of it.

    `run` does this itself. Call it in a function that uses the graph before it runs a program.
    """
    if not isinstance(graph, Graph):
        kind = "a NetworkX graph" if _is_networkx(graph) else type(graph).__name__
        raise Error(f"The graph must be a bsp.Graph, not {kind}. {_remedy(graph)}.")


def _is_networkx(value: Any) -> bool:
    return hasattr(type(value), "is_multigraph")


def _remedy(value: Any) -> str:
    if _is_networkx(value):
        return "Convert it with bsp.Graph.from_networkx(graph)"
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str | os.PathLike):
        return "Read it with bsp.read_graph(path)"
    if isinstance(first, list | tuple):
        return "Make one with bsp.Graph(pd.DataFrame(pairs, columns=['src', 'dst']))"
    return "Make one from a table of edges with bsp.Graph(edges)"
