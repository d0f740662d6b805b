"""The memory budget of the process that runs a task, and of all of them as the driver sees it."""

import math
import sys
from contextlib import suppress
from weakref import WeakKeyDictionary

import dask
import psutil
from dask.utils import parse_bytes
from distributed import Client, get_worker
from distributed.system import MEMORY_LIMIT

from bsp_dask.errors import Error
from bsp_dask.runtime.cluster import active_client, connected, count_threads, roster
from bsp_dask.runtime.events import log
from bsp_dask.scratch import Space

# Python and the libraries take about 300 MB.
LEAST_BUDGET = 500_000_000
# Dask pauses a worker at 80% of its limit, and counts the pages of the libraries too.
LEAST_WORKER_BYTES = 700_000_000
# What it takes to read and number a piece of the full size, with integer ids and with strings.
FULL_PIECE_BYTES, FULL_STRING_PIECE_BYTES = 450_000_000, 600_000_000
# Allocators keep memory for each thread that has run a task, so a small budget gets fewer threads.
THREAD_BYTES = 60_000_000

_asked: WeakKeyDictionary[Client, tuple[list[str], list[Space]]] = WeakKeyDictionary()


def own_space() -> Space:
    """That of the process which runs this task."""
    with suppress(ValueError):  # not on a worker
        worker = get_worker()
        budget = min(_budget(worker.memory_manager.memory_limit), _ulimit_budget())
        return Space(budget, worker.state.nthreads, worker.local_directory)
    budget = min(_budget(), _ulimit_budget())
    threads = max(1, min(count_threads(), budget // THREAD_BYTES))
    return Space(budget, threads, dask.config.get("temporary-directory", None))


def spaces() -> list[Space]:
    """Those of the processes that will run tasks."""
    client = active_client()
    if not client:
        return [own_space()]
    workers = [*roster(client)]
    if _asked.get(client, [None])[0] != workers:
        with connected(client):
            found = client.scheduler_info(n_workers=-1)["workers"].values()
        known = [Space(_budget(w["memory_limit"]), w["nthreads"]) for w in found]
        if not known:  # they have all left since the roster was made
            return [Space(_budget())]
        if (least := min(w["memory_limit"] or math.inf for w in found)) < LEAST_WORKER_BYTES:
            log.warning(
                "A worker has a memory limit of %dMB, so Dask may pause or restart it. Give each "
                "worker at least %dMB, with a higher limit or fewer workers.",
                least // 10**6,
                LEAST_WORKER_BYTES // 10**6,
            )
        _asked[client] = workers, known
    return _asked[client][1]


def total_budget() -> int:
    """The bytes of all workers together, or of this process if there are none."""
    return sum(space.budget for space in spaces())


def piece_size(full: int, string_ids: bool = False) -> int:
    """The rows or bytes for a piece of input: `full`, or fewer if tasks have little memory."""
    needed = FULL_STRING_PIECE_BYTES if string_ids else FULL_PIECE_BYTES
    return math.ceil(full * min(1, *(space.task_bytes / needed for space in spaces())))


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    # On Linux, `getrusage` would count the memory of the process that started this one.
    with suppress(OSError, StopIteration), open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"VmHWM")) * 1024
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _budget(worker_limit: int | None = None) -> int:
    """`bsp.memory` lowers what a worker, or else the machine or container, has."""
    most, setting = worker_limit or MEMORY_LIMIT, dask.config.get("bsp.memory", None)
    return most if setting is None else min(most, parse_budget(setting))


def _ulimit_budget() -> int:
    """Half of `ulimit -d` or `ulimit -v`, since they also count memory that is only reserved."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    return max(LEAST_BUDGET, min((n // 2 for n in limits if n > 0), default=sys.maxsize))


def parse_budget(setting: str | float) -> int:
    try:
        budget = parse_bytes(setting)
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise Error(f"bsp.memory (--memory) must be a size such as 6GB, not {setting!r}.") from None
    if budget < LEAST_BUDGET:
        raise Error(
            f"bsp.memory (--memory) is {setting}, which leaves no room beside Python and its "
            f"libraries. Give at least {LEAST_BUDGET // 10**6}MB."
        )
    return budget
