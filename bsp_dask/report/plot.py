"""A run's history as a Matplotlib figure."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bsp_dask.errors import Error
from bsp_dask.pregel import Superstep
from bsp_dask.report.formatting import series_of, wants_log

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = 3


def plot_history(step: Superstep) -> Figure:
    """Plot active vertices, messages and each recorded metric, by superstep, up to `step`.

    If the program records no metric, its numeric aggregates are plotted instead.
    """
    history = step.history
    series = [("active vertices", history["active"]), ("messages", history["messages"])]
    metrics = {name: values.dropna() for name, values in series_of(history["metrics"]).items()}
    measures = metrics or series_of(history["aggregates"])
    series += [pair for pair in measures.items() if pair[1].notna().any()]
    columns = min(len(series), COLUMNS)
    rows = -(-len(series) // columns)
    figure = new_figure(3.3 * columns, 2.4 * rows)
    for place, (name, values) in enumerate(series, start=1):
        axes = figure.add_subplot(rows, columns, place, xlabel="superstep")
        logarithmic = wants_log(values)
        # Matplotlib's log scale would overflow in its margins and ticks.
        if logarithmic and not 1e-100 < values.min() < values.max() < 1e100:
            name, values, logarithmic = f"log10 of {name}", np.log10(values), False
        axes.plot(values, marker="." if len(values) < 50 else "")
        axes.set_title(name, parse_math=False)
        axes.locator_params("x", integer=True)
        axes.spines[["top", "right"]].set_visible(False)
        if logarithmic:
            axes.set_yscale("log")
        elif values.min() >= 0:
            axes.set_ylim(bottom=0)
    return figure


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of that many inches, which a notebook will show once."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise Error(
            "Plotting needs Matplotlib. Install it (pip install matplotlib), or the extra `plot`."
        ) from error
    figure = pyplot.figure(figsize=(width, height), layout="constrained")
    if "inline" in pyplot.get_backend():
        # That backend shows all open figures after a cell, and IPython shows the cell's value too.
        # IPython calls this hook whenever it shows the figure.
        vars(figure)["_repr_mimebundle_"] = partial(_close, figure)
    return figure


def _close(figure: Figure, **_: object) -> None:
    from matplotlib import pyplot

    pyplot.close(figure)
