"""Graphs with a vertex that is next to all others."""

import numpy as np
import pandas as pd

import bsp_dask as bsp


def wheel(spokes, **options):
    """A ring with a hub, and the hub's id. That lies in the middle, so no order by id helps."""
    hub = spokes // 2
    rim = np.delete(np.arange(spokes + 1), hub)
    src, dst = np.append(np.full(spokes, hub), rim), np.append(rim, np.roll(rim, 1))
    return bsp.Graph(pd.DataFrame({"src": src, "dst": dst}), **options), hub
