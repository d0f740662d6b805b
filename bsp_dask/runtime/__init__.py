"""The barrier and what surrounds it. Nothing here knows of graphs."""

from bsp_dask.runtime.barrier import barrier, gather, persist
from bsp_dask.runtime.cluster import active_client, count_cores
from bsp_dask.runtime.durable import Durable
from bsp_dask.runtime.events import log
from bsp_dask.runtime.exchange import exchange
from bsp_dask.runtime.lineage import cut
from bsp_dask.runtime.parts import Each, Fused, Parts, concatenate, each, fused
from bsp_dask.runtime.recovery import LOSSES, Lost, Recovery, recovering
from bsp_dask.runtime.sizes import Sized, Travelling
from bsp_dask.runtime.storage import require_shared

__all__ = [
    "LOSSES",
    "Durable",
    "Each",
    "Fused",
    "Lost",
    "Parts",
    "Recovery",
    "Sized",
    "Travelling",
    "active_client",
    "barrier",
    "concatenate",
    "count_cores",
    "cut",
    "each",
    "exchange",
    "fused",
    "gather",
    "log",
    "persist",
    "recovering",
    "require_shared",
]
