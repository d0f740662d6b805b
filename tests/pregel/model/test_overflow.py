"""A total of integers is what Python makes it, or an error if its type cannot hold that."""

import math
import operator
from collections import Counter
from functools import reduce

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.pregel.support import assign, column, graph_of, nothing, rows, script, vertex_script

HALF = 2**62
TERMS = {
    "int64": st.sampled_from([HALF, -HALF, 2**63 - 1, -(2**63), 1, -1])
    | st.integers(-(2**63), 2**63 - 1),
    "uint64": st.sampled_from([HALF, 2**63, 2**63 - 1, 0, 1]) | st.integers(0, 2**64 - 1),
}
CASES = st.sampled_from([*TERMS]).flatmap(
    lambda type: st.tuples(st.just(type), st.lists(TERMS[type], min_size=1, max_size=5))
)
HUB = 50


def fits(total, type):
    return np.iinfo(type).min <= total <= np.iinfo(type).max


def star(terms, type, npartitions):
    """Vertex i holds term i as `x`, and has an edge to the hub, which has one to vertex 0."""
    ids = [*range(len(terms))]
    vertices = {"id": [*ids, HUB], "x": np.array([*terms, 0], type)}
    return graph_of([*((id, HUB) for id in ids), (HUB, 0)], vertices, npartitions)


def to_hub_one_by_one(vertex, _):
    vertex.send(HUB, vertex["x"])


def in_two_calls(v, _):
    v.send_to_neighbors(v["x"], where=v.ids % 2 == 0)
    v.send_to_neighbors(v["x"], where=v.ids % 2 == 1)


PATHS = {
    "pull": (script, lambda v, _: v.send_to_neighbors(v["x"])),
    "push": (script, lambda v, _: v.send_to_neighbors(v["x"], where=v.ids != HUB)),
    "two calls": (script, in_two_calls),
    "keys": (script, lambda v, _: v.send(v["x"], keys=v.num_vertices - 1)),
    "per vertex": (vertex_script, to_hub_one_by_one),
}
KINDS = [
    bsp.Sum,
    lambda type, **options: bsp.Reducer(np.add, 0, type, **options),
    lambda type, **options: bsp.Reducer(operator.add, 0, type, **options),
]


@pytest.mark.parametrize("path", PATHS)
@given(CASES, st.sampled_from(KINDS), st.integers(1, 3))
@example(("int64", [HALF, HALF]), bsp.Sum, 1)
@example(("int64", [HALF, HALF]), bsp.Sum, 3)
@example(("int64", [HALF, HALF, HALF, -HALF, -HALF]), bsp.Sum, 2)
@example(("uint64", [2**63, 2**63 - 1]), bsp.Sum, 1)
def test_messages_add_up_exactly_or_raise(path, case, kind, npartitions):
    (type, terms), (make, send) = case, PATHS[path]
    got = {}

    def receive(v, total):
        got.update({v.id: sum(total)} if make is vertex_script else zip(v.ids, total.tolist()))

    graph, program = star(terms, type, npartitions), make(send, receive, sends=kind(type))
    if fits(sum(terms), type):
        bsp.run(graph, program)
        assert got[HUB] == sum(terms)
    else:
        with pytest.raises(bsp.ProgramError, match=f"superstep 1: .*{type}"):
            bsp.run(graph, program)


@given(CASES, st.sampled_from(KINDS), st.integers(1, 3), st.sampled_from([script, vertex_script]))
@example(("int64", [HALF, HALF, HALF, -HALF, -HALF]), bsp.Sum, 2, script)
@example(("int64", [HALF, HALF, HALF, -HALF, -HALF]), KINDS[1], 2, script)
def test_contributions_add_up_exactly_or_raise(case, kind, npartitions, make):
    type, terms = case
    program = make(lambda v, _: v.aggregate(all=v["x"]), aggregates={"all": kind(type)})
    graph = star(terms, type, npartitions)
    if fits(sum(terms), type):
        assert bsp.run(graph, program).aggregates == {"all": sum(terms)}
    else:
        with pytest.raises(bsp.ProgramError, match=f"superstep 0: .*{type}"):
            bsp.run(graph, program)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_only_the_running_total_of_a_sticky_aggregator_must_fit(kind):
    def add(*terms):
        return lambda v, _: v.aggregate(all=np.array(terms))

    def run(*acts):
        program = script(*acts, aggregates={"all": kind("int64", sticky=True)})
        return bsp.run(graph_of([(1, 1)], npartitions=1), program).aggregates["all"]

    assert run(add(-HALF), add(HALF, HALF)) == HALF
    with pytest.raises(bsp.ProgramError, match=f"1: Aggregator 'all': The total {2**63} overflows"):
        run(add(HALF), add(HALF))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(-4, 4)), min_size=1),
    st.integers(1, 3),
)
@example([(0, 3, 4), (0, 3, 4), (1, 3, 4), (3, 3, -4), (3, 3, -4)], 2)
@example([(0, 3, 4), (0, 3, 4)], 1)
def test_a_later_field_overflows_through_its_weights(edges, npartitions):
    def send(v, _):
        v.send_to_neighbors(n=1, total=2**60, times={"total": "weight"})

    counts, totals = Counter(), Counter()
    for _, dst, weight in edges:
        counts[dst] += 1
        totals[dst] += 2**60 * weight
    program = script(send, sends=bsp.Sum(n="float64", total="int64"))
    messages = bsp.run(graph_of(edges, npartitions=npartitions), program).messages
    if all(fits(total, "int64") for total in totals.values()):
        assert rows(messages) == [(id, counts[id], totals[id]) for id in sorted(counts)]
    else:
        with pytest.raises(bsp.ProgramError, match="overflows int64"):
            rows(messages)


@given(
    st.sampled_from([(np.multiply, operator.mul), (np.lcm, math.lcm)]),
    st.lists(st.sampled_from([0, 1, 2, 2**31, 2**32, 3**20, 2**62]), min_size=1, max_size=4),
    st.integers(1, 3),
)
def test_a_product_is_exact_or_raises(functions, terms, npartitions):
    ufunc, function = functions
    program = script(PATHS["push"][1], sends=bsp.Reducer(ufunc, 1))
    messages = bsp.run(star(terms, "int64", npartitions), program).messages
    if fits(expected := reduce(function, terms), "int64"):
        assert rows(messages) == [(HUB, expected)]
    else:
        with pytest.raises(bsp.ProgramError, match=f"vertex {HUB}: .*overflows int64"):
            rows(messages)


def test_a_common_multiple_of_narrow_integers_does_not_wrap():
    program = script(PATHS["push"][1], sends=bsp.Reducer(np.lcm, 1, "int8"))
    with pytest.raises(bsp.ProgramError, match="The total 143 overflows int8"):
        rows(bsp.run(star([11, 13], "int8", 1), program).messages)


def test_the_error_names_the_vertex_and_its_total():
    def send(v, _):
        v.send_to_neighbors(v["x"], where=v.ids != HUB)
        v.vote_to_halt()

    program = script(send, nothing, sends=bsp.Sum("int64"))
    with pytest.raises(bsp.ProgramError, match=f"vertex {HUB}: The total {2**63} overflows int64"):
        bsp.run(star([HALF, HALF], "int64", 1), program)


def test_a_snapshot_holds_the_exact_total_or_is_not_written(tmp_path):
    receive = assign("x", lambda _, total: total)
    program = script(PATHS["push"][1], receive, sends=bsp.Sum("int64"))
    graph = star([HALF, HALF, HALF, -HALF, -HALF], "int64", 2)
    bsp.run(graph, program, checkpoint=tmp_path / "fits", checkpoint_every=1)
    saved = bsp.snapshots(tmp_path / "fits")[0]
    assert rows(saved.messages) == [(HUB, HALF)]
    assert column(bsp.resume(saved, program), "x")[HUB] == HALF

    graph = star([HALF, HALF], "int64", 2)
    with pytest.raises(bsp.ProgramError, match="overflows int64"):
        bsp.run(graph, program, checkpoint=tmp_path / "wraps", checkpoint_every=1)
