"""The options of a run: `on_superstep`, the events in the log, and mistyped names."""

import logging
import threading
from concurrent.futures import CancelledError
from dataclasses import fields
from typing import TypedDict

import pandas as pd
import pytest

import bsp_dask as bsp
from bsp_dask.pregel.options import Options
from bsp_dask.workflow import START, StateGraph
from tests.pregel.checkpoint.cluster import kill_and_wait, mortal_cluster, whole
from tests.pregel.checkpoint.programs import Mixer, mixed, tangle, values

EDGES = tangle(20)


@pytest.fixture
def graph():
    return bsp.Graph(EDGES, npartitions=2)


def numbers(rows):
    return [row["superstep"] for row in rows]


def events(caplog):
    return [record.bsp_event for record in caplog.records if hasattr(record, "bsp_event")]


def test_on_superstep_gets_the_rows_of_the_history(graph):
    rows = []
    last = bsp.run(graph, Mixer(3), on_superstep=rows.append)
    assert rows == last.history.reset_index().to_dict("records")
    assert [row["messages"] for row in rows] == [2 * len(EDGES)] * 3


def test_a_row_comes_before_its_step_and_changing_it_changes_nothing(graph):
    seen = []

    def meddle(row):
        seen.append(row["superstep"])
        row["aggregates"]["total"] = 0

    for step in bsp.steps(graph, Mixer(3), on_superstep=meddle):
        assert seen[-1] == step.number
    assert values(step) == mixed(EDGES, 3)
    assert values(bsp.resume(step, Mixer(4), on_superstep=meddle)) == mixed(EDGES, 4)
    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize("last", [1, 3])
def test_an_error_in_on_superstep_saves_the_run_and_another_function_resumes_it(
    graph, tmp_path, caplog, last
):
    caplog.set_level(logging.DEBUG, "bsp_dask")

    def fail(row):
        if row["superstep"] == last:
            raise LookupError("no metrics server")

    options = {"checkpoint": tmp_path, "checkpoint_every": 100, "resume": True}
    with pytest.raises(LookupError, match="no metrics server"):
        bsp.run(graph, Mixer(4), on_superstep=fail, **options)
    assert bsp.snapshots(tmp_path)[-1].number == last
    assert caplog.records[-1].bsp_details["outcome"] == "failed"
    assert "LookupError: no metrics server" in caplog.messages[-1]

    caplog.clear()
    rows = []
    result = bsp.run(graph, Mixer(4), on_superstep=rows.append, **options)
    assert numbers(rows) == [*range(last + 1, 4)]
    assert values(result) == mixed(EDGES, 4)
    news = ["superstep", "superstep", "snapshot"] if rows else []
    assert events(caplog) == ["start", "resume", *news, "end"]


def test_on_superstep_stays_on_the_driver_and_gets_no_row_twice_after_a_loss(caplog):
    lock, rows = threading.Lock(), []  # a lock cannot be pickled

    def follow(row):
        with lock:
            rows.append(row)
        if row["superstep"] == 1:
            kill_and_wait(client)

    def cancel(row):
        raise CancelledError("the user's own")

    with mortal_cluster() as cluster, whole(cluster) as client:
        graph = bsp.Graph(EDGES, npartitions=2)
        with pytest.raises(CancelledError, match="the user's own"):
            bsp.run(graph, Mixer(3), on_superstep=cancel)
        assert not events(caplog)
        assert values(bsp.run(graph, Mixer(3), on_superstep=follow)) == mixed(EDGES, 3)
    assert numbers(rows) == [0, 1, 2]
    assert "recovery" in events(caplog)


def test_a_workflow_calls_on_superstep():
    flow = StateGraph(TypedDict("State", {"n": int}))
    flow.add_node("add", lambda state: {"n": state["n"] + 1})
    flow.add_node("double", lambda state: {"n": state["n"] * 2})
    flow.add_edge(START, "add")
    flow.add_edge("add", "double")
    rows = []
    assert flow.compile().invoke({"n": 1}, on_superstep=rows.append) == {"n": 4}
    steps = pd.DataFrame(rows)[["superstep", "phase", "active"]]
    assert steps.to_numpy().tolist() == [[0, "add", 1], [1, "double", 1]]


def test_on_superstep_must_be_a_plain_function(graph):
    async def never_awaited(row):
        pass

    class Sink:
        async def __call__(self, row):
            pass

    for given, kind in [
        (3, "int"),
        (never_awaited, "an async function"),
        (Sink(), "an async function"),
        (lambda row: (yield row), "a generator"),
    ]:
        with pytest.raises(bsp.Error, match=f"plain function .* not {kind}"):
            bsp.run(graph, Mixer(), on_superstep=given)


def test_the_typed_options_are_those_of_a_run_and_are_documented():
    assert [*bsp.RunOptions.__annotations__] == [option.name for option in fields(Options)]
    assert all(f"{name} : " in bsp.run.__doc__ for name in bsp.RunOptions.__annotations__)
