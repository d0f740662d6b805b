"""The graph that users hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, get_args

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph import id_types, networkx, statistics
from bsp_dask.graph.build.ranges import Missing
from bsp_dask.graph.build.typed_ids import check_types, split_pair
from bsp_dask.graph.conditions import literals
from bsp_dask.graph.derive import (
    contraction,
    filters,
    neighborhood,
    resizing,
    simplify,
    vertex_columns,
    weights,
)
from bsp_dask.graph.derive.filters import Condition
from bsp_dask.graph.derive.union import united
from bsp_dask.graph.frames import to_frame
from bsp_dask.graph.inputs import Frame, InputFrame, vertex_tables_of
from bsp_dask.graph.layout import Direction, Id
from bsp_dask.graph.load import InputTable, Loader
from bsp_dask.graph.merging import Duplicates, How
from bsp_dask.graph.partitioned import Partitioned, check_weights
from bsp_dask.graph.repair import repair
from bsp_dask.graph.repeatable import GraphRecipe, RepeatableGraph, RepeatableTables
from bsp_dask.runtime import Durable, each, gather, recovering
from bsp_dask.runtime.wording import counted


class Graph:
    """A graph, partitioned by ranges of vertex ids and held where Dask computes.

    The input is read at once. It is read again only if the cluster loses some of the graph, or if
    another client becomes the active one, and it is an error if it has changed by then.

    Parameters
    ----------
    edges : DataFrame
        One row for each edge, from pandas, Dask, Arrow, Polars or DuckDB. All columns are kept.
    vertices : DataFrame, optional
        One row for each vertex. By default the vertices are the ends of the edges.
    src, dst : str or (str, str)
        The columns of the ends. A pair of columns gives each end's type and id.
    types : (str, str), optional
        The types of all sources and of all targets, if those are different kinds of vertex. With
        ``("user", "movie")``, ids become strings such as ``"user:17"``.
    id : str or (str, str), optional
        The column or pair with the ids of `vertices`. By default the column or index ``id``.
    missing : {"raise", "drop", "create"}
        What becomes of an edge with an end that `vertices` lacks.
    weight : str or False, optional
        The column of the weights. By default it is the one called ``weight``, in any letter case.
    directed : bool
        A directed graph keeps parallel edges. An undirected one holds each pair once.
    duplicates : {"sum", "min", "max"} or dict, optional
        Merge the edges of a pair into one, and their weights in this way. Without weights, "sum"
        counts the edges. A dict has a rule for each column: ``{"weight": "sum", "score": "max"}``.
        A column without a rule comes from the edge whose weight is the "min" or "max". Otherwise
        it is left out if merged edges disagree on it.
    npartitions : int, optional
        By default it follows the cores, the memory budget and the size of the graph.

    Examples
    --------
    >>> import pandas as pd
    >>> Graph(pd.DataFrame({"src": ["a", "b"], "dst": ["b", "c"]}))
    <Graph: 3 vertices, 2 directed edges, 1 partition>
    """

    description: str
    """How `read_graph` read the input, and which columns merging left out."""
    num_vertices: int
    """The number of vertices."""
    num_edges: int
    """The number of edges. An undirected edge counts once."""
    npartitions: int
    """The number of partitions."""
    directed: bool
    """Whether the edges have a direction."""
    weighted: bool
    """Whether the edges have the column `weight`."""
    weight_dtype: str
    """The precision that the weights had in the input. They are always held as float64."""

    def __init__(
        self,
        edges: Frame,
        vertices: Frame | None = None,
        *,
        src: str | tuple[str, str] = "src",
        dst: str | tuple[str, str] = "dst",
        types: tuple[str, str] | None = None,
        id: str | tuple[str, str] | None = None,
        missing: Missing = "raise",
        weight: str | bool | None = None,
        directed: bool = True,
        duplicates: Duplicates | None = None,
        npartitions: int | None = None,
    ) -> None:
        links = InputTable.of_edges(InputFrame(edges, "edges"), src, dst, weight)
        type_columns = [split_pair(src, "src")[0], split_pair(dst, "dst")[0]]
        end_types = check_types(types, type_columns)
        listed = None
        if vertices is not None:
            typed = bool(end_types) or None not in type_columns
            listed = InputTable.of_vertices(InputFrame(vertices, "vertices"), id, typed)
        elif id is not None:
            raise Error("id= names a column of the vertices. Pass those too, or leave it out.")
        self._hold(Loader(links, listed, directed, duplicates, missing, npartitions, end_types))

    @classmethod
    def _of(
        cls,
        recipe: GraphRecipe,
        description: str = "",
        built: Partitioned | None = None,
        saved: bool = False,
    ) -> Graph:
        """`built` is the recipe's result, if the caller has it already.

        A `saved` graph comes from a snapshot, so its frames outlive their client.
        """
        graph, first = cls.__new__(cls), [built] if built else []
        # Popping it leaves no reference that would keep a lost graph's data alive.
        graph._hold(lambda count: first.pop() if first else recipe(count), description, saved)
        return graph

    def _hold(self, recipe: GraphRecipe, description: str = "", saved: bool = False) -> None:
        self._durable, self._saved = Durable(RepeatableGraph(recipe), repair=repair), saved
        graph = self._durable.get()
        self.description = f"{description} {graph.notes}".strip()
        # Plain values, so that asking for them never rebuilds anything.
        self.num_vertices = graph.layout.num_vertices
        self.num_edges = graph.num_edges
        self.npartitions = graph.layout.npartitions
        self.directed = graph.layout.directed
        self.weighted = "weight" in graph.edge_schema.names
        self.weight_dtype = "float32" if graph.notes.float32_weights else "float64"
        self._weights_checked = False
        self._id_type = graph.layout.id_type
        self._schemas = graph.vertex_table_schema(), graph.edge_table_schema()

    @property
    def _partitioned(self) -> Partitioned:
        """The graph on the workers. It is for the engine, not for algorithms."""
        return self._durable.get()

    @property
    def vertices(self) -> dd.DataFrame:
        """One row for each vertex, indexed and sorted by `id`."""
        get = self._durable.borrow()
        return to_frame(get, Partitioned.vertex_tables, self._schemas[0], saved=self._saved)

    @property
    def edges(self) -> dd.DataFrame:
        """One row for each edge: `src`, `dst`, `weight` if any, and the other columns."""
        get = self._durable.borrow()
        return to_frame(get, Partitioned.edge_tables, self._schemas[1], saved=self._saved)

    @property
    def vertex_schema(self) -> pa.Schema:
        """The Arrow types of `id` and the other columns of `vertices`."""
        return self._schemas[0]

    @property
    def edge_schema(self) -> pa.Schema:
        """The Arrow types of the columns of `edges`."""
        return self._schemas[1]

    @property
    def id_type(self) -> type:
        """The Python type of an id, such as `int` or `str`."""
        return id_types.python_type(self._id_type)

    def keys(self, ids: Iterable[Id], role: str = "vertex") -> np.ndarray:
        """The keys of a few ids. An unknown id is an error, whose message calls it a `role`."""
        return id_types.keys_of_ids(self._durable.get, self._id_type, ids, role)

    def require_weights(self) -> None:
        """Refuse weights that are negative, infinite or missing."""

        def check() -> None:
            graph = self._partitioned
            gather(each("check", check_weights, graph.vertices, graph.edges))

        if self.weighted and not self._weights_checked:
            recovering(check)
            self._weights_checked = True

    def as_weight(self, number: float) -> float:
        """The number to compare the weights with, as a filter does.

        Weights that were float32 hold 0.9 as 0.89999998, so for them it is rounded in the same way.
        """
        return literals.place(pa.type_for_alias(self.weight_dtype), literals.literal(number))[0]

    def describe(self) -> pd.Series:
        """Size, degrees, loops, repeated edges, weights and memory. A loop adds 2 to a degree."""
        return recovering(lambda: statistics.describe(self._partitioned))[0]

    # Operations. Each computes a new graph at once, and leaves this one as it is.

    def filter_vertices(self, condition: Condition) -> Graph:
        """Keep the vertices that meet a condition, and the edges between them.

        The condition is a pandas query, such as ``"age >= 18"``, or a function that takes a
        partition of `vertices` as a pandas frame and gives a boolean for each row.
        """
        return self._derive(filters.filter_vertices, condition)

    def filter_edges(self, condition: Condition) -> Graph:
        """Keep all vertices, and the rows of `edges` that meet a query or a function."""
        return self._derive(filters.filter_edges, condition)

    def neighborhood(
        self, ids: Id | Iterable[Id], hops: int = 1, *, direction: Direction = "both"
    ) -> Graph:
        """Keep the vertices within `hops` edges of these, and the edges between them."""
        if not (isinstance(hops, Integral) and hops >= 0):
            raise Error(f"hops must be an integer of 0 or more, not {hops!r}.")
        _check_direction(direction)
        if hasattr(ids, "columns"):  # iterating over a table gives its columns
            raise Error("neighborhood takes ids, not a table. Give its column of ids.")
        several = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
        keys = self.keys(ids if several else [ids])
        return self._derive(neighborhood.neighborhood, keys, hops, direction)

    def reverse(self) -> Graph:
        """Reverse every edge."""
        return self._derive(simplify.reverse)

    def to_undirected(self, *, duplicates: Duplicates | None = None, weight: bool = True) -> Graph:
        """Keep one undirected edge for each pair.

        Where a pair's weights differ, merge them with `duplicates` or drop all with `weight=False`.
        """
        if not self.directed and not duplicates and (weight or not self.weighted):
            return self
        return self._derive(simplify.to_undirected, duplicates or {}, weight)

    def simple(self, *, duplicates: Duplicates | None = None, weight: bool = True) -> Graph:
        """Drop loops, and merge parallel edges. The options are those of `to_undirected`."""
        return self._derive(simplify.simple, duplicates or {}, weight)

    def contract(self, by: str, *, duplicates: How = "sum") -> Graph:
        """Merge the vertices that share a value of the column `by`, which becomes their id.

        The column ``size`` counts them. Edges merge too, into a loop within a group. Their weights,
        or 1 for each if they have none, are merged as `duplicates` says.
        """
        if duplicates not in get_args(How):
            raise Error(f"duplicates must be 'sum', 'min' or 'max', not {duplicates!r}.")
        return self._derive(contraction.contract, by, duplicates)

    def with_weight(self, column: str) -> Graph:
        """Use another edge column as the weights, without partitioning again.

        The old weights stay as an ordinary column, under the name that they had in the input.
        """
        return self._derive(weights.with_weight, column)

    def with_columns(self, columns: Frame | pd.Series | dd.Series) -> Graph:
        """Add or replace vertex columns from a table with an `id`, such as an algorithm's result.

        A vertex that it leaves out gets nulls.
        """
        if isinstance(columns, pd.Series | dd.Series):
            if columns.name is None:
                raise Error("The series has no name for its column. Give it one with .rename().")
            columns = columns.to_frame()
        tables = RepeatableTables(vertex_tables_of(columns))
        return self._derive(lambda graph: vertex_columns.with_columns(graph, tables()))

    def sized_for(self, *, bytes_per_neighbor: int, direction: Direction = "both") -> Graph:
        """This graph, in more partitions if a program would otherwise exceed the memory budget.

        The program takes `bytes_per_neighbor` for each vertex of a batch and for each of their
        distinct neighbours. It is an error if the neighbours of one vertex alone are too many.
        """
        if not (isinstance(bytes_per_neighbor, Integral) and bytes_per_neighbor >= 0):
            raise Error(f"bytes_per_neighbor must be a count of bytes, not {bytes_per_neighbor!r}.")
        _check_direction(direction)
        size = int(bytes_per_neighbor)
        count = recovering(lambda: resizing.partitions_for(self._partitioned, size, direction))
        return self if count == self.npartitions else self._derive(resizing.divided, count)

    def to_networkx(self, *, limit: int = networkx.COLLECTABLE) -> Any:
        """Collect a graph of at most `limit` vertices and edges, with its columns as attributes.

        It is a Graph, a DiGraph or, if it has parallel edges, a MultiDiGraph.
        """
        return recovering(lambda: networkx.to_networkx(self._partitioned, limit))

    @classmethod
    def from_networkx(cls, graph: Any, **options: Any) -> Graph:
        """Take a NetworkX graph's nodes, edges, attributes and direction. Options are `Graph`'s."""
        options = {"directed": graph.is_directed(), **options}
        if not options["directed"] and options.get("duplicates") is None:
            networkx.refuse_parallel_edges(graph)
        return cls(*networkx.frames_of(graph), **options)

    # With these three, NetworkX's functions take this graph and hand it to our backend.

    __networkx_backend__ = "bsp_dask"

    def is_directed(self) -> bool:
        """The same as `directed`, under the name that NetworkX uses."""
        return self.directed

    def is_multigraph(self) -> bool:
        """Whether it has parallel edges."""
        return self.directed and recovering(lambda: statistics.has_repeats(self._partitioned))

    def _derive(self, operation: Callable[..., Partitioned], *arguments: Any) -> Graph:
        parent = self._durable.borrow()

        def recipe(count: int | None) -> Partitioned:
            graph = parent()
            graph = replace(graph, wanted_partitions=count or graph.wanted_partitions)
            return operation(graph, *arguments)

        return Graph._of(recipe, saved=self._saved)

    def __repr__(self) -> str:
        kind = "weighted, " * self.weighted + ("directed" if self.directed else "undirected")
        partitions = counted(self.npartitions, "partition")
        size = f"{self.num_vertices:,} vertices, {self.num_edges:,} {kind} edges"
        return f"<Graph: {size}, {partitions}>"

    def _repr_html_(self) -> str:
        return statistics.as_html(repr(self)[1:-1], *self._schemas, self.description)


def union(*graphs: Graph, duplicates: Duplicates | None = None) -> Graph:
    """One graph with the vertices and edges of all these.

    A vertex that several graphs have gets the columns of all, which must not contradict each other.
    `duplicates` merges the edges of a pair, as in `Graph`.

    Examples
    --------
    >>> logins = Graph(pd.DataFrame({"src": [1], "dst": [1]}), types=("user", "device"))
    >>> payments = Graph(pd.DataFrame({"src": [1], "dst": [1]}), types=("user", "card"))
    >>> list(union(logins, payments).vertices.compute().index)
    ['card:1', 'device:1', 'user:1']
    """
    if not graphs or not all(isinstance(graph, Graph) for graph in graphs):
        raise Error("union takes graphs as its arguments, as in bsp.union(logins, payments).")
    parents = [graph._durable.borrow() for graph in graphs]
    return Graph._of(lambda count: united([get() for get in parents], duplicates, count))


def _check_direction(direction: Direction) -> None:
    if direction not in get_args(Direction):
        raise Error(f"direction must be 'out', 'in' or 'both', not {direction!r}.")
