"""Connected components: the sets of vertices that edges join, whatever their direction.

Each partition first runs union-find on its own edges. It then keeps one link to each vertex of
another partition that those edges reach. Later supersteps read only these links.

Each vertex now has a parent: a smaller vertex of its component, or itself if it is a root. If the
graph is small, one task joins these trees by union-find on the links, in a second superstep.

Otherwise the rest is hooking and pointer jumping, both in each superstep. A link between two trees
sends the smaller parent to the larger. A root adopts the smallest vertex that it receives
(hooking), and every other vertex adopts its grandparent (jumping). This takes O(log n) supersteps
for any order of the ids.

An earlier result stands in for the edges behind it: two more supersteps give each of its vertices a
link to a smaller one with the same label.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.grouping import GroupsByLabel
from bsp_dask.algorithms.common.labels import Labels, LabelTable
from bsp_dask.algorithms.common.programs import empty_lists, unchecked_kernel
from bsp_dask.algorithms.common.results import labels_of
from bsp_dask.algorithms.common.union_find import root_of
from bsp_dask.arrays import group_by, owners, pack, take, unpack
from bsp_dask.graph import Graph, union
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    List,
    Master,
    Min,
    Program,
    RunOptions,
    Sum,
    checks_options,
    phase,
    require_graph,
    run,
)

PREVIOUS = "(previous)"  # the vertex column of the earlier labels


@checks_options
def connected_components(
    graph: Graph, *, previous: Labels | None = None, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Group the vertices that edges join, ignoring direction.

    Parameters
    ----------
    previous : DataFrame or path, optional
        An earlier result, with the column ``component`` or ``entity``. The new one covers its
        vertices too, and is that of the earlier edges and these together.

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
    >>> today = Graph(pd.DataFrame({"src": [3], "dst": [9]}))
    >>> set(connected_components(today, previous=connected_components(graph))["component"])
    {1}
    """
    require_graph(graph)
    program = ConnectedComponents()
    if previous is not None:
        storage = options.get("storage_options")
        table = LabelTable(previous, "previous", ["component", "entity"], storage)
        graph, program = union(graph, table.to_graph(PREVIOUS, like=graph)), MoreComponents()
    graph = graph.sized_for(bytes_per_neighbor=40, direction="out")
    return labels_of(run(graph, program, **options), "component")


@dataclass(frozen=True)
class ConnectedComponents(Program):
    revision = 2
    # `component` is the parent. `links` are vertices of the component that may be in another tree.
    state = {"component": Key, "links": List(Key)}

    def master(self) -> Master:
        totals = yield Call(self.unite)
        while not totals.small:
            totals = yield Call(self.hook)
            if not totals.messages and not totals.aggregates["moved"]:
                return
        yield Call(self.unite_all)

    @phase(sends=Min(Key))
    def unite(self, v: Batch, _: np.ndarray) -> None:
        edges = v.edges()
        neighbors, (offsets, rows) = edges.neighbors[0], edges.by_neighbor
        # Both ends hold an undirected edge, so one in a later partition is left to that partition.
        count = len(neighbors) if v.directed else np.searchsorted(neighbors, v.keys[-1], "right")
        self._unite(v, neighbors[:count], offsets[: count + 1], rows)

    def _unite(
        self, v: Batch, neighbors: np.ndarray, offsets: np.ndarray, rows: np.ndarray
    ) -> None:
        """Join `neighbors[j]` to the vertices at `rows[offsets[j] : offsets[j + 1]]`."""
        v["component"], holders = _union_find(v.keys[0], len(v), neighbors, offsets, rows)
        # One vertex of each set holds the links to its members in other partitions.
        remote = (neighbors < v.keys[0]) | (neighbors > v.keys[-1])
        v["links"] = pack(*group_by(neighbors[remote], holders[remote], len(v)))

    @phase(serial=True)
    def unite_all(self, v: Batch, _: np.ndarray) -> None:
        """No vertex halts, so a key is a position in the batch."""
        v["component"] = _roots(v["component"], *unpack(v["links"]))
        v["links"] = empty_lists(v)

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
        offsets, far = _links_to_other_trees(parent, offsets, v.ask(links, "component"))
        near = take(parent, owners(offsets))
        v["links"] = pack(offsets, far)
        v.send(np.minimum(near, far), keys=np.maximum(near, far))


@dataclass(frozen=True)
class MoreComponents(ConnectedComponents, GroupsByLabel):
    state = ConnectedComponents.state | GroupsByLabel.state

    def master(self) -> Master:
        yield from self.introduce(PREVIOUS)
        yield from super().master()

    @phase(sends=Min(Key))
    def unite(self, v: Batch, least: np.ndarray) -> None:
        super().unite(v, least)
        self.follow(v, least)
        first, parent = v["first"], v["component"]
        # A root can take it as its parent, which spares most vertices a link.
        v["component"] = parent = np.where((first >= 0) & (parent == v.keys), first, parent)
        linked = np.flatnonzero((first >= 0) & (first != parent))
        offsets, links = unpack(v["links"])
        links, holders = np.append(links, first[linked]), np.append(owners(offsets), linked)
        v["links"], v["first"] = pack(*group_by(links, holders, len(v))), -1


@unchecked_kernel
def _union_find(
    start: int, size: int, neighbors: np.ndarray, offsets: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least key in each row's set, and the root of each neighbour's. Row 0 has key `start`."""
    parent = np.arange(size, dtype=np.uint32)
    roots = np.empty(len(neighbors), np.uint32)
    for j, key in enumerate(neighbors):
        root = root_of(
            parent, np.uint32(key - start if 0 <= key - start < size else rows[offsets[j]])
        )
        for edge in range(offsets[j], offsets[j + 1]):
            if parent[rows[edge]] != root:
                other = root_of(parent, rows[edge])
                parent[max(root, other)] = min(root, other)
                root = min(root, other)
        roots[j] = root
    least = np.arange(start, start + size)
    for j, key in enumerate(neighbors):
        roots[j] = root_of(parent, roots[j])
        least[roots[j]] = min(least[roots[j]], key)
    for row in range(size):
        least[row] = least[root_of(parent, np.uint32(row))]
    return least, roots


@unchecked_kernel
def _roots(component: np.ndarray, offsets: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The least key of each vertex's tree, once the links have joined the trees."""
    parent = component.astype(np.uint32)
    for key in range(len(parent)):
        for link in range(offsets[key], offsets[key + 1]):
            root, other = root_of(parent, np.uint32(key)), root_of(parent, np.uint32(links[link]))
            parent[max(root, other)] = min(root, other)
    for key in range(len(parent)):
        parent[key] = parent[parent[key]]
    return parent


@unchecked_kernel
def _links_to_other_trees(
    parent: np.ndarray, offsets: np.ndarray, far: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop each link to its holder's own parent, since trees never split, and runs of repeats."""
    new_offsets, kept, count = np.zeros_like(offsets), np.empty_like(far), 0
    for row in range(len(parent)):
        last = parent[row]
        for link in range(offsets[row], offsets[row + 1]):
            if far[link] != last and far[link] != parent[row]:
                kept[count] = last = far[link]
                count += 1
        new_offsets[row + 1] = count
    return new_offsets, kept[:count].copy()
