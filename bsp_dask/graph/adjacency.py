"""One partition's edges, with the join to their destinations worked out in advance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from bsp_dask.errors import Error
from bsp_dask.graph.layout import Layout
from bsp_dask.kernels.columns import Columns, concat, concat_all, section_all, take, take_all
from bsp_dask.kernels.ids import distinct
from bsp_dask.kernels.sorting import CountingSort, order_by, owners, runs
from bsp_dask.runtime import Sized

Duplicates: TypeAlias = Literal["sum", "min", "max"]

MAX_EDGES = 2**31 - 1
_MERGERS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class EdgeList(Sized):
    """Edges on their way to the partition of their source."""

    rows: np.ndarray  # of the sources
    keys: np.ndarray  # of the destinations
    columns: Columns


@dataclass(frozen=True)
class Adjacency(Sized):
    """Edges by source row, then destination, then column values, so input order leaves no trace.

    The distinct destinations, in order, are the slots. Those of peer q are `bounds[q]` to
    `bounds[q + 1]`, and `routes` gives the row that each has there. The same edges are also held
    by slot, for pulling. An undirected graph holds each edge at both of its ends.
    """

    offsets: np.ndarray
    slots: np.ndarray
    columns: Columns
    bounds: np.ndarray
    routes: np.ndarray
    pull_offsets: np.ndarray
    pull_rows: np.ndarray
    pull_weights: np.ndarray | None

    def slot_keys(self, layout: Layout) -> np.ndarray:
        return self.routes + np.repeat(layout.starts[:-1], np.diff(self.bounds))

    def with_columns(self, columns: Columns) -> Adjacency:
        """Parallel edges are put in order again, as a graph rebuilt from a snapshot has them."""
        columns, rows = self.columns | columns, owners(self.offsets)
        if columns and len(repeats := _repeats(rows, self.slots)):
            columns = _order_repeats(rows, self.slots, columns, repeats)
        weights = self.pull_weights
        if columns.get("weight") is not self.columns.get("weight"):
            weights = CountingSort(self.slots, len(self.routes), self.pull_offsets).apply(
                columns["weight"]
            )
        return replace(self, columns=columns, pull_weights=weights)

    def turned(self, layout: Layout, partition: int) -> dict[int, EdgeList]:
        """The edges reversed, by the partition of their new source. It always has its own."""
        rows = take(self.routes, owners(self.pull_offsets))
        keys = self.pull_rows + key_type(layout)(layout.starts[partition])
        columns = self.columns and CountingSort(
            self.slots, len(self.routes), self.pull_offsets
        ).apply_all(self.columns)
        return {
            peer: EdgeList(rows[start:stop], keys[start:stop], section_all(columns, start, stop))
            for peer, start, stop in [(partition, 0, 0), *runs(self.pull_offsets[self.bounds])]
        }


class Conflict(Exception):
    """An undirected pair has several weights. The arguments are its row and two of them."""


def key_type(layout: Layout) -> type[np.integer]:
    return np.uint32 if layout.num_vertices < 2**32 else np.int64


def assemble(
    lists: Mapping[int, EdgeList],
    layout: Layout,
    partition: int,
    duplicates: Duplicates | None = None,
    ordered: bool = False,
) -> Adjacency:
    """Sort edges by two passes of a counting sort, or by one if each row's come `ordered`."""
    if sum(len(edges.rows) for edges in lists.values()) > MAX_EDGES:
        raise Error(f"A partition may hold {MAX_EDGES:,} edges. Ask for more partitions.")
    size = int(layout.starts[partition + 1] - layout.starts[partition])
    keys, slots = distinct(*(edges.keys for edges in lists.values()))
    rows = concat([edges.rows for edges in lists.values()])
    columns = concat_all([edges.columns for edges in lists.values()])

    by_slot = None
    if not ordered:
        sort = CountingSort(slots, len(keys))
        by_slot = sort.offsets
        rows, columns, slots = sort.apply(rows), sort.apply_all(columns), owners(by_slot)
    sort = CountingSort(rows, size)
    offsets, slots, columns = sort.offsets, sort.apply(slots), sort.apply_all(columns)
    rows = owners(offsets)

    simple = duplicates is not None or not layout.directed
    if not ordered and (simple or columns):
        repeats = _repeats(rows, slots)
        if len(repeats) and columns:
            columns = _order_repeats(rows, slots, columns, repeats)
        if len(repeats) and simple:
            kept = np.delete(np.arange(len(rows), dtype=np.uint32), repeats)
            weights = columns.get("weight")
            columns = take_all(columns, kept)
            if weights is not None and duplicates:
                columns["weight"] = _MERGERS[duplicates].reduceat(weights, kept)
            elif weights is not None and len(clash := _clashes(weights, repeats)):
                raise Conflict(rows[clash[0]], weights[clash[0] - 1], weights[clash[0]])
            rows, slots = take(rows, kept), take(slots, kept)
            offsets, by_slot = CountingSort(rows, size).offsets, None

    bounds = np.searchsorted(keys, layout.starts)
    routes = (keys - np.repeat(layout.starts[:-1], np.diff(bounds))).astype(np.uint32)
    sort = CountingSort(slots, len(keys), by_slot)
    weights = sort.apply(columns["weight"]) if "weight" in columns else None
    return Adjacency(
        offsets, slots, columns, bounds, routes, sort.offsets, sort.apply(rows), weights
    )


def _repeats(rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
    return np.flatnonzero((slots[1:] == slots[:-1]) & (rows[1:] == rows[:-1])) + 1


def _order_repeats(
    rows: np.ndarray, slots: np.ndarray, columns: Columns, repeats: np.ndarray
) -> Columns:
    tied, _ = distinct(repeats - 1, repeats)
    order = np.arange(len(rows), dtype=np.uint32)
    order[tied] = tied[order_by(rows[tied], slots[tied], *take_all(columns, tied).values())]
    return take_all(columns, order)


def _clashes(weights: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    this, last = weights[repeats], weights[repeats - 1]
    return repeats[(this != last) & ~(np.isnan(this) & np.isnan(last))]
