"""Spark GraphX on two local cores, through the Scala shell that ships in pyspark."""

import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
import pyspark

from benchmarks.harness import Timing

SETTINGS = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}


def run(path, repeats):
    """Timings by job. The JVM's start is not counted."""
    home = Path(pyspark.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        settings = SETTINGS | {"spark.benchmark": f"{path},{folder},{repeats}"}
        command = [home / "bin" / "spark-shell", "--master=local[2]", "--driver-memory=12g"]
        command += [f"--conf={name}={value}" for name, value in settings.items()]
        printed = subprocess.run(
            [*command, "-I", Path(__file__).with_name("graphx.scala")],
            env=os.environ | {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1"},
            cwd=folder,
            input="",
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        timings = {}
        for name in ("pagerank", "components"):
            rows = [line.split() for line in printed.splitlines() if f"timing {name} " in line]
            assert rows, printed
            answer = pd.read_parquet(f"{folder}/{name}").set_index("id")["value"]
            timings[name] = Timing(*(median(float(r[i]) for r in rows) for i in (-2, -1)), answer)
        return timings
