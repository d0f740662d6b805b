"""Whole commands, each in a new process, beside the time that Python takes to import Dask."""

import subprocess
import sys
from functools import partial
from statistics import median

import pandas as pd

import bsp_dask as bsp
from benchmarks.harness import FOLDER, Table, at_most, medians, parquet, timed

# A command line, its exit code, what it must print, and the target for its ratio.
ANSWERS = [
    ("--help", 0, "snapshots", 0.25),
    ("--version", 0, "bsp-dask ", 0.25),
    ("run --help", 0, "Who matters?", 0.25),
    ("run pagerank --help", 0, "--damping", 0.25),
    ("run pagernk edges.parquet", 2, "Did you mean pagerank?", 0.25),
    ("run pagerank edges.parquet --dampng 0.9", 2, "--damping", 0.25),
]


def python(words, code, expected):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert expected in done.stdout + done.stderr


def command(repeats):
    commands = {'python -c "import dask.dataframe"': (["-c", "import dask.dataframe"], 0, "")}
    targets = [None]
    for line, code, expected, target in ANSWERS:
        commands[f"bsp-dask {line}"] = ["-m", "bsp_dask", *line.split()], code, expected
        targets.append(target)
    outputs = {name: FOLDER / f"{name}-ranks.parquet" for name in ("rmat-8", "rmat-20")}
    for name, output in outputs.items():
        words = ["-m", "bsp_dask", "run", "pagerank", parquet(name), "-o", output, "--overwrite"]
        commands[f"bsp-dask run pagerank {name}.parquet -o ranks.parquet"] = words, 0, "Ranked"
        targets.append(None)

    # The commands take turns. The first round fills the caches, and does not count.
    rounds = [[timed(python, *each)[0] for each in commands.values()] for _ in range(repeats + 1)]
    seconds = [median(times) for times in zip(*rounds[1:])]
    table = Table("Commands, from start to exit", "command", "time (s)", "ratio", "target")
    for line, time, target in zip(commands, seconds, targets):
        table.row(f"`{line}`", f"{time:.2f}", *at_most(time / seconds[0], target))

    for name, output in outputs.items():
        steps = partial(bsp.read_graph, parquet(name)), ranks
        (work,) = medians(repeats, steps)
        written = pd.read_parquet(output).set_index("id")["pagerank"]
        assert written.to_dict() == work.answer.to_dict()
        label = f"the work for {name}, in a running process"
        table.row(label, f"{work.total:.2f}", *at_most(work.total / seconds[0], None))


def ranks(graph):
    return bsp.pagerank(graph)["pagerank"].compute()
