"""A maximal matching of a bipartite graph, as in the Pregel paper (Malewicz and others, 2010).

No vertex has two partners, and no edge joins two vertices without one. Such a matching is at least
half as large as the largest. Weights and repeats are ignored. An edge within a side is an error.

A round has four supersteps. Free vertices on the left request their free neighbours; each of those
grants one request, at random; each left vertex accepts one grant, at random; and the right vertex
records it. A round removes three quarters of the open edges on average (Anderson, Owicki, Saxe and
Thacker, 1993), so O(log n) rounds are expected.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.arrays import (
    combine_hashes,
    hash_values,
    owners,
    pack,
    take,
    unpack,
)
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    Master,
    Max,
    Min,
    Program,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

LOTTERY = Min(ticket="int64", key=Key)


@checks_options
def bipartite_matching(
    graph: Graph, *, side: str | None = None, seed: int = 0, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Pair vertices of one side with neighbours on the other, until no more pairs can be added.

    Parameters
    ----------
    side : str, optional
        A vertex column with one value for each side. By default edges lead from one to the other.
    seed : int
        Decides among the possible matchings. One seed gives one result.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``partner``, which is null for a vertex without one, indexed by ``id``.

    Examples
    --------
    >>> graph = Graph(pd.DataFrame({"src": ["ann", "bo"], "dst": ["cook", "drive"]}))
    >>> bipartite_matching(graph).compute()["partner"].to_dict()
    {'ann': 'cook', 'bo': 'drive', 'cook': 'ann', 'drive': 'bo'}
    """
    require_graph(graph)
    if side is None and not graph.directed:
        raise Error(
            "An undirected graph does not tell its sides apart. Name a vertex column that does "
            "with side= (--side), or read the graph as directed, from one side to the other."
        )
    if side is not None and side not in (columns := [*graph.vertices.columns]):
        raise Error(f"side={side!r} names no vertex column; the columns are {columns}.")
    if side in BipartiteMatching.state:
        raise Error(f"The matching writes a column {side!r} of its own. Rename that of the sides.")
    graph = graph.sized_for(bytes_per_neighbor=16)
    return run(graph, BipartiteMatching(side, seed), **options).select("partner")


@dataclass(frozen=True)
class BipartiteMatching(Program):
    side: str | None = None
    seed: int = 0

    # Sides can be values of any type, so they are compared by hash. The smaller hash is the left.
    state = {"partner": Key, "side_hash": 0}

    def master(self) -> Master:
        sides = (yield Call(self.start)).aggregates
        yield Call(self.check, **sides)
        while (yield Call(self.request)).messages:
            yield Call(self.grant)
            yield Call(self.accept)
            yield Call(self.record)

    @phase(aggregates={"left": Min("int64"), "right": Max("int64")})
    def start(self, v: Batch, _: None) -> None:
        sides = v.degree("out") > 0 if self.side is None else v[self.side]
        self._refuse(v.ids[pd.isna(sides)], "has no side")
        v["side_hash"] = hash_values(sides).view(np.int64)
        v.aggregate(left=v["side_hash"], right=v["side_hash"])

    @phase(asks=Ask("side_hash", along="out"))
    def check(self, v: Batch, _: None, left: int, right: int) -> None:
        side, edges = v["side_hash"], v.edges()
        if ((side != left) & (side != right)).any():
            raise Error(f"Column {self.side!r} has more than two values. Give one for each side.")
        within = take(side, owners(edges.offsets)) == v.ask(edges.keys, "side_hash")
        self._refuse(v.ids[edges.owner[within]], "has an edge to a vertex of its own side")
        v.vote_to_halt(where=side != left)

    @phase(asks=Ask("partner", along="both"), sends=LOTTERY)
    def request(self, v: Batch, _: None) -> None:
        edges = v.edges("both")
        free = v.ask(edges.keys, "partner") < 0
        offsets, keys = unpack(pack(edges.offsets, edges.keys, where=free))
        senders = owners(offsets)
        # The lowest ticket wins. With one ticket per sender, all its neighbours would choose alike.
        tickets = combine_hashes(take(hash_values(v.random()), senders), keys).view(np.int64)
        v.send(ticket=tickets, key=take(v.keys, senders), keys=keys)
        v.vote_to_halt(where=np.diff(offsets) == 0)

    @phase(sends=LOTTERY)
    def grant(self, v: Batch, request: dict[str, np.ndarray]) -> None:
        tickets = hash_values(v.random()).view(np.int64)
        v.send(ticket=tickets, key=v.keys, keys=request["key"], where=v.received)
        v.vote_to_halt(where=v.received)

    @phase(sends=Max(Key))
    def accept(self, v: Batch, grant: dict[str, np.ndarray]) -> None:
        v["partner"] = np.where(v.received, grant["key"], -1)
        v.send(v.keys, keys=v["partner"], where=v.received)
        v.vote_to_halt(where=v.received)

    @phase()
    def record(self, v: Batch, acceptance: np.ndarray) -> None:
        v["partner"] = acceptance
        v.vote_to_halt(where=v.received)

    def _refuse(self, ids: np.ndarray, fault: str) -> None:
        if not len(ids):
            return
        remedy = (
            f"Column {self.side!r} must give every vertex one of two sides, and edges must cross."
            if self.side
            else "Lead every edge from one side to the other, or name a column with side= (--side)."
        )
        raise Error(f"Vertex {ids[:1].tolist()[0]!r} {fault}. {remedy}")
