import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.algorithms.support import cases, graph_of, ids_in_order


@settings(max_examples=10)
@given(cases(min_vertices=1), st.sampled_from([bsp.shortest_paths, bsp.bfs]), st.data())
def test_is_as_short_as_networkx_finds(case, search, data):
    source, target = case.ids[0], data.draw(st.sampled_from(case.ids))
    route = bsp.path(search(case.graph, source=source), target)
    if not nx.has_path(case.twin, source, target):
        assert route == []
        return
    assert (route[0], route[-1]) == (source, target)
    assert nx.is_path(case.twin, route)
    weight = "weight" if case.weighted and search is bsp.shortest_paths else None
    length = nx.path_weight(case.twin, route, weight) if weight else len(route) - 1
    assert length == nx.shortest_path_length(case.twin, source, target, weight)


def test_runs_on_a_cluster(client):
    result = bsp.bfs(graph_of((3, 1), (1, 2), npartitions=2), source=3)
    assert bsp.path(result, 2) == [3, 1, 2]


@pytest.mark.parametrize("search", [bsp.shortest_paths, bsp.bfs])
def test_takes_a_result_that_was_written_and_read_back(search, tmp_path):
    result = search(graph_of((3, 1), (1, 2), (4, 3), npartitions=2), source=3)
    bsp.write(result, tmp_path / "out")
    for table in pd.read_parquet(tmp_path / "out"), dd.read_parquet(tmp_path / "out"):
        assert bsp.path(table, 2) == [3, 1, 2]


@pytest.mark.parametrize("read_csv", [pd.read_csv, dd.read_csv])
def test_takes_predecessors_that_csv_turned_into_floats(read_csv, tmp_path):
    bsp.write(bsp.bfs(graph_of((3, 0), (0, -2), (4, 3)), source=3), tmp_path / "out.csv")
    assert bsp.path(read_csv(tmp_path / "out.csv"), -2) == [3, 0, -2]


def test_predecessors_that_floats_have_rounded_are_refused(tmp_path):
    odd, file = 2**53 + 1, tmp_path / "out.csv"
    bsp.write(bsp.bfs(graph_of((1, odd), (1, odd - 1), (odd, 2)), source=1), file)
    with pytest.raises(bsp.Error, match="dtype_backend='pyarrow'"):
        bsp.path(pd.read_csv(file), 2)
    assert bsp.path(pd.read_csv(file, dtype_backend="pyarrow"), 2) == [1, odd, 2]


def test_the_route_to_a_source_is_itself_and_to_an_unreached_vertex_is_empty():
    result = bsp.bfs(graph_of((1, 2)), source=2).compute()
    assert (bsp.path(result, 2), bsp.path(result, 1)) == ([2], [])


def test_a_long_route_takes_few_round_trips():
    ids = ids_in_order("shuffled", 50_000)
    columns = {"depth": np.arange(len(ids)), "predecessor": pd.array([None, *ids[:-1]], "Int64")}
    result = dd.from_pandas(pd.DataFrame(columns, pd.Index(ids, name="id")), npartitions=4)
    trips = []
    with Callback(start=trips.append):
        assert bsp.path(result, ids[-1]) == ids.tolist()
    assert 0 < len(trips) < 40


def test_mistakes_are_named():
    result = bsp.bfs(graph_of((1, 2)), source=1).compute()
    with pytest.raises(bsp.Error, match="target 9 is not in the graph"):
        bsp.path(result, 9)
    with pytest.raises(bsp.Error, match="result of shortest_paths or bfs"):
        bsp.path(result[["depth"]], 2)
    with pytest.raises(bsp.Error, match="form a cycle"):
        bsp.path(result.assign(predecessor=[2, 1]), 2)
