"""Seeded graphs of several shapes, as frames of `src` and `dst`."""

import numpy as np
import pandas as pd


def rmat(scale, edges_per_vertex=16, seed=1, edges=None, part=0):
    """Graph500's R-MAT: a, b, c = 0.57, 0.19, 0.19, with shuffled ids. Repeats and loops stay.

    Parts of one seed share their ids, so a large graph can be made a part at a time.
    """
    ids = np.random.default_rng(seed).permutation(1 << scale)
    random = np.random.default_rng([seed, part + 1])
    count = edges or edges_per_vertex << scale
    src, dst = np.zeros((2, count), np.uint32)
    for _ in range(scale):
        draw = random.random(count, np.float32)
        lower = draw >= 0.76
        src = src << 1 | lower
        dst = dst << 1 | ((draw >= 0.57) & ~lower | (draw >= 0.95))
    return pd.DataFrame({"src": ids[src], "dst": ids[dst]})


def uniform(scale, edges_per_vertex=16, seed=1):
    ends = np.random.default_rng(seed).integers(1 << scale, size=(2, edges_per_vertex << scale))
    return pd.DataFrame({"src": ends[0], "dst": ends[1]})


def grid(side):
    """A square lattice numbered row by row, with an edge each way between neighbours."""
    ids = np.arange(side * side).reshape(side, side)
    one = np.append(ids[:, :-1], ids[:-1])
    other = np.append(ids[:, 1:], ids[1:])
    return pd.DataFrame({"src": np.append(one, other), "dst": np.append(other, one)})


def user_to_item(scale, edges_per_vertex=16, seed=1):
    """Users have the low ids and all the out-edges. A hundredth as many items follow Zipf's law."""
    random = np.random.default_rng(seed)
    users, count = 1 << scale, edges_per_vertex << scale
    items = np.exp(random.random(count) * np.log(users // 100)).astype(np.int64)
    return pd.DataFrame({"src": random.integers(users, size=count), "dst": users + items})


def with_string_ids(edges):
    return edges.assign(**{end: "user-" + edges[end].astype("str") for end in ("src", "dst")})


def with_weights(edges, seed=1):
    return edges.assign(weight=np.random.default_rng(seed).integers(1, 256, len(edges)) / 1.0)
