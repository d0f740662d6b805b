"""The backend for NetworkX: `nx.pagerank(G, backend="bsp_dask")`.

Every import of NetworkX imports this file, so it imports nothing. NetworkX loads `interface.py`
when it first calls the backend.
"""

FUNCTIONS = """
    adamic_adar_index all_pairs_dijkstra_path_length all_pairs_shortest_path_length ancestors
    average_clustering betweenness_centrality bridges closeness_centrality clustering
    connected_components core_number degree_centrality descendants dijkstra_path_length
    eigenvector_centrality harmonic_centrality has_bridges has_path hits in_degree_centrality
    is_connected is_directed_acyclic_graph is_strongly_connected is_weakly_connected
    jaccard_coefficient katz_centrality leiden_communities modularity
    multi_source_dijkstra_path_length node_connected_component number_connected_components
    number_strongly_connected_components number_weakly_connected_components out_degree_centrality
    pagerank simple_cycles single_source_dijkstra_path_length single_source_shortest_path_length
    single_target_shortest_path_length strongly_connected_components topological_generations
    transitivity triangles weakly_connected_components
"""


def get_info() -> dict[str, object]:
    """What NetworkX adds to the docstrings of its functions."""
    return {
        "backend_name": "bsp_dask",
        "project": "bsp-dask",
        "package": "bsp_dask",
        "short_summary": "Pregel on Dask, on threads or on a cluster.",
        "functions": {name: {} for name in FUNCTIONS.split()},
    }
