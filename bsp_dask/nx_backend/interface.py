"""The object that NetworkX calls: the functions, the conversions, and when to prefer us."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

import networkx as nx

from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.nx_backend import FUNCTIONS, centrality, communities, components, paths, structure
from bsp_dask.nx_backend.views import NativeView, NetworkXView

MODULES = centrality, communities, components, paths, structure

# From how many nodes on `backend_priority` chooses us. NetworkX finishes the other functions in
# about the time of a conversion, and its own algorithms call some of them once for each node.
WORTHWHILE = {
    "leiden_communities": 0,
    **dict.fromkeys(["betweenness_centrality", "closeness_centrality", "harmonic_centrality"], 500),
    **dict.fromkeys(["eigenvector_centrality", "katz_centrality", "pagerank"], 20_000),
    **dict.fromkeys(["average_clustering", "clustering", "transitivity", "triangles"], 20_000),
}


def should_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    graph, *others = args or [kwargs["G"]]
    if name not in WORTHWHILE or len(graph) < WORTHWHILE[name]:
        return "converting the graph would take longer than NetworkX does"
    takes_nodes = name in ("average_clustering", "clustering", "triangles")
    if takes_nodes and (others[0] if others else kwargs.get("nodes")) is not None:
        return "NetworkX visits only the given nodes"
    return True


def convert_from_nx(graph: Any, **_: Any) -> nx.Graph:
    """The graph itself, whose edges each call reads anew.

    NetworkX caches what this returns, and misses `G[u][v]["weight"] = 2` and changes behind a view.
    """
    if not isinstance(graph, nx.Graph) or type(graph).adjacency is not nx.Graph.adjacency:
        raise NotImplementedError(f"bsp_dask cannot read the edges of {type(graph).__name__}.")
    return graph


def convert_to_nx(result: Any, **_: Any) -> Any:
    return result.to_networkx() if isinstance(result, Graph) else result


def _served(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give the function a view, and decline what our algorithms refuse."""
    signature = inspect.signature(function)

    @wraps(function)
    def serve(G: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            signature.bind(G, *args, **kwargs)
        except TypeError as error:  # a later NetworkX may have more parameters
            raise NotImplementedError(f"bsp_dask's {function.__name__}: {error}.") from None
        view = NativeView(G) if isinstance(G, Graph) else NetworkXView(convert_from_nx(G))
        try:
            return function(view, *args, **kwargs)
        except Error as error:
            if type(error) is not Error:  # a lost cluster, say, is no fault of the arguments
                raise
            raise NotImplementedError(str(error)) from error

    return serve


_defined = {name: value for module in MODULES for name, value in vars(module).items()}
backend = SimpleNamespace(
    should_run=should_run,
    convert_from_nx=convert_from_nx,
    convert_to_nx=convert_to_nx,
    **{name: _served(_defined[name]) for name in FUNCTIONS.split()},
)
