"""Importing this loads the kernels, so that workers forked from here start at once."""

import dask

import bsp_dask as bsp
from bsp_dask.graph.fingerprint import fingerprint
from tests.pregel.checkpoint.programs import Mixer, tangle

with dask.config.set(scheduler="sync"):
    graph = bsp.Graph(tangle(), npartitions=2)
    bsp.run(graph, Mixer(3, prune=2), progress=False)
    fingerprint(graph._partitioned)
