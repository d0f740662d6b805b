"""NetworkX's view of a division into communities."""

import networkx as nx

from tests.algorithms.support import smallest_of


def assert_connected(edges, labels):
    """Edges of positive weight inside the communities must join exactly their members."""
    inside = nx.empty_graph(labels)
    inside.add_edges_from(
        (src, dst) for src, dst, *weight in edges if labels[src] == labels[dst] and weight != [0]
    )
    assert labels == smallest_of(nx.connected_components(inside))


def expected_modularity(case, labels, resolution=1.0):
    undirected = nx.MultiGraph()
    undirected.add_nodes_from(case.ids)
    undirected.add_edges_from(case.twin.edges(data=True))
    if not undirected.size("weight"):
        return 0.0
    groups = nx.utils.groups(labels).values()
    return nx.community.modularity(undirected, groups, resolution=resolution)
