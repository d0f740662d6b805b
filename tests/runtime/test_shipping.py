"""Programs that the workers cannot import."""

import importlib
import subprocess
import sys
import threading

import pytest
from distributed import Client

import bsp_dask as bsp
from tests.pregel.support import column, graph_of, script

PROGRAM = """
from dataclasses import dataclass
import bsp_dask as bsp

STEP = 1

def merge(a, b):
    return a + b

class Stop(Exception):
    pass

@dataclass(frozen=True)
class Count(bsp.VertexProgram):
    fail: bool = False
    state = {"count": 0}

    def resolve_vertex(self, id, candidates):
        return {"count": 10 * STEP}

    @bsp.phase(sends=bsp.Reducer(merge, 0))
    def compute(self, vertex, messages):
        if self.fail:
            raise Stop("here")
        if vertex.superstep == 0:
            vertex.send_to_neighbors(STEP)
            vertex.add_vertex(3)
        vertex["count"] += sum(messages)
        vertex.vote_to_halt()
"""
EDGES = [(1, 2), (1, 3), (2, 3)]

# As in a notebook, the source is in no file. A cell changes a global between runs.
CELLS = """
import sys
import pandas as pd
from distributed import Client

with Client(sys.argv[1]):
    graph = bsp.Graph(pd.DataFrame({"src": [1, 1, 2], "dst": [2, 3, 3]}), npartitions=2)
    for STEP in map(int, sys.argv[2]):
        print(bsp.run(graph, Count()).vertices["count"].compute().tolist())
"""


@pytest.fixture
def loose(tmp_path, monkeypatch, client):
    """Write and import a module that only this process can find."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def load(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        names.append(name)
        return importlib.import_module(name)

    yield load
    for name in names:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("source", "values"),
    [(["job.py"], "1"), (["-c", PROGRAM + CELLS], "121")],
    ids=["script", "notebook"],
)
def test_a_program_in_main_runs_on_workers(client, tmp_path, source, values):
    (tmp_path / "job.py").write_text(PROGRAM + CELLS)
    command = [sys.executable, *source, client.scheduler.address, values]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    expected = [str([0, step, 12 * step]) for step in map(int, values)]
    assert done.stdout.splitlines() == expected, done.stderr


def test_workers_in_the_drivers_process_see_a_changed_global():
    exec(PROGRAM, notebook := {"__name__": "__main__"})
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **local):
        for step in (1, 2):
            notebook["STEP"] = step
            last = bsp.run(graph_of(EDGES), notebook["Count"]())
            assert column(last, "count") == {1: 0, 2: step, 3: 12 * step}


def test_a_loose_module_travels_with_its_program(loose):
    module, graph = loose("loose_count", PROGRAM), graph_of(EDGES)
    assert column(bsp.run(graph, module.Count()), "count") == {1: 0, 2: 1, 3: 12}
    with pytest.raises(module.Stop, match="here"):
        bsp.run(graph, module.Count(fail=True))


def test_a_module_that_the_workers_lack_is_an_error_and_kills_none(loose, client):
    loose("loose_helper", "def merge(a, b): return a + b")
    source = PROGRAM.replace("class Stop", "from loose_helper import merge\nclass Stop")
    workers = client.nthreads()
    with pytest.raises(bsp.ProgramError, match="Count: A worker cannot import 'loose_helper'"):
        bsp.run(graph_of(EDGES), loose("loose_user", source).Count())
    assert client.nthreads() == workers


def test_a_program_that_cannot_be_pickled_says_so(client):
    lock = threading.Lock()
    with pytest.raises(bsp.ProgramError, match=r"Script: .*cannot be sent to the workers"):
        bsp.run(graph_of(EDGES), script(lambda v, _: lock.locked()))
