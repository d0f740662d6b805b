"""The algorithms. Each is a function of a graph, written on the public program API alone."""

from bsp_dask.algorithms.pagerank import pagerank

__all__ = ["pagerank"]
