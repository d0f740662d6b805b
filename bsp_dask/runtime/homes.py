"""Which worker holds which partitions, so that a lost worker moves no partition but its own.

Each worker has a *seat*, and partition p belongs to seat p modulo the number of seats. A worker
that leaves vacates its seat, and the next one that joins takes it. Meanwhile the others share its
partitions. Partitions are dealt anew only if the cluster outgrows its seats, or most are vacant.
"""

import math
from collections.abc import Collection
from itertools import cycle
from typing import TypeAlias
from weakref import WeakKeyDictionary

from distributed import Client

from bsp_dask.runtime.cluster import active_client, roster

Seats: TypeAlias = list[str | None]  # addresses, with None for a vacant seat

# An exchange needs more bundles for more homes. So a seat is divided into more than two shares
# only while that makes no more homes than this.
FEW_HOMES = 16

_seats: WeakKeyDictionary[Client, Seats] = WeakKeyDictionary()


def homes(client: Client) -> list[str]:
    """Workers' addresses. Partition p lies at index p modulo the length of the list."""
    seats = _seats[client] = reseat(_seats.get(client, []), roster(client))
    return share_vacant(seats)


def active_homes() -> list[str]:
    """`homes` on the active client. Without one, this process is the only home."""
    client = active_client()
    return homes(client) if client else ["local"]


def count_homes() -> int:
    """Partitions that are equal modulo this share a worker. It is the number of workers, unless
    one has left and has not been replaced.
    """
    return len(active_homes())


def count_seated() -> int:
    """The number of workers when the cluster was last asked, or 1. This never waits for one."""
    client = active_client()
    return max(1, sum(map(bool, _seats.get(client, [])))) if client else 1


def reseat(seats: Seats, workers: Collection[str]) -> Seats:
    """The seats once the cluster has these workers."""
    seated = set(seats)
    newcomers = (worker for worker in workers if worker not in seated)
    seats = [worker if worker in workers else next(newcomers, None) for worker in seats]
    seats += newcomers
    return seats if len(seats) <= 2 * len(workers) else [*filter(None, seats)]


def share_vacant(seats: Seats) -> list[str]:
    """Repeat the seats a few times, so that each repeat of a vacant one gets another worker."""
    workers = [*filter(None, seats)]
    evenly = len(workers) // math.gcd(len(seats), len(workers))
    repeats = min(evenly, max(2, FEW_HOMES // len(seats)))
    helpers = cycle(reversed(workers))  # the last seats have the fewest partitions
    return [worker or next(helpers) for worker in seats * repeats]
