"""Leiden beside igraph's, compute alone, on the simple undirected graphs."""

import random
from statistics import mean, median

import numpy as np
import pandas as pd

import bsp_dask as bsp
from benchmarks.harness import SHARED, Table, at_most, parquet, timed

REAL = {
    "BioGrid": ("graphs/BioGrid-All.txt.gz", {}),
    "gnutella": ("parquet/gnutella31.parquet", {"weight": False}),
    "wiki-Vote": ("graphs/wiki-Vote.txt", {}),
    "roads": ("graphs/cal.cedge", {"src": 1, "dst": 2, "weight": 3}),
    "ca-GrQc": ("graphs/ca-GrQc.txt", {}),
}
MARGIN = 0.005  # of modularity
SLOW = 20  # seconds. A graph on which igraph takes longer is measured once.


def load(name):
    if name in REAL:
        file, options = REAL[name]
        return bsp.read_graph(SHARED / file, directed=False, **options).simple()
    return bsp.Graph(pd.read_parquet(parquet(name)), directed=False).simple()


def turns(graph, repeats):
    """For each seed, our seconds and modularity, then igraph's. igraph scores both."""
    import igraph

    edges, ids = graph.edges.compute(), graph.vertices.index.compute()
    ends = np.column_stack([ids.get_indexer(edges[end]) for end in ("src", "dst")])
    twin, weights = (
        igraph.Graph(len(ids), ends),
        edges["weight"].tolist() if graph.weighted else None,
    )

    def ours(seed):
        return bsp.leiden(graph, seed=seed).compute()["community"].factorize()[0]

    for seed in range(repeats):
        random.seed(seed)  # igraph draws from it
        own, labels = timed(ours, seed)
        peer, found = timed(lambda: twin.community_leiden("modularity", weights=weights))
        inside = ends[labels[ends[:, 0]] == labels[ends[:, 1]]]
        assert len(igraph.Graph(len(ids), inside).connected_components()) == labels.max() + 1
        yield own, twin.modularity(labels, weights), peer, twin.modularity(found, weights)
        if peer > SLOW:
            return


def leiden(repeats, names=("rmat-18", "grid-500", *REAL)):
    columns = "ours (s)", "igraph (s)", "ratio", "target", "modularity", "igraph's", "target"
    table = Table("Leiden beside igraph, on threads, compute alone", "graph", *columns)
    bsp.leiden(load("rmat-8")).compute()  # compiles the kernels
    for name in names:
        if name in REAL and not SHARED.is_dir():
            continue
        own, score, peer, peer_score = zip(*turns(load(name), repeats))
        own, score, peer, peer_score = median(own), mean(score), median(peer), mean(peer_score)
        quality = f"within {MARGIN}{'' if score >= peer_score - MARGIN else ', **missed**'}"
        times = f"{own:.3f}", f"{peer:.3f}", *at_most(own / peer, 1)
        table.row(name, *times, f"{score:.4f}", f"{peer_score:.4f}", quality)
