from importlib import import_module

import networkx as nx
import pytest
from hypothesis import given

import bsp_dask as bsp
from bsp_dask.algorithms.triangles import Triangles
from tests.algorithms.hubs import wheel
from tests.algorithms.support import assert_resumes, cases, random_case, real, values


@given(cases())
def test_agrees_with_networkx(case):
    assert values(bsp.triangles(case.graph), "triangles") == nx.triangles(case.simple)


def test_on_the_cluster(client):
    case = random_case(edges=400)
    assert values(bsp.triangles(case.graph), "triangles") == nx.triangles(case.simple)


def test_resumes_after_any_superstep():
    onto = random_case(edges=400, npartitions=2).graph
    assert_resumes(bsp.triangles, random_case(edges=400).graph, stops=[1, 2, 3], onto=onto)


@pytest.mark.parametrize(
    ("name", "count"), [("wiki-Vote", 608_389), ("ca-GrQc", 48_260), ("BioGrid", 15_974_967)]
)
def test_published_counts(shared, name, count):
    assert bsp.triangles(real(shared, name))["triangles"].sum().compute() == 3 * count


def test_a_large_graph_fetches_its_lists_a_share_at_a_time(monkeypatch):
    monkeypatch.setattr(import_module(Triangles.__module__), "LISTED_AT_ONCE", 100)
    case = random_case(edges=450)
    steps = [*bsp.steps(case.graph, Triangles())]
    fetched = [{*step.vertices["wanted"].compute().list.flatten()} for step in steps]
    assert sum(map(bool, fetched)) == 5
    assert sum(map(len, fetched)) == len(set().union(*fetched))
    assert values(steps[-1].vertices, "triangles") == nx.triangles(case.simple)


def test_a_hub_of_a_million_neighbours():
    graph, hub = wheel(1_000_000, npartitions=4)
    counts = bsp.triangles(graph).compute()["triangles"]
    assert counts[hub] == 1_000_000
    assert (counts.drop(hub) == 2).all()
