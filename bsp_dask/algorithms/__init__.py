"""The algorithms. Each is a function of a graph, written on the public program API alone."""

from bsp_dask.algorithms.best_link_clusters import best_link_clusters
from bsp_dask.algorithms.betweenness import betweenness
from bsp_dask.algorithms.bfs import bfs
from bsp_dask.algorithms.bipartite_matching import bipartite_matching
from bsp_dask.algorithms.bridges import bridges
from bsp_dask.algorithms.closeness import closeness
from bsp_dask.algorithms.cluster_metrics import cluster_metrics
from bsp_dask.algorithms.clustering import clustering
from bsp_dask.algorithms.connected_components import connected_components
from bsp_dask.algorithms.core_number import core_number
from bsp_dask.algorithms.cycles import cycles
from bsp_dask.algorithms.degrees import degrees
from bsp_dask.algorithms.distances import distances
from bsp_dask.algorithms.eigenvector import eigenvector
from bsp_dask.algorithms.find import find
from bsp_dask.algorithms.harmonic import harmonic
from bsp_dask.algorithms.hits import hits
from bsp_dask.algorithms.katz import katz
from bsp_dask.algorithms.label_changes import label_changes
from bsp_dask.algorithms.label_propagation import label_propagation
from bsp_dask.algorithms.leiden import leiden
from bsp_dask.algorithms.louvain import louvain
from bsp_dask.algorithms.modularity import modularity
from bsp_dask.algorithms.neighbor_aggregate import neighbor_aggregate
from bsp_dask.algorithms.pagerank import pagerank
from bsp_dask.algorithms.path import path
from bsp_dask.algorithms.random_walks import random_walks
from bsp_dask.algorithms.semi_clustering import semi_clustering
from bsp_dask.algorithms.shortest_paths import shortest_paths
from bsp_dask.algorithms.similarity import similarity
from bsp_dask.algorithms.spanning_forest import spanning_forest
from bsp_dask.algorithms.stable_labels import stable_labels
from bsp_dask.algorithms.strongly_connected_components import strongly_connected_components
from bsp_dask.algorithms.threshold_clusters import threshold_clusters
from bsp_dask.algorithms.topological_levels import topological_levels
from bsp_dask.algorithms.triangles import triangles

__all__ = [
    "best_link_clusters",
    "betweenness",
    "bfs",
    "bipartite_matching",
    "bridges",
    "closeness",
    "cluster_metrics",
    "clustering",
    "connected_components",
    "core_number",
    "cycles",
    "degrees",
    "distances",
    "eigenvector",
    "find",
    "harmonic",
    "hits",
    "katz",
    "label_changes",
    "label_propagation",
    "leiden",
    "louvain",
    "modularity",
    "neighbor_aggregate",
    "pagerank",
    "path",
    "random_walks",
    "semi_clustering",
    "shortest_paths",
    "similarity",
    "spanning_forest",
    "stable_labels",
    "strongly_connected_components",
    "threshold_clusters",
    "topological_levels",
    "triangles",
]
