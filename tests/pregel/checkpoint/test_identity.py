"""A folder never gives one job's answer to another."""

import os
import subprocess
import sys
from dataclasses import dataclass
from types import ModuleType

import pandas as pd
import pytest
from scipy import sparse

import bsp_dask as bsp
from bsp_dask.algorithms.pagerank import PageRank
from bsp_dask.cli.programs import load_program
from tests.pregel.checkpoint.cluster import Watcher
from tests.pregel.checkpoint.programs import values

EDGES = pd.DataFrame({"src": [1], "dst": [2]})
SOURCE = """
import logging
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

import bsp_dask as bsp
import identity_helpers

STEP = 1
NAMES = {"ann", "bob", "cy", "dee"}
PLACES = {name: len(name) for name in NAMES}
SEEN, LOCK, LOG = {}, threading.Lock(), logging.getLogger(__name__)
UNUSED = 1


@lru_cache
def scaled(x):
    from identity_late import SHIFT

    with LOCK:
        SEEN[x] = x * identity_helpers.factor() + SHIFT
    LOG.debug("%s", PLACES)
    return SEEN[x]


class Base(bsp.Program):
    @property
    def bonus(self):
        return 0


@dataclass(frozen=True)
class Adder(Base):
    state = {"x": 0}

    def master(self):
        for _ in range(2):
            yield bsp.Call(self.add)

    @bsp.phase(sends=bsp.Sum("int64"))
    def add(self, v, _):
        v["x"] = np.add(v["x"], self.amount())

    def amount(self):
        return scaled(STEP) + self.bonus + ("eve" in {"ann", "bob", "cy"})
"""
FILES = {
    "program": SOURCE,
    "identity_helpers": "def factor():\n    return 1\n\nOTHER = 1\n",
    "identity_late": "SHIFT = 0\n",
}


@pytest.fixture(scope="module")
def graph():
    return bsp.Graph(EDGES)


@pytest.fixture
def load(monkeypatch):
    """The program with an edit, defined as a notebook does it: without a file."""

    def program(old="", new=""):
        assert any(old in source for source in FILES.values())
        for name, source in reversed(FILES.items()):
            monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
            exec(source.replace(old, new), vars(module))
        return module.Adder()

    return program


@pytest.fixture
def retry(tmp_path):
    return {"checkpoint": tmp_path / "ck", "resume": True}


@pytest.mark.parametrize(
    "edit",
    [
        ("np.add", "np.subtract"),
        ("range(2)", "range(3)"),
        ("+ self.bonus", "- self.bonus"),
        ("return 0", "return 1"),
        ("x * identity", "x + identity"),
        ("STEP = 1", "STEP = 2"),
        ('{"x": 0}', '{"x": 0.0}'),
        ("bsp.Sum", "bsp.Min"),
        ("return 1", "return 2"),
        ("SHIFT = 0", "SHIFT = 1"),
    ],
)
def test_a_finished_folder_refuses_changed_code(graph, load, retry, edit):
    assert values(bsp.run(graph, load(), **retry)) == [2, 2]
    with pytest.raises(bsp.SnapshotError, match="code has changed"):
        bsp.run(graph, load(*edit), **retry)


@pytest.mark.parametrize(
    "edit",
    [
        ("UNUSED = 1", "UNUSED = 2"),
        ("OTHER = 1", "OTHER = 2"),
        (":\n", ":\n\n  # why\n"),
        ("def amount(self):", 'def amount(self):\n        "A docstring."'),
        ("np.add(v", "np.add(\nv"),
    ],
)
def test_an_edit_that_changes_nothing_is_not_refused(graph, load, retry, edit):
    program = load()
    for again in (program, program, None):  # the first run has filled a global cache
        assert values(bsp.run(graph, again or load(*edit), **retry)) == [2, 2]


def test_a_run_belongs_to_the_code_that_finished_it(graph, load, retry):
    bug = "self.amount())", "self.amount() // (1 - v.superstep))"
    with pytest.raises(ZeroDivisionError):
        bsp.run(graph, load(*bug), **retry)
    for resumed in (0, 1):
        assert values(bsp.run(graph, load(), report=(watcher := Watcher()), **retry)) == [2, 2]
        assert watcher.at("resume") == [resumed]
    with pytest.raises(bsp.SnapshotError, match="code has changed"):
        bsp.run(graph, load(*bug), **retry)


def test_a_run_is_finished_however_its_master_comes_to_return(graph, load, tmp_path):
    left, shortened = ({"checkpoint": tmp_path / name, "resume": True} for name in "ab")
    steps = bsp.steps(graph, load(), **left)
    assert [next(steps).number, next(steps).number] == [0, 1]
    steps.close()
    with pytest.raises(bsp.NotConverged):
        bsp.run(graph, load("range(2)", "range(9)"), max_supersteps=2, **shortened)
    assert values(bsp.run(graph, load(), **shortened)) == [2, 2]
    for options in (left, shortened):
        with pytest.raises(bsp.SnapshotError, match="code has changed"):
            bsp.run(graph, load("STEP = 1", "STEP = 2"), **options)


def test_resume_takes_changed_code_only_if_that_has_something_to_compute(graph, load, retry):
    bsp.run(graph, load(), checkpoint_every=1, **retry)
    first, last = bsp.snapshots(retry["checkpoint"]).values()
    assert values(bsp.resume(last, load())) == [2, 2]
    assert values(bsp.resume(first, load("STEP = 1", "STEP = 5"))) == [6, 6]
    assert values(bsp.resume(last, load("range(2)", "range(3)"))) == [3, 3]
    with pytest.raises(bsp.SnapshotError, match="code has changed"):
        bsp.resume(last, load("STEP = 1", "STEP = 5"))


def test_another_process_knows_a_moved_script_and_refuses_an_edited_one(
    graph, load, retry, tmp_path, monkeypatch
):
    EDGES.to_parquet(tmp_path / "edges.parquet")
    for name, source in FILES.items():
        (tmp_path / f"{name}.py").write_text(source)
    command = [sys.executable, "-m", "bsp_dask", "run", "program.py:Adder", "edges.parquet"]
    seeded = os.environ | {"PYTHONHASHSEED": "1"}
    subprocess.run([*command, "--checkpoint", "ck"], cwd=tmp_path, env=seeded, check=True)

    assert values(bsp.run(graph, load(), **retry)) == [2, 2]
    monkeypatch.setattr(sys, "path", [*sys.path])
    moved = tmp_path / "moved.py"
    moved.write_text(SOURCE.replace("\n\n", "\n\n# why\n\n"))
    assert values(bsp.run(graph, load_program(f"{moved}:Adder")(), **retry)) == [2, 2]
    moved.write_text(SOURCE.replace("STEP = 1", "STEP = 2"))
    with pytest.raises(bsp.SnapshotError, match="code has changed"):
        bsp.run(graph, load_program(f"{moved}:Adder")(), **retry)


class Applier(bsp.Program):
    """It is no dataclass."""

    __slots__ = ("slotted",)
    state = {"x": 0}

    def __init__(self, held=None, slotted=None):
        self.held, self.slotted = held, slotted

    @bsp.phase()
    def compute(self, v, _):
        v.vote_to_halt()


@pytest.mark.parametrize("name", ["held", "slotted"])
@pytest.mark.parametrize(
    ("one", "other"),
    [(sparse.eye_array(2), 5 * sparse.eye_array(2)), (lambda x: x + 1, lambda x: x * 10)],
)
def test_a_parameter_is_compared_by_its_content(graph, retry, name, one, other):
    for _ in range(2):
        bsp.run(graph, Applier(**{name: one}), **retry)
    with pytest.raises(bsp.SnapshotError, match=f"parameter {name}"):
        bsp.run(graph, Applier(**{name: other}), **retry)


@dataclass(frozen=True)
class Echo(bsp.Program):
    """Only the first superstep's aggregate, which the master keeps, holds `number`."""

    number: int = 0
    state = {"x": 0}

    def master(self):
        said = (yield bsp.Call(self.say)).aggregates["said"]
        yield bsp.Call(self.set, x=0)
        yield bsp.Call(self.set, x=said)

    @bsp.phase(aggregates={"said": bsp.Max("int64")})
    def say(self, v, _):
        v.aggregate(said=self.number)

    @bsp.phase(aggregates={"said": bsp.Max("int64")})
    def set(self, v, _, x):
        v["x"] = x


def test_a_fork_is_compared_by_its_whole_history(graph, retry):
    one, other = ([*bsp.steps(graph, Echo(number))][1] for number in (1, 2))
    assert values(bsp.resume(one, Echo(), **retry)) == [1, 1]
    with pytest.raises(bsp.SnapshotError, match="history forked from"):
        bsp.resume(other, Echo(), **retry)


def test_a_built_in_is_not_compared_by_code(graph, retry, monkeypatch):
    ranks, master = bsp.pagerank(graph, **retry).compute(), PageRank.master
    monkeypatch.setattr(PageRank, "master", lambda self: (yield from master(self)))
    pd.testing.assert_frame_equal(bsp.pagerank(graph, **retry).compute(), ranks)
    monkeypatch.setattr(PageRank, "master", None)
    monkeypatch.setattr(PageRank, "revision", 99, raising=False)
    pd.testing.assert_frame_equal(bsp.pagerank(graph, **retry).compute(), ranks)


def test_a_new_revision_starts_a_half_done_run_again(graph, load, retry):
    with pytest.raises(bsp.NotConverged):
        bsp.run(graph, load(), max_supersteps=1, **retry)
    revised = load('state = {"x": 0}', 'state = {"x": 10}\n    revision = 2')
    assert values(bsp.run(graph, revised, **retry)) == [12, 12]


def test_a_parameter_called_revision_is_a_parameter(graph, retry):
    @dataclass(frozen=True)
    class Report(Applier):
        revision: int
        title: str  # which could not follow, if Program gave `revision` a default

    bsp.run(graph, Report(2, "a"), **retry)
    with pytest.raises(bsp.SnapshotError, match="parameter revision is 2 there and 3 here"):
        bsp.run(graph, Report(3, "a"), **retry)
