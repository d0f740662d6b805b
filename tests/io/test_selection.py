"""What the names and values of columns declare, in text and in Parquet."""

import pandas as pd
import pytest

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from bsp_dask.io.ends import in_order, pairs
from tests.io.graphs import edges, read, save


@pytest.fixture(params=["csv", "parquet"])
def saved(request, tmp_path):
    def saved(columns, name="edges"):
        path = tmp_path / f"{name}.{request.param}"
        getattr(pd.DataFrame(columns), f"to_{request.param}")(path, index=False)
        return path

    return saved


SPELLINGS = [
    *("source_id target_id", "from_node to_node", "srcId dstId", "origin destination"),
    *("FROMNODEID TONODEID", "node_from node_to", "SrcNId DstNId", "~from ~to", "src dest"),
    *(":START_ID :END_ID", "a:START_ID(Person) b:END_ID(Person)", "sender receiver"),
]


@pytest.mark.parametrize("names", SPELLINGS)
def test_the_ends_are_known_among_other_columns(names):
    src, dst = names.split()
    assert pairs(["total", dst, "start", "end", "valid_from", "valid_to", src]) == [(src, dst)]


@pytest.mark.parametrize(
    "names", [*SPELLINGS, "from_city to_city", "start end", "user target_id", "sourceID user"]
)
def test_two_columns_are_ordered_by_their_names(names):
    src, dst = names.split()
    assert in_order(dst, src) == in_order(src, dst) == (src, dst)


@pytest.mark.parametrize("names", ["topic token", "end1 end2", "user follower", "gene start_site"])
def test_two_columns_that_name_no_end_stay_in_order(names):
    assert in_order(*names.split()) == tuple(names.split())


def test_the_target_may_come_first(saved):
    assert edges(read_graph(saved({"target_id": [2], "source_id": [1]}))) == [(1, 2)]
    assert edges(read_graph(saved({"to_city": [2], "from_city": [1]}))) == [(1, 2)]
    assert edges(read_graph(saved({"km": [9], "dstId": ["b"], "srcId": ["a"]}))) == [("a", "b")]


def test_two_id_spaces_are_not_merged(saved):
    path = saved({":START_ID(Author)": [1, 2], ":END_ID(Book)": [2, 3]})
    for options in ({}, {"src": 0, "dst": 1}):
        assert edges(read_graph(path, **options)) == [
            ("Author:1", "Book:2"),
            ("Author:2", "Book:3"),
        ]


def gephi(*types):
    return {"Source": range(len(types)), "Target": [9] * len(types), "Type": list(types)}


@pytest.mark.parametrize(
    ("columns", "directed"),
    [
        (gephi("Undirected", "undirected"), False),
        (gephi("Directed", None), True),
        (gephi("friend", "colleague"), True),
        ({**gephi(1, 2), "Type": pd.Categorical(["Undirected"] * 2)}, False),
        ({**gephi(1, 2), "directed": [False, False]}, False),
    ],
)
def test_rows_declare_the_direction(saved, columns, directed):
    graph = read_graph(saved(columns))
    assert (graph.directed, list(graph.edges.columns)) == (directed, ["src", "dst"])


def test_mixed_directions_are_refused_until_the_user_chooses(saved):
    path = saved(gephi(*["Undirected"] * 5, "Directed"))
    with pytest.raises(Error, match="some edges as undirected but not all"):
        read_graph(path)
    assert read_graph(path, directed=False).num_edges == 6
    graph = read_graph(path, filters="Type==Undirected", columns="all")
    assert (graph.directed, graph.num_edges, "Type" in graph.edges) == (False, 5, True)


@pytest.mark.parametrize("other", [gephi("Directed"), {"Source": [1], "Target": [2]}])
def test_another_file_can_contradict_the_direction(saved, other):
    saved(other, "a")
    with pytest.raises(Error, match="some edges as undirected but not all"):
        read_graph(saved(gephi("Undirected"), "b").parent)


def test_a_file_without_rows_declares_no_direction(tmp_path):
    save(tmp_path, "Source,Target,Type\n", "a.csv")
    save(tmp_path, "Source,Target,Type\n1,2,Undirected\n", "b.csv")
    assert not read_graph(tmp_path).directed


def test_a_column_that_duplicates_names_is_kept(tmp_path):
    content = "src,dst,km,score\n1,2,3,0.5\n1,2,4,0.9\n"
    graph = read(tmp_path, content, weight="km", duplicates={"weight": "sum", "score": "max"})
    assert graph.edges.compute()[["weight", "score"]].to_numpy().tolist() == [[7, 0.9]]
    with pytest.raises(Error, match=r"no column 'rank'\. Give duplicates="):
        read(tmp_path, content, duplicates={"rank": "max"})


@pytest.mark.parametrize("missing", ["NA", "NULL", r"\N"])
def test_a_missing_value_does_not_make_merged_numbers_text(tmp_path, missing):
    text = f"src,dst,n,land\n1,2,9,NA\n1,2,10,DE\n1,2,{missing},DE\n"
    graph = read(tmp_path, text, duplicates={"n": "max", "land": "max"})
    assert graph.edges.compute().values.tolist() == [[1, 2, 10, "NA"]]


def test_a_column_of_lists_called_type_declares_no_direction(tmp_path):
    frame = pd.DataFrame({"src": [1, 2, 3, 4], "dst": [2, 3, 4, 5], "type": [[], [], [], ["a"]]})
    frame.to_parquet(tmp_path / "edges.parquet")
    assert read_graph(tmp_path / "edges.parquet").directed
