import inspect
from importlib.metadata import version
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import bsp_dask as bsp
from bsp_dask.cli.jobs import library
from tests.cli.support import DATA, column, rows


def test_results_go_to_stdout_and_all_else_to_stderr(cli):
    result = cli("run pagerank pair.csv -o ranks")
    assert rows(result.stdout)[1:] == [["id", "pagerank"], ["2", "0.649123"], ["1", "0.350877"]]
    for told in ("'src' and 'dst', no weights", "2 vertices", "1 directed edge", "superstep 0"):
        assert told in result.stderr
    assert "Wrote 2 rows" in result.stderr
    assert column("ranks", "pagerank") == pytest.approx({1: 0.350877, 2: 0.649123}, abs=1e-6)
    quiet = cli("run pagerank pair.csv --quiet")
    assert (quiet.stdout, quiet.stderr) == (result.stdout, "")


@pytest.mark.parametrize("where", ["", "--workers 2"])
@pytest.mark.parametrize(
    ("job", "answer"),
    [
        ("pagerank", "Highest: id pagerank 585 0.000140104 "),
        ("connected-components", "12 components. Largest: component vertices 1 62561 "),
        (
            "shortest-paths --source 6",
            "60,826 of 62,586 vertices, whose distances sum to 25,821,917",
        ),
    ],
)
def test_the_known_answers_for_gnutella(cli, shared, job, answer, where):
    printed = cli(f"run {job} {where}", shared / "parquet/gnutella31.parquet").stdout
    assert answer in " ".join(printed.split())


def test_weights_can_be_ignored(cli, shared):
    printed = cli("run pagerank --unweighted", shared / "parquet/gnutella31.parquet").stdout
    assert rows(printed)[2] == ["585", "0.000128602"]


def test_the_algorithms_are_the_functions_from_a_graph_to_a_frame(cli):
    listed = cli("run --help").stdout
    assert {"pagerank", "shortest-paths", "louvain"} <= library().keys()
    assert not {"path", "modularity"} & library().keys()
    assert all(f"  {name}  " in listed for name in library())


REQUIRED = {"source": 1, "labels": "old.csv", "thresholds": 0.5, "unique": "entity"}
REQUIRED |= {"sources": 1, "column": "entity"}
REQUIRED |= {"pattern": "(a)-[e]->(b)", "max_length": 3}


@pytest.mark.parametrize("name", library())
def test_every_algorithm_writes_what_its_function_returns(cli, name):
    two_sided = name in ("bipartite-matching", "similarity", "topological-levels")
    edges = "1,2 3,2 3,4 5,6" if two_sided else "1,2 2,3 3,1 3,4 5,6"
    Path("edges.csv").write_text("src,dst,weight\n" + "".join(f"{e},2\n" for e in edges.split()))
    Path("old.csv").write_text("id,entity\n1,1\n2,1\n3,2\n4,2\n5,3\n6,3\n")
    Path("new.csv").write_text("id,entity\n1,1\n2,1\n3,1\n7,4\n")
    job = library()[name]
    parameters = [*inspect.signature(job.definition).parameters.values()][job.skipped :]
    needed = {
        p.name: REQUIRED[p.name] for p in parameters if p.default is p.empty and p.name != "options"
    }
    inputs = ["old.csv", "new.csv"][: len(job.tables)]
    words = inputs or ["edges.csv --vertices old.csv --partitions 2"]
    flags = [f"--{job.flag_names.get(p, p.replace('_', '-'))} {x}" for p, x in needed.items()]
    result = cli(f"run {name} -o out {' '.join(words + flags)}")
    inputs = inputs or [bsp.read_graph("edges.csv", vertices="old.csv", npartitions=2)]
    bsp.write(job.definition(*inputs, **needed), "expected")
    pd.testing.assert_frame_equal(pd.read_parquet("out"), pd.read_parquet("expected"))
    assert len(rows(result.stdout)) > 2


def test_a_pattern_has_conditions_of_its_own(cli):
    Path("calls.csv").write_text("src,dst,to,via\n1,2,e.via,x\n2,3,y,y\n3,4,z,z\n")
    find = "run find calls.csv --column all --pattern ()-[e]->(b) --where dst<4 --match-where"
    for name, value, expected in [("column", "e.via", [3]), ("text", "\"'e.via'\"", [2])]:
        cli(f"{find} e.to=={value} -o {name}")
        assert pd.read_parquet(name)["b.id"].tolist() == expected


def test_help_comes_from_the_signature_and_the_docstring(cli):
    text = " ".join(cli("run pagerank --help").stdout.split())
    assert "--damping FLOAT The probability of following an edge" in text
    assert "[default: 0.85]" in text
    assert "--target" not in text
    assert "--max-depth" in cli("run bfs -h").stdout


def test_the_version(cli):
    assert cli("--version").stdout == f"bsp-dask {version('bsp-dask')}\n"


def test_parameters_reach_the_algorithm(cli):
    cli("run pagerank pair.csv --iterations 1 -o one")
    assert column("one", "pagerank") == pytest.approx({1: 0.2875, 2: 0.7125})
    cli("run pagerank pair.csv --damping 0 -o flat")
    assert column("flat", "pagerank") == {1: 0.5, 2: 0.5}


def test_an_id_is_read_as_the_graph_has_them(cli, refused):
    cli("run bfs pair.csv --source 2 -o integer")
    assert column("integer", "depth")[2] == 0
    assert "'002' is not in the graph" in refused("run bfs pair.csv --source 002")
    Path("text.csv").write_text("src,dst\n007,7\n7,8\n")
    cli("run bfs text.csv --source 007 -o text")
    assert column("text", "depth") == {"007": 0, "7": 1, "8": 2}
    Path("wide.csv").write_text(f"src,dst\n{2**64 - 1},1\n{2**64 - 2},2\n")
    route = cli(f"run bfs wide.csv --source {2**64 - 1} --target 1").stdout
    assert rows(route)[-2:] == [[str(2**64 - 1), "0"], ["1", "1"]]


def test_ids_may_hold_commas_and_equals_signs(cli):
    edges = [("a,b", "q?x=1"), ("q?x=1", "-c"), ("-c", "a,b"), ("d", "-c")]
    pd.DataFrame(edges, columns=["src", "dst"]).to_parquet("edges.parquet")
    cli("run bfs edges.parquet --source a,b --source -c -o depths")
    assert column("depths", "depth")["q?x=1"] == 1
    cli("run pagerank edges.parquet --personalization q?x=1=3 --personalization a,b=1 -o ranks")
    jumps = {"q?x=1": 3, "a,b": 1}
    expected = nx.pagerank(nx.DiGraph(edges), personalization=jumps, tol=1e-12, max_iter=1000)
    assert column("ranks", "pagerank") == pytest.approx(expected, abs=1e-8)


def test_a_target_prints_its_route(cli):
    roads = DATA / "roads.parquet"
    line = "run shortest-paths --undirected --weight km --source 0 --target 207 --partitions 3"
    printed = rows(cli(line, roads).stdout.partition("The route to 207")[2])[2:]
    graph = nx.from_pandas_edgelist(pd.read_parquet(roads), "src", "dst", "km")
    length, route = nx.single_source_dijkstra(graph, 0, 207, weight="km")
    assert [int(id) for id, _ in printed] == route
    assert float(printed[-1][1]) == pytest.approx(length)
    assert "No route leads to 1." in cli("run bfs pair.csv --source 2 --target 1").stdout


def test_the_refusal_of_a_built_in_does_not_name_its_phase(refused):
    Path("ring.csv").write_text("src,dst\n1,2\n2,1\n")
    message = refused("run topological-levels ring.csv --quiet")
    assert "cycle" in message
    assert "superstep" not in message


def test_an_unknown_target_is_refused_before_computing(refused):
    message = refused("run shortest-paths pair.csv --source 1 --target 9")
    assert "target 9 is not in the graph" in message
    assert "superstep" not in message


def test_every_reading_flag_reaches_the_reader(cli):
    text = "é|b|1,5|9\nb|é|2,5|9\nb|c|4,0|9\nc|d|1,0|1\nc|d|1,0|10\n"
    Path("odd.txt").write_bytes(text.encode("cp1252"))
    Path("all.csv").write_text("id\né\nb\nc\nd\nz\n", "cp1252")
    cli(
        "run shortest-paths odd.txt --source c -o out --src 0 --dst 1 --weight 2 --no-header "
        "--separator '|' --decimal , --encoding cp1252 --undirected --duplicates sum "
        "--where '3>5' --where '3<10' --vertices all.csv --partitions 2"
    )
    far = float("inf")
    assert column("out", "distance") == {"b": 4, "c": 0, "d": far, "z": far, "é": 8}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pagerank absent.csv", "no such file"),
        ("pagerank pair.csv --src from", "no column 'from'"),
        ("pagerank null.parquet", "'src'"),
        ("pagerank negative.csv", "the weight -1"),
        ("pagerank negative.csv --weight weight --unweighted", "only one"),
        ("pagerank pair.csv --damping 2", "between 0 and 1"),
        ("pagerank pair.csv --damping high", "not a valid float"),
        ("pagerank pair.csv --personalization 1", "ID=FLOAT"),
        ("pagerank pair.csv --personalization 1=1 --personalization 1=2", "twice"),
        ("pagerank pair.csv --max-supersteps 2", "after 2 supersteps"),
        ("pagerank pair.csv --resume", "--checkpoint"),
        ("pagerank pair.csv --partitions 0", "--partitions"),
        ("pagerank pair.csv --storage-option anon", "KEY=VALUE"),
        ("pagerank pair.csv --workers 1 --scheduler nonsense://x", "only one"),
        ("pagerank pair.csv --scheduler ''", "empty"),
        ("pagerank pair.csv --scheduler nonsense://x", "Cannot reach"),
        ("shortest-paths pair.csv", "--source"),
        ("shortest_paths pair.csv --source 9", "source 9 is not in the graph"),
        ("page-rank pair.csv", "pagerank"),
        ("pair.csv", "no algorithm 'pair.csv'"),
    ],
)
def test_a_mistake_gets_one_message(refused, line, cause):
    pd.DataFrame({"src": [1, None], "dst": 2}, dtype="Int64").to_parquet("null.parquet")
    Path("negative.csv").write_text("src,dst,weight\n1,2,-1\n")
    assert cause in refused(f"run {line}")
