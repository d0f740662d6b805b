import datetime
from collections import defaultdict
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bsp_dask as bsp

NAMES = st.sampled_from(
    [int, lambda n: n * 2**59 - 2**62, lambda n: 2**64 - 1 - n, lambda n: f"é{n}" * (n % 3 + 1)]
)
EDGES = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 3)), min_size=1)


def frame(rows, columns=("src", "dst", "weight")):
    return pd.DataFrame(rows, columns=columns[: len(rows[0])])


def listed(graph):
    return [*graph.edges.compute().itertuples(index=False, name=None)]


@given(EDGES, NAMES, st.integers(1, 5), st.integers(1, 3))
def test_a_directed_graph_keeps_every_edge_in_one_order(rows, name, npartitions, pieces):
    rows = [(name(u), name(v), w) for u, v, w in rows]
    graph = bsp.Graph(dd.from_pandas(frame(rows), pieces), npartitions=npartitions)
    ids = sorted({end for row in rows for end in row[:2]})
    assert listed(graph) == sorted(rows)
    assert graph.vertices.compute().index.tolist() == ids
    assert (graph.num_vertices, graph.num_edges) == (len(ids), len(rows))
    assert graph.npartitions == min(npartitions, len(ids))
    assert graph.keys(ids).tolist() == [*range(len(ids))]


@pytest.mark.parametrize("merge", [sum, min, max])
@given(EDGES, st.booleans(), st.integers(1, 4))
def test_duplicates_are_merged_by_pair(merge, rows, directed, npartitions):
    weights = defaultdict(list)
    for u, v, w in rows:
        weights[(u, v) if directed else (min(u, v), max(u, v))].append(w)
    graph = bsp.Graph(
        frame(rows), directed=directed, duplicates=merge.__name__, npartitions=npartitions
    )
    assert listed(graph) == sorted((*pair, merge(each)) for pair, each in weights.items())
    assert graph.num_edges == len(weights)


def test_an_undirected_pair_is_one_edge_unless_its_weights_conflict():
    assert listed(bsp.Graph(frame([(2, 1, 5), (1, 2, 5), (2, 2, 1)]), directed=False)) == [
        (1, 2, 5),
        (2, 2, 1),
    ]
    with pytest.raises(bsp.Error, match=r"weights 5\.0 and 6\.0.*duplicates="):
        bsp.Graph(frame([(2, 1, 5), (1, 2, 6)]), directed=False)


def test_partitions_hold_the_ranges_that_the_divisions_promise(scheduler):
    vertices = bsp.Graph(frame([(0, k) for k in range(1, 50)]), npartitions=7).vertices
    parts = dask.compute(*vertices.partitions)
    assert [part.index[0] for part in parts] == [*vertices.divisions[:-1]]
    assert parts[-1].index[-1] == vertices.divisions[-1] == 49
    assert vertices.loc[20].compute().index.tolist() == [20]


def test_ranges_balance_work_when_few_vertices_have_all_the_in_edges():
    users = np.arange(40_000)
    graph = bsp.Graph(pd.DataFrame({"src": users, "dst": 10**6 + users % 10}), npartitions=4)
    assert graph.vertices.map_partitions(len).compute().max() < 0.3 * graph.num_vertices


def test_ids_never_pass_through_a_float():
    edges = pd.DataFrame(
        {"src": np.array([2**53, 2**53 + 1], "uint64"), "dst": np.array([1, 2], "int8")}
    )
    graph = bsp.Graph(edges.assign(weight=0.5))
    assert graph.vertices.compute().index.tolist() == [1, 2, 2**53, 2**53 + 1]
    assert graph.vertices.index.dtype == np.uint64


def test_a_lazy_input_is_evaluated_once(scheduler):
    pairs = [("a", "b"), ("c", "d"), ("e", "f")]
    edges = dd.from_pandas(frame(pairs), 1).map_partitions(lambda part: part.sample(frac=1))
    graph = bsp.Graph(edges.repartition(npartitions=3), npartitions=3)
    assert listed(graph) == listed(graph) == pairs


def test_vertices_need_no_edges():
    graph = bsp.Graph(pd.DataFrame({"src": [], "dst": []}), pd.DataFrame({"id": ["b", "a"]}))
    assert graph.vertices.compute().index.tolist() == ["a", "b"]
    assert (graph.num_edges, listed(graph)) == (0, [])


def test_a_graph_may_be_empty():
    graph = bsp.Graph(pd.DataFrame({"src": [], "dst": []}))
    assert graph.num_vertices == len(graph.vertices) == len(bsp.pagerank(graph)) == 0


@pytest.mark.parametrize("npartitions", [1, 3])
def test_columns_keep_their_values_and_every_partition_has_the_dtypes_of_the_meta(npartitions):
    columns = {
        "count": pd.array([2**60 + 1, None, 3]),
        "flag": pd.array([True, False, None]),
        "score": [0.5, np.nan, np.inf],
        "name": ["x", None, ""],
        "when": pd.to_datetime(["2020-01-01", None, "2021-02-03"], utc=True),
    }
    odd = {
        "tags": [[1], [], [2, 3]],
        "price": [Decimal("1.50")] * 3,
        "day": [datetime.date.max] * 3,
    }
    vertices = pd.DataFrame(columns | odd, index=pd.Index([1, 2, 3], name="id"))
    graph = bsp.Graph(frame([(3, 1)]), vertices[::-1], npartitions=npartitions)
    for part in dask.compute(*graph.vertices.partitions):
        assert part.dtypes.equals(graph.vertices.dtypes)
    found = graph.vertices.compute()
    pd.testing.assert_frame_equal(found[[*columns]], vertices[[*columns]])
    assert {name: found[name].tolist() for name in odd} == odd


def test_the_weight_is_found_named_or_ignored():
    edges = pd.DataFrame({"from": [1], "to": [2], "WEIGHT": [3], "km": [4], "src": ["web"]})

    def row(**options):
        return bsp.Graph(edges, src="from", dst="to", **options).edges.compute().iloc[0].to_dict()

    assert row() == {"src": 1, "dst": 2, "weight": 3, "km": 4, "src_": "web"}
    assert row(weight="km") == {"src": 1, "dst": 2, "weight": 4, "WEIGHT": 3, "src_": "web"}
    assert not bsp.Graph(frame([(1, 2, 3)]), weight=False).weighted


def test_neither_the_input_nor_a_result_shares_memory_with_the_graph():
    edges, vertices = frame([(1, 2, 0.5)]), pd.DataFrame({"id": [1, 2], "x": [1.0, 2.0]})
    graph = bsp.Graph(edges, vertices)
    edges.loc[0, "weight"] = vertices.loc[0, "x"] = 9
    result = graph.vertices.compute()
    result.loc[2, "x"] = 9
    assert (listed(graph), graph.vertices["x"].compute().tolist()) == ([(1, 2, 0.5)], [1, 2])


def test_a_graph_follows_the_active_client(request):
    graph = bsp.Graph(frame([(1, 2), (2, 3)]), npartitions=2)
    client = request.getfixturevalue("client")
    assert listed(graph) == [(1, 2), (2, 3)]
    assert any("adjacency" in str(key) for key in client.who_has())
    with dask.config.set(scheduler="threads"):
        assert listed(graph) == [(1, 2), (2, 3)]


IDS = pd.DataFrame({"id": [1, 2]})


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ({"a": [1, None], "dst": [2, 2]}, {"src": "a"}, "'a' has a null id"),
        ({"src": ["x"], "dst": [None]}, {}, "'dst' has a null id"),
        ({"src": [1.5], "dst": [2.0]}, {}, "'src' holds double, such as 1.5.*fraction"),
        ({"src": ["x"], "dst": [2]}, {}, "'src' holds strings.*'dst' holds integers"),
        ({"src": ["x", 1], "dst": [2, 3]}, {}, "'src' does not hold one type"),
        ({"src": [-1], "dst": [2**63]}, {}, "No integer type holds both"),
        ({"from": [1], "dst": [2]}, {}, "no column 'src'; the columns are 'from', 'dst'"),
        ({"src": [1], "dst": [2]}, {"weight": "km"}, "no column 'km'"),
        ({"src": [1], "dst": [2]}, {"dst": "src"}, "cannot serve twice"),
        ({"src": [1], "dst": [2], "weight": ["heavy"]}, {}, "weights must be numbers"),
        ({"src": [1], "dst": [2], "weight": [1], "Weight": [2]}, {}, "could each be the weight"),
        (
            {"src": [1], "dst": [7]},
            {"vertices": IDS},
            "'dst' has the id 7, which the vertices lack",
        ),
        ({"src": [1], "dst": [2]}, {"vertices": pd.concat([IDS, IDS[1:]])}, "'id'.* repeats 2"),
        ({"src": [1], "dst": [2]}, {"vertices": IDS.add_prefix("the ")}, "index named 'id'"),
        ({"src": [1], "dst": [2]}, {"npartitions": 0}, "positive integer"),
        ({"src": [1], "dst": [2]}, {"duplicates": "mean"}, "'sum', 'min' or 'max'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(edges, options, message):
    with pytest.raises(bsp.Error, match=message):
        bsp.Graph(pd.DataFrame(edges), **options)


@pytest.mark.parametrize("id", [9, "1", 2**70, True, 1.5])
def test_an_id_that_is_no_vertex_is_named(id):
    with pytest.raises(bsp.Error, match=f"source {id!r} is not in the graph"):
        bsp.Graph(frame([(1, 2)])).keys([id], "source")
