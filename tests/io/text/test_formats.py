import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from igraph import Graph as IGraph

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from tests.io.graphs import edges, ids, read, save

MATRIX = "%%MatrixMarket matrix coordinate real symmetric\n% made up\n4 4 2\n2 1 .5\n3 3 2\n"


def test_a_symmetric_matrix_is_undirected_and_keeps_isolated_vertices(tmp_path):
    graph = read(tmp_path, MATRIX)
    assert (graph.directed, graph.num_edges, ids(graph)) == (False, 2, [1, 2, 3, 4])


def test_a_symmetric_matrix_read_as_directed_has_both_of_its_halves(tmp_path):
    assert edges(read(tmp_path, MATRIX, directed=True)) == [(1, 2, 0.5), (2, 1, 0.5), (3, 3, 2)]


def test_a_bipartite_konect_file_keeps_its_sides_apart(tmp_path):
    graph = read(tmp_path, "% bip unweighted\n% 3 2 3\n1 1\n1 2\n2 1\n")
    assert ids(graph) == ["left:1", "left:2", "right:1", "right:2", "right:3"]
    assert (graph.directed, graph.num_edges) == (False, 3)


def test_a_matrix_that_is_not_square_joins_rows_to_columns(tmp_path):
    scipy.io.mmwrite(tmp_path / "m.mtx", scipy.sparse.coo_array([[5, 0, 0], [7, 0, 0]]))
    graph = read_graph(tmp_path / "m.mtx")
    assert edges(graph) == [("row:1", "column:1", 5), ("row:2", "column:1", 7)]
    assert ids(graph) == ["column:1", "column:2", "column:3", "row:1", "row:2"]


@pytest.mark.parametrize(
    ("head", "types", "first", "second"),
    [
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 1", None, "row", "column"),
        ("% bip unweighted\n% 1 2 3", None, "left", "right"),
        ("% bip unweighted\n% 1 2 3", ("film", "user"), "user", "film"),
    ],
)
def test_each_side_keeps_its_type_when_the_ends_change_places(tmp_path, head, types, first, second):
    graph = read(tmp_path, f"{head}\n1 2\n", src=1, dst=0, types=types, directed=True)
    assert edges(graph) == [(f"{second}:2", f"{first}:1")]
    assert set(ids(graph)) == {f"{first}:1", f"{first}:2", *(f"{second}:{n}" for n in (1, 2, 3))}


def test_dimacs_has_comments_anywhere(tmp_path):
    graph = read(tmp_path, "c roads\np sp 4 2\nc x y z\na 1 2 5\nc\na 2 3 7\n")
    assert (graph.directed, edges(graph), ids(graph)) == (
        True,
        [(1, 2, 5), (2, 3, 7)],
        [1, 2, 3, 4],
    )


def test_konect_declares_direction_weights_and_vertices(tmp_path):
    graph = read(tmp_path, "% asym posweighted\n% 2 4 4\n1 2\t3 99\n2 3\t4 99\n")
    assert (graph.directed, edges(graph), ids(graph)) == (
        True,
        [(1, 2, 3), (2, 3, 4)],
        [1, 2, 3, 4],
    )
    assert not read(tmp_path, "% sym unweighted\n1 2 \n").directed


def test_snap_declares_direction(tmp_path):
    content = "# Undirected graph: x.txt\n# Nodes: 2 Edges: 1\n# FromNodeId\tToNodeId\n1\t2\n"
    assert not read(tmp_path, content).directed
    assert read(tmp_path, content, directed=True).directed


def test_graphalytics_brings_the_files_beside_it(tmp_path):
    save(tmp_path, "1\n2\n9\n", "g.v")
    graph = read(tmp_path, "1 2 0.5\n", "g.e")
    assert (graph.directed, edges(graph), ids(graph)) == (True, [(1, 2, 0.5)], [1, 2, 9])
    save(tmp_path, "graph.g.directed = false\n", "g.properties")
    assert not read(tmp_path, "1 2 0.5\n", "g.e").directed


@pytest.mark.parametrize(
    "properties",
    [
        "graph.g.directed: false",
        "graph.g.directed FALSE\r",
        "! graph.g.directed = true\n  graph.g.directed = \\\n  false",
        "graph.other.directed = true\ngraph.g.directed=false\ngraph.last.directed = true",
        "graph.x.directed = true\ngraph.y.edge-file = g.e\ngraph.y.directed = false",
        "directed = false",
    ],
)
def test_graphalytics_properties_follow_the_syntax_of_java(tmp_path, properties):
    save(tmp_path, properties, "g.properties")
    assert not read(tmp_path, "1\t2\n", "g.e").directed


def test_graphalytics_properties_name_the_columns(tmp_path):
    names = "g.directed=true\ng.edge-properties.names = day, km\ng.sssp.weight-property = km\n"
    save(tmp_path, names, "g.properties")
    assert edges(read(tmp_path, "1 2 7 0.5\n", "g.e")) == [(1, 2, 0.5)]


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ("graph.g.meta.edges = 3", "declares 3 edges, but has 1"),
        ("graph.g.directed = true\ngraph.g.meta.vertices = 3", "lists 2 vertices"),
        ("graph.g.directed = maybe", "'maybe' for graph.g.directed"),
    ],
)
def test_graphalytics_files_must_agree_with_their_properties(tmp_path, properties, message):
    save(tmp_path, "1\n2\n", "g.v")
    save(tmp_path, properties, "g.properties")
    with pytest.raises(Error, match=message):
        read(tmp_path, "1 2\n", "g.e")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("% sym positive\n1 2\n1 2\n2 3\n", {}, [(1, 2, 2), (2, 3, 1)]),
        ("% sym positive\n1 2 1 70\n2 1 1 80\n", {}, [(1, 2, 2)]),
        ("% sym positive\n1 2\n1 2\n", {"weight": False}, [(1, 2)]),
        ("% sym positive\n1 2\n1 2\n", {"duplicates": {}}, [(1, 2, 2)]),
        ("% asym positive\n1 2\n1 2\n", {}, [(1, 2), (1, 2)]),
        ("% asym positive\n1 2\n2 1\n", {"directed": False}, [(1, 2, 2)]),
        ("% sym multisigned\n1 2 -1\n1 2 -1\n", {}, [(1, 2, -2)]),
        ("% sym multiposweighted\n1 2 3\n1 2 3\n", {}, [(1, 2, 6)]),
        ("% sym multiweighted\n1 2 3\n1 2 5\n", {"duplicates": "max"}, [(1, 2, 5)]),
    ],
)
def test_konect_multigraphs_keep_their_repeats(tmp_path, content, options, expected):
    assert edges(read(tmp_path, content, **options)) == expected


def test_dimacs_lines_on_vertices_are_no_edges(tmp_path):
    assert edges(read(tmp_path, "p edge 3 1\nn 1 3\ne 1 2\n")) == [(1, 2)]
    assert edges(read(tmp_path, "p edge 3 1\nn 1 3\ne 1 2 7\n")) == [(1, 2, 7)]
    IGraph([(0, 1), (1, 2)], directed=True).write_dimacs(str(tmp_path / "flow"), 0, 2, [5, 7])
    assert edges(read_graph(tmp_path / "flow")) == [(1, 2, 5), (2, 3, 7)]


@pytest.mark.parametrize(
    "content",
    [
        "p edge 3 4\ne 1 2\ne 2 3\n",
        "p edge 3 2\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n",
        "% sym unweighted\n% 3 3 3\n1 2\n3 3\n",
        "# Undirected graph\n# Nodes: 3 Edges: 2\n1 2\n2 1\n3 3\n",
    ],
)
def test_an_undirected_edge_may_be_counted_or_listed_twice(tmp_path, content):
    assert read(tmp_path, content).num_edges == 2


def test_each_file_of_a_folder_declares_its_own_count(tmp_path):
    save(tmp_path, "# Directed graph\n# Nodes: 2 Edges: 1\n1 2\n", "a.txt")
    save(tmp_path, "# Directed graph\n# Nodes: 3 Edges: 2\n2 3\n3 4\n", "b.txt")
    assert read_graph(tmp_path).num_edges == 3


def test_the_weights_in_a_networkx_edge_list_are_read(tmp_path):
    graph = nx.DiGraph([("a", "b", {"note": "x, y", "weight": np.float64(0.5)})])
    graph.add_edge("b", "c", weight=2, day=3)
    nx.write_edgelist(graph, tmp_path / "weighted")
    assert edges(read_graph(tmp_path / "weighted")) == [("a", "b", 0.5), ("b", "c", 2)]
    nx.write_edgelist(nx.path_graph(3), tmp_path / "plain")
    assert edges(read_graph(tmp_path / "plain")) == [(0, 1), (1, 2)]


@pytest.mark.parametrize("kind", ["uint32", "int64", "float32"])
def test_what_scipy_writes_is_read(tmp_path, kind):
    scipy.io.mmwrite(tmp_path / "m.mtx", scipy.sparse.coo_array(np.array([[0, 1], [2, 0]], kind)))
    assert edges(read_graph(tmp_path / "m.mtx")) == [(1, 2, 1), (2, 1, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("% asym dynamic\n1 2 -1 7\n", "removals"),
        (MATRIX.replace("4 4 2", "4 5 2"), "not square"),
        (MATRIX.replace("4 4 2", "4 4 3"), "declares 3 edges, but has 2"),
        (MATRIX.replace("real", "complex"), "line 1 declares a matrix that is no graph"),
        (MATRIX.replace("3 3 2", "3 x 2"), "line 5 has 'x'"),
        (MATRIX.replace("3 3 2", "3 77 2"), "77"),
        ("% sym multiweighted\n1 2 3\n1 2 3\n", "several weights.*duplicates="),
        ("% asym unweighted\n% 4 3 3\n1 2\n2 3\n", "declares 4 edges, but has 2"),
        ("% sym unweighted\n% 3\n1 2\n2 3\n", "declares 3 edges, but has 2"),
        ("# Directed graph\n# Nodes: 3 Edges: 4\n1 2\n2 3\n", "declares 4 edges, but has 2"),
        ("p edge 3 3\ne 1 2\ne 2 3\n", "declares 3 edges, but has 2"),
        ("p edge 3 2\ne 1 2\na 2 3\n", "line 3 begins with 'a'"),
        ("p min 2 1\na 1 2 0 4 1\n", "DIMACS problem that cannot be read"),
        ("p sp 99999999999 0\n", "the limit"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("kind", ["symmetric", "general"])
def test_repeated_entries_of_a_matrix_add_up_as_in_scipy(tmp_path, kind):
    text = f"%%MatrixMarket matrix coordinate real {kind}\n3 3 3\n2 1 1.5\n2 1 1.5\n3 2 1\n"
    path = save(tmp_path, text, "a.mtx")
    found = nx.to_numpy_array(read_graph(path).to_networkx(), [1, 2, 3])
    assert found.tolist() == scipy.io.mmread(path).toarray().tolist()
