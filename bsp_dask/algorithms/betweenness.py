"""Betweenness centrality: the share of shortest paths between others that pass through a vertex.

This is Brandes' method (2001). Given the distances from a source, an edge is tight if it lies on a
shortest path. Going forward along tight edges, each vertex adds up its number of `paths`. Going
back, it adds up `onward`: over the shortest paths that go on from it, 1 / `paths` of their last
vertex. The product of the two is what the source adds to its betweenness.

Parallel edges count once, and lengths tie only if they are equal as floats, as in NetworkX. Weights
must be positive, or tight edges could form a cycle. The number of paths across a grid of 520 by 520
is too large for a float, so such numbers are held as logarithms. In partitions they always are.
"""

from dataclasses import dataclass
from typing import Any, Literal, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask import arrays
from bsp_dask.algorithms.common.many_sources.centrality import Centrality, Sums
from bsp_dask.algorithms.common.many_sources.lists import as_lists, as_matrix, news_along
from bsp_dask.algorithms.common.many_sources.program import CHANGED, SUMS
from bsp_dask.algorithms.common.many_sources.searches import Adjacency, search
from bsp_dask.algorithms.common.programs import empty_lists, unchecked_kernel
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    List,
    Master,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

MOST_PATHS = 1e300  # both this and its inverse are normal floats


@checks_options
def betweenness(
    graph: Graph, *, samples: int | None = None, seed: int = 0, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Score each vertex by the share of shortest paths that pass through it.

    Weights are lengths, and must be finite and greater than zero.

    Parameters
    ----------
    samples : int, optional
        Estimate it from this many random sources. By default every vertex is a source.
    seed : int
        Chooses the sample.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``betweenness``, indexed by ``id``. It is the mean over all pairs of other
        vertices, so it lies between 0 and 1.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2], "dst": [2, 3]}), directed=False)
    >>> betweenness(graph).compute()["betweenness"].to_dict()
    {1: 0.0, 2: 1.0, 3: 0.0}
    """
    require_graph(graph)
    program = Betweenness(samples, seed)
    graph.require_weights()
    return run(graph, program, **options).select("betweenness")


@dataclass(frozen=True)
class Betweenness(Centrality):
    name = "betweenness"
    state = Centrality.state | {name: 0.0, "paths": List("float64"), "onward": List("float64")}

    def check_weights(self, v: Batch) -> None:
        super().check_weights(v)
        weights = v.edges()["weight"]
        if not weights.min(initial=1):
            (id,) = v.ids[[v.edges().owner[weights.argmin()]]].tolist()
            raise Error(
                f"An edge from {id!r} has the weight 0, but betweenness needs lengths greater than "
                "zero. Give such edges a length, drop them with graph.filter_edges('weight > 0'), "
                "or ignore the weights with weight=False (--unweighted)."
            )

    def search(self, graph: Adjacency, sources: np.ndarray) -> tuple[Sums, int]:
        total, steps = np.zeros(graph.size), 0
        tight = arrays.empty(len(graph.ends) + 1, np.uint32)
        for found in search(graph, sources):
            rows = found.offsets, found.vertices, found.distances
            _refuse_lost(_add_dependencies(*graph, *rows, tight, total))
            steps += 2 * found.steps
        return {"total": total, "reached": np.zeros(graph.size)}, steps

    def score(self, v: Batch, sources: np.ndarray) -> np.ndarray:
        targets = v.num_vertices - 2
        return v["total"] / (sources * float(targets)) if targets > 0 else v["total"]

    # In partitions, a vertex's news are its distances and then what it has just added to its sums.

    def keep_round(self, start: int, stop: int) -> Master:
        for first, hop in (self.go_forward, self.count_paths), (self.go_back, self.count_onward):
            yield Call(first)
            while (yield Call(hop)).aggregates["changed"]:
                pass
        yield Call(self.multiply)

    @phase()
    def go_forward(self, v: Batch, _: Any) -> None:
        paths = np.where(as_matrix(v, "distance") == 0, 0.0, -np.inf)
        v["paths"] = as_lists(paths)
        _announce(v, paths)

    @phase(asks=Ask("news", along="in"), aggregates=CHANGED)
    def count_paths(self, v: Batch, _: Any) -> None:
        _pass_on(v, "paths", "in")

    @phase()
    def go_back(self, v: Batch, _: Any) -> None:
        paths = as_matrix(v, "paths")
        v["onward"] = as_lists(np.full(paths.shape, -np.inf))
        _announce(v, np.where(paths > -np.inf, -paths, -np.inf))

    @phase(asks=Ask("news", along="out"), aggregates=CHANGED)
    def count_onward(self, v: Batch, _: Any) -> None:
        _pass_on(v, "onward", "out")

    @phase(sends=SUMS)
    def multiply(self, v: Batch, _: Any) -> None:
        shares = np.exp(as_matrix(v, "paths") + as_matrix(v, "onward"))
        total = shares.sum(axis=1, where=as_matrix(v, "distance") > 0)
        v.send(total=total, reached=0.0, keys=v.keys)
        v["paths"] = v["onward"] = empty_lists(v)


def _pass_on(v: Batch, column: str, direction: Literal["in", "out"]) -> None:
    distance, places = as_matrix(v, "distance"), v.positions(v.edges(direction).neighbors[0])
    added = np.full(distance.shape, -np.inf)
    _refuse_lost(_gather(*news_along(v, direction), direction == "in", places, distance, added))
    v[column] = as_lists(np.logaddexp(as_matrix(v, column), added))
    v.aggregate(changed=_announce(v, added))


def _announce(v: Batch, added: np.ndarray) -> np.ndarray:
    changed = added.max(axis=1) > -np.inf
    v["news"] = as_lists(np.hstack([as_matrix(v, "distance"), added]), changed)
    return changed


def _refuse_lost(weight: float) -> None:
    if weight:
        raise Error(
            f"The weight {weight} is so small that adding it to a path's length changes nothing. "
            "It acts as zero, but betweenness needs lengths greater than zero. Raise the smallest "
            "weights, or drop their edges with graph.filter_edges."
        )


@unchecked_kernel
def _add_dependencies(
    offsets: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    segments: np.ndarray,
    vertices: np.ndarray,
    distances: np.ndarray,
    out_tight: np.ndarray,
    out: np.ndarray,
) -> float:
    """Returns 0, or the weight of a tight edge that adds nothing to the distance."""
    size = len(out)
    distance, paths, shares = np.empty(size), np.empty(size), np.empty(size)
    starts = np.zeros(size + 1, np.uint64)  # of the tight edges of each vertex, in `order`
    for source in range(len(segments) - 1):
        order = vertices[segments[source] : segments[source + 1]]
        for i, at in enumerate(order):
            distance[at], paths[at] = distances[segments[source] + i], 0.0
        paths[order[0]], count, in_logs = 1.0, np.uint64(0), False
        for i, at in enumerate(order):
            own, last = distance[at], at
            for edge in range(np.uint64(offsets[at]), np.uint64(offsets[at + 1])):
                to, weight = ends[edge], weights[edge] if len(weights) else 1.0
                if own + weight == distance[to] and to != last and to != at:
                    if own + weight == own:
                        return weight
                    out_tight[count], count, last = to, count + np.uint64(1), to
                    paths[to] += paths[at]
            starts[i + 1], in_logs = count, in_logs or paths[at] > MOST_PATHS
        if in_logs:
            for at in order[1:]:
                paths[at] = -np.inf
            paths[order[0]] = 0.0
            for i, at in enumerate(order):
                for edge in range(starts[i], starts[i + 1]):
                    paths[out_tight[edge]] = np.logaddexp(paths[out_tight[edge]], paths[at])
        for i in range(len(order) - 1, 0, -1):
            at, onward = order[i], -np.inf if in_logs else 0.0
            for edge in range(starts[i], starts[i + 1]):
                share = shares[out_tight[edge]]
                onward = np.logaddexp(onward, share) if in_logs else onward + share
            out[at] += np.exp(paths[at] + onward) if in_logs else paths[at] * onward
            shares[at] = np.logaddexp(onward, -paths[at]) if in_logs else onward + 1 / paths[at]
    return 0.0


@unchecked_kernel
def _gather(
    offsets: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    news_offsets: np.ndarray,
    news: np.ndarray,
    forward: bool,
    places: np.ndarray,
    distance: np.ndarray,
    out: np.ndarray,
) -> float:
    """Add up the neighbours' news along tight edges. The result is as for `_add_dependencies`."""
    width = out.shape[1]
    last = np.empty(width, np.int64)  # for each source, the end of the last tight edge
    for at in range(len(out)):
        last[:] = -1
        for edge in range(offsets[at], offsets[at + 1]):
            end, weight = ends[edge], weights[edge] if len(weights) else 1.0
            first = news_offsets[end]
            if first == news_offsets[end + 1] or places[end] == at:
                continue
            for i in range(width):
                own, theirs, added = distance[at, i], news[first + i], news[first + width + i]
                is_tight = theirs + weight == own if forward else own + weight == theirs
                if is_tight and added > -np.inf and end != last[i]:
                    if own == theirs:
                        return weight
                    out[at, i], last[i] = np.logaddexp(out[at, i], added), end
    return 0.0
