"""Waiting for futures, and noticing when a lost or paused worker keeps them from finishing."""

import asyncio
import concurrent.futures
import time
from collections.abc import Iterable, Sequence
from typing import Any

from distributed import Client, Future, get_worker

from bsp_dask.errors import ClusterError
from bsp_dask.runtime.cluster import connected, release_slot, roster, worker_timeout
from bsp_dask.runtime.events import log
from bsp_dask.runtime.recovery import LOSSES, Lost

# How long a cluster that lost a worker may sit idle before its tasks count as stranded.
STRANDED_SECONDS = 3.0


def wait_for(client: Client, futures: Sequence[Future], others: Iterable[Future]) -> list[Any]:
    """The values of `futures`. On a failure, they and `others` are released."""
    release_slot()
    workers = set(roster(client, max_age=float("inf")))
    try:
        return _gather(client, futures, workers)
    except BaseException as error:
        for future in (*futures, *others):
            future.release()
        # A dying worker can fail a task in any way. A task's own error will recur on the retry.
        suspect = isinstance(error, Exception) and not isinstance(error, (ClusterError, *LOSSES))
        if suspect and _any_left(client, workers):
            raise Lost(f"a task failed while a worker left: {error!r}") from error
        raise


def _gather(client: Client, futures: Sequence[Future], workers: set[str]) -> list[Any]:
    """`client.gather`, which could wait for ever, with a check of the workers every second."""

    async def collect() -> list[Any]:
        return await client.gather(futures, asynchronous=True)

    loop: Any = client.loop
    with connected(client):
        pending = asyncio.run_coroutine_threadsafe(collect(), loop.asyncio_loop)
    busy_at = warned_at = time.monotonic()
    while not concurrent.futures.wait([pending], timeout=1).done:
        shrunk, now = _any_left(client, workers), time.monotonic()
        if _is_busy(client):
            busy_at = warned_at = now
        elif shrunk and now - busy_at > STRANDED_SECONDS:
            raise Lost("tasks were left waiting for a worker that is gone")
        elif now - busy_at > worker_timeout():
            raise ClusterError(
                f"The workers have run nothing for {worker_timeout():g} s. They may be paused for "
                "lack of memory: give them more, or use more partitions."
            )
        elif now - warned_at > 30:
            log.warning("The workers have run nothing for %.0f s.", now - busy_at)
            warned_at = now
    return pending.result()


def _any_left(client: Client, workers: set[str]) -> bool:
    return not workers <= set(roster(client, max_age=0))


def _is_busy(client: Client) -> bool:
    """Whether any task is running. A worker that is paused keeps its tasks but starts none."""
    with connected(client):
        assigned, workers = client.processing(), client.scheduler_info(n_workers=-1)["workers"]
    own = _own_task()
    return any(
        worker["status"] != "paused" or worker["metrics"]["task_counts"].get("executing")
        for address, worker in workers.items()
        if any(key != own for key in assigned.get(address, ()))
    )


def _own_task() -> Any:
    """The key of the Dask task that this job runs in, if any. It only waits, so it is not busy."""
    try:
        return get_worker().get_current_task()
    except (ValueError, KeyError):
        return None
