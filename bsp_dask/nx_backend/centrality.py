"""Centralities."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import networkx as nx

from bsp_dask import algorithms
from bsp_dask.errors import NotConverged
from bsp_dask.nx_backend.iteration import Eigenvector, Katz
from bsp_dask.nx_backend.views import Node, View, decline_unless, has_any_weight
from bsp_dask.pregel import run

Scores = dict[Node, float]


def degree_centrality(G: View) -> Scores:
    return _share_of_others(G, "degree")


def in_degree_centrality(G: View) -> Scores:
    return _share_of_others(G, "in_degree")


def out_degree_centrality(G: View) -> Scores:
    return _share_of_others(G, "out_degree")


def _share_of_others(G: View, column: str) -> Scores:
    if len(G) <= 1:
        return dict.fromkeys(G.nodes, 1)
    degrees = algorithms.degrees(G.graph(parallel="keep"))
    return _scaled(G.by_node(degrees, column), 1 / (len(G) - 1))


def closeness_centrality(
    G: View, u: Node = None, distance: Any = None, wf_improved: bool = True, sp: Any = None
) -> Scores:
    decline_unless(u is None, "scores all nodes at once, and takes no u")
    decline_unless(sp is None, "finds the shortest paths itself, and takes no sp")
    decline_unless(wf_improved, "has only the improved formula of Wasserman and Faust")
    return G.by_node(algorithms.closeness(G.graph(distance)), "closeness")


def harmonic_centrality(
    G: View, nbunch: Any = None, distance: Any = None, sources: Any = None
) -> Scores:
    decline_unless(nbunch is None and sources is None, "takes neither nbunch nor sources")
    scores = G.by_node(algorithms.harmonic(G.graph(distance)), "harmonic")
    return {node: scores[node] or 0 for node in set(G.nodes)}  # NetworkX goes through a set too


def betweenness_centrality(
    G: View,
    k: int | None = None,
    normalized: bool = True,
    weight: Any = None,
    endpoints: bool = False,
    seed: Any = None,
) -> Scores:
    decline_unless(k in (None, len(G)), "draws other samples than NetworkX, and takes no k")
    decline_unless(not endpoints, "does not count the endpoints of a path")
    graph, others = G.graph(weight), max(len(G) - 1, 1)
    pairs = others * (others - 1) / (1 if graph.directed else 2)
    scores = G.by_node(algorithms.betweenness(graph), "betweenness")
    return scores if normalized else _scaled(scores, pairs)


def pagerank(
    G: View,
    alpha: float = 0.85,
    personalization: Mapping[Node, float] | None = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Any = None,
    weight: Any = "weight",
    dangling: Any = None,
) -> Scores:
    """Both libraries start from equal ranks and measure the same change, so they stop together."""
    if not len(G):
        return {}
    decline_unless(nstart is None and dangling is None, "takes neither nstart nor dangling")
    decline_unless(alpha < 1, "needs an alpha below 1")
    jumps = None
    if personalization is not None:
        jumps = {id: share for node, id in G.ids.items() if (share := personalization.get(node, 0))}
        if not jumps:
            raise ZeroDivisionError("personalization is 0 for every node.")
    with _converging(max_iter):
        ranks = algorithms.pagerank(
            G.graph(weight, "sum"),
            damping=alpha,
            tolerance=len(G) * tol,
            personalization=jumps,
            max_supersteps=max_iter + 1,
        )
    return G.by_node(ranks, "pagerank")


def eigenvector_centrality(
    G: View, max_iter: int = 100, tol: float = 1e-6, nstart: Any = None, weight: Any = None
) -> Scores:
    if not len(G):
        raise nx.NetworkXPointlessConcept("cannot compute centrality for the null graph")
    decline_unless(nstart is None, "takes no nstart")
    with _converging(max_iter):
        last = run(G.graph(weight or None), Eigenvector(max_iter, len(G) * tol))
    return G.by_node(last.select("score"), "score")


def katz_centrality(
    G: View,
    alpha: float = 0.1,
    beta: Any = 1.0,
    max_iter: int = 1000,
    tol: float = 1e-6,
    nstart: Any = None,
    normalized: bool = True,
    weight: Any = None,
) -> Scores:
    if not len(G):
        return {}
    decline_unless(nstart is None, "takes no nstart")
    if isinstance(beta, Real):
        beta = dict.fromkeys(G.nodes, beta)
    decline_unless(isinstance(beta, Mapping), "takes a number or a dict as beta")
    if beta.keys() != G.ids.keys():
        raise nx.NetworkXError("beta dictionary must have a value for every node")
    graph = G.graph(weight).with_columns(G.table(beta, "beta").astype({"beta": "float64"}))
    with _converging(max_iter):
        last = run(graph, Katz(max_iter, len(G) * tol, float(alpha)))
    scores = G.by_node(last.select("score"), "score")
    length = math.hypot(*scores.values())
    return _scaled(scores, 1 / length) if normalized and length else scores


def hits(
    G: View,
    max_iter: int = 100,
    tol: float = 1e-8,
    nstart: Any = None,
    normalized: bool = True,
    method: str = "svd",
) -> tuple[Scores, Scores]:
    """For "svd", NetworkX calls ARPACK, which gives the singular vectors even at a loose `tol`."""
    decline_unless(method == "svd", "gives the exact singular vectors, so pass method='svd'")
    if not len(G):
        return {}, {}
    decline_unless(max_iter == 100 and nstart is None, "takes neither max_iter nor nstart")
    decline_unless(normalized, "always normalizes hubs and authorities")
    graph = G.graph("weight", "sum")
    decline_unless(len(G) > 1 and has_any_weight(graph), "needs two nodes and some weight")
    try:
        scores = algorithms.hits(graph, tolerance=min(tol, 1e-8))
    except NotConverged as error:  # ARPACK may yet succeed
        raise NotImplementedError(str(error)) from error
    return G.by_node(scores, "hub"), G.by_node(scores, "authority")


def _scaled(scores: Scores, factor: float) -> Scores:
    return {node: score * factor for node, score in scores.items()}


@contextmanager
def _converging(max_iter: int) -> Iterator[None]:
    try:
        yield
    except NotConverged as error:
        raise nx.PowerIterationFailedConvergence(max_iter) from error
