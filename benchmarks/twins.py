"""One graph as each library holds it in memory. The peers number its vertices by key."""

from functools import cached_property

import igraph
import networkit as nk
import numpy as np

from benchmarks.scipy_peer import matrix_of


class Twins:
    def __init__(self, graph):
        edges = graph.edges.compute()
        self.ours, self.ids = graph, graph.vertices.index.compute()
        self.ends = np.array([self.ids.get_indexer(edges[end]) for end in ("src", "dst")])
        self.weights = edges["weight"].to_numpy(copy=True) if graph.weighted else None

    @cached_property
    def igraph(self):
        twin = igraph.Graph(len(self.ids), zip(*self.ends.tolist()), self.ours.directed)
        if self.ours.weighted:
            twin.es["weight"] = self.weights.tolist()
        return twin

    @cached_property
    def networkit(self):
        twin = nk.Graph(len(self.ids), weighted=self.ours.weighted, directed=self.ours.directed)
        ends = tuple(self.ends.astype(np.uint64))
        twin.addEdges((self.weights, ends) if self.ours.weighted else ends)
        return twin

    @cached_property
    def scipy(self):
        return matrix_of(self.ids, *self.ends.astype(np.int32), self.weights)

    @cached_property
    def scipy_transposed(self):
        return matrix_of(self.ids, *self.ends[::-1].astype(np.int32), self.weights)
