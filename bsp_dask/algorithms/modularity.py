"""Modularity: the share of the weight that lies inside communities, less what chance would give.

It is the sum over communities of L / m - resolution * (D / 2m)², where m is the weight of all
edges, L that of the edges inside the community, and D the weighted degree of its vertices.
Direction is ignored, repeated edges add up, and a loop adds twice to its vertex's degree. Weights
must be finite and not negative.

One superstep finds the heaviest weight, by which all are scaled so that no sum overflows. A second
compares the ends of every edge. Communities can have any labels, which need not be vertices, so a
groupby adds up their degrees.
"""

import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from bsp_dask.algorithms.common.labels import Labels, LabelTable
from bsp_dask.algorithms.common.parameters import check_factor
from bsp_dask.algorithms.common.programs import is_loop, scaled_weights
from bsp_dask.arrays import owners, take
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Master,
    Max,
    Program,
    RunOptions,
    Sum,
    checks_options,
    phase,
    require_graph,
    run,
)


@checks_options
def modularity(
    graph: Graph,
    communities: Labels,
    *,
    resolution: float = 1.0,
    **options: Unpack[RunOptions],
) -> float:
    """Score a division of the vertices into communities.

    Parameters
    ----------
    communities : DataFrame, Series or path
        A label for every vertex, indexed by id. A frame has them in the column ``community``.
    resolution : float
        The weight of the term for chance.

    Returns
    -------
    float
        At most 1, and 0 for a graph without any weight.

    Examples
    --------
    >>> graph = Graph(pd.DataFrame({"src": [1, 3], "dst": [2, 4]}))
    >>> modularity(graph, pd.Series({1: "a", 2: "a", 3: "b", 4: "b"}))
    0.5
    """
    require_graph(graph)
    check_factor("resolution", resolution)
    graph.require_weights()
    graph = graph.sized_for(bytes_per_neighbor=48, direction="out")
    storage = options.get("storage_options")
    labels = LabelTable(communities, "communities", ["community"], storage, trust_index=True)
    graph = labels.attached_to(graph, "community")
    options.setdefault("progress", False)
    last = run(graph, Modularity(), **options)
    total = last.aggregates["total"]
    if not total:
        return 0.0
    members = last.select("community", "strength")
    volumes = members.groupby("community")["strength"].sum(split_out=graph.npartitions)
    expected = ((volumes / total) ** 2).sum().compute()
    return float(last.aggregates["inside"] / total - float(resolution) * expected)


@dataclass(frozen=True)
class Modularity(Program):
    state = {"strength": 0.0}

    def master(self) -> Master:
        heaviest = (yield Call(self.measure)).aggregates["heaviest"]
        yield Call(self.compare, scale=-math.frexp(heaviest)[1])

    @phase(aggregates={"heaviest": Max("float64")})
    def measure(self, v: Batch, _: None) -> None:
        v.aggregate(heaviest=v.edges()["weight"])

    @phase(
        asks=Ask("community", along="out"),
        aggregates={"inside": Sum("float64"), "total": Sum("float64")},
    )
    def compare(self, v: Batch, _: None, scale: int) -> None:
        edges = v.edges()
        neighbors, codes = edges.neighbors
        labels = pd.factorize(np.append(v["community"], v.ask(neighbors, "community")))[0]
        weights = scaled_weights(edges, scale)
        if not v.directed:  # an edge is listed at both of its ends, but a loop only once
            weights[is_loop(v, edges)] *= 2
        strength = np.bincount(edges.owner, weights, len(v))
        if v.directed:
            back = v.edges("in")
            strength = strength + np.bincount(back.owner, scaled_weights(back, scale), len(v))
            weights *= 2
        weights *= take(labels, owners(edges.offsets)) == take(labels[len(v) :], codes)
        v["strength"] = strength
        v.aggregate(inside=weights, total=strength)
