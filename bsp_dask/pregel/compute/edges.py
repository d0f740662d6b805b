"""The edges of a batch of vertices, as a vectorised program sees them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.kernels.columns import Column, concat, converted, put, take, to_arrow
from bsp_dask.kernels.ids import distinct, positions_in
from bsp_dask.kernels.sorting import CountingSort, owners
from bsp_dask.pregel.compute.context import ComputeContext
from bsp_dask.pregel.compute.topology import edges_of_rows
from bsp_dask.pregel.model.values import coerce, expose, pick


class Edges:
    """Vertex i of the batch has the edges `offsets[i]` to `offsets[i + 1]`, sorted by other end.

    With the direction "both", a vertex's out-edges come before its in-edges. `edges[name]` reads a
    column. Assigning to it changes out-edges, and in an undirected graph both of their ends.
    """

    def __init__(self, context: ComputeContext, rows: np.ndarray | None, direction: str) -> None:
        self._context, self._topology, self._rows = context, context.topology, rows
        self._offsets: list[np.ndarray] = []
        self._chosen: dict[str, np.ndarray | None] = {}  # positions by side, or None for all
        for side in context.sides(direction):
            offsets = context.topology.edges(side).offsets
            if rows is None:
                offsets, self._chosen[side] = offsets.astype(np.int64), None
            else:
                offsets, self._chosen[side] = edges_of_rows(offsets, rows)
            self._offsets.append(offsets)
        self.offsets = expose(np.sum(self._offsets, axis=0))
        """Where each vertex's edges start, and then their total number."""

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def owner(self) -> np.ndarray:
        """The position in the batch of each edge's own vertex."""
        return expose(converted(owners(self.offsets), np.int64))

    @cached_property
    def keys(self) -> np.ndarray:
        """The key of each edge's other end."""
        layout = self._context.vertices.layout
        return expose(self._by_slot(lambda side: self._topology.edges(side).slot_keys(layout)))

    @cached_property
    def positions(self) -> np.ndarray:
        """The position in the batch of each edge's other end, or -1, as int32."""
        vertices, edges = self._context.vertices, self._topology.edges
        own = vertices.keys_at(self._rows)
        at = {s: positions_in(own, edges(s).slot_keys(vertices.layout)) for s in self._chosen}
        if (
            self._rows is None
            and [*at] == ["out"]
            and (at["out"] == np.arange(len(at["out"]))).all()
        ):
            return expose(edges("out").slots.view(np.int32))  # the slots are the positions
        return expose(self._by_slot(at.__getitem__))

    @cached_property
    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys of the other ends, sorted, and each edge's position among them.

        With it a program asks about each neighbour once, and makes no array with a key per edge.
        """
        (side, chosen), *others = self._chosen.items()
        if others or chosen is not None:
            keys, positions = distinct(self.keys)
        else:
            edges = self._topology.edges(side)
            keys, positions = edges.slot_keys(self._context.vertices.layout), edges.slots
        return expose(keys), expose(positions)

    @cached_property
    def by_neighbor(self) -> tuple[np.ndarray, np.ndarray]:
        """The owners of the edges, in a segment for each key of `neighbors`: offsets and items.

        A loop over these looks up only the batch's own vertices, which stay in the cache.
        """
        (side, chosen), *others = self._chosen.items()
        if others or chosen is not None:
            keys, positions = self.neighbors
            sort = CountingSort(positions, len(keys))
            return expose(sort.offsets), expose(sort.apply(owners(self.offsets)))
        edges = self._topology.edges(side)
        return expose(edges.pull_offsets), expose(edges.pull_rows)

    @cached_property
    def ids(self) -> np.ndarray:
        """The id of each edge's other end."""
        return expose(self._by_slot(self._topology.neighbor_ids))

    def __getitem__(self, name: str) -> Any:
        return expose(self._column(name))

    def arrow(self, name: str) -> pa.Array:
        """A column as an Arrow array, which holds nulls and strings without Python objects."""
        return to_arrow(self._column(name))

    def __setitem__(self, name: str, values: Any) -> None:
        context = self._context
        context.refuse_if_local("change edges")
        if [*self._chosen] != ["out"]:
            raise ProgramError("A vertex can change only its out-edges.")
        if name not in context.plan.edge_columns:
            context.refuse_edge_column(name)
        column = coerce(values, context.plan.edge_columns[name], len(self), f"Edge column {name!r}")
        chosen = self._pick("out", np.arange(len(self._topology.out_edges.slots)))
        context.edge_columns[name] = put(context.edge_column("out", name), chosen, column)

    def _column(self, name: str) -> Column:
        read = self._context.edge_column
        return self._merge([self._pick(side, read(side, name)) for side in self._chosen])

    def _pick(self, side: str, column: Column) -> Column:
        return pick(column, self._chosen[side])

    def _by_slot(self, values: Callable[[str], Column]) -> Column:
        slots = {side: self._pick(side, self._topology.edges(side).slots) for side in self._chosen}
        return self._merge([take(values(side), slots[side]) for side in slots])

    def _merge(self, columns: list[Column]) -> Column:
        return columns[0] if len(columns) == 1 else self._interleaving.apply(concat(columns))

    @cached_property
    def _interleaving(self) -> CountingSort:
        return CountingSort(concat([*map(owners, self._offsets)]), len(self.offsets) - 1)
