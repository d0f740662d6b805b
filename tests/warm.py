"""What the fork server imports, so that a process forked from it starts with everything loaded.

`make test` also runs this first. Otherwise every test process would compile these same kernels.
"""

import gc
import os

import dask
import numpy as np
import s3fs  # noqa: F401

import bsp_dask as bsp
from bsp_dask.graph.fingerprint import fingerprint
from tests.pregel.checkpoint.programs import Mixer, tangle

gc.set_threshold(20_000)
with dask.config.set(scheduler="sync"):
    graph = bsp.Graph(tangle(), npartitions=2)
    bsp.run(graph, Mixer(3, prune=2), progress=False)
    fingerprint(graph._partitioned)
del graph
gc.freeze()
os.register_at_fork(after_in_child=np.random.seed)  # or all would draw the same numbers
