"""Graphs, partitioned by ranges of ids."""

from bsp_dask.graph.graph import Graph

__all__ = ["Graph"]
