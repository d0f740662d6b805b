"""Searches from many sources, compute alone, beside igraph and NetworKit on the same cores."""

import networkit as nk
import numpy as np
import pandas as pd

import bsp_dask as bsp
from benchmarks.harness import SHARED, Table, at_most, in_turns, parquet
from benchmarks.twins import Twins
from bsp_dask.algorithms.common.many_sources.centrality import sample

ROADS = SHARED / "graphs" / "cal.cedge"


def centralities(name, samples):
    """Each job's name and target, our call, igraph's, NetworKit's, and a check of the first two."""
    graph = bsp.read_graph(parquet(name)).simple()  # igraph would count parallel edges as paths
    twins = Twins(graph)
    one, other, size = twins.igraph, twins.networkit, graph.num_vertices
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
    twins = Twins(graph)
    ids, one = twins.ids, twins.igraph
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
    """The ratio is to the faster peer."""
    columns = "ours (s)", "igraph (s)", "NetworKit (s)", "ratio", "target"
    table = Table("Many sources, on threads, compute alone", "graph", "job", *columns)
    jobs = {name: centralities(name, samples), "cal.cedge": ROADS.exists() and distance_table(50)}
    for graph, each in jobs.items():
        for job, target, own, igraph, networkit, verify in each or ():
            own()  # to compile
            (ours, *peers), answers = in_turns(repeats, *filter(None, (own, igraph, networkit)))
            verify(*answers[:2])
            cells = [*(f"{seconds:.3f}" for seconds in (ours, *peers)), ""][:3]
            table.row(graph, job, *cells, *at_most(ours / min(peers), target))
    if not ROADS.exists():
        print("\nThe distance table is left out: ../shared/data/graphs/cal.cedge is absent.")
