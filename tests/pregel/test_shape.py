"""A superstep is a join of messages to vertices, a groupby-apply Compute, and a persist."""

import time
from dataclasses import dataclass
from itertools import islice, pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import bsp_dask as bsp
from tests.pregel.support import computed, graph_of, nothing, rows, script


@dataclass(frozen=True)
class Nearest(bsp.VertexProgram):
    state = {"distance": np.inf, "heard": 0}

    @bsp.phase(sends=bsp.Group("float64"))
    def compute(self, vertex, messages):
        vertex["heard"] += len(messages)
        best = min(messages, default=0.0 if vertex.id == 0 else np.inf)
        if best < vertex["distance"]:
            vertex["distance"] = best
            vertex.send_to_neighbors(best, plus="weight")
        vertex.vote_to_halt()


def compute(group):
    """`Nearest.compute`, on a vertex's row joined to each of its messages."""
    best, old = group["message"].min(), group["distance"].iloc[0]
    heard = group["heard"].iloc[0] + group["message"].count()
    return pd.DataFrame(
        {"distance": [best if best < old else old], "heard": heard, "sends": best < old}
    )


def by_hand(vertices, messages, edges):
    joined = vertices.merge(messages, how="left", left_index=True, right_index=True)
    meta = {"distance": float, "heard": int, "sends": bool}
    after = joined.map_partitions(
        lambda part: part.groupby("id").apply(compute).droplevel(1), meta=meta
    )
    sent = edges.merge(after[after["sends"]], left_on="src", right_index=True)
    sent = sent.assign(message=sent["distance"] + sent["weight"])
    return dask.persist(after[["distance", "heard"]], sent[["dst", "message"]])


def test_plain_dask_rebuilds_the_next_superstep_from_the_frames(scheduler):
    random = np.random.default_rng(1)
    edges = [*zip(*random.integers(30, size=(2, 120)), random.integers(1, 9, 120))]
    graph = graph_of(edges, npartitions=3)
    for step, following in pairwise(islice(bsp.steps(graph, Nearest()), 1, 4)):
        assert isinstance(step.vertices, dd.DataFrame)
        assert isinstance(step.messages, dd.DataFrame)
        assert step.vertices.index.name == step.messages.index.name == "id"
        assert step.vertices.known_divisions
        assert step.vertices.divisions == step.messages.divisions

        vertices, messages = by_hand(step.vertices, step.messages, graph.edges)
        expected = computed(following.vertices).drop(columns="halted")
        pd.testing.assert_frame_equal(vertices.compute(), expected, check_names=False)
        sent = sorted(messages.compute().itertuples(index=False, name=None))
        assert sent == sorted(rows(following.messages)) != []


def test_compute_runs_once_however_often_frames_are_read(scheduler, tmp_path):
    def note(v, _):
        for id in v.ids:
            with open(tmp_path / "calls", "a") as calls:
                calls.write(f"{v.superstep}:{id}\n")
        v.send_to_neighbors(1)

    for step in bsp.steps(graph_of([(1, 2), (2, 3)]), script(note, note, sends=bsp.Sum("int64"))):
        for _ in range(2):
            dask.compute(step.vertices, step.messages)
            step.vertices.optimize().persist().compute()
        step.graph.edges.compute()
    calls = (tmp_path / "calls").read_text().split()
    assert sorted(calls) == ["0:1", "0:2", "0:3", "1:1", "1:2", "1:3"]


def test_every_partition_has_the_declared_dtypes():
    fields = {"n": "int32", "x": "float32", "ok": "bool", "text": "string", "key": bsp.Key}
    fields |= {"path": bsp.List(bsp.Key), "scored": bsp.List({"score": "float64", "at": bsp.Key})}

    def one_vertex_acts(v, _):
        v["key"] = np.where(v.ids == 1, v.keys, -1)
        v.send({name: v[name] for name in fields}, keys=0, where=v.ids == 1)

    program = script(one_vertex_acts, nothing, sends=bsp.Group(**fields), state=fields)
    for step in bsp.steps(graph_of([(1, 2), (2, 3)], npartitions=3), program):
        for frame in map(computed, (step.vertices, step.messages)):
            assert [*map(str, frame.dtypes[:5])] == ["int32", "float32", "bool", "str", "Int64"]
            assert frame.index.dtype == "int64"


def test_history_has_a_row_for_each_superstep(monkeypatch):
    spent = []  # the clock moves only when a vertex computes, by its id + 1 seconds
    monkeypatch.setattr(time, "perf_counter", lambda: 100.0 + sum(spent))

    class Slow(Nearest):
        @bsp.phase(sends=bsp.Group("float64"))
        def compute(self, vertex, messages):
            spent.append(vertex.id + 1)
            super().compute(vertex, messages)

    graph = graph_of([(0, 1, 1), (0, 2, 5), (1, 2, 1), (2, 3, 1)], npartitions=4)
    with dask.config.set(scheduler="sync", num_workers=2):
        history = bsp.run(graph, Slow()).history
    assert history.index.tolist() == [0, 1, 2, 3]
    assert history["phase"].tolist() == ["compute"] * 4
    assert history["active"].tolist() == [4, 2, 2, 1]
    assert history["awake"].tolist() == [0, 0, 0, 0]
    assert history["messages"].tolist() == [2, 2, 1, 0]
    assert (history["bytes"] > 0).tolist() == [True, True, True, False]
    assert (history["seconds"] >= history["slowest"]).all()
    assert (history["slowest"] >= history["mean"]).all()
    assert (history["barrier"] >= 0).all()
    # Each partition has one vertex. The active ones are 0 to 3, then 1 and 2, 2 and 3, and 3.
    assert history["seconds"].tolist() == [10, 5, 7, 4]
    assert history["slowest"].tolist() == [4, 3, 4, 4]
    assert history["mean"].tolist() == [10 / 4, 5 / 4, 7 / 4, 4 / 4]
    # What is left after the least time in which two cores could compute: 5, 3, 4 and 4 seconds.
    assert history["barrier"].tolist() == [5, 2, 3, 0]
