"""Stopping and going on gives what an uninterrupted run gives."""

import shutil
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bsp_dask as bsp
from tests.pregel.checkpoint.cluster import Watcher
from tests.pregel.checkpoint.programs import (
    Hops,
    Mixer,
    Rumour,
    everything,
    mixed,
    tangle,
    values,
    village,
)

EDGES = tangle()


def stop_after(count, graph, program, **options):
    steps = bsp.steps(graph, program, **options)
    taken = list(islice(steps, count))
    steps.close()
    return taken


@pytest.mark.parametrize(
    ("program", "directed"), [(Rumour(), True), (Rumour(), False), (Hops(), True)]
)
def test_stopping_after_each_superstep_and_going_on_with_other_partitions(
    tmp_path, program, directed
):
    form = {"directed": directed, "duplicates": "sum"}
    graphs = [bsp.Graph(village(), npartitions=n, **form) for n in (1, 3, 2)]
    unbroken = [everything(step) for step in bsp.steps(graphs[0], program)]
    assert len(unbroken) > 4
    for number, expected in enumerate(unbroken):
        options = {"checkpoint": tmp_path, "resume": True}
        (step,) = stop_after(1, graphs[number % 3], program, **options)
        assert everything(step) == expected
        assert everything(bsp.snapshots(tmp_path)[number]) == expected


def test_a_cluster_goes_on_from_what_threads_saved(tmp_path, request):
    expected = everything(bsp.run(bsp.Graph(village()), Rumour()))
    stop_after(5, bsp.Graph(village(), npartitions=3), Rumour(), checkpoint=tmp_path)
    request.getfixturevalue("client")
    last = bsp.run(bsp.Graph(village(), npartitions=2), Rumour(), checkpoint=tmp_path, resume=True)
    shutil.rmtree(tmp_path)  # a result does not need its folder
    assert everything(last) == expected


@settings(max_examples=12)
@given(
    seed=st.integers(0, 99),
    prune=st.sampled_from([0, 3]),
    every=st.sampled_from([None, 1, 2]),
    legs=st.lists(st.tuples(st.integers(0, 4), st.integers(1, 5)), max_size=3),
)
def test_any_stops_give_the_answer_of_numpy(tmp_path_factory, seed, prune, every, legs):
    edges, program = tangle(12, seed), Mixer(7, prune)
    options = {"checkpoint": tmp_path_factory.mktemp("ck"), "checkpoint_every": every}
    for count, partitions in legs:
        stop_after(count, bsp.Graph(edges, npartitions=partitions), program, resume=True, **options)
    last = bsp.run(bsp.Graph(edges[::-1]), program, resume=True, **options)
    assert values(last) == mixed(edges, 7, prune)


@dataclass(frozen=True)
class Trail(bsp.VertexProgram):
    state = {"path": bsp.List("int64")}

    @bsp.phase(sends=bsp.Group(bsp.List("int64")))
    def compute(self, vertex, messages):
        if messages or (vertex.id == 1 and vertex.superstep == 0):
            vertex["path"] = [*(messages[0] if messages else []), vertex.id]
            vertex.send_to_neighbors(vertex["path"])
        vertex.vote_to_halt()


def test_lists_come_back_as_lists(tmp_path):
    graph = bsp.Graph(pd.DataFrame({"src": [1, 2], "dst": [2, 3]}))
    stop_after(2, graph, Trail(), checkpoint=tmp_path)
    assert bsp.snapshots(tmp_path)[1].messages.compute()["message"].to_dict() == {3: [1, 2]}
    last = bsp.run(graph, Trail(), checkpoint=tmp_path, resume=True)
    assert last.vertices.compute()["path"].to_dict() == {1: [1], 2: [1, 2], 3: [1, 2, 3]}


@dataclass(frozen=True)
class Idle(bsp.Program):
    def master(self):
        yield from (bsp.Call(self.wait) for _ in range(2))

    @bsp.phase()
    def wait(self, v, _):
        pass


@pytest.mark.parametrize("ids", [[-(2**63), 2**53 + 1, 2**63 - 1], [0, 2**63, 2**64 - 1], []])
def test_ids_and_the_users_columns_come_back_as_they_were(tmp_path, ids):
    vertices = pd.DataFrame(
        {
            "id": np.array(ids or [0, 0, 0], "uint64" if 0 in ids else "int64"),
            "seen": pd.to_datetime(["2020-01-01", None, "1900-01-01"]).as_unit("s"),
            "count": pd.array([2**60 + 1, None, 3], "Int64"),
            "score": np.array([np.nan, -np.inf, -0.0], "float32"),
            "name": ["", None, "NaN"],
        }
    )[: len(ids)]
    edges = vertices.rename(columns={"id": "src"}).assign(dst=vertices["id"].to_numpy()[::-1])
    graph = bsp.Graph(edges, vertices, npartitions=2)
    stop_after(1, graph, Idle(), checkpoint=tmp_path)
    saved = bsp.snapshots(tmp_path)[0]
    for step in saved, bsp.resume(saved, Idle()):
        got = step.vertices.compute().drop(columns="halted")
        pd.testing.assert_frame_equal(got, graph.vertices.compute())
        got = step.graph.edges.compute().reset_index(drop=True)
        pd.testing.assert_frame_equal(got, graph.edges.compute().reset_index(drop=True))


def test_a_finished_folder_computes_nothing_more(tmp_path):
    bsp.run(bsp.Graph(EDGES), Mixer(4), checkpoint=tmp_path, resume=True)
    files, watcher = sorted(tmp_path.rglob("*")), Watcher()
    last = bsp.run(bsp.Graph(EDGES), Mixer(4), checkpoint=tmp_path, resume=True, report=watcher)
    assert (watcher.numbers, sorted(tmp_path.rglob("*"))) == ([3], files)
    assert values(last) == mixed(EDGES, 4)


def test_a_run_at_its_limit_is_saved_and_can_be_let_go_on(tmp_path):
    with pytest.raises(bsp.NotConverged):
        bsp.run(bsp.Graph(EDGES), Mixer(6), checkpoint=tmp_path, max_supersteps=3)
    assert bsp.snapshots(tmp_path)[-1].number == 2
    last = bsp.run(bsp.Graph(EDGES), Mixer(6), checkpoint=tmp_path, resume=True)
    assert values(last) == mixed(EDGES, 6)


def test_a_run_goes_on_after_a_bug_in_compute_is_fixed(tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr("time.sleep", lambda _, left=[1, 1, 1, 1]: left.pop())
        with pytest.raises(IndexError):
            bsp.run(bsp.Graph(EDGES), Mixer(6), checkpoint=tmp_path)
    assert "To continue, run again with resume=True" in caplog.text
    saved = bsp.snapshots(tmp_path)[-1]
    assert 0 <= saved.number < 4
    assert values(bsp.resume(saved, Mixer(6), checkpoint=tmp_path)) == mixed(EDGES, 6)
    assert bsp.snapshots(tmp_path)[-1].number == 5


@dataclass(frozen=True)
class Highest(bsp.VertexProgram):
    state = {"x": 0}

    @bsp.phase(sends=bsp.Max("int64"))
    def compute(self, vertex, messages):
        best = max([vertex["x"], vertex.id, *messages])
        if best > vertex["x"] or not messages:
            vertex["x"] = best
            vertex.send_to_neighbors(best)
        vertex.vote_to_halt()


@pytest.fixture
def finished(tmp_path):
    """On the path 4, 3, 2, 1, where all come to hold 4."""
    graph = bsp.Graph(pd.DataFrame({"src": [4, 3, 2], "dst": [3, 2, 1]}), npartitions=2)
    bsp.run(graph, Highest(), checkpoint=tmp_path / "first")
    return bsp.snapshots(tmp_path / "first")[-1]


def test_a_fork_wakes_the_rows_that_changed_and_leaves_its_source_alone(
    scheduler, finished, tmp_path
):
    edited = finished.vertices.compute()
    edited.loc[2, "x"] = 9
    fork = finished.with_vertices(edited)
    assert fork.vertices.compute()["halted"].tolist() == [True, False, True, True]
    for resume in (False, True):
        last = bsp.resume(fork, Highest(), checkpoint=tmp_path / "fork", resume=resume)
        assert values(last) == [9, 9, 4, 4]
    assert values(bsp.snapshots(tmp_path / "first")[-1]) == [4, 4, 4, 4]


def test_a_fork_of_the_halt_flags_alone_is_another_job(finished, tmp_path):
    one, other = (
        finished.with_vertices(pd.DataFrame({"id": [id], "halted": [False]})) for id in (2, 3)
    )
    last = bsp.resume(one, Highest(), checkpoint=tmp_path / "fork")
    assert last.history["active"].tolist()[finished.number + 1 :] == [1, 1]
    with pytest.raises(bsp.SnapshotError, match="column 'halted'"):
        bsp.resume(other, Highest(), checkpoint=tmp_path / "fork", resume=True)


def test_a_fork_cannot_go_into_the_folder_of_its_source(finished, tmp_path):
    fork = finished.with_vertices(pd.DataFrame({"id": [2], "x": [9]}))
    for resume in (False, True):
        with pytest.raises(bsp.SnapshotError, match="folder"):
            bsp.resume(fork, Highest(), checkpoint=tmp_path / "first", resume=resume)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"id": [7], "x": [1]}, "7, which is not in the graph"),
        ({"id": [1, 1], "x": [1, 2]}, "repeats 1"),
        ({"id": [1], "y": [1]}, "no column 'y'"),
        ({"id": [1], "x": [0.5]}, "Column 'x'"),
        ({"x": [1]}, "named 'id'"),
    ],
)
def test_a_bad_edit_is_refused(finished, edit, message):
    with pytest.raises(bsp.Error, match=message):
        finished.with_vertices(pd.DataFrame(edit))


def test_other_parameters_must_leave_the_calls_so_far_as_they_were(tmp_path):
    bsp.run(bsp.Graph(EDGES), Mixer(4), checkpoint=tmp_path)
    saved = bsp.snapshots(tmp_path)[3]
    assert values(bsp.resume(saved, Mixer(6))) == mixed(EDGES, 6)
    with pytest.raises(bsp.SnapshotError, match=r"superstep 2 the run called stir.*calls nothing"):
        bsp.resume(saved, Mixer(2))
    with pytest.raises(bsp.SnapshotError, match="Highest now calls compute"):
        bsp.resume(saved, Highest())
    with pytest.raises(bsp.SnapshotError, match="rounds is 4 there and 6 here"):
        bsp.resume(saved, Mixer(6), checkpoint=tmp_path)
