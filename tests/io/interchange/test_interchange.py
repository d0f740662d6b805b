"""The exchange formats, as NetworkX, igraph, pandas, Polars and DuckDB write them."""

import gzip
import json
import sys
from pathlib import Path

import duckdb
import igraph
import networkx as nx
import pandas as pd
import polars as pl
import pytest

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from bsp_dask.io.interchange.document import MAX_BYTES
from tests.io.graphs import edges, ids, read, save

ROWS = [(1, 2, 0.5), (2, 3, 1e-05), (3, 1, 4.0)]
TABLE = pd.DataFrame(ROWS, columns=["src", "dst", "weight"]).assign(kind=["a", "b", "a"])
GRAPHML = '<graphml>{}<graph edgedefault="{}"><node id="1"/><node id="2"/>{}</graph></graphml>'
EDGE = '<edge source="1" target="2"/>'


def write_node_link(graph, path):
    Path(path).write_text(json.dumps(nx.node_link_data(graph), indent=1), encoding="utf-8")


NETWORKX = [nx.write_graphml, nx.write_gexf, nx.write_gml, nx.write_pajek, write_node_link]
TABLES = {
    "pandas.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "polars.jsonl": lambda table, path: pl.DataFrame(table.to_dict("list")).write_ndjson(path),
    "duckdb.json.gz": lambda table, path: duckdb.from_df(table).query("t", f"copy t to '{path}'"),
    "pandas.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
}


def column(graph, name):
    return graph.vertices.compute().sort_index()[name].tolist()


@pytest.mark.parametrize("write", NETWORKX)
def test_a_graph_from_networkx_keeps_all_it_has(tmp_path, write):
    twin = nx.MultiDiGraph()
    twin.add_nodes_from((n, {"town": f"Zoë's {n}"}) for n in range(1, 5))
    twin.add_weighted_edges_from([*ROWS, (1, 2, 7.0)], kind="a b")
    twin.add_edge(2, 1, weight=9.0, kind="c")
    write(twin, tmp_path / "graph")
    packed = save(tmp_path, gzip.compress((tmp_path / "graph").read_bytes()), "graph.gz")
    graph = read_graph(packed, columns="kind", filters="kind!=c")
    shift = write is nx.write_gml  # it numbers the vertices from 0
    assert edges(graph) == sorted((a - shift, b - shift, w) for a, b, w in [*ROWS, (1, 2, 7.0)])
    assert column(graph, "town") == [f"Zoë's {n}" for n in range(1, 5)]
    assert graph.directed
    assert set(graph.edges.compute()["kind"]) == {"a b"}


@pytest.mark.parametrize("write", NETWORKX)
def test_parallel_undirected_weights_need_a_rule(tmp_path, write):
    write(nx.MultiGraph([(1, 2, {"weight": 2.0}), (2, 1, {"weight": 3.0})]), tmp_path / "graph")
    with pytest.raises(Error, match="duplicates"):
        read_graph(tmp_path / "graph")
    graph = read_graph(tmp_path / "graph", duplicates="sum")
    assert not graph.directed
    assert [edge[2] for edge in edges(graph)] == [5.0]


@pytest.mark.parametrize("format", ["graphml", "gml", "pajek"])
def test_a_graph_from_igraph_keeps_vertices_of_one_label_apart(tmp_path, format):
    twin = igraph.Graph(4, [(0, 1), (0, 1), (1, 2)], directed=True)
    twin.es["weight"] = [1e-05, 2, 1e20]
    twin.vs["name" if format == "pajek" else "label"] = ["a", "a", "b c", "d"]
    twin.write(str(tmp_path / "graph"), format)
    graph = read_graph(tmp_path / "graph")
    a, b, c, _ = ids(graph)
    assert edges(graph) == [(a, b, 1e-05), (a, b, 2), (b, c, 1e20)]
    assert column(graph, "label") == ["a", "a", "b c", "d"]


def test_a_two_mode_network_says_the_mode_of_each_vertex(tmp_path):
    igraph.Graph.Bipartite([0, 0, 1], [(0, 2), (1, 2)]).write_pajek(str(tmp_path / "graph"))
    graph = read_graph(tmp_path / "graph")
    assert (edges(graph), column(graph, "mode")) == ([(1, 3), (2, 3)], [1, 1, 2])


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("*Vertices 3\n*Arcs\n% note\n1 2 3\n2 3 c Red\n*Edges\n", {}, [(1, 2, 3), (2, 3, 1)]),
        ("*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n", {"directed": False}, [(1, 2), (2, 3)]),
        ("*Vertices 2\n*Edges\n1 2\n2 1\n", {}, [(1, 2, 2)]),
        ("*Vertices 2\n*Edges\n1 2\n", {"directed": True}, [(1, 2), (2, 1)]),
        ("*Vertices 2\n*Arcs\n1 2 5\n", {"src": "target", "weight": False}, [(2, 1)]),
        ("graph [ node [ id 1 ] edge [ source 1 target 1 value 3 ] ]", {}, [(1, 1, 3)]),
        ('{"nodes": [{}, {}], "links": [{"source": 1, "target": 0, "value": 2}]}', {}, [(1, 0, 2)]),
        (
            GRAPHML.format(
                '<key id="w" attr.name="weight" attr.type="int"><default>3</default></key>'
                '<key id="x" for="edge" attr.name="from" attr.type="int"/>',
                "undirected",
                '<edge source="2" target="1" directed="true"><data key="x">NA</data></edge>',
            ).encode("utf-16"),
            {},
            [(2, 1, 3)],
        ),
        (
            '{"src": "007", "dst": "7", "x": 1}\n{"src": "7", "dst": 8, "x": []}',
            {},
            [("007", "7"), ("7", "8")],
        ),
        (
            '<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed"><attributes '
            'class="edge"><attribute id="0" title="key" type="liststring"/></attributes><nodes>'
            '<node id="a"/><node id="b"/></nodes><edges><edge id="0" source="a" target="b" '
            'weight="2"><attvalues><attvalue for="0" value="[x]"/></attvalues></edge>'
            '<edge id="0" source="a" target="b" type="mutual"/></edges></graph></gexf>',
            {"columns": "key"},
            [("a", "b", 1), ("a", "b", 2), ("b", "a", 1)],
        ),
        ('{"src": "2020-01-01", "dst": "2020-01-02"}\n', {}, [("2020-01-01", "2020-01-02")]),
        ('{"src": "a[1]", "dst": "b", "tags": [{"x": 1}]}\n', {}, [("a[1]", "b")]),
        ('{"directed": true, "nodes": [{}], "edges": [{"source": 0, "target": 0}]}', {}, [(0, 0)]),
        ('{"src": 18446744073709551615, "dst": "1"}\n', {}, [(2**64 - 1, 1)]),
    ],
)
def test_what_a_file_says_is_honoured(tmp_path, content, options, expected):
    assert edges(read(tmp_path, content, "graph", **options)) == expected


@pytest.mark.parametrize("name", ["weight", "Weight", "value"])
def test_a_null_weight_stays_missing_and_one_that_is_left_out_is_1(tmp_path, name):
    twin = nx.DiGraph([(1, 2, {name: None}), (2, 3, {name: 5}), (3, 4, {})])
    write_node_link(twin, tmp_path / "graph")
    unknown, *known = edges(read_graph(tmp_path / "graph"))
    assert pd.isna(unknown[2])
    assert known == [(2, 3, 5), (3, 4, 1)]


DOCTYPE = '<!DOCTYPE graphml [<!ENTITY a "b">]>' + GRAPHML.format("", "directed", EDGE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *((DOCTYPE.encode(each), "DOCTYPE") for each in ("utf-8", "utf-16", "utf-16-be")),
        ('<!DOCTYPE gexf SYSTEM "a.dtd"><gexf><graph/></gexf>', "DOCTYPE"),
        (GRAPHML.format("<graph/>", "directed", EDGE), "2 graphs"),
        (GRAPHML.format("", "directed", '<edge source="1"/>'), "edge number 1 lacks"),
        (GRAPHML.format("", "directed", EDGE.replace("2", "3")), "lists 2 vertices"),
        (GRAPHML.format("", "directed", "<hyperedge/>"), "hyperedges"),
        (GRAPHML.format("", "directed", EDGE)[:-5], "line 1"),
        (GRAPHML.format("", "directed", EDGE + EDGE.replace("/", ' directed="false"/')), "both"),
        ("graph [ ] graph [ ]", "more than one graph"),
        ("*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n", "both directed and undirected"),
        ("*Vertices 3\n*Arcslist\n1 2 3\n", "line 2 begins"),
        ("*Vertices 3\n*Arcs\n1 2 1,5\n", "line 3 is no edge"),
        ("*Vertices 3\n*Arcs\n1 4\n", "lists 3 vertices"),
        ("*Vertices 99999999999\n", "the limit"),
        ('*Vertices 1\n1 "Zoë"\n'.encode("cp1252"), "encoding="),
        ('{"src": 1, "dst": 2}\n{"src": 1, "ds', "line 2"),
        ('{"src": 1, "dst": 2}\n{"src": 1, "dst": 2, "weight": 3}', "no weight in 1 of"),
        ('{"src": [1], "dst": 2}\n{"src": [1], "dst": 2}', "list.* in 'src'"),
        (b"PK\x03\x04 cut short", "as a workbook"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, content, message):
    with pytest.raises(Error, match=f"input.*{message}"):
        read(tmp_path, content, "input")


@pytest.mark.parametrize("name", TABLES)
def test_a_table_serves_for_edges_and_for_vertices(tmp_path, name):
    TABLES[name](TABLE, tmp_path / name)
    TABLES[name](pd.DataFrame({"id": [1, 2, 3, 4], "age": [5, 6, 7, 8]}), tmp_path / f"v-{name}")
    graph = read_graph(tmp_path / name, vertices=tmp_path / f"v-{name}", filters="kind==a")
    assert (edges(graph), column(graph, "age")) == ([ROWS[0], ROWS[2]], [5, 6, 7, 8])


@pytest.mark.parametrize("name", ["pandas.jsonl", "pandas.xlsx"])
def test_a_table_gives_typed_ids(tmp_path, name):
    TABLES[name](TABLE[:1].assign(other="b"), tmp_path / name)
    TABLES[name](pd.DataFrame({"set": ["a", "b", "b"], "n": [1, 1, 2]}), tmp_path / f"v-{name}")
    pairs = {"src": ("kind", "src"), "dst": ("other", "dst"), "id": ("set", "n")}
    graph = read_graph(tmp_path / name, vertices=tmp_path / f"v-{name}", **pairs)
    assert (edges(graph), ids(graph)) == ([("a:1", "b:2", 0.5)], ["a:1", "b:1", "b:2"])


def test_a_folder_of_json_lines_is_one_table_but_mixes_with_no_other_format(tmp_path):
    save(tmp_path, '{"src": 1, "dst": 2}\n', "day=1/a.json")
    save(tmp_path, '{"dst": "x", "src": 2}\n', "day=2/a.json")
    save(tmp_path, gzip.compress(b""), "day=1/0.json.gz")
    assert edges(read_graph(tmp_path, filters="day<2")) == [("1", "2")]
    save(tmp_path, "src,dst\n1,2\n", "day=0/a.csv")
    with pytest.raises(Error, match="no single table"):
        read_graph(tmp_path)


def test_two_sheets_must_be_the_edges_and_the_vertices(tmp_path):
    for name in ("Nodes", "More"):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            pd.DataFrame({"Id": range(1, 5)}).to_excel(book, sheet_name=name, index=False)
            TABLE.to_excel(book, sheet_name="Edges", index=False)
    graph = read_graph(tmp_path / "Nodes.xlsx")
    assert (edges(graph), ids(graph)) == (ROWS, [1, 2, 3, 4])
    with pytest.raises(Error, match="2 sheets"):
        read_graph(tmp_path / "More.xlsx")


@pytest.mark.parametrize("bad", ["#N/A", 2**60 + 1, None])
def test_a_cell_that_is_no_id_is_refused_with_its_row(tmp_path, bad):
    TABLE.assign(dst=pd.Series([2, bad, 1], dtype=object)).to_excel(tmp_path / "a.xlsx")
    with pytest.raises(Error, match="sheet 'Sheet1', line 3"):
        read_graph(tmp_path / "a.xlsx")


def test_a_stray_cell_cannot_blow_up_a_sheet(tmp_path):
    TABLE.to_excel(tmp_path / "a.xlsx", startrow=100_000, startcol=1000)
    with pytest.raises(Error, match="over the limit"):
        read_graph(tmp_path / "a.xlsx")


@pytest.mark.parametrize("label", ["a\xa0b", '12"'])
def test_a_no_break_space_or_a_quote_belongs_to_a_label(tmp_path, label):
    assert column(read(tmp_path, f"*Vertices 1\n1 {label}\n*Arcs\n1 1"), "label") == [label]


def test_text_that_begins_like_gml_is_an_edge_list(tmp_path):
    text = f"version {' ' * 100_000}a\nb c\n"
    assert edges(read(tmp_path, text, header=False)) == [("b", "c"), ("version", "a")]


def test_the_size_limit_holds_after_decompression(tmp_path):
    packed = gzip.compress(b"<graphml>") + gzip.compress(b" " * (MAX_BYTES // 100)) * 101
    with pytest.raises(Error, match="over 100 MB"):
        read(tmp_path, packed, "graph.gz")


def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(Error, match=r"needs networkx.*extra `formats`.*pip install networkx"):
        read(tmp_path, "graph [ ]")
