"""A graph's size and the spread of its degrees, for a run's report."""

from typing import Any

import numpy as np

from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import each, gather


def profile(graph: Partitioned) -> dict[str, Any]:
    """`degrees[b]` counts the vertices whose out-degree has b binary digits: 0, 1, 2-3, 4-7, ..."""
    sizes, histograms = zip(*gather(each("profile", _profile, graph.edges)))
    return {
        "vertices": graph.layout.num_vertices,
        "edges": graph.num_edges,
        "directed": graph.layout.directed,
        "partition_vertices": np.diff(graph.layout.starts).tolist(),
        "partition_edges": [*sizes],
        "degrees": np.trim_zeros(np.sum(histograms, axis=0), "b").tolist(),
    }


def _profile(edges: Adjacency) -> tuple[int, np.ndarray]:
    _, digits = np.frexp(np.diff(edges.offsets))
    return len(edges.slots), np.bincount(digits, minlength=33)
