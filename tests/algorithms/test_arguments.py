"""What algorithms take as a graph, as sources and as a personalization."""

import inspect
from pathlib import Path
from typing import Unpack, get_type_hints

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bsp_dask as bsp
from bsp_dask.algorithms.degrees import Degrees

PAIRS = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 2)]
REQUIRED = {
    "labels": pd.Series({1: 1}),
    "source": 1,
    "communities": pd.Series({1: 1}),
    "program": Degrees(),
}
REQUIRED |= {"thresholds": [1], "unique": "type", "column": "type", "sources": [1]}
REQUIRED |= {"pattern": "(a)", "max_length": 3}
TAKE_A_GRAPH = [
    function
    for function in (*map(vars(bsp.algorithms).get, bsp.algorithms.__all__), bsp.run, bsp.steps)
    if "graph" in inspect.signature(function).parameters
]
WEIGHTS = pd.DataFrame({"id": [3, 1], "score": [1, 3]})


@pytest.fixture(scope="module")
def graph():
    return bsp.Graph(pd.DataFrame(PAIRS, columns=["src", "dst"]), npartitions=2)


def lazy(table):
    return dd.from_pandas(table, npartitions=2)


@pytest.mark.parametrize("function", [*TAKE_A_GRAPH, bsp.testing.check_partitions])
def test_what_is_no_graph_is_refused_with_the_call_that_makes_one(function):
    parameters = inspect.signature(function).parameters
    arguments = {name: value for name, value in REQUIRED.items() if name in parameters}
    for given, call in [
        (nx.DiGraph(PAIRS), r"Graph\.from_networkx"),
        (PAIRS, r"bsp\.Graph\(pd\.DataFrame\(pairs"),
        (pd.DataFrame(PAIRS), r"bsp\.Graph\(edges\)"),
        ("edges.csv", "read_graph"),
        ([Path("edges.csv")], "read_graph"),
    ]:
        with pytest.raises(bsp.Error, match=call):
            function(given, **arguments)


def test_every_algorithm_has_typed_options_and_checks_them_before_its_input():
    names = {*bsp.algorithms.__all__} - {"path"}  # which follows a result, and runs nothing
    for function in map(vars(bsp.algorithms).get, names):
        assert get_type_hints(function)["options"] == Unpack[bsp.RunOptions]
        with pytest.raises(bsp.Error, match=rf"{function.__name__}\(\) .* mean 'checkpoint'\?"):
            function(None, chekpoint="job")
        with pytest.raises(bsp.Error, match="keep must be"):
            function(None, keep=0)


@pytest.mark.parametrize(
    ("function", "typed", "advice"),
    [
        (bsp.pagerank, "dampng", "Did you mean 'damping'"),
        (bsp.pagerank, "tol", "Did you mean 'tolerance'"),
        (bsp.bfs, "sources", "Did you mean 'source'"),
        (bsp.louvain, "xyz", "'xyz'. It takes graph, resolution, seed, and .* checkpoint, "),
    ],
)
def test_a_mistyped_parameter_is_answered_with_the_right_one(graph, function, typed, advice):
    with pytest.raises(bsp.Error, match=advice):
        function(graph, **{typed: 1})


def test_algorithms_that_hand_over_to_another_pass_on_superstep_along(graph):
    undirected, labels = graph.to_undirected(), pd.Series(1, index=range(5))
    for function, *arguments in [
        (bsp.strongly_connected_components, undirected),
        (bsp.modularity, graph, labels.rename_axis("id")),
    ]:
        rows = []
        function(*arguments, on_superstep=rows.append)
        assert rows[0]["superstep"] == 0
        assert rows[0]["active"] == 5


@pytest.mark.parametrize("kind", [pd.Series.copy, lazy])
@pytest.mark.parametrize(
    "source",
    [WEIGHTS, WEIGHTS.set_index("id"), WEIGHTS["id"], pd.Series([3.0, 1.0, 1.0], name="dst")],
)
def test_sources_come_from_a_series_or_a_frame(graph, source, kind):
    depth = bsp.bfs(graph, source=kind(source)).compute()["depth"]
    assert depth.dropna().to_dict() == {1: 0, 2: 1, 3: 0, 4: 1}


@pytest.mark.parametrize("kind", [pd.Series.copy, lazy])
@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (WEIGHTS, {3: 1, 1: 3}),
        (WEIGHTS.set_index("id"), {3: 1, 1: 3}),
        (WEIGHTS.set_index("id")["score"], {3: 1, 1: 3}),
        (pd.Series({3: 1, 1: 3}), {3: 1, 1: 3}),
        (WEIGHTS[["id"]], {3: 1, 1: 1}),
    ],
)
def test_a_personalization_comes_from_a_series_or_a_frame(graph, given, meant, kind):
    expected = nx.pagerank(nx.DiGraph(PAIRS), 0.2, meant, tol=1e-13)
    ranks = bsp.pagerank(graph, damping=0.2, personalization=kind(given)).compute()["pagerank"]
    assert ranks.to_dict() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        (WEIGHTS.set_index("id")["score"], r"series\.index or series\.tolist"),
        (lazy(WEIGHTS.set_index("id")["score"]), r"series\.index or series\.tolist"),
        (WEIGHTS[["score"]], "Rename the one"),
        (WEIGHTS.rename_axis("id"), "Keep one"),
    ],
)
def test_sources_with_two_meanings_are_refused(graph, source, remedy):
    with pytest.raises(bsp.Error, match=remedy):
        bsp.shortest_paths(graph, source=source)


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (WEIGHTS["id"], "to_frame"),
        (WEIGHTS["score"][1:] / 2, "rename_axis"),
        (pd.Series([3, 1]), "to_frame"),
        (WEIGHTS.assign(age=5), "one of them"),
        ([3, 1], "fromkeys"),
    ],
)
def test_a_personalization_with_two_meanings_is_refused(graph, given, remedy):
    with pytest.raises(bsp.Error, match=remedy):
        bsp.pagerank(graph, personalization=given)


def test_a_run_that_began_with_a_dict_resumes_with_a_frame(graph, tmp_path):
    options = {"checkpoint": tmp_path, "iterations": 3}
    with pytest.raises(bsp.NotConverged):
        bsp.pagerank(graph, personalization={np.int64(1): 3, 3: 1}, max_supersteps=1, **options)
    ranks = bsp.pagerank(graph, personalization=WEIGHTS, resume=True, **options).compute()
    assert ranks["pagerank"].sum() == pytest.approx(1)
