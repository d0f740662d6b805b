"""Searches from many sources, compute alone, beside igraph and NetworKit on the same cores."""

from statistics import median

import numpy as np
import pandas as pd

import bsp_dask as bsp
from benchmarks.harness import SHARED, Table, at_most, parquet, timed
from bsp_dask.algorithms.common.many_sources.centrality import sample

ROADS = SHARED / "graphs" / "cal.cedge"


def twins(graph):
    """The ids, and the graph as igraph's and NetworKit's, whose vertices are numbered by key."""
    import igraph
    import networkit as nk

    edges, ids = graph.edges.compute(), graph.vertices.index.compute()
    ends = np.array([ids.get_indexer(edges[end]) for end in ("src", "dst")])
    one = igraph.Graph(len(ids), ends.T, directed=graph.directed)
    other = nk.Graph(len(ids), weighted=graph.weighted, directed=graph.directed)
    pairs = tuple(ends.astype(np.uint64))
    if graph.weighted:
        one.es["weight"] = edges["weight"].tolist()
    other.addEdges((edges["weight"].to_numpy(copy=True), pairs) if graph.weighted else pairs)
    return ids, one, other


def centralities(name, samples):
    """Each job's name and target, our call, igraph's, NetworKit's, and a check of the first two."""
    import networkit as nk

    graph = bsp.read_graph(parquet(name)).simple()  # igraph would count parallel edges as paths
    (_, one, other), size = twins(graph), graph.num_vertices
    sources = sample(size, samples, seed=0).tolist()
    others = samples - np.isin(np.arange(size), sources)

    def same_betweenness(found, theirs):
        scale = others * (size - 2.0)
        np.testing.assert_allclose(found["betweenness"] * scale, theirs, rtol=1e-9)

    def same_harmonic(found, theirs):
        """The peers add up the same distances by source, and not by target."""
        total = (found["harmonic"] * others / (size - 1)).sum()
        np.testing.assert_allclose(total, sum(theirs), rtol=1e-9)

    yield (
        f"betweenness, {samples} sources",
        1,
        lambda: bsp.betweenness(graph, samples=samples).compute(),
        lambda: one.betweenness(sources=sources),
        lambda: nk.centrality.EstimateBetweenness(other, samples, parallel=True).run(),
        same_betweenness,
    )
    yield (
        f"harmonic, {samples} sources",
        1,
        lambda: bsp.harmonic(graph, samples=samples).compute(),
        lambda: one.harmonic_centrality(sources, mode="out", normalized=False),
        lambda: nk.distance.SPSP(other, sources).run(),
        same_harmonic,
    )


def distance_table(side):
    graph = bsp.read_graph(ROADS, src=1, dst=2, weight=3, directed=False)
    ids, one, _ = twins(graph)
    keys = np.random.default_rng(1).choice(len(ids), (2, side), replace=False)
    sources, targets = np.sort(keys).tolist()

    def same_table(found, theirs):
        table = found.pivot(index="source", columns="target", values="distance")
        expected = pd.DataFrame(theirs, ids[sources], ids[targets])
        pd.testing.assert_frame_equal(table, expected, check_names=False, rtol=1e-12)

    yield (
        f"{side} by {side} distances",
        5,
        lambda: bsp.distances(graph, sources=ids[sources], targets=ids[targets]).compute(),
        lambda: one.distances(sources, targets, weights="weight"),
        None,
        same_table,
    )


def many_sources(repeats, name="rmat-18", samples=256):
    """The ratio is to the faster peer. A peer that takes over 5 s is run only once."""
    columns = "ours (s)", "igraph (s)", "NetworKit (s)", "ratio", "target"
    table = Table("Many sources, on threads, compute alone", "graph", "job", *columns)
    jobs = {name: centralities(name, samples), "cal.cedge": ROADS.exists() and distance_table(50)}
    for graph, each in jobs.items():
        for job, target, own, igraph, networkit, verify in each or ():
            own()  # to compile
            (ours, found), (first, expected) = _median(own, repeats), _median(igraph, repeats)
            verify(found, expected)
            peers = [first, _median(networkit, repeats)[0]] if networkit else [first]
            cells = [*(f"{seconds:.3f}" for seconds in (ours, *peers)), ""][:3]
            table.row(graph, job, *cells, *at_most(ours / min(peers), target))
    if not ROADS.exists():
        print("\nThe distance table is left out: ../shared/data/graphs/cal.cedge is absent.")


def _median(function, repeats):
    seconds, answer = timed(function)
    more = [timed(function)[0] for _ in range(repeats - 1 if seconds < 5 else 0)]
    return median([seconds, *more]), answer
