"""Communities of an undirected graph."""

from collections.abc import Collection, Iterable
from typing import Any

from networkx.algorithms.community.quality import NotAPartition

from bsp_dask import algorithms
from bsp_dask.nx_backend.views import Node, View, decline_unless, has_any_weight


def leiden_communities(
    G: View,
    weight: Any = "weight",
    resolution: float = 1,
    max_level: int | None = None,
    seed: Any = None,
    metric: str = "modularity",
    theta: float = 0.01,
) -> list[set[Node]]:
    """NetworkX makes a `random.Random` of the seed. Before 3.7 it has no `metric` or `theta`."""
    decline_unless(max_level is None, "always runs all levels, and takes no max_level")
    decline_unless(metric == "modularity", "raises only modularity, so pass metric='modularity'")
    decline_unless(theta == 0.01, "takes no theta")
    decline_unless(not G.original.is_directed(), "has no directed modularity")
    graph = G.graph(weight, "sum")
    labels = algorithms.leiden(graph, resolution=resolution, seed=seed.randint(0, 2**31 - 1))
    return [*map(set, G.groups(labels, "community").values())]


def modularity(
    G: View, communities: Iterable[Collection[Node]], weight: Any = "weight", resolution: float = 1
) -> float:
    # Decline before reading `communities`, since the next backend would find an iterator empty.
    decline_unless(not G.original.is_directed(), "has no directed modularity")
    decline_unless(0 <= resolution < float("inf"), "needs a finite resolution of 0 or more")
    graph = G.graph(weight, "sum")
    decline_unless(has_any_weight(graph), "needs some weight")  # NetworkX's versions differ
    communities = [*communities]
    labels = {node: label for label, nodes in enumerate(communities) for node in nodes if node in G}
    if not len(G) == len(labels) == sum(map(len, communities)):
        raise NotAPartition(G.original, communities)
    return algorithms.modularity(graph, G.table(labels, "community"), resolution=resolution)
