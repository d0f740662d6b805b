"""Partitioned values, and deriving others from them with a task for each partition."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import dask.dataframe as dd
import pandas as pd
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future

from bsp_dask.runtime.cluster import active_client
from bsp_dask.runtime.homes import count_seated
from bsp_dask.runtime.placement import fresh_keys
from bsp_dask.runtime.sizes import Spilled
from bsp_dask.runtime.tasks import run_task

T = TypeVar("T", covariant=True)
U = TypeVar("U")


@dataclass(frozen=True, eq=False)
class Parts(Generic[T]):
    """One value for each partition, lazy or persisted.

    A partition's value is `reader(partition, *values of its keys)`, evaluated inside the task that
    uses it. `graph` maps the keys, and all that they need, to tasks, futures or data.
    """

    graph: Mapping[Any, Any]
    keys: Sequence[Sequence[Any]]
    reader: Callable[..., T]
    client: Client | None = None

    @staticmethod
    def of_frame(frame: dd.DataFrame) -> Parts[pd.DataFrame]:
        """The partitions of a Dask DataFrame."""
        frame = frame.optimize()
        return Parts(dict(frame.__dask_graph__()), [[key] for key in frame.__dask_keys__()], _only)

    def __len__(self) -> int:
        return len(self.keys)

    def __getstate__(self) -> dict[str, Any]:
        """Futures stay with their client. A copy is not `alive`, so its owner builds it again."""
        return vars(self) | {"graph": {}, "client": "another"} if self.client else vars(self)

    def view(self, pick: Callable[[T], U]) -> Parts[U]:
        """A cheap part of each value, such as an attribute. It costs no task."""
        return replace(self, reader=partial(_picked, self.reader, pick))  # type: ignore[return-value]

    def node(self, partition: int) -> Any:
        """The argument by which a task gets a partition's value."""
        return Task(None, self.reader, partition, *map(TaskRef, self.keys[partition]))

    @property
    def alive(self) -> bool:
        """Whether the persisted values are still where new tasks will look for them."""
        futures = (node for node in self.graph.values() if isinstance(node, Future))
        return self.client is active_client() and all(
            future.status in ("finished", "pending") for future in futures
        )


@dataclass(frozen=True)
class Each:
    """An argument of `each` that differs by partition and is known on the driver."""

    values: Sequence[Any]

    def __len__(self) -> int:
        return len(self.values)

    def node(self, partition: int) -> Any:
        return DataNode(None, self.values[partition])


@dataclass(frozen=True)
class Fused(Generic[T]):
    """An argument of `each` that is computed inside the task that takes it."""

    graph: Mapping[Any, Any]
    tasks: Sequence[Task]

    def __len__(self) -> int:
        return len(self.tasks)

    def node(self, partition: int) -> Any:
        return self.tasks[partition]


_DIVIDED = Parts, Each, Fused


def each(name: str, function: Callable[..., U], *arguments: Any) -> Parts[U]:
    """One task a partition. `Parts`, `Each` and `Fused` give it their value; the rest is shared.

    A result goes to scratch files if memory is short.
    """
    graph, calls = _calls(arguments)
    keys = fresh_keys(name, len(calls))
    fan_in = math.ceil(len(calls) / count_seated())  # one task gathers a worker's totals or mail
    graph |= {key: Task(key, run_task, function, fan_in, *call) for key, call in zip(keys, calls)}
    return Parts(graph, [[key] for key in keys], _only)


def fused(function: Callable[..., U], *arguments: Any) -> Fused[U]:
    """`each` for large values that are used once. Dask cannot compute them ahead, or spill them."""
    graph, calls = _calls(arguments)
    return Fused(graph, [Task(None, run_task, function, None, *call) for call in calls])


def concatenate(*several: Parts[U]) -> Parts[U]:
    """The partitions of several results of `each`, one after the other."""
    return Parts(merge(several), [keys for parts in several for keys in parts.keys], _only)


def zipped(make: Callable[..., Any], **named: Parts[Any]) -> Parts[Any]:
    """`make(name=value, ...)` for each partition. Like `Parts.view`, it costs no task."""
    keys = [[*chain(*several)] for several in zip(*(parts.keys for parts in named.values()))]
    readers = {name: (parts.reader, len(parts.keys[0])) for name, parts in named.items()}
    return Parts(merge(named.values()), keys, partial(_read_zipped, make, readers))


def merge(several: Iterable[Parts[Any] | Fused[Any]]) -> dict[Any, Any]:
    """One task graph that holds several."""
    return {key: node for parts in several for key, node in parts.graph.items()}


def _calls(arguments: Sequence[Any]) -> tuple[dict[Any, Any], list[list[Any]]]:
    """The task graph that the arguments need, and the arguments of each partition's task."""
    count = len(next(a for a in arguments if isinstance(a, _DIVIDED)))
    calls = [[a.node(p) if isinstance(a, _DIVIDED) else a for a in arguments] for p in range(count)]
    return merge(a for a in arguments if isinstance(a, Parts | Fused)), calls


def _only(partition: int, value: Any) -> Any:
    return value.value if isinstance(value, Spilled) else value


def _picked(reader: Callable[..., Any], pick: Callable[[Any], Any], *arguments: Any) -> Any:
    return pick(reader(*arguments))


def _read_zipped(make: Any, readers: Mapping[str, Any], partition: int, *values: Any) -> Any:
    rest = iter(values)
    return make(**{name: read(partition, *islice(rest, n)) for name, (read, n) in readers.items()})
