"""Jobs under a memory budget, on threads and on workers."""

import asyncio
import gc
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, get_task_stream
from scipy import sparse
from scipy.sparse import csgraph

import bsp_dask as bsp
from bsp_dask import scratch
from bsp_dask.cli.cluster import computing
from bsp_dask.graph.build import chunks, sizing
from bsp_dask.runtime import Each, each, gather, memory, persist
from bsp_dask.runtime.exchange import _Bundle
from bsp_dask.runtime.memory import total_budget


def random_edges(count, vertices):
    src, dst = np.random.default_rng(0).integers(vertices, size=(2, count))
    return pd.DataFrame({"src": src, "dst": dst})


def count_components(edges):
    size = edges.to_numpy().max() + 1
    matrix = sparse.coo_array((np.ones(len(edges), bool), (edges.src, edges.dst)), (size, size))
    return len(np.unique(csgraph.connected_components(matrix, directed=False)[1][edges.src]))


def scratch_bytes(folder):
    gc.collect()
    return sum(file.stat().st_size for file in Path(folder).glob("bsp-scratch-*/*"))


@contextmanager
def ulimit(name, most):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(kind := getattr(resource, name))
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.fixture
def short(monkeypatch, tmp_path):
    """This process counts as short of memory, whatever other tests have left in it."""
    monkeypatch.setattr(scratch.Space, "is_short", lambda self, more=0: True)
    with dask.config.set({"temporary-directory": str(tmp_path), "bsp.memory": "500MB"}):
        yield tmp_path


def test_the_command_stays_within_its_memory_and_removes_its_files(tmp_path):
    edges, budget = random_edges(12_000_000, 3_000_000), 600_000_000
    edges.to_parquet(tmp_path / "edges.parquet")
    command = [sys.executable, "-m", "bsp_dask", "run", "connected-components", "edges.parquet"]
    command += ["-o", "out", "--memory", str(budget)]
    environment = psutil.Process().environ() | {"DASK_TEMPORARY_DIRECTORY": "scratch"}
    peak = spilled = 0
    with psutil.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            used = process.memory_info()
            peak = max(peak, used.rss - used.shared)
            spilled = spilled or len([*tmp_path.glob("scratch/*/*")])
            time.sleep(0.01)
    assert process.returncode == 0
    assert peak < budget
    assert spilled
    assert not [*(tmp_path / "scratch").iterdir()]
    assert pd.read_parquet(tmp_path / "out")["component"].nunique() == count_components(edges)


def test_a_graph_keeps_only_its_own_files_and_they_go_with_it(short):
    bsp.Graph(random_edges(1_000_000, 1000), npartitions=2)
    gc.collect()  # compiling a kernel leaves cycles that hold its arguments
    graph = bsp.Graph(random_edges(1_000_000, 1000), npartitions=2)
    assert scratch_bytes(short) == 8_000_000  # each edge's two ends, once in each order
    del graph
    assert scratch_bytes(short) == 0


@pytest.mark.parametrize("make", [np.asarray, pa.array, lambda a: {0: pa.table({"a": a})}])
def test_a_spilled_result_of_any_kind_weighs_nothing_in_a_workers_memory(short, make, monkeypatch):
    async def weigh(value):
        return sizeof(value)

    held = persist(each("make", make, Each([np.arange(10**6)])))
    monkeypatch.setattr(scratch.Space, "is_short", lambda self, more=0: False)
    for parts in held, persist(each("pass", lambda value: [value], held)):
        (node,) = parts.graph.values()
        assert asyncio.run(weigh(node())) < 1000 < 8 * 10**6 <= sizeof(node())
    assert gather(held.view(type)) == [type(make(np.arange(1)))]


def test_a_graph_that_fits_makes_no_file(tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        bsp.pagerank(bsp.Graph(random_edges(500_000, 1000)), iterations=1)
    assert not [*tmp_path.iterdir()]


def test_partitions_follow_the_budget_and_the_width_of_the_rows():
    edges = random_edges(1_000_000, 1000)
    wide = edges.assign(**{f"c{n}": 0.5 for n in range(9)})  # 80 MB, of which a task takes 4 times
    with dask.config.set(num_workers=2):
        assert bsp.Graph(wide).npartitions == 2
        with dask.config.set({"bsp.memory": "500MB"}):  # 75 MB for each task
            assert bsp.Graph(edges).npartitions == 2
            assert bsp.Graph(wide).npartitions == 6


@pytest.mark.parametrize("types", [None, ("user", "item")])
def test_a_worker_never_holds_a_piece_of_input_as_a_result(client, tmp_path, types):
    edges = random_edges(200_000, 10).astype("str")
    edges.to_parquet(tmp_path / "edges.parquet", row_group_size=100_000)
    with get_task_stream(client) as stream:
        bsp.read_graph(tmp_path / "edges.parquet", types=types)
    # A numbered edge takes 8 bytes. As it is read, it takes at least 10.
    assert 8 * 100_000 <= max(task["nbytes"] for task in stream.data if is_first_pass(task)) < 10**6


def is_first_pass(task):
    return task["key"][0] in ("bsp-read", "bsp-type-ids", "bsp-number")


def test_large_tasks_take_turns_and_small_ones_do_not():
    meeting = threading.Barrier(2)

    def meets(array, seconds):
        try:
            return meeting.wait(seconds) >= 0
        except threading.BrokenBarrierError:
            return False

    with dask.config.set({"num_workers": 2, "bsp.memory": "500MB"}):
        assert gather(each("meet", meets, Each([np.zeros(10**6)] * 2), 60)) == [True, True]
        assert gather(each("meet", meets, Each([np.zeros(10**7)] * 2), 0.3)) == [False, False]


@pytest.mark.parametrize(
    ("setting", "advice"),
    [("100MB", "at least 500MB"), (4, "at least 500MB"), ("plenty", "a size such as 6GB")],
)
def test_an_impossible_budget_is_refused_before_reading(setting, advice):
    with dask.config.set({"bsp.memory": setting}), pytest.raises(bsp.Error, match=advice):
        bsp.Graph(random_edges(10, 10))


@pytest.mark.parametrize(("limit", "warnings"), [(699_000_000, 1), (700_000_000, 0), (0, 0)])
def test_a_worker_with_too_little_memory_causes_one_warning(client, caplog, limit, warnings):
    def set_limit(dask_scheduler, limit):
        worker = next(iter(dask_scheduler.workers.values()))
        before, worker.memory_limit = worker.memory_limit, limit
        return before

    before = client.run_on_scheduler(set_limit, limit=limit)
    try:
        memory._asked.clear()
        assert total_budget() == total_budget()
    finally:
        client.run_on_scheduler(set_limit, limit=before)
        memory._asked.clear()
    assert caplog.text.count("Give each worker at least 700MB") == warnings


def test_a_budget_too_small_for_the_graph_names_one_that_is_enough(short, monkeypatch):
    monkeypatch.setattr(sizing, "WORKING_FACTOR", 400_000)  # as if it had a billion edges
    monkeypatch.setattr(chunks, "choose_cuts", lambda *_, **__: [])
    edges = random_edges(10_000, 100)
    with dask.config.set(num_workers=2):
        with pytest.raises(bsp.Error, match=r"0\.5 GB of memory is too little") as refusal:
            bsp.Graph(edges)
        enough = str(refusal.value).split("about ")[1].split(",")[0]
        with dask.config.set({"bsp.memory": enough}):
            assert bsp.Graph(edges).num_edges == len(edges)


def test_a_disk_that_is_too_small_is_found_before_the_shuffle(short, monkeypatch):
    usage = shutil.disk_usage(short)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    monkeypatch.setattr(sizing, "total_budget", lambda: 1000)
    with pytest.raises(bsp.Error, match=f"scratch files in {short}: over .* GB are needed"):
        bsp.Graph(random_edges(10_000, 100))


def test_workers_spill_to_their_own_folders_and_dask_does_not_spill_again(tmp_path):
    def look(dask_worker):
        return scratch_bytes(dask_worker.local_directory), len(dask_worker.data.slow)

    def fill(dask_worker):
        """The user's own data makes it short of memory, however little the libraries take."""
        dask_worker.own_data = np.ones(max(0, 170_000_000 - scratch.held_bytes()), np.uint8)

    edges = random_edges(6_000_000, 100_000)
    edges.to_parquet(tmp_path / "edges.parquet")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=2, memory_limit="700MB", local_directory=tmp_path, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        workers = client.nthreads()
        assert total_budget() == 1_400_000_000
        client.run(fill)
        graph = bsp.read_graph(tmp_path / "edges.parquet")
        for serial in (True, False):
            with dask.config.set({"bsp.serial": serial}):
                labels = bsp.connected_components(graph)["component"].compute()
            assert labels.nunique() == count_components(edges)
        for ours, dasks in client.run(look).values():
            assert ours > 4 * len(edges) * 0.9
            assert dasks == 0
        # The scheduler must know what they would cost to move.
        assert sum(client.nbytes().values()) > 8 * len(edges)
        assert client.nthreads() == workers


def test_a_value_that_arrives_at_a_full_disk_stays_in_memory(short):
    """Dask would hang on an exception from unpickling."""
    sent = pickle.dumps(_Bundle({0: {0: np.ones(2**23)}}))
    gather(each("start", len, Each([""])))
    with ulimit("RLIMIT_FSIZE", 2**25):
        assert pickle.loads(sent).items[0][0].sum() == 2**23
    assert scratch.is_mapped(pickle.loads(sent).items[0][0])


def test_a_large_task_can_run_a_job_of_large_tasks():
    def job(array):
        return gather(each("inner", len, Each([array])))

    with dask.config.set({"num_workers": 2, "bsp.memory": "500MB"}):
        assert gather(each("outer", job, Each([np.zeros(10**7)] * 2))) == [[10**7]] * 2


@pytest.mark.parametrize("name", ["RLIMIT_DATA", "RLIMIT_AS"])
def test_a_ulimit_lowers_the_budget(name, monkeypatch):
    monkeypatch.setattr("bsp_dask.runtime.memory.MEMORY_LIMIT", 10**13)
    with ulimit(name, 10**12):
        assert total_budget() == 10**12 // 2


def test_an_allocation_that_fails_is_an_error_with_a_remedy(scheduler):
    with pytest.raises(bsp.Error, match=r"ran out of memory \(Unable to allocate.*--memory"):
        gather(each("allocate", np.zeros, Each([10**17])))


def test_a_graph_that_fits_needs_no_temporary_directory(monkeypatch):
    def unusable():
        raise FileNotFoundError("No usable temporary directory")

    monkeypatch.setattr(tempfile, "gettempdir", unusable)
    with dask.config.set({"num_workers": 7, "temporary-directory": None}):
        assert gather(each("count", len, Each(["ab"]))) == [2]


def test_a_directory_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(bsp.Error, match=r"Not a directory.*DASK_TEMPORARY_DIRECTORY"):
        scratch.Space(10**9, parent=str(tmp_path / "file/scratch")).require_free(1)


STOPPED_IN_A_LONG_TASK = """
import os, sys, threading, numpy as np
from bsp_dask import scratch
from bsp_dask.cli.exits import exit_codes
scratch.use(scratch.Space(1, parent=sys.argv[1]))
held = scratch.spill([np.arange(10**5)])
threading.Thread(target=threading.Event().wait).start()
with exit_codes():
    raise KeyboardInterrupt
"""


def test_a_command_that_is_stopped_in_a_long_task_removes_its_files(tmp_path):
    stopped = subprocess.run([sys.executable, "-c", STOPPED_IN_A_LONG_TASK, tmp_path], check=False)
    assert (stopped.returncode, [*tmp_path.iterdir()]) == (130, [])


def test_a_small_budget_gets_few_threads():
    def thread(_):
        time.sleep(0.01)
        return threading.get_ident()

    with dask.config.set({"num_workers": 64, "bsp.memory": "500MB"}):
        assert 1 < len({*gather(each("thread", thread, Each(range(64))))}) <= 8


def test_workers_that_cannot_start_are_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    command = [sys.executable, "-m", "bsp_dask", "run", "degrees", "file", "--workers", "1"]
    environment = psutil.Process().environ() | {"DASK_TEMPORARY_DIRECTORY": "file/scratch"}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
    assert ended.returncode == 2
    assert b"DASK_TEMPORARY_DIRECTORY" in ended.stderr


def test_workers_so_small_that_dask_would_pause_them_are_refused():
    refusal = pytest.raises(bsp.Error, match="at least 1900MB for 2 workers")
    with refusal, computing(2, None, "1600MB", print):
        pass
