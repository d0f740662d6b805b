"""Graphs, partitioned by ranges of ids."""

from bsp_dask.graph.graph import Graph, union

__all__ = ["Graph", "union"]
