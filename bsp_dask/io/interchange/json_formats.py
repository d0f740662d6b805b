"""Node-link JSON through NetworkX, and JSON Lines through Arrow."""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.compare import EXACT_FLOATS
from bsp_dask.io.interchange.contents import KEY, Contents, Record, columns_of, of_graph
from bsp_dask.io.interchange.document import decode


def node_link(data: bytes, encoding: str | None) -> Contents:
    import networkx as nx

    document = json.loads(decode(data, encoding))
    lists = [name for name in ("edges", "links") if name in document]
    if len(lists) != 1 or "nodes" not in document:
        raise Error("its top level needs 'nodes', and either 'edges' or 'links'. Save it so.")
    directed = document.get("directed")
    if directed not in (True, False, None):
        raise Error(f"'directed' is {directed!r}. Make it true or false.")
    # A directed multigraph without keys keeps every edge as it is listed.
    edges = document[lists[0]]
    for edge in edges:
        if "key" in edge:
            edge[KEY] = edge.pop("key")
    _mark_unknown_weights(edges)
    graph = nx.node_link_graph({"nodes": document["nodes"], "edges": edges}, directed=True)
    directions = set() if directed is None else {bool(directed)}
    return of_graph(graph, len(document["nodes"]), directions, "value")


def _mark_unknown_weights(edges: list[dict[str, Any]]) -> None:
    """A weight that is null becomes NaN, since one that is left out counts as 1."""
    names = {name for edge in edges for name in edge if name.strip().lower() == "weight"}
    if not names and {type(edge.get("value")) for edge in edges} & {int, float}:
        names = {"value"}
    for edge in edges:
        edge.update({name: float("nan") for name in names if edge.get(name, 1) is None})


def json_lines(data: bytes, encoding: str | None) -> Contents:
    """Arrow refuses a field of mixed types and alters some values. Then `json` reads the file."""
    text = decode(data, encoding)
    with suppress(pa.ArrowException):
        options = pyarrow.json.ReadOptions(use_threads=False)
        table = pyarrow.json.read_json(pa.BufferReader(text.encode()), options)
        if not any(map(_may_be_altered, table.columns)):
            return Contents(table)
    records = [_record(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    return Contents(pa.table(columns_of(records, {})))


def _may_be_altered(column: pa.ChunkedArray) -> bool:
    """Arrow turns text that looks like a date into a timestamp, and huge integers into floats."""
    if pa.types.is_floating(column.type):
        return bool(pc.any(pc.greater_equal(pc.abs(column), float(EXACT_FLOATS))).as_py())
    return pa.types.is_timestamp(column.type)


def _record(n: int, line: str) -> Record:
    with suppress(json.JSONDecodeError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise Error(f"line {n} is no JSON object: {line[:80]!r}. Mend or remove the line.")
