"""GML, through NetworkX."""

import re

from bsp_dask.io.interchange.contents import KEY, Contents, of_graph
from bsp_dask.io.interchange.document import decode

_SPELLINGS = re.compile(
    r'(?P<string>"[^"]*")|#.*|(?P<graph>\bgraph\s*\[)'
    r"|(?<=\s)(?:(?P<digits>[+-]?\d+)(?=[eE][+-]?\d)|(?P<special>[+-]?Inf|NaN)\b|(?P<key>key)(?=\s))"
)


def gml(data: bytes, encoding: str | None) -> Contents:
    import networkx as nx

    text = _SPELLINGS.sub(_for_networkx, decode(data, encoding))
    graph = nx.parse_gml(text.split("\n"), label=None)
    graph.graph.clear()
    return of_graph(graph, len(graph), {graph.is_directed()}, "value")


def _for_networkx(match: re.Match[str]) -> str:
    """Respell what other tools write and NetworkX refuses or misreads, as it does `1e-05`."""
    respelled = {
        "string": match[0].replace("\n", "&#10;"),
        "graph": f"{match[0]} multigraph 1 ",
        "key": KEY,
        "digits": f"{match[0]}.0",
        "special": match[0].upper(),
    }
    return respelled.get(match.lastgroup or "", "")
