"""A run's history as a page and as a plot. Importing this lets `report=` take a path."""

from bsp_dask.report import file as file
from bsp_dask.report.plot import plot_history

__all__ = ["plot_history"]
