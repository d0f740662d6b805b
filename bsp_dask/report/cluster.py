"""One cluster as a Matplotlib figure, with its bridges marked."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bsp_dask.algorithms.bridges import bridges
from bsp_dask.algorithms.common.labels import Labels, LabelTable
from bsp_dask.algorithms.common.links import links_among
from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import require_graph
from bsp_dask.report.layout import label_positions, positions
from bsp_dask.report.plot import new_figure
from bsp_dask.runtime.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LINK, BRIDGE, VERTEX = "#8a94a6", "#dc3d43", "#3b6fe0"
MOST_WEIGHTS = 60  # with more links than these, only bridges show their weights
INCHES_PER_LINK, MOST_INCHES = 2.2, 16
TEXT: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}


def plot_cluster(graph: Graph, labels: Labels, cluster: Hashable, *, limit: int = 100) -> Figure:
    """Draw one cluster: its members' ids, its links with their weights, and its bridges in red.

    Parameters
    ----------
    labels : DataFrame, Series or path
        A cluster for each id, as for `cluster_metrics`.
    cluster : label
        The one to draw.
    limit : int
        A cluster with more members is refused, before any edge is read.
    """
    require_graph(graph)
    check_count("limit", limit, least=1)
    table = LabelTable(labels, "labels")
    ids, links = _collect(graph, _members(graph, table, cluster, limit))
    ends = np.column_stack([ids.get_indexer(links[end]) for end in ("src", "dst")])
    points = positions(len(ids), ends)

    extent = np.ptp(points, axis=0) + 0.7
    inches = extent * min(INCHES_PER_LINK, MOST_INCHES / extent.max())
    figure = new_figure(max(inches[0], 5), inches[1] + 0.5)
    axes = figure.add_subplot()
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    axes.update_datalim([middle - extent / 2, middle + extent / 2])
    axes.set_axis_off()
    for bridge, color, width in ((False, LINK, 1), (True, BRIDGE, 3)):
        axes.plot(*points[ends[links["bridge"] == bridge]].T, color=color, linewidth=width)
    if graph.weighted:
        shown = links["bridge"] | (len(links) <= MOST_WEIGHTS)
        _write_weights(axes, links[shown], label_positions(points[ends[shown]], points))
    box = {"boxstyle": "round,pad=0.35", "facecolor": "#eef3fd", "edgecolor": VERTEX}
    for id, (x, y) in zip(ids, points):
        axes.text(x, y, str(id), fontsize=9, color="black", bbox=box, zorder=5, **TEXT)
    axes.autoscale_view()

    counts = {"member": len(ids), "link": len(links), "bridge": links["bridge"].sum()}
    summary = ", ".join(counted(count, noun) for noun, count in counts.items())
    axes.set_title(f"{table.column} {cluster}: {summary}", parse_math=False, usetex=False)
    return figure


def _members(graph: Graph, table: LabelTable, cluster: Hashable, limit: int) -> Graph:
    if pd.api.types.is_list_like(cluster):
        raise Error(f"cluster must be one label, not {type(cluster).__name__}.")
    labelled = table.to_graph("cluster", like=graph)
    members = labelled.filter_vertices(lambda rows: rows["cluster"] == cluster)
    if not members.num_vertices:
        raise Error(
            f"No vertex has the {table.column} {cluster!r}. Pass a label, such as one from the "
            "index of cluster_metrics, in the type that it has there."
        )
    if members.num_vertices > limit:
        raise Error(
            f"The {table.column} {cluster!r} has {members.num_vertices:,} members, and a picture "
            f"takes at most {limit:,}. Raise limit=, or draw a part of it by passing the labels of "
            "fewer vertices, such as those of graph.neighborhood(id)."
        )
    return members


def _collect(graph: Graph, members: Graph) -> tuple[pd.Index, pd.DataFrame]:
    """The members' ids, and their links: `src`, `dst`, any `weight`, and `bridge`."""
    ids, edges = members.vertices.compute().index, graph.edges
    near = edges.map_partitions(lambda rows: rows[rows["src"].isin(ids)], meta=edges)
    subgraph = links_among(near, members.vertices[["cluster"]])
    links = subgraph.edges.compute().query("src != dst")
    found = bridges(subgraph, progress=False).compute()
    pairs, cut = (pd.MultiIndex.from_frame(rows[["src", "dst"]]) for rows in (links, found))
    return ids, links.assign(bridge=pairs.isin(cut))


def _write_weights(axes: Axes, links: pd.DataFrame, places: np.ndarray) -> None:
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
    for (x, y), weight, bridge in zip(places, links["weight"], links["bridge"]):
        color = BRIDGE if bridge else "#475063"
        axes.text(x, y, f"{weight:.4g}", fontsize=8, color=color, bbox=box, **TEXT)
