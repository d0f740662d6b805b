"""Ten times the edges, in memory and beyond it. Each job runs in a process of its own."""

import json
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from statistics import median

import pandas as pd

import bsp_dask as bsp
from benchmarks import graphs, scipy_peer
from benchmarks.harness import FOLDER, Table, at_most, local_cluster, parquet, timed
from benchmarks.jobs import same_groups, same_values
from bsp_dask.runtime.memory import peak_memory

EDGES = 10 << 24


def large_graph():
    """R-MAT scale 23 with 20 edges a vertex: ten times the edges of rmat-20."""
    folder = FOLDER / "rmat-23"
    folder.mkdir(parents=True, exist_ok=True)
    for part in range(10):
        path = folder / f"part-{part}.parquet"
        if not path.exists():
            graphs.rmat(23, edges=EDGES // 10, part=part).to_parquet(folder / "_part", index=False)
            (folder / "_part").rename(path)
    return str(folder)


def work(path, algorithm, memory_limit, output):
    """Print the seconds from Parquet to Parquet, and the peak memory of this process."""
    parameters = {"iterations": 20} if algorithm == "pagerank" else {}

    def run(path):
        result = getattr(bsp, algorithm)(bsp.read_graph(path), **parameters)
        bsp.write(result, output, overwrite=True)

    with nullcontext() if memory_limit == "threads" else local_cluster(memory_limit=memory_limit):
        run(parquet("rmat-18"))
        seconds, _ = timed(run, path)
    print(json.dumps([seconds, peak_memory()]))


def measure(path, algorithm, memory_limit="threads", repeats=1):
    with tempfile.TemporaryDirectory() as folder:
        arguments = [path, algorithm, memory_limit, f"{folder}/result"]
        command = [sys.executable, "-m", "benchmarks.scale", *arguments]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
        seconds, peaks = zip(*runs)
        answer = pd.read_parquet(f"{folder}/result").reset_index().set_index("id").iloc[:, -1]
        return median(seconds), max(peaks), answer


def scale(repeats):
    small, large = parquet("rmat-20"), large_graph()
    table = Table(
        "Ten times the edges", "measure", "16.8 M edges", "168 M edges", "ratio", "target"
    )
    matrix = scipy_peer.load(large, transposed=True)
    expected = {
        "pagerank": scipy_peer.pagerank(matrix),
        "connected_components": scipy_peer.components(matrix),
    }
    del matrix

    for algorithm, verify in [("pagerank", same_values), ("connected_components", same_groups)]:
        short, low, _ = measure(small, algorithm, repeats=min(repeats, 3))
        long, high, answer = measure(large, algorithm, repeats=min(repeats, 3))
        verify(answer, expected[algorithm])
        cells = f"{short:.2f}", f"{long:.1f}", *at_most(long / short, 13)
        table.row(f"`{algorithm}`, threads (s)", *cells)
        per_edge, target = at_most(high / EDGES, 40)
        cells = f"{10 * low / EDGES:.0f}", per_edge, "", target
        table.row("its peak memory (bytes an edge)", *cells)

        short, low, _ = measure(small, algorithm, "1.5GB")
        long, high, answer = measure(large, algorithm, "1.5GB")
        verify(answer, expected[algorithm])
        cells = f"{short:.2f}", f"{long:.1f}", f"{long / short:.1f}", "finishes"
        table.row(f"`{algorithm}`, 2 workers of 1.5 GB (s)", *cells)
        cells = f"{low / 1e6:.0f}", f"{high / 1e6:.0f}", f"{high / low:.2f}", "flat"
        table.row("its driver's peak memory (MB)", *cells)


if __name__ == "__main__":
    work(*sys.argv[1:])
