import shutil
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

import pytest
from distributed import Client

import bsp_dask as bsp
from bsp_dask.report import file
from bsp_dask.workflow import START, StateGraph, interrupt
from tests.report.support import Count, Page, star, wait_until


class State(TypedDict):
    text: str


@pytest.fixture
def path(tmp_path):
    return tmp_path / "reports" / "run.html"


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(file, "SECONDS", 0.02)


def test_a_finished_run_leaves_one_page_with_its_figures(scheduler, path, tmp_path):
    bsp.run(star(), Count(), report=str(path), checkpoint=tmp_path / "ck", checkpoint_every=1)
    page = Page(path)
    assert (page.state, page.reloads) == ("finished", False)
    tiles = ["Supersteps", "Vertices", "Directed edges", "Partitions", "Snapshots", "Recoveries"]
    assert [*map(page.after, tiles)] == ["3", "6", "6", "2", "3", "0"]
    assert (page.after("Messages"), page.after("Aggregate total")) == ("12 in all", "last 12")
    assert {"compute", "skew", "traffic", "barrier", "measured"} <= {*page.texts}
    assert {"Workers", "peak memory", "spilled"} <= {*page.texts}
    assert [*path.parent.iterdir()] == [path]


def test_the_page_catches_up_during_a_long_superstep(path, quick):
    steps = bsp.steps(star(), Count(9), report=path)
    for _ in range(4):
        next(steps)
    wait_until(lambda: Page(path).after("Supersteps") == "4")
    assert (Page(path).state, Page(path).reloads) == ("running", True)
    steps.close()
    assert (Page(path).state, Page(path).reloads) == ("stopped", False)


def test_a_fast_run_writes_only_its_start_and_its_end(path, monkeypatch):
    written, render = [], file.render
    monkeypatch.setattr(file, "SECONDS", 3600)
    monkeypatch.setattr(file, "render", lambda s, *rest: written.append(s) or render(s, *rest))
    bsp.run(star(), Count(20), report=path)
    assert [(s.state, len(s.rows)) for s in written] == [("running", 0), ("finished", 20)]


@pytest.mark.parametrize("fail", [0, 2])
def test_a_failure_is_shown_as_text_and_the_barrier_is_timed_before_it(path, fail, monkeypatch):
    timed = []
    monkeypatch.setattr(file, "idle_barrier", lambda count: timed.append(count) or 0.001)
    with pytest.raises(ValueError, match="went wrong"):
        bsp.run(star(), Count(5, fail), report=path)
    page = Page(path)
    assert (page.state, page.reloads, page.after("Supersteps")) == ("failed", False, str(fail))
    assert any(text.startswith("ValueError: <img src=x> went wrong") for text in page.texts)
    assert timed == [2]


def test_a_recovery_and_a_resume_are_shown(two_workers, path, tmp_path):
    saving = {"checkpoint": tmp_path / "ck", "checkpoint_every": 2}
    with Client(two_workers):  # with it goes all that the workers hold
        steps = bsp.steps(star(), Count(6), report=path, **saving)
        for _ in range(4):
            next(steps)
    with Client(two_workers):
        assert [step.number for step in steps] == [4, 5]
    page = Page(path)
    assert [page.state, page.after("Supersteps"), page.after("Recoveries")] == [
        "finished",
        "6",
        "1",
    ]
    assert {"lost data after superstep 3", "resuming after superstep 2"} <= {*page.texts}


def test_an_iterator_left_at_exit_leaves_a_stopped_page(path):
    script = (
        "import sys, bsp_dask as bsp; from tests.report.support import *; "
        "steps = bsp.steps(star(), Count(), report=sys.argv[1]); next(steps)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr, Page(path).state) == (0, b"", "stopped")


def test_a_paused_run_gives_way_to_a_later_one_on_the_same_path(path):
    steps = bsp.steps(star(), Count(), report=path)
    bsp.resume(next(steps), Count(), report=path)
    steps.close()
    assert Page(path).state == "finished"


@pytest.mark.parametrize("content", [b"src,dst\n1,2\n", b"<!doctype html><p>mine", b""])
def test_another_file_is_never_replaced_nor_one_behind_a_link(tmp_path, content):
    (mine := tmp_path / "mine.html").write_bytes(content)
    (link := tmp_path / "link.html").symlink_to(mine)
    for target in (mine, link):
        with pytest.raises(bsp.Error, match="not the report of a run"):
            bsp.run(star(), Count(fail=0), report=target)
    assert mine.read_bytes() == content


@pytest.mark.parametrize(
    "target", ["", ".", "new/", "file/run.html", "memory://run.html", "x" * 300, "a\0b", True]
)
def test_a_path_that_will_not_do_is_refused_before_the_run(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    with pytest.raises(bsp.Error, match="report="):
        bsp.run(star(), Count(fail=0), report=target)
    assert [found.name for found in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("mishap", [lambda p: shutil.rmtree(p.parent), lambda p: p.write_text("!")])
def test_a_later_failure_to_write_is_only_a_warning(path, mishap, caplog, monkeypatch):
    monkeypatch.setattr(file, "SECONDS", 3600)
    for step in bsp.steps(star(), Count(), report=path):
        if step.number == 0:
            mishap(path)
    assert step.number == 2
    assert caplog.text.count("Cannot write the report") == 1
    assert [found.read_text() for found in path.parent.glob("*")] in ([], ["!"])


@pytest.mark.parametrize(("node", "state"), [(lambda _: None, "finished"), (interrupt, "stopped")])
def test_a_workflow_has_a_page_without_graph_facts(path, node, state):
    flow = StateGraph(State).add_node("<b>", lambda _: None).add_node("last", lambda s: node(s))
    flow.add_edge(START, "<b>").add_edge("<b>", "last").compile(name="<i>").invoke(
        {"text": ""}, report=path
    )
    page = Page(path)
    assert page.texts[0] == f"<i>: {state}"
    assert {"<b>", "Tasks"} <= {*page.texts}
    assert "Vertices" not in page.texts
