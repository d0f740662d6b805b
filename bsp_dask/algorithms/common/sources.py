"""The source vertices of a search."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import Batch, Id


def checked_sources(graph: Graph, source: Id | Iterable[Id]) -> tuple[Id, ...]:
    """Sorted and distinct, so that a run resumes in whatever order they are given."""
    if hasattr(source, "columns"):  # iterating over a table gives the names of its columns
        raise Error("The source is a table. Give its column of ids, or a list of them.")
    several = isinstance(source, Iterable) and not isinstance(source, str | bytes)
    ids: list[Any] = [*source] if several else [source]  # type: ignore[misc]
    if not ids:
        raise Error("There is no source. Give the id of a vertex, or a list of them.")
    graph.keys(ids, "source")
    return tuple(sorted(set(map(graph.id_type, ids))))


def among(v: Batch, ids: Iterable[Id]) -> np.ndarray:
    """Whether each vertex of the batch has one of the ids."""
    at = v.find(ids)
    return np.bincount(at[at >= 0], minlength=len(v)) > 0
