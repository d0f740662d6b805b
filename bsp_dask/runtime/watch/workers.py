"""Each worker's time, traffic, memory and spills. They reach the driver with a barrier's totals."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import psutil
from distributed import Worker, get_worker

from bsp_dask import scratch
from bsp_dask.runtime.memory import peak_memory
from bsp_dask.runtime.traffic import Traffic

LOCAL = "local"  # the address of this process, as in `active_homes`
# Tasks that end within one such interval share a sample, so short ones pay next to nothing.
SAMPLE_SECONDS = 0.05


class Sample(NamedTuple):
    """A process at the end of a task. Sizes are in bytes."""

    address: str
    memory: int  # resident now
    high_water: int  # the most that it has held since it started
    budget: int
    spilled: int  # in scratch files, and in Dask's own


@dataclass(frozen=True)
class Load:
    """What the workers did in one superstep."""

    tasks: list[tuple[float, Sample]] = field(default_factory=list)  # with each Compute's seconds
    traffic: Traffic = field(default_factory=Traffic)
    homes: list[str] = field(default_factory=list)  # the cluster's addresses, idle ones too


@dataclass
class Usage:
    """One worker's sums and peaks over a run."""

    seconds: float = 0.0
    sent: int = 0
    received: int = 0
    memory: int = 0
    spilled: int = 0
    last: Sample | None = None
    present: bool = True

    def add(self, seconds: float, sample: Sample) -> None:
        # The high-water mark catches peaks between samples, but may date from before this run.
        has_risen = self.last and sample.high_water > self.last.high_water
        self.memory = max(self.memory, sample.memory, sample.high_water if has_risen else 0)
        self.spilled = max(self.spilled, sample.spilled)
        self.seconds, self.last = self.seconds + seconds, sample


def with_load(workers: Mapping[str, Usage], load: Load) -> dict[str, Usage]:
    """The usage by address after one more superstep. It is a copy: a watcher may hold the old."""
    present = {*load.homes, *(sample.address for _, sample in load.tasks)}
    after = {
        address: replace(workers.get(address) or Usage(), present=address in present)
        for address in present.union(workers, *load.traffic.links)
    }
    for seconds, sample in load.tasks:
        after[sample.address].add(seconds, sample)
    for (sender, receiver), size in load.traffic.links.items():
        after[sender].sent += size
        after[receiver].received += size
    return after


def sample_process() -> Sample:
    """Call this within a task."""
    try:
        worker = get_worker()
    except ValueError:
        worker = None
    address = worker.address if worker else LOCAL
    sample = Sample(address, *_memory(int(time.monotonic() / SAMPLE_SECONDS)))
    return sample._replace(spilled=sample.spilled + _spilled_by_dask(worker))


@lru_cache(maxsize=1)
def _memory(tick: int) -> tuple[int, int, int, int]:
    resident = psutil.Process().memory_info().rss
    return resident, peak_memory(), scratch.current().budget, scratch.file_bytes()


def _spilled_by_dask(worker: Worker | None) -> int:
    spilled = worker and getattr(worker.data, "spilled_total", None)  # a dict if it cannot spill
    return spilled.disk if spilled else 0
