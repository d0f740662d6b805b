"""Louvain and Leiden beside igraph's and NetworKit's, on simple undirected graphs in memory."""

import random
from statistics import mean, median

import igraph
import networkit as nk
import pandas as pd

import bsp_dask as bsp
from benchmarks.harness import SHARED, Table, at_most, parquet, timed
from benchmarks.twins import Twins

REAL = {
    "BioGrid": ("graphs/BioGrid-All.txt.gz", {}),
    "gnutella": ("parquet/gnutella31.parquet", {"weight": False}),
    "wiki-Vote": ("graphs/wiki-Vote.txt", {}),
    "roads": ("graphs/cal.cedge", {"src": 1, "dst": 2, "weight": 3}),
    "ca-GrQc": ("graphs/ca-GrQc.txt", {}),
}
MARGIN = 0.005  # of modularity


def load(name):
    if name in REAL:
        file, options = REAL[name]
        return Twins(bsp.read_graph(SHARED / file, directed=False, **options).simple())
    return Twins(bsp.Graph(pd.read_parquet(parquet(name)), directed=False).simple())


def ours(algorithm):
    def run(twins, seed):
        seconds, found = timed(lambda: algorithm(twins.ours, seed=seed).compute())
        labels = found["community"].factorize()[0]
        inside = twins.ends.T[labels[twins.ends[0]] == labels[twins.ends[1]]]
        assert len(igraph.Graph(len(labels), inside).connected_components()) == labels.max() + 1
        return seconds, labels

    return run


def of_igraph(method, **options):
    def run(twins, seed):
        graph, weights = twins.igraph, "weight" if twins.ours.weighted else None
        random.seed(seed)  # igraph draws from it
        seconds, found = timed(lambda: method(graph, weights=weights, **options))
        return seconds, found.membership

    return run


def of_networkit(method):
    def run(twins, seed):
        graph = twins.networkit
        nk.setSeed(seed, useThreadId=True)
        seconds, done = timed(lambda: method(graph).run())
        return seconds, done.getPartition().getVector()

    return run


# Each gives its seconds and a label for each key.
METHODS = {
    "`louvain`": ours(bsp.louvain),
    "`leiden`": ours(bsp.leiden),
    "igraph's Louvain": of_igraph(igraph.Graph.community_multilevel),
    "igraph's Leiden": of_igraph(igraph.Graph.community_leiden, objective_function="modularity"),
    "NetworKit's Louvain": of_networkit(nk.community.PLM),
    "NetworKit's Leiden": of_networkit(nk.community.ParallelLeiden),
}


def measure(twins, seeds):
    """By method, the median seconds and the mean modularity, which igraph scores."""
    seconds, scores = ({title: [] for title in METHODS} for _ in range(2))
    for seed in seeds:
        for title, method in METHODS.items():
            elapsed, labels = method(twins, seed)
            seconds[title].append(elapsed)
            labels = pd.Series(labels).factorize()[0]
            scores[title].append(twins.igraph.modularity(labels, twins.weights))
    return {t: median(seconds[t]) for t in METHODS}, {t: mean(scores[t]) for t in METHODS}


def communities(repeats, names=("rmat-18", "grid-500", *REAL)):
    columns = "graph", "", *METHODS, "`leiden` to igraph's", "target"
    table = Table("Communities, on threads, compute alone", *columns)
    measure(load("rmat-8"), [0])  # loads the kernels
    for name in names:
        if name in REAL and not SHARED.is_dir():
            continue
        seconds, scores = measure(load(name), range(repeats))
        ratio = at_most(seconds["`leiden`"] / seconds["igraph's Leiden"], 1)
        table.row(name, "seconds", *(f"{each:.3f}" for each in seconds.values()), *ratio)
        gain = scores["`leiden`"] - scores["igraph's Leiden"]
        quality = f"{gain:+.4f}", f"≥ -{MARGIN}{'' if gain >= -MARGIN else ', **missed**'}"
        table.row(name, "modularity", *(f"{each:.4f}" for each in scores.values()), *quality)
