"""`plus=` and `times=` change the fields that are meant, or ask which those are."""

import pandas as pd
import pytest

import bsp_dask as bsp
from tests.pregel.support import graph_of, rows, script

TWO = {"a": "float64", "b": "int64"}
ADD = bsp.Reducer(lambda x, y: {n: x[n] + y[n] for n in x}, {"a": 0, "b": 0}, **TWO)

pytestmark = pytest.mark.parametrize("base", [bsp.Program, bsp.VertexProgram])


@pytest.fixture(scope="module")
def graph():
    edges = {"src": [1, 2], "dst": [3, 3], "weight": [10, 20], "toll": [7, 5]}
    return bsp.Graph(pd.DataFrame(edges), npartitions=1)


def sent(graph, base, kind, **options):
    program = script(lambda v, _: v.send_to_neighbors(a=1, b=2, **options), base=base, sends=kind)
    return [row[1:] for row in rows(bsp.run(graph, program).messages)]


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (bsp.Sum(**TWO), {"times": {"a": "weight", "b": "weight"}}, [(30, 60)]),
        (bsp.Sum(**TWO), {"times": {"a": "weight"}}, [(30, 4)]),
        (bsp.Sum(**TWO), {"times": {"a": "weight"}, "plus": {"b": "toll"}}, [(30, 16)]),
        (ADD, {"times": {"b": "toll"}}, [(2, 24)]),
        (bsp.Group(**TWO), {"plus": {"b": "toll", "a": "weight"}}, [(11, 9), (21, 7)]),
        (bsp.Min(**TWO), {"plus": "weight"}, [(11, 2)]),
        (bsp.Min(**TWO), {"plus": {"b": "toll"}}, [(1, 7)]),
        (bsp.Max(**TWO), {"plus": {"a": "weight", "b": "toll"}}, [(21, 7)]),
    ],
)
def test_the_fields_that_are_meant_take_the_edges_value(graph, base, kind, options, expected):
    assert sent(graph, base, kind, **options) == expected


def test_without_weights_each_named_field_takes_1(base):
    plus = {"a": "weight", "b": "weight"}
    assert sent(graph_of([(1, 3), (2, 3)]), base, bsp.Sum(**TWO), plus=plus) == [(4, 6)]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (bsp.Sum(**TWO), {"times": "weight"}, "times={'a': 'weight', 'b': 'weight'}"),
        (bsp.Group(**TWO), {"plus": "weight"}, "which fields"),
        (ADD, {"plus": "weight"}, "which fields"),
        (bsp.Min(b=bsp.Key, a="float64"), {"plus": "weight"}, "as the first field"),
        (bsp.Sum(**TWO), {"times": {"c": "weight"}}, "names 'c'"),
        (bsp.Min(**TWO), {"times": ""}, "no column ''"),
        (bsp.Min(**TWO), {"times": 0}, "the name of an edge column"),
        (bsp.Min(**TWO), {"times": "toll", "plus": {"a": "weight"}}, "not both"),
    ],
)
def test_an_unclear_request_is_refused(graph, base, kind, options, message):
    with pytest.raises(bsp.ProgramError, match=message):
        sent(graph, base, kind, **options)


def test_a_plain_name_goes_with_the_only_number(graph, base):
    def send(v, _):
        v.send_to_neighbors(text="hi", cost=1, plus="weight")

    program = script(send, base=base, sends=bsp.Group(text="string", cost="float64"))
    assert rows(bsp.run(graph, program).messages) == [(3, "hi", 11), (3, "hi", 21)]


def test_a_column_that_merging_left_out_is_explained(base):
    edges = pd.DataFrame({"src": [1, 2, 3], "dst": [2, 1, 4], "score": [0.95, 0.2, 0.5]})
    graph = bsp.Graph(edges, directed=False, npartitions=1)
    vectorised = base is bsp.Program
    uses = [
        lambda v, _: (v.edges() if vectorised else v.edges[0])["score"],
        lambda v, _: v.send_to_neighbors(1, plus="score"),
        lambda v, _: v.send_to_neighbors(1, times="score"),
        lambda v, _: (v.add_edges if vectorised else v.add_edge)(1, 2, score=1),
    ]

    def remove(v, _):
        (v.remove_vertices if vectorised else v.remove_vertex)(3)
        (v.remove_vertices if vectorised else v.remove_vertex)(4)

    for acts in [*([use] for use in uses), [remove, uses[0]]]:
        with pytest.raises(bsp.ProgramError, match=r"duplicates=\{'score': 'max'}"):
            bsp.run(graph, script(*acts, base=base, sends=bsp.Sum("float64")))
