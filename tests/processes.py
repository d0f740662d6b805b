"""Real processes that start at once, because a server that has loaded everything forks them."""

from contextlib import contextmanager
from multiprocessing.forkserver import ensure_running

import dask
from distributed import LocalCluster
from distributed.utils import get_mp_context

FORKING = {"distributed.worker.multiprocessing-method": "forkserver"}
# At Dask's own rates, an idle cluster of two workers spends 7% of a core on watching itself.
QUIET = {
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "1s",
    "distributed.worker.memory.monitor-interval": "2s",
    "distributed.worker.profile.enabled": False,
}

# A process has one fork server, and its first use fixes what it loads. So there is one list.
with dask.config.set(FORKING):
    forkserver = get_mp_context()
forkserver.set_forkserver_preload(
    ["tests.io.write.test_write", "tests.io.write.test_write_delta", "tests.warm"]
)


@contextmanager
def forking():
    """Fork the workers that start in this block."""
    ensure_running()  # later, it could inherit the signal mask of a command that starts workers
    with dask.config.set(FORKING | QUIET):
        yield


@contextmanager
def forked_cluster(workers=2):
    """Workers of one thread each. A test of memory limits needs a plain `LocalCluster`."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with forking():
        cluster = LocalCluster(n_workers=workers, threads_per_worker=1, **local)
    with cluster:
        yield cluster
