"""Compute alone, with the graph in memory on all sides, beside SciPy, igraph and NetworKit."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import dask
import networkit as nk
import numpy as np
import pandas as pd

import bsp_dask as bsp
from benchmarks import scipy_peer
from benchmarks.harness import Table, at_most, in_turns, parquet, timed
from benchmarks.jobs import same_groups, same_values
from benchmarks.twins import Twins

PEERS = "SciPy", "igraph", "NetworKit"


class Peer(NamedTuple):
    run: Callable
    fetch: Callable = lambda answer: answer  # gives a value for each key, and is not timed


def of_networkit(twins, algorithm, fetch=lambda done: done.scores(), **options):
    graph = twins.networkit
    return Peer(lambda: algorithm(graph, **options).run(), fetch)


@cache
def load(name, directed):
    """The twins, and a source. An undirected graph is simple."""
    edges = pd.read_parquet(parquet(name))
    if not directed:
        edges = edges[edges["src"] != edges["dst"]]
    return Twins(bsp.Graph(edges, directed=directed)), int(edges["src"].iloc[0])


# A job gives our call, each library's, and a check of our column against a library's values.


def pagerank(name):
    """igraph solves for the ranks, and cannot stop after 20 iterations."""
    twins, _ = load(name, True)

    def twenty_iterations(graph):
        sinks = nk.centrality.SinkHandling.DistributeSinks
        algorithm = nk.centrality.PageRank(graph, tol=0, distributeSinks=sinks)
        algorithm.maxIterations = 20
        return algorithm

    peers = {
        "SciPy": Peer(partial(scipy_peer.pagerank, twins.scipy_transposed)),
        "NetworKit": of_networkit(twins, twenty_iterations),
    }
    return partial(bsp.pagerank, twins.ours, iterations=20), peers, same_values


def components(name):
    twins, _ = load(name, False)
    peers = {
        "SciPy": Peer(partial(scipy_peer.components, twins.scipy)),
        "igraph": Peer(twins.igraph.connected_components, _membership),
        "NetworKit": of_networkit(twins, nk.components.ConnectedComponents, _partition),
    }
    return partial(bsp.connected_components, twins.ours), peers, same_groups


def strong_components(name):
    twins, _ = load(name, True)
    peers = {
        "SciPy": Peer(partial(scipy_peer.components, twins.scipy, "strong")),
        "igraph": Peer(twins.igraph.connected_components, _membership),
        "NetworKit": of_networkit(twins, nk.components.StronglyConnectedComponents, _partition),
    }
    return partial(bsp.strongly_connected_components, twins.ours), peers, same_groups


def search(name, own, scipy, networkit):
    twins, source = load(name, True)
    start, lengths = twins.ids.get_loc(source), "weight" if twins.ours.weighted else None
    theirs = partial(networkit, source=start, storePaths=False)
    peers = {
        "SciPy": Peer(partial(scipy, twins.scipy, source)),
        "igraph": Peer(partial(twins.igraph.distances, start, weights=lengths), np.ravel),
        "NetworKit": of_networkit(twins, theirs, lambda done: done.getDistances()),
    }

    def same_distances(found, expected):
        same_values(found.replace(np.inf, np.nan), expected[expected < 1e300])

    return partial(own, twins.ours, source=source), peers, same_distances


def bfs(name):
    return search(name, bsp.bfs, scipy_peer.bfs, nk.distance.BFS)


def shortest_paths(name):
    calls = bsp.shortest_paths, scipy_peer.shortest_paths, nk.distance.Dijkstra
    return search(f"{name}-weighted", *calls)


def cores(name):
    twins, _ = load(name, False)
    peers = {
        "igraph": Peer(twins.igraph.coreness),
        "NetworKit": of_networkit(twins, nk.centrality.CoreDecomposition),
    }
    return partial(bsp.core_number, twins.ours), peers, same_values


def clustering(name):
    twins, _ = load(name, False)
    peers = {
        "igraph": Peer(partial(twins.igraph.transitivity_local_undirected, mode="zero")),
        "NetworKit": of_networkit(twins, nk.centrality.LocalClusteringCoefficient, turbo=True),
    }
    return lambda: bsp.clustering(twins.ours)[["clustering"]], peers, same_values


def louvain(name):
    """The section `communities` has the other peers, on smaller graphs."""
    twins, _ = load(name, False)

    def as_good(found, expected):
        own, peer = (twins.igraph.modularity(pd.factorize(each)[0]) for each in (found, expected))
        assert own > peer - 0.02, (own, peer)

    peers = {"NetworKit": of_networkit(twins, nk.community.PLM, _partition)}
    return partial(bsp.louvain, twins.ours), peers, as_good


def _membership(clustering):
    return clustering.membership


def _partition(done):
    return done.getPartition().getVector()


# Each job, and the targets for its ratio to NetworKit on R-MAT and on the grid.
JOBS = {
    "PageRank, 20 iterations": (pagerank, None, None),
    "components": (components, 0.5, None),
    "BFS": (bfs, 0.5, 8),
    "shortest paths": (shortest_paths, 0.7, 2),
    "strong components": (strong_components, 1.5, 10),
    "cores": (cores, 2.5, None),
    "clustering coefficients": (clustering, 1, None),
    "Louvain": (louvain, 0.5, 2),
}


def measure(repeats, own, peers, verify):
    """Our seconds, each library's, and ours without serial finishing."""

    def ours():
        return own().compute().iloc[:, 0]

    found = ours()  # loads the kernels
    (seconds, *theirs), (_, *answers) = in_turns(repeats, ours, *(p.run for p in peers.values()))
    with dask.config.set({"bsp.serial": False}):
        ours()
        without, again = timed(ours)
    for peer, answer in zip(peers.values(), answers):
        expected = pd.Series(peer.fetch(answer), found.index)
        verify(found, expected)
        verify(again, expected)
    return seconds, dict(zip(peers, theirs)), without


def beside_libraries(repeats, names=("rmat-20", "grid-500")):
    columns = "ours", *PEERS, "ratio to the fastest", "to NetworKit", "target", "`bsp.serial` off"
    table = Table("Compute alone, on threads, in seconds", "graph", "job", *columns)
    for name in names:
        for title, (job, *targets) in JOBS.items():
            ours, theirs, without = measure(repeats, *job(name))
            table.row(
                name,
                title,
                f"{ours:.3f}",
                *(f"{theirs[peer]:.3f}" if peer in theirs else "" for peer in PEERS),
                f"{ours / min(theirs.values()):.2f}",
                *at_most(ours / theirs["NetworKit"], targets[name == "grid-500"]),
                f"{without:.3f}",
            )
        load.cache_clear()
