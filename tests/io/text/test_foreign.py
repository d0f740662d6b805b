"""Other formats are refused by name, even with the options that make any table readable."""

import json
from functools import partial
from pathlib import Path

import igraph
import networkx as nx
import numpy as np
import pytest

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from tests.io.graphs import edges, read

GRAPH = nx.path_graph(4)
RING = igraph.Graph.Ring(4)
RING.vs["name"], RING.es["weight"] = list("abcd"), [1, 2, 3, 4]
TABLE = nx.to_pandas_edgelist(GRAPH)


def text(content):
    return lambda path: Path(path).write_text(content, encoding="utf-8")


WRITERS = [
    ("DOT", RING.write_dot),
    ("DOT", text("digraph G {\na -> b\n}\n")),
    ("LEDA", RING.write_leda),
    ("LGL", RING.write_lgl),
    ("graph6", partial(nx.write_sparse6, GRAPH)),
    ("a NetworkX adjacency list", partial(nx.write_adjlist, GRAPH)),
    ("a NetworkX adjacency list", partial(nx.write_multiline_adjlist, GRAPH)),
    ("JSON,", text(json.dumps(list(GRAPH.edges)))),
    ("JSON,", partial(TABLE.to_json, orient="records")),
    ("JSON,", text("[1, 2]\n[2, 3]\n")),
    ("Python's notation", text("(1, 2)\n(2, 3)\n")),
    ("HTML", TABLE.to_html),
    ("XML", partial(TABLE.to_xml, parser="etree")),
    ("METIS", text("% a ring\n3 3\n2 3\n1 3\n1 2\n")),
    ("METIS", text("3 2\n2\n1 3\n2\n")),
    ("UCINET DL", text("DL n=3\nformat = edgelist1\ndata:\n1 2\n")),
    ("GDF", text("nodedef>name,label\na,A\nedgedef>node1,node2\na,a\n")),
    ("TGF", text("1 a\n2 b\n#\n1 2\n")),
    ("an adjacency matrix", RING.write_adjacency),
    ("an adjacency matrix", partial(np.savetxt, X=nx.to_numpy_array(GRAPH))),
    ("an adjacency matrix", partial(np.savetxt, X=np.eye(300), fmt="%d", delimiter=",")),
    ("an adjacency matrix", nx.to_pandas_adjacency(GRAPH).to_csv),
    ("an adjacency matrix", partial(nx.to_pandas_adjacency(GRAPH).to_csv, index=False)),
    ("an adjacency matrix", text('"a","b"\n"a",0,1\n"b",1,0\n')),
]


@pytest.mark.parametrize(("name", "write"), WRITERS, ids=[name for name, _ in WRITERS])
def test_another_format_is_refused_by_name(tmp_path, name, write):
    write(str(tmp_path / "graph"))
    for header in (None, True, False):
        with pytest.raises(Error, match=f"looks like {name}"):
            read_graph(tmp_path / "graph", src=0, dst=1, header=header)


@pytest.mark.parametrize(
    "content",
    ["0 1\n1 0\n", "1 2 3\n2 3 1\n3 1 2\n", "graph theory\ndl n\n", "<a> <b>\n", "[[A]] [[B]]\n"],
)
def test_edges_that_resemble_another_format_are_read(tmp_path, content):
    found = edges(read(tmp_path, content, src=0, dst=1, header=False))
    assert [[str(a), str(b)] for a, b in found] == sorted(
        line.split()[:2] for line in content.splitlines()
    )
