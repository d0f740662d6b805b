import dask.dataframe as dd
import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bsp_dask as bsp

EDGES = pd.DataFrame({"src": [*"aab"], "dst": [*"bcc"], "weight": [1.0, 2.0, 3.0]})
KINDS = {
    "arrow": pa.table,
    "reader": lambda frame: pa.table(frame).to_reader(1),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({pl.String: pl.Categorical}),
    "duckdb": lambda frame: duckdb.connect().from_arrow(pa.table(frame)),
}


def rows(graph):
    return graph.edges.compute().values.tolist()


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_stream_is_read_once_and_kept_for_a_rebuild(request, kind):
    graph = bsp.Graph(kind(EDGES), kind(pd.DataFrame({"id": [*"abcd"], "n": range(4)})))
    graph = graph.with_columns(kind(pd.DataFrame({"id": ["a"], "flag": [True]})))
    request.getfixturevalue("client")
    assert rows(graph) == EDGES.values.tolist()
    assert graph.vertices.compute().loc["a"].tolist() == [0, True]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_stream_may_be_empty_or_list_the_vertices_of_a_file(tmp_path, kind):
    assert bsp.Graph(kind(EDGES[:0])).num_edges == 0
    (tmp_path / "e.csv").write_text("src,dst\n1,2\n")
    graph = bsp.read_graph(tmp_path / "e.csv", vertices=kind(pd.DataFrame({"id": [*"123"]})))
    assert (rows(graph), graph.num_vertices) == ([["1", "2"]], 3)


def test_the_ends_may_be_in_a_multiindex():
    assert rows(bsp.Graph(EDGES.set_index(["dst", "src"]))) == EDGES.values.tolist()
    twice = pd.concat([EDGES, EDGES[:1]])
    for frame in (twice, dd.from_pandas(twice, 2)):
        counts = frame.groupby(["src", "dst"]).size()
        assert rows(bsp.Graph(counts)) == [["a", "b", 2], ["a", "c", 1], ["b", "c", 1]]


def test_a_column_that_cannot_be_stored_stops_nothing_until_it_is_used():
    odd = {"mixed": [1, "x", 2.5], "objects": [object()] * 3, "complex": [1j] * 3}
    edges = pd.concat([EDGES.assign(**odd), pd.DataFrame([[0, 1]] * 3, columns=["x", "x"])], axis=1)
    graph = bsp.Graph(edges, pd.DataFrame({"id": [*"abc"], "tag": odd["mixed"]}))
    assert rows(graph) == EDGES.values.tolist()
    assert "'mixed', 'objects', 'complex', 'x', 'tag'" in graph.description
    with pytest.raises(bsp.Error, match=r"'mixed' was left out.*convert it"):
        graph.filter_edges("mixed == 1")
    with pytest.raises(bsp.Error, match="'mixed' does not hold one type"):
        bsp.Graph(edges, weight="mixed")


def test_a_column_whose_type_differs_between_files_stops_nothing(tmp_path):
    EDGES[:1].assign(note=7).to_parquet(tmp_path / "a.parquet")
    EDGES[1:].assign(note="x").to_parquet(tmp_path / "b.parquet")
    graph = bsp.read_graph(tmp_path, columns="all")
    assert rows(graph) == EDGES.values.tolist()
    assert "'note'" in graph.description


def test_the_nested_and_rare_types_of_polars_and_duckdb_load():
    nested = pl.from_pandas(pd.concat([EDGES, EDGES])).with_columns(
        tags=pl.concat_list("src", "dst"), pair=pl.struct("src"), wide=pl.lit(1, pl.Int128)
    )
    rare = duckdb.sql(
        "select 1 src, 2 dst, interval 1 day i, map {'a': 1} m, union_value(n := 1) u, "
        "[1, 2]::int[2] a, 'x'::enum('x') e, time '10:00' t from range(2)"
    )
    assert bsp.Graph(nested.drop("wide")).edges.compute()["tags"].iloc[0] == ["a", "b"]
    assert len(bsp.Graph(rare).edges.compute()) == 2
    with pytest.raises(bsp.Error, match="Drop or cast any column"):
        bsp.Graph(nested)


@pytest.mark.parametrize(
    ("given", "call"),
    [
        (nx.path_graph(3), "from_networkx"),
        ([(1, 2)], r"pandas\.DataFrame\(pairs"),
        (pd.Series([1]), "table that this column"),
        (pl.Series([1]), "table that this column"),
        ({"src": [1], "dst": [2]}, r"DataFrame\(columns"),
        ("edges.parquet", "read_graph"),
        (pl.LazyFrame({"src": [1], "dst": [2]}), r"collect\(\)"),
    ],
)
def test_what_is_no_frame_gets_the_right_call(given, call):
    with pytest.raises(bsp.Error, match=call):
        bsp.Graph(given)


ROADS = pd.DataFrame(
    {"src": [1, 1, 1, 2], "dst": [3, 3, 2, 3], "km": [5.0, 6, 4, 4], "minutes": [9, 8, 2, 2]}
)


@pytest.mark.parametrize("directed", [True, False])
def test_one_road_network_serves_for_distance_and_for_time(directed, scheduler):
    roads = ROADS if directed else ROADS[1:]
    by_km = bsp.Graph(roads, weight="km", directed=directed, npartitions=2)
    bsp.shortest_paths(by_km.reverse(), source=3)  # the reversed edges must not be reused
    by_time = by_km.with_weight("minutes")
    assert rows(by_time) == rows(bsp.Graph(roads, weight="minutes", directed=directed))
    assert rows(by_time.with_weight("km")) == rows(by_km)
    assert bsp.shortest_paths(by_time.reverse(), source=3).compute()["distance"][1] == 4
    assert by_time.vertices.divisions == by_km.vertices.divisions


def test_a_weight_must_be_a_column_of_numbers():
    graph = bsp.Graph(ROADS.assign(name="x", score=np.float32(0.9)))
    assert graph.with_weight("score").filter_edges("weight >= 0.9").num_edges == 4
    with pytest.raises(bsp.Error, match="weights must be numbers"):
        graph.with_weight("name")
    with pytest.raises(bsp.Error, match=r"no column 'toll'.*columns="):
        graph.with_weight("toll")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1), st.booleans())
def test_describe_agrees_with_networkx(pairs, directed):
    twin = (nx.MultiDiGraph if directed else nx.Graph)()
    twin.add_weighted_edges_from((a, b, float(a + b)) for a, b in pairs)
    twin.add_node(9)
    edges = nx.to_pandas_edgelist(twin, "src", "dst")
    graph = bsp.Graph(edges, pd.DataFrame({"id": [*twin]}), directed=directed, npartitions=3)
    degrees, figures = pd.Series(dict(twin.degree)), graph.describe()
    assert figures.drop(["partitions", "memory_bytes"]).to_dict() == {
        "vertices": len(twin),
        "edges": len(edges),
        "directed": directed,
        "isolated_vertices": 1,
        "loops": nx.number_of_selfloops(twin),
        "repeated_edges": len(edges) - len({*twin.edges()}),
        **{f"{how}_degree": degrees.agg(how) for how in ("min", "mean", "max")},
        **{f"{how}_weight": edges["weight"].agg(how) for how in ("min", "mean", "max")},
        "missing_weights": 0,
    }
    assert figures["memory_bytes"] > 8 * len(edges)
    assert graph.is_multigraph() is (len({*twin.edges()}) < len(edges))


def test_a_notebook_shows_the_columns_as_text():
    html = bsp.Graph(EDGES.assign(**{"<script>": 1}))._repr_html_()
    assert "3 vertices, 3 weighted, directed edges" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_an_array_of_strings_from_polars_is_kept():
    tags = pl.Series([["a", "b"]], dtype=pl.Array(pl.String, 2))
    graph = bsp.Graph(pl.DataFrame({"src": [1], "dst": [2], "tags": tags}))
    assert [*graph.edges.compute()["tags"][0]] == ["a", "b"]


@pytest.mark.parametrize("use", [lambda g: g.filter_vertices("x == 1"), lambda g: g.contract("x")])
def test_using_a_vertex_column_that_was_left_out_says_why(use):
    graph = bsp.Graph(EDGES, pd.DataFrame({"id": [*"abc"], "x": [1, "a", 2]}))
    with pytest.raises(bsp.Error, match="'x' was left out"):
        use(graph)


def test_a_vertex_column_called_halted_stops_no_run(tmp_path):
    graph = bsp.Graph(EDGES, pd.DataFrame({"id": [*"abc"], "halted": [*"xyz"]}))
    for resume in (False, True):
        result = bsp.connected_components(graph, checkpoint=tmp_path / "ck", resume=resume)
        assert result.compute()["component"].tolist() == [*"aaa"]
    assert bsp.snapshots(tmp_path / "ck")[-1].vertices.compute()["halted_"].tolist() == [*"xyz"]


@pytest.mark.parametrize("kind", KINDS)
def test_any_frame_names_sources_and_their_weights(kind):
    graph, chosen = bsp.Graph(EDGES), pd.DataFrame({"id": [*"bc"], "share": [1, 3]})
    twin = nx.from_pandas_edgelist(EDGES, "src", "dst", "weight", nx.DiGraph)
    ranks = bsp.pagerank(graph, personalization=KINDS[kind](chosen)).compute()["pagerank"]
    expected = nx.pagerank(twin, personalization={"b": 1, "c": 3})
    assert ranks.to_dict() == pytest.approx(expected, abs=1e-4)
    hops = bsp.bfs(graph, source=KINDS[kind](chosen)).compute().iloc[:, 0]
    assert hops.dropna().to_dict() == {"b": 0, "c": 0}


def test_a_table_is_not_taken_for_its_column_names():
    with pytest.raises(bsp.Error, match="column of ids"):
        bsp.Graph(EDGES).neighborhood(pd.DataFrame({"a": ["c"]}))


def test_an_interval_from_duckdb_can_be_shown():
    edges = bsp.Graph(duckdb.sql("select 1 src, 2 dst, interval 3 day as wait")).edges.compute()
    assert edges["wait"][0].days == 3
    assert "days=3" in edges.to_string()
