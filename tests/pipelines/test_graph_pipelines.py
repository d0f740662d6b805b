import runpy
import shutil
import sys
from pathlib import Path

import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from data import make
from pipelines import fraud_rings, ranking, routing

DATA = Path(__file__).parents[2] / "data"


def sample(name):
    return pd.read_parquet(DATA / f"{name}.parquet")


def result(path):
    return pd.read_parquet(path).set_index("id")


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(pipeline, *arguments):
        monkeypatch.setattr(sys, "argv", [pipeline.__file__, *map(str, arguments)])
        pipeline.main()

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture(params=["no arguments", "cluster and checkpoint"])
def where(request):
    if request.param == "no arguments":
        return []
    address = request.getfixturevalue("client").scheduler.address
    return ["--scheduler", address, "--checkpoint", "ck"]


def test_the_sample_data_is_what_its_script_makes():
    for name, table in make.tables().items():
        pd.testing.assert_frame_equal(sample(name), table.reset_index(drop=True))


def test_ranks_are_networkxs(run, where):
    run(ranking, *where)
    found = result("out/ranking")
    graph = nx.from_pandas_edgelist(sample("links"), "src", "dst", "weight", nx.DiGraph)
    favorites = {"music/cello-intro": 1, "sailing/keel-guide": 1}
    for column, jumps in [("pagerank", None), ("personalized", favorites)]:
        expected = nx.pagerank(graph, personalization=jumps, tol=1e-13, max_iter=1000)
        assert found[column].to_dict() == pytest.approx(expected, abs=1e-8)
    pages = sample("pages").set_index("id").sort_index()
    pd.testing.assert_frame_equal(found[["topic", "words"]], pages)


def test_a_users_links_need_neither_pages_nor_favorites(run):
    Path("links.csv").write_text("linked,page\n2,1\n")
    run(ranking, "links.csv", "--src", "page", "--dst", "linked")
    assert result("out/ranking").round(6).to_dict() == {"pagerank": {1: 0.350877, 2: 0.649123}}


def test_distances_and_routes_are_networkxs(run, where):
    run(routing, *where)
    graph = nx.from_pandas_edgelist(sample("roads"), "src", "dst", "km")
    lengths, paths = nx.multi_source_dijkstra(graph, {260, 740, 1620}, weight="km")
    distances = result("out/routing/distances")
    assert distances["distance"].to_dict() == pytest.approx(lengths)
    pd.testing.assert_frame_equal(
        distances[["x", "y"]], sample("junctions").set_index("id"), check_index_type=False
    )
    routes = pd.read_parquet("out/routing/routes").sort_values("step").groupby("stop")["id"]
    assert routes.agg(list).to_dict() == {stop: paths[stop] for stop in (0, 1025, 1999)}


def test_a_stop_that_is_cut_off_is_named(run, capsys):
    Path("roads.csv").write_text("here,there,m\n1,2,5\n2,1,3\n8,9,1\n")
    columns = ["--src", "here", "--dst", "there", "--weight", "m"]
    run(routing, "roads.csv", *columns, "--depot", 1, "--stop", 2, "--stop", 9)
    assert result("out/routing/distances")["distance"].tolist()[:3] == [0, 3, float("inf")]
    assert result("out/routing/routes").index.tolist() == [1, 2]
    assert "No road leads from a depot to [9]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("pipeline", "arguments", "cause"),
    [
        (ranking, ["--favorite", "nowhere"], "favorite 'nowhere' is not in the graph"),
        (routing, ["--depot", "5", "--stop", "x"], "stop 'x' is not in the graph"),
        (routing, ["--depot", "5", "--depot", "x"], "depot 'x' is not in the graph"),
        (routing, ["absent.parquet", "--depot", "5"], "no such file"),
    ],
)
def test_a_mistake_is_named(run, capsys, pipeline, arguments, cause):
    with pytest.raises(SystemExit) as ended:
        run(pipeline, *arguments)
    assert ended.value.code == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["document_analysis", "entity_resolution", "ranking", "routing"])
def test_a_copy_without_the_sample_asks_for_input(monkeypatch, tmp_path, capsys, name):
    monkeypatch.chdir(tmp_path)
    Path("jobs").mkdir()
    copy = shutil.copy(DATA.parent / "pipelines" / f"{name}.py", tmp_path / "jobs")
    monkeypatch.setattr(sys, "argv", [copy])
    with pytest.raises(SystemExit):
        runpy.run_path(copy, run_name="__main__")
    assert "the sample is only in a clone" in capsys.readouterr().err


def test_rings_are_the_components_of_accounts_devices_and_cards(run, where):
    since = ["--since", "2026-01-03"] if where else []
    run(fraud_rings, *where, *since)
    graph = nx.Graph()
    for name, thing in [("logins", "device"), ("payments", "card")]:
        rows = DeltaTable(f"out/sample/{name}").to_pyarrow_dataset().to_table().to_pylist()
        recent = (row for row in rows if not since or str(row["day"]) >= since[1])
        graph.add_edges_from((("account", row["account"]), (thing, row[thing])) for row in recent)
    groups = nx.connected_components(graph)
    rings = [[id for kind, id in group if kind == "account"] for group in groups]
    expected = [(id, min(ring), len(ring)) for ring in rings if len(ring) >= 3 for id in ring]
    found = DeltaTable("out/rings").to_pyarrow_dataset().to_table()
    assert found.column_names == ["account", "ring", "accounts"]
    assert sorted(zip(*found.to_pydict().values())) == sorted(expected) != []


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(38, 0)])
def test_accounts_stay_numbers_beside_devices_that_are_text(run, kind):
    accounts = pa.array([9, 10, 2**62 + 1]).cast(kind)
    write_deltalake("logins", pa.table({"account": accounts, "device": ["a", "a", "b"]}))
    write_deltalake("payments", pa.table({"account": accounts, "card": [1, 2, 2]}))
    run(fraud_rings, "logins", "payments")
    found = DeltaTable("out/rings").to_pyarrow_dataset().to_table().sort_by("account")
    assert found["account"].combine_chunks() == accounts
    assert found["ring"].to_pylist() == [9, 9, 9]
