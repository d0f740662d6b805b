import pytest

from bsp_dask.errors import Error
from tests.io.graphs import edges, ids, read, save

MATRIX = "%%MatrixMarket matrix coordinate real symmetric\n% made up\n4 4 2\n2 1 .5\n3 3 2\n"


def test_a_symmetric_matrix_is_undirected_and_keeps_isolated_vertices(tmp_path):
    graph = read(tmp_path, MATRIX)
    assert (graph.directed, graph.num_edges, ids(graph)) == (False, 2, [1, 2, 3, 4])


def test_a_symmetric_matrix_read_as_directed_has_both_of_its_halves(tmp_path):
    assert edges(read(tmp_path, MATRIX, directed=True)) == [(1, 2, 0.5), (2, 1, 0.5), (3, 3, 2)]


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
    ("content", "message"),
    [
        ("% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 2\n", "bipartite"),
        ("% asym dynamic\n1 2 -1 7\n", "removals"),
        (MATRIX.replace("4 4 2", "4 5 2"), "not square"),
        (MATRIX.replace("4 4 2", "4 4 3"), "declares 3 edges, but has 2"),
        (MATRIX.replace("real", "complex"), "line 1 declares a matrix that is no graph"),
        (MATRIX.replace("3 3 2", "3 x 2"), "line 5 has 'x'"),
        (MATRIX.replace("3 3 2", "3 77 2"), "77"),
        ("p sp 99999999999 0\n", "the limit"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        read(tmp_path, content)
