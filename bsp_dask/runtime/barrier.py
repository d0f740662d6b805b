"""The barrier: one `dask.persist`, and a wait for the totals."""

import asyncio
import concurrent.futures
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future, Variable, get_client

from bsp_dask.errors import ClusterError
from bsp_dask.runtime.cluster import (
    active_client,
    connected,
    count_workers,
    is_busy,
    log,
    patience,
    roster,
)
from bsp_dask.runtime.parts import Each, Parts, each, fresh_keys, merge
from bsp_dask.runtime.recovery import LOSSES, Lost

T = TypeVar("T")

# How long a cluster that lost a worker may sit idle before its tasks count as stranded.
STRANDED_SECONDS = 3.0
LINGER_SECONDS = 0.008


def barrier(*keep: Parts[Any], totals: Parts[T]) -> tuple[list[Parts[Any]], list[T]]:
    """Persist `keep`, and bring the small values of `totals` to the driver.

    It returns once the totals are in. What they do not depend on may still be on its way.
    """
    workers = min(count_workers(), len(totals))
    graph = merge([*keep, totals])
    packs = fresh_keys("totals", workers)
    for home, key in enumerate(packs):
        graph[key] = Task(key, _pack, *map(totals.node, range(home, len(totals), workers)))

    client = active_client()
    held = _persist(graph, [*dict.fromkeys(key for p in keep for key in _keys(p)), *packs], client)
    packed = [held.pop(key) for key in packs]
    if client:
        futures, packed = packed, _await(client, packed, held.values())
        _linger(client, [futures, graph])
    else:
        held = {key: DataNode(key, value) for key, value in held.items()}
    kept = [replace(p, graph={key: held[key] for key in _keys(p)}, client=client) for p in keep]
    return kept, [packed[p % workers][p // workers] for p in range(len(totals))]


def gather(parts: Parts[T]) -> list[T]:
    """Compute small values and bring them to the driver."""
    return barrier(totals=parts)[1]


def persist(parts: Parts[T]) -> Parts[T]:
    """Compute values and keep them where they are."""
    return barrier(parts, totals=each("ready", _nothing, parts))[0][0]


def cut(parts: Parts[T]) -> Parts[T]:
    """The same persisted values, without the record of how they were computed.

    The scheduler keeps every task that led to a value. So each worker scatters its own values to
    itself, which moves no data. If such a value is lost, the next barrier raises one of `LOSSES`.
    """
    client = active_client()
    if not client or all(key[0] == "bsp-kept" for key in _keys(parts)):
        return parts
    keys = fresh_keys("kept", len(parts))
    variables = [Variable(f"bsp-cut-{uuid.uuid4().hex}", client) for _ in keys]
    names = [variable.name for variable in variables]
    try:
        offers: Parts[Any] = persist(each("cut", _Offer, parts, Each(keys), Each(names)))
        with connected(client):
            futures = [*map(_accept, variables)]
    finally:
        for variable in variables:
            variable.delete()
    return replace(offers, graph=dict(zip(keys, futures)), keys=[[key] for key in keys])


class _Offer:
    """A scattered value, which a variable holds until the driver has a future of its own."""

    def __init__(self, value: Any, key: Any, name: str) -> None:
        try:
            client = get_client()
            variable = Variable(name, client)
            variable.set(client.scatter({key: value})[key])
        except Exception as error:
            raise Lost(f"a worker could not reach the scheduler: {error!r}") from error
        # The variable would outlive a killed driver, but this object is freed with its other data.
        self._withdrawal = weakref.finalize(self, variable.delete)

    def __reduce__(self) -> tuple[Any, ...]:
        self._withdrawal.detach()  # to be spilled or moved is not to be freed
        return tuple, ()


def _accept(variable: Variable) -> Future:
    try:
        return variable.get(timeout=1)  # it has been set, so there is nothing to wait for
    except TimeoutError:
        raise Lost("a worker left during a cut") from None


@dataclass
class _Tasks:
    """The least that Dask needs of a collection. Persisting it gives values or futures by key."""

    graph: Mapping[Any, Any]
    keys: list[Any]

    __dask_optimize__ = None
    __dask_scheduler__ = staticmethod(dask.threaded.get)

    def __dask_graph__(self) -> Mapping[Any, Any]:
        return self.graph

    def __dask_keys__(self) -> list[Any]:
        return self.keys

    def __dask_tokenize__(self) -> Any:
        return self.keys[-1]  # it is unique, and Dask would otherwise hash all the data

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[()]]:
        return list, ()

    def __dask_postpersist__(self) -> tuple[Callable[..., Any], tuple[()]]:
        return dict, ()


def _persist(graph: Mapping[Any, Any], keys: list[Any], client: Client | None) -> dict[Any, Any]:
    if not client:
        serial = dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded")
        return _submit(graph, keys, "sync" if serial else "threads")
    # Unpinned, workers steal tasks and copy the topology. Pinned strictly, a lost worker hangs all.
    homes = partial(_home, list(roster(client)))
    with connected(client), dask.annotate(workers=homes, allow_other_workers=True):
        return _submit(_anchored(graph), keys, client)


def _submit(graph: Mapping[Any, Any], keys: list[Any], scheduler: Client | str) -> dict[Any, Any]:
    if any(isinstance(node, Future) and node.client is not scheduler for node in graph.values()):
        raise Lost("the data belongs to a client that is no longer the active one")
    tasks = _Tasks(graph, keys)
    return dask.persist(tasks, traverse=False, optimize_graph=False, scheduler=scheduler)[0]


def _anchored(graph: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """The graph with one task that has no pin before all the pinned ones.

    A pinned task that becomes ready while there is no worker waits for its own worker for ever.
    """
    anchor = f"bsp-anchor-{uuid.uuid4().hex}"
    roots = {
        key: Task(key, _second, TaskRef(anchor), task)
        for key, task in graph.items()
        if isinstance(task, Task) and not task.dependencies and _is_pinned(key)
    }
    return {**graph, **roots, anchor: Task(anchor, _pack)} if roots else graph


def _linger(client: Client, spent: Any) -> None:
    """Hold spent futures for a moment, until the next barrier's tasks are on their way.

    A client sends at most every 10 ms, so releasing them first would hold those tasks up.
    """
    loop: Any = client.loop
    loop.add_callback(loop.call_later, LINGER_SECONDS, _nothing, spent)


def _is_pinned(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) == 3 and key[0].startswith("bsp-")


def _home(workers: list[str], key: Any) -> list[str]:
    return [workers[key[1] % len(workers)]] if _is_pinned(key) else []


def _await(client: Client, futures: Sequence[Future], others: Iterable[Future] = ()) -> list[Any]:
    """The values of `futures`. If they cannot be had, `others` are let go with them."""
    workers = set(roster(client, max_age=float("inf")))

    def shrunk() -> bool:
        return not workers <= set(roster(client, max_age=0))

    try:
        return _watch(client, futures, shrunk)
    except BaseException as error:
        for future in (*futures, *others):
            future.release()
        # A dying worker can fail a task in any way. An error of the task's own will come again.
        suspect = isinstance(error, Exception) and not isinstance(error, (ClusterError, *LOSSES))
        if suspect and shrunk():
            raise Lost(f"a task failed while a worker left: {error!r}") from error
        raise


def _watch(client: Client, futures: Sequence[Future], shrunk: Callable[[], bool]) -> list[Any]:
    """`client.gather`, which on its own can wait for ever."""

    async def collect() -> list[Any]:
        return await client.gather(futures, asynchronous=True)

    loop: Any = client.loop
    with connected(client):
        pending = asyncio.run_coroutine_threadsafe(collect(), loop.asyncio_loop)
    busy_at = warned_at = time.monotonic()
    while not concurrent.futures.wait([pending], timeout=1).done:
        stranded, now = shrunk(), time.monotonic()
        if is_busy(client):
            busy_at = warned_at = now
        elif stranded and now - busy_at > STRANDED_SECONDS:
            raise Lost("tasks were left waiting for a worker that is gone")
        elif now - busy_at > patience():
            raise ClusterError(
                f"The workers have run nothing for {patience():g} s. They may be paused for "
                "lack of memory: give them more, or use more partitions."
            )
        elif now - warned_at > 30:
            log.warning("The workers have run nothing for %.0f s.", now - busy_at)
            warned_at = now
    return pending.result()


def _keys(parts: Parts[Any]) -> list[Any]:
    return list(dict.fromkeys(key for keys in parts.keys for key in keys))


def _pack(*values: T) -> tuple[T, ...]:
    return values


def _second(first: Any, second: T) -> T:
    return second


def _nothing(value: Any) -> None:
    return None
