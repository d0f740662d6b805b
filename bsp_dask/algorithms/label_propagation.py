"""Label propagation: each vertex takes the label that most of its neighbours have.

Labels start as the ids. Every edge is a vote at both of its ends, so a repeated or reciprocal edge
counts again. Weights and loops are ignored. Only a vertex whose neighbourhood has changed counts
its votes again, in time linear in its degree.

With `iterations`, all vertices change at once and the smallest label wins a tie, as in CDLP of LDBC
Graphalytics. That takes at most `iterations` + 1 supersteps, but two neighbours may swap labels
for ever.

Without it the run converges. A vertex keeps its label unless another has more votes, and draws lots
among those that tie: by the order of the ids, a hub's label could creep along a row of its
neighbours, one to a round. When one vertex would take the label that a neighbour is leaving, only
one of them moves, the one whose new label has the greater hash. So each round of two supersteps
adds an edge whose ends agree, which bounds the rounds by the edges. Real graphs need a few dozen.
"""

from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np

from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.graph import Graph
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.kernels.ids import distinct
from bsp_dask.kernels.jit import kernel
from bsp_dask.pregel import Ask, Batch, Call, Key, Master, Max, Program, phase, run

NEWS = Max("bool")  # it only wakes its receiver
LABELS = Ask("community", along="both")


def label_propagation(
    graph: Graph, *, iterations: int | None = None, **options: Any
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
    if iterations is not None:
        check_count("iterations", iterations)
    found = run(graph, LabelPropagation(iterations), **options).vertices[["community"]]
    return found.astype(found.index.dtype)


@dataclass(frozen=True)
class LabelPropagation(Program):
    iterations: int | None = None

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

    @phase(asks=LABELS, sends=NEWS)
    def adopt(self, v: Batch, _: np.ndarray) -> None:
        self._move(v, self._vote(v, converging=False))
        v.vote_to_halt()

    @phase(asks=LABELS)
    def choose(self, v: Batch, _: np.ndarray) -> None:
        v["wish"] = self._vote(v, converging=True)
        v.vote_to_halt(where=v["wish"] == v["community"])

    @phase(asks=Ask("community", "wish", along="both"), sends=NEWS)
    def give_way(self, v: Batch, _: None) -> None:
        edges = v.edges("both")
        neighbors, codes = edges.neighbors
        their_label, their_wish = v.ask(neighbors, "community"), v.ask(neighbors, "wish")
        rivals = np.flatnonzero((their_wish != their_label)[codes])
        ours, theirs = edges.owner[rivals], codes[rivals]
        label, wish = v["community"], v["wish"]
        clash = (wish[ours] == their_label[theirs]) | (label[ours] == their_wish[theirs])
        ours, theirs = ours[clash], theirs[clash]
        waiting = np.zeros(len(v), bool)
        waiting[ours[hash_column(wish)[ours] < hash_column(their_wish)[theirs]]] = True
        self._move(v, np.where(waiting, label, wish))
        v.vote_to_halt(where=~waiting)

    def _vote(self, v: Batch, converging: bool) -> np.ndarray:
        edges = v.edges("both")
        labels, codes = distinct(v["community"], v.ask(edges.keys, "community"))
        own, votes = codes[: len(v)], codes[len(v) :]
        if converging:
            ranks, lots = hash_column(labels), hash_column(v.random())
        else:
            ranks, lots = labels.view(np.uint64), np.zeros(len(v), np.uint64)
        winners, content = _count(v.keys, own, edges.offsets, edges.keys, votes, ranks, lots)
        return labels[np.where(content & converging, own, winners)]

    def _move(self, v: Batch, labels: np.ndarray) -> None:
        v.send_to_neighbors(True, direction="both", where=labels != v["community"])
        v["community"] = labels


@kernel
def _count(
    keys: np.ndarray,
    own: np.ndarray,
    offsets: np.ndarray,
    voters: np.ndarray,
    votes: np.ndarray,
    ranks: np.ndarray,
    lots: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's commonest vote, and whether its own label has as many.

    Of those that tie, the least by rank wins, once the vertex's lot has scrambled the ranks.
    """
    winners, content = np.empty(len(own), np.uint32), np.empty(len(own), np.bool_)
    tally = np.zeros(len(ranks), np.int64)
    for i in range(len(own)):
        winner, most, lot = own[i], 0, lots[i]
        for j in range(offsets[i], offsets[i + 1]):
            if voters[j] != keys[i]:
                vote = votes[j]
                tally[vote] += 1
                if (tally[vote], ranks[winner] ^ lot) > (most, ranks[vote] ^ lot):
                    winner, most = vote, tally[vote]
        winners[i], content[i] = winner, tally[own[i]] == most
        for j in range(offsets[i], offsets[i + 1]):
            tally[votes[j]] = 0
    return winners, content
