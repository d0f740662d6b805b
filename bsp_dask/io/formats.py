"""What the published graph formats declare above their edges."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bsp_dask.errors import Error
from bsp_dask.io.files import File

MAX_DECLARED = 2**31  # vertices; a few bytes can declare more than any cluster holds
_TWO_SIDES = (
    "is bipartite, and both sides number their vertices from 1, so different vertices would be "
    "merged. Renumber one side, and save the edges as a plain table."
)


@dataclass(frozen=True)
class Declared:
    format: str = ""
    names: tuple[str, ...] = ()  # of the columns, where the format fixes them
    skip: int = 0  # lines above the edges, where the format fixes the columns
    directed: bool | None = None
    mirrored: bool = False  # as a directed graph, it has each listed edge both ways
    num_vertices: int | None = None  # numbered from 1
    num_rows: int | None = None
    vertices: File | None = None
    comment: str = ""  # a pattern for comment lines, where they may stand among the edges


def declared(file: File, lines: Sequence[str]) -> Declared:
    for recognise in (_matrix_market, _dimacs, _konect, _graphalytics, _snap):
        if found := recognise(file, lines):
            if (found.num_vertices or 0) > MAX_DECLARED:
                raise Error(f"{file} declares more than {MAX_DECLARED:,} vertices, the limit.")
            return found
    return Declared()


def _below_comments(lines: Sequence[str], mark: str) -> tuple[int, str]:
    """The first line that is neither blank nor a comment, with its number from 0."""
    rest = ((n, line) for n, line in enumerate(lines) if line.strip()[:1] not in ("", mark))
    return next(rest, (len(lines), ""))


def _counts(line: str, how_many: int) -> list[int] | None:
    words = line.split()
    valid = len(words) == how_many and all(re.fullmatch("[0-9]{1,30}", word) for word in words)
    return list(map(int, words)) if valid else None


def _matrix_market(file: File, lines: Sequence[str]) -> Declared | None:
    if not re.match(r"(?i)%+MatrixMarket", lines[0]):
        return None
    pattern = r"matrix\s+coordinate\s+(real|double|integer|pattern)\s+(general|symmetric)"
    if not (kind := re.search(pattern, lines[0].lower())):
        raise Error(
            f"{file}, line 1 declares a matrix that is no graph: {lines[0][:80]!r}. Save it as a "
            "coordinate matrix: real, integer or pattern, and general or symmetric."
        )
    n, line = _below_comments(lines, "%")
    if not (counts := _counts(line, 3)):
        raise Error(f"{file}, line {n + 1} must give the numbers of rows, columns and entries.")
    if counts[0] != counts[1]:
        raise Error(f"{file} is not square: it {_TWO_SIDES}")
    return Declared(
        "Matrix Market",
        ("src", "dst") if kind[1] == "pattern" else ("src", "dst", "weight"),
        skip=n + 1,
        directed=kind[2] == "general",
        mirrored=kind[2] == "symmetric",
        num_vertices=counts[0],
        num_rows=counts[2],
    )


def _dimacs(file: File, lines: Sequence[str]) -> Declared | None:
    n, line = _below_comments(lines, "c")
    problem = re.fullmatch(r"p\s+(sp|edge|col)\s(.*)", line.strip())
    if not problem or not (counts := _counts(problem[2], 2)):
        return None
    arcs = problem[1] == "sp"
    return Declared(
        "DIMACS",
        ("line", "src", "dst", "weight") if arcs else ("line", "src", "dst"),
        skip=n + 1,
        directed=arcs,
        num_vertices=counts[0],
        num_rows=counts[1] if arcs else None,  # lists of edges differ on counting a pair twice
        comment="c.*",
    )


def _konect(file: File, lines: Sequence[str]) -> Declared | None:
    if not (kind := re.fullmatch(r"%\s*(sym|asym|bip)\s+(\w+)\s*", lines[0])):
        return None
    if kind[1] == "bip":
        raise Error(f"{file} {_TWO_SIDES}")
    if kind[2] == "dynamic":
        raise Error(f"{file} lists additions and removals of edges. Save the edges that remain.")
    n, line = _below_comments(lines, "%")
    counts = _counts(lines[1].lstrip("%"), 3) if n > 1 else None
    third = "count" if kind[2] == "unweighted" and len(line.split()) > 3 else "weight"
    return Declared(
        "KONECT",
        ("src", "dst", third, "time")[: max(len(line.split()), 2)],
        skip=n,
        directed=kind[1] == "asym",
        num_vertices=counts[1] if counts else None,
    )


def _graphalytics(file: File, lines: Sequence[str]) -> Declared | None:
    width = len(lines[0].split())
    if not file.path.endswith(".e") or not re.fullmatch(r"-?\d+ -?\d+( \S+)?\s*", lines[0]):
        return None
    if not (vertices := file.beside(".v")):
        return None
    direction = None
    if properties := file.beside(".properties"):
        with properties.open() as stream:
            direction = re.search(rb"(?m)^[^#\n]*\.directed\s*=\s*(true|false)", stream.read())
    return Declared(
        "Graphalytics",
        ("src", "dst", "weight")[:width],
        directed=direction[1] == b"true" if direction else None,
        vertices=vertices,
    )


def _snap(file: File, lines: Sequence[str]) -> Declared | None:
    kind = re.match(r"# (Directed|Undirected) graph", lines[0])
    return Declared("SNAP", directed=kind[1] == "Directed") if kind else None
