"""Sending items between all partitions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from dask.task_spec import Task, TaskRef

from bsp_dask.runtime.cluster import active_client
from bsp_dask.runtime.homes import active_homes
from bsp_dask.runtime.parts import Parts, merge
from bsp_dask.runtime.placement import fresh_keys
from bsp_dask.runtime.routes import Hop, plan_hops
from bsp_dask.runtime.sizes import Travelling, nbytes, one_of
from bsp_dask.runtime.traffic import TALLY, Traffic, is_metered

U = TypeVar("U")

# What a lane holds, as (source, destination, item).
Cargo: TypeAlias = Iterable[tuple[int, int, Any]]

# A bulk exchange gives each worker this many lanes.
BULK_LANES = 8


def exchange(
    name: str, outboxes: Parts[Mapping[int, U]], count: int, *, bulk: bool = False
) -> Parts[dict[int, U]]:
    """All to all: turn items by destination into items by source, in the order of the sources.

    Items travel in bundles, along the routes of `plan_hops`. `bulk` is for data that is large for
    the workers' memory. It divides each worker into lanes, and a task then holds one lane's items.
    """
    homes = active_homes()
    workers = lanes = len(homes)
    if bulk and active_client():
        lanes *= BULK_LANES
    senders = min(len(outboxes), lanes)
    first, *later = plan_hops(senders, min(count, lanes), workers)

    graph = merge([outboxes])
    cargo = {}
    for lane in range(senders):
        sources = range(lane, len(outboxes), lanes)
        cargo[lane] = Task(None, _posted, sources, *map(outboxes.node, sources))
    arrived = _send(graph, name, first, cargo, lanes)
    _meter(graph, first, cargo, lanes, homes, relayed=False)
    for hop in later:
        cargo = _relay(graph, arrived)
        arrived = _send(graph, name, hop, cargo, lanes)
        _meter(graph, hop, cargo, lanes, homes, relayed=True)

    # All partitions must have equally many keys. A lane that lacks one reads a bundle twice.
    most = max(map(len, arrived.values()))
    keys = {lane: some + some[:1] * (most - len(some)) for lane, some in arrived.items()}
    return Parts(graph, [keys[partition % lanes] for partition in range(count)], _unbundle)


def is_bundle(node: Any) -> bool:
    return isinstance(node, Task) and node.func is _bundle


def _send(
    graph: dict[Any, Any], name: str, hop: Hop, cargo: Mapping[int, Task], lanes: int
) -> dict[int, list[Any]]:
    """Add a task for each bundle of the hop. Returns their keys, by the lane that they are for."""
    keys = [fresh_keys(name, max(hop) + 1) for _ in range(max(map(len, hop.values())))]
    arrived = defaultdict(list)
    for lane, routes in hop.items():
        for by_lane, (to, receivers) in zip(keys, routes.items()):
            key = by_lane[lane]
            graph[key] = Task(key, _bundle, cargo[lane], receivers, lanes)
            arrived[to].append(key)
    return arrived


def _meter(
    graph: dict[Any, Any],
    hop: Hop,
    cargo: Mapping[int, Task],
    lanes: int,
    homes: list[str],
    relayed: bool,
) -> None:
    """Add a tally for each lane that sends in the hop, if traffic is being counted."""
    if not is_metered():
        return
    keys = fresh_keys(TALLY, max(hop) + 1)
    for lane, routes in hop.items():
        here = homes[lane % len(homes)]
        links = {served: (here, homes[to % len(homes)]) for to, served in routes.items()}
        graph[keys[lane]] = Task(keys[lane], _tally, cargo[lane], links, lanes, relayed)


def _relay(graph: dict[Any, Any], arrived: Mapping[int, list[Any]]) -> dict[int, Task]:
    """Add a task that merges each relay's bundles, so that those it sends have one dependency."""
    keys = fresh_keys("relay", max(arrived) + 1)
    for lane, bundles in arrived.items():
        graph[keys[lane]] = Task(keys[lane], _merged, *map(TaskRef, bundles))
    return {lane: Task(None, _contents, TaskRef(keys[lane])) for lane in arrived}


@dataclass(frozen=True)
class _Bundle(Travelling):
    items: dict[int, dict[int, Any]]  # by destination, then by source

    @staticmethod
    def of(cargo: Cargo) -> "_Bundle":
        items: dict[int, dict[int, Any]] = {}
        for source, destination, item in cargo:
            items.setdefault(destination, {})[source] = item
        return _Bundle(items)


def _posted(sources: range, *outboxes: Mapping[int, Any]) -> Cargo:
    for source, outbox in zip(sources, outboxes):
        for destination, item in outbox.items():
            yield source, destination, item


def _contents(*bundles: _Bundle) -> Cargo:
    for bundle in bundles:
        for destination, items in bundle.items.items():
            for source, item in items.items():
                yield source, destination, item


def _bundle(cargo: Cargo, receivers: range, lanes: int) -> _Bundle:
    chosen = ((source, to, item) for source, to, item in cargo if to % lanes in receivers)
    return one_of(lanes, _Bundle.of(chosen))  # a receiver takes one from each lane


def _merged(*bundles: _Bundle) -> _Bundle:
    return _Bundle.of(_contents(*bundles))


def _tally(cargo: Cargo, links: dict[range, tuple[str, str]], lanes: int, relayed: bool) -> Traffic:
    """`links` has the two workers of each bundle, by the receiving lanes that it serves."""
    cargo = [*cargo]
    traffic = Traffic(0 if relayed else nbytes([item for at, to, item in cargo if at != to]))
    for receivers, (here, there) in links.items():
        items = (item for _, to, item in cargo if to % lanes in receivers)
        if here != there and (size := nbytes([*items])):
            traffic.links[here, there] += size
    return traffic


def _unbundle(partition: int, *bundles: _Bundle) -> dict[int, Any]:
    items = {source: item for b in bundles for source, item in b.items.get(partition, {}).items()}
    return {source: items[source] for source in sorted(items)}
