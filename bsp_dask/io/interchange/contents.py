"""What a reader found in a file, as Arrow tables."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from bsp_dask.errors import Error

ENDS = ("source", "target")
KEY = "key__"  # stands in for an attribute called key, which NetworkX takes for its own
Record = Mapping[str, Any]


@dataclass(frozen=True)
class Contents:
    rows: pa.Table  # of a graph, the edges, which begin with `ENDS`
    vertices: pa.Table | None = None  # only a graph has them
    directions: frozenset[bool] = frozenset()  # whether edges are directed; both if it is mixed
    weight: str | None = None  # the format's own name for weights


def of_graph(graph: Any, listed: int, directions: set[bool], weight: str | None = None) -> Contents:
    """The contents of a NetworkX multigraph, read from a file that lists this many vertices."""
    if len(graph) != listed:
        raise Error(
            f"it lists {listed:,} vertices, but has {len(graph):,} different ids. List each vertex "
            "once, including all ends of edges."
        )
    edges = _with_attributes(ENDS, list(graph.edges(data=True)), graph.graph.get("edge_default"))
    nodes = _with_attributes(["id"], list(graph.nodes(data=True)), graph.graph.get("node_default"))
    return Contents(edges, nodes, frozenset(directions), weight)


def columns_of(records: Sequence[Record], defaults: Record) -> dict[str, pa.Array]:
    names = dict.fromkeys(name for record in (*records, defaults) for name in record)
    return {
        name: _column([record.get(name, defaults.get(name)) for record in records])
        for name in names
    }


def _with_attributes(
    ids: Sequence[str], rows: Sequence[tuple[Any, ...]], defaults: Record | None
) -> pa.Table:
    columns = {name: _column([row[n] for row in rows]) for n, name in enumerate(ids)}
    attributes = columns_of([row[-1] for row in rows], defaults or {})
    for name, column in attributes.items():
        free = "key" if name == KEY else name
        while free in columns or (free != name and free in attributes):
            free += "_"
        columns[free] = column
    return pa.table(columns)


def _column(values: Sequence[Any]) -> pa.Array:
    """Values that are nested, or that share no type, become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({bool}, {int}, {float}, {int, float}):
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.array(values)
    text = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pa.array(text, pa.string())
