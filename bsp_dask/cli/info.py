"""`bsp-dask info`: how an input is read, and what is in it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bsp_dask.cli.cluster import computing
from bsp_dask.cli.reading import read, size_of
from bsp_dask.cli.terminal import busy, say, show, show_table
from bsp_dask.graph.statistics import describe
from bsp_dask.runtime import recovering
from bsp_dask.runtime.wording import counted

BAR = 40


def show_info(values: Mapping[str, Any]) -> None:
    with computing(values["workers"], values["scheduler"], values["memory"], say):
        graph = read(values)
        with busy("Counting"):
            figures, histogram = recovering(lambda: describe(graph._partitioned))
    show(graph.description)
    show(size_of(graph))
    repeats = counted(figures["repeated_edges"], "repeated edge")
    isolated = counted(figures["isolated_vertices"], "isolated vertex", "isolated vertices")
    loops = counted(figures["loops"], "loop")
    show(f"{loops}, {repeats if graph.directed else 'each pair held once'}, {isolated}.")
    if graph.num_vertices:
        mean, top = figures["mean_degree"], figures["max_degree"]
        show(f"The mean degree is {mean:,.2f}, the highest {top:,}.")
        show_table(_chart(histogram))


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
