"""Fetching what a phase declares that it reads of other vertices."""

from operator import attrgetter

import numpy as np

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.layout import PartitionLayout, Vertices
from bsp_dask.graph.lookup import values_at
from bsp_dask.kernels.columns import Columns
from bsp_dask.kernels.ids import distinct
from bsp_dask.pregel.compute.context import sides
from bsp_dask.pregel.model.types import Type, distinct_keys
from bsp_dask.pregel.state import State
from bsp_dask.runtime import Parts, each


def answers(state: State, phase: str) -> list[Parts[object]]:
    """For each Ask of the phase, two things in turn: its sorted keys, and the columns at them."""
    graph, vertices = state.graph, state.blocks.view(attrgetter("vertices"))
    fetched: list[Parts[np.ndarray | Columns]] = []
    for ask in state.plan.phases[phase].asks:
        if ask.at:
            keys = each("keys", _referred, vertices, ask.at, state.plan.columns[ask.at].type)
        else:
            along = sides(ask.along or "out", graph.layout.directed)
            edges = [graph.edges if side == "out" else graph.extra("in") for side in along]
            keys = each("keys", _neighbours, graph.layout, *edges)
        fetched += [keys, values_at(vertices, graph.layout, keys, ask.columns)]
    return fetched  # type: ignore[return-value]


def _referred(vertices: Vertices, name: str, type: Type) -> np.ndarray:
    return distinct_keys(vertices.columns, {name: type})


def _neighbours(layout: PartitionLayout, *edges: Adjacency) -> np.ndarray:
    return distinct(*(side.slot_keys(layout) for side in edges))[0]
