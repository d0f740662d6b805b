"""A graph that is built again, here for another client, is the one that was loaded, or raises."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bsp_dask as bsp


def ring(size):
    return pd.DataFrame({"src": range(size), "dst": np.roll(range(size), -1), "weight": 1.0})


def lazy(function, like):
    return dd.from_map(function, [0], meta=like.iloc[:0])


def refused_on_the_cluster(request, graph, reason=""):
    request.getfixturevalue("client")
    for _ in range(2):  # a refusal does not make the new input the graph
        with pytest.raises(bsp.Error, match=f"input had to be read again.*has changed: {reason}"):
            graph.edges.compute()


def save(table, path, **options):
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path, **options)


@pytest.mark.parametrize("name", ["edges.parquet", "edges.csv"])
@pytest.mark.parametrize(
    "change",
    [
        lambda edges: ring(300),
        lambda edges: ring(20),
        lambda edges: edges.assign(dst=np.roll(edges["dst"], 1)),
        lambda edges: edges.assign(weight=[2.0, *edges["weight"][1:]]),
        lambda edges: edges.assign(src="x" + edges["src"].astype(str)),
        lambda edges: edges.drop(columns="weight"),
    ],
    ids=["more", "fewer", "ends", "a weight", "types", "columns"],
)
def test_a_replaced_file_is_noticed(request, tmp_path, name, change):
    save(ring(100), tmp_path / name, row_group_size=50)
    graph = bsp.read_graph(tmp_path / name)
    save(change(ring(100)), tmp_path / name, row_group_size=60)
    refused_on_the_cluster(request, graph)


def test_a_deleted_file_is_named(request, tmp_path):
    ring(10).to_parquet(path := tmp_path / "edges.parquet")
    derived = bsp.read_graph(path).reverse()
    path.unlink()
    refused_on_the_cluster(request, derived, r"reading it now fails.*edges\.parquet")


def test_the_same_rows_in_another_order_are_the_same_graph(request):
    edges = pd.concat([ring(50).assign(tag=pd.array([None, *range(49)])), ring(50).assign(tag=1)])
    graph = bsp.Graph(lazy(lambda _: edges.sample(frac=1), edges), npartitions=3)
    before = graph.edges.compute().reset_index(drop=True)
    request.getfixturevalue("client")
    pd.testing.assert_frame_equal(graph.edges.compute().reset_index(drop=True), before)


def test_a_lazy_sample_is_noticed(request):
    graph = bsp.Graph(lazy(lambda _: ring(100).sample(frac=0.5), ring(1)))
    refused_on_the_cluster(request, graph)


def test_values_that_move_to_other_edges_are_noticed(request):
    like = ring(1).assign(tag=0)
    edges = lazy(lambda _: ring(100).assign(src=0, tag=np.random.permutation(100)), like)
    refused_on_the_cluster(request, bsp.Graph(edges), "the values of edge column 'tag' differ")


def random_column(_):
    return pd.DataFrame({"id": range(100), "x": np.random.random(100)})


@pytest.mark.parametrize(
    "derive",
    [
        lambda graph: graph.filter_edges(lambda edges: np.random.random(len(edges)) < 0.5),
        lambda graph: graph.filter_vertices(lambda rows: np.random.random(len(rows)) < 0.5),
        lambda graph: graph.with_columns(lazy(random_column, random_column(0))),
        lambda graph: bsp.Graph(ring(100), lazy(random_column, random_column(0))),
    ],
    ids=["filter_edges", "filter_vertices", "with_columns", "vertices"],
)
def test_a_derivation_that_gives_other_rows_is_noticed(request, derive):
    refused_on_the_cluster(request, derive(bsp.Graph(ring(100))))


class Idle(bsp.Program):
    state = {"x": 0.0}

    @bsp.phase()
    def compute(self, v, _):
        v.vote_to_halt()


def test_a_fork_keeps_its_edits_or_raises(request):
    fork = bsp.run(bsp.Graph(ring(100)), Idle()).with_vertices(
        lazy(random_column, random_column(0))
    )
    request.getfixturevalue("client")
    with pytest.raises(bsp.Error, match="has changed"):
        fork.vertices.compute()


def test_a_derived_graph_keeps_its_partitions(request):
    graph = bsp.Graph(ring(50_000)).filter_vertices("id < 1000")
    divisions = graph.vertices.divisions
    request.getfixturevalue("client")
    assert graph.vertices.divisions == divisions
