"""Retrying after the cluster has lost persisted data."""

import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import TypeVar

from distributed import KilledWorker

from bsp_dask.errors import ClusterError
from bsp_dask.runtime.cluster import active_client, roster
from bsp_dask.runtime.events import log_event

MAX_TRIES = 8


class Lost(Exception):
    """Persisted values cannot be trusted or reached any more."""


LOSSES = (Lost, CancelledError, KilledWorker)


class Recovery:
    """Counts losses in a row, and gives up on a cluster that lets nothing finish."""

    def __init__(self) -> None:
        self.tries = 0
        # Dask forgets a client that has lost its scheduler, and would go on with threads.
        self._client = active_client()

    def note_progress(self) -> None:
        self.tries = 0

    def note_loss(self, loss: BaseException) -> None:
        """Wait until the cluster is ready for a retry, or raise if there should be none."""
        client = active_client() or self._client
        if not client:
            raise loss
        # Dask holds on to the exception, and so to every future in the frames that it came through.
        traceback.clear_frames(loss.__traceback__)
        self.tries += 1
        if self.tries >= MAX_TRIES:
            raise ClusterError(
                f"The cluster lost this job's data {self.tries} times without progress. If the "
                "workers run out of memory, give them more or use more partitions; if they are "
                "taken away, use a checkpoint folder."
            ) from loss
        # The scheduler's reports of what else is gone arrive a little after the first.
        time.sleep(0.1 * self.tries)
        roster(client, max_age=0)
        log_event("recovery", "The cluster lost part of this job's data; recovering.")


T = TypeVar("T")


def recovering(function: Callable[[], T]) -> T:
    """Call `function`, and again after each loss. It must build its tasks anew."""
    recovery = Recovery()
    while True:
        try:
            return function()
        except LOSSES as loss:
            recovery.note_loss(loss)
