"""What the published graph formats declare above their edges."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.source import Declared
from bsp_dask.io.text.properties import graph_properties

MAX_DECLARED = 2**31  # vertices; a few bytes can declare more than any cluster holds
# DIMACS problems that are graphs, with the letter that begins the line of an edge.
_DIMACS_TAGS = {"sp": "a", "max": "a", "edge": "e", "edges": "e", "col": "e", "clq": "e"}
_DIMACS_OTHERS = ("min", "asn", "mat", "geom", "cnf", "wcnf", "tw", "td", "ds", "cep", "aux")


def declared(file: File, lines: Sequence[str]) -> Declared:
    for recognise in (_matrix_market, _dimacs, _konect, _graphalytics, _networkx, _snap):
        if found := recognise(file, lines):
            if (found.num_vertices or 0) + (found.num_targets or 0) > MAX_DECLARED:
                raise Error(f"{file} declares more than {MAX_DECLARED:,} vertices, the limit.")
            return found
    return Declared()


def _below_comments(lines: Sequence[str], marks: str) -> tuple[int, str]:
    """The first line that is neither blank nor a comment, with its number from 0."""
    rest = ((n, line) for n, line in enumerate(lines) if line.strip()[:1] not in marks)
    return next(rest, (len(lines), ""))


def _comments(lines: Sequence[str]) -> list[str]:
    """The comments at the top, without the empty fields that a spreadsheet adds."""
    filled = filter(None, (line.strip(' \t,;"') for line in lines))
    return list(takewhile(lambda line: line[0] in "#%", filled))


def _counts(line: str) -> list[int]:
    """The numbers on a line that has nothing else."""
    words = line.split()
    return list(map(int, words)) if all(re.fullmatch("[0-9]{1,30}", w) for w in words) else []


def _matrix_market(file: File, lines: Sequence[str]) -> Declared | None:
    banners = (line for line in lines[:30] if re.match(r"(?i)\W*%\s*MatrixMarket\s+matrix", line))
    if not (banner := next(banners, None)):
        return None
    n, line = _below_comments(lines, "%#")
    values = "real|double|integer|unsigned-integer|pattern"
    kind = re.search(rf"matrix\s+coordinate\s+({values})\s+(general|symmetric)", banner.lower())
    if not kind:
        raise Error(
            f"{file}, line {lines.index(banner) + 1} declares a matrix that is no graph: "
            f"{banner[:80]!r}. Write it again as a sparse matrix of real numbers, as "
            "scipy.io.mmwrite does with symmetry='general'."
        )
    if len(counts := _counts(line)) != 3:
        raise Error(f"{file}, line {n + 1} must give the numbers of rows, columns and entries.")
    square = counts[0] == counts[1]
    if kind[2] == "symmetric" and not square:
        raise Error(f"{file}, line {n + 1} says that a symmetric matrix is not square. Mend it.")
    return Declared(
        "Matrix Market",
        ("src", "dst") if kind[1] == "pattern" else ("src", "dst", "weight"),
        skip=n + 1,
        directed=kind[2] == "general",
        mirrored=kind[2] == "symmetric",
        multiple="" if kind[1] == "pattern" else "amounts",
        num_vertices=counts[0],
        types=None if square else ("row", "column"),
        num_targets=None if square else counts[1],
        num_rows=counts[2],
        exact_count=True,
    )


def _dimacs(file: File, lines: Sequence[str]) -> Declared | None:
    n, line = _below_comments(lines, "c#%")
    problem = re.fullmatch(r"p\s+(\w+)\s(.*)", line.strip().lower())
    if not problem or problem[1] not in (*_DIMACS_TAGS, *_DIMACS_OTHERS):
        return None
    tag, counts = _DIMACS_TAGS.get(problem[1]), _counts(problem[2])
    if not tag or len(counts) != 2:
        raise Error(
            f"{file}, line {n + 1} declares a DIMACS problem that cannot be read: {line[:80]!r}. "
            "Those that can are sp, max and edge, with the numbers of vertices and edges. "
            "Save its edges as a plain table."
        )
    first = next((words for words in map(str.split, lines[n:]) if words[:1] == [tag]), [])
    weighted = tag == "a" or len(first) > 3
    return Declared(
        "DIMACS",
        ("line", "src", "dst", "weight") if weighted else ("line", "src", "dst"),
        skip=n + 1,
        directed=tag == "a",
        num_vertices=counts[0],
        num_rows=counts[1],
        exact_count=tag == "a",
        tag=tag,
        # Comments, and lines on vertices and their geometry, may stand among the edges.
        rewrites=((r"^[ \t]*(c|[ndvx][ \t]).*", ""),),
    )


def _konect(file: File, lines: Sequence[str]) -> Declared | None:
    comments = [line.lstrip("% \t").lower() for line in _comments(lines) if line[0] == "%"]
    weights = r"unweighted|positive|dynamic|(?:multi)?(?:posweighted|weighted|signed)"
    kinds = (re.match(rf"(sym|asym|bip)(?:\s+({weights})\b|\s*\w*$)", line) for line in comments)
    if not (kind := next(filter(None, kinds), None)):
        return None
    if kind[2] == "dynamic":
        raise Error(f"{file} lists additions and removals of edges. Save the edges that remain.")
    n, line = _below_comments(lines, "%#")
    counts = next(filter(None, map(_counts, comments)), [])
    third = "count" if kind[2] == "unweighted" and len(line.split()) > 3 else "weight"
    multiple = dict.fromkeys(("positive", "multiposweighted", "multisigned"), "amounts")
    return Declared(
        "KONECT",
        ("src", "dst", third, "time")[: max(len(line.split()), 2)],
        skip=n,
        directed=kind[1] == "asym",
        multiple="ratings" if kind[2] == "multiweighted" else multiple.get(kind[2], ""),
        num_vertices=counts[1] if len(counts) == 3 else None,
        types=("left", "right") if kind[1] == "bip" else None,
        num_targets=counts[2] if kind[1] == "bip" and len(counts) == 3 else None,
        num_rows=counts[0] if len(counts) in (1, 3) else None,
    )


def _graphalytics(file: File, lines: Sequence[str]) -> Declared | None:
    n, line = _below_comments(lines, "#%")
    named = re.fullmatch(r"(.*\.e)(\.(gz|bz2|xz|zst|zip))?", file.path)
    if not named or not re.match(r"\s*-?\d+\s+-?\d+(\s|$)", line):
        return None
    plain = replace(file, path=named[1])
    vertices = plain.beside(".v" + (named[2] or "")) or plain.beside(".v")
    properties = graph_properties(plain)
    if not vertices and not properties:
        return None
    properties = properties or Declared()
    names = ("src", "dst", *(properties.names or ["weight"]))[: len(line.split())]
    return replace(properties, format="Graphalytics", names=names, skip=n, vertices=vertices)


def _networkx(file: File, lines: Sequence[str]) -> Declared | None:
    """`write_edgelist` ends each line with a dict, of which only the weight is read."""
    n, line = _below_comments(lines, "#")
    if not re.fullmatch(r"\S+[ \t]\S+[ \t]\{('.*)?\}\s*", line):
        return None
    weight = (r"[ \t]\{.*'weight': (?:np\.\w+\()?([^,)}]+).*", r" \1")
    weighted = any("'weight': " in line for line in lines)
    return Declared(
        "a NetworkX edge list",
        ("src", "dst", "weight") if weighted else ("src", "dst"),
        skip=next(at for at in range(n + 1) if lines[at].rstrip().endswith("}")),
        rewrites=(weight, (r"[ \t]\{('.*)?\}[ \t]*$", " {}" if weighted else "")),
    )


def _snap(file: File, lines: Sequence[str]) -> Declared | None:
    comments = "\n".join(_comments(lines))
    kind = re.search(r"(?im)^#\s*(un)?directed( \w+)? (multi)?graph\b", comments.replace("\t", " "))
    count = re.search(r"(?im)^#\s*Nodes:\s*[\d,]+\s+Edges:\s*(\d[\d,]{0,30})\s*$", comments)
    if not kind and not count:
        return None
    return Declared(
        "SNAP",
        directed=kind and not kind[1],
        num_rows=int(count[1].replace(",", "")) if count else None,
    )
