"""Connected components: the sets of vertices that edges join, whatever their direction.

Each partition first runs union-find on its own edges, and keeps of them only a link to each vertex
that they touch. No later superstep reads an edge, and none needs the reversed edges.

The rest is hooking and pointer jumping, overlapped in each superstep. Each vertex points
to a smaller one of its component, or to itself as a root. A link between two trees offers the
smaller parent to the larger, a root takes its best offer, and every other vertex moves up to its
grandparent. Trees only merge and flatten, in O(log n) supersteps whatever the order of the ids.
"""

from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np

from bsp_dask.graph import Graph
from bsp_dask.kernels.ids import distinct
from bsp_dask.kernels.jit import inline, kernel
from bsp_dask.kernels.lists import pack, select, unpack
from bsp_dask.kernels.sorting import CountingSort, owners
from bsp_dask.pregel import Ask, Batch, Call, Key, List, Master, Min, Program, Sum, phase, run


def connected_components(graph: Graph, **options: Any) -> dd.DataFrame:
    """Group the vertices that edges join, ignoring direction.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``component``, which is the smallest id in it, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [3, 2, 9], "dst": [2, 1, 8]}))
    >>> connected_components(graph).compute()["component"].to_dict()
    {1: 1, 2: 1, 3: 1, 8: 8, 9: 8}
    """
    result = run(graph, ConnectedComponents(), **options).vertices
    return result[["component"]].astype(result.index.dtype)


@dataclass(frozen=True)
class ConnectedComponents(Program):
    # `component` is the parent. `links` are vertices of the component that may be in another tree.
    state = {"component": Key, "links": List(Key)}

    def master(self) -> Master:
        yield Call(self.unite)
        while True:
            totals = yield Call(self.hook)
            if not totals.messages and not totals.aggregates["moved"]:
                return

    @phase(sends=Min(Key))
    def unite(self, v: Batch, _: np.ndarray) -> None:
        edges = v.edges()
        self._unite(v, edges.offsets, *edges.neighbors)

    def _unite(
        self, v: Batch, offsets: np.ndarray, neighbors: np.ndarray, ends: np.ndarray
    ) -> None:
        """Join vertex i to `neighbors[ends[offsets[i] : offsets[i + 1]]]`."""
        keys, places = distinct(v.keys, neighbors)
        own, others = places[: len(v)], places[len(v) :]
        least = _least_of_sets(offsets, ends, own, others, len(keys))
        v["component"] = keys[least[own]]
        # Every set has a vertex of this partition. One of them holds the links to the others.
        holder = np.empty(len(keys), np.uint32)
        holder[least[own]] = np.arange(len(v))
        remote = (neighbors < v.keys[0]) | (neighbors > v.keys[-1])
        sort = CountingSort(holder[least[others[remote]]], len(v))
        v["links"] = pack(sort.offsets, sort.apply(neighbors[remote]))

    @phase(
        sends=Min(Key),
        asks=[Ask("component", at="component"), Ask("component", at="links")],
        aggregates={"moved": Sum("int64")},
    )
    def hook(self, v: Batch, offer: np.ndarray) -> None:
        old = v["component"]
        parent = np.where(old == v.keys, np.minimum(old, offer), v.ask(old, "component"))
        v["component"] = parent
        v.aggregate(moved=parent != old)

        offsets, links = unpack(v["links"])
        near, far = parent[owners(offsets)], v.ask(links, "component")
        # Trees never split, so a link within one is of no more use.
        v["links"] = select(offsets, far, near != far)
        v.send(np.minimum(near, far), keys=np.maximum(near, far), where=near != far)


@inline
def _root(parent: np.ndarray, at: int) -> int:
    while parent[at] != at:
        parent[at] = parent[parent[at]]
        at = parent[at]
    return at


@kernel
def _least_of_sets(
    offsets: np.ndarray, ends: np.ndarray, own: np.ndarray, others: np.ndarray, size: int
) -> np.ndarray:
    """Union-find over `range(size)`, where vertex i is `own[i]` and neighbour j is `others[j]`."""
    parent = np.arange(size, dtype=np.uint32)
    for i in range(len(own)):
        root = _root(parent, own[i])
        for edge in range(offsets[i], offsets[i + 1]):
            end = others[ends[edge]]
            if parent[end] != root:
                other = _root(parent, end)
                parent[max(root, other)] = min(root, other)
                root = min(root, other)
    for at in range(size):
        parent[at] = parent[parent[at]]
    return parent
