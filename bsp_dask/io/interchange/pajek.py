"""Pajek, through NetworkX.

NetworkX reads one list of edges, merges vertices of equal labels, and skips what it does not
understand. So each line is checked, and respelled in the one form that it reads correctly.
"""

import re
import shlex

from bsp_dask.errors import Error
from bsp_dask.io.interchange.contents import Contents, of_graph
from bsp_dask.io.interchange.document import decode

MAX_VERTICES = 2_000_000  # a few bytes can declare more than a task holds

_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|nan)"
_PAIRS = r'(?P<pairs>(?:\s+[a-z_]\w*\s+(?:"(?:\\.|[^"\\])*"|[^\s"\']+))*)'
_COUNTS = re.compile(r"(?ai)\*vertices\s+(\d+)(?:\s+(\d+))?")
_EDGES = re.compile(r'(?ai)\*(arcs|edges)(?:\s+\d+|\s*:\s*(\d+)(?:\s+"(.*)")?)?')
_EDGE = re.compile(rf"(?ai)(\d+)\s+(\d+)(?:\s+({_NUMBER}))?{_PAIRS}")
_VERTEX = re.compile(
    rf'(?ai)(\d+)(?:\s+(?:"((?:\\"|[^"])*)"|([^\s"]\S*)))?((?:\s+{_NUMBER}(?!\S)){{0,3}})'
    rf"(?:\s+([a-z]+))??{_PAIRS}"
)


def pajek(data: bytes, encoding: str | None) -> Contents:
    import networkx as nx

    count = first_mode = 0
    vertices: list[str] = []
    edges: list[str] = []
    section, directions = None, set()
    for n, line in enumerate(map(str.strip, decode(data, encoding).split("\n")), 1):
        if not line or line[0] in "%#" or (not count and line.lower().startswith("*network")):
            continue
        if not count and (found := _COUNTS.fullmatch(line)):
            count, first_mode = int(found[1]), int(found[2] or 0)
            if count > MAX_VERTICES:
                raise Error(f"it has over {MAX_VERTICES:,} vertices, the limit. Export it as CSV.")
        elif found := _EDGES.fullmatch(line):
            section = found
        elif line[0] == "*":
            raise Error(
                f"line {n} begins {line[:40]!r}, but only one network of *Vertices, *Arcs and "
                "*Edges can be read. Save the network by itself, in that form."
            )
        elif section and (found := _EDGE.fullmatch(line)):
            edges.append(_edge(found, relation=section[3] or section[2]))
            directions.add(section[1].lower() == "arcs")
        elif not section and (found := _VERTEX.fullmatch(line)):
            vertices.append(_vertex(found))
        else:
            kind = "edge" if section else "vertex"
            raise Error(f"line {n} is no {kind}: {line[:80]!r}. Mend or remove the line.")

    graph = nx.parse_pajek([f"*vertices {len(vertices)}", *vertices, "*arcs", *edges])
    described = [attributes.pop("id") for attributes in graph.nodes.values() if attributes]
    if len(described) < len(vertices):
        raise Error("it lists a vertex twice. Give each its own number.")
    for number in range(1, count + 1):
        graph.add_node(str(number), **({"mode": 1 + (number > first_mode)} if first_mode else {}))
    for attributes in graph.nodes.values():
        attributes.update({axis: float(attributes[axis]) for axis in "xyz" if axis in attributes})
    return of_graph(graph, count, directions or {not section or section[1].lower() == "arcs"})


def _vertex(found: re.Match[str]) -> str:
    """The number serves as the label, and all else becomes pairs of a name and a value."""
    number, quoted, bare, position, shape, pairs = found.groups()
    label = bare if quoted is None else quoted.replace('\\"', '"')
    named = {"label": label, **dict(zip("xyz", position.split())), "shape": shape}
    given = [word for pair in named.items() if pair[1] is not None for word in pair]
    return f"{int(number)} {int(number)} - - - {shlex.join(given)}{pairs}"


def _edge(found: re.Match[str], relation: str | None) -> str:
    src, dst, weight, pairs = found.groups()
    named = f" relation {shlex.quote(relation)}" if relation else ""
    return f"{int(src)} {int(dst)} {weight or '-'}{named}{pairs}"
