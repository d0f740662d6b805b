"""`bsp-dask info`: how an input is read, and what is in it."""

import math
from typing import Any

import click
import numpy as np
import pandas as pd

from bsp_dask import algorithms
from bsp_dask.cli import flags
from bsp_dask.cli.cluster import computing
from bsp_dask.cli.reading import read, size_of
from bsp_dask.cli.terminal import busy, say, show, show_table
from bsp_dask.graph import Graph
from bsp_dask.runtime import Parts, each, gather, recovering
from bsp_dask.runtime.wording import counted

BAR = 40


@click.command(
    cls=flags.SectionedCommand,
    params=[click.Argument(["input"]), *flags.READING, *flags.CLUSTER, *flags.STORAGE],
    options_metavar="[FLAGS]",
)
def info(**values: Any) -> None:
    """Show how a graph is read, its size and its degrees."""
    with computing(values["workers"], values["scheduler"], say):
        graph = read(values)
        with busy("Counting"):
            loops, repeats, top, histogram = recovering(lambda: _count(graph))
    show(graph.description)
    show(size_of(graph))
    repeated = counted(repeats, "repeated edge") if graph.directed else "each pair held once"
    isolated = counted(histogram[0], "isolated vertex", "isolated vertices")
    show(f"{counted(loops, 'loop')}, {repeated}, {isolated}.")
    if graph.num_vertices:
        mean = 2 * graph.num_edges / graph.num_vertices
        show(f"The mean degree is {mean:,.2f}, the highest {top:,}.")
        show_table(_chart(histogram))


def _count(graph: Graph) -> tuple[int, int, int, np.ndarray]:
    """Loops, repeated edges, the highest degree, and a histogram of degrees by bit length."""
    edges = Parts.of_frame(graph.edges[["src", "dst"]])
    loops, repeats = zip(*gather(each("info", _count_edges, edges)))
    degrees = Parts.of_frame(algorithms.degrees(graph, progress=False))
    tops, histograms = zip(*gather(each("info", _count_degrees, degrees)))
    return sum(loops), sum(repeats), max(tops), np.sum(histograms, axis=0)


def _count_edges(edges: pd.DataFrame) -> tuple[int, int]:
    # An edge lives with its source, so its repeats are in the same partition.
    return (edges["src"] == edges["dst"]).sum(), edges.duplicated().sum()


def _count_degrees(degrees: pd.DataFrame) -> tuple[int, np.ndarray]:
    degree = degrees["degree"].to_numpy()
    return degree.max(initial=0), np.bincount(np.frexp(degree)[1], minlength=65)


def _chart(histogram: np.ndarray) -> pd.DataFrame:
    used = np.flatnonzero(histogram).tolist()
    digits = range(used[0], used[-1] + 1)
    return pd.DataFrame(
        {
            "degree": [f"{2 ** (d - 1)}-{2**d - 1}" if d > 1 else str(d) for d in digits],
            "vertices": histogram[digits],
            "": ["#" * math.ceil(BAR * count / histogram.max()) for count in histogram[digits]],
        }
    )
