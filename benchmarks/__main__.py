"""Run the benchmarks, verify every answer, and print the figures of docs/performance.md.

pip install ".[benchmarks]"
python -m benchmarks [--repeats N] [SECTION ...]
"""

import argparse
import os
import platform
import subprocess
import sys
import warnings
from importlib.metadata import version

from benchmarks import (
    centrality,
    command,
    communities,
    features,
    ids,
    incremental,
    jobs,
    libraries,
    patterns,
    scale,
    shapes,
    splink_peer,
    supersteps,
    traffic,
)


def script(name):
    def run(repeats):
        print(flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)

    return run


SECTIONS = {
    "scipy": jobs.beside_scipy,
    "libraries": libraries.beside_libraries,
    "communities": communities.communities,
    "centrality": centrality.many_sources,
    "patterns": patterns.patterns,
    "features": features.features,
    "splink": splink_peer.beside_splink,
    "graphx": jobs.beside_graphx,
    "first-call": jobs.first_call,
    "command": command.command,
    "ids": ids.ids,
    "incremental": incremental.incremental,
    "supersteps": supersteps.supersteps,
    "shapes": shapes.shapes,
    "scale": scale.scale,
    "traffic": traffic.traffic,
    "per-vertex": script("per_vertex"),
    "workflow": script("workflow"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()!r}")
    warnings.filterwarnings("ignore", "Sending large graph")  # a peer's load, which is not timed
    versions = ", ".join(f"{name} {version(name)}" for name in ("dask", "numba", "pandas", "scipy"))
    hardware = f"{os.cpu_count()} {platform.machine()} cores"
    print(f"{hardware}; Python {platform.python_version()}, {versions}")
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](arguments.repeats)
