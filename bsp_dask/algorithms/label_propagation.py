"""Label propagation: each vertex takes the label that most of its neighbours have.

Labels start as the ids. Every edge is a vote at both of its ends, so a repeated or reciprocal edge
counts again. Weights and loops are ignored. Only a vertex whose neighbourhood has changed counts
its votes again, in time linear in its degree.

With `iterations`, all vertices change at once and the smallest label wins a tie, as in CDLP of LDBC
Graphalytics. That takes at most `iterations` + 1 supersteps, but two neighbours may swap labels
for ever.

Without `iterations` the run converges. A vertex keeps its label unless another has more votes, and
breaks ties at random: ties by id could pass a label along a chain, one vertex per round. If a
vertex wants the label that a neighbour is leaving, only the one whose new label has the greater
hash moves. Each round of two supersteps therefore adds an edge whose ends agree, so there are at
most as many rounds as edges. Real graphs need a few dozen.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.algorithms.common.programs import WAKE_UP, unchecked_kernel
from bsp_dask.algorithms.common.results import labels_of
from bsp_dask.arrays import (
    distinct,
    hash_values,
)
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Key,
    Master,
    Program,
    RunOptions,
    checks_options,
    phase,
    require_graph,
    run,
)

LABELS = Ask("community", along="both")


@checks_options
def label_propagation(
    graph: Graph, *, iterations: int | None = None, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Find communities by letting each vertex adopt its neighbours' commonest label.

    Parameters
    ----------
    iterations : int, optional
        Update all vertices at once, exactly this often, rather than until no label changes.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``community``, the id that the label started from, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> graph = Graph(pd.DataFrame({"src": [1, 2, 3, 4, 5, 6], "dst": [2, 3, 1, 5, 6, 4]}))
    >>> label_propagation(graph, iterations=2).compute()["community"].to_dict()
    {1: 1, 2: 1, 3: 1, 4: 4, 5: 4, 6: 4}
    """
    require_graph(graph)
    if iterations is not None:
        check_count("iterations", iterations)
    graph = graph.sized_for(bytes_per_neighbor=32)
    return labels_of(run(graph, LabelPropagation(iterations), **options), "community")


@dataclass(frozen=True)
class LabelPropagation(Program):
    iterations: int | None = None

    # `wish` is the label that a vertex wants next.
    state = {"community": Key, "wish": Key}

    def master(self) -> Master:
        yield Call(self.start)
        if self.iterations is None:
            while not (yield Call(self.choose)).halted:
                yield Call(self.give_way)
            return
        for _ in range(self.iterations):
            if (yield Call(self.adopt)).halted:
                return

    @phase()
    def start(self, v: Batch, _: None) -> None:
        v["community"] = v["wish"] = v.keys

    @phase(asks=LABELS, sends=WAKE_UP)
    def adopt(self, v: Batch, _: np.ndarray) -> None:
        self._move(v, self._vote(v, converging=False))
        v.vote_to_halt()

    @phase(asks=LABELS)
    def choose(self, v: Batch, _: np.ndarray) -> None:
        v["wish"] = self._vote(v, converging=True)
        v.vote_to_halt(where=v["wish"] == v["community"])

    @phase(asks=Ask("community", "wish", along="both"), sends=WAKE_UP)
    def give_way(self, v: Batch, _: None) -> None:
        edges = v.edges("both")
        neighbors, codes = edges.neighbors
        their_label, their_wish = v.ask(neighbors, "community"), v.ask(neighbors, "wish")
        label, wish = v["community"], v["wish"]
        ours = label, wish, hash_values(wish)
        theirs = their_label, their_wish, hash_values(their_wish)
        waiting = _must_wait(edges.offsets, codes, *ours, *theirs)
        self._move(v, np.where(waiting, label, wish))
        v.vote_to_halt(where=~waiting)

    def _vote(self, v: Batch, converging: bool) -> np.ndarray:
        edges = v.edges("both")
        labels, codes = distinct(v["community"], v.ask(edges.keys, "community"))
        own, votes = codes[: len(v)], codes[len(v) :]
        if converging:
            ranks, salts = hash_values(labels), hash_values(v.random())
        else:
            ranks, salts = labels.view(np.uint64), np.zeros(len(v), np.uint64)
        winners, satisfied = _count_votes(
            v.keys, own, edges.offsets, edges.keys, votes, ranks, salts
        )
        return labels[np.where(satisfied & converging, own, winners)]

    def _move(self, v: Batch, labels: np.ndarray) -> None:
        v.send_to_neighbors(True, direction="both", where=labels != v["community"])
        v["community"] = labels


@unchecked_kernel
def _must_wait(
    offsets: np.ndarray,
    ends: np.ndarray,
    label: np.ndarray,
    wish: np.ndarray,
    rank: np.ndarray,
    their_label: np.ndarray,
    their_wish: np.ndarray,
    their_rank: np.ndarray,
) -> np.ndarray:
    """Whether each vertex's move clashes with that of a neighbour of greater rank."""
    waiting = np.zeros(len(label), np.bool_)
    for i in range(len(label)):
        for j in ends[offsets[i] : offsets[i + 1]]:
            clash = wish[i] == their_label[j] or label[i] == their_wish[j]
            if their_wish[j] != their_label[j] and clash and rank[i] < their_rank[j]:
                waiting[i] = True
                break
    return waiting


@unchecked_kernel
def _count_votes(
    keys: np.ndarray,
    own: np.ndarray,
    offsets: np.ndarray,
    voters: np.ndarray,
    votes: np.ndarray,
    ranks: np.ndarray,
    salts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's commonest vote, and whether its own label has as many.

    On a tie, the label with the least `rank ^ salt` wins.
    """
    winners, satisfied = np.empty(len(own), np.uint32), np.empty(len(own), np.bool_)
    tally = np.zeros(len(ranks), np.int64)
    for i in range(len(own)):
        winner, most, salt = own[i], 0, salts[i]
        for j in range(offsets[i], offsets[i + 1]):
            if voters[j] != keys[i]:
                vote = votes[j]
                tally[vote] += 1
                if (tally[vote], ranks[winner] ^ salt) > (most, ranks[vote] ^ salt):
                    winner, most = vote, tally[vote]
        winners[i], satisfied[i] = winner, tally[own[i]] == most
        for j in range(offsets[i], offsets[i + 1]):
            tally[votes[j]] = 0
    return winners, satisfied
