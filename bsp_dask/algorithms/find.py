"""Pattern matching: a row for each way to bind a motif's names to vertices and edges.

One superstep applies the conditions on single vertices and edges, and counts what passes. The
master chooses the order of the pattern's vertices by those counts, and the next superstep lists the
edges of each term. The others extend partial matches, in blocks that fit in memory.

If conditions leave few candidates for a vertex, a breadth-first search from those comes first. All
that it does not reach halt, so their edges are never read.

A small graph is sent whole to each partition, and takes three to search. A large one takes about
one for each vertex of the pattern and each block. `common/patterns/` has the parts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.parameters import Direction
from bsp_dask.algorithms.common.patterns import index, search, syntax
from bsp_dask.algorithms.common.patterns.index import HANDLE, ROLES, has_role
from bsp_dask.algorithms.common.patterns.matches import LISTS, RECORD
from bsp_dask.algorithms.common.patterns.plan import Plan, best_order, links_to
from bsp_dask.algorithms.common.patterns.query import Query
from bsp_dask.algorithms.common.patterns.search import Search, Sizes
from bsp_dask.graph import Graph
from bsp_dask.io import Filter
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Group,
    Master,
    Max,
    Program,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

SOURCES = LISTS, RECORD
FEW = 0.01  # of the vertices


@checks_options
def find(
    graph: Graph,
    pattern: str,
    *,
    where: str | Sequence[str] | Sequence[Any] = (),
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Find the matches of a pattern, written in GraphFrames' motif syntax.

    Two names may bind the same vertex or edge. Anonymous parts and parallel edges give a row for
    each way to match, so rows may repeat.

    Parameters
    ----------
    pattern : str
        Terms joined by semicolons, as in ``(a)-[e]->(b); (b)<-[]-(c); !(a)-[]->(c)``.
    where : str or list, optional
        Conditions on the result's columns, as in ``e.weight>=2`` or ``a.id!=c.id``. A value that
        looks like a column is one, so put such text in single quotes.

    Returns
    -------
    dask.dataframe.DataFrame
        A row for each match, in no particular order. It has the columns of the named vertices and
        edges, such as ``a.id``, ``e.src`` and ``e.weight``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 2], "dst": [2, 1, 3]}))
    >>> find(graph, "(a)-[]->(b); (b)-[]->(c)", where="a.id != c.id").compute()
       a.id  b.id  c.id
    0     1     2     3
    """
    require_graph(graph)
    query = Query(graph, syntax.parse(pattern), where)
    graph = graph.sized_for(bytes_per_neighbor=32 + 16 * len(query.pattern.terms))
    program = _program_for(query, graph.num_vertices, graph.num_edges)
    return run(graph, program(pattern, query.where), **options).emitted


def _program_for(query: Query, num_vertices: int, num_edges: int) -> Any:
    """The program's class, whose columns depend on the pattern and on the graph."""
    pattern = query.pattern

    @dataclass(frozen=True)
    class Find(Program):
        # These tell one job's snapshots from another's.
        pattern: str
        where: Filter

        state = index.state_of(query) | search.STATE

        def master(self) -> Master:
            conditioned = any(map(query.has_conditions, pattern.vertices))
            if conditioned and pattern.terms and pattern.is_connected:
                yield from self.keep_neighborhood()
            totals = yield Call(self.assign_roles)
            counts = totals.aggregates
            if not np.all(counts["vertices"]):
                return
            order = best_order(query, counts)
            unlinked = [x for i, x in enumerate(order) if i and not links_to(pattern, x, order[:i])]
            if unlinked:
                yield Call(self.offer, order=order, unlinked=unlinked)
            sizes = _sizes(query, counts, totals.active, num_vertices, num_edges)
            repeats = bool(counts["repeats"])
            yield from search.until_done(
                Call(self.build_lists, order=order, repeats=repeats, sizes=sizes),
                Call(self.extend, order=order, repeats=repeats, sizes=sizes),
                "add conditions with where= (--match-where), or drop the hubs with filter_vertices",
            )

        def keep_neighborhood(self) -> Master:
            counts = (yield Call(self.count_candidates)).aggregates["vertices"]
            if min(counts) > FEW * num_vertices:
                return
            start = pattern.vertices[np.argmin(counts)]
            for number, hop in enumerate(pattern.hops_from(start)):
                direction, *others = {*hop.values()}
                first = None if number else start
                yield Call(self.reach, direction="both" if others else direction, start=first)

        @phase(aggregates=index.aggregates_of(query))
        def count_candidates(self, v: Batch, _: None) -> None:
            counts = [index.candidates(v, query, vertex).sum() for vertex in pattern.vertices]
            v.aggregate(vertices=np.array([counts]))

        @phase(sends=Max("bool"))
        def reach(self, v: Batch, _: Any, direction: Direction, start: str | None) -> None:
            """Wake the neighbours. In the first hop, only the candidates for `start` stay awake."""
            kept = index.candidates(v, query, start) if start else np.ones(len(v), bool)
            v.send_to_neighbors(True, direction=direction, where=kept)
            v.vote_to_halt(~kept)

        @phase(aggregates=index.aggregates_of(query))
        def assign_roles(self, v: Batch, _: Any) -> None:
            index.assign_roles(v, query)

        @phase(sends=Group(handle="int64", vertex="int64"))
        def offer(self, v: Batch, _: None, order: list[str], unlinked: list[str]) -> None:
            for vertex in unlinked:
                index.offer(v, query, vertex, order[: order.index(vertex)])

        @phase(asks=Ask(HANDLE, ROLES, along="both"), aggregates=search.AGGREGATES)
        def build_lists(
            self, v: Batch, offers: Any, order: list[str], repeats: bool, sizes: list[int]
        ) -> None:
            index.build_lists(v, query, order, offers)
            running = Search(v, SOURCES, Sizes(*sizes))
            roots = v[HANDLE][has_role(query, v[ROLES], order[0])]
            running.start(Plan(query, order, repeats, running.emit).step_at, roots)

        @phase(
            asks=search.asks(*SOURCES),
            aggregates=search.AGGREGATES,
            emits={name: column.field for name, column in query.columns.items()},
        )
        def extend(
            self, v: Batch, _: None, order: list[str], repeats: bool, sizes: list[int]
        ) -> None:
            running = Search(v, SOURCES, Sizes(*sizes))
            running.advance(Plan(query, order, repeats, running.emit).step_at)

    return Find


def _sizes(
    query: Query, counts: Mapping[str, Any], counted: int, num_vertices: int, num_edges: int
) -> list[int]:
    """The fields of `Sizes`, from the mean bytes of the `counted` vertices and of their edges."""
    vertices, terms = len(query.pattern.vertices), query.pattern.terms
    record = 8 + counts["vertex_bytes"] // counted
    values = counts["edge_bytes"] // max(counts["out_edges"], 1) * sum(map(query.has_values, terms))
    edge = 8 * max(len(terms), 1) + values
    match = (vertices + 2 * len(terms)) * record + edge
    graph = num_vertices * (record + edge) + num_edges * edge * (1 if query.directed else 2)
    return [vertices + 1, match, edge, graph]
