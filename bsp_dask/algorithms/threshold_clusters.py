"""The connected components at several thresholds on the weights, from one pass over the edges.

Direction is ignored. Weights may be negative or infinite, but not missing.

The thresholds are numbered from the highest down, and an edge's level is that of the first one that
it reaches. One forest describes all levels: each vertex has a smaller `parent`, and the `level`
from which the two are in one component. To find a vertex's component at some level, follow the
parents until one has a later level.

Each partition builds this forest for its own edges, and keeps one link to each neighbour in another
partition. If the graph is small, one task then adds those links. Otherwise hooking and pointer
jumping add them, for all levels at once. For a given number of thresholds that takes O(log n)
supersteps, and one more for each threshold reads the components off the forest.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.programs import empty_lists, known_weights, unchecked_kernel
from bsp_dask.algorithms.common.results import labels_of
from bsp_dask.arrays import group_by, inline, owners, pack, take, unpack
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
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

NEVER = 2**31 - 1  # the level of a vertex without a parent


@checks_options
def threshold_clusters(
    graph: Graph, *, thresholds: float | Iterable[float], **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Find the connected components at each of several thresholds on the weights.

    Parameters
    ----------
    thresholds : list of float
        Weights are strengths, and an edge counts if its weight is at least the threshold.

    Returns
    -------
    dask.dataframe.DataFrame
        A column for each threshold, such as ``component_0.9``, indexed by ``id``. A component is
        named by the smallest id in it.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2], "dst": [2, 3], "weight": [0.6, 0.9]}))
    >>> threshold_clusters(graph, thresholds=[0.5, 0.9]).compute().to_dict("list")
    {'component_0.5': [1, 1, 1], 'component_0.9': [1, 2, 2]}
    """
    require_graph(graph)
    least = {f"component_{t!s}": graph.as_weight(t) for t in _checked(thresholds)}
    if not graph.weighted:
        raise Error(
            "The graph has no weights to compare with the thresholds. Name their column when you "
            "load it, as in weight='match_probability' (--weight match_probability)."
        )
    columns = tuple(sorted(least, key=lambda name: (-least[name], name)))
    program = ThresholdClusters(columns, tuple(least[name] for name in columns))
    graph = graph.sized_for(bytes_per_neighbor=80 + 8 * len(columns), direction="out")
    return labels_of(run(graph, program, **options), *least)


def _checked(thresholds: Any) -> list[Any]:
    several = isinstance(thresholds, Iterable) and not isinstance(thresholds, str | bytes)
    listed = [*thresholds] if several else [thresholds]
    if not listed:
        raise Error("thresholds is empty. Give one or more numbers, as in thresholds=[0.5, 0.9].")
    for at, value in enumerate(listed):
        if isinstance(value, bool) or not isinstance(value, Real) or value != value:
            raise Error(f"thresholds must be numbers, such as [0.5, 0.9], but one is {value!r}.")
        if float(str(value)) in [float(str(earlier)) for earlier in listed[:at]]:
            raise Error(f"thresholds repeats {value!s}. Give each threshold once.")
    return listed


@dataclass(frozen=True)
class ThresholdClusters(Program):
    columns: tuple[str, ...]
    thresholds: tuple[float, ...]  # from the highest down

    @property
    def state(self) -> dict[str, Any]:  # type: ignore[override]
        # A link is a pair that the forest may not join yet. It can be held by any vertex.
        links = {"near": List(Key), "far": List(Key), "levels": List("int32")}
        return dict.fromkeys([*self.columns, "top", "parent"], Key) | {"level": "int32"} | links

    def master(self) -> Master:
        totals = yield Call(self.unite)
        while not totals.small:
            totals = yield Call(self.hook)
            if not totals.aggregates["changes"]:
                for level in range(len(self.columns)):
                    yield Call(self.label, level=level)
                return
        yield Call(self.unite_all)

    @phase(sends=Min(level="int32", parent=Key))
    def unite(self, v: Batch, _: None) -> None:
        edges = v.edges()
        neighbors, ends = edges.neighbors
        # Both ends hold an undirected edge, so one in a later partition is left to that partition.
        count = len(neighbors) if v.directed else np.searchsorted(neighbors, v.keys[-1], "right")
        parent, v["level"], holders, levels = _local_forest(
            edges.offsets,
            ends,
            known_weights(v, edges),
            np.array(self.thresholds),
            v.positions(neighbors[:count]),
        )
        v["parent"], v["top"] = take(v.keys, parent), v.keys
        linked = np.flatnonzero(levels != NEVER)
        holders = holders[linked]
        _hold_links(v, holders, take(v.keys, holders), neighbors[linked], levels[linked])

    @phase(serial=True)
    def unite_all(self, v: Batch, offer: dict[str, np.ndarray]) -> None:
        """No vertex halts, so a key is a position in the batch. Offers only repeat the links."""
        parent, level = v["parent"].astype(np.uint32), np.array(v["level"])
        _add_links(*(unpack(v[name])[1] for name in ("near", "far", "levels")), parent, level)
        for at, name in enumerate(self.columns):
            v[name] = _components(parent, level, at)
        v["near"] = v["far"] = v["levels"] = empty_lists(v)
        v["parent"] = v["top"] = -1

    @phase(
        sends=Min(level="int32", parent=Key),
        asks=[Ask("parent", "level", at=column) for column in ("parent", "near", "far")],
        aggregates={"changes": Sum("int64")},
    )
    def hook(self, v: Batch, offer: dict[str, np.ndarray]) -> None:
        old, level = v["parent"], v["level"]
        parent, hooked = _step_up(v, old, level), offer["level"] < level
        v["parent"] = np.where(hooked, offer["parent"], parent)
        v["level"] = np.minimum(offer["level"], level)

        offsets, levels = unpack(v["levels"])
        near, far = (_step_up(v, unpack(v[end])[1], levels) for end in ("near", "far"))
        # A vertex that takes a parent at an earlier level keeps its old one as a link.
        apart, displaced = near != far, np.flatnonzero(hooked & (level != NEVER))
        holders = np.append(owners(offsets)[apart], displaced)
        near = np.append(near[apart], offer["parent"][displaced])
        far = np.append(far[apart], parent[displaced])
        levels = np.append(levels[apart], level[displaced])
        _hold_links(v, holders, near, far, levels)
        smaller, larger = np.minimum(near, far), np.maximum(near, far)
        v.send(level=levels, parent=smaller, keys=larger, where=smaller != larger)
        v.aggregate(changes=[len(levels), np.count_nonzero(hooked | (parent != old))])

    @phase(asks=Ask("parent", "level", at="top"))
    def label(self, v: Batch, _: None, level: int) -> None:
        """By now a parent's level is later than its child's, so one step is enough."""
        v["top"] = v[self.columns[level]] = _step_up(v, v["top"], level)


def _step_up(v: Batch, keys: np.ndarray, levels: np.ndarray | int) -> np.ndarray:
    """The parents of those vertices that have one at these levels, and the others themselves."""
    return np.where(v.ask(keys, "level") <= levels, v.ask(keys, "parent"), keys)


def _hold_links(
    v: Batch, holders: np.ndarray, near: np.ndarray, far: np.ndarray, levels: np.ndarray
) -> None:
    offsets, order = group_by(np.arange(len(holders), dtype=np.uint32), holders, len(v))
    for name, items in {"near": near, "far": far, "levels": levels}.items():
        v[name] = pack(offsets, take(items, order))


@inline
def _top(parent: np.ndarray, level: np.ndarray, vertex: int, at: int) -> int:
    """The least vertex of a component at the level `at`. It halves the path where levels allow."""
    while level[vertex] <= at:
        if level[parent[vertex]] <= level[vertex]:
            parent[vertex] = parent[parent[vertex]]
        vertex = parent[vertex]
    return vertex


@inline
def _join(parent: np.ndarray, level: np.ndarray, one: int, other: int, at: int) -> None:
    """Join two vertices from the level `at` on. A parent that this displaces is joined in turn."""
    while at != NEVER:
        one, other = _top(parent, level, one, at), _top(parent, level, other, at)
        if one == other:
            break
        one, child = min(one, other), max(one, other)
        other, parent[child] = parent[child], one
        at, level[child] = level[child], at


@unchecked_kernel
def _local_forest(
    offsets: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    thresholds: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The forest of a batch, and the row and level of the best edge to each neighbour outside it.

    Edge e leads to the neighbour `ends[e]`, whose row is in `rows`, or -1. Neighbours beyond the
    end of `rows` are ignored.
    """
    size = len(offsets) - 1
    parent, level = np.arange(size, dtype=np.uint32), np.full(size, NEVER, np.int32)
    holders, levels = np.zeros(len(rows), np.uint32), np.full(len(rows), NEVER, np.int32)
    for row in np.arange(size, dtype=np.uint32):
        for edge in range(offsets[row], offsets[row + 1]):
            end, at = ends[edge], np.int32(0)
            for threshold in thresholds:
                at += weights[edge] < threshold
            if at == len(thresholds) or end >= len(rows):
                continue
            other = np.uint32(rows[end])
            if rows[end] < 0:  # two edges to one outside neighbour join their rows
                other, held_at = holders[end], levels[end]
                if at < held_at:
                    holders[end], levels[end] = row, at
                at = max(at, held_at)
            _join(parent, level, row, other, at)
    return parent, level, holders, levels


@unchecked_kernel
def _add_links(
    near: np.ndarray,
    far: np.ndarray,
    levels: np.ndarray,
    out_parent: np.ndarray,
    out_level: np.ndarray,
) -> None:
    for link, at in enumerate(levels):
        _join(out_parent, out_level, np.uint32(near[link]), np.uint32(far[link]), at)


@unchecked_kernel
def _components(parent: np.ndarray, level: np.ndarray, at: int) -> np.ndarray:
    least = np.arange(len(parent))
    for key in range(len(parent)):
        least[key] = least[parent[key] if level[key] <= at else key]
    return least
