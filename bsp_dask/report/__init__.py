"""A run's history as a page, and plots."""

from bsp_dask.report.cluster import plot_cluster
from bsp_dask.report.plot import plot_history

__all__ = ["plot_cluster", "plot_history"]
