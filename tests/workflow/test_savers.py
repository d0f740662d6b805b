import asyncio
import copy
import operator
import pickle
import random
from itertools import count
from typing import Annotated, Any, TypedDict

import pytest
from langgraph.checkpoint import base, memory

from bsp_dask.errors import Error, SnapshotError
from bsp_dask.runtime.store import MemoryStore
from bsp_dask.workflow import (
    END,
    START,
    Command,
    InMemorySaver,
    MessagesState,
    ParquetSaver,
    Send,
    StateGraph,
    interrupt,
)
from bsp_dask.workflow.checkpoint import sharing
from tests.workflow.support import THREAD, mapping

SIZE = 300_000
BIG = random.Random(1).randbytes(SIZE)


class Loop(TypedDict):
    big: Any
    n: int
    out: Annotated[list, operator.add]


def looping(node, steps):
    graph = StateGraph(Loop).add_node("step", node).add_edge(START, "step")
    return graph.add_conditional_edges("step", lambda s: "step" if s["n"] < steps else END)


def step(state):
    return {"n": state["n"] + 1}


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_a_large_value_is_stored_once_in_states_updates_sends_and_subgraphs(scheduler, tmp_path):
    graph = StateGraph(Loop).add_node("inner", looping(step, 3).compile())
    graph.add_node("read", lambda arg: {"out": [arg["big"] == [BIG] and interrupt(arg["n"])]})
    graph.add_conditional_edges("inner", lambda s: [Send("read", s | {"n": n}) for n in range(3)])
    app = graph.add_edge(START, "inner").compile(ParquetSaver(tmp_path))
    questions = app.invoke({"big": [BIG], "n": 0}, THREAD)["__interrupt__"]
    result = app.invoke(Command(resume={q.id: q.value for q in questions}), THREAD)
    assert result == {"big": [BIG], "n": 3, "out": [0, 1, 2]}
    history = [past.values.get("big") for past in app.get_state_history(THREAD)]
    assert history == [[BIG], [BIG], [BIG], None]
    assert SIZE < size(tmp_path) < 1.3 * SIZE


def test_a_growing_chat_is_not_stored_again_at_every_turn():
    texts, saver = [random.Random(n).randbytes(4000).hex() for n in range(40)], InMemorySaver()
    graph = StateGraph(MessagesState).add_node("listen", lambda _: None).add_edge(START, "listen")
    app = graph.compile(saver)
    for text in texts:
        app.invoke({"messages": text}, THREAD)
    assert sum(map(len, saver._threads["t"].values())) < 10 * sum(map(len, texts))  # not 20 times
    saver.prune(["t"])
    assert [message.content for message in app.get_state(THREAD).values["messages"]] == texts


@pytest.mark.parametrize("length", [4092, 4093, 4109, 4110, 8205, 3 * 4096 + 13])
def test_a_value_may_end_anywhere_in_a_piece_and_repeat_one(length):
    app = looping(step, 1).compile(InMemorySaver())
    app.invoke({"big": bytes(length), "n": 0}, THREAD)
    assert app.get_state(THREAD).values["big"] == bytes(length)


def test_a_run_leaves_nothing_in_a_thread_that_was_deleted_under_it(tmp_path):
    saver = ParquetSaver(tmp_path)
    app = looping(lambda _: saver.delete_thread("t") or {"big": BIG}, 1).compile(saver)
    with pytest.raises(SnapshotError, match="emptied"):
        app.invoke({"n": 0}, THREAD)
    assert not list(tmp_path.iterdir())


def test_an_unchanged_value_is_not_encoded_again(monkeypatch):
    names, encode = [], sharing.encode
    monkeypatch.setattr(sharing, "encode", lambda v, name: names.append(name) or encode(v, name))
    looping(step, 20).compile(InMemorySaver()).invoke({"big": [1], "n": 0}, THREAD)
    assert names.count("state['big']") == 1


def test_an_object_that_is_changed_and_written_again_is_saved_again():
    mine = []
    app = looping(lambda s: mine.append(0) or step(s) | {"big": mine}, 3).compile(InMemorySaver())
    app.invoke({"n": 0}, THREAD)
    assert [len(past.values.get("big", ())) for past in app.get_state_history(THREAD)][:3] == [
        3,
        2,
        1,
    ]


def test_equal_large_values_come_back_as_separate_objects():
    app = looping(step, 1).compile(InMemorySaver())
    app.invoke({"big": [BIG], "out": [BIG], "n": 0}, THREAD)
    values = app.get_state(THREAD).values
    assert values["big"] == values["out"]
    assert values["big"] is not values["out"]


def paused(saver):
    """The question's superstep has a finished task, and `items` was stored by the first entry."""
    app = mapping(lambda item: {"out": [item[:5000] or interrupt("?")]}).compile(saver)
    app.invoke({"items": [BIG, b""]}, THREAD)
    return app


ANSWERED = {"items": [BIG, b""], "out": [BIG[:5000], "yes"]}


@pytest.mark.parametrize("in_memory", [False, True])
def test_pruning_keeps_what_resuming_needs_and_deleting_keeps_nothing(tmp_path, caplog, in_memory):
    app = paused(saver := InMemorySaver() if in_memory else ParquetSaver(tmp_path))
    app.invoke({"items": []}, other := {"configurable": {"thread_id": 7}})
    latest = app.get_state(THREAD)
    saver.prune(["t", "never used"])
    assert [past.config for past in app.get_state_history(THREAD)] == [latest.config]
    assert (app.get_state(THREAD), caplog.text) == (latest, "")
    assert app.invoke(Command(resume="yes"), THREAD) == ANSWERED

    app.update_state(THREAD, {"items": "small"})
    asyncio.run(saver.aprune(["t"]))
    assert app.get_state(THREAD).values == ANSWERED | {"items": "small"}
    assert size(tmp_path) < SIZE / 10
    asyncio.run(saver.adelete_thread("t"))
    assert (app.get_state(THREAD).values, len(list(app.get_state_history(other)))) == ({}, 2)
    for folder in tmp_path.iterdir():
        (folder / "state-00000009-0123456789abcdef/values").mkdir(parents=True)  # as a kill leaves
    saver.prune([7], strategy="delete")
    assert not list(tmp_path.iterdir())
    assert not list(app.get_state_history(other))


@pytest.mark.parametrize("strategy", ["keep_latest", "delete"])
def test_a_deletion_may_end_after_any_file(monkeypatch, strategy):
    original = paused(InMemorySaver())
    latest, delete = original.get_state(THREAD), MemoryStore._delete
    for cut in count():
        saver, left = copy.deepcopy(original.checkpointer), []

        def killed(store, paths, cut=cut, left=left):
            delete(store, paths[:cut])
            left += paths[cut:]
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(MemoryStore, "_delete", killed)
            with pytest.raises(KeyboardInterrupt):
                saver.prune(["t"], strategy=strategy)
        app = mapping(lambda _: {"out": [interrupt("?")]}).compile(saver)
        if strategy == "keep_latest" or app.get_state(THREAD).values:
            assert app.get_state(THREAD) == latest
            assert app.invoke(Command(resume="yes"), THREAD) == ANSWERED
        else:
            assert app.invoke({"items": []}, THREAD) == {"items": [], "out": []}
        if not left:
            break
    assert cut > 2


def test_pruning_stops_a_run_and_keeps_its_last_checkpoint():
    app = looping(step, 5).compile(saver := InMemorySaver())
    next(stream := app.stream({"big": BIG, "n": 0}, THREAD, stream_mode="values"))
    saver.prune(["t"])
    with pytest.raises(SnapshotError, match="taken over"):
        list(stream)
    assert app.invoke(None, THREAD) == {"big": BIG, "n": 5, "out": []}


def test_pruning_passes_over_a_damaged_checkpoint(tmp_path):
    app = looping(step, 2).compile(saver := ParquetSaver(tmp_path))
    app.invoke({"big": BIG, "n": 0}, THREAD)
    max(tmp_path.glob("*/state-*/values/*")).write_bytes(b"PAR1")
    saver.prune(["t"])
    assert app.invoke(None, THREAD) == {"big": BIG, "n": 2, "out": []}

    next(tmp_path.glob("*/shared-*/*/*")).unlink()
    with pytest.raises(SnapshotError, match=r"shared.*missing.*delete_thread"):
        app.invoke({"n": 0}, THREAD)


def test_a_thread_is_pruned_and_deleted_on_an_object_store(s3):
    bucket, options = s3
    app = paused(saver := ParquetSaver(f"{bucket}/pruned", options))
    saver.prune(["t"])
    assert app.invoke(Command(resume="yes"), THREAD) == ANSWERED
    saver.delete_thread("t")
    assert not saver.open("t").exists()


def test_each_method_of_langgraphs_savers_works_or_says_what_to_use(tmp_path):
    public = {name for name in dir(base.BaseCheckpointSaver) if not name.startswith("_")}
    for saver in (InMemorySaver(), ParquetSaver(tmp_path)):
        assert type(pickle.loads(pickle.dumps(saver))) is type(saver)
        for name in public - {"prune", "aprune", "delete_thread", "adelete_thread"}:
            assert not hasattr(saver, name)
            with pytest.raises(Error, match=f"Saver.{name} is not supported"):
                getattr(saver, name)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: mapping(print).compile(memory.InMemorySaver()), "from bsp_dask.workflow"),
        (lambda: InMemorySaver(serde=object()), "serde.*not supported"),
        (lambda: InMemorySaver().prune("job"), r"prune\(\['job'\]\)"),
        (lambda: InMemorySaver().prune(["job"], strategy="all"), "keep_latest"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(Error, match=message):
        mistake()
