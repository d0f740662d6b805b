"""Where the command computes: on threads, on workers of its own, or on the user's cluster."""

import asyncio
import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing import resource_tracker

import dask
from distributed import Client, LocalCluster, Security
from distributed.comm import connect

from bsp_dask.errors import ClusterError, Error
from bsp_dask.runtime.memory import LEAST_BUDGET, LEAST_WORKER_BYTES, parse_budget
from bsp_dask.runtime.wording import counted

CONNECT_SECONDS = 10


@contextmanager
def computing(
    workers: int | None, scheduler: str | None, memory: str | None, tell: Callable[[str], None]
) -> Iterator[None]:
    """Make the chosen cluster Dask's active one."""
    if workers and scheduler is not None:
        raise Error("--workers starts a cluster and --scheduler joins one. Give only one of them.")
    if scheduler == "":
        raise Error("The scheduler's address is empty. Give one such as tcp://host:8786.")
    if memory is not None and scheduler is not None:
        raise Error(
            "--memory cannot limit the workers of --scheduler. Leave it out, and start them with "
            "`dask worker --memory-limit`."
        )
    budget = {} if memory is None else {"bsp.memory": parse_budget(memory)}
    if workers:
        limit = "auto" if memory is None else _share(parse_budget(memory), workers)
        with _local_cluster(workers, limit) as cluster, Client(cluster) as client:
            tell(f"Started {counted(workers, 'worker')}. Dashboard: {client.dashboard_link}")
            yield
    elif scheduler is not None:
        with _connect(scheduler) as client:
            _require_package(client)
            joined = counted(len(client.nthreads()), "worker")
            tell(f"Joined {scheduler}, with {joined}. Dashboard: {client.dashboard_link}")
            yield
    else:
        with dask.config.set(budget, scheduler="threads"):
            yield


def _share(budget: int, workers: int) -> int:
    """A worker's part of what this process leaves of the budget."""
    if budget < (least := LEAST_BUDGET + LEAST_WORKER_BYTES * workers):
        raise Error(
            f"--memory must be at least {least // 10**6}MB for {counted(workers, 'worker')} and "
            "the command itself. Raise it, or leave out --workers."
        )
    return (budget - LEAST_BUDGET) // workers


@contextmanager
def _local_cluster(workers: int, memory_limit: int | str) -> Iterator[LocalCluster]:
    # By default, a worker that is down 15 s after an earlier loss is closed for good.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"}):
        with _stop_signals_blocked(), _reporting_failed_start():
            cluster = LocalCluster(
                n_workers=workers,
                memory_limit=memory_limit,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
        with cluster:
            yield cluster


@contextmanager
def _reporting_failed_start() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ClusterError(
            f"{error}. Check that DASK_TEMPORARY_DIRECTORY names a directory that you may write "
            "in, or leave out --workers."
        ) from None


@contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """Threads and processes that start here inherit the mask, and so do the ones that they start.

    Ctrl-C and job schedulers signal every process of a job, but the workers must live until the
    run is saved. They end with the cluster, or by themselves as soon as this process is gone.
    """
    if sys.platform == "win32":  # it has no signal masks
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _connect(address: str) -> Client:
    try:
        asyncio.run(_greet(address))
        return Client(address)
    except Exception as error:  # what listens there may speak any protocol
        cause = f"no answer in {CONNECT_SECONDS} s" if isinstance(error, OSError) else error
        raise ClusterError(
            f"Cannot reach a scheduler at {address} ({cause}). Check that `dask scheduler` runs "
            "there, and give the address that it prints, such as tcp://host:8786."
        ) from error


def _require_package(client: Client) -> None:
    """A task that cannot be unpickled ends in a traceback, or kills its worker."""

    def has_package() -> bool:  # nested, so that it is pickled by value
        return find_spec("bsp_dask") is not None

    found = {"the scheduler": client.run_on_scheduler(has_package)}
    found |= client.run(has_package, on_error="ignore")
    if lacking := [member for member, present in found.items() if not present]:
        raise ClusterError(
            f"bsp-dask is not installed on {lacking[0]}. Install it for the scheduler and for "
            "every worker."
        )


async def _greet(address: str) -> None:
    """A client would wait for ever at a port that accepts and stays silent, as a dashboard does."""
    async with asyncio.timeout(CONNECT_SECONDS):
        comm = await connect(address, **Security().get_connection_args("client"))
        await comm.close()
