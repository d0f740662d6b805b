"""How much a program may emit in one superstep."""

import numpy as np

from bsp_dask.pregel import Batch

# An emitted key is held as a key and as an id, each with its copies.
KEY_BYTES, ID_COPIES = 48, 3


def ids_at_once(v: Batch) -> int:
    """How many keys one task can emit, if their ids are as long as those of this batch."""
    sample = v.ids[:: len(v) // 1000 + 1]
    text = np.mean([len(str(id)) for id in sample]) if sample.dtype == object else 0
    return max(1, int(v.memory // (KEY_BYTES + ID_COPIES * text)))
