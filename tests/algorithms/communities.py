"""NetworkX's score for a division into communities."""

import networkx as nx


def expected_modularity(case, labels, resolution=1.0):
    undirected = nx.MultiGraph()
    undirected.add_nodes_from(case.ids)
    undirected.add_edges_from(case.twin.edges(data=True))
    if not undirected.size("weight"):
        return 0.0
    groups = nx.utils.groups(labels).values()
    return nx.community.modularity(undirected, groups, resolution=resolution)
