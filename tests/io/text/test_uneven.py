"""Headers that repeat a name, and rows that leave out their last fields."""

import pytest

from bsp_dask.errors import Error
from tests.io.graphs import edges, read, save

KNOWS = "Person.id|Person.id|creationDate\n1|2|2010-03-13\n2|3|2010-09-20\n"


def test_columns_of_one_name_are_given_by_number(tmp_path):
    assert edges(read(tmp_path, KNOWS, src=1, dst="0", columns="all")) == [(2, 1), (3, 2)]
    for options in ({}, {"src": "Person.id", "dst": "Person.id"}):
        with pytest.raises(Error, match="src=0, dst=1"):
            read(tmp_path, KNOWS, **options)


@pytest.mark.parametrize("separator", [",", "\t"])
def test_fields_left_out_at_the_end_are_null(tmp_path, separator):
    text = 'src,dst,note,year\n1,2\n2,3,"a\n5,6\nb"\n\n3,4,c,7,\n4,5'.replace(",", separator)
    people = save(tmp_path, "id,age\n1,30\n2\n3\n4\n5\n", "people.csv")
    graph = read(tmp_path, text, columns="all", vertices=people)
    found = graph.edges.compute().sort_values("src")
    assert found["note"].fillna("-").tolist() == ["-", f"a\n5{separator}6\nb", "c", "-"]
    assert found["year"].fillna(0).tolist() == [0, 0, 7, 0]
    assert graph.vertices.compute()["age"].count() == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("src,dst,weight\n1,2,3\n2,3\n", "line 3 has no weight"),
        ("src,dst,note\n1,2\n3\n", "line 3 has one field"),
        ("src,dst,note\n1,2\n2,3,a,b\n", "line 3 has 4 fields"),
        ("src,dst,note\n1,2,a\n2,3", "line 3 has 2 fields"),  # cut short
        ("src dst year age\n1 2 3 4\n2 3    4\n", "line 3 has 3 fields"),
    ],
)
def test_other_uneven_rows_are_refused(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        read(tmp_path, content)
