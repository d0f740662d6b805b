"""Calls of NetworkX, and a comparison of their outcomes that also sees types and order."""

import inspect
import math
from collections.abc import Iterator

import networkx as nx
import numpy as np

from bsp_dask.nx_backend import FUNCTIONS

NAMES = FUNCTIONS.split()
# NetworkX lists these as its search meets them, so they take only a bsp.Graph.
IN_SEARCH_ORDER = {name for name in NAMES if name.endswith("_path_length")} - {
    "dijkstra_path_length"
}
IN_SEARCH_ORDER |= {"simple_cycles", "strongly_connected_components", "topological_generations"}


def _cycle(nodes):
    return min(nodes[i:] + nodes[:i] for i in range(len(nodes)))


CANONICAL = {
    "simple_cycles": lambda cycles: sorted(min(_cycle(c), _cycle(c[::-1])) for c in cycles),
    "strongly_connected_components": lambda sets: sorted(sets, key=min),
    "topological_generations": lambda lists: [*map(sorted, lists)],
}


def function(name):
    return getattr(nx, name, None) or getattr(nx.community, name)


# NetworkX 3.7 adds these parameters, with other defaults than what 3.6 does.
HAS_METHODS = "method" in inspect.signature(nx.hits).parameters
SVD, MODULARITY = ({"method": "svd"}, {"metric": "modularity"}) if HAS_METHODS else ({}, {})


def calls(nodes):
    """Names and keyword arguments, for every function that NetworkX implements too."""
    first, last = (nodes[0], nodes[-1]) if nodes else ("absent", "absent")
    weights = [{"weight": "weight"}, {"weight": "cost"}, {"weight": None}]
    distances = [{}, {"distance": "cost"}]
    source, both = {"source": first}, {"source": first, "target": last}
    some = [{}, {"nodes": first}, {"nodes": [last, "absent", first]}]
    options = {
        "all_pairs_dijkstra_path_length": [{}, {"weight": "cost", "cutoff": 2.5}],
        "all_pairs_shortest_path_length": [{"cutoff": 1.5}],
        "ancestors": [source, {"source": "absent"}],
        "average_clustering": [{}, {"count_zeros": False}],
        "betweenness_centrality": [{}, {"weight": "cost", "normalized": False}],
        "closeness_centrality": distances,
        "clustering": some,
        "descendants": [source],
        "dijkstra_path_length": [both, {"source": first, "target": "absent"}],
        "eigenvector_centrality": [{"tol": 0.01, "weight": "cost"}, {"max_iter": 2}],
        "harmonic_centrality": distances,
        "has_path": [both, {"source": first, "target": "absent"}],
        "katz_centrality": [
            {"tol": 0.01, "max_iter": 20, "weight": "cost"},
            {
                "beta": {node: i - 1 for i, node in enumerate(nodes)},
                "tol": 0.1,
                "normalized": False,
            },
            {"beta": {}},
        ],
        "hits": [SVD],
        "leiden_communities": [],
        "modularity": [
            *({"communities": [nodes[::2], nodes[1::2]], "resolution": 2} | w for w in weights),
            {"communities": [nodes, [first]]},
        ],
        "multi_source_dijkstra_path_length": [
            {"sources": [last, first], "weight": "cost", "cutoff": 2.5},
            {"sources": []},
        ],
        "node_connected_component": [{"n": last}, {"n": "absent"}],
        "pagerank": [
            *({"alpha": 0.5, "tol": 0.001} | weight for weight in weights),
            {"personalization": {last: 2, "unknown": 1}, "tol": 0.05},
            {"max_iter": 2},
        ],
        "simple_cycles": [{"length_bound": 3}],
        "single_source_dijkstra_path_length": [source | weight for weight in weights],
        "single_source_shortest_path_length": [source, source | {"cutoff": 1}],
        "single_target_shortest_path_length": [{"target": last}, {"target": "absent"}],
        "triangles": some,
    }
    return [(name, given) for name in NAMES for given in options.get(name, [{}])]


def outcome(name, graph, **arguments):
    """The value, or the type of the exception. An iterator's items follow a marker."""
    try:
        value = function(name)(graph, **arguments)
        if not isinstance(value, Iterator):
            return value
        return Iterator, CANONICAL.get(name, list)(value)
    except (nx.NetworkXException, ArithmeticError, KeyError, ValueError) as error:
        return type(error)


def assert_same(ours, theirs, ordered=True, tolerance=1e-12):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, dict):
        assert [*ours] == [*theirs] if ordered else ours.keys() == theirs.keys()
        assert ordered or [*ours.values()] == sorted(ours.values())
        for key in theirs:
            assert_same(ours[key], theirs[key], tolerance=tolerance)
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), (ours, theirs)
        for pair in zip(ours, theirs):
            assert_same(*pair, ordered, tolerance)
    elif isinstance(theirs, float):
        assert math.isclose(ours, theirs, abs_tol=tolerance), (ours, theirs)
    else:
        assert ours == theirs


def has_unique_hubs(graph):
    values = np.linalg.svd(nx.to_numpy_array(graph), compute_uv=False)
    return len(values) > 1 and values[1] < 0.99 * values[0]


def compare(graph, twin, chosen=NAMES):
    """Run the calls on the backend and on NetworkX. Return the names that the backend declined."""
    declined = set()
    for name, arguments in calls([*twin]):
        if name not in chosen:
            continue
        if name == "hits" and not has_unique_hubs(twin):
            continue
        try:
            ours = outcome(name, graph, backend="bsp_dask", **arguments)
            theirs = outcome(name, twin, backend="networkx", **arguments)
            assert_same(
                ours, theirs, name not in IN_SEARCH_ORDER, 1e-7 if name == "hits" else 1e-12
            )
        except NotImplementedError:
            declined.add(name)
        except Exception as error:
            error.add_note(f"in {name} with {arguments}")
            raise
    return declined
