"""GraphML and GEXF, through NetworkX.

NetworkX stops at any attribute that does not fit its type, and at mixed directions. So it gets
a tree in which all edges are directed and all attributes are text, and the types are applied after.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import Element, fromstring
from xml.parsers import expat

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.io.interchange.contents import ENDS, KEY, Contents, of_graph
from bsp_dask.io.interchange.document import decode

_TYPES = {
    **dict.fromkeys(("byte", "short", "int", "integer", "long"), pa.int64()),
    **dict.fromkeys(("float", "double"), pa.float64()),
    "boolean": pa.bool_(),
}
_DIRECTED = {
    **dict.fromkeys(("directed", "true", "1"), True),
    **dict.fromkeys(("undirected", "mutual", "false", "0"), False),
}


def graphml(data: bytes, encoding: str | None) -> Contents:
    from networkx.readwrite.graphml import GraphMLReader

    reader = GraphMLReader(force_multigraph=True)
    root, graph = _tree(data, encoding, reader.NS_GRAPHML)
    edges = graph.findall("{*}edge")
    default = graph.get("edgedefault", "undirected")
    directions = _directions([edge.attrib.pop("directed", default) for edge in edges] or [default])
    graph.set("edgedefault", "directed")
    for n, edge in enumerate(edges):
        edge.set("id", str(n))  # parallel edges with the same id would be merged
    types: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
    defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
    for key in root.findall("{*}key"):
        name = key.attrib.setdefault("attr.name", key.attrib["id"])
        for kind in types:
            if key.get("for", "all") in (kind, "all"):
                types[kind][name] = key.get("attr.type", "")
                if value := key.findtext("{*}default"):
                    defaults[kind][name] = value
        key.set("attr.type", "string")
    found = reader.make_graph(graph, reader.find_graphml_keys(root)[0], {})
    found.graph = {f"{kind}_default": given for kind, given in defaults.items()}
    return _typed(of_graph(found, len(graph.findall("{*}node")), directions), types)


def gexf(data: bytes, encoding: str | None) -> Contents:
    from networkx.readwrite.gexf import GEXFReader

    reader = GEXFReader()
    reader.simple_graph = False
    _, graph = _tree(data, encoding, reader.NS_GEXF)
    edges = graph.findall(".//{*}edge")
    default = graph.get("defaultedgetype", "undirected")
    kinds = [edge.attrib.pop("type", default) for edge in edges]
    if "directed" in kinds:  # among directed edges, a mutual one is one each way
        for n in (n for n, kind in enumerate(kinds) if kind == "mutual"):
            edges[n].set("type", "mutual")
        kinds = [kind for kind in kinds if kind != "mutual"]
    directions = _directions(kinds or [default])
    graph.attrib.update(defaultedgetype="directed", timeformat="string")
    for edge in edges:
        edge.attrib.pop("id", None)  # parallel edges with the same id would be merged
    types: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
    for group in graph.findall("{*}attributes"):
        for attribute in group:
            name = attribute.attrib.setdefault("title", attribute.attrib["id"])
            types[group.attrib["class"]][name] = attribute.get("type", "")
            attribute.attrib.update(type="string", title=KEY if name == "key" else name)
    found = reader.make_graph(graph)
    return _typed(of_graph(found, len(graph.findall(".//{*}node")), directions), types)


def _tree(data: bytes, encoding: str | None, namespace: str) -> tuple[Element, Element]:
    """The root and its one graph. The format's own tags are moved to the reader's namespace."""
    document = decode(data, encoding) if encoding else data
    checker = expat.ParserCreate()
    checker.StartDoctypeDeclHandler = _refuse_doctype
    checker.Parse(document, True)
    root = fromstring(document)
    own = root.tag.rpartition("}")[0]
    for element in root.iter():
        space, _, name = element.tag.rpartition("}")
        if space == own:
            element.tag = f"{{{namespace}}}{name}"
        elif space.endswith("/viz"):  # GEXF's colours and shapes
            element.tag = name
    graphs = list(root.iter(f"{{{namespace}}}graph"))
    if len(graphs) != 1:
        raise Error(
            f"it holds {len(graphs)} graphs, side by side or nested. Save one flat graph in a file."
        )
    for tag, needed in (("node", ["id"]), ("edge", ENDS)):
        for n, element in enumerate(root.iter(f"{{{namespace}}}{tag}"), 1):
            if not all(map(element.get, needed)):
                raise Error(f"{tag} number {n} lacks its {' or '.join(needed)}. Fill it in.")
    return root, graphs[0]


def _refuse_doctype(*_: object) -> None:
    raise Error("it has a DOCTYPE, whose entities could expand without limit. Remove the DOCTYPE.")


def _directions(words: Sequence[str]) -> set[bool]:
    return {_DIRECTED[word.strip().lower()] for word in set(words)}


def _typed(contents: Contents, types: Mapping[str, Mapping[str, str]]) -> Contents:
    edges = _cast(contents.rows, types["edge"], len(ENDS))
    return replace(contents, rows=edges, vertices=_cast(contents.vertices, types["node"], 1))


def _cast(table: pa.Table, types: Mapping[str, str], start: int) -> pa.Table:
    """Give each column from `start` on its declared type, if all of its values fit."""
    for n, name in enumerate(table.column_names[start:], start):
        if (kind := _TYPES.get(types.get(name, ""))) and table[n].type == pa.string():
            text = pc.utf8_trim_whitespace(table[n])
            with suppress(pa.ArrowInvalid):
                table = table.set_column(
                    n, name, pc.if_else(pc.equal(text, ""), None, text).cast(kind)
                )
    return table
