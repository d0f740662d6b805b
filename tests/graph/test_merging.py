from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp

ENDS = ["src", "dst"]
RULES = st.sampled_from(["sum", "min", "max"])
MATCHES = pd.DataFrame({"src": [1, 2, 3], "dst": [2, 1, 4], "score": [0.95, 0.2, 0.5], "run": 7})
PAYMENTS = pd.DataFrame({"src": [1, 1], "dst": [2, 2], "amount": [10, 500], "payment": [1, 2]})


def rows(graph):
    return graph.edges.compute().values.tolist()


@st.composite
def tables(draw):
    count = draw(st.integers(0, 14))

    def column(values, dtype):
        return pd.array(draw(st.lists(values, min_size=count, max_size=count)), dtype)

    return pd.DataFrame(
        {
            "src": column(st.integers(0, 3), "int64"),
            "dst": column(st.integers(0, 3), "int64"),
            "weight": np.array(draw(st.permutations(range(count))), float),
            "count": column(st.none() | st.integers(2**58, 2**58 + 2), "Int64"),
            "score": column(st.sampled_from([np.nan, 0.5, 0.25]), "float64"),
            "name": column(st.sampled_from([None, "", "a"]), "str"),
        }
    )


def grouped(table, directed, rules):
    """The edges that pandas gives, and the columns that it cannot give."""
    if not directed:
        table = table.assign(src=table[ENDS].min(axis=1), dst=table[ENDS].max(axis=1))
    pairs, how = table.groupby(ENDS), rules.get("weight")
    if "weight" in table and how != "sum":
        merged, left_out = table.loc[getattr(pairs["weight"], f"idx{how}")()].set_index(ENDS), []
    else:
        merged = pairs.first()
        varying = pairs.nunique(dropna=False).gt(1).any()
        left_out = [name for name in varying.index[varying] if name not in rules]
    if "weight" not in table and how == "sum":
        merged.insert(0, "weight", pairs.size())
    for name in rules.keys() & {*table}:
        sums = rules[name] == "sum"
        merged[name] = pairs[name].sum(min_count=1) if sums else pairs[name].agg(rules[name])
    return merged.drop(columns=left_out).reset_index(), left_out


@settings(max_examples=120)
@given(
    tables(),
    st.booleans(),
    st.booleans(),
    st.fixed_dictionaries(
        {"weight": RULES},
        optional={"count": RULES, "score": RULES, "name": st.sampled_from(["min", "max"])},
    ),
    st.integers(1, 3),
)
def test_merged_edges_are_those_of_a_groupby(table, directed, weighted, rules, npartitions):
    table = table if weighted else table.drop(columns="weight")
    expected, left_out = grouped(table, directed, rules)
    graph = bsp.Graph(table, directed=directed, duplicates=rules, npartitions=npartitions)
    found = graph.edges.compute()
    assert [*found] == [*expected]
    for name in found:
        assert pa.array(found[name]).to_pylist() == pa.array(expected[name]).to_pylist()
        assert (repr(name) in graph.description) is False
    assert all(repr(name) in graph.description for name in left_out)


@pytest.mark.parametrize(("how", "row"), [("max", [1, 2, 500, 2]), ("min", [1, 2, 10, 1])])
def test_other_columns_come_from_the_row_that_gave_the_weight(how, row):
    assert rows(bsp.Graph(PAYMENTS, weight="amount", duplicates=how)) == [row]
    assert rows(bsp.Graph(PAYMENTS, weight="amount", duplicates={"amount": how})) == [row]
    assert rows(bsp.Graph(PAYMENTS, weight="amount").simple(duplicates=how)) == [row]


def test_a_tie_keeps_one_whole_row_whatever_their_order():
    table = pd.DataFrame({"src": 1, "dst": 2, "weight": 5.0, "a": [1, 2], "b": [2, 1]})
    kept = rows(bsp.Graph(table, duplicates="max"))
    assert kept == rows(bsp.Graph(table[::-1], duplicates="max"))
    assert kept[0] in table.values.tolist()


@pytest.mark.parametrize("how", ["sum", "min", "max"])
def test_a_missing_weight_is_not_merged_away(how):
    graph = bsp.Graph(PAYMENTS.assign(amount=[None, 5.0]), weight="amount", duplicates=how)
    with pytest.raises(bsp.Error, match="a missing weight"):
        graph.require_weights()


def test_a_column_on_which_merged_rows_disagree_is_left_out_everywhere(scheduler):
    graph = bsp.Graph(MATCHES, directed=False, npartitions=2)
    assert rows(graph) == [[1, 2, 7], [3, 4, 7]]
    assert "merged edges disagree: 'score'" in graph.description
    assert "'score'" in graph.filter_vertices("id < 4").description
    with pytest.raises(bsp.Error, match="'score' was left out"):
        graph.simple(duplicates={"score": "max"})

    mended = bsp.Graph(MATCHES, directed=False, duplicates={"score": "max"}, npartitions=2)
    assert rows(mended.filter_edges("score > 0.9")) == [[1, 2, 0.95, 7]]
    assert mended.description == ""


def test_derived_graphs_merge_by_the_same_rules():
    twice = bsp.Graph(pd.concat([MATCHES, MATCHES.assign(run=8)]))
    assert [*twice.simple().edges] == ["src", "dst", "score"]
    assert [*twice.to_undirected().edges] == ["src", "dst"]
    merged = twice.to_undirected(duplicates={"weight": "sum", "run": "min"})
    assert rows(merged) == [[1, 2, 4, 7], [3, 4, 2, 7]]


def test_a_sum_without_weights_counts_the_repeats():
    table = pd.DataFrame({"src": [1, 1, 1], "dst": [2, 2, 3]})
    assert rows(bsp.Graph(table, duplicates="sum")) == [[1, 2, 2], [1, 3, 1]]
    assert rows(bsp.Graph(table).simple(duplicates="sum")) == [[1, 2, 2], [1, 3, 1]]
    assert not bsp.Graph(table, duplicates="max").weighted


def test_the_parallel_edges_of_an_undirected_multigraph_are_not_lost():
    twin = nx.MultiGraph([(1, 2), (2, 1), (2, 3)])
    with pytest.raises(bsp.Error, match=r"2 edges between 1 and 2.*duplicates='sum'"):
        bsp.Graph.from_networkx(twin)
    ranks = bsp.pagerank(bsp.Graph.from_networkx(twin, duplicates="sum")).compute()
    assert ranks["pagerank"].to_dict() == pytest.approx(nx.pagerank(twin, tol=1e-12, max_iter=999))
    assert bsp.Graph.from_networkx(nx.MultiGraph([(1, 2), (2, 3)])).num_edges == 2


def test_rules_keep_exact_types():
    table = PAYMENTS[ENDS].assign(
        price=[Decimal("0.9"), Decimal("0.8")],
        seen=pd.to_datetime(["2020-01-01", "2026-01-01"], utc=True),
        flagged=[True, True],
        small=np.array([100, 100], np.int8),
    )
    rules = {"price": "sum", "seen": "max", "flagged": "sum", "small": "sum"}
    assert rows(bsp.Graph(table, duplicates=rules)) == [
        [1, 2, Decimal("1.7"), table["seen"][1], 2, 200]
    ]


@pytest.mark.parametrize(
    ("columns", "rules", "message"),
    [
        ({"n": [2**62, 2**62]}, {"n": "sum"}, "sum of column 'n' does not fit int64"),
        ({"weight": [1e308, 1e308]}, "sum", "too large for a float"),
        ({"name": ["a", "b"]}, {"name": "sum"}, "'name' holds large_string, which has no sum"),
        ({"tags": [[1], [2]]}, {"tags": "max"}, "'tags' holds list.*no max"),
        ({"n": [1, 2]}, {"m": "max"}, "names 'm'.*columns 'n'"),
        ({"n": [1, 2]}, {"n": "mean"}, "'sum', 'min' or 'max'.*not 'mean'"),
        ({"weight": [1, 2], "n": [1, 2]}, {"n": "max"}, r"weights 1\.0 and 2\.0"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(columns, rules, message):
    with pytest.raises(bsp.Error, match=message):
        bsp.Graph(PAYMENTS[ENDS].assign(**columns), duplicates=rules)


def test_decimal_weights_become_the_nearest_floats():
    prices = [Decimal(cents) / 100 for cents in range(100)]
    graph = bsp.Graph(pd.DataFrame({"src": range(100), "dst": 0, "weight": prices}))
    assert graph.edges["weight"].compute().tolist() == [*map(float, prices)]


class Reweigh(bsp.Program):
    def __init__(self, factor=None):
        self.factor = factor

    @bsp.phase()
    def compute(self, v, _):
        if self.factor:
            v.edges()["weight"] = v.edges()["weight"] * self.factor
        v.vote_to_halt()


def test_a_snapshot_remembers_where_the_edges_came_from(tmp_path):
    graph = bsp.Graph(MATCHES.assign(weight=np.float32(0.9)), directed=False)
    bsp.run(graph, Reweigh(), checkpoint=tmp_path)
    saved = bsp.snapshots(tmp_path)[-1].graph
    assert saved.filter_edges("weight >= 0.9").num_edges == 2
    with pytest.raises(bsp.Error, match=r"duplicates=\{'score': 'max'\}"):
        saved.filter_edges("score > 0.9")


def test_weights_that_a_program_assigns_are_compared_in_full():
    graph = bsp.Graph(MATCHES.assign(weight=np.float32(0.9)))
    assert bsp.run(graph, Reweigh(1e-60)).graph.filter_edges("weight > 0").num_edges == 3
