import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.communities import expected_modularity
from tests.algorithms.support import cases, graph_of, random_case


@settings(max_examples=15)
@given(cases(min_vertices=1), st.sampled_from([0, 1.0, 2.5]), st.data())
def test_agrees_with_networkx(case, resolution, data):
    names = data.draw(st.sampled_from([["x", "y", "z"], [2**53, 2**53 + 1, -1]]))
    labels = {vertex: data.draw(st.sampled_from(names)) for vertex in case.ids}
    communities = pd.Series([*labels.values()], pd.Index([*labels], case.dtype))
    found = bsp.modularity(case.graph, communities, resolution=resolution)
    assert type(found) is float
    assert found == pytest.approx(expected_modularity(case, labels, resolution), abs=1e-12)


def test_the_two_clubs_of_zachary():
    karate = nx.karate_club_graph()
    clubs = pd.DataFrame(karate.nodes(data="club"), columns=["id", "community"])
    graph = graph_of(*karate.edges, directed=False)
    assert bsp.modularity(graph, clubs) == pytest.approx(0.3582, abs=1e-4)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("unit", [5e-324, 1e-309, 1.7e308])
def test_the_scale_of_the_weights_does_not_matter(unit, directed):
    pairs = [(1, 1), (1, 2), (2, 3), (3, 4)]
    graph = graph_of(*((*pair, unit) for pair in pairs), directed=directed)
    found = bsp.modularity(graph, pd.Series({1: 0, 2: 0, 3: 1, 4: 1}))
    assert found == pytest.approx(3 / 4 - (5 / 8) ** 2 - (3 / 8) ** 2)


def test_scores_a_result_on_the_cluster(client):
    case = random_case()
    found = bsp.label_propagation(case.graph, iterations=2)
    expected = expected_modularity(case, found.compute()["community"].to_dict())
    assert bsp.modularity(case.graph, found) == pytest.approx(expected)


def test_the_empty_graph_scores_zero():
    nothing = pd.DataFrame({"src": [], "dst": []}, dtype="int64")
    graph = bsp.Graph(nothing)
    assert bsp.modularity(graph, bsp.louvain(graph)) == 0


@pytest.mark.parametrize(
    ("communities", "complaint"),
    [
        (pd.Series({1: 0, 2: 0}), "3 has no community"),
        (pd.Series({1: "a", 2: None, 3: "a"}), "2 has no community"),
        (pd.Series({1: 0, 2: 0, 3: 0, 9: 0}), "9"),
        (pd.DataFrame({"id": [1, 2, 3], "label": 0}), "column 'community'"),
        ([{1, 2}, {3}], "Series of labels"),
    ],
)
def test_labels_that_do_not_fit_are_refused(communities, complaint):
    with pytest.raises(bsp.Error, match=complaint):
        bsp.modularity(graph_of((1, 2), (2, 3)), communities)


def test_negative_weights_are_refused():
    with pytest.raises(bsp.Error, match="negative"):
        bsp.modularity(graph_of((1, 2, -1.0)), pd.Series({1: 0, 2: 0}))


def test_row_numbers_are_not_taken_for_ids_that_stand_in_a_column():
    graph = bsp.Graph(pd.DataFrame({"src": [0, 2], "dst": [1, 3]}))
    labels = pd.DataFrame({"vertex": [0, 2, 1, 3], "community": [*"abab"]})
    with pytest.raises(bsp.Error, match="Name that index or column 'id'"):
        bsp.modularity(graph, labels)
    assert bsp.modularity(graph, labels.rename(columns={"vertex": "id"})) == 0.5
