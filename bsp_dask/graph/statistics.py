"""A graph in a few figures: for `describe`, for `bsp-dask info`, and for a notebook."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.graph.adjacency import Adjacency, repeated_edges
from bsp_dask.graph.layout import Vertices
from bsp_dask.graph.partitioned import Partitioned, ascending
from bsp_dask.kernels.columns import nonzero, take
from bsp_dask.kernels.sorting import owners, runs
from bsp_dask.runtime import each, exchange, gather
from bsp_dask.runtime.sizes import nbytes


def describe(graph: Partitioned) -> tuple[pd.Series, np.ndarray]:
    """The figures by name, and how many vertices have a degree of each bit length."""
    layout, weighted = graph.layout, "weight" in graph.edge_schema.names
    in_degrees = None  # an undirected graph holds each edge at both ends, and needs no exchange
    if layout.directed:
        counts = each("count", _in_degrees, graph.edges)
        in_degrees = exchange("degrees", counts, layout.npartitions)
    parts = pd.DataFrame(gather(each("measure", _measure, graph.vertices, graph.edges, in_degrees)))
    histogram = np.sum([*parts["histogram"]], axis=0)
    figures = {
        "vertices": layout.num_vertices,
        "edges": graph.num_edges,
        "directed": layout.directed,
        "isolated_vertices": int(histogram[0]),
        "loops": int(parts["loops"].sum()),
        "repeated_edges": int(parts["repeats"].sum()),
        "min_degree": int(parts["min_degree"].min()),
        "mean_degree": 2 * graph.num_edges / max(layout.num_vertices, 1),
        "max_degree": int(parts["max_degree"].max()),
    }
    if weighted:
        known = int(parts["weights"].sum())
        figures |= {
            "min_weight": float(parts["min_weight"].min()),
            "mean_weight": float(parts["total_weight"].sum() / known) if known else np.nan,
            "max_weight": float(parts["max_weight"].max()),
            "missing_weights": graph.num_edges - known,
        }
    figures |= {"partitions": layout.npartitions, "memory_bytes": int(parts["bytes"].sum())}
    return pd.Series(figures, dtype=object), histogram


def has_repeats(graph: Partitioned) -> bool:
    """Whether two edges have the same ends. A vertex's out-edges are all in one partition."""
    return any(gather(each("count-repeats", _count_repeats, graph.edges)))


def as_html(title: str, vertices: pa.Schema, edges: pa.Schema, description: str) -> str:
    """What is known without computing: the size, the columns and how the input was read."""
    tables = {"vertices": vertices, "edges": edges}
    rows = [
        f'<tr><th>{name}</th><td style="text-align: left">'
        + ", ".join(
            f"<code>{escape(field.name)}</code> {escape(str(field.type).replace('large_', ''))}"
            for field in schema
        )
        + "</td></tr>"
        for name, schema in tables.items()
    ]
    return (
        f"<div><p><strong>{escape(title)}</strong></p><table>{''.join(rows)}</table>"
        f"<p>{escape(description)}</p></div>"
    )


def _count_repeats(edges: Adjacency) -> int:
    return len(repeated_edges(owners(edges.offsets), edges.slots))


def _in_degrees(edges: Adjacency) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """By partition, the rows that these edges lead to, and how many lead to each."""
    counts = np.diff(edges.pull_offsets)
    return {peer: (edges.routes[a:b], counts[a:b]) for peer, a, b in runs(edges.bounds)}


def _measure(
    vertices: Vertices,
    edges: Adjacency,
    in_degrees: dict[int, tuple[np.ndarray, np.ndarray]] | None,
) -> dict[str, Any]:
    rows, slots = owners(edges.offsets), edges.slots
    targets = edges.slot_keys(vertices.layout)
    targets -= vertices.start
    loops = take(rows, nonzero(take(targets, slots) == rows))
    degrees = np.diff(edges.offsets).astype(np.int64)
    weights = edges.columns.get("weight", np.empty(0))
    if in_degrees is not None:
        for at, counts in in_degrees.values():
            degrees[at] += counts
    else:  # an edge is held at both ends, but a loop only once
        degrees[loops] += 1
        weights = take(weights, nonzero(ascending(vertices, edges))) if len(weights) else weights
    weights = pd.Series(weights, copy=False)
    return {
        "loops": len(loops),
        "repeats": len(repeated_edges(rows, slots)),
        "histogram": np.bincount(np.frexp(degrees)[1], minlength=65),
        "min_degree": degrees.min() if len(degrees) else 0,
        "max_degree": degrees.max(initial=0),
        "weights": weights.count(),
        "min_weight": weights.min(),
        "max_weight": weights.max(),
        "total_weight": weights.sum(),
        "bytes": nbytes([vertices, edges]),
    }
