import datetime as dt
import threading
import time

import pyarrow.parquet as pq
import pytest

from bsp_dask.errors import Error, SnapshotError
from bsp_dask.workflow import START, Command, ParquetSaver, StateGraph, interrupt
from tests.workflow.support import THREAD, Calls, Out, State, mapping, until


def asking(calls):
    def work(n):
        calls.add(n)
        return {"out": [interrupt(n) if n < 0 else n]}

    return work


def test_values_survive_a_checkpoint_as_state_input_and_write(tmp_path):
    value = {(1, 2): {b"x"}, 3: dt.date(2020, 1, 2)}
    graph = mapping(lambda item: {"out": [item or interrupt(value)]})
    graph.compile(ParquetSaver(tmp_path)).invoke({"items": (value, None)}, THREAD)
    app = graph.compile(ParquetSaver(tmp_path))
    assert app.get_state(THREAD).interrupts[0].value == value
    result = app.invoke(Command(resume=None), THREAD)
    assert result == {"items": (value, None), "out": [value, None]}
    files = list(tmp_path.rglob("*.parquet"))
    assert {tuple(pq.read_schema(file).names) for file in files} == {("key", "value")}


def test_a_value_that_cannot_be_saved_names_its_key_and_loses_no_other(tmp_path):
    saver = ParquetSaver(tmp_path)
    app = mapping(lambda n: {"out": [n or time.sleep(0.1) or object()]}).compile(saver)
    with pytest.raises(SnapshotError, match=r"\['items'\]: range is not"):
        app.invoke({"items": range(2)}, THREAD)
    with pytest.raises(SnapshotError, match=r"\['out'\]: object is not"):
        app.invoke({"items": [1, 0]}, THREAD)
    mended = mapping(lambda n: {"out": ["again"]}).compile(saver)
    assert mended.invoke(None, THREAD)["out"] == [1, "again"]


def test_thread_ids_stay_in_the_folder_and_apart(tmp_path):
    folder = tmp_path / "a" / "b"
    app = mapping(lambda n: {"out": [n]}).compile(ParquetSaver(folder))
    ids = ["..", "../x", str(tmp_path / "x"), "a/b", "a_b", "A_B", "", "*", "x::y", "é\0" * 300, 7]
    for id in ids:
        assert app.invoke({"items": [id]}, {"configurable": {"thread_id": id}})["out"] == [id]
    assert len(list(folder.iterdir())) == len(ids)
    assert all(folder in path.parents for path in tmp_path.rglob("*") if path.is_file())


def test_several_interrupts_are_answered_by_id(scheduler, tmp_path):
    calls = Calls(tmp_path)
    app = mapping(asking(calls)).compile(ParquetSaver(tmp_path))
    first, second = app.invoke({"items": [-1, 5, -2]}, THREAD)["__interrupt__"]
    with pytest.raises(Error, match=f"Answer by id.*{first.id}"):
        app.invoke(Command(resume="which?"), THREAD)
    assert app.invoke(Command(resume={second.id: "b"}), THREAD)["__interrupt__"] == [first]
    with pytest.raises(Error, match="Answer by id"):
        app.invoke(Command(resume={second.id: "stale"}), THREAD)
    assert app.invoke(Command(resume="a"), THREAD)["out"] == ["a", 5, "b"]
    assert calls.counts()["5"] == 1
    with pytest.raises(Error, match="No interrupt is waiting"):
        app.invoke(Command(resume="more"), THREAD)


def test_a_subgraph_resumes_where_it_stood(scheduler, tmp_path):
    calls = Calls(tmp_path)
    inner = mapping(lambda n: {"out": [calls.add(f"first{n}")]}, Out)
    inner.add_node("ask", lambda s: {"out": [interrupt("?") if s["items"] == [1] else "-"]})
    app = mapping(inner.add_edge("work", "ask").compile()).compile(ParquetSaver(tmp_path))
    app.invoke({"items": [{"items": [1]}, {"items": [2]}]}, THREAD)
    assert app.invoke(Command(resume="yes"), THREAD)["out"] == [1, "yes", 1, "-"]
    assert calls.counts() == {"first1": 1, "first2": 1}


def test_a_half_met_join_survives_a_pause(tmp_path):
    graph = StateGraph(State).add_edge(START, "a").add_edge(START, "b").add_edge("b", "ask")
    for name in ("a", "b", "meet"):
        graph.add_node(name, lambda state, name=name: {"out": [name]})
    graph.add_node("ask", lambda state: {"out": [interrupt("?")]}).add_edge(["a", "ask"], "meet")
    app = graph.compile(ParquetSaver(tmp_path))
    app.invoke({}, THREAD)
    assert app.invoke(Command(resume="yes"), THREAD)["out"] == ["a", "b", "yes", "meet"]


def test_an_edit_keeps_the_results_of_unchanged_tasks(tmp_path):
    calls = Calls(tmp_path)
    app = mapping(asking(calls)).compile(ParquetSaver(tmp_path))
    app.invoke({"items": [1, -1, 2]}, THREAD)
    app.update_state(THREAD, {"items": [2, 3, 1]})
    assert app.invoke(None, THREAD)["out"] == [2, 3, 1]
    assert set(calls.counts().values()) == {1}


def half_failed(folder, version):
    """Of two nodes that read the state, `a` has finished and `b` has failed."""

    started = threading.Event()

    def a(state):
        started.set()
        return {"out": [("a", state["items"], version[0])]}

    def b(state):
        until(started.is_set)
        return {"out": [("b", state["items"], 2 // (version[0] - 1))]}

    graph = StateGraph(State).add_node(a).add_node(b).add_edge(START, "a").add_edge(START, "b")
    app = graph.compile(ParquetSaver(folder))
    with pytest.raises(ZeroDivisionError):
        app.invoke({"items": "old"}, THREAD)
    version[0] = 2
    return app


@pytest.mark.parametrize("as_node", [None, START])
def test_a_finished_node_runs_again_on_the_edited_state(tmp_path, as_node):
    app = half_failed(tmp_path, [1])
    app.update_state(THREAD, {"items": "new"}, as_node)
    assert app.invoke(None, THREAD)["out"] == [("a", "new", 2), ("b", "new", 2)]


def test_naming_the_newest_checkpoint_runs_its_finished_tasks_again(tmp_path):
    app = half_failed(tmp_path, [1])
    assert app.invoke(None, app.get_state(THREAD).config)["out"][0] == ("a", "old", 2)


def test_an_edit_can_stand_in_for_a_waiting_task(tmp_path):
    app = mapping(asking(Calls(tmp_path))).compile(ParquetSaver(tmp_path))
    app.invoke({"items": [-1, 5, -2]}, THREAD)
    app.update_state(THREAD, {"out": ["a"]}, as_node="work")
    assert [question.value for question in app.get_state(THREAD).interrupts] == [-2]
    app.update_state(THREAD, {"out": ["b"]}, as_node="work")
    assert app.get_state(THREAD).next == ()
    assert app.invoke(None, THREAD)["out"] == ["a", 5, "b"]


def test_a_waiting_subgraph_sees_an_edit(tmp_path):
    inner = StateGraph(State).add_node("ask", lambda s: {"out": [s["items"], interrupt("?")]})
    graph = StateGraph(State).add_node("inner", inner.add_edge(START, "ask").compile())
    app = graph.add_edge(START, "inner").compile(ParquetSaver(tmp_path))
    app.invoke({"items": "old"}, THREAD)
    app.update_state(THREAD, {"items": "new"})
    assert app.invoke(Command(resume="yes"), THREAD) == {"items": "new", "out": ["new", "yes"]}


def test_a_fork_runs_its_tasks_again_and_leaves_the_past_alone(tmp_path):
    calls = Calls(tmp_path)
    app = mapping(lambda n: {"out": [calls.add(n)]}).compile(ParquetSaver(tmp_path))
    app.invoke({"items": [0]}, THREAD)
    end, before, _ = app.get_state_history(THREAD)
    assert end.parent_config == before.config
    assert app.invoke(None, before.config)["out"] == app.get_state(THREAD).values["out"] == [2]
    assert app.get_state(end.config).values["out"] == [1]


def test_an_earlier_interrupt_can_be_answered_differently(tmp_path):
    app = mapping(asking(Calls(tmp_path))).compile(ParquetSaver(tmp_path))
    app.invoke({"items": [-1]}, THREAD)
    asked = app.get_state(THREAD).config
    assert app.invoke(Command(resume="a"), asked)["out"] == ["a"]
    assert app.invoke(None, asked)["__interrupt__"][0].value == -1
    assert app.invoke(Command(resume="b"), THREAD)["out"] == ["b"]


def test_leaving_a_stream_saves_the_running_tasks_and_starts_no_more(scheduler, tmp_path):
    calls = Calls(tmp_path)
    graph = mapping(lambda n: calls.add(n) and (time.sleep(0.1) or {"out": [n]}))
    app = graph.compile(ParquetSaver(tmp_path))
    for _ in app.stream({"items": list(range(60))}, THREAD | {"max_concurrency": 2}):
        break
    assert len(app.get_state(THREAD).values["out"]) == calls.counts().total() < 60
    assert app.invoke(None, THREAD)["out"] == list(range(60))
    assert calls.counts().total() == 60


def test_writes_are_saved_while_a_sibling_runs_and_the_reader_dawdles(scheduler, tmp_path):
    graph = mapping(lambda n: {"out": [n or until((tmp_path / "saved").exists)]})
    app = graph.compile(ParquetSaver(tmp_path))
    stream = app.stream({"items": [0, 1]}, THREAD)
    next(stream)
    until(lambda: app.get_state(THREAD).values["out"] == [1], seconds=10)
    (tmp_path / "saved").touch()
    assert list(stream) == [{"work": {"out": [None]}}]


def test_damage_costs_only_what_the_file_held(tmp_path, caplog):
    calls = Calls(tmp_path)
    app = mapping(asking(calls)).compile(ParquetSaver(tmp_path))
    app.invoke({"items": [1, 2]}, THREAD)
    max(tmp_path.glob("*/state-*/values/*")).write_bytes(b"PAR1")
    assert app.invoke(None, THREAD)["out"] == [1, 2]
    assert calls.counts().total() == 2
    assert "cut short" in caplog.text

    for file in [max(tmp_path.glob("*/state-*/manifest.json")), *tmp_path.glob("*/writes-*/*/*")]:
        file.unlink()
    assert app.invoke(None, THREAD)["out"] == [1, 2]
    assert calls.counts().total() == 4


def test_the_later_of_two_runs_on_a_thread_stops_the_earlier(tmp_path):
    app = mapping(lambda n: {"out": [n]}).compile(ParquetSaver(tmp_path))
    earlier = app.stream({"items": [1]}, THREAD, stream_mode="values")
    next(earlier)
    assert app.invoke(None, THREAD)["out"] == [1]
    with pytest.raises(SnapshotError, match="Another run"):
        next(earlier)


def test_a_run_that_cannot_save_starts_no_more_tasks(scheduler, tmp_path):
    calls = Calls(tmp_path)
    app = mapping(lambda n: calls.add(n) and time.sleep(0.05)).compile(ParquetSaver(tmp_path))
    stream = app.stream({"items": list(range(200))}, THREAD | {"max_concurrency": 1})
    next(stream)
    app.update_state(THREAD, {})
    with pytest.raises(SnapshotError, match="Another run"):
        list(stream)
    time.sleep(0.6)
    count = calls.counts().total()
    time.sleep(0.3)
    assert calls.counts().total() == count < 200


def test_a_thread_on_an_object_store(s3):
    bucket, options = s3
    saver = ParquetSaver(f"{bucket}/workflows", options)
    app = mapping(lambda n: {"out": [interrupt(n)]}).compile(saver)
    app.invoke({"items": [1]}, THREAD)
    assert app.invoke(Command(resume="yes"), THREAD)["out"] == ["yes"]


def test_what_cannot_be_resumed_says_why(tmp_path):
    app = mapping(interrupt).compile(ParquetSaver(tmp_path))
    assert app.get_state(THREAD).values == {}
    with pytest.raises(Error, match="thread_id"):
        app.invoke({"items": []})
    with pytest.raises(Error, match="'t' has nothing to continue"):
        app.invoke(None, THREAD)
    app.invoke({"items": [1]}, THREAD)
    with pytest.raises(Error, match="no checkpoint"):
        app.invoke(None, {"configurable": {"thread_id": "t", "checkpoint_id": "../x"}})
    with pytest.raises(Error, match="'wrok', which is not a node"):
        app.update_state(THREAD, {}, as_node="wrok")
    other = StateGraph(State).add_node("new", print).add_edge(START, "new")
    with pytest.raises(Error, match="'work', which is not a node"):
        other.compile(ParquetSaver(tmp_path)).invoke(None, THREAD)
