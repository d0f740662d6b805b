"""Label changes: the entities that merged, split, appeared and went between two clusterings.

Entities are compared by their members. An old entity split if its members are now in several
entities, and a current one merged if its members were in several. Members that only one side has
count only for an entity that has no others.

The smallest member of each old entity counts where the members went, and passes each count on to
the smallest member of that current entity. It takes 11 supersteps.
"""

from dataclasses import dataclass
from typing import Unpack

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bsp_dask.algorithms.common.grouping import (
    BYTES_PER_VERTEX,
    ComparesClusters,
    integers,
    overlaps,
)
from bsp_dask.algorithms.common.labels import Labels, LabelTable, before_and_after, require_entities
from bsp_dask.graph import union
from bsp_dask.pregel import (
    Batch,
    Call,
    Group,
    Groups,
    Master,
    RunOptions,
    checks_options,
    phase,
    run,
)

_ROW = {"before": "int64", "after": "int64", "change": "string", "size": "int64"}


@checks_options
def label_changes(previous: Labels, current: Labels, **options: Unpack[RunOptions]) -> dd.DataFrame:
    """List the entities that merged, split, appeared and went.

    Parameters
    ----------
    previous, current : DataFrame or path
        Two results of stable_labels.

    Returns
    -------
    dask.dataframe.DataFrame
        Rows in no particular order. ``size`` members of the entity ``before`` are now in ``after``.
        ``change`` is "merged", "split", "appeared", "went" or "renamed". A pair that is part of
        both a split and a merge has a row for each.

    Examples
    --------
    >>> changes = label_changes(pd.Series({"a": 1, "b": 2}), pd.Series({"a": 1, "b": 1, "c": 3}))
    >>> changes.compute().sort_values("before").values.tolist()
    [[1, 1, 'merged', 1], [2, 1, 'merged', 1], [<NA>, 3, 'appeared', 1]]
    """
    storage = options.get("storage_options")
    before, after = before_and_after(
        LabelTable(previous, "previous", ["entity"], storage),
        LabelTable(current, "current", ["entity"], storage),
    )
    require_entities(before.vertices["before"], "previous")
    require_entities(after.vertices["after"], "current")
    graph = union(before, after).sized_for(bytes_per_neighbor=BYTES_PER_VERTEX)
    rows = run(graph, LabelChanges(), **options).emitted
    return rows.assign(
        before=rows["before"].astype("Int64").mask(rows["change"] == "appeared"),
        after=rows["after"].astype("Int64").mask(rows["change"] == "went"),
    )


@dataclass(frozen=True)
class LabelChanges(ComparesClusters):
    def master(self) -> Master:
        yield from self.compare()
        yield Call(self.look_ahead)
        yield Call(self.look_back)

    # `parts` is the number of entities that have members of `before`, or 0 for new members.
    @phase(sends=Group(before="int64", size="int64", parts="int64"), emits=_ROW)
    def look_ahead(self, v: Batch, counts: Groups) -> None:
        pairs = overlaps(v, counts)
        old, new, size, before = pairs[["old", "new", "size", "before"]].to_numpy().T
        parts = pd.Series((old >= 0) & (new >= 0)).groupby(old).transform("sum").to_numpy(np.int64)
        v.emit(before=before, after=0, change="went", size=size, where=(old >= 0) & (parts == 0))
        sender = np.zeros_like(new)
        v.send(before=before, size=size, parts=parts, keys=new, sender=sender, where=new >= 0)

    @phase(emits=_ROW)
    def look_back(self, v: Batch, shares: Groups) -> None:
        owner, parts = shares.owner, shares["parts"]
        before, after = shares["before"], integers(v, "after")[owner]
        origins = np.bincount(owner[parts > 0], minlength=len(v))[owner]
        changes = {
            "merged": (parts > 0) & (origins > 1),
            "split": parts > 1,
            "appeared": origins == 0,
            "renamed": (parts == 1) & (origins == 1) & (before != after),
        }
        for change, where in changes.items():
            v.emit(before=before, after=after, change=change, size=shares["size"], where=where)
        v["old"], v["new"] = -1, -1
