"""Clusters with at most one record from each source, built from the strongest links first.

The result is that of the sequential greedy method. It takes the links by falling weight, then by
their smaller id, then by their larger id. A link merges two clusters unless both hold a record of
one source. Direction is ignored. Weights may be negative or infinite, but not missing.

If the graph is small, one task does just that. Otherwise the connected components are found first,
in O(log n) supersteps, because links of different components do not affect each other. Each
component is given to one of a few vertices, its host, and there are as many hosts as partitions.

In a round, every host gets its strongest remaining links, about as many as fit in a task, and runs
the greedy method on them. Samples of the links tell where to cut. So the number of rounds, of 10
supersteps each, is the number of links of the busiest hosts over the number that fit in a task. It
does not depend on the shape of a component or on the order of its weights.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.algorithms.common.programs import (
    WAKE_UP,
    empty_lists,
    is_link,
    known_weights,
    unchecked_kernel,
)
from bsp_dask.algorithms.common.results import labels_of
from bsp_dask.algorithms.common.union_find import root_of
from bsp_dask.algorithms.connected_components import ConnectedComponents
from bsp_dask.arrays import distinct, hash_values, offsets_of, owners, pack, take, unpack
from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Ask,
    Batch,
    Call,
    Group,
    Groups,
    Key,
    List,
    Master,
    Min,
    RunOptions,
    Sum,
    checks_options,
    phase,
    require_graph,
    run,
)

LINK_BYTES = 600  # a host plans for this much for each link, since it may get thrice its share
FEW_SOURCES = 8  # comparing these again is cheaper than remembering a refusal

# Links are taken in the order of these fields. `cost` is the negated weight, and `src` < `dst`.
RANK = {"cost": "float64", "src": "int64", "dst": "int64"}
Links = dict[str, np.ndarray]


@checks_options
def best_link_clusters(graph: Graph, *, unique: str, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """Cluster by the strongest links first, with at most one record of each source in a cluster.

    Weights are strengths. Of two equal links, the one with the smaller ids comes first.

    Parameters
    ----------
    unique : str
        The vertex column that gives a record's source, such as ``type`` for typed ids. A record
        with a null there can join any cluster.

    Returns
    -------
    dask.dataframe.DataFrame
        The column ``component``, which is the smallest id in the cluster, indexed by ``id``.

    Examples
    --------
    >>> import pandas as pd
    >>> links = pd.DataFrame({"src": [1, 2], "dst": [7, 7], "weight": [0.8, 0.9]})
    >>> graph = Graph(links, types=("crm", "shop"))
    >>> best_link_clusters(graph, unique="type").compute()["component"].to_dict()
    {'crm:1': 'crm:1', 'crm:2': 'crm:2', 'shop:7': 'crm:2'}
    """
    require_graph(graph)
    vertices = graph.vertices
    if not isinstance(unique, str) or unique not in vertices.columns:
        raise Error(
            f"unique must name a vertex column, but is {unique!r}; the vertices have "
            f"{[*vertices.columns]}. Load the graph with typed ids and use 'type', or add the "
            "column with vertices= (--vertices) or with_columns."
        )
    graph = graph.with_columns(vertices[unique].rename("source"))
    graph = graph.sized_for(bytes_per_neighbor=160, direction="out")
    return labels_of(run(graph, BestLinkClusters(), **options), "component")


@dataclass(frozen=True)
class BestLinkClusters(ConnectedComponents):
    """It reads the vertex column `source`. Once hosts are chosen, `component` is the cluster."""

    revision = 1
    state = ConnectedComponents.state | {
        "host": Key,
        # The links that no round has taken yet: the other end, and the cost.
        "ends": List(Key),
        "costs": List("float64"),
        # Whether this round has a link of the cluster that this vertex names.
        "touched": "bool",
        # A host's work: the two clusters of each link in turn, and their records with a source.
        "pairs": List(Key),
        "members": List(Key),
    }

    def master(self) -> Master:
        totals = yield Call(self.collect)
        if totals.small:
            yield Call(self.merge_all)
            return
        # These are read from the history, so a run that resumes elsewhere makes the same calls.
        hosts, fit, left = (totals.aggregates[name] for name in ("hosts", "fit", "left"))
        yield from super().master()
        yield Call(self.choose_hosts, hosts=hosts)
        while left:
            yield Call(self.sample, share=fit / left)
            yield Call(self.cut, fit=fit)
            left = (yield Call(self.send_links)).aggregates["left"]
            yield Call(self.sort_links)
            yield Call(self.mark)
            yield Call(self.send_members)
            yield Call(self.list_members)
            yield Call(self.merge)
            yield Call(self.adopt)
            yield Call(self.follow)

    @phase(aggregates={"hosts": Sum("int64"), "fit": Min("int64"), "left": Sum("int64")})
    def collect(self, v: Batch, _: None) -> None:
        if not isinstance(v["source"], np.ndarray):
            raise Error(
                "The column that unique names holds lists or records. Give each record one source, "
                "such as a string or a number."
            )
        edges = v.edges()
        wanted = is_link(v, edges)
        v["ends"] = pack(edges.offsets, edges.keys, where=wanted)
        v["costs"] = pack(edges.offsets, 0.0 - known_weights(v, edges), where=wanted)
        v.aggregate(hosts=[1], fit=max(1, v.memory // LINK_BYTES), left=wanted)

    @phase(serial=True)
    def merge_all(self, v: Batch, _: None) -> None:
        """No vertex halts, so a key is a position in the batch."""
        links = _links(v)[1]
        order, sources = _in_order(links), pd.factorize(v["source"])[0]
        pairs = np.column_stack([links["src"][order], links["dst"][order]]).astype(np.uint32)
        v["component"] = _greedy(pairs, v.keys, sources, len(v))
        v["ends"] = v["costs"] = empty_lists(v)

    @phase()
    def choose_hosts(self, v: Batch, _: None, hosts: int) -> None:
        number = (hash_values(v["component"]) % np.uint64(hosts)).astype(np.int64)
        v["host"] = (2 * number + 1) * v.num_vertices // (2 * hosts)
        v["component"] = v.keys

    @phase(sends=Group(**RANK, count="int64"))
    def sample(self, v: Batch, _: None, share: float) -> None:
        """Send each host every so many of its links. All batches' strides add up to what fits."""
        rows, links = _links(v)
        stride = max(1, int(share * len(rows)))
        if stride >= len(rows):
            return
        hosts = take(v["host"], rows)
        order = _in_order(links, hosts)[stride - 1 :: stride]
        sampled = {name: column[order] for name, column in links.items()}
        v.send(**sampled, count=stride, keys=hosts[order], sender=rows[order])

    @phase(aggregates={"last": Min(**RANK)})
    def cut(self, v: Batch, samples: Groups, fit: int) -> None:
        """Find the first link at which some host has as many as fit."""
        order = _in_order(samples, samples.owner)
        before = offsets_of(samples["count"][order])
        beyond = order[before[1:] - before[samples.offsets[samples.owner]] >= fit]
        v.aggregate(last={name: samples[name][beyond] for name in RANK})

    @phase(
        sends=Group(**RANK, near=Key, far=Key),
        asks=Ask("component", at="ends"),
        aggregates={"left": Sum("int64")},
    )
    def send_links(self, v: Batch, _: None) -> None:
        (offsets, ends), (rows, links) = unpack(v["ends"]), _links(v)
        near, far = take(v["component"], rows), v.ask(ends, "component")
        later = np.zeros(len(rows), bool)
        for name, last in reversed(v.aggregates["last"].items()):
            later = np.where(links[name] == last, later, links[name] > last)
        now, left = (near != far) & ~later, (near != far) & later
        v.send(**links, near=near, far=far, keys=take(v["host"], rows), sender=rows, where=now)
        v["ends"], v["costs"] = pack(offsets, ends, left), pack(offsets, links["cost"], left)
        v.aggregate(left=left)

    @phase(sends=WAKE_UP)
    def sort_links(self, v: Batch, links: Groups) -> None:
        order = _in_order(links, links.owner)
        pairs = np.column_stack([links["near"][order], links["far"][order]]).ravel()
        v["pairs"] = pack(2 * links.offsets, pairs)
        v.send(True, keys=pairs)

    @phase()
    def mark(self, v: Batch, _: np.ndarray) -> None:
        v["touched"] = v.received

    @phase(sends=Group(Key), asks=Ask("touched", at="component"))
    def send_members(self, v: Batch, _: None) -> None:
        needed = v.ask(v["component"], "touched") & pd.notna(v["source"])
        v.send(v.keys, keys=v["host"], where=needed)

    @phase()
    def list_members(self, v: Batch, members: Groups) -> None:
        v["members"] = pack(members.offsets, members.values)

    @phase(sends=Min(Key), asks=Ask("component", "source", at="members"))
    def merge(self, v: Batch, _: None) -> None:
        pairs, members = unpack(v["pairs"])[1], unpack(v["members"])[1]
        clusters, codes = distinct(pairs, v.ask(members, "component"))
        pairs, holders = codes[: len(pairs)].reshape(-1, 2), codes[len(pairs) :]
        sources = pd.factorize(v.ask(members, "source"))[0]
        merged = take(clusters, _greedy(pairs, holders, sources, len(clusters)))
        v.send(merged, keys=clusters, where=merged != clusters)
        v["pairs"] = v["members"] = empty_lists(v)

    @phase()
    def adopt(self, v: Batch, merged: np.ndarray) -> None:
        v["component"] = np.minimum(v["component"], merged)

    @phase(asks=Ask("component", at="component"))
    def follow(self, v: Batch, _: None) -> None:
        v["component"] = v.ask(v["component"], "component")


def _links(v: Batch) -> tuple[np.ndarray, Links]:
    """The batch's remaining links, after the position of the vertex that holds each."""
    offsets, ends = unpack(v["ends"])
    rows = owners(offsets)
    own, costs = take(v.keys, rows), unpack(v["costs"])[1]
    return rows, {"cost": costs, "src": np.minimum(own, ends), "dst": np.maximum(own, ends)}


def _in_order(links: Links | Groups, *hosts: np.ndarray) -> np.ndarray:
    """The order in which to take the links, host by host if those are given."""
    return np.lexsort([*(links[name] for name in reversed(RANK)), *hosts])


@unchecked_kernel
def _greedy(pairs: np.ndarray, holders: np.ndarray, sources: np.ndarray, count: int) -> np.ndarray:
    """Merge each pair of `count` clusters in turn, and give the least one that each ends up with.

    Cluster `holders[i]` starts with a record of the source `sources[i]`, unless that is -1. A merge
    looks up and moves the records of the smaller cluster, so a record moves O(log n) times.
    """
    parent, size = np.arange(count, dtype=np.uint32), np.zeros(count, np.int64)
    first, following = np.full(count, -1), np.full(len(holders), -1)  # lists of clusters' records
    held, refused = {-1}, {-1}  # pairs as one number: source and cluster, and two clusters
    for i, holder in enumerate(holders):
        if sources[i] >= 0:
            following[i], first[holder] = first[holder], i
            size[holder] += 1
            held.add(sources[i] * count + holder)

    for one, other in pairs:
        a, b = root_of(parent, one), root_of(parent, other)
        small, large = (a, b) if size[a] <= size[b] else (b, a)
        if small == large or (size[small] > FEW_SOURCES and small * count + large in refused):
            continue
        record = first[small]
        while record >= 0 and sources[record] * count + large not in held:
            record = following[record]
        if record >= 0:
            if size[small] > FEW_SOURCES:
                refused.add(small * count + large)
            continue
        while first[small] >= 0:
            moved = first[small]
            first[small], following[moved], first[large] = following[moved], first[large], moved
            held.discard(sources[moved] * count + small)
            held.add(sources[moved] * count + large)
        parent[small] = large
        size[large] += size[small]

    least = np.full(count, count)
    for cluster in range(count):
        parent[cluster] = root = root_of(parent, np.uint32(cluster))
        least[root] = min(least[root], cluster)
    return least[parent]
