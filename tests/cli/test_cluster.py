import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import networkx as nx
import pandas as pd
import psutil
import pytest
from distributed import get_client

import bsp_dask as bsp
from bsp_dask.cli import cluster
from bsp_dask.io.write import atomic as output
from tests.cli.support import DATA, column

ENDLESS = "pagerank pair.csv --iterations 1000000000"


@pytest.fixture
def start():
    """Start the real command in a process group of its own, and wait for a line of its log."""
    started = []

    def start(line, until="superstep 0"):
        command = subprocess.Popen(
            [sys.executable, "-m", "bsp_dask", "run", *line.split()],
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell's background jobs, and so maybe these tests, ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(command)
        assert any(until in text for text in command.stderr)
        return command

    yield start
    for command in started:
        with suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)
        command.communicate()


def last_words(command):
    """The pipe closes only when every process that shares it has ended."""
    return command.communicate(timeout=120)[1].splitlines()


def test_local_workers_listen_locally_and_outlive_a_signal_until_the_run_is_saved(start):
    command = start(f"{ENDLESS} --workers 2 --partitions 2 --checkpoint ck --checkpoint-every 9999")
    family = [psutil.Process(command.pid), *psutil.Process(command.pid).children(recursive=True)]
    sockets = [found for member in family for found in member.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
    os.killpg(command.pid, signal.SIGTERM)
    said = [line for line in last_words(command) if not line.startswith("PageRank: ")]
    assert command.returncode == 143
    assert len(said) == 2, said
    assert f"Superstep {bsp.snapshots('ck')[-1].number} is saved" in said[1]


def test_local_workers_do_not_outlive_a_killed_command(start):
    command = start(f"{ENDLESS} --workers 1", until="Dashboard: http://127.0.0.1:")
    assert psutil.Process(command.pid).children()
    command.kill()
    last_words(command)
    assert command.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_without_a_checkpoint_a_signal_does_not_wait_for_compute(start, number, code):
    Path("slow.py").write_text(
        """
import sys, time
import bsp_dask as bsp

class Slow(bsp.Program):
    @bsp.phase()
    def compute(self, v, messages):
        time.sleep(0.5)  # Python overlooks a signal that comes just as it begins to wait
        print("computing", file=sys.stderr, flush=True)
        time.sleep(1000)
"""
    )
    command = start("slow.py pair.csv --quiet", until="computing")
    command.send_signal(number)
    assert (last_words(command), command.returncode) == ([], code)


def test_losing_the_cluster_while_the_result_is_written_is_survived(cli, monkeypatch):
    stage = output.stage

    def after_a_kill(*arguments):
        monkeypatch.setattr(output, "stage", stage)
        get_client().restart()  # kills the worker, and leaves Dask no way to compute it again
        return stage(*arguments)

    monkeypatch.setattr(output, "stage", after_a_kill)
    links = DATA / "links.parquet"
    result = cli("run pagerank --workers 1 --checkpoint ck -o out", links)
    assert "resuming after" in result.stderr
    graph = nx.from_pandas_edgelist(pd.read_parquet(links), "src", "dst", "weight", nx.DiGraph)
    expected = nx.pagerank(graph, tol=1e-13, max_iter=1000)
    assert column("out", "pagerank") == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_without_a_scheduler_is_a_clear_error(refused, monkeypatch, listening):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert f"Cannot reach a scheduler at {address}" in refused(
            f"run pagerank pair.csv --scheduler {address}"
        )


def test_workers_without_the_package_are_named(refused, client):
    def hide():
        sys.modules["hidden"], sys.modules["bsp_dask"] = __import__("bsp_dask"), None

    def restore():
        sys.modules["bsp_dask"] = sys.modules.pop("hidden")

    worker = min(client.nthreads())
    client.run(hide, workers=[worker])
    try:
        message = refused("run pagerank pair.csv --scheduler", client.scheduler.address)
    finally:
        client.run(restore, workers=[worker])
    assert f"not installed on {worker}" in message
