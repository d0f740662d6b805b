"""A cluster of real worker processes that a test may kill, at the moment that it chooses."""

import gc
import os
import signal
import time
from contextlib import contextmanager

import dask
from distributed import Client, SchedulerPlugin

from tests.processes import forked_cluster, forking

SETTINGS = {"distributed.deploy.lost-worker-timeout": "1h"}


@contextmanager
def mortal_cluster(workers=2):
    """The settings last as long as the cluster, for the workers that start later."""
    with dask.config.set(SETTINGS), forking(), forked_cluster(workers) as cluster:
        yield cluster


@contextmanager
def whole(cluster):
    """A client, once the cluster has its two workers again."""
    with Client(cluster) as client:
        cluster.scale(2)
        until(lambda: len(client.run(os.getpid, on_error="ignore")) == 2)
        yield client


def kill(cluster, addresses=None):
    """SIGKILL these workers, or all. Their nannies start new ones."""
    for nanny in list(cluster.workers.values()):
        if nanny.pid and (addresses is None or nanny.worker_address in addresses):
            os.kill(nanny.pid, signal.SIGKILL)


def kill_and_wait(client, how_many=1):
    doomed = sorted(client.nthreads())[:how_many]
    kill(client.cluster, doomed)
    until(lambda: not set(doomed) & set(client.nthreads()))


class Assassin(SchedulerPlugin):
    """Kills the worker on which the nth task of a name starts, or else ends."""

    name = "assassin"

    def __init__(self, cluster, task, nth, state, everyone):
        self.cluster, self.everyone = cluster, everyone
        self.task, self.left, self.state = f"bsp-{task}", nth, state

    def transition(self, key, start, finish, *args, **kwargs):
        if key[0] == self.task and finish == self.state:
            self.left -= 1
            if self.left == 0:
                task = self.cluster.scheduler.tasks[key]
                workers = task.who_has or [task.processing_on]
                kill(self.cluster, None if self.everyone else [w.address for w in workers])


@contextmanager
def killing(client, task, nth=1, state="processing", everyone=False):
    assassin = Assassin(client.cluster, task, nth, state, everyone)
    client.cluster.scheduler.add_plugin(assassin)
    try:
        yield
    finally:
        client.cluster.scheduler.remove_plugin(assassin.name)
    assert assassin.left <= 0, "the moment never came"


class Watcher:
    """For `report=`. It calls each action once, when its superstep has ended."""

    def __init__(self, actions=()):
        self.actions, self.numbers, self.events = dict(actions), [], []

    def __call__(self, status):
        self.events, number = status.events, len(status.rows) - 1
        if number >= 0 and self.numbers[-1:] != [number]:
            self.numbers.append(number)
            self.actions.pop(number, lambda: None)()

    def at(self, kind):
        return [event.superstep for event in self.events if event.kind == kind]


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


@contextmanager
def no_collector():
    """What only the cycle collector frees may stay for long, so it counts as held."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
