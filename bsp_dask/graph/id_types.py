"""Ids as Python values, such as the sources that a user names."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.layout import Id
from bsp_dask.graph.lookup import keys_of
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import Each, each, gather, recovering


def python_type(id_type: pa.DataType) -> type:
    return int if pa.types.is_integer(id_type) else str


def keys_of_ids(
    get_graph: Callable[[], Partitioned], id_type: pa.DataType, ids: Iterable[Id], role: str
) -> np.ndarray:
    """The keys of a few ids. An unknown id is an error, whose message calls it a `role`."""
    ids = [id.item() if isinstance(id, np.generic) else id for id in ids]
    known = sorted({id for id in ids if _could_hold(id_type, id)})

    def look_up() -> np.ndarray:
        graph = get_graph()
        asked = each("ids", pa.array, Each([known]), id_type)
        return gather(keys_of(graph.vertices, graph.layout, asked))[0]

    keys = dict(zip(known, recovering(look_up)))
    for id in ids:
        if not _could_hold(id_type, id) or keys[id] < 0:
            kind = "integers" if python_type(id_type) is int else "strings"
            hint = "Check the id" if isinstance(id, python_type(id_type)) else f"Its ids are {kind}"
            raise Error(f"The {role} {id!r} is not in the graph. {hint}.")
    return np.array([keys[id] for id in ids], np.int64)


def _could_hold(id_type: pa.DataType, id: Any) -> bool:
    if python_type(id_type) is str:
        return isinstance(id, str)
    limits = np.iinfo(id_type.to_pandas_dtype())
    whole = isinstance(id, Integral) and not isinstance(id, bool)
    return whole and limits.min <= int(id) <= limits.max
