"""Decimal, UUID and binary ids after loading.

Each graph has a twin whose ids are the small integers 0 to 7, in the same order.
"""

import operator
import re
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

import dask.dataframe as dd
import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import bsp_dask as bsp
from bsp_dask.cli import main

EDGES = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (5, 6)]  # a program adds vertex 7
NUMBERS = [-(10**30), -1, 0, 9, 10, 2**64, 10**36, 10**37]
KINDS = {
    "decimal": (pa.decimal128(38, 0), [*map(Decimal, NUMBERS)]),
    "uuid": (pa.uuid(), [UUID(int=(n << 125) + 256 * (7 - n)) for n in range(8)]),
    "binary": (pa.large_binary(), [b"\0", b"\0\0", b"=1", b"a", b"a\0", b"\x80", b"\xfe", b"\xff"]),
}


@dataclass
class Case:
    ids: list
    type: pa.DataType
    file: str
    graph: bsp.Graph

    def numbered(self, value):
        """A value, or a frame as a dict, with the twin's ids in place of this graph's."""
        if isinstance(value, dd.DataFrame):
            value = value.compute().astype(object).to_dict("index")
        if isinstance(value, dict):
            return {self.numbered(key): self.numbered(item) for key, item in value.items()}
        if isinstance(value, list | tuple | np.ndarray):
            return [*map(self.numbered, value)]
        if self.type == pa.uuid() and isinstance(value, str) and len(value) == 36:  # in a list
            value = UUID(value)
        if type(value) is type(self.ids[0]) and self.type != pa.int64():
            return self.ids.index(value)
        return None if pd.isna(value) else value

    def edges(self, graph):
        return sorted(map(tuple, self.numbered(graph.edges.compute()[["src", "dst"]].to_numpy())))

    def text(self, number):
        id = self.ids[number]
        return id.hex() if isinstance(id, bytes) else str(id)

    def alias(self, number):
        """The other way to name an id."""
        id = self.ids[number]
        return {Decimal: int, UUID: str, bytes: bytes}[type(id)](id)


def make(type, ids, folder):
    file = str(folder / "edges.parquet")
    src, dst = (pa.array([ids[n] for n in ends], type) for ends in zip(*EDGES))
    pq.write_table(pa.table({"src": src, "dst": dst}), file)
    return Case(ids, type, file, bsp.read_graph(file, npartitions=2))


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    return make(*KINDS[request.param], tmp_path_factory.mktemp("ids"))


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return make(pa.int64(), [*range(8)], tmp_path_factory.mktemp("twin"))


@pytest.mark.parametrize(
    "algorithm",
    [
        bsp.connected_components,
        bsp.strongly_connected_components,
        bsp.semi_clustering,
        bsp.betweenness,
        bsp.similarity,
        bsp.random_walks,
    ],
)
def test_results_equal_those_with_integer_ids(case, twin, algorithm):
    assert case.numbered(algorithm(case.graph)) == twin.numbered(algorithm(twin.graph))


@pytest.mark.parametrize("algorithm", [bsp.louvain, bsp.label_propagation])
def test_communities_have_the_modularity_that_networkx_gives(case, algorithm):
    found = algorithm(case.graph)
    groups = found.compute().groupby("community").groups.values()
    expected = nx.community.modularity(case.graph.to_networkx().to_undirected(), map(set, groups))
    assert bsp.modularity(case.graph, found) == pytest.approx(expected)


def test_patterns_and_cycles_have_ids(case):
    where = [("a.id", "==", case.alias(2)), "a.id != e.dst"]
    found = bsp.find(case.graph, "(a)-[e]->(b)", where=where).compute()
    assert sorted(case.numbered(found["b.id"].to_numpy())) == sorted(
        dst for src, dst in EDGES if src == 2 != dst
    )
    cycles = bsp.cycles(case.graph, max_length=7).compute()["cycle"]
    expected = nx.simple_cycles(nx.DiGraph(EDGES))
    assert sorted(map(sorted, case.numbered([*cycles]))) == sorted(map(sorted, expected))


def test_partners_are_ids(case):
    pairs = case.graph.filter_vertices(lambda v: np.array([id in case.ids[3:] for id in v.index]))
    partners = case.numbered(bsp.bipartite_matching(pairs))
    assert {id: row["partner"] for id, row in partners.items()} == {3: 4, 4: 3, 5: 6, 6: 5}


def test_ids_can_be_named_in_either_way(case):
    routes = bsp.shortest_paths(case.graph, source=[case.alias(1), case.ids[1]])
    assert bsp.path(routes, case.alias(4)) == case.ids[1:5]
    assert bsp.path(routes.compute(), case.ids[6]) == []
    table = bsp.distances(case.graph, sources=case.alias(1), targets=[case.alias(4), case.ids[6]])
    assert [*case.numbered(table).values()] == [{"source": 1, "target": 4, "distance": 3}]
    ranks = bsp.pagerank(case.graph, damping=0, personalization={case.alias(2): 3, case.ids[5]: 1})
    assert ranks.compute()["pagerank"].tolist() == [0, 0, 0.75, 0, 0, 0.25, 0]
    assert case.edges(case.graph.neighborhood(case.alias(4))) == [(3, 4)]
    with pytest.raises(bsp.Error, match="Check the id"):
        bsp.bfs(case.graph, source=case.alias(7))
    with pytest.raises(bsp.Error, match=r"Its ids are (decimals|UUIDs|bytes)"):
        bsp.bfs(case.graph, source="x")


def test_derived_graphs(case):
    graph = case.graph
    assert case.edges(graph.reverse()) == sorted((b, a) for a, b in EDGES)
    assert case.edges(graph.to_undirected().simple()) == sorted(tuple(sorted(e)) for e in EDGES)
    assert case.edges(graph.filter_edges("src > dst")) == [(2, 0)]
    assert case.edges(graph.filter_edges(f"src == {case.alias(3)!r}")) == [(3, 4)]
    assert case.edges(graph.filter_vertices(f"id >= {case.alias(4)!r}")) == [(5, 6)]
    groups = graph.with_columns(bsp.strongly_connected_components(graph)).contract("component")
    assert case.edges(groups) == [(0, 0), (0, 3), (3, 4), (5, 6)]
    assert groups.vertices.compute()["size"].tolist() == [3, 1, 1, 1, 1]
    assert case.edges(bsp.Graph.from_networkx(graph.to_networkx())) == sorted(EDGES)


def test_columns_attach_by_either_name_of_an_id(case):
    for ids in (case.ids[1:3], [case.alias(1), case.alias(2)]):
        graph = case.graph.with_columns(pd.DataFrame({"id": ids, "age": [30, 40]}))
        assert graph.vertices.compute()["age"].dropna().to_dict() == dict(
            zip(case.ids[1:], [30, 40])
        )
    with pytest.raises(bsp.Error, match="graph's ids are"):
        case.graph.with_columns(pd.DataFrame({"id": ["x"], "age": [1]}))


def test_frames_merge_and_group(case):
    result, edges = bsp.connected_components(case.graph), pd.read_parquet(case.file)
    assert len(edges.merge(result.compute(), left_on="src", right_on="id")) == len(EDGES)
    for lazy in (case.graph.edges, dd.read_parquet(case.file)):
        if lazy["src"].dtype == result.index.dtype:
            assert len(lazy.merge(result, left_on="src", right_on="id").compute()) == len(EDGES)
    assert case.numbered(result.groupby("component").size().compute().to_dict()) == {0: 5, 5: 2}
    assert case.numbered(result.loc[case.ids[6]]) == {6: {"component": 5}}
    assert [*case.numbered(bsp.degrees(case.graph).nlargest(1, "degree"))] == [2]


def test_a_written_result_joins_its_input_without_a_cast(case, tmp_path):
    out = tmp_path / "out.parquet"
    bsp.write(bsp.bfs(case.graph, source=case.ids[3]), out)  # one partition has no predecessor
    assert pq.read_schema(out).field("id").type == case.type
    assert pq.read_schema(out).field("predecessor").type == case.type
    join = f"FROM '{out}' JOIN '{case.file}' ON id = dst AND predecessor = src"
    assert duckdb.sql(f"SELECT depth {join}").fetchall() == [(1,)]
    back, edges = pd.read_parquet(out), pd.read_parquet(case.file)
    assert len(edges.merge(back, left_on="src", right_on="id")) == len(EDGES)
    assert bsp.path(back, case.ids[4]) == case.ids[3:5]


def test_csv_has_ids_as_they_are_typed(case, tmp_path):
    bsp.write(bsp.bfs(case.graph, source=case.ids[3]), tmp_path / "out.csv")
    rows = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert rows["id"].tolist() == [*map(case.text, range(7))]
    assert rows["predecessor"].dropna().to_dict() == {4: case.text(3)}
    bsp.write(bsp.semi_clustering(case.graph), tmp_path / "lists.csv")
    assert case.text(5) in pd.read_csv(tmp_path / "lists.csv")["clusters"][6]


AGGREGATES = {
    "least": bsp.Min(bsp.Key, sticky=True),
    "most": bsp.Max(step="int64", at=bsp.Key),
    "all": bsp.Reducer(lambda a, b: sorted({*a, *b}), [], bsp.List(bsp.Key)),
}


@dataclass
class Rewire(bsp.VertexProgram):
    """Adds the vertex `new`, links all to it and mails it, then removes the vertex `old`."""

    new: bsp.Id
    old: bsp.Id

    state = {"heard": bsp.List(bsp.Key), "first": bsp.Key}

    @bsp.phase(sends=bsp.Group(bsp.Key), aggregates=AGGREGATES)
    def compute(self, vertex, messages):
        vertex["heard"] += messages
        vertex.aggregate(least=vertex.id, most={"step": 0, "at": vertex.id}, all=[vertex.id])
        if vertex.superstep == 0:
            vertex.add_vertex(self.new, first=vertex.id)
            vertex.add_edge(self.new, vertex.id)
            vertex.send(self.new, vertex.id)
            for edge in vertex.edges:
                vertex.remove_edge(edge.src, edge.dst)
        elif vertex.superstep == 1:
            vertex.remove_vertex(self.old)
            vertex.send_to_neighbors(vertex.id)
        else:
            vertex.vote_to_halt()

    def resolve_vertex(self, id, candidates):
        return max(candidates, key=operator.itemgetter("first"))


@dataclass
class Greet(bsp.Program):
    host: bsp.Id

    state = {"guest": bsp.Key, "is_host": False}

    @bsp.phase(sends=bsp.Max(bsp.Key))
    def greet(self, v, guest):
        v["guest"], v["is_host"] = guest, v.ids == self.host
        if v.superstep == 0:
            v.send(v.keys, ids=self.host)
            v.send(v.keys[v.edges().owner], ids=v.edges().ids)
            assert (v.find(self.host) >= 0).sum() == v["is_host"].sum()
        v.vote_to_halt()


def test_a_vectorised_program_sends_to_ids(case):
    last = bsp.testing.check_partitions(case.graph, Greet(case.ids[4]), [1, 3])
    rows = case.numbered(last.vertices)
    assert [row["guest"] for row in rows.values()] == [2, 0, 1, 2, 6, None, 5]
    assert [id for id, row in rows.items() if row["is_host"]] == [4]


def test_a_program_that_mutates_resumes_on_other_partitions(case, tmp_path):
    program = Rewire(case.alias(7), case.ids[0])
    first, second = (bsp.read_graph(case.file, directed=False, npartitions=n) for n in (2, 3))
    with pytest.raises(bsp.NotConverged):
        bsp.run(first, program, checkpoint=tmp_path, max_supersteps=1)
    saved = bsp.snapshots(tmp_path)[-1]
    assert case.numbered(saved.aggregates)["all"] == [*range(7)]
    assert case.numbered(saved.vertices.loc[case.ids[7]])[7]["first"] == 6
    last = bsp.run(second, program, checkpoint=tmp_path, resume=True, report=tmp_path / "run.html")
    assert case.edges(last.graph) == [(n, 7) for n in range(1, 7)]
    assert case.numbered(last.vertices)[3]["heard"] == [7]
    expected = {"least": 0, "most": {"step": 0, "at": 7}, "all": [*range(1, 8)]}
    assert case.numbered(last.aggregates) == expected


def test_a_fork_edits_references(case, tmp_path):
    program = Greet(case.ids[5])
    step = next(bsp.steps(case.graph, program))
    fork = step.with_vertices(pd.DataFrame({"id": case.ids[:2], "guest": [case.ids[6], None]}))
    assert [row["guest"] for row in case.numbered(fork.vertices).values()][:2] == [6, None]
    last = bsp.resume(fork, program, checkpoint=tmp_path)
    assert case.numbered(last.vertices)[5]["guest"] == 6


@pytest.mark.parametrize("case", ["uuid"], indirect=True)
def test_workers_pass_ids_to_each_other(case, client):
    routes = bsp.bfs(bsp.read_graph(case.file, npartitions=2), source=case.ids[2])
    assert case.numbered(routes)[4] == {"depth": 2, "predecessor": 3}


def test_the_command_line_takes_and_shows_ids(case):
    def words(name, *flags):
        result = CliRunner().invoke(main, ["run", name, case.file, *flags], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return " ".join(result.stdout.split())

    text = case.text
    route = words("bfs", f"--source={text(2)}", f"--target={text(4)}")
    assert f"to {text(4)} has 2 edges: id depth {text(2)} 0 {text(3)} 1 {text(4)} 2" in route
    assert f"{text(0)} 5 {text(5)} 2" in words("connected-components")
    ranks = words("pagerank", "--damping=0", f"--personalization={text(6)}=1")
    assert re.search(f"pagerank {text(6)} 1 ", ranks)


def test_integers_name_narrow_decimals(tmp_path):
    case = make(pa.decimal128(2, 0), [*map(Decimal, range(8))], tmp_path)
    graph = case.graph.with_columns(pd.DataFrame({"id": [1], "age": [30]}))
    assert graph.vertices.compute()["age"].dropna().to_dict() == {1: 30}
    assert bsp.run(graph, Greet(np.int64(4))).vertices.compute()["guest"][4] == 6
    with pytest.raises(bsp.Error, match="source 100 is not in the graph"):
        bsp.bfs(graph, source=100)


def test_a_whole_float_names_an_integer_unless_it_may_be_rounded():
    graph = bsp.Graph(pd.DataFrame({"src": [1], "dst": [2**53]}))
    assert bsp.path(bsp.bfs(graph, source=1.0), 2**53) == [1, 2**53]
    with pytest.raises(bsp.Error, match="Its ids are integers"):
        bsp.bfs(graph, source=2.0**53)


@pytest.mark.parametrize("case", ["uuid"], indirect=True)
def test_lists_have_uuids_as_text_which_pandas_can_print_and_read(case, tmp_path):
    result = bsp.semi_clustering(case.graph)
    assert "members" in repr(result.compute().explode("clusters"))
    bsp.write(result, tmp_path / "out.parquet")
    best = pd.read_parquet(tmp_path / "out.parquet")["clusters"][6][0]
    assert [*best["members"]] == [case.text(5), case.text(6)]
