"""What the compute tasks of a superstep read, besides their own vertices and messages."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.layout import PartitionLayout, Vertices
from bsp_dask.graph.lookup import values_at
from bsp_dask.kernels.ids import distinct
from bsp_dask.pregel.compute.compiled import kernel_for
from bsp_dask.pregel.compute.context import Answer, Instructions
from bsp_dask.pregel.compute.topology import Topology, sides
from bsp_dask.pregel.model.program import Call
from bsp_dask.pregel.model.types import distinct_keys
from bsp_dask.pregel.state import State
from bsp_dask.pregel.totals import latest_aggregates
from bsp_dask.runtime import Parts, each
from bsp_dask.runtime.parts import zipped
from bsp_dask.runtime.shipping import Shipped


def instructions_for(state: State, call: Call) -> Shipped[Instructions]:
    number, aggregates = state.number + 1, latest_aggregates(state)
    phases = call.phase, state.last_phase
    kernel = kernel_for(state.plan, state.graph.layout, call, state.last_phase)
    return state.plan.ship(
        Instructions(number, *phases, call.wake, call.arguments, aggregates, kernel)
    )


def topology_of(state: State) -> Parts[Topology]:
    """The out-edges, and the extras that the program has used so far, built if need be."""
    extras: dict[str, Parts[Any]] = {name: state.graph.extra(name) for name in sorted(state.extras)}
    return zipped(Topology, out_edges=state.graph.edges, **extras)


def answers_for(state: State, call: Call) -> Iterator[Parts[Answer]]:
    """Fetch the values of other vertices for each `Ask` of the phase."""
    graph, vertices = state.graph, state.partitions.view(attrgetter("vertices"))
    for ask in state.plan.phases[call.phase].asks:
        if ask.at:
            types = {ask.at: state.plan.columns[ask.at].type}
            keys = each("keys", distinct_keys, vertices.view(attrgetter("columns")), types)
        elif ask.along:
            along = sides(ask.along, graph.layout.directed)
            edges = [graph.edges if side == "out" else graph.extra("in") for side in along]
            keys = each("keys", _neighbor_keys, graph.layout, *edges)
        else:
            keys = each("keys", _all_keys, vertices)
        columns = values_at(vertices, graph.layout, keys, ask.columns, bulk=graph.layout.large)
        yield zipped(Answer, keys=keys, columns=columns)


def _all_keys(vertices: Vertices) -> np.ndarray:
    return np.arange(vertices.layout.num_vertices)


def _neighbor_keys(layout: PartitionLayout, *edges: Adjacency) -> np.ndarray:
    return distinct(*(side.slot_keys(layout) for side in edges))[0]
