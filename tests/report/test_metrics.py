import math
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest

import bsp_dask as bsp
from tests.algorithms.finishing import small_from
from tests.algorithms.support import graph_of
from tests.report.support import Count, Page, star

TEXT = '"><script src="x">{{ 1 }}'


@dataclass(frozen=True)
class Recording(Count):
    def master(self):
        for n in range(self.length):
            totals = yield bsp.Call(self.count)
            totals.record("half", totals.aggregates["total"] / 2, target=1000)
            totals.record(TEXT, np.array([n, math.inf]), per="<b>")


def recorded(algorithm, graph, name, **parameters):
    seen = []
    result = algorithm(graph, report=seen.append, **parameters).compute()
    return result, seen[-1].metrics[name]


def test_a_metric_is_in_the_page_the_history_the_snapshots_and_the_line(tmp_path, capsys):
    path, folder = tmp_path / "run.html", tmp_path / "ck"
    bsp.run(star(), Recording(), report=path, checkpoint=folder, progress=True)
    page = Page(path)
    assert page.after("half by iteration") == "last 6, target 1,000"
    assert page.after(f"{TEXT} by <b>") == "last inf"
    assert "script" not in dict(page.tags)
    assert page.texts.index("Internal aggregates") < page.texts.index("Aggregate total")
    metrics = bsp.snapshots(folder)[-1].history["metrics"].tolist()
    assert metrics == [{"half": half, TEXT: math.inf} for half in (0, 3, 6)]
    assert "finished after 3 supersteps, half 6, " in capsys.readouterr().err


def test_a_metric_added_to_a_half_done_run_has_all_its_points():
    seen, first = [], next(bsp.steps(star(), Count()))
    bsp.resume(first, Recording(), report=seen.append)
    assert seen[-1].metrics["half"].values == [0, 3, 6]


@pytest.mark.parametrize(
    "arguments", [("x", "1"), ("x", None), (1, 1), ("x", [[1]]), ("x", {1: 2}), ("x", np.array(1))]
)
def test_a_metric_is_a_name_and_numbers(arguments):
    with pytest.raises(bsp.ProgramError, match="a name and a number"):
        bsp.Totals(0, {}, 0, 0, 0).record(*arguments)


def test_pagerank_records_its_change():
    matrix = nx.google_matrix(nx.DiGraph([(0, n) for n in range(1, 6)] + [(1, 2)]))
    ranks = [np.full(6, 1 / 6) @ np.linalg.matrix_power(matrix, n) for n in range(4)]
    _, metric = recorded(bsp.pagerank, star(), "change", iterations=3)
    assert metric.values == pytest.approx(abs(np.diff(ranks, axis=0)).sum(axis=1))


def test_the_sources_done_reach_their_number():
    _, metric = recorded(bsp.closeness, star(), "sources done", samples=4)
    assert (metric.values[-1], metric.target) == (4, 4)


@pytest.mark.parametrize("algorithm", [bsp.louvain, bsp.leiden])
@pytest.mark.parametrize("small", [0, 4])
def test_modularity_rises_to_that_of_the_result(algorithm, small):
    # A level is handed to one task without the pair, which has no links left by then.
    nx_graph = nx.Graph([*nx.ring_of_cliques(4, 3).edges, (20, 21), (0, 0)])
    with small_from(small):
        result, metric = recorded(
            algorithm, graph_of(*nx_graph.edges), "modularity", resolution=0.3
        )
    groups = result.groupby("community").groups.values()
    assert metric.values[-1] == pytest.approx(
        nx.community.modularity(nx_graph, groups, resolution=0.3)
    )
    assert np.diff(metric.values).min(initial=0) > -1e-12


@pytest.mark.parametrize("algorithm", [bsp.eigenvector, bsp.katz])
def test_the_error_falls_below_the_tolerance_with_or_without_supersteps(algorithm):
    graph, errors = graph_of((1, 2), (2, 3), (3, 1), (3, 4), directed=False), []
    for small in (1000, 0):
        with small_from(small):
            errors.append(recorded(algorithm, graph, "error", tolerance=1e-4)[1].values)
    assert errors[0] == pytest.approx(errors[1])
    assert errors[0][-1] < 1e-4 < errors[0][0]
