import sys
from types import SimpleNamespace

import matplotlib
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib import pyplot

import bsp_dask as bsp
from bsp_dask.report.plot import new_figure
from tests.report.support import Count, star


def test_the_plot_has_a_panel_for_each_series():
    matplotlib.use("agg")
    figure = bsp.report.plot_history(bsp.run(star(), Count()))
    pyplot.close(figure)
    assert {axes.get_title(): [*axes.lines[0].get_ydata()] for axes in figure.axes} == {
        "active vertices": [6, 6, 6],
        "messages": [6, 6, 0],
        "total": [0, 6, 12],
    }


def test_values_across_the_whole_range_of_a_float_are_inside_their_axes():
    matplotlib.use("agg")
    metrics = [{"x": 1e-320}, {"x": 1e299}]
    history = pd.DataFrame({"active": 1, "messages": 1, "metrics": metrics})
    figure = bsp.report.plot_history(SimpleNamespace(history=history))
    pyplot.close(figure)
    low, high = figure.axes[2].get_ylim()
    assert figure.axes[2].get_title() == "log10 of x"
    assert -400 < low < -320 < 299 < high < 400


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(bsp.Error, match="pip install matplotlib"):
        bsp.report.plot_history(bsp.run(star(), Count()))


@pytest.mark.parametrize("end", ["", ";"])
def test_a_notebook_shows_a_figure_once(end):
    """As after a cell: IPython formats its value, and the backend shows what is still open."""
    pyplot.switch_backend("module://matplotlib_inline.backend_inline")
    try:
        figure = new_figure(1, 1)
        if not end:
            DisplayFormatter().format(figure)
        assert pyplot.fignum_exists(figure.number) == bool(end)
    finally:
        pyplot.close("all")
        pyplot.switch_backend("agg")
