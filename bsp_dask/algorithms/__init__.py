"""The algorithms. Each is a function of a graph, written on the public program API alone."""

from bsp_dask.algorithms.bfs import bfs
from bsp_dask.algorithms.connected_components import connected_components
from bsp_dask.algorithms.pagerank import pagerank
from bsp_dask.algorithms.path import path
from bsp_dask.algorithms.shortest_paths import shortest_paths

__all__ = ["bfs", "connected_components", "pagerank", "path", "shortest_paths"]
