"""Figures for each cluster, of the subgraph that its members induce.

The labels say which vertices there are. One that the graph lacks has no edges, and a vertex of the
graph without a label is in no cluster. All edges between two vertices are one link, with the
greatest of their weights. Loops do not count.

The graph is built again on the labelled vertices, with one edge for each link. One run drops the
links between clusters and finds the bridges of all clusters at once, in O(log² n) supersteps. Each
link and each bridge is then held by one member, so a shuffle by label adds them up.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.algorithms.common.bridge_search import BridgeSearch
from bsp_dask.algorithms.common.labels import Labels, LabelTable
from bsp_dask.algorithms.common.links import links_among
from bsp_dask.arrays import owners, take, unpack
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Master,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

TOTALS: dict[str, Any] = {"size": "sum", "edges": "sum", "min_weight": "min", "bridges": "sum"}


@checks_options
def cluster_metrics(graph: Graph, labels: Labels, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Measure each cluster, to find those that deserve a look.

    Only the edges between members of one cluster count. All edges between two vertices are one
    link. Weights are strengths, and a link has the greatest weight of its edges.

    Parameters
    ----------
    labels : DataFrame, Series or path
        A cluster for each id, such as the result of `connected_components` or `stable_labels`.
        Vertices without a row are left out, and an id that the graph lacks has no links.

    Returns
    -------
    dask.dataframe.DataFrame
        A row for each cluster, indexed and sorted by label: ``size``; ``edges``, the number of
        links; ``density``, the share of pairs that are linked, or NaN for a single vertex;
        ``min_weight``, or NaN without links; and the number of ``bridges``.

    Examples
    --------
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3], "dst": [2, 3, 4], "weight": [9, 7, 2]}))
    >>> labels = pd.Series({1: "a", 2: "a", 3: "a", 4: "b"}, name="entity").rename_axis("id")
    >>> cluster_metrics(graph, labels).compute().reset_index()
      entity  size  edges   density  min_weight  bridges
    0      a     3      2  0.666667         7.0        2
    1      b     1      0       NaN         NaN        0
    """
    require_graph(graph)
    table = LabelTable(labels, "labels", storage_options=options.get("storage_options"))
    members = table.to_graph("cluster", like=graph).vertices[["cluster"]]
    _check_type(members["cluster"], table.column)
    links = links_among(graph.edges, members).sized_for(bytes_per_neighbor=280)
    last = run(links, ClusterMetrics(), **options)
    # As loops at their labels, the partitions' subtotals are merged and sorted by `Graph`.
    subtotals = last.select("cluster", *TOTALS).map_partitions(_subtotals)
    clusters = Graph(subtotals, duplicates=TOTALS).edges.astype({"min_weight": graph.weight_dtype})
    return clusters.map_partitions(_with_density, table.column)


def _check_type(labels: dd.Series, column: str) -> None:
    kind = labels.dtype.kind
    unfit = kind in "bmM"
    if kind == "f" or labels.dtype.type is Decimal:
        rounded = labels.round().clip(1 - 2**53, 2**53 - 1) if kind == "f" else labels.round()
        unfit = labels.ne(rounded).any().compute()
    if unfit:
        raise Error(
            f"Column {column!r} of labels holds {labels.dtype}, but clusters are named as ids are, "
            "by whole numbers, strings, UUIDs or binary. Convert it with .astype(str)."
        )


def _subtotals(members: pd.DataFrame) -> pd.DataFrame:
    totals = members.groupby("cluster", sort=False).agg(TOTALS)
    return totals.assign(src=totals.index, dst=totals.index).reset_index(drop=True)


def _with_density(clusters: pd.DataFrame, name: str) -> pd.DataFrame:
    clusters = clusters.set_index("src").rename_axis(name)
    pairs = clusters["size"] / 2 * (clusters["size"] - 1)
    clusters = clusters.assign(density=clusters["edges"] / pairs)
    return clusters[["size", "edges", "density", "min_weight", "bridges"]]


@dataclass(frozen=True)
class ClusterMetrics(BridgeSearch):
    state = {**BridgeSearch.state, "size": 1, "edges": 0, "min_weight": np.nan, "bridges": 0}

    def master(self) -> Master:
        yield from self.search((yield Call(self.collect_within_clusters)))
        yield Call(self.count_bridges, wake=True)

    @phase(asks=Ask("cluster", along="out"))
    def collect_within_clusters(self, v: Batch, _: None) -> None:
        edges = v.edges()
        neighbors, codes = edges.neighbors
        labels = pd.factorize(np.append(v["cluster"], v.ask(neighbors, "cluster")))[0]
        self._collect(
            v, edges, take(labels, owners(edges.offsets)) == take(labels[len(v) :], codes)
        )

        offsets, costs = unpack(v["costs"])
        v["edges"] = counts = np.diff(offsets)
        weakest = np.full(len(v), np.nan)
        weakest[counts > 0] = self._signed(np.maximum.reduceat(costs, offsets[:-1][counts > 0]))
        v["min_weight"] = weakest

    @phase()
    def count_bridges(self, v: Batch, _: None) -> None:
        v["bridges"] = (v["src"] >= 0).astype(np.int64)
