"""Stable labels: entity numbers that last from one clustering to the next.

Each old entity picks the cluster that holds most of its remaining members, and on a tie the one
with the smallest id. Of the entities that pick a cluster, the one with most members there gives it
its number, and on a tie the smallest number does. The others are retired. The clusters that nobody
picks draw numbers from a counter, in the order of their smallest ids.

Drawing in order is a prefix sum. The vertices form blocks of about √n keys: each block's first
vertex collects those that need a number, and the graph's first vertex gives each block its range.
The whole takes 16 supersteps.
"""

import math
from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.algorithms.common.grouping import BYTES_PER_VERTEX, ComparesClusters, overlaps
from bsp_dask.algorithms.common.labels import (
    COUNTER,
    Labels,
    LabelTable,
    before_and_after,
    require_entities,
)
from bsp_dask.algorithms.common.programs import empty_lists
from bsp_dask.arrays import owners, pack, unpack
from bsp_dask.errors import Error
from bsp_dask.graph import Graph, union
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
    run,
)

_NOTHING = pd.DataFrame(columns=["id", "entity", COUNTER], dtype="int64")


@checks_options
def stable_labels(
    labels: Labels, previous: Labels | None = None, **options: Unpack[RunOptions]
) -> dd.DataFrame:
    """Number the clusters so that each keeps its number from one run to the next.

    Parameters
    ----------
    labels : DataFrame, Series or path
        A label for each id, such as the result of connected_components.
    previous : DataFrame or path, optional
        The last result of this function.

    Returns
    -------
    dask.dataframe.DataFrame
        For each id of `labels`, its ``entity`` and the counter ``next_entity``, which is above
        every number given so far. If `labels` is empty, one row with a null entity keeps the
        counter.

    Examples
    --------
    >>> monday = stable_labels(pd.Series({"ann": "x", "bob": "y", "rob": "y"}))
    >>> tuesday = stable_labels(pd.Series({"al": 0, "bob": 1, "rob": 1}), monday)
    >>> tuesday.compute()["entity"].to_dict()
    {'al': 3, 'bob': 2, 'rob': 2}
    """
    storage = options.get("storage_options")
    current = LabelTable(labels, "labels", (), storage)
    table = LabelTable(_NOTHING if previous is None else previous, "previous", ["entity"], storage)
    if not table.has_counter:
        raise Error(
            f"previous lacks the column {COUNTER!r}, so a retired number could be given again. "
            "Pass the whole result of stable_labels. For numbers from another system, add that "
            "column, with a number above all that the system has ever given."
        )
    before, after = before_and_after(table, current, counter=True)
    require_entities(before.vertices["before"], "previous")
    counter = _counter_of(before, after.num_vertices)

    graph = union(before, after).sized_for(bytes_per_neighbor=BYTES_PER_VERTEX)
    last = run(graph, StableLabels(counter), **options)
    rows = last.vertices
    if after.num_vertices or not before.num_vertices:
        rows = rows[rows["labelled"]][["entity"]]
    else:
        rows = rows[["entity"]].head(1, compute=False).astype("Int64")
        rows = rows.mask(rows.notnull())
    return rows.assign(**{COUNTER: counter + int(last.aggregates["drawn"])})


def _counter_of(previous: Graph, most_needed: int) -> int:
    if not previous.num_vertices:
        return 1
    rows = previous.vertices
    if pd.api.types.is_integer_dtype(rows[COUNTER].dtype):
        counter, entity = dd.compute(rows[COUNTER].max(), rows["before"].max())
        fits = pd.notna(counter) and int(counter) + most_needed < 2**63
        if fits and (pd.isna(entity) or entity < counter):
            return int(counter)
    raise Error(
        f"Column {COUNTER!r} of previous must be an int64 above every entity that was ever given, "
        "with room for new ones. Pass the result of stable_labels unchanged."
    )


@dataclass(frozen=True)
class StableLabels(ComparesClusters):
    counter: int
    # `waiting` are the clusters of a block that need a new number.
    state = {**ComparesClusters.state, "entity": 0, "labelled": False, "waiting": List(Key)}

    def master(self) -> Master:
        yield from self.compare()
        for step in (self.pick, self.inherit, self.collect, self.allot, self.draw, self.accept):
            yield Call(step)
        yield Call(self.tell_members)

    @phase(sends=Min(fewer="int64", entity="int64"))
    def pick(self, v: Batch, counts: Groups) -> None:
        pairs = overlaps(v, counts)
        pairs = pairs[(pairs["old"] >= 0) & (pairs["new"] >= 0)]
        best = pairs.sort_values(["size", "new"], ascending=[False, True]).drop_duplicates("old")
        size, entity, cluster = best[["size", "before", "new"]].to_numpy().T
        v.send(fewer=-size, entity=entity, keys=cluster)

    @phase(sends=Group(Key))
    def inherit(self, v: Batch, best: dict[str, np.ndarray]) -> None:
        v["entity"] = np.where(v.received, best["entity"], 0)
        block_starts = v.keys - v.keys % math.isqrt(v.num_vertices)
        v.send(v.keys, keys=block_starts, where=(v["new"] == v.keys) & ~v.received)

    @phase(sends=Group(block=Key, size="int64"), aggregates={"drawn": Sum("int64", sticky=True)})
    def collect(self, v: Batch, clusters: Groups) -> None:
        v["waiting"] = pack(clusters.offsets, clusters.values)
        v.send(block=v.keys, size=clusters.counts, keys=0, where=v.received)
        v.aggregate(drawn=clusters.counts)

    @phase(sends=Min("int64"))
    def allot(self, v: Batch, blocks: Groups) -> None:
        v.send(self.counter + np.cumsum(blocks["size"]) - blocks["size"], keys=blocks["block"])

    @phase(sends=Min("int64"))
    def draw(self, v: Batch, start: np.ndarray) -> None:
        offsets, clusters = unpack(v["waiting"])
        block = owners(offsets)
        v.send(start[block] + (np.arange(len(clusters)) - offsets[block]), keys=clusters)
        v["waiting"] = empty_lists(v)

    @phase()
    def accept(self, v: Batch, number: np.ndarray) -> None:
        v["entity"] = np.where(v.received, number, v["entity"])

    @phase(asks=Ask("entity", at="new"))
    def tell_members(self, v: Batch, _: None) -> None:
        labelled, entity = v["new"] >= 0, v["entity"].copy()
        entity[labelled] = v.ask(v["new"][labelled], "entity")
        v["entity"], v["labelled"], v["old"], v["new"] = entity, labelled, -1, -1
