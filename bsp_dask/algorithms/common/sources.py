"""The vertices that a user names: the sources of a search, and where PageRank jumps to."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import Batch, Id

Table: TypeAlias = pd.Series | pd.DataFrame | dd.Series | dd.DataFrame
Sources: TypeAlias = Id | Sequence[Id] | Table


def checked_sources(graph: Graph, source: Sources, role: str = "source") -> tuple[Id, ...]:
    """Sorted and distinct, so that a run resumes in whatever order they are given."""
    ids = _listed(_from_arrow(source), role)
    if not ids:
        raise Error(f"There is no {role}. Give the id of a vertex, or a list of them.")
    graph.keys(ids, role)
    return tuple(sorted({_typed(graph, id) for id in ids}))


def weights_by_id(graph: Graph, given: Mapping[Id, float] | Table, name: str) -> dict[Id, float]:
    """The parameter `name` as a dict. Its ids and its weights are checked."""
    pairs = _pairs(_from_arrow(given), name)
    keys = graph.keys([id for id, _ in pairs], f"{name} id")
    if len(np.unique(keys)) < len(keys):
        raise Error(f"{name} repeats an id. Add up the weights of each id first.")
    _check_weights([weight for _, weight in pairs], name)
    # A snapshot's hash of the dict tells NumPy's integers and strings from Python's, so they stay.
    kept = {int: int | np.integer, str: str}.get(graph.id_type, ())
    return {id if isinstance(id, kept) else _typed(graph, id): weight for id, weight in pairs}


def shares_of(v: Batch, by_id: Mapping[Id, float] | None) -> np.ndarray:
    """Each vertex's part of the sum of the weights. Without weights, the parts are equal."""
    if by_id is None:
        return np.full(len(v), 1 / v.num_vertices)
    at, weights = v.find(by_id), np.array([*by_id.values()], float)
    weights /= weights.max()  # so that their sum cannot overflow
    return np.bincount(at[at >= 0], weights[at >= 0], len(v)) / math.fsum(weights)


def among(v: Batch, ids: Iterable[Id]) -> np.ndarray:
    """Whether each vertex of the batch has one of the ids."""
    at = v.find(ids)
    return np.bincount(at[at >= 0], minlength=len(v)) > 0


def _check_weights(given: list[Any], name: str) -> None:
    try:
        weights = np.array(given, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"{name} needs weights that a float can hold: {error}.") from None
    if not (0 < weights.max(initial=0) < math.inf and weights.min() >= 0):
        raise Error(f"{name} needs finite weights, none negative and one above 0.")


def _typed(graph: Graph, id: Any) -> Any:
    """An id that `graph.keys` has accepted, as the type that the graph gives to programs."""
    if graph.id_type is UUID:
        return UUID(str(id))
    return graph.id_type(int(id) if graph.id_type is Decimal else id)


def _from_arrow(given: Any) -> Any:
    """A table of Arrow, Polars or DuckDB as a pandas frame, and a column of theirs as a list."""
    is_arrow = isinstance(given, pa.Array) or hasattr(type(given), "__arrow_c_stream__")
    if not is_arrow or isinstance(given, pd.Series | pd.DataFrame):
        return given
    values = pa.chunked_array([given] if isinstance(given, pa.Array) else given)
    if not pa.types.is_struct(values.type):
        return values.to_pylist()
    return pd.DataFrame(values.to_pylist(), columns=values.type.names, dtype=object)


def _listed(source: Any, role: str) -> list[Any]:
    if isinstance(source, pd.DataFrame | dd.DataFrame):
        source = _id_column(source, role)
    if isinstance(source, dd.Series):
        source = source.compute()
    if isinstance(source, pd.Series) and source.index.name == "id" and source.name != "id":
        raise Error(
            f"{role} is a Series indexed by 'id', so either its index or its values could be the "
            f"{role}s. Pass series.index or series.tolist()."
        )
    if hasattr(source, "columns"):  # iterating over a table gives its columns
        raise Error(f"The {role} is a table. Give its column of ids, or a list of them.")
    several = isinstance(source, Iterable) and not isinstance(source, str | bytes)
    return [*source] if several else [source]


def _pairs(given: Any, name: str) -> list[tuple[Any, Any]]:
    if isinstance(given, dd.Series | dd.DataFrame):
        given = given.compute()
    if isinstance(given, pd.DataFrame):
        ids, others = _id_column(given, name), given.drop(columns="id", errors="ignore")
        if len(others.columns) > 1:
            raise Error(
                f"The weights of {name} could be in any of the columns {[*others.columns]}. Keep "
                "only the ids and one of them."
            )
        return [*zip(ids, others.iloc[:, 0] if len(others.columns) else [1.0] * len(ids))]
    if isinstance(given, pd.Series) and (given.name == "id" or _may_number_rows(given)):
        raise Error(
            f"{name} is a Series that could hold either ids, or weights indexed by id. For ids, "
            "pass series.to_frame('id'). For weights, pass "
            "series.rename('weight').rename_axis('id')."
        )
    if not hasattr(given, "items"):
        raise Error(
            f"{name} takes a dict, a Series or a DataFrame of weights by id. To weigh some "
            "ids equally, pass dict.fromkeys(ids, 1)."
        )
    return [*given.items()]


def _may_number_rows(series: pd.Series) -> bool:
    """A column keeps its frame's row numbers when it is filtered. `pd.Series(dict)` has no name."""
    index = series.index
    if index.name is not None or index.dtype.kind not in "iu":
        return False
    if series.name is not None:
        return True
    return series.dtype.kind != "f" and index.equals(pd.RangeIndex(len(index)))


def _id_column(frame: pd.DataFrame | dd.DataFrame, name: str) -> Any:
    places = [*frame.columns, frame.index.name].count("id")
    if places > 1:
        raise Error(f"{name} has more than one column or index named 'id'. Keep one of them.")
    if not places:
        raise Error(
            f"{name} is a table without a column or an index named 'id'; its columns are "
            f"{[*frame.columns]}. Rename the one that holds the ids, or use rename_axis('id')."
        )
    return frame["id"] if "id" in frame.columns else frame.index
