"""Cutting the history of persisted values, so that the scheduler's task graph stays small."""

import uuid
import weakref
from dataclasses import replace
from typing import Any, TypeVar

from distributed import Future, Variable, get_client

from bsp_dask.runtime.barrier import persist
from bsp_dask.runtime.cluster import active_client, connected
from bsp_dask.runtime.parts import Each, Parts, each
from bsp_dask.runtime.placement import fresh_keys
from bsp_dask.runtime.recovery import Lost

T = TypeVar("T")


def cut(parts: Parts[T]) -> Parts[T]:
    """The same persisted values, without the record of how they were computed.

    The scheduler keeps every task that led to a value. So each worker scatters its own values to
    itself, which moves no data. If such a value is lost, the next barrier raises one of `LOSSES`.
    """
    client = active_client()
    if not client or all(key[0] == "bsp-kept" for keys in parts.keys for key in keys):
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
        self._withdrawal.detach()  # a spilled or moved offer must keep its variable
        return tuple, ()


def _accept(variable: Variable) -> Future:
    try:
        return variable.get(timeout=1)  # it has been set, so there is nothing to wait for
    except TimeoutError:
        raise Lost("a worker left during a cut") from None
