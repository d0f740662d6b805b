"""`eigenvector`, `katz` and `hits`, against NetworkX, dense linear algebra and closed forms."""

import re

import dask
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from bsp_dask.algorithms.common.spectral import iteration
from tests.algorithms.support import (
    assert_resumes,
    cases,
    chain,
    counted,
    graph_of,
    real,
    relabelled,
    values,
)

ALL = [bsp.eigenvector, bsp.katz, bsp.hits]
FEW = settings(max_examples=10)
KITE = [(1, 2, 1.0), (2, 3, 2.0), (3, 1, 0.5), (3, 2, 1.5), (3, 4, 1.0), (5, 1, 1.0)]


def matrix_of(case):
    return nx.to_numpy_array(case.twin, sorted(case.ids))


def scores(result, column=-1):
    return result.compute().iloc[:, column].to_numpy()


def close_to(vector, norm=2):
    return pytest.approx(vector / np.linalg.norm(vector, norm), abs=1e-8)


def projection(symmetric):
    """The part of equal scores in the eigenspace of the largest eigenvalue."""
    sizes, vectors = np.linalg.eigh(symmetric)
    top = vectors[:, sizes >= sizes[-1] - 1e-12]
    return top @ top.sum(axis=0)


@FEW
@given(cases(min_vertices=1, directed=False))
def test_undirected_eigenvector_even_where_components_tie(case):
    assert scores(bsp.eigenvector(case.graph)) == close_to(projection(matrix_of(case)))


@FEW
@given(cases(min_vertices=2, directed=True))
def test_directed_eigenvector_is_the_left_one(case):
    sizes, vectors = np.linalg.eig(matrix_of(case).T)
    second, first = np.argsort(sizes.real)[-2:]
    assume(sizes[first].real > 1.02 * sizes[second].real + 0.01)
    assert scores(bsp.eigenvector(case.graph)) == close_to(abs(vectors[:, first]))


@FEW
@given(cases(min_vertices=1))
def test_hits_even_where_components_tie(case):
    matrix, found = matrix_of(case), bsp.hits(case.graph)
    authority = projection(matrix.T @ matrix)
    assert scores(found, 1) == close_to(authority, 1)
    assert scores(found, 0) == close_to(matrix @ authority if matrix.any() else authority, 1)


@FEW
@given(cases(min_vertices=1), st.booleans())
def test_katz_solves_its_equation_or_names_an_alpha_that_does(case, by_id):
    matrix, ids = matrix_of(case), sorted(case.ids)
    beta = np.arange(1, len(ids) + 1) if by_id else np.ones(len(ids))
    given = dict(zip(ids, beta)) if by_id else 3
    alpha, largest = 0.7, max(abs(np.linalg.eigvals(matrix)))
    assume(not 0.95 < alpha * largest < 1.05)
    if alpha * largest > 1:
        with pytest.raises(bsp.NotConverged, match="diverges") as error:
            bsp.katz(case.graph, alpha=alpha, beta=given)
        alpha = float(re.search(r"Use alpha=(\S+)", str(error.value))[1])
        assert 0.6 < alpha * largest <= 0.901
    expected = np.linalg.solve(np.eye(len(ids)) - alpha * matrix.T, beta)
    assert scores(bsp.katz(case.graph, alpha=alpha, beta=given)) == close_to(expected)


def test_a_real_graph_agrees_with_networkx(shared):
    graph = real(shared, "netscience")
    twin, exact = graph.to_networkx(), {"tol": 1e-12, "max_iter": 1000}
    hub, authority = nx.hits(twin)
    for result, column, expected in [
        (
            bsp.eigenvector(graph),
            "eigenvector",
            nx.eigenvector_centrality(twin, weight="weight", **exact),
        ),
        (
            bsp.katz(graph, alpha=0.05),
            "katz",
            nx.katz_centrality(twin, 0.05, weight="weight", **exact),
        ),
        (bsp.hits(graph), "hub", hub),
        (bsp.hits(graph), "authority", authority),
    ]:
        assert values(result, column) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("algorithm", ALL)
def test_supersteps_give_what_one_task_gives_and_resume(algorithm):
    graph = graph_of(*KITE, (2, 2, 6.0), npartitions=2)
    alone = algorithm(graph, tolerance=0.01).compute()
    with dask.config.set({"bsp.serial": False}):
        pd.testing.assert_frame_equal(algorithm(graph, tolerance=0.01).compute(), alone, rtol=1e-12)
        assert_resumes(algorithm, graph, tolerance=0.01)


def test_workers_agree_with_threads(client):
    graph = graph_of(*KITE, npartitions=2)
    expected = pd.DataFrame(
        dict(zip(["hub", "authority"], nx.hits(graph.to_networkx(), max_iter=10_000, tol=1e-12)))
    )
    assert bsp.hits(graph).compute().values == pytest.approx(expected.sort_index().values, abs=1e-8)


@pytest.mark.parametrize("algorithm", ALL)
def test_an_empty_graph_has_no_scores(algorithm, serial):
    assert algorithm(graph_of()).compute().empty


@pytest.mark.parametrize("tolerance", [0.1, 1e-3, 1e-9])
def test_the_tolerance_bounds_the_error_on_a_path_where_steps_are_tiny(tolerance):
    graph, ids = chain(400, directed=False, npartitions=3)
    found, supersteps = counted(bsp.eigenvector, graph, tolerance=tolerance)
    found, exact = scores(found)[ids], np.sin(np.arange(1, 401) * np.pi / 401)
    assert abs(found / found.sum() - exact / exact.sum()).sum() < tolerance
    assert supersteps == 2


@pytest.mark.parametrize("algorithm", [bsp.eigenvector, bsp.hits])
def test_a_loose_tolerance_does_not_hide_a_small_component_that_dominates(algorithm):
    stars = [(id - id % 5, id, 1.0) for id in range(5000) if id % 5]  # their eigenvalue is 2
    found = scores(algorithm(graph_of(*stars, (5000, 5000, 2.1), directed=False), tolerance=0.01))
    assert found[-1] / found.sum() > 0.99


def test_hits_shares_a_tie_between_the_sides_of_a_bipartite_graph_as_iteration_does():
    star = graph_of((0, 1), (0, 2), (0, 3), directed=False)
    assert bsp.hits(star).compute().values == pytest.approx(
        np.array([[3, 1.5], *[[1, 1.5]] * 3]) / 6
    )


def test_a_periodic_graph_does_not_oscillate():
    ring = graph_of((0, 1, 1.0), (1, 2, 8.0), (2, 0, 1.0))
    assert scores(bsp.eigenvector(ring)) == close_to(np.array([2, 1, 4]))


def test_a_heavy_edge_does_not_hide_the_cycle_that_dominates():
    graph = graph_of((0, 0, 1.0), (0, 1, 1e30), (2, 2, 2.0))
    assert scores(bsp.eigenvector(graph)) == close_to(np.array([0, 0, 1]))


def test_a_long_heavy_chain_does_not_round_a_light_cycle_away():
    graph = graph_of((0, 0, 1.0), *[(id, id + 1, 1e9) for id in range(1, 60)])
    assert scores(bsp.eigenvector(graph)) == close_to(np.arange(61) == 0)


def test_eigenvector_refuses_a_graph_without_cycles(serial):
    with pytest.raises(bsp.NotConverged, match=r"no cycle.*katz"):
        bsp.eigenvector(graph_of((1, 2, 1.0), (2, 3, 1.0), (3, 1, 0.0)))


@pytest.mark.parametrize(
    "edges", [[(1, 1), (1, 2), (2, 2)], [(0, 0, 1.0), (0, 1, 1e30), (2, 2, 1.0005)]]
)
def test_cycles_of_almost_equal_weight_converge_too_slowly_and_raise(monkeypatch, edges):
    monkeypatch.setattr(iteration, "MAX_ITERATIONS", 500)
    with pytest.raises(bsp.NotConverged, match="almost equal"):
        bsp.eigenvector(graph_of(*edges))


def test_katz_terms_may_grow_beyond_any_float_where_there_is_no_cycle():
    graph, ids = chain(40)
    assert scores(bsp.katz(graph, alpha=2))[ids] == close_to(2.0 ** np.arange(1, 41) - 1)
    assert scores(bsp.katz(graph, alpha=1e100))[ids] == close_to(np.arange(40) // 39)


@pytest.mark.parametrize(
    ("shape", "alpha"),
    [
        (nx.star_graph(100), 0.101),
        (nx.cycle_graph(5, nx.DiGraph), 1),
        (nx.disjoint_union(nx.complete_graph(4), nx.path_graph(500)), 0.34),
    ],
)
def test_katz_notices_a_slight_divergence_in_few_supersteps(shape, alpha):
    graph = relabelled(shape, npartitions=1).graph
    with dask.config.set({"bsp.serial": False}), pytest.raises(bsp.NotConverged, match="diverges"):
        bsp.katz(graph, alpha=alpha, max_supersteps=100)


def test_katz_beta_leaves_out_ids_and_iterations_limit_the_walks():
    ring = graph_of(("a", "b"), ("b", "c"), ("c", "d"), ("d", "a"))
    found = bsp.katz(ring, alpha=2, beta=pd.DataFrame({"id": ["b"]}), iterations=2)
    assert scores(found) == close_to(np.array([0, 1, 2, 4]))


def test_hits_iterations_are_kleinbergs():
    graph = graph_of(*KITE)
    matrix = nx.to_numpy_array(graph.to_networkx(), range(1, 6))
    expected = np.linalg.matrix_power(matrix.T @ matrix, 3).sum(axis=1)
    assert scores(bsp.hits(graph, iterations=3)) == close_to(expected, 1)


@pytest.mark.parametrize("factor", [2.0**-1070, 1e-300, 8e307])
def test_the_magnitude_of_the_weights_does_not_matter(factor):
    plain, scaled = graph_of(*KITE), graph_of(*[(a, b, w * factor) for a, b, w in KITE])
    for algorithm in (bsp.eigenvector, bsp.hits):
        assert algorithm(scaled).compute().values == pytest.approx(
            algorithm(plain).compute().values
        )
    alpha = min(0.25 / factor, 1e308)
    expected = scores(bsp.katz(plain, alpha=alpha * factor))
    assert scores(bsp.katz(scaled, alpha=alpha)) == pytest.approx(expected)


@pytest.mark.parametrize("algorithm", ALL)
def test_bad_weights_and_limits_are_refused(algorithm):
    for weight in (-1.0, np.nan, np.inf):
        with pytest.raises(bsp.Error, match="weight"):
            algorithm(graph_of((1, 2, 1.0), (2, 1, weight)))
    for name, value in [("tolerance", 0), ("tolerance", np.nan), ("iterations", -1)]:
        with pytest.raises(bsp.Error, match=name):
            algorithm(graph_of(*KITE), **{name: value})


@pytest.mark.parametrize(
    "bad", [{"alpha": -1}, {"alpha": np.nan}, {"beta": 0}, {"beta": {1: -1}}, {"beta": {9: 1}}]
)
def test_bad_katz_parameters_are_refused(bad):
    with pytest.raises(bsp.Error, match=next(iter(bad))):
        bsp.katz(graph_of(*KITE), **bad)
