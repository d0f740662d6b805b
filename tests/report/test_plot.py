import sys

import matplotlib
import pytest
from matplotlib import pyplot

import bsp_dask as bsp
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


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(bsp.Error, match="pip install matplotlib"):
        bsp.report.plot_history(bsp.run(star(), Count()))
