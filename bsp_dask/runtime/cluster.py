"""Where tasks run: the active client and its workers."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta
from distributed import Client, get_client, get_worker, secede

from bsp_dask.errors import ClusterError, Error
from bsp_dask.runtime.events import log
from bsp_dask.runtime.placement import fresh_keys

# A superstep needs the roster several times, and to ask the scheduler costs a round trip. The
# cache is global because callers share nothing but the client.
_rosters: WeakKeyDictionary[Client, tuple[float, dict[str, int]]] = WeakKeyDictionary()
# On a worker, threads that ask for a client at the same moment would each start one.
_client_lock = threading.Lock()


def active_client() -> Client | None:
    """The client that Dask would use now, or None for threads."""
    client = _chosen_client()
    if client and client.asynchronous:
        raise Error(
            "The active Dask client is asynchronous, and this call would block its event loop. "
            "Put your bsp-dask calls in a plain function and run `await asyncio.to_thread(job)`, "
            "or use a Client without asynchronous=True."
        )
    return client


def release_slot() -> None:
    """Inside a Dask task, let the worker run other tasks for as long as this one lasts.

    Otherwise a job would hold the thread that its own tasks are waiting for.
    """
    # Dask raises these outside a worker, outside the task's own thread, and on a second call.
    with suppress(ValueError, AttributeError, KeyError):
        secede()


def _chosen_client() -> Client | None:
    chosen = dask.config.get("scheduler", None)
    if isinstance(chosen, Client):
        return chosen
    if chosen not in (None, "dask.distributed", "distributed"):
        return None
    if on_worker():
        with _client_lock:
            return get_client()
    try:
        return Client.current()  # `get_client` would take five times as long
    except ValueError:
        return None


def on_worker() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


def worker_timeout() -> float:
    """Seconds to wait for a cluster that can run nothing."""
    return parse_timedelta(dask.config.get("bsp.worker-timeout", "5m"))


def roster(client: Client, max_age: float = 1.0) -> dict[str, int]:
    """Threads by worker address, in a stable order. Waits while there is no worker."""
    asked, workers = _rosters.get(client, (0.0, {}))
    if not workers or time.monotonic() - asked >= max_age:
        workers = _await_workers(client)
        _rosters[client] = time.monotonic(), workers
    return workers


@contextmanager
def connected(client: Client) -> Iterator[None]:
    """Turn a lost connection to the scheduler, whatever Dask raises for it, into one error."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError):
            raise
        raise ClusterError(
            "The connection to the scheduler is closed or lost. Connect again, then resume the "
            "job from its checkpoint folder, or rerun it."
        ) from error


def _await_workers(client: Client) -> dict[str, int]:
    limit = worker_timeout()
    deadline = time.monotonic() + limit
    reminder = 0.0
    demand = None
    while True:
        with connected(client):
            if workers := client.nthreads():
                return dict(sorted(workers.items()))
            if demand is None or demand.done():
                # An adaptive cluster starts a worker only while a task is waiting for one.
                demand = client.submit(tuple, key=fresh_keys("demand", 1)[0])
        now = time.monotonic()
        if now >= deadline:
            demand.release()  # the traceback would keep it, and the cluster would keep scaling up
            raise ClusterError(
                f"The cluster has had no worker for {limit:g} s. Start one with `dask worker`, or "
                "wait longer by setting DASK_BSP__WORKER_TIMEOUT (for example to 30m)."
            )
        if now >= reminder:
            log.warning("The cluster has no worker; waiting up to %.0f s.", deadline - now)
            reminder = now + 30
        time.sleep(0.1)


def count_workers() -> int:
    """The number of processes that run tasks."""
    client = active_client()
    return len(roster(client)) if client else 1


def count_cores() -> int:
    """The number of tasks that can run at once."""
    client = active_client()
    return sum(roster(client).values()) if client else count_threads()


def count_threads() -> int:
    """The number of Dask's threads, which run tasks when there is no client."""
    return dask.config.get("num_workers", None) or CPU_COUNT
