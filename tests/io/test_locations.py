import pandas as pd
import pytest

import bsp_dask as bsp


def test_a_list_of_paths_is_one_table_and_reads_each_file_once(tmp_path):
    (tmp_path / "more").mkdir()
    for n, name in enumerate(["a.parquet", "more/b.parquet", "more/c.parquet"]):
        pd.DataFrame({"src": [n], "dst": [n + 1]}).to_parquet(tmp_path / name)
    paths = [tmp_path / "a.parquet", tmp_path / "more", f"{tmp_path}/more/../*.parquet"]
    edges = bsp.read_graph([*paths, tmp_path / "more/c.parquet"]).edges.compute()
    assert sorted(zip(edges.src, edges.dst)) == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize(
    ("paths", "message"),
    [([], "list of paths is empty"), ([(1, 2)], "bsp.Graph"), (["absent.csv"], "absent.csv")],
)
def test_a_list_that_names_no_files_is_refused(paths, message):
    with pytest.raises(bsp.Error, match=message):
        bsp.read_graph(paths)
