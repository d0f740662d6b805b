from collections import Counter

import dask.dataframe as dd
import networkx as nx
import pandas as pd
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.support import cases, graph_of, values

few = settings(max_examples=10)


def pairs(edges, directed):
    return Counter((a, b, *rest) if directed or a <= b else (b, a, *rest) for a, b, *rest in edges)


def rows(graph):
    return pairs(graph.edges.compute().itertuples(index=False), graph.directed)


def assert_is(graph, twin, case):
    """The graph has the twin's vertices, edges, weights and direction, and the case's id type."""
    ids = graph.vertices.compute().index
    assert (ids.tolist(), ids.dtype) == (sorted(twin), case.dtype)
    assert (graph.directed, graph.num_edges) == (twin.is_directed(), twin.number_of_edges())
    edges = twin.edges(data="weight") if graph.weighted else twin.edges()
    assert rows(graph) == pairs(edges, twin.is_directed())


@pytest.fixture
def people():
    vertices = {
        "id": [*"abcde"],
        "age": pd.array([30, 17, None, 50, 60], "Int64"),
        "team": [1, 1, 2, 2, 3],
    }
    edges = {"src": [*"abcd"], "dst": [*"bcda"], "weight": [1.0, 2, 3, 4], "kind": [*"xyxy"]}
    return bsp.Graph(pd.DataFrame(edges), pd.DataFrame(vertices), npartitions=2)


@few
@given(cases(), st.data())
def test_filter_vertices_gives_the_induced_subgraph(case, data):
    kept = [id for id in case.ids if data.draw(st.booleans())]
    graph = case.graph.filter_vertices(lambda vertices: vertices.index.isin(kept))
    assert_is(graph, case.twin.subgraph(kept), case)


@few
@given(cases(weighted=True))
def test_filter_edges_keeps_every_vertex(case):
    twin = nx.create_empty_copy(case.twin)
    twin.add_weighted_edges_from(edge for edge in case.edges if edge[2] >= 1)
    assert_is(case.graph.filter_edges("weight >= 1"), twin, case)


def test_a_query_sees_ids_and_columns_and_a_null_does_not_pass(people):
    adults = people.filter_vertices("age >= 18 and id != 'e'")
    assert values(adults.vertices, "age") == {"a": 30, "d": 50}
    assert rows(adults) == {("d", "a", 4, "y"): 1}
    assert rows(people.filter_edges("kind == 'x' and src > 'a'")) == {("c", "d", 3, "x"): 1}
    assert people.filter_vertices(lambda v: v["age"] > 99).num_vertices == 0


def test_algorithms_run_when_a_filter_leaves_no_edge():
    graph = graph_of((1, 2, 1.0)).filter_edges("weight > 1")
    assert values(bsp.connected_components(graph), "component") == {1: 1, 2: 2}
    assert values(bsp.pagerank(graph), "pagerank") == pytest.approx({1: 0.5, 2: 0.5})


@few
@given(cases())
def test_reverse(case):
    assert_is(case.graph.reverse(), case.twin.reverse() if case.directed else case.twin, case)


def test_a_reversed_graph_has_the_original_edges_as_its_in_edges():
    graph = graph_of((1, 2), (2, 3), npartitions=2).reverse()
    assert values(bsp.bfs(graph, source=3), "depth") == {1: 2, 2: 1, 3: 0}
    assert rows(graph.reverse()) == {(1, 2): 1, (2, 3): 1}


@few
@given(cases(weighted=True, weights=st.integers(0, 3)), st.sampled_from([sum, min, max]))
def test_to_undirected_and_simple_merge_weights(case, merge):
    def merged(twin, edges):
        twin.add_nodes_from(case.ids)
        for src, dst, weight in edges:
            held = twin.get_edge_data(src, dst, {}).values()
            twin.add_edge(src, dst, weight=merge([weight, *held]))
        return twin

    edges, how = [*case.twin.edges(data="weight")], merge.__name__
    assert_is(case.graph.to_undirected(duplicates=how), merged(nx.Graph(), edges), case)
    twin = merged(nx.DiGraph() if case.directed else nx.Graph(), (e for e in edges if e[0] != e[1]))
    assert_is(case.graph.simple(duplicates=how), twin, case)


@pytest.mark.parametrize("operation", [bsp.Graph.to_undirected, bsp.Graph.simple])
def test_weights_that_differ_are_not_merged_by_a_guess(operation):
    assert rows(operation(graph_of((1, 2, 5), (1, 2, 5)))) == {(1, 2, 5): 1}
    graph = graph_of((1, 2, 5), (1, 2, 6))
    with pytest.raises(bsp.Error, match="duplicates='sum'"):
        operation(graph)
    assert rows(operation(graph, weight=False)) == {(1, 2): 1}


@few
@given(cases(weights=st.integers(0, 3), min_vertices=1), st.sampled_from([[7, 8, 9], [*"xyz"]]))
def test_contract_counts_members_and_adds_weights(case, labels):
    label = {id: labels[i * i % 5 % 3] for i, id in enumerate(case.ids)}
    column = pd.Series(label.values(), pd.Index(case.ids, case.dtype, name="id"), name="group")
    graph = case.graph.with_columns(column).contract("group")
    weights = Counter()
    for src, dst, weight in case.twin.edges(data="weight", default=1):
        (pair,) = pairs([(label[src], label[dst])], case.directed)
        weights[pair] += weight
    assert values(graph.vertices, "size") == Counter(label.values())
    assert rows(graph) == {(*pair, weight): 1 for pair, weight in weights.items()}


def test_contract_can_keep_the_lightest_edge_and_keeps_a_missing_weight_missing():
    teams = pd.DataFrame({"id": [1, 2, 3], "team": [0, 0, 1]})
    graph = graph_of((1, 3, 5), (2, 3, 4)).with_columns(teams)
    assert rows(graph.contract("team", duplicates="min")) == {(0, 1, 4): 1}
    graph = graph_of((1, 3, 5), (2, 3, None)).with_columns(teams)
    assert graph.contract("team").edges.compute()["weight"].isna().all()


@few
@given(cases(min_vertices=2), st.integers(0, 3), st.sampled_from(["out", "in", "both"]))
def test_neighborhood(case, hops, direction):
    twin = case.twin.to_directed()
    walked = {"out": twin, "in": twin.reverse(), "both": case.simple}[direction]
    near = {id for start in case.ids[:2] for id in nx.ego_graph(walked, start, hops)}
    graph = case.graph.neighborhood(case.ids[:2], hops, direction=direction)
    assert_is(graph, case.twin.subgraph(near), case)


def test_a_neighborhood_stops_growing_at_its_component(people):
    assert [*values(people.neighborhood("a").vertices, "team")] == [*"abd"]
    assert people.neighborhood("a", hops=10**9).num_vertices == 4


def test_with_columns_adds_and_replaces_and_leaves_the_graph_alone(people):
    graph = people.with_columns(bsp.connected_components(people))
    graph = graph.with_columns(pd.DataFrame({"id": ["e", "a"], "team": [2**62 + 1, 9]}))
    assert [*graph.vertices.columns] == ["age", "team", "component"]
    assert values(graph.vertices, "component") == dict(zip("abcde", "aaaae"))
    assert [*values(graph.vertices, "team").values()] == [9, None, None, None, 2**62 + 1]
    assert [*values(people.vertices, "team").values()] == [1, 1, 2, 2, 3]


def test_a_complete_column_keeps_its_plain_dtype(people):
    graph = people.with_columns(bsp.degrees(people)["degree"])
    assert graph.vertices.compute()["degree"].dtype == "int64"


def test_columns_may_come_in_any_partitions(people):
    table = pd.DataFrame({"id": [*"ecabd"], "note": ["x", None, None, None, "y"]})
    graph = people.with_columns(dd.from_pandas(table, npartitions=4).query("id != 'a'"))
    assert [*values(graph.vertices, "note").values()] == [None, None, None, "y", "x"]


@pytest.mark.parametrize(
    "operation",
    [
        lambda graph: graph.filter_vertices("team > 0"),
        lambda graph: graph.filter_edges("weight > 0"),
        lambda graph: graph.neighborhood([*"ace"]),
        lambda graph: bsp.Graph.from_networkx(graph.to_networkx()),
        bsp.Graph.reverse,
        bsp.Graph.to_undirected,
        bsp.Graph.simple,
    ],
)
def test_columns_and_isolated_vertices_survive(people, operation):
    graph = operation(people)
    expected = people.vertices.compute()
    pd.testing.assert_frame_equal(graph.vertices.compute(), expected, check_like=True)
    assert sorted(row[2:] for row in rows(graph)) == [(1, "x"), (2, "y"), (3, "x"), (4, "y")]


@few
@given(cases())
def test_to_and_from_networkx(case):
    if case.ids:  # an empty NetworkX graph has no type of ids
        assert_is(bsp.Graph.from_networkx(case.twin, npartitions=2), case.twin, case)
    twin = case.graph.to_networkx()
    assert (sorted(twin), twin.is_directed()) == (sorted(case.ids), case.directed)
    found, expected = (pairs(g.edges(data="weight"), case.directed) for g in (twin, case.twin))
    assert found == expected


def test_attributes_that_are_absent_or_named_like_our_columns():
    twin = nx.DiGraph([(1, 2, {"weight": 5, "src": "wire"}), (2, 3, {})])
    twin.nodes[1]["id"] = 2**60 + 1
    back = bsp.Graph.from_networkx(twin).to_networkx()
    assert type(back) is nx.DiGraph
    assert [*back.edges(data=True)] == [
        (1, 2, {"weight": 5, "src_": "wire"}),
        (2, 3, {"weight": 1}),
    ]
    assert dict(back.nodes(data=True)) == {1: {"id_": 2**60 + 1}, 2: {}, 3: {}}


def test_derived_graphs_are_rebuilt_for_a_client_that_lacks_them(people, client):
    limit = 4
    graph = people.filter_edges(lambda edges: edges["weight"] < limit).reverse().simple()
    graph = graph.with_columns(pd.DataFrame({"id": [*"abcde"], "side": [0, 0, 1, 1, 1]}))
    graph = graph.neighborhood("b", 2).contract("side")
    expected = {(0, 0, 1): 1, (1, 0, 2): 1, (1, 1, 3): 1}
    assert rows(graph) == expected
    with Client(client.scheduler.address):
        assert rows(graph) == expected


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.filter_vertices("agee > 1"), "'agee' is not defined.*'id', 'age', 'team'"),
        (lambda g: g.filter_vertices("age > @limit"), "pass a function"),
        (lambda g: g.filter_edges("weight >"), "query 'weight >' failed"),
        (lambda g: g.filter_edges("weight"), "True or False for each row"),
        (lambda g: g.filter_edges(lambda edges: edges[edges["weight"] > 1]), "True or False"),
        (lambda g: g.filter_edges(g.edges["weight"] > 1), "not Series"),
        (lambda g: g.filter_vertices(lambda v: v.reset_index()["team"] > 1), "another index"),
        (lambda g: g.contract("club"), "no column 'club'"),
        (lambda g: g.contract("age"), "'c' has no 'age'"),
        (lambda g: g.contract("team", duplicates="mean"), "duplicates must be"),
        (lambda g: g.with_columns(bsp.pagerank(g)).contract("pagerank"), "cannot have a fraction"),
        (lambda g: g.with_columns(pd.DataFrame({"id": ["z"], "x": [1]})), "'z', which is not in"),
        (lambda g: g.with_columns(pd.DataFrame({"id": [*"aa"], "x": [1, 2]})), "repeats 'a'"),
        (lambda g: g.with_columns(pd.DataFrame({"x": [1]})), "index named 'id'"),
        (lambda g: g.with_columns(pd.Series([1])), "no name"),
        (lambda g: g.neighborhood("z"), "'z' is not in the graph"),
        (lambda g: g.neighborhood("a", -1), "hops must be"),
        (lambda g: g.neighborhood("a", direction="up"), "direction must be"),
        (lambda g: g.to_networkx(limit=8), "9 vertices and edges"),
        (lambda g: g.from_networkx(nx.grid_2d_graph(2, 2)), "ids must be whole numbers"),
    ],
)
def test_mistakes_are_named(people, mistake, message):
    with pytest.raises(bsp.Error, match=message):
        mistake(people)
