"""The part of a graph that lies within a few hops of some vertices."""

import numpy as np

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.derive.repartition import induced_subgraph
from bsp_dask.graph.layout import Direction, Vertices
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.kernels.ids import distinct
from bsp_dask.kernels.sorting import runs
from bsp_dask.runtime import barrier, each, exchange, persist


def neighborhood(
    graph: Partitioned, keys: np.ndarray, hops: int, direction: Direction
) -> Partitioned:
    layout = graph.layout
    sides = [graph.edges] if direction != "in" or not layout.directed else []
    sides += [graph.extra("in")] if direction != "out" and layout.directed else []
    reached, count = persist(each("reach", _flags, graph.vertices, keys)), -1
    for _ in range(hops):
        arrived = [
            exchange("reach", each("reach", _adjacent, reached, side), len(side)) for side in sides
        ]
        reached = each("reach", _with_arrived, reached, *arrived)
        (reached,), counts = barrier(reached, totals=reached.view(np.sum))
        if sum(counts) == count:
            break
        count = sum(counts)
    return induced_subgraph(graph, reached)


def _flags(vertices: Vertices, keys: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(vertices)) + vertices.start, keys)


def _adjacent(reached: np.ndarray, edges: Adjacency) -> dict[int, np.ndarray]:
    """The rows that the edges of the reached vertices lead to, by partition."""
    slots, _ = distinct(edges.slots[np.repeat(reached, np.diff(edges.offsets))])
    by_peer = runs(np.searchsorted(slots, edges.bounds))
    return {peer: edges.routes[slots[start:stop]] for peer, start, stop in by_peer}


def _with_arrived(reached: np.ndarray, *arrived: dict[int, np.ndarray]) -> np.ndarray:
    reached = reached.copy()
    for by_peer in arrived:
        for rows in by_peer.values():
            reached[rows] = True
    return reached
