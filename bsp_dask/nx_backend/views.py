"""A NetworkX graph or one of ours, as the backend's functions see it.

Ids sort in the order of the nodes. So a result's rows are in that order too, and a node can be any
hashable value.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypeAlias
from uuid import UUID

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd

from bsp_dask.graph import Graph

Node: TypeAlias = Hashable
# What the parallel edges of an undirected graph become. With "keep", each gets some direction.
Parallel: TypeAlias = Literal["min", "sum", "keep"]
EXACT, INEXACT = 2**53, "adds integer weights exactly only below 2**53"


def decline_unless(condition: Any, reason: str) -> None:
    """NetworkX then tries its next backend, or shows the reason."""
    if not condition:
        raise NotImplementedError(f"bsp_dask {reason}.")


def has_any_weight(graph: Graph) -> bool:
    return graph.num_edges > 0 and graph.describe().get("max_weight") != 0


class View(ABC):
    original: Any

    def graph(self, weight: Any = None, parallel: Parallel = "min") -> Graph:
        """The graph with this edge attribute as its weights. An edge without it weighs 1."""
        decline_unless(not callable(weight), "takes the name of a weight, not a function")
        graph = self._graph(weight, parallel)
        graph.require_weights()
        return graph

    def require_no_edge_order(self) -> None:
        """For results that NetworkX lists as its search meets them. Programs rely on that order."""
        decline_unless(
            isinstance(self.original, Graph),
            "cannot list this result in the order of NetworkX's search. If any order will do, "
            "pass bsp.Graph.from_networkx(G)",
        )

    def by_node(self, result: dd.DataFrame, column: str) -> dict[Node, Any]:
        return dict(zip(self.nodes, result[column].compute().tolist()))

    def groups(self, result: dd.DataFrame, column: str) -> dict[Any, list[Node]]:
        """The nodes with each value of the column. Groups are in the order of their first nodes."""
        groups: dict[Any, list[Node]] = {}
        for node, label in self.by_node(result, column).items():
            groups.setdefault(label, []).append(node)
        return groups

    def table(self, values: Mapping[Node, Any], column: str) -> pd.DataFrame:
        return pd.DataFrame({"id": [self.ids[node] for node in values], column: values.values()})

    def select(self, values: dict[Node, Any], nodes: Any) -> Any:
        """As NetworkX reads `nodes=`: all values, that of one node, or those of several."""
        if nodes is None:
            return values
        if nodes in self:
            return values[nodes]
        try:
            return {node: values[node] for node in nodes if node in values}
        except TypeError:
            raise nx.NetworkXError(f"Node {nodes} is not in the graph.") from None

    def __contains__(self, node: Any) -> bool:
        try:
            return node in self.ids
        except TypeError:
            return False

    @cached_property
    @abstractmethod
    def nodes(self) -> list[Node]: ...

    @cached_property
    @abstractmethod
    def ids(self) -> dict[Node, Any]: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _graph(self, weight: Any, parallel: Parallel) -> Graph: ...

    @abstractmethod
    def nodes_of(self, ids: Iterable[Any]) -> list[Node]: ...

    @abstractmethod
    def has_integer_weights(self, weight: Any) -> bool:
        """Whether NetworkX would add them up as integers. Ask after `graph(weight)`."""

    @abstractmethod
    def single_edges(self, pairs: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
        """Of these pairs, which are sorted, those with one edge, in the order of `G.edges`."""


class NetworkXView(View):
    """A node's id is its position."""

    def __init__(self, original: nx.Graph) -> None:
        self.original = original
        self._integers: dict[Any, bool] = {}

    @cached_property
    def nodes(self) -> list[Node]:
        return [*self.original]

    @cached_property
    def ids(self) -> dict[Node, Any]:
        return {node: id for id, node in enumerate(self.nodes)}

    def __len__(self) -> int:
        return len(self.nodes)

    def _graph(self, weight: Any, parallel: Parallel) -> Graph:
        directed = self.original.is_directed()
        merges = self.original.is_multigraph() and not directed
        rule = None if parallel == "keep" or not merges else parallel
        return Graph(
            self._edges(weight),
            pd.DataFrame({"id": np.arange(len(self))}),
            directed=directed or (merges and rule is None),
            duplicates=rule,
        )

    def _edges(self, weight: Any) -> pd.DataFrame:
        rows = dict(self.original.adjacency())
        neighbors = [rows[node] for node in self.nodes]
        is_view = hasattr(self.original, "_graph")
        if is_view:  # a multigraph's `len` also counts the neighbours whose edges are all hidden
            neighbors = [{node: row[node] for node in row} for row in neighbors]
        src = np.repeat(np.arange(len(self)), np.fromiter(map(len, neighbors), np.int64))
        dst = np.fromiter(map(self.ids.__getitem__, chain.from_iterable(neighbors)), np.int64)
        data: Iterable[Any] = chain.from_iterable(row.values() for row in neighbors)
        if self.original.is_multigraph():
            bundles = [*data]
            counts = np.fromiter(map(len, bundles), np.int64)
            src, dst = src.repeat(counts), dst.repeat(counts)
            data = chain.from_iterable(bundle.values() for bundle in bundles)
        edges = pd.DataFrame({"src": src, "dst": dst})
        if weight is not None:
            values = [attributes.get(weight, 1) for attributes in data]
            weights, self._integers[weight] = _as_floats(values)
            if (weights != 1).any():
                edges["weight"] = weights
        if self.original.is_directed():
            return edges
        if is_view:  # its filter, or the graph behind it, may have a direction
            decline_unless(_is_symmetric(edges), "needs each edge to look the same from both ends")
        return edges[src <= dst]

    def nodes_of(self, ids: Iterable[Any]) -> list[Node]:
        return [self.nodes[id] for id in ids]

    def has_integer_weights(self, weight: Any) -> bool:
        return weight is None or self._integers[weight]

    def single_edges(self, pairs: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
        wanted, graph = set(pairs), self.original
        edges = ((u, v) for u in dict.fromkeys(u for u, _ in pairs) for v in graph[u])
        return [edge for edge in edges if edge in wanted and graph.number_of_edges(*edge) == 1]


class NativeView(View):
    """It stands for `graph.to_networkx()`, but only the ids are collected."""

    def __init__(self, original: Graph) -> None:
        self.original = original

    @cached_property
    def nodes(self) -> list[Node]:
        return self.original.vertices.index.compute().tolist()

    @cached_property
    def ids(self) -> dict[Node, Any]:
        return dict(zip(self.nodes, self.nodes))

    def __len__(self) -> int:
        return self.original.num_vertices

    def _graph(self, weight: Any, parallel: Parallel) -> Graph:
        graph, edges = self.original, self.original.edges
        if not self._has(weight):
            if not graph.weighted:
                return graph
            edges = edges[["src", "dst"]]
        else:
            decline_unless(edges[weight].dtype.kind in "iuf", "needs weights that are numbers")
            if not edges[weight].isna().any().compute():
                return graph if weight == "weight" else graph.with_weight(weight)
            edges = edges[["src", "dst"]].assign(weight=edges[weight].fillna(1))
        return Graph(edges, graph.vertices[[]], directed=graph.directed)

    def _has(self, weight: Any) -> bool:
        return weight not in ("src", "dst") and weight in self.original.edges.columns

    def nodes_of(self, ids: Iterable[Any]) -> list[Node]:
        is_uuid = self.original.id_type is UUID  # a column of lists holds them as strings
        return [UUID(str(id)) for id in ids] if is_uuid else [*ids]

    def has_integer_weights(self, weight: Any) -> bool:
        return not self._has(weight) or self.original.edges[weight].dtype.kind in "iu"

    def single_edges(self, pairs: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
        return pairs  # an undirected graph holds each pair once, in this order


def _is_symmetric(edges: pd.DataFrame) -> bool:
    columns = [*edges]
    mirrored = edges.rename(columns={"src": "dst", "dst": "src"})[columns]
    return np.array_equal(edges.sort_values(columns), mirrored.sort_values(columns))


def _as_floats(values: list[Any]) -> tuple[np.ndarray, bool]:
    """The weights, and whether all were integers. Other types have an arithmetic of their own."""
    types = set(map(type, values))
    for kind in types:
        plain = issubclass(kind, int | float | np.integer)
        decline_unless(plain, f"takes integers and floats as weights, not {kind.__name__}")
    try:
        weights = np.array(values, np.float64)
    except OverflowError:
        raise NotImplementedError("bsp_dask needs weights that a float can hold.") from None
    usable = np.isfinite(weights).all() and (weights >= 0).all()
    decline_unless(usable, "needs weights that are finite and not negative")
    integers = not any(issubclass(kind, float) for kind in types)
    decline_unless(not integers or weights.sum() < EXACT, INEXACT)
    return weights, integers
