"""Kill workers and the command at random moments, and check every answer.

    python -m benchmarks.soak --kills 100

It starts a local cluster of two workers, and runs jobs on it as a job scheduler would: one
command, again after each death. A fifth of the jobs have no checkpoint folder.
It fails on a wrong answer, on any exit code but 0, and on a job that is stuck.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import click
import pandas as pd
from distributed import Client

from benchmarks.harness import local_cluster
from tests.pregel.checkpoint import programs

ROUNDS, PRUNE = 70, 30
KILLS_A_JOB = 12
STUCK_SECONDS = 600
PACES = [["--checkpoint-every", "1"], ["--checkpoint-every", "7"], []]


@click.command(help=__doc__)
@click.option("--kills", default=100)
@click.option("--seed", default=0)
def soak(kills: int, seed: int) -> None:
    chance, tally, started = random.Random(seed), Counter[str](), time.monotonic()
    with tempfile.TemporaryDirectory() as name, local_cluster() as client:
        folder = Path(name)
        # A first job without kills says how long one takes, and so over what time to spread them.
        span = -time.monotonic()
        run_job(client, folder / "0", chance, [], tally)
        span += time.monotonic()
        for job in count(1):
            left = kills - tally.total()
            delays = [chance.uniform(0, span / 3) for _ in range(min(left, KILLS_A_JOB))]
            run_job(client, folder / str(job), chance, delays, tally)
            print(f"job {job}: right, after {tally.total()} kills in all", flush=True)
            if tally.total() == kills:
                break
    minutes = (time.monotonic() - started) / 60
    print(f"No wrong answer and no hang in {job} jobs and {minutes:.0f} min. Killed: {dict(tally)}")


def run_job(
    client: Client, folder: Path, chance: random.Random, delays: list[float], tally: Counter[str]
) -> None:
    folder.mkdir()
    edges = programs.tangle(5000, chance.randrange(2**32))
    edges.to_parquet(folder / "edges.parquet")
    saving = chance.random() < 0.8
    victims = ["a worker", "a worker", "all workers", *["the command"] * 3 * saving]
    command = [sys.executable, "-m", "bsp_dask", "run", f"{programs.__file__}:Mixer"]
    command += ["edges.parquet", "-o", "out", "--scheduler", client.scheduler.address]
    command += ["--rounds", str(ROUNDS), "--prune", str(PRUNE)]
    command += ["--checkpoint", "ck", "--resume", *chance.choice(PACES)] if saving else []

    def start() -> subprocess.Popen[bytes]:
        partitions = ["--partitions", str(chance.randint(2, 4))]
        return subprocess.Popen(command + partitions, cwd=folder, stdout=log, stderr=log)

    with open(folder / "log", "ab") as log:
        process = start()
        try:
            # Without snapshots each loss undoes everything, and a run gives up after eight.
            for delay in delays if saving else delays[:4]:
                if ended(process, delay):
                    break
                victim = chance.choice(victims)
                if victim == "the command":
                    process.kill()
                    process.wait()
                    process = start()
                else:
                    kill_workers(client, chance, 1 if victim == "a worker" else 2)
                tally[victim] += 1
            stuck = not ended(process, STUCK_SECONDS)
        finally:
            process.kill()
    if stuck or process.returncode:
        outcome = "is stuck" if stuck else f"exited with {process.returncode}"
        sys.exit(f"{(folder / 'log').read_text()}\nThe job {outcome}: {' '.join(command)}")
    if pd.read_parquet(folder / "out")["x"].tolist() != programs.mixed(edges, ROUNDS, PRUNE):
        sys.exit(f"{(folder / 'log').read_text()}\nThe answer is wrong: {' '.join(command)}")


def ended(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def kill_workers(client: Client, chance: random.Random, how_many: int) -> None:
    """Their nannies start new ones."""
    pids: list[int] = []
    while len(pids) < how_many:
        client.wait_for_workers(how_many, STUCK_SECONDS)
        pids = [*client.run(os.getpid, on_error="ignore").values()]
    for pid in chance.sample(pids, how_many):
        os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    soak()
